//! `sortie schedule export`

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use sortie_daemon::export;
use sortie_syntax::Diagnostic;
use sortie_text::{Style, one_line};

use crate::console::Console;
use crate::daemon::or_here;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, InventoryFlags, JournalFlag};
use crate::report::diagnostics;

const EXAMPLES: &str = "\
Examples:
  sortie schedule export plans/ --format systemd --out /etc/systemd/system
  sortie schedule export backup.yaml --format cron
  sortie schedule export plans/ --format kubernetes --image registry.example.com/fleet:1.4";

/// Write schedules for systemd, cron or Kubernetes
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Plans, and folders of them [default: here]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The scheduler to write for
    #[arg(long)]
    format: Format,
    /// Write files into this folder, rather than print them
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// For kubernetes: an image that holds sortie, and this folder as /plans [default: sortie]
    #[arg(long, value_parser = flags::name)]
    image: Option<String>,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten)]
    journal: JournalFlag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Systemd,
    Cron,
    Kubernetes,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let format = match (self.format, self.image.as_deref()) {
            (Format::Kubernetes, image) => {
                export::Format::Kubernetes { image: image.unwrap_or("sortie") }
            }
            (Format::Systemd, None) => export::Format::Systemd,
            (Format::Cron, None) => export::Format::Cron,
            (_, Some(_)) => {
                let message = "`--image` is only for `--format kubernetes`";
                return Err(Diagnostic::error("usage::image", message).into());
            }
        };
        let mut options = self.journal.options();
        self.inventory.apply(&mut options);
        let export::Export { files, notes, left_out } =
            export::export(&or_here(self.paths), format, &options)?;
        for (name, note) in notes {
            console.note(&format!("{} {name}: {note}", Style::Yellow.paint("!")));
        }
        match &self.out {
            Some(folder) => write(folder, &files, console)?,
            None => {
                let parts: Vec<_> =
                    files.iter().map(|(name, text)| format!("# {name}\n{text}")).collect();
                console.verbatim(&parts.join("\n"));
            }
        }
        diagnostics::show(console, &left_out);
        Ok(if left_out.is_empty() { Exit::Ok } else { Exit::Invalid })
    }
}

fn write(folder: &Path, files: &[(String, String)], console: &Console) -> Result<(), Diagnostic> {
    for (name, text) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)).map_err(
            |error| {
                Diagnostic::error(
                    "schedule::unwritable",
                    format!("cannot write {}: {error}", path.display()),
                )
            },
        )?;
        console.remark(&format!("Wrote {}", one_line(&path.display().to_string())));
    }
    Ok(())
}
