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

const OUTPUT_LINES: usize = 40;
/// Beyond this much text the page keeps only the output of failures, so that a browser can still open it.
const TEXT_BUDGET: usize = 16 << 20;
/// The label of the row for `finally`, which runs on the controller.
const CONTROLLER: &str = "(finally)";

#[derive(Serialize)]
pub struct Grid {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// The distinct cells, each a state and a text. Most hosts share their cells.
    cells: IndexSet<(&'static str, String)>,
}

#[derive(Serialize)]
pub struct Column {
    #[serde(skip)]
    pub key: Arc<str>,
    pub label: String,
    place: String,
    /// How many hosts are in each state, best first.
    #[serde(skip)]
    pub counts: Vec<(&'static str, usize)>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    status: Option<HostStatus>,
    /// For each column, an index into the grid's `cells`, or None if the step does not run on the host.
    cells: Vec<Option<usize>>,
}

impl Grid {
    pub fn of(run: &RunReport) -> Grid {
        let steps: Vec<StepView> = tasks::steps(run).filter(|step| !step.info.group).collect();
        let row = |name: &str, status| Row {
            name: one_line(name),
            status,
            cells: vec![None; steps.len()],
        };
        let mut rows: Vec<Row> =
            run.hosts.iter().map(|(name, host)| row(name, Some(host.status))).collect();
        rows.extend((!run.finally.is_empty()).then(|| row(CONTROLLER, None)));
        let mut grid = Grid { columns: Vec::new(), rows, cells: IndexSet::new() };
        let mut spent = 0;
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
                let text = match spent < TEXT_BUDGET || state >= StepState::Allowed {
                    true => clean(&tasks.iter().map(describe).collect::<Vec<_>>().join("\n\n")),
                    false => {
                        "The page has no room for this output: `sortie show` has it.".to_owned()
                    }
                };
                let size = text.len();
                let (cell, new) = grid.cells.insert_full((word, text));
                spent += if new { size } else { 0 };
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
}

pub fn row_of(run: &RunReport, host: &str, in_finally: bool) -> Option<usize> {
    if in_finally { Some(run.hosts.len()) } else { run.hosts.position(host) }
}

fn describe(task: &TaskView) -> String {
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
        (!text.trim().is_empty())
            .then(|| wording::field(name, &wording::tail(text, Some(OUTPUT_LINES))))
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
