//! The list of plans, and each plan's page.

use axum::response::Response;
use serde_json::{Value, json};
use sortie_journal::Role;
use sortie_syntax::Diagnostics;
use sortie_text::clean;

use super::{layout, rows};
use crate::call::Call;
use crate::history;
use crate::problem::Problem;
use crate::snapshot::Served;

/// The commit in force, and why there is no newer one. The reason may quote any plan.
pub(super) fn git_state(call: &Call) -> Value {
    let Ok(in_force) = call.snapshot.in_force() else { return json!({"is_missing": true}) };
    let sees_all = call.person.may(Role::Viewer, None);
    let error =
        in_force.git_error().map(|error| if sees_all { clean(error) } else { String::new() });
    json!({"commit": in_force.commit(), "error": error})
}

fn describe(
    call: &Call,
    served: &Served,
    runs: usize,
    diagnostics: &Diagnostics,
) -> Result<Value, Problem> {
    let mut plan = served.describe();
    plan["runs"] = json!(rows::runs(&history::runs_of_plan(call, &served.name, runs)?));
    plan["may_launch"] = json!(call.person.may(Role::Operator, Some(&served.name)));
    plan["diagnostics"] = json!(rows::diagnostics(&call.snapshot.redact(diagnostics)));
    Ok(plan)
}

pub(crate) fn list(call: &Call) -> Result<Response, Problem> {
    let plans = call.plans().map(|served| describe(call, served, 5, &served.diagnostics));
    let plans = plans.collect::<Result<Vec<_>, _>>()?;
    layout::page(call, "plans.html", json!({"plans": plans, "git": git_state(call)}))
}

pub(crate) fn page(call: &Call) -> Result<Response, Problem> {
    let served = call.plan(call.query().require("plan")?)?;
    // Unlike the list, this reads the inventory.
    let options = call.snapshot.in_force()?.options();
    let checked = sortie_review::check(std::slice::from_ref(&served.path), &[], &options, |_| {
        Default::default()
    });
    let plan = describe(call, served, 10, &checked.diagnostics)?;
    let source =
        served.source().map(|text| Vec::from_iter(clean(&text).lines().map(str::to_owned)));
    layout::page(call, "plan.html", json!({"plan": plan, "source": source, "git": git_state(call)}))
}
