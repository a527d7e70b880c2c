//! The flags of the daemon, which `schedule run` and `serve` share, and its start.

pub mod log;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use sortie_daemon::{Completion, Origin, Remote, Settings};
use sortie_syntax::Diagnostic;

use self::log::LogFormat;
use crate::console::{Console, Verbosity};
use crate::exit::{Exit, ExitResult, Refusal};
use crate::flags::{
    self, ConnectionFlags, HostFlags, JournalFlag, LimitFlags, SudoFlags, VaultFlags,
};
use crate::runner;

#[derive(Debug, clap::Args)]
#[command(mut_arg("ask_pass", |flag| flag.hide(true)), mut_arg("ask_sudo_pass", |flag| flag.hide(true)))]
#[command(mut_arg("ask_vault_pass", |flag| flag.hide(true)))]
pub struct DaemonFlags {
    /// Plans, and folders of them [default: here]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// With --git: how often to fetch
    #[arg(long, value_name = "DURATION", default_value = "30s", requires = "git", value_parser = flags::duration)]
    poll: Duration,
    /// How many runs may go at once; further firings queue
    #[arg(long, value_name = "N", value_parser = flags::at_least_one)]
    max_runs: Option<u32>,
    /// How to write the log, which goes to stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The same as --log-format json
    #[arg(long, conflicts_with = "log_format")]
    json: bool,
    #[command(flatten)]
    git: GitFlags,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    sudo_password: SudoFlags,
    #[command(flatten)]
    vault: VaultFlags,
    #[command(flatten)]
    journal: JournalFlag,
}

impl DaemonFlags {
    pub fn settings(self, console: &Console) -> Result<Settings, Refusal> {
        let mut options = self.journal.options();
        self.hosts.apply(&mut options);
        self.limits.apply(&mut options);
        let asks =
            self.connection.ask_pass || self.sudo_password.ask_sudo_pass || self.vault.asks();
        if asks || options.inventories.iter().any(|source| source == "-") {
            let message =
                "a daemon can neither ask for a password nor read an inventory from stdin";
            let help =
                "use a key, SORTIE_SUDO_PASSWORD, --vault-password-file and an inventory in a file";
            return Err(Diagnostic::error("usage::unattended", message).help(help).into());
        }
        self.connection.apply(&mut options, console)?;
        self.vault.apply(&mut options, console)?;

        let format = if self.json { LogFormat::Json } else { self.log_format };
        let fire_arguments = [
            Some("schedule"),
            Some("fire"),
            (format == LogFormat::Json).then_some("--log-format=json"),
            (console.verbosity == Verbosity::Quiet).then_some("--quiet"),
            (console.verbosity == Verbosity::Verbose).then_some("--verbose"),
        ];
        Ok(Settings {
            paths: or_here(self.paths),
            origin: self
                .git
                .remote()?
                .map_or(Origin::Files, |remote| Origin::Git { remote, poll: self.poll }),
            state_dir: sortie_plan::absolute(&sortie_journal::state_dir(None)?),
            options,
            max_runs: self.max_runs.map(|most| most as usize),
            listen: None,
            program: this_program()?,
            fire_arguments: fire_arguments.into_iter().flatten().map(Into::into).collect(),
            log: log::to_stderr(format, console),
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct GitFlags {
    /// Take the plans from this repository; the paths are then within it
    #[arg(long, value_name = "URL", value_parser = flags::name)]
    git: Option<String>,
    /// With --git: a branch, a tag or a commit [default: its default branch]
    #[arg(long = "ref", value_name = "REF", requires = "git")]
    reference: Option<String>,
}

impl GitFlags {
    pub fn remote(&self) -> Result<Option<Remote>, Diagnostic> {
        let reference = self.reference.as_deref().unwrap_or("HEAD");
        self.git.as_deref().map(|url| Remote::new(url, reference)).transpose()
    }
}

pub fn or_here(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    if paths.is_empty() { vec![".".into()] } else { paths }
}

pub fn block_on(
    work: impl Future<Output = Result<Completion, sortie_engine::Error>>,
) -> ExitResult {
    let runtime = runner::runtime()?;
    let completion = runtime.block_on(work);
    // The runtime keeps listening for signals until the process ends.
    std::mem::forget(runtime);
    Ok(match completion? {
        Completion::Finished => Exit::Ok,
        Completion::Interrupted => Exit::Interrupted,
    })
}

/// On Linux, this path stays the daemon's own version when an upgrade replaces the file.
fn this_program() -> Result<PathBuf, Diagnostic> {
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() {
        return Ok(running);
    }
    std::env::current_exe().map_err(|error| {
        Diagnostic::error("system::program", format!("cannot find this program: {error}"))
    })
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    found.ok_or_else(|| {
        "it must be an address and a port, such as 127.0.0.1:9464 or 0.0.0.0:9464".to_owned()
    })
}
