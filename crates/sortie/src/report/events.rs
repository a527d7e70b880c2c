//! Prints the line, if any, that each event calls for.

use std::sync::Arc;

use jiff::Timestamp;
use sortie_engine::{
    Event, EventKind, FailureKind, RunInfo, RunKind, StopReason, Stream, TaskRef, TaskResult,
    TaskStatus,
};
use sortie_journal::state::StepState;
use sortie_text::grouping::{Grouped, HostList, without_names};
use sortie_text::{
    Style, clean, failures, fit, last_line, one_line, seconds, summary, width, wording,
};

use super::notices::Notice;
use super::{ReportMode, Reporter, progress};
use crate::console::Verbosity;

const HOST_COLUMNS: usize = 60;
const MAX_HOST_WIDTH: usize = 32;

impl Reporter {
    pub(super) fn show_event(&mut self, event: &Event) {
        let verbose = self.console.verbosity == Verbosity::Verbose;
        match &event.kind {
            EventKind::RunStarted(info) => self.started(info, event.at),
            EventKind::BatchStarted { step, number, of, hosts, .. } => {
                let hosts = HostList(hosts.clone()).within(HOST_COLUMNS);
                self.show_in_order(&format!(
                    "{} {}: batch {number} of {of}: {hosts}",
                    Style::Cyan.paint("▸"),
                    self.label(step)
                ));
            }
            EventKind::BatchPaused { step, duration_s, .. } => {
                let pause = seconds(*duration_s);
                self.show_in_order(&format!(
                    "{} {}: pause of {pause} before the next batch",
                    Style::Dim.paint("…"),
                    self.label(step)
                ));
            }
            EventKind::TaskWaiting { task, message, .. } => {
                let before =
                    format!("{} {} waits on", Style::Dim.paint("…"), self.label(&task.step));
                let (host, after) = (&task.host, one_line(message));
                // Digits are ignored, because a splay gives each host its own delay.
                let kind = without_names(&after, &[host]).replace(|c: char| c.is_ascii_digit(), "");
                self.waits.add(event.at, Notice { before, host, after, kind });
            }
            EventKind::TaskPrinted { task, stream, text, .. } if verbose => {
                if self.state.progress().steps.get(&task.step).is_some_and(|step| step.retries) {
                    self.output.hold(event.at, task, *stream, text);
                } else {
                    self.output.print(task, *stream, text);
                }
            }
            EventKind::TaskRetrying { task, delay_s, attempts_left, result, .. } => {
                self.output.discard(task);
                let label = wording::with_item(&self.label(&task.step), &task.items, result);
                let cause = wording::brief_cause(result)
                    .or_else(|| result.failure.as_ref().map(|_| fit(&wording::cause(result), 80)))
                    .map(|cause| format!("{cause}; "))
                    .unwrap_or_default();
                let before = format!("{} {label} on", Style::Yellow.paint("↻"));
                // Jitter gives each host its own delay.
                let kind = format!("{cause}{attempts_left}");
                let after = cause + &wording::retry(*delay_s, *attempts_left);
                self.retries.add(event.at, Notice { before, host: &task.host, after, kind });
            }
            EventKind::TaskFinished { task, result, .. } => {
                self.task_finished(task, result, event.at)
            }
            EventKind::ApprovalRequested { step, question, number, by_others, .. } => {
                self.approval_requested(step, question, *number, *by_others)
            }
            EventKind::ApprovalAnswered { step, approved, by, number, .. } => {
                // Journals of format 1 have no question numbers.
                let which = if *number > 0 { format!(" question {number}") } else { String::new() };
                let verdict = if *approved {
                    Style::Green.paint("approved")
                } else {
                    Style::Red.paint("denied")
                };
                self.show_in_order(&format!(
                    "{} {} ·{which} {verdict} by {}",
                    Style::Cyan.paint("▸"),
                    self.label(step),
                    one_line(by)
                ));
            }
            EventKind::WarningRaised { host, message, .. } => {
                let mark = Style::Yellow.paint("! Warning");
                match host {
                    Some(host) => {
                        let (before, after) = (format!("{mark} for"), one_line(message));
                        let kind = without_names(&after, &[host]);
                        self.warnings.add(event.at, Notice { before, host, after, kind });
                    }
                    None => self.console.note(&format!("{mark}: {}", clean(message))),
                }
            }
            EventKind::RunStopping { reason, message, running, waiting_for, .. } => {
                self.stopping(*reason, message, *running, waiting_for);
            }
            EventKind::RunFinished { .. } => self.end_session(),
            _ => {}
        }
    }

    fn label(&self, step: &str) -> String {
        self.state
            .progress()
            .steps
            .get(step)
            .map_or_else(|| one_line(step), |step| progress::label(self.state.progress(), step))
    }

