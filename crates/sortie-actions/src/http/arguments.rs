//! The declaration of `http`.

use sortie_plan::{
    ActionCall, Arguments as _, Checks, Content, Declaration, Effect, FromValue, Shape, ValueType,
    arguments,
};

use sortie_syntax::{Diagnostic, Value, value};

use crate::web::{Client, Fields};

pub fn declaration() -> Declaration {
    Declaration {
        name: "http",
        help: "Have the host send an HTTP request.",
        known_as: &["uri"],
        arguments: Arguments::declare(),
        check,
        effect,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// An http or https URL.
        #[argument(shorthand)]
        url: Content,
        /// The default is GET, or POST if there is a body.
        method: Option<String>,
        /// The body, as text.
        body: Option<Content>,
        /// The body, as any value, which is sent as JSON.
        #[argument(known_as(&["body_format"]))]
        json: Option<Json>,
        /// The body, as the fields of a form.
        form: Option<Fields>,
        /// The statuses that are success. The default is any from 200 to 299.
        #[argument(not_empty, known_as(&["status_code"]))]
        status: Option<Vec<u16>>,
        /// Whether the request changes nothing, and so is sent in dry runs. The default is true for GET and HEAD.
        read_only: Option<bool>,
        client: Client,
    }
}

const BODIES: [&str; 3] = ["body", "json", "form"];

#[derive(Clone, Debug)]
pub struct Json(pub serde_json::Value);

impl ValueType for Json {
    const SHAPE: Shape = Shape::Any;
}

impl FromValue for Json {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        Ok(Self(value::to_json(value)))
    }
}

pub(super) fn only_reads(method: &str) -> bool {
    ["GET", "HEAD"].iter().any(|reading| reading.eq_ignore_ascii_case(method))
}

fn check(step: &mut Checks) {
    step.only_with(&["password"], "user");
    if let Some(first) = BODIES.iter().position(|name| step.has(name)) {
        step.refuse(
            &BODIES[first + 1..],
            &format!("with `{}`", BODIES[first]),
            "a request has one body",
        );
    }
}

/// What a template decides may be a change.
fn effect(call: &ActionCall) -> Effect {
    let is_read_only = match (call.argument("read_only"), call.argument("method")) {
        (Some(flag), _) => flag.typed().and_then(|flag| flag.fixed()) == Some(&true),
        (None, Some(method)) => {
            method.text().and_then(|text| text.as_literal()).is_some_and(only_reads)
        }
        (None, None) => BODIES.iter().all(|name| call.argument(name).is_none()),
    };
    if is_read_only { Effect::ReadOnly } else { Effect::NotIdempotent }
}
