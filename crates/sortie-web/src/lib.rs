//! Internal to sortie: renders a run as one HTML page that needs no network. The summary, the failures and the graph
//! are plain markup. `page.js` draws the grid and the timeline from data, a screenful at a time.

mod graph;
mod grid;
mod timeline;

use base64::Engine as _;
use serde_json::json;
use sha2::{Digest, Sha256};
use sortie_journal::report::RunReport;
use sortie_syntax::minijinja::{self, Environment};
use sortie_syntax::value;

pub use timeline::Timeline;

use sortie_text::failures::Failures;
use sortie_text::summary;
use sortie_text::wording;
use sortie_text::{clean, seconds};

const SCRIPT: &str = include_str!("page.js");

pub fn page(run: &RunReport, timeline: Timeline) -> Result<String, minijinja::Error> {
    let grid = grid::Grid::of(run);
    let (timeline, critical_path) = timeline.finish(&grid);
    // Inside a script element, only `<` can end the data early.
    let data = json!({"grid": grid, "timeline": timeline}).to_string().replace('<', "\\u003c");
    let context = json!({
        "run": run.run,
        "kind": if run.dry_run { "Dry run" } else { "Run" },
        "status": summary::status(run.status, run.drift),
        "counts": clean(&wording::host_counts(&run.counts())),
        "duration": seconds(run.duration_s),
        "error": run.error.as_deref().map(clean),
        "facts": summary::metadata(run),
        "failures": failures(run),
        "graph": graph::lay_out(run, &grid),
        "critical_path": critical_path,
        "style": include_str!("page.css"),
        "script": SCRIPT,
        "script_hash": base64::engine::general_purpose::STANDARD.encode(Sha256::digest(SCRIPT)),
        "data": sortie_text::terminal_safe_json(data),
    });
    // The `.html` in the name turns escaping on.
    Environment::new().render_named_str(
        "page.html",
        include_str!("page.html"),
        value::from_json(&context),
    )
}

/// Splits the terminal's text for the failures into headings and bodies. Only a heading starts in the first column.
fn failures(run: &RunReport) -> Vec<(String, String)> {
    let text = clean(&Failures::of(run).render(None, true).unwrap_or_default());
    let mut blocks: Vec<(String, String)> = Vec::new();
    for line in text.lines() {
        match (line.strip_prefix("  ").or(line.is_empty().then_some("")), blocks.last_mut()) {
            (Some(line), Some((_, body))) => body.extend([line, "\n"]),
            _ => blocks.push((line.to_owned(), String::new())),
        }
    }
    blocks
}
