//! Runs a job in the foreground, with progress, signals and prompts.

mod approvals;
mod event_log;
mod signals;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use sortie_engine::{Event, Job, LiveOutput, RunReport};
use sortie_project::journal::flag_for;
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_text::clean;
use tokio::runtime::Runtime;

use crate::console::{Console, SecretAnswer, Verbosity, lock};
use crate::exit::{Exit, ExitResult, Refusal};
use crate::flags::ReportFlags;
use crate::report;
use crate::report::ReportMode;
use crate::report::Reporter;
use approvals::Approvals;
use event_log::EventLog;
use signals::Interrupts;

const TICK: Duration = Duration::from_millis(100);

/// Runs one job and reports on it.
pub struct Runner<'a> {
    console: &'a Console,
    flags: ReportFlags,
    reporter: Reporter,
    /// `--fail-on-change`.
    pub fail_on_change: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    report: &'a RunReport,
    #[serde(skip_serializing_if = "Diagnostics::is_empty")]
    diagnostics: &'a Diagnostics,
}

impl<'a> Runner<'a> {
    pub fn new(console: &'a Console, flags: ReportFlags) -> Result<Self, Refusal> {
        flags.check()?;
        let results = !flags.json && !flags.events_on_stdout();
        let reporter = Reporter::new(console.clone(), ReportMode::Live { results });
        Ok(Runner { console, flags, reporter, fail_on_change: false })
    }

    /// Counts an event of an earlier session, so that a resume's progress includes the finished steps.
    pub fn count_earlier(&mut self, event: &Event) {
        self.reporter.count_earlier(event);
    }

    pub fn run(self, job: Job) -> ExitResult {
        let Runner { console, flags, mut reporter, fail_on_change } = self;
        let warnings: Diagnostics = job.warnings().iter().map(Into::into).collect();
        let log = Arc::new(Mutex::new(EventLog::open(&flags, console)?));
        report::diagnostics::show(console, &warnings);

        reporter.journal_flag = clean(&flag_for(&job.journal_location()?));
        let hint = sortie_text::summary::resume_hint(job.id(), &reporter.journal_flag);
        let reporter = Arc::new(Mutex::new(reporter));
        let interrupts = Interrupts::new(hint, job.controls(), console.clone());
        let observer = {
            let (reporter, log, interrupts) = (reporter.clone(), log.clone(), interrupts.clone());
            let approvals = Approvals::new(job.controls(), console.clone());
            move |event: &Event| {
                interrupts.observe(event);
                lock(&log).write(event);
                approvals.observe(event, || lock(&reporter).event(event));
            }
        };
        let job = with_prompts(job.on_event(observer).live_output(live_output(console)), console);
        let job = if flags.json { job } else { job.summary_only() };

        let runtime = runtime()?;
        interrupts.listen(&runtime)?;
        let report = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            let reporter = &reporter;
            scope.spawn(move || {
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    lock(reporter).tick(jiff::Timestamp::now());
                }
            });
            runtime.block_on(job.run())
        });
        // The runtime is leaked so that it keeps handling signals, and so that an open prompt can't block the exit.
        std::mem::forget(runtime);
        let report = report?;

        if flags.json {
            console.document(&Document { report: &report, diagnostics: &warnings });
        }
        let complete = lock(&log).close();
        lock(&reporter).finish(&report);
        Ok(match Exit::of(&report, fail_on_change) {
            Exit::Ok if !complete => Exit::Failed,
            exit => exit,
        })
    }
}

fn live_output(console: &Console) -> LiveOutput {
    match console.verbosity {
        Verbosity::Verbose => LiveOutput::Always,
        Verbosity::Normal if console.is_terminal() => LiveOutput::Slow,
        _ => LiveOutput::Never,
    }
}

/// Lets the job ask for passphrases, if somebody is there to answer.
pub fn with_prompts(job: Job, console: &Console) -> Job {
    if !console.can_ask() {
        return job;
    }
    let console = console.clone();
    job.prompt_with(move |prompt| match console.ask_secret(prompt) {
        SecretAnswer::Given(secret) => Some(secret),
        SecretAnswer::Interrupted => {
            signals::raise_interrupt();
            None
        }
        SecretAnswer::Declined | SecretAnswer::NoTerminal => None,
    })
}

pub fn runtime() -> Result<Runtime, Diagnostic> {
    // A server compiles plans on these threads, and a deeply nested one needs as much stack as the main thread has.
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(8 << 20)
        .build()
        .map_err(|error| {
            Diagnostic::error("system::runtime", format!("cannot start: {error}"))
                .help("check the limits on open files and processes (`ulimit -a`)")
        })
}
