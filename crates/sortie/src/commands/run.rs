//! `sortie run`

use std::path::{Path, PathBuf};

use sortie_engine::Job;
use sortie_notify::notify_of_refusal;
use sortie_text::{Style, one_line};

use crate::console::Console;
use crate::exit::{Exit, ExitResult, Refusal};
use crate::flags::{
    self, ConnectionFlags, HostFlags, JournalFlag, LimitFlags, ReportFlags, StepFlags, SudoFlags,
    VaultFlags,
};
use crate::runner::Runner;

const EXAMPLES: &str = "\
Examples:
  sortie run deploy.yaml version=1.4 -i production.ini
  sortie run deploy.yaml --help                          List the plan's params
  sortie run patch.yaml -H 'ops@web[01:20]' -c 5
  sortie run site.yaml --dry-run --fail-on-change        Exit 3 if a host has drifted";

/// Run a plan
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The plan's file, one that `sortie plan --out` saved, or - for standard input
    pub plan: PathBuf,
    /// The plan's params
    #[arg(value_name = "NAME=VALUE", value_parser = flags::param)]
    params: Vec<(String, String)>,
    /// Change nothing; show the commands and diffs
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// With --dry-run: exit 3 if there is drift
    #[arg(long, requires = "dry_run")]
    fail_on_change: bool,
    /// Don't wait for any `splay`
    #[arg(long)]
    no_splay: bool,
    /// Start though another run of the plan is at work on the same hosts
    #[arg(long)]
    allow_overlap: bool,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    steps: StepFlags,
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
        let mut runner = Runner::new(console, self.report)?;
        runner.fail_on_change = self.fail_on_change;
        let mut options = self.journal.options();
        options.params = self.params;
        options.dry_run = self.dry_run;
        options.no_splay = self.no_splay;
        options.allow_overlap = self.allow_overlap;
        self.hosts.apply(&mut options);
        self.steps.apply(&mut options);
        self.limits.apply(&mut options);
        self.connection.apply(&mut options, console)?;
        self.sudo_password.apply(&mut options, console)?;
        self.vault.apply(&mut options, console)?;
        let job = Job::plan(&self.plan, &options).map_err(Refusal::from);
        job.and_then(|job| runner.run(job)).inspect_err(|Refusal(faults)| {
            for warning in notify_of_refusal(&self.plan, &options, faults) {
                let mark = Style::Yellow.paint("! Warning");
                console.note(&format!("{mark}: {}", one_line(&warning)));
            }
        })
    }
}

/// `sortie run PLAN --help`
pub fn describe(path: &Path, console: &Console) -> ExitResult {
    if sortie_review::is_saved(path) {
        console.result(
            "This is a saved plan, whose params are fixed. `sortie plan` shows what it would do.",
        );
        return Ok(Exit::Ok);
    }
    let plan = sortie_project::load_plan(path)?;
    let mut usage = format!(
        "{} sortie run {}",
        Style::Bold.paint("Usage:"),
        one_line(&path.display().to_string())
    );
    for (name, param) in &plan.params {
        let assignment = format!("{}=<{}>", one_line(name), param.kind);
        usage += &if param.default.is_some() {
            format!(" [{assignment}]")
        } else {
            format!(" {assignment}")
        };
    }
    let params = match plan.params.is_empty() {
        true => "This plan has no params.".to_owned(),
        false => format!("{}\n{}", Style::Bold.paint("Params:"), super::params::describe(&plan)),
    };
    let parts = [usage + " [OPTIONS]", params, "`sortie run --help` lists the options.".to_owned()];
    let parts: Vec<String> =
        plan.description.as_deref().map(one_line).into_iter().chain(parts).collect();
    console.result(&parts.join("\n\n"));
    Ok(Exit::Ok)
}
