//! What somebody asks of a server that needs a process of its own.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sortie_journal::AuditEntry;
use sortie_journal::event::Operator;
use sortie_plan::Given;
use sortie_project::PlanName;
use sortie_syntax::value;

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The id that the run has, or is to have.
    pub run: String,
    pub by: Operator,
    /// It is shown as its path from the folder in force.
    pub plan: PlanName,
    pub work: Work,
    /// It is recorded along with the start of the session.
    pub audit: Option<AuditEntry>,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// `request` is the hash that the run keeps of what was asked for.
    Launch {
        request: String,
        input: Input,
    },
    Resume(ResumeRequest),
    /// Continue a run whose process has gone, as it was planned.
    TakeOver,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Input {
    /// A text is read as `NAME=VALUE` would be. Any other value is taken as it is.
    Params { params: serde_json::Map<String, Value>, dry_run: bool },
    /// The id of the dry run to follow.
    Preview(String),
}

/// Each field is the flag of `sortie resume` with the same name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRequest {
    pub dry_run: bool,
    pub accept_edits: bool,
    pub rerun_unknown: bool,
    pub even_if_superseded: bool,
    pub redo: Vec<String>,
    pub keep: Vec<String>,
    pub restart: Vec<String>,
}

/// Reads params as [`Input::Params`] describes.
pub fn given(params: &serde_json::Map<String, Value>) -> Vec<(String, Given)> {
    let read = |json: &Value| match json {
        Value::String(text) => Given::Text(text.clone()),
        typed => Given::Typed(value::from_json(typed)),
    };
    params.iter().map(|(name, json)| (name.clone(), read(json))).collect()
}
