//! Builds the timeline of all attempts from the events, and finds the critical path through them.

use std::collections::HashMap;

use serde::Serialize;
use sortie_journal::event::{Event, EventKind, TaskRef, TaskResult};
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_text::{one_line, seconds};

use crate::grid::{Grid, row_of};

/// The page lists this many of the critical path's longest links.
const LISTED_LINKS: usize = 12;

pub struct Timeline<'a> {
    run: &'a RunReport,
    columns: HashMap<&'a str, usize>,
    drawing: Drawing,
    /// The latest attempt at each task that is running or waits to be retried.
    latest: HashMap<TaskRef, usize>,
    /// For each bar, the bar whose end let it start.
    causes: Vec<Option<usize>>,
    last_ended: Option<usize>,
    /// The time between sessions, which is left out of the picture.
    idle: f64,
    /// How many sessions have started.
    sessions: usize,
}

#[derive(Default, Serialize)]
pub struct Drawing {
    bars: Vec<Bar>,
    marks: Vec<(f64, String)>,
    /// Indexes into `bars`, in order.
    critical: Vec<usize>,
    end: f64,
}

/// Row, column, start, end and state. It serialises as an array, because there may be a million bars.
#[derive(Serialize)]
struct Bar(usize, usize, f64, Option<f64>, &'static str);

/// One attempt on the critical path.
#[derive(Serialize)]
pub struct Link {
    host: String,
    step: String,
    took: String,
    /// The time since the previous link ended, if it is long enough to mention.
    after: Option<String>,
}

impl<'a> Timeline<'a> {
    pub fn new(run: &'a RunReport) -> Self {
        let actions = run.steps.values().filter(|step| !step.group);
        let columns = actions.enumerate().map(|(column, step)| (&*step.key, column)).collect();
        Self {
            run,
            columns,
            drawing: Drawing::default(),
            latest: HashMap::new(),
            causes: Vec::new(),
            last_ended: None,
            idle: 0.0,
            sessions: 0,
        }
    }

    pub fn event(&mut self, event: &Event) {
        let elapsed = event.at.duration_since(self.run.started_at).as_secs_f64();
        if matches!(&event.kind, EventKind::RunStarted(info) if info.resumed) {
            self.idle = elapsed - self.drawing.end;
        }
        self.sessions += usize::from(matches!(event.kind, EventKind::RunStarted(_)));
        let now = ((elapsed - self.idle) * 1000.0).round() / 1000.0;
        self.drawing.end = now;
        let mark = match &event.kind {
            EventKind::TaskStarted { task, .. } => return self.start(task, now),
            EventKind::TaskRetrying { task, .. } => return self.end(task, now, None),
            EventKind::TaskFinished { task, result, .. } => {
                return self.end(task, now, Some(result));
            }
            EventKind::RunStarted(info) if info.resumed => "resumed".to_owned(),
            EventKind::BatchStarted { number, of, .. } => format!("batch {number} of {of}"),
            EventKind::RunStopping { .. } => "stopping".to_owned(),
            _ => return,
        };
        self.drawing.marks.push((now, mark));
    }

    fn start(&mut self, task: &TaskRef, now: f64) {
        let later = self.run.key_changes.iter().skip(self.sessions);
        let key = later.fold(task.step.clone(), |key, changes| changes.of_step(&key));
        let (Some(step), Some(&column)) = (self.run.steps.get(&key), self.columns.get(&*key))
        else {
            return;
        };
        let Some(row) = row_of(self.run, &task.host, step.finally) else { return };
        let bars = &mut self.drawing.bars;
        let earlier = self.latest.insert(task.clone(), bars.len());
        if let Some(earlier) = earlier {
            bars[earlier].3.get_or_insert(now);
        }
        // The scheduler starts a task as soon as it gets the result that unblocks it, so the cause is the latest
        // result.
        self.causes.push(earlier.or(self.last_ended));
        bars.push(Bar(row, column, now, None, "running"));
    }

    /// `result` is None if the attempt will be retried.
    fn end(&mut self, task: &TaskRef, now: f64, result: Option<&TaskResult>) {
        let index = if result.is_some() {
            self.latest.remove(task)
        } else {
            self.latest.get(task).copied()
        };
        let Some(index) = index else { return };
        let bar = &mut self.drawing.bars[index];
        bar.3.get_or_insert(now);
        bar.4 = result.map_or("retried", |result| StepState::of(result, false).word());
        self.last_ended = result.map(|_| index).or(self.last_ended);
    }

    /// Returns the drawing, and the longest links of the critical path in order.
    pub(crate) fn finish(mut self, grid: &Grid) -> (Drawing, Vec<Link>) {
        self.drawing.critical =
            std::iter::successors(self.last_ended, |&bar| self.causes[bar]).collect();
        self.drawing.critical.reverse();
        let mut previous_end = 0.0;
        let mut links = Vec::new();
        for (position, &bar) in self.drawing.critical.iter().enumerate() {
            let Bar(row, column, start, end, _) = self.drawing.bars[bar];
            let (end, gap) = (end.unwrap_or(self.drawing.end), start - previous_end);
            let link = Link {
                host: one_line(&grid.rows[row].name),
                step: grid.columns[column].label.clone(),
                took: seconds(end - start),
                after: (gap > self.drawing.end / 50.0).then(|| seconds(gap)),
            };
            links.push((end - previous_end, position, link));
            previous_end = end;
        }
        links.sort_by(|a, b| b.0.total_cmp(&a.0));
        links.truncate(LISTED_LINKS);
        links.sort_by_key(|(_, position, _)| *position);
        (self.drawing, links.into_iter().map(|(_, _, link)| link).collect())
    }
}
