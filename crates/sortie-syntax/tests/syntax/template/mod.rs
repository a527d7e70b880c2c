mod derived_secrets;
mod errors;
mod filters;
mod limits;
mod references;
mod scripts;
mod shells;
mod values;

use serde_json::Value as Json;
use sortie_syntax::yaml::{self, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Script, Source, Text, Value, value};

fn node(document: &str) -> Node {
    let mut diagnostics = Diagnostics::new();
    let node = yaml::parse(&Source::new("plan.yaml", document), &mut diagnostics);
    assert!(diagnostics.is_empty(), "{diagnostics}");
    node.unwrap()
}

/// A YAML scalar that holds exactly this text.
fn scalar(text: &str) -> Node {
    node(&Json::from(text).to_string())
}

fn only(diagnostics: Diagnostics) -> Diagnostic {
    assert_eq!(diagnostics.len(), 1, "{diagnostics}");
    diagnostics.into_iter().next().unwrap()
}

fn render(template: &str, context: &Json) -> Result<String, Diagnostic> {
    Text::parse(&scalar(template)).map_err(only)?.render(&value::from_json(context))
}

fn script(template: &str, context: &Json) -> Result<String, Diagnostic> {
    Script::parse(&scalar(template))
        .map_err(|errors| errors.into_iter().next().unwrap())?
        .render(&value::from_json(context))
}

fn nothing() -> Value {
    Value::from(())
}

/// The text that a diagnostic's last label underlines.
fn underlined(diagnostic: &Diagnostic) -> String {
    let label = diagnostic.labels.last().unwrap();
    assert_eq!(label.line, label.end_line, "{diagnostic:?}");
    label.excerpt.chars().take(label.end_column - 1).skip(label.column - 1).collect()
}
