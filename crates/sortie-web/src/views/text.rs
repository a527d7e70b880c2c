//! Turns the terminal's text for failures and previews into parts of a page.

use serde_json::{Value, json};
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_text::failures::Failures;
use sortie_text::{Style, clean, details};

/// What a line or a block costs in markup, in bytes.
const MARKUP: usize = 40;
const HOST_COLUMNS: usize = 300;

/// Hands out room in a page, and notes when it runs out.
struct Budget {
    left: usize,
    is_exceeded: bool,
}

impl Budget {
    fn take(&mut self, text: &str) -> bool {
        // An escaped character takes up to six bytes.
        let escaped = text.matches(['<', '>', '&', '"', '\'', '/']).count();
        let left = self.left.checked_sub(text.len() + 5 * escaped + MARKUP);
        self.is_exceeded |= left.is_none();
        self.left = left.unwrap_or_default();
        left.is_some()
    }
}

/// Splits text into lines, each with the class that stands for its colour.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (&'static str, String)> {
    let classes = [(Style::Red, "removed"), (Style::Green, "added"), (Style::Cyan, "note")];
    text.lines().map(move |line| {
        let class = classes.iter().find(|(style, _)| style.starts(line));
        (class.map_or("", |(_, class)| class), clean(line))
    })
}

/// Splits the failures into headings and bodies. Only a heading starts in the first column.
pub(super) fn failures(run: &RunReport, bytes: usize) -> Value {
    let text = clean(&Failures::of(run).render(None, true).unwrap_or_default());
    let mut budget = Budget { left: bytes, is_exceeded: false };
    let mut blocks: Vec<(String, String)> = Vec::new();
    for line in text.lines().take_while(|line| budget.take(line)) {
        match (line.strip_prefix("  ").or(line.is_empty().then_some("")), blocks.last_mut()) {
            (Some(line), Some((_, body))) => body.extend([line, "\n"]),
            _ => blocks.push((line.to_owned(), String::new())),
        }
    }
    json!({"blocks": blocks, "is_cut": budget.is_exceeded})
}

/// The steps of a dry run that would do something, with the hosts folded that would do the same.
pub(super) fn preview(run: &RunReport, bytes: usize) -> Value {
    let (mut steps, mut budget) = (Vec::new(), Budget { left: bytes, is_exceeded: false });
    for step in details::preview(run) {
        let mut entries = Vec::new();
        let is_quiet =
            |state| matches!(state, StepState::Ok | StepState::Skipped | StepState::Pending);
        for entry in step.entries.iter().filter(|entry| !is_quiet(entry.state)) {
            let hosts = entry.hosts.within(HOST_COLUMNS) + &clean(&entry.item);
            let summary = clean(&entry.summary);
            if [&hosts, &summary, &step.label].iter().all(|text| budget.take(text)) {
                let body: Vec<_> =
                    lines(&entry.body).take_while(|(_, line)| budget.take(line)).collect();
                let state = entry.state.word();
                entries.push(
                    json!({"hosts": hosts, "state": state, "summary": summary, "body": body}),
                );
            }
        }
        if !entries.is_empty() {
            steps.push(json!({"label": step.label, "location": step.location, "entries": entries}));
        }
    }
    json!({"steps": steps, "is_cut": budget.is_exceeded})
}
