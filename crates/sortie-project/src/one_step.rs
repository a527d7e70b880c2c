//! The one-step plans that implement `exec`, `ping` and `facts`.

use std::path::Path;
use std::sync::Arc;

use sortie_inventory::Selector;
use sortie_plan::{Plan, format_duration};
use sortie_syntax::diagnostic::Label;
use sortie_syntax::{Diagnostic, Diagnostics, Source, Span};

use crate::options::Exec;

pub const PING: &str = "id: ping\n    ping: true";
pub const FACTS: &str = "id: facts\n    print: \"{{ facts }}\"";

const FILE: &str = "the command line";
const BEFORE_SELECTOR: &str = "targets: !raw \"";

pub fn exec(exec: &Exec) -> String {
    let keys = [
        Some(format!("id: exec\n    run: {}", raw(&exec.command))),
        exec.sudo.as_deref().map(|user| format!("sudo: {}", raw(user))),
        exec.retry.map(|attempts| format!("retry: {attempts}")),
        exec.timeout.map(|timeout| format!("timeout: {}", format_duration(timeout))),
    ];
    keys.into_iter().flatten().collect::<Vec<_>>().join("\n    ")
}

pub fn plan(selector: &str, step: &str, folder: &Path) -> Result<Arc<Plan>, Diagnostics> {
    Selector::parse_leniently(selector, None)?;
    let text = format!("targets: {}\nmax_failures: 100%\nsteps:\n  - {step}\n", raw(selector));
    Plan::parse(Source::new(FILE, text), folder, &sortie_actions::ALL)
}

/// A YAML scalar that holds exactly this text, and is not a template.
fn raw(text: &str) -> String {
    format!("!raw {}", sortie_syntax::yaml::from_json(&serde_json::Value::from(text).to_string()))
}

/// Makes a diagnostic point into the selector as it was typed, and not into the generated plan.
pub fn as_typed(mut diagnostic: Diagnostic, selector: &str) -> Diagnostic {
    let typed = Source::new("selector", selector);
    let stands_as_typed = raw(selector).contains(selector);
    let offset = |column: usize| {
        let characters = column.saturating_sub(BEFORE_SELECTOR.len() + 1);
        selector.char_indices().nth(characters).map_or(selector.len(), |(at, _)| at)
    };
    diagnostic.labels.retain(|label| label.file != FILE || label.line == 1);
    for label in diagnostic.labels.iter_mut().filter(|label| label.file == FILE) {
        let span = match stands_as_typed {
            true => Span::new(&typed, offset(label.column)..offset(label.end_column)),
            false => Span::whole(&typed),
        };
        *label = Label::new(&span, label.label.clone());
    }
    diagnostic
}
