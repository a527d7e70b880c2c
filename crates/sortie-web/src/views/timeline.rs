//! Builds the timeline of all attempts from the events, and finds the critical path through them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use sortie_journal::event::{Event, EventKind, RunStatus, TaskRef, TaskResult};
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_text::{one_line, seconds};

use super::grid::{Grid, row_of};

/// The page lists this many of the critical path's longest links.
const LISTED_LINKS: usize = 12;
const MAX_MARKS: usize = 200;

#[derive(Default)]
pub struct Timeline {
    started_at: Option<Timestamp>,
    attempts: Vec<Attempt>,
    marks: Vec<(f64, String)>,
    end: f64,
    /// The latest attempt at each task that is running or waits to be retried.
    latest: HashMap<TaskRef, usize>,
    last_ended: Option<usize>,
    /// The time between sessions, which is left out of the picture.
    idle: f64,
    /// How many sessions have started.
    sessions: usize,
}

struct Attempt {
    host: Arc<str>,
    /// The key that the step had in this `session`.
    step: Arc<str>,
    session: usize,
    start: f64,
    end: Option<f64>,
    state: &'static str,
    /// The attempt whose end let this one start.
    cause: Option<usize>,
}

#[derive(Serialize)]
pub struct Drawing {
    bars: Vec<Bar>,
    marks: Vec<(f64, String)>,
    end: f64,
}

/// Row, column, start, end, state, and whether it is on the critical path. It serialises as an array, because there may be
/// a million bars.
#[derive(Clone, Copy, Serialize)]
struct Bar(usize, usize, f64, Option<f64>, &'static str, bool);

/// One attempt on the critical path.
#[derive(Serialize)]
pub struct Link {
    host: String,
    step: String,
    took: String,
    /// The time since the previous link ended, if it is long enough to mention.
    after: Option<String>,
}

impl Timeline {
    pub fn event(&mut self, event: &Event) {
        let elapsed =
            event.at.duration_since(*self.started_at.get_or_insert(event.at)).as_secs_f64();
        if matches!(&event.kind, EventKind::RunStarted(info) if info.resumed) {
            self.idle = elapsed - self.end;
        }
        self.sessions += usize::from(matches!(event.kind, EventKind::RunStarted(_)));
        let now = ((elapsed - self.idle) * 1000.0).round() / 1000.0;
        self.end = now;
        let mark = match &event.kind {
            EventKind::TaskStarted { task, .. } => return self.start(task, now),
            EventKind::TaskRetrying { task, .. } => return self.finish(task, now, None),
            EventKind::TaskFinished { task, result, .. } => {
                return self.finish(task, now, Some(result));
            }
            EventKind::RunStarted(info) if info.resumed => "resumed".to_owned(),
            EventKind::BatchStarted { number, of, .. } => format!("batch {number} of {of}"),
            EventKind::RunStopping { .. } => "stopping".to_owned(),
            _ => return,
        };
        self.marks.push((now, mark));
    }

    fn start(&mut self, task: &TaskRef, now: f64) {
        let earlier = self.latest.insert(task.clone(), self.attempts.len());
        if let Some(earlier) = earlier {
            self.attempts[earlier].end.get_or_insert(now);
        }
        self.attempts.push(Attempt {
            host: task.host.clone(),
            step: task.step.clone(),
            session: self.sessions,
            start: now,
            end: None,
            state: "running",
            // The scheduler starts a task as soon as it gets the result that unblocks it, so the cause is the latest
            // result.
            cause: earlier.or(self.last_ended),
        });
    }

    /// `result` is None if the attempt will be retried.
    fn finish(&mut self, task: &TaskRef, now: f64, result: Option<&TaskResult>) {
        let index = if result.is_some() {
            self.latest.remove(task)
        } else {
            self.latest.get(task).copied()
        };
        let Some(index) = index else { return };
        let attempt = &mut self.attempts[index];
        attempt.end.get_or_insert(now);
        attempt.state = result.map_or("retried", |result| StepState::of(result, false).word());
        self.last_ended = result.map(|_| index).or(self.last_ended);
    }

    /// Returns the drawing, and the longest links of the critical path in order.
    pub(super) fn draw(&self, run: &RunReport, grid: &Grid) -> (Drawing, Vec<Link>) {
        let columns: HashMap<_, _> =
            grid.columns.iter().enumerate().map(|(index, column)| (&column.key, index)).collect();
        let bar = |attempt: &Attempt| {
            let later = run.key_changes.iter().skip(attempt.session);
            let key = later.fold(attempt.step.clone(), |key, changes| changes.of_step(&key));
            let row = row_of(run, &attempt.host, run.steps.get(&key)?.finally)?;
            Some(Bar(row, *columns.get(&key)?, attempt.start, attempt.end, attempt.state, false))
        };
        let mut bars: Vec<_> = self.attempts.iter().map(bar).collect();
        for index in std::iter::successors(self.last_ended, |&index| self.attempts[index].cause) {
            bars[index].iter_mut().for_each(|bar| bar.5 = true);
        }
        // A live run goes on while nothing happens in it.
        let quiet = self.started_at.filter(|_| run.status == RunStatus::Running);
        let now =
            quiet.map(|start| Timestamp::now().duration_since(start).as_secs_f64() - self.idle);
        let (bars, end) =
            (bars.into_iter().flatten().collect(), now.unwrap_or_default().max(self.end));
        let drawing = Drawing { bars, marks: self.marks.clone(), end };
        let links = drawing.longest_links(grid);
        (drawing, links)
    }
}

impl Drawing {
    fn longest_links(&self, grid: &Grid) -> Vec<Link> {
        let (mut links, mut previous_end) = (Vec::new(), 0.0);
        for &Bar(row, column, start, end, ..) in self.bars.iter().filter(|bar| bar.5) {
            let (end, gap) = (end.unwrap_or(self.end), start - previous_end);
            let link = Link {
                host: one_line(&grid.rows[row].name),
                step: grid.columns[column].label.clone(),
                took: seconds(end - start),
                after: (gap > self.end / 50.0).then(|| seconds(gap)),
            };
            links.push((end - previous_end, links.len(), link));
            previous_end = end;
        }
        links.sort_by(|a, b| b.0.total_cmp(&a.0));
        links.truncate(LISTED_LINKS);
        links.sort_by_key(|(_, position, _)| *position);
        links.into_iter().map(|(_, _, link)| link).collect()
    }

    /// The latest few bars of these rows, which are in order and get new numbers.
    pub(super) fn narrowed(&self, rows: &[usize], most: usize) -> Self {
        let renumbered =
            |&bar: &Bar| rows.binary_search(&bar.0).ok().map(|row| Bar { 0: row, ..bar });
        let mut bars: Vec<_> = self.bars.iter().rev().filter_map(renumbered).take(most).collect();
        bars.reverse();
        let marks = self.marks.iter().step_by(self.marks.len() / MAX_MARKS + 1).cloned().collect();
        Self { bars, marks, end: self.end }
    }
}
