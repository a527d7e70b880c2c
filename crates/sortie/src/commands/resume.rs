//! `sortie resume`

use std::path::Path;

use sortie_engine::{Job, ResumeOptions};
use sortie_journal::Store;

use crate::console::Console;
use crate::exit::ExitResult;
use crate::flags::{self, ConnectionFlags, LimitFlags, ReportFlags, SudoFlags};
use crate::runner::Runner;

const EXAMPLES: &str = "\
Examples:
  sortie resume                        The last failed or interrupted run started from this folder
  sortie resume 3fa2 --rerun-unknown";

/// Go on with a failed or interrupted run
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The run's id, or the start of it [default: the last one from this folder that needs it]
    run: Option<String>,
    /// Params that held a secret, and so were not recorded
    #[arg(value_name = "NAME=VALUE", value_parser = flags::param)]
    params: Vec<(String, String)>,
    /// Start again the steps whose outcome can't be found out
    #[arg(long)]
    rerun_unknown: bool,
    /// Go on though a finished step was edited or removed, or a host has left the inventory
    #[arg(long)]
    accept_edits: bool,
    /// Don't wait for any `splay`
    #[arg(long)]
    no_splay: bool,
    /// Start though another run of the plan is at work on the same hosts
    #[arg(long)]
    allow_overlap: bool,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    sudo_password: SudoFlags,
    #[command(flatten)]
    report: ReportFlags,
}

impl Arguments {
    pub fn run(mut self, console: &Console) -> ExitResult {
        let mut runner = Runner::new(console, self.report)?;
        if let Some(Ok(param)) = self.run.as_deref().map(flags::param) {
            self.params.insert(0, param);
            self.run = None;
        }
        let journal = Store::open(None)?;
        let id = self
            .run
            .map_or_else(|| journal.last_resumable(Path::new(".")), |run| journal.find(&run))?
            .id;

        let mut resume = ResumeOptions::default();
        resume.rerun_unknown = self.rerun_unknown;
        resume.accept_edits = self.accept_edits;
        resume.options.params = self.params;
        resume.options.no_splay = self.no_splay;
        resume.options.allow_overlap = self.allow_overlap;
        self.limits.apply(&mut resume.options);
        self.connection.apply(&mut resume.options, console)?;
        self.sudo_password.apply(&mut resume.options, console)?;
        let job = Job::reopen(&journal, &id, &resume, false)?;
        journal.read_events(&id, &mut |event| runner.count_earlier(&event))?;
        runner.run(job)
    }
}