    fn started(&mut self, info: &Arc<RunInfo>, at: Timestamp) {
        self.session = Some((info.clone(), at));
        self.label_width = progress::label_width(self.state.progress());
        let verbose = self.console.verbosity == Verbosity::Verbose;
        self.output.is_result = verbose
            && info.kind == RunKind::Exec
            && self.mode == ReportMode::Live { results: true };
        self.output.host_width =
            info.hosts.iter().map(|host| width(host)).max().unwrap_or(0).min(MAX_HOST_WIDTH);
        if info.kind == RunKind::Plan || info.resumed {
            self.console.remark(&summary::first_line(info));
        }
    }

    /// Shows a line, after first showing everything that is held back.
    fn show_in_order(&mut self, line: &str) {
        self.flush();
        self.console.remark(line);
    }

    fn flush(&mut self) {
        self.show_notices();
        self.show_early_failures();
        self.prints.show_all(&self.console, self.state.progress());
    }

    fn task_finished(&mut self, task: &TaskRef, result: &TaskResult, at: Timestamp) {
        self.output.release(task);
        let Some(step) = self.state.progress().steps.get(&task.step) else { return };
        let dry_run = self.session.as_ref().is_some_and(|(info, _)| info.dry_run);
        if step.info.action == "print"
            && self.is_plan()
            && !self.session.as_ref().is_some_and(|(info, _)| self.shows_only_changes(info))
            && result.status == TaskStatus::Ok
            && self.mode == (ReportMode::Live { results: true })
            && let Some(value) = &result.value
        {
            self.prints.add(self.state.progress(), task, value, at);
        }
        if self.console.verbosity == Verbosity::Verbose
            && self.mode != ReportMode::Replay
            && result.changed
            && !dry_run
        {
            for text in [&result.message, &result.diff].into_iter().flatten() {
                self.output.print(task, Stream::Stderr, text);
            }
        }
        let state = StepState::of(result, step.allows_failure);
        let Some(failure) =
            result.failure.as_deref().filter(|failure| failure.kind != FailureKind::Inner)
        else {
            return;
        };
        // If the enclosing group may be retried, the attempt's output is left to `sortie show`.
        let may_be_retried = step.retries && !step.info.retries;
        let last_stderr = last_line(&result.stderr).filter(|_| !may_be_retried);
        let cause = wording::cause(result);
        let cause = match last_stderr {
            Some(line) if !cause.contains(&line) => format!("{cause}: {}", fit(&line, 120)),
            _ => cause,
        };
        let before = match state {
            StepState::Allowed => return,
            StepState::Unreachable => format!("{} cannot reach", wording::mark(state)),
            _ => format!("{} {} {} on", wording::mark(state), self.label(&task.step), state.word()),
        };
        let kind = failures::without_host_details(&cause, &task.host, Some(failure));
        self.early_failures.add(at, Notice { before, host: &task.host, after: cause, kind });
    }

    fn approval_requested(&mut self, step: &str, question: &str, number: u32, by_others: bool) {
        self.flush();
        let mut lines = format!(
            "{} {}",
            Style::Yellow.paint("?"),
            Style::Bold.paint(clean(question).trim_end())
        );
        if let Some((info, _)) = self.session.as_ref().filter(|_| self.mode != ReportMode::Replay) {
            let several = self
                .state
                .progress()
                .steps
                .values()
                .filter(|step| step.info.action == "approve")
                .count()
                > 1;
            let which = if several {
                format!(" --step {}", sortie_syntax::shell::quote(step))
            } else {
                String::new()
            };
            let place = match self.mode {
                _ if by_others => "Somebody who did not start the run must answer",
                ReportMode::Live { .. } if self.console.can_ask() => {
                    "Answer here, or from another shell"
                }
                _ => "Answer from another shell",
            };
            lines += &format!(
                "\n  {place}: sortie approve {}{}{which} --question {number} [--deny]",
                info.run, self.journal_flag
            );
        }
        self.console.note(&lines);
    }

    fn stopping(
        &mut self,
        reason: StopReason,
        message: &str,
        running: usize,
        waiting_for: &[TaskRef],
    ) {
        let mut lines = format!("{} {}", Style::Yellow.paint("! Stopping:"), one_line(message));
        if reason == StopReason::Failures {
            self.stop_notice = Some(lines);
            if self.early_failures.is_empty() {
                self.show_early_failures();
            }
            return;
        }
        let mut by_step = Grouped::default();
        for task in waiting_for {
            by_step.add(&task.step, &task.host, ());
        }
        for (step, hosts, ()) in by_step.into_groups() {
            lines +=
                &format!("\n  Waiting for {} on {}", self.label(step), hosts.within(HOST_COLUMNS));
        }
        if running > waiting_for.len() {
            lines += &format!("\n  and for {} more", running - waiting_for.len());
        }
        let next = match reason {
            _ if !matches!(self.mode, ReportMode::Live { .. }) || running == 0 => None,
            StopReason::Interrupted => {
                Some("Ctrl-C again kills the running steps and runs the handlers.")
            }
            StopReason::Killed => Some("Ctrl-C again leaves at once."),
            _ => None,
        };
        lines.extend(next.map(|next| format!("\n  {}", Style::Dim.paint(next))));
        self.flush();
        self.console.note(&lines);
    }
}
