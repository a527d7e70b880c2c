//! `sortie resume`

use std::path::Path;

use sortie_engine::{Job, ResumeOptions, ResumePreview, Verdict, last_resumable};
use sortie_syntax::Diagnostics;
use sortie_text::grouping::HostList;
use sortie_text::{Style, clean, fit, one_line, table};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{
    self, ConnectionFlags, JournalFlag, LimitFlags, ReportFlags, SudoFlags, VaultFlags,
};
use crate::report;
use crate::runner::{Runner, runtime, with_prompts};

const EXAMPLES: &str = "\
Examples:
  sortie resume                        The last failed or interrupted run started from this folder
  sortie resume --dry-run              Say what would be kept, and what would run
  sortie resume 3fa2 --redo migrate --restart web3";

/// Go on with a failed or interrupted run
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The run's id, or the start of it [default: the last one from this folder that needs it]
    run: Option<String>,
    /// Params that held a secret, and so were not recorded
    #[arg(value_name = "NAME=VALUE", value_parser = flags::param)]
    params: Vec<(String, String)>,
    /// Change nothing; say what is kept, collected, run or run again on each host
    #[arg(short = 'n', long, conflicts_with = "events")]
    dry_run: bool,
    /// Keep what has run, though a step was edited or removed, or a host has changed or left the inventory
    #[arg(long)]
    accept_edits: bool,
    /// Run these steps again where they have finished
    #[arg(long, value_name = "STEP,…", value_delimiter = ',', value_parser = flags::name)]
    redo: Vec<String>,
    /// Don't run these steps again where they have finished
    #[arg(long, value_name = "STEP,…", value_delimiter = ',', value_parser = flags::name)]
    keep: Vec<String>,
    /// Start these hosts from the top
    #[arg(long, value_name = "HOSTS")]
    restart: Vec<String>,
    /// Say which step an earlier step has become
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    same: Vec<(String, String)>,
    /// Start again the steps whose outcome can't be found out
    #[arg(long)]
    rerun_unknown: bool,
    /// Go on though a later run of the plan has worked on the same hosts; needs the run's id
    #[arg(long, requires = "run")]
    even_if_superseded: bool,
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
    vault: VaultFlags,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Arguments {
    pub fn run(mut self, console: &Console) -> ExitResult {
        let json = self.report.json;
        let mut runner = Runner::new(console, self.report)?;
        if let Some(Ok(param)) = self.run.as_deref().map(flags::param) {
            self.params.insert(0, param);
            self.run = None;
        }
        let journal = self.journal.open()?;
        let id = match self.run {
            Some(run) => journal.find(&run)?.id,
            None => last_resumable(&journal, Path::new("."))?,
        };

        let mut resume = ResumeOptions::default();
        resume.rerun_unknown = self.rerun_unknown;
        resume.accept_edits = self.accept_edits;
        (resume.redo, resume.keep) = (self.redo, self.keep);
        (resume.restart, resume.same) = (self.restart, self.same);
        resume.even_if_superseded = self.even_if_superseded;
        resume.options.params = self.params;
        resume.options.dry_run = self.dry_run;
        resume.options.no_splay = self.no_splay;
        resume.options.allow_overlap = self.allow_overlap;
        self.limits.apply(&mut resume.options);
        self.connection.apply(&mut resume.options, console)?;
        self.sudo_password.apply(&mut resume.options, console)?;
        self.vault.apply(&mut resume.options, console)?;
        let job = Job::reopen(&journal, &id, &resume, false)?;
        if self.dry_run {
            return preview(job, console, json);
        }
        journal.replay(&id, &mut |event| runner.count_earlier(&event))?;
        runner.run(job)
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let sides =
        text.split_once('=').map(|(old, new)| (old.trim().to_owned(), new.trim().to_owned()));
    sides.filter(|(old, new)| !old.is_empty() && !new.is_empty()).ok_or("expected OLD=NEW")
}

fn preview(job: Job, console: &Console, json: bool) -> ExitResult {
    let warnings: Diagnostics = job.warnings().iter().map(Into::into).collect();
    report::diagnostics::show(console, &warnings);
    let preview = runtime()?.block_on(with_prompts(job, console).preview_resume())?;
    if json {
        console.document(&preview);
    } else {
        console.result(&verdicts(&preview));
    }
    for warning in &preview.warnings {
        console.note(&format!("{}: {}", Style::Yellow.paint("! Warning"), clean(warning)));
    }
    if preview.diagnostics.is_empty() {
        return Ok(Exit::Ok);
    }
    report::diagnostics::refuse(
        console,
        &preview.diagnostics.iter().map(Into::into).collect(),
        false,
    );
    Ok(Exit::Invalid)
}

fn verdicts(preview: &ResumePreview) -> String {
    let mut rows = Vec::new();
    for step in &preview.steps {
        let key = if *step.key == step.title {
            String::new()
        } else {
            Style::Dim.paint(one_line(&step.key))
        };
        let mut label = [fit(&one_line(&step.title), 48), key];
        for on_hosts in &step.verdicts {
            let verdict = match on_hosts.verdict {
                Verdict::Kept => Style::Green.paint("kept"),
                Verdict::Collected => Style::Cyan.paint("collected"),
                Verdict::Run => "run".to_owned(),
                Verdict::RunAgain => Style::Yellow.paint("run again"),
                Verdict::LeftOut => Style::Dim.paint("left out"),
                _ => Style::Red.paint("undecided"),
            };
            let reason = on_hosts
                .reason
                .as_deref()
                .map(|it| format!(": {}", one_line(it)))
                .unwrap_or_default();
            let hosts = HostList(on_hosts.hosts.clone()).all() + &reason;
            rows.push(std::mem::take(&mut label).into_iter().chain([verdict, hosts]).collect());
        }
    }
    format!(
        "Dry run of a resume {}\n{}",
        Style::Dim.paint(format!("· run {}", preview.run)),
        table(&rows)
    )
}
