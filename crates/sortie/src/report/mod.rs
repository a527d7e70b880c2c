//! Shows a run on the terminal. It reads only events, so `show` can replay a run through it.

pub mod diagnostics;
mod events;
mod host_output;
mod notices;
mod progress;
mod results;

use std::io::IsTerminal;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use sortie_engine::{Event, RunInfo, RunKind, RunReport};
use sortie_journal::state::{Part, RunState};
use sortie_project::STEP_SOURCE;
use sortie_text::details::{self, StepDetails};
use sortie_text::failures::Failures;
use sortie_text::{Style, one_line, summary};

use crate::console::{Console, Verbosity};
use host_output::HostOutput;
use notices::Notices;
use results::PrintedValues;
pub use results::heading;

/// The progress display first appears after this many seconds.
const FIRST_FRAME: f64 = 0.25;
const FIRST_HEARTBEAT: f64 = 10.0;
const HEARTBEAT: f64 = 30.0;
const MAX_NOTICES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReportMode {
    /// The run is in progress. `results` is false when stdout carries JSON.
    Live { results: bool },
    /// The run is read from the journal.
    Replay,
    /// The run is read from the journal as it goes.
    Following,
}

pub struct Reporter {
    console: Console,
    mode: ReportMode,
    /// The session that is being reported, and when it began.
    session: Option<(Arc<RunInfo>, Timestamp)>,
    state: RunState,
    label_width: usize,
    retries: Notices,
    waits: Notices,
    warnings: Notices,
    /// Short notices of failures. They are dropped if the run ends first, because its summary has them in full.
    early_failures: Notices,
    /// Why the run is stopping. This is held until the failures that caused it have been shown.
    stop_notice: Option<String>,
    prints: PrintedValues,
    output: HostOutput,
    next_heartbeat: f64,
    /// What follows the run's id in a suggested command.
    pub journal_flag: String,
}

impl Reporter {
    pub fn new(console: Console, mode: ReportMode) -> Reporter {
        Reporter {
            output: HostOutput::new(console.clone()),
            console,
            mode,
            session: None,
            state: RunState::new(Part::Progress),
            label_width: 0,
            retries: Notices::new(MAX_NOTICES),
            waits: Notices::new(MAX_NOTICES).at_most_every(SignedDuration::from_secs(30)),
            warnings: Notices::new(usize::MAX),
            early_failures: Notices::new(MAX_NOTICES),
            stop_notice: None,
            prints: PrintedValues::default(),
            next_heartbeat: FIRST_HEARTBEAT,
            journal_flag: String::new(),
        }
    }

    /// Counts an event without showing it.
    pub fn count_earlier(&mut self, event: &Event) {
        self.state.apply(event);
    }

    pub fn event(&mut self, event: &Event) {
        self.show_due(event.at);
        if matches!(event.kind, sortie_engine::EventKind::RunStarted(_)) {
            self.end_session();
        }
        let completed = self.state.apply(event);
        self.show_event(event);
        self.show_completed(completed);
    }

    /// Updates the display. It is called several times a second during a run.
    pub fn tick(&mut self, now: Timestamp) {
        self.show_due(now);
        self.output.release_old(now);
        if self.prints.is_due(now) && std::io::stdout().is_terminal() {
            self.prints.show_all(&self.console, self.state.progress());
        }
        let Some((_, began)) =
            self.session.as_ref().filter(|_| self.console.verbosity > Verbosity::Quiet)
        else {
            return;
        };
        let elapsed = now.duration_since(*began).as_secs_f64();
        if self.console.is_terminal() {
            if elapsed >= FIRST_FRAME {
                self.console.draw(&progress::frame(
                    self.state.progress(),
                    now,
                    elapsed,
                    self.console.size(),
                ));
            }
        } else if elapsed >= self.next_heartbeat {
            self.next_heartbeat = elapsed + HEARTBEAT;
            self.console.note(&progress::heartbeat(self.state.progress(), now, elapsed));
        }
    }

