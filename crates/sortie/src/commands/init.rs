//! `sortie init`

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sortie_syntax::{Diagnostic, shell};

use crate::console::Console;
use crate::console::text::{Style, one_line};
use crate::exit::{Exit, ExitResult};

/// Each starter file has a name, its text, and the existing files that it would take precedence over.
const STARTER: [(&str, &str, &[&str]); 3] = [
    ("sortie.toml", include_str!("starter/sortie.toml"), &[]),
    (
        "inventory.yaml",
        include_str!("starter/inventory.yaml"),
        &["inventory.yml", "inventory.ini", "inventory", "hosts.ini"],
    ),
    ("plans/hello.yaml", include_str!("starter/hello.yaml"), &[]),
];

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
        for (name, text, rivals) in STARTER {
            let mut paths =
                [name].into_iter().chain(rivals.iter().copied()).map(|name| folder.join(name));
            if let Some(existing) = paths.find(|path| path.symlink_metadata().is_ok()) {
                console.remark(&format!("{} {}", Style::Dim.paint("kept   "), shown(&existing)));
                continue;
            }
            let path = folder.join(name);
            create(&path, text).map_err(|error| {
                Diagnostic::error(
                    "init::unwritable",
                    format!("cannot write {}: {error}", path.display()),
                )
            })?;
            console.remark(&format!("{} {}", Style::Green.paint("created"), shown(&path)));
        }
        let enter = self.folder.map(|folder| format!("cd {} && ", shell::quote(&shown(&folder))));
        console
            .remark(&format!("\nTry it: {}sortie run plans/hello.yaml", enter.unwrap_or_default()));
        Ok(Exit::Ok)
    }
}

fn shown(path: &Path) -> String {
    one_line(&path.display().to_string())
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}
