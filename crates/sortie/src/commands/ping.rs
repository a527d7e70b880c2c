//! `sortie ping`

use sortie_engine::{Job, Options};

use crate::console::Console;
use crate::drive::Drive;
use crate::exit::ExitResult;
use crate::flags::{ConnectionFlags, HostFlags, LimitFlags, ReportFlags};

const EXAMPLES: &str = "\
Examples:
  sortie ping
  sortie ping web --accept-new       Also record the keys of hosts that are new";

/// Log in to hosts, and time it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    survey: Survey,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        self.survey.run(console, Job::ping)
    }
}

/// The arguments of `ping` and `facts`, which query hosts and change nothing.
#[derive(Debug, clap::Args)]
pub(super) struct Survey {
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
    report: ReportFlags,
}

impl Survey {
    pub(super) fn run(
        self,
        console: &Console,
        job: fn(&str, &Options) -> Result<Job, sortie_engine::Error>,
    ) -> ExitResult {
        let drive = Drive::new(console, self.report)?;
        let mut options = Options::default();
        self.hosts.apply(&mut options);
        self.limits.apply(&mut options);
        self.connection.apply(&mut options, console)?;
        drive.run(job(&self.selector, &options)?)
    }
}
