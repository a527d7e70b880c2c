//! `sortie schedule`

mod export;
mod list;
mod log;
mod run;

use std::path::PathBuf;

use sortie_daemon::Remote;
use sortie_syntax::Diagnostic;

use crate::console::Console;
use crate::exit::ExitResult;
use crate::flags;

const EXAMPLES: &str = "\
Examples:
  sortie schedule list plans/                          Next firings and last results
  sortie schedule run plans/                           Run them, until stopped
  sortie schedule export plans/ --format systemd       Leave that to systemd";

/// Run plans on their schedules
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    List(list::Arguments),
    Run(Box<run::Arguments>),
    Export(export::Arguments),
    #[command(hide = true)]
    Fire(run::Fire),
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        match self.command {
            Command::List(arguments) => arguments.run(console),
            Command::Run(arguments) => arguments.run(console),
            Command::Export(arguments) => arguments.run(console),
            Command::Fire(arguments) => arguments.run(console),
        }
    }
}

#[derive(Debug, clap::Args)]
struct GitFlags {
    /// Take the plans from this repository; the paths are then within it
    #[arg(long, value_name = "URL", value_parser = flags::name)]
    git: Option<String>,
    /// With --git: a branch, a tag or a commit [default: its default branch]
    #[arg(long = "ref", value_name = "REF", requires = "git")]
    reference: Option<String>,
}

impl GitFlags {
    fn remote(&self) -> Result<Option<Remote>, Diagnostic> {
        let reference = self.reference.as_deref().unwrap_or("HEAD");
        self.git.as_deref().map(|url| Remote::new(url, reference)).transpose()
    }
}

fn or_here(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    if paths.is_empty() { vec![".".into()] } else { paths }
}
