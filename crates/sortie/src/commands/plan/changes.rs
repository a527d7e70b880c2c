//! Formats the differences from a revision, by host.

use indexmap::IndexMap;
use sortie_review::{Change, ChangeKind, Comparison, Difference, HostNames};
use sortie_syntax::printable;
use sortie_text::wording::diff;
use sortie_text::{Style, count, indent};

use super::wording::{self, UNDECIDED, line};

const SHORT_COMMIT: usize = 12;

pub fn text(comparison: &Comparison) -> String {
    let mut blocks = vec![format!(
        "{} against {}",
        Style::Bold.paint(line(&comparison.plan)),
        revision(comparison)
    )];
    blocks.extend(comparison.notes.iter().map(|note| Style::Yellow.paint(line(note))));
    blocks.extend(
        host_lists(comparison).map(|(what, hosts)| format!("{what}: {}", Style::Cyan.paint(hosts))),
    );
    for (hosts, text) in sections(comparison) {
        blocks.push(format!("{}\n{}", Style::Cyan.paint(hosts), indent("  ", &text)));
    }
    blocks.push(summary(comparison));
    blocks.join("\n\n")
}

pub fn revision(comparison: &Comparison) -> String {
    format!(
        "{} ({})",
        line(&comparison.against),
        comparison.commit.chars().take(SHORT_COMMIT).collect::<String>()
    )
}

pub fn summary(comparison: &Comparison) -> String {
    match comparison.hosts.len() {
        0 => "No differences.".to_owned(),
        hosts => format!("Differences on {}.", count(hosts, "host")),
    }
}

pub fn host_lists(comparison: &Comparison) -> impl Iterator<Item = (&'static str, String)> {
    let lists =
        [("Hosts added", &comparison.hosts_added), ("Hosts removed", &comparison.hosts_removed)];
    lists
        .into_iter()
        .filter(|(_, hosts)| !hosts.is_empty())
        .map(|(what, hosts)| (what, wording::hosts(hosts)))
}

/// Returns a heading and a diff for each set of hosts that share some changes.
pub fn sections(comparison: &Comparison) -> Vec<(String, String)> {
    let mut by_hosts: IndexMap<&HostNames, Vec<String>> = IndexMap::new();
    for step in &comparison.changes {
        by_hosts.entry(&step.hosts).or_default().push(change(step));
    }
    wording::with_host_headings(
        by_hosts
            .into_iter()
            .map(|(hosts, changes)| (hosts.clone(), changes.join("\n\n")))
            .collect(),
    )
}

fn change(change: &Change) -> String {
    let kind = match change.kind {
        ChangeKind::Added => "added",
        ChangeKind::Removed => "removed",
        ChangeKind::Changed => "changed",
    };
    let mut lines = vec![Style::Bold.paint(format!("{kind}: {}", line(&change.title)))];
    for of_item in change.differences.chunk_by(|a, b| a.items == b.items) {
        let items =
            of_item.first().map(|first| first.items.join(", ")).filter(|items| !items.is_empty());
        lines.extend(items.map(|items| Style::Dim.paint(format!("for {}", line(&items)))));
        lines.extend(of_item.iter().map(difference));
    }
    lines.join("\n")
}

fn difference(difference: &Difference) -> String {
    let name = line(&difference.name);
    let mark =
        if difference.decided_at_run_time { format!("  ({UNDECIDED})") } else { String::new() };
    let side = |sign, style: Style, text: &Option<String>| {
        Some(style.paint(format!("{sign} {name}: {}", line(text.as_ref()?))) + &mark)
    };
    let sides =
        [side('-', Style::Red, &difference.before), side('+', Style::Green, &difference.after)];
    let head = match difference.diff.is_none() || difference.name == "file" {
        true => sides.into_iter().flatten().collect(),
        false => vec![format!("  {name}:{mark}")],
    };
    head.into_iter()
        .chain(difference.diff.iter().map(|text| diff(&printable(text))))
        .collect::<Vec<_>>()
        .join("\n")
}
