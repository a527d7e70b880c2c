//! What must be true of every diagnostic.

use miette::{GraphicalReportHandler, GraphicalTheme};
use sortie_syntax::{Diagnostic, Diagnostics};

/// Checks that the diagnostic can be drawn with its source, and holds no control sequence for a terminal.
pub(crate) fn check_drawable(diagnostic: &Diagnostic) {
    let mut drawn = String::new();
    GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor())
        .render_report(&mut drawn, diagnostic)
        .expect("a diagnostic can be drawn");
    assert!(!drawn.contains("Failed to read contents"), "{drawn}");
    assert!(!drawn.contains(|c: char| c.is_control() && !"\n\t".contains(c)), "{drawn:?}");
}

/// Returns the parsed value. If the input was refused, checks that there is an error to show.
pub(crate) fn accepted<T>(result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
    let check = |diagnostics: Diagnostics| {
        assert!(diagnostics.has_errors(), "refused without an error");
        diagnostics.iter().take(3).for_each(check_drawable);
    };
    result.map_err(|refusal| check(refusal.into())).ok()
}
