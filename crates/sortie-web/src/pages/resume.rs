//! Shows what a resume would do, and then does that or nothing.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sortie_daemon::ResumeRequest;
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_text::grouping::HostList;

use super::run::go_to;
use super::{layout, rows};
use crate::actions;
use crate::call::{Call, Run};
use crate::problem::Problem;

fn choices(call: &Call, dry_run: bool) -> ResumeRequest {
    let form = call.form();
    let is_set = |name| form.get(name).is_some();
    let steps = |name| {
        let steps = form.get(name).unwrap_or_default().split(',').map(str::trim);
        steps.filter(|step| !step.is_empty()).map(str::to_owned).collect()
    };
    ResumeRequest {
        dry_run,
        accept_edits: is_set("accept_edits"),
        rerun_unknown: is_set("rerun_unknown"),
        even_if_superseded: is_set("even_if_superseded"),
        redo: steps("redo"),
        keep: steps("keep"),
        restart: form.get("restart").map(str::to_owned).into_iter().collect(),
    }
}

/// A refusal is part of the decision, since another choice may lift it.
fn decision(call: &Call, run: &Run) -> Value {
    actions::resume(call, run, choices(call, true)).map(Option::unwrap_or_default).unwrap_or_else(
        |problem| json!({"diagnostics": Vec::from_iter(call.snapshot.redact(&problem.diagnostics))}),
    )
}

/// What the person has agreed to. A plan that was edited since is another agreement, even if the verdicts are the same.
fn agreement(call: &Call, run: &Run, decision: &Value) -> String {
    // The snapshot's copy may be a second old.
    let served = run.plan.as_ref().and_then(|name| call.snapshot.plans.get(name));
    let plan = served.and_then(|it| sortie_project::load_plan(&it.path).ok());
    let sources =
        plan.map(|plan| Vec::from_iter(plan.sources().iter().map(|(_, it)| it.text().to_owned())));
    actions::hash(&json!([decision, choices(call, true), sources]))
}

pub(crate) fn decide(call: &Call) -> Result<Response, Problem> {
    let run = call.run()?;
    show(call, &run, decision(call, &run), false)
}

pub(crate) fn submit(call: &Call) -> Result<Response, Problem> {
    let run = call.run()?;
    let decision = decision(call, &run);
    if call.form().get("agreement") != Some(&agreement(call, &run, &decision)) {
        let problem =
            Problem::new("serve::conflict", "the decision has changed since it was shown", "");
        call.audit_refusal(&problem);
        return Ok((problem.status, show(call, &run, decision, true)?).into_response());
    }
    actions::resume(call, &run, choices(call, false))?;
    Ok(go_to(&run.summary.id))
}

fn show(
    call: &Call,
    run: &Run,
    mut decision: Value,
    has_changed: bool,
) -> Result<Response, Problem> {
    let agreement = agreement(call, run, &decision);
    let steps = decision["steps"].as_array_mut().into_iter().flatten();
    for verdict in steps.flat_map(|step| step["verdicts"].as_array_mut().into_iter().flatten()) {
        let hosts = serde_json::from_value(verdict["hosts"].take()).unwrap_or_default();
        verdict["hosts"] = json!(HostList(hosts).within(300));
    }
    let refusals: Vec<Diagnostic> =
        serde_json::from_value(decision["diagnostics"].take()).unwrap_or_default();
    let context = json!({
        "run": rows::run(run),
        "decision": decision,
        "diagnostics": rows::diagnostics(&Diagnostics::from_iter(refusals)),
        "choices": choices(call, true),
        "agreement": agreement,
        "has_changed": has_changed,
    });
    layout::page(call, "resume.html", context)
}
