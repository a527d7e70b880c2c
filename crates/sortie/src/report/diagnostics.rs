//! Shows errors and warnings, as text or as JSON.

use miette::{GraphicalReportHandler, GraphicalTheme};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::console::Console;

pub fn render(diagnostic: &Diagnostic) -> String {
    // Lines are not wrapped, so that a message can be searched for and a command in the help can be pasted.
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode())
        .with_links(false)
        .with_wrap_lines(false);
    let mut text = String::new();
    if handler.render_report(&mut text, diagnostic).is_err() {
        return Diagnostics::from(diagnostic.clone()).to_string();
    }
    text.trim_end().to_owned()
}

pub fn show(console: &Console, diagnostics: &Diagnostics) {
    for diagnostic in diagnostics {
        console.note(&format!("{}\n\n", render(diagnostic)));
    }
}

/// Says why a command did nothing.
pub fn refuse(console: &Console, diagnostics: &Diagnostics, json: bool) {
    console.note(&diagnostics.iter().map(render).collect::<Vec<_>>().join("\n\n"));
    if json {
        refusal_document(console, diagnostics);
    }
}

pub fn refusal_document(console: &Console, diagnostics: &Diagnostics) {
    console.document(
        &serde_json::json!({"format": 1, "status": "invalid", "diagnostics": diagnostics}),
    );
}
