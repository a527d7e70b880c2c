//! A run's page, and its buttons.

use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};
use sortie_daemon::Input;
use sortie_journal::Role;
use sortie_journal::event::RunStatus;
use sortie_journal::state::Question;
use sortie_project::Recipe;
use sortie_text::{clean, fit, one_line, seconds, summary, tasks};

use super::{layout, rows};
use crate::call::{Call, Run};
use crate::problem::Problem;
use crate::{actions, views};

const QUESTIONS: usize = 50;
const ACTIVITY: usize = 20;
/// A cell shows this many of the last lines of each output. The run's document has all of them.
const OUTPUT_LINES: usize = 2000;

pub(super) fn go_to(run: &str) -> Response {
    Redirect::to(&format!("/runs/{run}")).into_response()
}

pub(crate) fn page(call: &Call) -> Result<Response, Problem> {
    let (run, store, query) = (call.run()?, call.site.store(), call.query());
    let (Run { summary, plan }, search) = (&run, query.get("hosts").unwrap_or_default());
    let drawn = call.site.followers.get(&summary.id).draw(store, summary)?;
    let may = |role| call.person.may(role, plan.as_deref());
    let is_starter = drawn.starters.iter().any(|it| it.is_same_person(&call.person.operator));
    let question = |Question { number, text, by_others, .. }: &Question| json!({"number": number, "text": fit(&clean(text), 2000), "is_for_others": *by_others && is_starter});
    let will_resume =
        summary.status == RunStatus::Interrupted && call.site.daemon.will_resume(&summary.id)?;
    let is_served = plan.as_ref().is_some_and(|plan| call.snapshot.plans.contains_key(plan));
    let has_stopped_short = matches!(summary.status, RunStatus::Failed | RunStatus::Interrupted);
    let has_crashed = summary.status == RunStatus::Interrupted && summary.finished_at.is_none();
    let context = json!({
        "run": rows::run(&run),
        "description": summary.description.as_deref().map(|it| fit(&one_line(it), 300)),
        "params": fit(&one_line(&summary::params(&summary.params)), 2000),
        "counts": drawn.counts,
        "duration": (summary.status != RunStatus::Running).then(|| seconds(drawn.duration_s)),
        "is_live": summary.status == RunStatus::Running || will_resume,
        "is_served": is_served,
        "is_cancelled": summary.cancelled,
        "has_crashed": has_crashed,
        "will_resume": will_resume,
        "is_resumable": has_stopped_short && !summary.dry_run && is_served && !will_resume,
        "may_operate": may(Role::Operator),
        "may_approve": may(Role::Approver),
        "questions": Vec::from_iter(drawn.questions.iter().take(QUESTIONS).map(question)),
        "more_questions": drawn.questions.len().saturating_sub(QUESTIONS),
        "preview": if is_served { preview(call, &run)? } else { Value::Null },
        "activity": store.audit().of_run(&summary.id, ACTIVITY)?,
        "views": drawn.html,
        "data": drawn.data(search),
    });
    layout::page(call, "run.html", context)
}

/// For a preview that has come to its end, says whether a run has followed it.
fn preview(call: &Call, Run { summary, .. }: &Run) -> Result<Value, Problem> {
    let store = call.site.store();
    let has_ended = summary.dry_run && matches!(summary.status, RunStatus::Ok | RunStatus::Failed);
    if !has_ended || store.recipe::<Recipe>(&summary.id)?.launch.is_none() {
        return Ok(Value::Null);
    }
    Ok(json!({"followed_by": store.run(&actions::run_after(&summary.id))?.map(|run| run.id)}))
}

/// The text of one cell of the grid.
pub(crate) fn output(call: &Call) -> Result<Response, Problem> {
    let (Run { summary, .. }, query) = (call.run()?, call.query());
    let (host, key) = (query.require("host")?, query.require("step")?);
    let host = if host == views::CONTROLLER { "localhost" } else { host };
    let report = call.site.store().host_report(&summary, host)?;
    let step = tasks::steps(&report).find(|step| *step.info.key == *key);
    let mut tasks = step.map(|step| step.tasks()).unwrap_or_default();
    tasks.retain(|task| **task.host == *host);
    let mut tails = call.site.store().tails(&summary.id)?;
    tails.retain(|tail| {
        *tail.host == *host && *tail.step == *key && summary.status == RunStatus::Running
    });
    let texts = [views::describe(&tasks, Some(OUTPUT_LINES))]
        .into_iter()
        .chain(tails.iter().map(|it| clean(&it.text)));
    Ok(texts.collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned().into_response())
}

pub(crate) fn follow_preview(call: &Call) -> Result<Response, Problem> {
    let Run { summary, plan } = call.run()?;
    let served = call.plan(&plan.unwrap_or_default())?;
    Ok(go_to(&actions::launch(call, served, Input::Preview(summary.id), None)?.0))
}

pub(crate) fn approve(call: &Call) -> Result<Response, Problem> {
    let form = call.form();
    let numbers = form.all("question").map(str::parse).collect::<Result<Vec<_>, _>>();
    let numbers = numbers.map_err(Problem::bad_request)?;
    let (run, _) = actions::answer(call, &numbers, form.get("deny").is_none())?;
    Ok(go_to(&run))
}

pub(crate) fn cancel(call: &Call) -> Result<Response, Problem> {
    Ok(go_to(&actions::cancel(call, call.form().get("kill").is_some())?))
}
