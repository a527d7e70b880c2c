//! `sortie cancel`

use sortie_engine::RunStatus;
use sortie_project::journal::flag_for;
use sortie_text::clean;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::JournalFlag;
use crate::runner;

const EXAMPLES: &str = "\
Examples:
  sortie cancel 3fa2            Like Ctrl-C: running steps finish, and no new one starts
  sortie cancel 3fa2 --kill     Like a second Ctrl-C";

/// Stop a run from another shell
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The run's id, or the start of it
    run: String,
    /// Kill its running steps and run the handlers, as a second `cancel` does
    #[arg(long)]
    kill: bool,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal = self.journal.open()?;
        let run = journal.find(&self.run)?;
        journal.cancel(&run, self.kill)?;
        let (id, flag) = (&run.id, clean(&flag_for(journal.location())));
        if self.kill && run.status != RunStatus::Running {
            runner::runtime()?.block_on(sortie_engine::kill_abandoned(
                &journal,
                id,
                ".".as_ref(),
            ))?;
        }
        console.remark(&match run.status {
            RunStatus::Running if self.kill => format!("Asked run {id} to kill its running steps and stop."),
            RunStatus::Running => format!("Asked run {id} to stop. `sortie show {id}{flag}` says what it waits for."),
            _ if self.kill => format!("Run {id} was not running, and none of its commands is left running. Only `sortie resume` will go on with it."),
            _ => format!("Run {id} was not running. It is marked as cancelled, so only `sortie resume` will go on with it. `--kill` stops any command that it left running."),
        });
        Ok(Exit::Ok)
    }
}