    /// Shows what is still held back. A session that crashed or is still running has no last event to trigger this.
    pub fn end_session(&mut self) {
        self.early_failures.take();
        if self.session.is_some() {
            let steps = self.state.progress().steps.values().enumerate();
            self.show_completed(
                steps.filter(|(_, step)| !step.complete).map(|(at, _)| at).collect(),
            );
        }
        self.show_notices();
        self.show_early_failures();
        self.session = None;
        self.console.draw(&[]);
    }

    /// Shows the results, the failures and the last line.
    pub fn finish(&mut self, run: &RunReport) {
        self.end_session();
        let (console, shows_only_changes) = (&self.console, self.shows_only_changes(&run.info));
        if self.mode == (ReportMode::Live { results: true }) {
            let show = |step: StepDetails| console.result(&step.to_string());
            let is_command = run.steps.get("exec").is_some_and(|step| step.file != STEP_SOURCE);
            match run.info.kind {
                _ if shows_only_changes => details::changes(run).for_each(show),
                _ if run.dry_run => details::preview(run).for_each(show),
                RunKind::Exec if !is_command => details::history(run, None).for_each(show),
                RunKind::Exec if !self.output.is_result => results::exec(console, run),
                RunKind::Ping => results::ping(console, run),
                RunKind::Facts => results::facts(console, run),
                _ => {}
            }
        }
        if self.mode != (ReportMode::Live { results: false })
            && !self.prints.has_report
            && !shows_only_changes
        {
            results::outputs(console, run);
        }
        let shows_remarks = console.verbosity > Verbosity::Quiet;
        let shortened =
            (self.mode != ReportMode::Replay).then(|| run.run.clone() + &self.journal_flag);
        let error = run
            .error
            .as_ref()
            .map(|error| format!("{} {}", Style::Red.paint("✗"), one_line(error)));
        let mut sections: Vec<String> = Failures::of(run)
            .render(shortened.as_deref(), shows_remarks)
            .into_iter()
            .chain(error)
            .collect();
        let last_line = summary::last_line(run);
        match summary::advice(run, &self.journal_flag) {
            Some(advice) => sections.push(format!("{advice}\n{last_line}")),
            None if shows_remarks || shortened.is_none() || !sections.is_empty() => {
                sections.push(last_line)
            }
            None => return,
        }
        let is_only_line =
            sections.len() == 1 && run.info.kind != RunKind::Plan && shortened.is_some();
        console.note(&format!(
            "{}{}",
            if is_only_line || !shows_remarks { "" } else { "\n" },
            sections.join("\n\n")
        ));
    }

    fn is_plan(&self) -> bool {
        self.session.as_ref().is_some_and(|(info, _)| info.kind == RunKind::Plan)
    }

    fn show_due(&mut self, now: Timestamp) {
        if [&self.retries, &self.waits, &self.warnings].iter().any(|notices| notices.is_due(now)) {
            self.show_notices();
        }
        if self.early_failures.is_due(now) {
            self.show_early_failures();
        }
    }

    fn shows_only_changes(&self, info: &RunInfo) -> bool {
        info.dry_run
            && self.console.verbosity == Verbosity::Quiet
            && matches!(self.mode, ReportMode::Live { .. })
    }

    fn show_notices(&mut self) {
        if let Some(lines) = self.warnings.take() {
            self.console.note(&lines);
        }
        for lines in [self.waits.take(), self.retries.take()].into_iter().flatten() {
            self.console.remark(&lines);
        }
    }

    fn show_early_failures(&mut self) {
        for lines in [self.early_failures.take(), self.stop_notice.take()].into_iter().flatten() {
            self.console.remark(&lines);
        }
    }

    fn show_completed(&mut self, steps: Vec<usize>) {
        for step in steps {
            // A dry run's preview goes through the steps anyway.
            let listed =
                self.is_plan() && self.session.as_ref().is_some_and(|(info, _)| !info.dry_run);
            if let Some(line) = progress::step_line(self.state.progress(), step, self.label_width)
                .filter(|_| listed)
            {
                self.show_notices();
                // After a quick step the run may well end at once, and show its failures in full.
                if self.state.progress().steps[step].duration() >= 1.0 {
                    self.show_early_failures();
                }
                self.console.remark(&line);
            }
            self.prints.show(&self.console, self.state.progress(), step);
        }
    }
}
