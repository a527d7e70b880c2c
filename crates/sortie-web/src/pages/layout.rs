//! Puts a page in the frame that all pages share.

use std::sync::LazyLock;

use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use crate::call::Call;
use crate::markup::{self, Inline};
use crate::problem::Problem;
use crate::views;

/// They are inside each page, so that a stranger needs no route to load them from.
static STYLE: LazyLock<Inline> =
    LazyLock::new(|| Inline::new([views::STYLE, include_str!("site.css")].concat()));
static SCRIPT: LazyLock<Inline> =
    LazyLock::new(|| Inline::script(&[views::SCRIPT, include_str!("site.js")]));

pub(crate) static POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; script-src {}; style-src {}; img-src data:; connect-src 'self'; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
        SCRIPT.hash, STYLE.hash
    )
});

pub(super) fn page(call: &Call, template: &str, context: Value) -> Result<Response, Problem> {
    frame(Some(call), template, context)
}

pub(super) fn frame(
    call: Option<&Call>,
    template: &str,
    mut context: Value,
) -> Result<Response, Problem> {
    // The script has both already, when it is the one that asks.
    if call.is_none_or(|call| !call.headers.contains_key("x-refresh")) {
        (context["style"], context["script"]) = (json!(STYLE.text), json!(SCRIPT.text));
    }
    if let Some(call) = call {
        context["user"] = json!(call.person.operator.name());
        context["project"] = json!(call.snapshot.project());
    }
    Ok(Html(markup::render(template, &context)?).into_response())
}
