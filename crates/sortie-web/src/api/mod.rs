//! The JSON API. `openapi.json` describes it.

mod events;
mod params;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sortie_daemon::Input;
use sortie_journal::state::Question;

pub(crate) use events::events;

use crate::call::Call;
use crate::problem::Problem;
use crate::{actions, history};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];
const MAX_LIMIT: usize = 1000;

fn reply(document: &impl Serialize) -> Response {
    let text = serde_json::to_string(document).unwrap_or_default();
    (JSON, sortie_text::terminal_safe_json(text)).into_response()
}

/// The diagnostics must have been redacted.
pub(crate) fn refusal(problem: &Problem) -> Response {
    let document =
        json!({"error": problem.to_string(), "diagnostics": Vec::from_iter(&problem.diagnostics)});
    (problem.status, reply(&document)).into_response()
}

fn limit(call: &Call) -> Result<usize, Problem> {
    let limit = call.query().get("limit").map_or(Some(50), |text| text.parse().ok());
    (limit.filter(|limit| (1..=MAX_LIMIT).contains(limit))).ok_or_else(|| {
        Problem::bad_request(format!("`limit` must be a number from 1 to {MAX_LIMIT}"))
    })
}

pub(crate) fn openapi(_: &Call) -> Result<Response, Problem> {
    Ok((JSON, include_str!("openapi.json")).into_response())
}

pub(crate) fn plans(call: &Call) -> Result<Response, Problem> {
    let commit = call.snapshot.in_force()?.commit();
    let plans = call.plans().map(|served| {
        let mut plan = served.describe();
        plan["commit"] = json!(commit);
        plan["diagnostics"] = json!(Vec::from_iter(call.snapshot.redact(&served.diagnostics)));
        plan
    });
    Ok(reply(&Vec::from_iter(plans)))
}

pub(crate) fn runs(call: &Call) -> Result<Response, Problem> {
    let runs = history::runs(call, history::filter(call, &call.query())?, limit(call)?)?;
    Ok(reply(&Vec::from_iter(runs.iter().map(|run| &run.summary))))
}

pub(crate) fn run(call: &Call) -> Result<Response, Problem> {
    Ok(reply(&call.site.store().report(&call.run()?.summary.id)?))
}

pub(crate) fn audit(call: &Call) -> Result<Response, Problem> {
    Ok(reply(&history::audit(call, limit(call)?)?))
}

pub(crate) fn launch(call: &Call) -> Result<Response, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        plan: String,
        params: Option<params::Params>,
        #[serde(default)]
        dry_run: bool,
        preview: Option<String>,
    }
    let Body { plan, params, dry_run, preview } = call.json()?;
    let served = call.plan(&plan)?;
    let input = match preview {
        None => Input::Params { params: params.unwrap_or_default().0, dry_run },
        Some(preview) if params.is_none() && !dry_run => Input::Preview(preview),
        Some(_) => {
            return Err(Problem::bad_request(
                "`preview` brings its own params, and is followed by a real run",
            ));
        }
    };
    // An empty key is an unset variable, and every such request would be taken for the first.
    let key = call.headers.get("idempotency-key").map(|key| key.to_str().unwrap_or_default());
    if key.is_some_and(|key| key.is_empty() || key.len() > 255) {
        return Err(Problem::bad_request("`Idempotency-Key` must have 1 to 255 ASCII characters"));
    }
    if key.is_some() && matches!(input, Input::Preview(_)) {
        let message =
            "`preview` takes no `Idempotency-Key`: it starts one run, however often it is sent";
        return Err(Problem::bad_request(message));
    }
    let (run, is_new) = actions::launch(call, served, input, key)?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, [(header::LOCATION, format!("/api/runs/{run}"))], reply(&json!({"run": run})))
        .into_response())
}

fn describe(questions: &[Question]) -> Vec<Value> {
    let describe = |Question { number, step, text, by_others, .. }: &Question| json!({"number": number, "step": step, "question": text, "by_others": by_others});
    questions.iter().map(describe).collect()
}

pub(crate) fn questions(call: &Call) -> Result<Response, Problem> {
    Ok(reply(&describe(&actions::open_questions(call, &call.run()?)?)))
}

pub(crate) fn approve(call: &Call) -> Result<Response, Problem> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Body {
        questions: Vec<u32>,
        deny: bool,
    }
    let Body { questions, deny } = call.json()?;
    let (run, answered) = actions::answer(call, &questions, !deny)?;
    Ok(reply(&json!({"run": run, "answered": describe(&answered)})))
}

pub(crate) fn cancel(call: &Call) -> Result<Response, Problem> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Body {
        kill: bool,
    }
    Ok(reply(&json!({"run": actions::cancel(call, call.json::<Body>()?.kill)?})))
}

pub(crate) fn resume(call: &Call) -> Result<Response, Problem> {
    let run = call.run()?;
    let decision = actions::resume(call, &run, call.json()?)?;
    Ok(reply(&decision.unwrap_or_else(|| json!({"run": run.summary.id}))))
}
