//! The page of a request that failed, which is also where a stranger is asked to sign in.

use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{layout, rows};
use crate::call::{Call, Request};
use crate::problem::Problem;

/// The diagnostics must have been redacted.
pub(crate) fn page(request: Option<&Request>, call: Option<&Call>, problem: &Problem) -> Response {
    let run = call.and_then(|call| {
        call.visible(call.site.store().run(call.entry.borrow().run.as_ref()?).ok()??)
    });
    let next = request.filter(|it| it.body.is_empty() && !it.uri.path().starts_with("/login"));
    let context = json!({
        "status": problem.status.as_u16(),
        "reason": problem.status.canonical_reason(),
        "is_anonymous": problem.code() == "serve::anonymous",
        "has_provider": request.is_some_and(|it| it.snapshot.team.is_some()),
        "next": next.map(|it| &it.uri).and_then(Uri::path_and_query).map_or("/", |it| it.as_str()),
        "run": run.map(|run| run.summary.id),
        "diagnostics": rows::diagnostics(&problem.diagnostics),
    });
    let page = layout::frame(call, "problem.html", context);
    (problem.status, page.unwrap_or_else(|error| error.to_string().into_response())).into_response()
}
