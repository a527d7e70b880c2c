//! Renders a run as one HTML page that needs no network.

use std::collections::HashSet;
use std::hash::BuildHasher;

use serde_json::json;
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_syntax::minijinja;
use sortie_text::{clean, seconds, summary, wording};

use crate::markup::{self, Inline};
use crate::views::{self, Timeline, Views};

const OUTPUT_LINES: usize = 40;
/// Beyond this much text the page keeps only the output of failures, so that a browser can still open it.
const TEXT_BUDGET: usize = 16 << 20;

pub fn report(run: &RunReport, timeline: &Timeline) -> Result<String, minijinja::Error> {
    let (mut spent, mut seen) = (0, HashSet::new());
    let views = Views::of(run, timeline, TEXT_BUDGET, |tasks, state| {
        if spent >= TEXT_BUDGET && state < StepState::Allowed {
            return "The page has no room for this output: `sortie show` has it.".to_owned();
        }
        let text = views::describe(tasks, Some(OUTPUT_LINES));
        // The grid stores a text once, however many cells have it.
        spent += if seen.insert(seen.hasher().hash_one(&text)) { text.len() } else { 0 };
        text
    });
    let context = json!({
        "run": run.run,
        "kind": if run.dry_run { "Dry run" } else { "Run" },
        "status": summary::status(run.status, run.drift),
        "counts": clean(&wording::host_counts(&run.counts())),
        "duration": seconds(run.duration_s),
        "facts": summary::metadata(run),
        "data": views.data(),
        "views": views.context,
        "style": views::STYLE,
        "script": Inline::script(&[views::SCRIPT, include_str!("report.js")]),
    });
    markup::render("report.html", &context)
}
