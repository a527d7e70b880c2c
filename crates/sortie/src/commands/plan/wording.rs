//! Words that the formats share.

use std::sync::Arc;

use indexmap::IndexMap;
use sortie_review::{HostNames, Review, Section, StepReview};
use sortie_syntax::printable;
use sortie_text::grouping::{HostList, without_names};

pub const UNDECIDED: &str = "decided at run time";
/// Up to this many different texts are each shown in full.
const MAX_UNGROUPED: usize = 10;

/// Puts a plan's text on one line. Escape sequences are made visible and not dropped, because a reviewer must see them.
pub fn line(text: &str) -> String {
    printable(text).trim().replace(['\n', '\t'], " ")
}

/// `web[01-20] (20)`
pub fn hosts(names: &[Arc<str>]) -> String {
    hosts_within(names, usize::MAX)
}

pub fn hosts_within(names: &[Arc<str>], columns: usize) -> String {
    HostList(names.to_vec()).within(columns)
}

pub fn title(step: &StepReview) -> String {
    match step.id() {
        _ if step.section == Section::Finally => "finally".to_owned(),
        "" => line(&step.file),
        _ => line(&step.title),
    }
}

/// Says where a step runs, or why it does not.
pub fn host_summary(step: &StepReview, columns: usize) -> String {
    match &step.hosts[..] {
        _ if step.excluded => "left out".to_owned(),
        [] => "no host".to_owned(),
        _ if step.hosts_decided_at_run_time => format!("hosts {UNDECIDED}"),
        names => hosts_within(names, columns),
    }
}

/// Lists a step's condition, loop and limits, each as `name: value`.
pub fn conditions(step: &StepReview) -> Vec<String> {
    let flow = [("if", &step.condition), ("foreach", &step.foreach)];
    let flow = flow.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?)));
    let limits = step.limits.iter().map(|(name, value)| (*name, value));
    flow.chain(limits).map(|(name, value)| format!("{name}: {}", line(value))).collect()
}

/// Says what every host waits for before the step, if there is a barrier.
pub fn barrier(review: &Review, step: &StepReview) -> Option<String> {
    let awaited = step.waits.iter().filter(|(_, barrier)| *barrier);
    let titles: Vec<String> = awaited.map(|&(needed, _)| title(&review.steps[needed])).collect();
    match &titles[..] {
        [] => step.barrier.then(|| "every host gets this far".to_owned()),
        _ => Some(format!("every host finishes {}", titles.join(", "))),
    }
}

/// Each step's number, such as `3.1`. The plan and its `finally` have none.
pub fn numbers(review: &Review) -> Vec<String> {
    let mut numbers: Vec<String> = Vec::new();
    let mut counts = vec![0; review.steps.len()];
    for step in &review.steps {
        numbers.push(match step.parent_index {
            None => String::new(),
            Some(parent) => {
                counts[parent] += 1;
                format!("{}.{}", numbers[parent], counts[parent]).trim_start_matches('.').to_owned()
            }
        });
    }
    numbers
}

/// Gives each text a heading that names its hosts. If there are many texts, those that differ only in the host's name
/// are shown once.
pub fn with_host_headings(texts: Vec<(HostNames, String)>) -> Vec<(String, String)> {
    let are_many = texts.len() > MAX_UNGROUPED;
    let mut folded: IndexMap<String, (HostNames, String, usize)> = IndexMap::new();
    for (names, text) in texts {
        let key = match &names[..] {
            [name] if are_many => without_names(&text, &[name]),
            _ => text.clone(),
        };
        let (all, first, others) =
            folded.entry(key).or_insert_with(|| (HostNames::new(), text.clone(), 0));
        *others += usize::from(*first != text);
        all.extend(names);
    }
    let head = |(names, text, others): (HostNames, String, usize)| match names
        .first()
        .filter(|_| others > 0)
    {
        Some(first) => {
            (format!("{}, each with its own name for {}", hosts(&names), line(first)), text)
        }
        None => (hosts(&names), text),
    };
    folded.into_values().map(head).collect()
}
