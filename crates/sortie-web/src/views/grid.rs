//! The data of the hosts × steps grid.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;
use sortie_journal::event::{HostStatus, TaskStatus};
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_text::tasks::{self, StepView, TaskView};
use sortie_text::{clean, one_line, wording};

/// The label of the row for `finally`, which runs on the controller.
pub const CONTROLLER: &str = "(finally)";
const WORST_FIRST: [HostStatus; 5] = [
    HostStatus::Unknown,
    HostStatus::Failed,
    HostStatus::Unreachable,
    HostStatus::Running,
    HostStatus::Stopped,
];

#[derive(Serialize)]
pub struct Grid {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// How many hosts the run has, and how many of them match a search that has already been applied.
    hosts: (usize, Option<usize>),
    /// The distinct cells, each a state and a text. Most hosts share their cells.
    cells: IndexSet<(&'static str, String)>,
}

#[derive(Clone, Serialize)]
pub struct Column {
    pub key: Arc<str>,
    pub label: String,
    place: String,
    /// How many hosts are in each state, best first.
    #[serde(skip)]
    pub counts: Vec<(&'static str, usize)>,
}

#[derive(Clone, Serialize)]
pub struct Row {
    pub name: String,
    status: Option<HostStatus>,
    /// The lower it is, the sooner the row is shown.
    rank: usize,
    /// For each column, an index into the grid's `cells`, or None if the step does not run on the host.
    cells: Vec<Option<usize>>,
}

impl Grid {
    /// `text` gives a cell its text, from its tasks and its state.
    pub fn of(run: &RunReport, mut text: impl FnMut(&[TaskView], StepState) -> String) -> Grid {
        let steps: Vec<StepView> = tasks::steps(run).filter(|step| !step.info.group).collect();
        let row = |name: &str, status| Row {
            name: one_line(name),
            status,
            rank: WORST_FIRST.iter().take_while(|&&it| Some(it) != status).count(),
            cells: vec![None; steps.len()],
        };
        let mut rows: Vec<Row> =
            run.hosts.iter().map(|(name, host)| row(name, Some(host.status))).collect();
        rows.extend((!run.finally.is_empty()).then(|| row(CONTROLLER, None)));
        let mut grid = Grid {
            columns: Vec::new(),
            rows,
            hosts: (run.hosts.len(), None),
            cells: IndexSet::new(),
        };
        for (column, step) in steps.iter().enumerate() {
            let mut counts: HashMap<&'static str, (StepState, usize)> = HashMap::new();
            for tasks in step.tasks().chunk_by(|a, b| a.host == b.host) {
                let states = tasks
                    .iter()
                    .map(|task| StepState::of(&task.report.result, step.allows_failure));
                let state = states.max().unwrap_or(StepState::Missed);
                let running =
                    tasks.iter().any(|task| task.report.result.status == TaskStatus::Running);
                let word = if running { "running" } else { state.word() };
                let (cell, _) = grid.cells.insert_full((word, text(tasks, state)));
                if let Some(row) = row_of(run, tasks[0].host, step.info.finally) {
                    grid.rows[row].cells[column] = Some(cell);
                }
                counts.entry(word).or_insert((state, 0)).1 += 1;
            }
            let mut counts: Vec<_> = counts.into_iter().collect();
            counts.sort_by_key(|&(word, (state, _))| (state, word));
            let counts = counts.into_iter().map(|(word, (_, count))| (word, count)).collect();
            grid.columns.push(Column {
                key: step.info.key.clone(),
                label: step.label.clone(),
                place: step.location(),
                counts,
            });
        }
        grid
    }

    /// The worst few of the rows that match every word of `search`, in their own order. Also returns their indexes.
    pub fn narrowed(&self, search: &str, most: usize) -> (Grid, Vec<usize>) {
        let search = search.to_lowercase();
        let words: Vec<_> = search.split([' ', ',', '*']).collect();
        let matches = |row: &Row| {
            let (name, status) = (row.name.to_lowercase(), row.status.map(HostStatus::as_str));
            words.iter().all(|word| name.contains(word) || status == Some(word))
        };
        let mut kept: Vec<_> =
            (0..self.rows.len()).filter(|&row| matches(&self.rows[row])).collect();
        let hosts = (self.hosts.0, Some(kept.iter().filter(|&&row| row < self.hosts.0).count()));
        kept.sort_by_key(|&row| self.rows[row].rank);
        kept.truncate(most);
        kept.sort_unstable();
        let rows = kept.iter().map(|&row| self.rows[row].clone()).collect();
        (Grid { columns: self.columns.clone(), rows, hosts, cells: self.cells.clone() }, kept)
    }
}

pub fn row_of(run: &RunReport, host: &str, in_finally: bool) -> Option<usize> {
    if in_finally { Some(run.hosts.len()) } else { run.hosts.position(host) }
}

/// Says how a cell's tasks went, with the last `lines` lines of each output, or all of it.
pub fn describe(tasks: &[TaskView], lines: Option<usize>) -> String {
    let texts: Vec<_> = tasks.iter().map(|task| describe_task(task, lines)).collect();
    clean(&texts.join("\n\n"))
}

fn describe_task(task: &TaskView, lines: Option<usize>) -> String {
    let (report, result) = (task.report, &task.report.result);
    let earlier = report.earlier.iter().map(|attempt| {
        let ending = if attempt.failure.is_some() {
            wording::cause(attempt)
        } else {
            attempt.status.to_string()
        };
        format!("attempt {}: {ending}", attempt.attempts)
    });
    let output = |name, text: &str| {
        (!text.trim().is_empty()).then(|| wording::field(name, &wording::tail(text, lines)))
    };
    let lines = [
        (!task.items.is_empty())
            .then(|| wording::with_item(result.status.as_str(), &task.items, result)),
        result.failure.is_some().then(|| wording::cause(result)),
        result.message.as_deref().map(clean),
        result.delegate.as_deref().map(|host| wording::field("ran on", &one_line(host))),
        result.command.as_deref().map(wording::command),
        output("stdout", &result.stdout),
        output("stderr", &result.stderr),
        result.diff.as_deref().map(wording::diff),
    ];
    lines.into_iter().flatten().chain(earlier).collect::<Vec<_>>().join("\n")
}
