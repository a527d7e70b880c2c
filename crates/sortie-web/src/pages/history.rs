//! The pages about the past: runs, one host's changes, and the audit log.

use axum::response::Response;
use serde_json::{Value, json};
use sortie_journal::RunFilter;
use sortie_journal::event::TaskStatus;
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_text::{one_line, tasks, wording};

use super::{layout, rows};
use crate::call::Call;
use crate::problem::Problem;
use crate::{history, views};

const RUNS: usize = 50;
const RUNS_OF_A_HOST: usize = 10;
const CHANGES_OF_A_RUN: usize = 100;
const DIFF_LINES: usize = 60;
const ENTRIES: usize = 100;

/// The query of the page after this one, if this one is full.
fn older(call: &Call, last: Option<String>) -> Option<String> {
    let query = call.query();
    let kept = query.pairs().iter().filter(|(name, text)| name != "before" && !text.is_empty());
    Some(
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .append_pair("before", &last?)
            .finish(),
    )
}

pub(crate) fn runs(call: &Call) -> Result<Response, Problem> {
    let query = call.query();
    let filter = history::filter(call, &query);
    let runs =
        filter.as_ref().map_or(Ok(Vec::new()), |it| history::runs(call, it.clone(), RUNS))?;
    let given = query.pairs().iter().filter(|(_, text)| !text.is_empty());
    let context = json!({
        "runs": rows::runs(&runs),
        "error": filter.err().map(|problem| problem.to_string()),
        "query": Value::from_iter(given.cloned()),
        "plans": Vec::from_iter(call.plans().map(|served| &served.name)),
        "statuses": RunFilter::STATUSES,
        "older": older(call, runs.get(RUNS - 1).map(|run| run.summary.id.clone())),
    });
    layout::page(call, "history.html", context)
}

pub(crate) fn host(call: &Call) -> Result<Response, Problem> {
    let query = call.query();
    let (host, filter) = (query.require("host")?.trim(), history::filter(call, &query)?);
    let runs = history::runs(call, RunFilter { changed: true, ..filter }, RUNS_OF_A_HOST)?;
    let mut listed = Vec::new();
    for run in &runs {
        let changes = changes(&call.site.store().host_report(&run.summary, host)?, host);
        let (shown, more) = changes.split_at(changes.len().min(CHANGES_OF_A_RUN));
        listed.push(json!({"run": rows::run(run), "changes": shown, "more": more.len()}));
    }
    let older = older(call, runs.get(RUNS_OF_A_HOST - 1).map(|run| run.summary.id.clone()));
    layout::page(call, "host.html", json!({"host": host, "runs": listed, "older": older}))
}

/// The attempts that changed the host, or that may have.
fn changes(report: &RunReport, host: &str) -> Vec<Value> {
    let mut changes = Vec::new();
    for step in tasks::steps(report).filter(|step| !step.info.group) {
        for task in step.tasks() {
            for result in task.report.earlier.iter().chain([&task.report.result]) {
                let is_here = **task.host == *host || result.delegate.as_deref() == Some(host);
                if !is_here || !(result.changed || result.status == TaskStatus::Unknown) {
                    continue;
                }
                let command = result.command.as_deref().map(wording::command);
                let text =
                    result.diff.as_deref().map(wording::diff).or(command).unwrap_or_default();
                changes.push(json!({
                    "step": sortie_text::clean(&wording::with_item(&step.label, &task.items, result)),
                    "state": StepState::of(result, step.allows_failure).word(),
                    "message": result.message.as_deref().map(one_line),
                    "ran_on": result.delegate.as_deref().filter(|&it| it != host),
                    "lines": Vec::from_iter(views::lines(&text).take(DIFF_LINES)),
                }));
            }
        }
    }
    changes
}

pub(crate) fn audit(call: &Call) -> Result<Response, Problem> {
    let entries = history::audit(call, ENTRIES)?;
    let older = older(call, entries.get(ENTRIES - 1).map(|entry| entry.at.to_string()));
    layout::page(call, "audit.html", json!({"entries": entries, "older": older}))
}
