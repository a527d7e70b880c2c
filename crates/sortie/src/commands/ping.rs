//! `sortie ping`

use sortie_engine::{Job, Options};

use crate::console::Console;
use crate::exit::ExitResult;
use crate::flags::{ConnectionFlags, HostFlags, JournalFlag, LimitFlags, ReportFlags, VaultFlags};
use crate::runner::Runner;

const EXAMPLES: &str = "\
Examples:
  sortie ping
  sortie ping web --accept-new       Also record the keys of hosts that are new";

/// Log in to hosts, and time it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    query: Query,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        self.query.run(console, Job::ping)
    }
}

/// The arguments of `ping` and `facts`, which query hosts and change nothing.
#[derive(Debug, clap::Args)]
pub(super) struct Query {
    /// The hosts
    #[arg(default_value = "all")]
    selector: String,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    vault: VaultFlags,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Query {
    pub(super) fn run(
        self,
        console: &Console,
        job: fn(&str, &Options) -> Result<Job, sortie_engine::Error>,
    ) -> ExitResult {
        let runner = Runner::new(console, self.report)?;
        let mut options = self.journal.options();
        self.hosts.apply(&mut options);
        self.limits.apply(&mut options);
        self.connection.apply(&mut options, console)?;
        self.vault.apply(&mut options, console)?;
        runner.run(job(&self.selector, &options)?)
    }
}
