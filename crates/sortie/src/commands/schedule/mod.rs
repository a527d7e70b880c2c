//! `sortie schedule`

mod export;
mod list;
mod run;

use crate::console::Console;
use crate::exit::ExitResult;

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
