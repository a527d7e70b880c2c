//! Folds a run's events as they come, and draws the run for its page.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sortie_journal::event::{Event, EventKind, Operator, RunStatus, TaskRef};
use sortie_journal::report::RunReport;
use sortie_journal::state::{Part, Question, RunState, StepState};
use sortie_journal::{JournalError, Position, RunSummary, Store, Tail};
use sortie_text::{clean, fit, one_line, tasks, wording};

use crate::cache::Fresh;
use crate::markup;
use crate::problem::Problem;
use crate::views::{Timeline, Views};

const REDRAW: Duration = Duration::from_millis(500);
/// These keep a page under a megabyte, however many hosts its run has.
const TEXT_BYTES: usize = 150 << 10;
const CELLS: usize = 6000;
const OUTPUTS: usize = 15;
const OUTPUT_LINES: usize = 12;
const NOTICES: usize = 10;

#[derive(Default)]
pub(crate) struct Follower {
    fold: Mutex<Fold>,
    drawn: Fresh<Drawn>,
}

struct Fold {
    position: Position,
    state: RunState,
    timeline: Timeline,
    /// The latest tasks that ended with something to say, each with its state and its text.
    outputs: VecDeque<(TaskRef, &'static str, String)>,
    notices: VecDeque<String>,
}

impl Default for Fold {
    fn default() -> Self {
        let (position, timeline, outputs, notices) = Default::default();
        Self { position, state: RunState::new(Part::Summary), timeline, outputs, notices }
    }
}

/// A run at one moment.
pub(crate) struct Drawn {
    status: RunStatus,
    pub questions: Vec<Question>,
    pub starters: Vec<Operator>,
    pub counts: String,
    pub duration_s: f64,
    pub html: String,
    views: Views,
    unsearched: OnceLock<String>,
}

impl Follower {
    fn catch_up(&self, store: &Store, run: &str) -> Result<MutexGuard<'_, Fold>, JournalError> {
        let mut fold = self.fold.lock();
        let mut position = fold.position;
        let read = store.read_events(run, &mut position, &mut |event| fold.apply(&event));
        fold.position = position;
        read.map(|()| fold)
    }

    /// The open questions of a run that is going. Once they have changed, the next drawing is a new one.
    pub fn questions(&self, store: &Store, run: &str) -> Result<Vec<Question>, JournalError> {
        let open = self.catch_up(store, run)?.state.questions().open();
        self.drawn.expire_if(|drawn| drawn.questions != open);
        Ok(open)
    }

    pub fn draw(&self, store: &Store, run: &RunSummary) -> Result<Arc<Drawn>, Problem> {
        let is_alive = run.status == RunStatus::Running;
        self.drawn.get(
            REDRAW,
            |drawn| drawn.status == run.status,
            || {
                let tails = if is_alive { store.tails(&run.id)? } else { Vec::new() };
                let fold = self.catch_up(store, &run.id)?;
                let report =
                    fold.state.report(is_alive).ok_or_else(|| JournalError::no_start(&run.id))?;
                let views = Views::of(&report, &fold.timeline, TEXT_BYTES, |_, _| String::new());
                let context = json!({
                    "views": views.context,
                    "outputs": fold.outputs(&report, &tails),
                    "notices": fold.notices,
                    "is_alive": is_alive,
                });
                let questions = fold.state.questions();
                Ok(Drawn {
                    status: run.status,
                    questions: if is_alive { questions.open() } else { Vec::new() },
                    starters: questions.starters.clone(),
                    counts: clean(&wording::host_counts(&report.counts())),
                    duration_s: report.duration_s,
                    html: markup::render("run_views.html", &context)?,
                    views,
                    unsearched: OnceLock::new(),
                })
            },
        )
    }
}

impl Drawn {
    /// The data of the grid and the timeline.
    pub fn data(&self, search: &str) -> String {
        let narrowed = || self.views.narrowed_data(search, CELLS);
        if search.is_empty() { self.unsearched.get_or_init(narrowed).clone() } else { narrowed() }
    }
}

fn push<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    list.push_front(item);
    list.truncate(most);
}

/// The end of some output, short enough for a list of them.
fn brief(text: &str) -> String {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(2 << 10))..];
    let end = wording::tail(end, None);
    let lines: Vec<_> = end.lines().collect();
    lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n")
}

impl Fold {
    fn apply(&mut self, event: &Event) {
        self.state.apply(event);
        self.timeline.event(event);
        if let Some((task, result)) = event.kind.task().zip(event.kind.result()) {
            let parts =
                [result.message.as_deref().unwrap_or_default(), &result.stdout, &result.stderr];
            let parts: Vec<_> = parts.into_iter().map(brief).filter(|it| !it.is_empty()).collect();
            let state = StepState::of(result, false);
            if !parts.is_empty() && result.preview.is_none() && state > StepState::Skipped {
                push(
                    &mut self.outputs,
                    (task.clone(), state.word(), brief(&parts.join("\n"))),
                    OUTPUTS,
                );
            }
        }
        let notice = match &event.kind {
            EventKind::WarningRaised { host: Some(host), message, .. } => {
                format!("{host}: {message}")
            }
            EventKind::WarningRaised { message, .. } => message.clone(),
            EventKind::RunStopping { message, .. } => format!("Stopping: {message}"),
            EventKind::RunStarted(_) => return self.notices.clear(),
            _ => return,
        };
        push(&mut self.notices, fit(&one_line(&notice), 500), NOTICES);
    }

    /// What the running tasks are printing, and then what the latest ones printed.
    fn outputs(&self, report: &RunReport, tails: &[Tail]) -> Vec<Value> {
        let labels: Vec<_> = tasks::steps(report).map(|step| step.label).collect();
        let entry = |host: &str, step: &str, state: &str, text: &str| {
            let label = report.steps.position(step).map_or(step, |index| &labels[index]);
            json!({"host": one_line(host), "step": label, "state": state, "text": text})
        };
        let running = tails
            .iter()
            .take(OUTPUTS)
            .map(|it| entry(&it.host, &it.step, "running", &brief(&it.text)));
        let ended = self
            .outputs
            .iter()
            .map(|(task, state, text)| entry(&task.host, &task.step, state, text));
        running.chain(ended).collect()
    }
}
