//! Shows errors and warnings, as text or as JSON.

use sortie_syntax::Diagnostics;
use sortie_text::wording;

use crate::console::Console;

pub fn show(console: &Console, diagnostics: &Diagnostics) {
    for diagnostic in diagnostics {
        console.note(&format!("{}\n\n", wording::diagnostic(diagnostic)));
    }
}

/// Says why a command did nothing.
pub fn refuse(console: &Console, diagnostics: &Diagnostics, json: bool) {
    console.note(&diagnostics.iter().map(wording::diagnostic).collect::<Vec<_>>().join("\n\n"));
    if json {
        refusal_document(console, diagnostics);
    }
}

pub fn refusal_document(console: &Console, diagnostics: &Diagnostics) {
    console.document(
        &serde_json::json!({"format": 1, "status": "invalid", "diagnostics": diagnostics}),
    );
}
