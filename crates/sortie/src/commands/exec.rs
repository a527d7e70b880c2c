//! `sortie exec`

use std::time::Duration;

use sortie_engine::{Exec, Job};
use sortie_syntax::Diagnostic;

use crate::console::Console;
use crate::exit::ExitResult;
use crate::flags::{
    self, ConnectionFlags, HostFlags, JournalFlag, LimitFlags, ReportFlags, SudoFlags, VaultFlags,
};
use crate::runner::Runner;

const EXAMPLES: &str = "\
Examples:
  sortie exec web -- uptime
  sortie exec all -H 'ops@web[01:20]' -- 'df -h / | tail -1'
  sortie exec 'db and rack=r4' --sudo -c 2 -- systemctl restart postgresql
  sortie exec db --sudo=postgres --timeout 30s --json -- psql -c \"'select 1'\"
  sortie exec web --step 'copy: {src: motd, dest: /etc/motd}' --sudo --dry-run";

/// Run one command or one step on many hosts
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "sortie exec [OPTIONS] <SELECTOR> -- <COMMAND>...\n       sortie exec [OPTIONS] <SELECTOR> --step <YAML>")]
pub struct Arguments {
    /// The hosts: a group, a name, a glob, `all` and so on
    selector: Option<String>,
    /// These words are accepted only to explain the mistake: without `--`, a command's flags would be read as ours.
    #[arg(hide = true)]
    stray: Vec<String>,
    /// The command. Its words are joined into a script as ssh does, and are not a template
    #[arg(last = true)]
    command: Vec<String>,
    /// Run this step instead, written as in a plan
    #[arg(long, value_name = "YAML", conflicts_with = "command")]
    step: Vec<String>,
    /// Run it as root or the host's ansible_become_user, or with --sudo=USER as that user
    #[arg(long, value_name = "USER", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", value_parser = flags::name)]
    sudo: Option<String>,
    /// Make up to this many attempts, the first included
    #[arg(long, value_name = "N", value_parser = flags::at_least_one)]
    retry: Option<u32>,
    /// Kill an attempt that takes longer
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,
    /// Change nothing; show what would be sent where
    #[arg(short = 'n', long)]
    dry_run: bool,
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
    report: ReportFlags,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let (selector, command) = self.selector_and_command()?;
        let runner = Runner::new(console, self.report)?;
        let mut exec = Exec::from(command);
        exec.is_step = !self.step.is_empty();
        exec.sudo = self.sudo;
        exec.retry = self.retry;
        exec.timeout = self.timeout;
        let mut options = self.journal.options();
        options.dry_run = self.dry_run;
        self.hosts.apply(&mut options);
        self.limits.apply(&mut options);
        self.connection.apply(&mut options, console)?;
        self.sudo_password.apply(&mut options, console)?;
        self.vault.apply(&mut options, console)?;
        runner.run(Job::exec(&selector, exec, &options)?)
    }

    fn selector_and_command(&self) -> Result<(String, String), Diagnostic> {
        let invalid =
            |message: String, help: &str| Err(Diagnostic::error("usage::exec", message).help(help));
        let example =
            "write `sortie exec SELECTOR -- COMMAND`, such as `sortie exec all -- uptime`";
        let command = self.step.first().cloned().unwrap_or_else(|| self.command.join(" "));
        match (&self.selector, self.stray.first()) {
            (None, _) => invalid("`exec` needs a selector that names the hosts".into(), example),
            (_, Some(word)) if command.is_empty() => {
                invalid(format!("`--` must come before the command `{word}`"), example)
            }
            (_, Some(word)) => invalid(
                format!("`exec` takes one selector, and `{word}` is a second"),
                "quote a selector that has spaces; sudo's user is written `--sudo=USER`",
            ),
            _ if self.step.len() > 1 => invalid(
                "`exec` takes one `--step`".into(),
                "write several as a group: `--step 'steps: [A, B]'`",
            ),
            _ if command.trim().is_empty() => invalid("`exec` needs a command".into(), example),
            (Some(selector), None) => Ok((selector.clone(), command)),
        }
    }
}
