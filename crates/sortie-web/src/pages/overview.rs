//! What needs somebody now, and what comes next.

use std::collections::HashSet;

use axum::response::Response;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sortie_journal::event::RunStatus;
use sortie_journal::{Role, RunFilter};
use sortie_text::{fit, one_line};

use super::{layout, rows};
use crate::call::{Call, Run};
use crate::problem::Problem;
use crate::{actions, history};

const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);
const ROWS: usize = 20;
/// How many runs of each status are looked at.
const SCANNED: usize = 200;

pub(crate) fn page(call: &Call) -> Result<Response, Problem> {
    let running = with_status(call, "running", None)?;
    let mut waiting = Vec::new();
    for run in &running {
        if let [first, rest @ ..] = &actions::open_questions(call, run)?[..] {
            let question = fit(&one_line(&first.text), 200);
            waiting.push(json!({"run": rows::run(run), "question": question, "more": rest.len()}));
        }
    }
    let since = Timestamp::now().checked_sub(RECENT).ok();
    let mut failed = with_status(call, "failed", since)?;
    failed.extend(with_status(call, "interrupted", since)?);
    // Somebody has just seen a preview or a command fail, but nobody has seen a schedule's dry run.
    failed.retain(|Run { summary, plan }| {
        plan.is_some() && !summary.cancelled && (!summary.dry_run || summary.scheduled_at.is_some())
    });
    failed.sort_by_key(|run| std::cmp::Reverse(run.summary.started_at));

    let in_force = call.snapshot.in_force();
    let firings = in_force.iter().flat_map(|it| it.next_firings());
    let firings =
        firings.map(|(at, path, dry_run)| (at, call.snapshot.name_of_file(&path), dry_run));
    let firings = firings.filter(|(_, plan, _)| call.person.may(Role::Viewer, Some(plan)));
    let mut drifted = with_status(call, "drift", since)?;
    // Previews that nobody went on with must not crowd out what the schedules have found.
    drifted.sort_by_key(|run| run.summary.scheduled_at.is_none());
    let context = json!({
        "waiting": waiting,
        "running": rows::runs(&running),
        "failed": rows::runs(&unresolved(call, failed)?),
        "drifted": rows::runs(&unresolved(call, drifted)?),
        "firings": Vec::from_iter(firings.take(ROWS / 2)),
        "broken": call.plans().filter(|it| it.diagnostics.has_errors()).count(),
        "git": super::plans::git_state(call),
    });
    layout::page(call, "overview.html", context)
}

fn with_status(call: &Call, status: &str, since: Option<Timestamp>) -> Result<Vec<Run>, Problem> {
    let filter = RunFilter { since, ..RunFilter::default() }.with_status(status);
    history::runs(call, filter.unwrap_or_default(), SCANNED)
}

/// Keeps the latest run of each plan and its params, unless a later run has put it right.
fn unresolved(call: &Call, mut runs: Vec<Run>) -> Result<Vec<Run>, Problem> {
    let (mut seen, mut kept) = (HashSet::new(), Vec::new());
    runs.retain(|run| {
        seen.insert((run.plan.clone(), run.summary.dry_run, json!(run.summary.params).to_string()))
    });
    for run in runs {
        let (Some(plan), true) = (&run.plan, kept.len() < ROWS) else { continue };
        let is_fixed = history::runs_of_plan(call, plan, ROWS)?.iter().any(
            |Run { summary: later, .. }| {
                (later.status == RunStatus::Ok && !later.drift)
                    && (later.started_at > run.summary.started_at
                        && later.params == run.summary.params)
                    && (run.summary.dry_run || !later.dry_run)
            },
        );
        kept.extend((!is_fixed).then_some(run));
    }
    Ok(kept)
}
