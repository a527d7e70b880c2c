//! `sortie init`

use std::path::{Path, PathBuf};

use sortie_project::starter;
use sortie_syntax::shell;
use sortie_text::{Style, one_line};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};

/// Start a project, with a plan that runs as it is
#[derive(Debug, clap::Args)]
#[command(
    after_help = "No file is overwritten.\n\nExample:\n  sortie init && sortie run plans/hello.yaml"
)]
pub struct Arguments {
    /// The project's folder [default: here]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let folder = self.folder.clone().unwrap_or_default();
        starter::create(&folder, |path, is_new| {
            let verb =
                if is_new { Style::Green.paint("created") } else { Style::Dim.paint("kept   ") };
            console.remark(&format!("{verb} {}", shown(path)));
        })?;
        let enter = self.folder.map(|folder| format!("cd {} && ", shell::quote(&shown(&folder))));
        console
            .remark(&format!("\nTry it: {}sortie run plans/hello.yaml", enter.unwrap_or_default()));
        Ok(Exit::Ok)
    }
}

fn shown(path: &Path) -> String {
    one_line(&path.display().to_string())
}
