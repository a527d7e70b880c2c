//! `sortie schedule run`

use std::net::SocketAddr;

use crate::console::Console;
use crate::daemon::log::{self, LogFormat};
use crate::daemon::{DaemonFlags, address, block_on};
use crate::exit::ExitResult;

const EXAMPLES: &str = "\
Examples:
  sortie schedule run plans/
  sortie schedule run --git git@example.com:ops/fleet.git --ref main plans/ --listen 127.0.0.1:9464";

/// Run every plan that has a `schedule`, until stopped
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Serve /healthz and /metrics here, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    daemon: DaemonFlags,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let mut settings = self.daemon.settings(console)?;
        settings.listen = self.listen;
        block_on(sortie_daemon::run(settings, None))
    }
}

/// Carry out one run for a daemon
#[derive(Debug, clap::Args)]
pub struct Fire {
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

impl Fire {
    pub fn run(self, console: &Console) -> ExitResult {
        // The process would otherwise show as `exe`.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::set_name(c"sortie");
        block_on(sortie_daemon::fire(log::to_stderr(self.log_format, console)))
    }
}
