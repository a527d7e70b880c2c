//! Shows a run's results: command output, printed values, facts and the plan's outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use sortie_engine::{RunReport, TaskRef, TaskResult, TaskStatus};
use sortie_journal::state::Progress;
use sortie_text::grouping::{Grouped, HostList};
use sortie_text::{Style, clean, indent, one_line, seconds, table, wording};

use crate::console::Console;

/// On a terminal, a value is held for this long so that it can be grouped with slower hosts' values.
const GROUPING_DELAY: SignedDuration = SignedDuration::from_secs(3);

pub fn heading(hosts: &HostList, remark: Option<&str>) -> String {
    let remark = remark.map(|remark| Style::Dim.paint(format!(" · {remark}"))).unwrap_or_default();
    format!("{} {}{remark}", Style::Dim.paint("──"), Style::Bold.paint(hosts.all()))
}

fn results<'a>(
    run: &'a RunReport,
    step: &'a str,
) -> impl Iterator<Item = (&'a Arc<str>, &'a TaskResult)> {
    run.hosts.iter().filter_map(move |(name, host)| Some((name, &*host.steps.get(step)?.result)))
}

/// Shows each distinct output of `exec` once. A failed host's stderr is shown with its failure.
pub fn exec(console: &Console, run: &RunReport) {
    let (mut stdout, mut stderr) = (Grouped::default(), Grouped::default());
    let any_output = results(run, "exec").any(|(_, result)| !result.stdout.is_empty());
    for (host, result) in results(run, "exec") {
        let succeeded = result.status == TaskStatus::Ok;
        if !result.stdout.is_empty() || (succeeded && any_output) {
            let remark = if succeeded {
                None
            } else {
                wording::brief_cause(result).or(Some(result.status.to_string()))
            };
            stdout.add((&result.stdout, remark), host, ());
        }
        if succeeded && !result.stderr.is_empty() {
            stderr.add(&result.stderr, host, ());
        }
    }
    for ((output, remark), hosts, ()) in stdout.into_groups() {
        let remark = if output.is_empty() { Some("no output") } else { remark.as_deref() };
        console.result(&format!("{}\n{}", heading(&hosts, remark), clean(output)));
    }
    for (output, hosts, ()) in stderr.into_groups() {
        console.note(&format!("{}\n{}", heading(&hosts, Some("stderr")), clean(output)));
    }
}

pub fn ping(console: &Console, run: &RunReport) {
    let row = |(host, result): (&Arc<str>, &TaskResult)| {
        let time = |name: &str, key: &str| {
            let time = result.value.as_ref()?.get(key)?.as_f64()?;
            Some(format!("{} {}", Style::Dim.paint(name), seconds(time)))
        };
        let status = run.hosts.get(host).map(|host| host.status.as_str()).unwrap_or_default();
        let style = if result.status == TaskStatus::Ok { Style::Green } else { Style::Red };
        let times = [time("login", "connect_s"), time("round trip", "round_trip_s")];
        [one_line(host), style.paint(status)]
            .into_iter()
            .chain(times.into_iter().flatten())
            .collect()
    };
    console.result(&table(&results(run, "ping").map(row).collect::<Vec<_>>()));
}

/// Shows facts under the dotted names that selectors and templates use.
pub fn facts(console: &Console, run: &RunReport) {
    fn flatten(path: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
        match value.as_object() {
            Some(map) => {
                map.iter().for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, rows))
            }
            None => rows.push(vec![
                one_line(path.trim_start_matches('.')),
                one_line(&wording::compact(value)),
            ]),
        }
    }
    let mut groups = Grouped::default();
    for (host, facts) in
        results(run, "facts").filter_map(|(host, result)| Some((host, result.value.as_ref()?)))
    {
        let mut rows = Vec::new();
        flatten("", facts, &mut rows);
        groups.add(table(&rows), host, ());
    }
    for (text, hosts, ()) in groups.into_groups() {
        console.result(&format!("{}\n{text}", heading(&hosts, None)));
    }
}

pub fn outputs(console: &Console, run: &RunReport) {
    let mut groups = Grouped::default();
    for (name, host) in run.hosts.iter().filter(|(_, host)| !host.outputs.is_empty()) {
        let line = |(key, value): (&String, &Value)| {
            format!("{}:{}", one_line(key), beside_or_below(value))
        };
        groups.add(host.outputs.iter().map(line).collect::<Vec<_>>().join("\n"), name, ());
    }
    for (text, hosts, ()) in groups.into_groups() {
        console.result(&format!("{}\n{text}", heading(&hosts, Some("outputs"))));
    }
}

/// Formats a value to follow a colon.
fn beside_or_below(value: &Value) -> String {
    match wording::expanded(value).trim_end_matches('\n') {
        lines if lines.contains('\n') => format!("\n{}", indent("  ", lines)),
        line => format!(" {line}"),
    }
}

/// The values of `print` steps, held until equal values can be grouped.
#[derive(Default)]
pub struct PrintedValues {
    /// The values are keyed by step, and then by iteration and host.
    waiting: BTreeMap<usize, BTreeMap<(Vec<u32>, usize), String>>,
    since: Option<Timestamp>,
    /// Whether `finally` has printed. Its value is the plan's own report, and is shown without a host.
    pub has_report: bool,
}

impl PrintedValues {
    pub fn add(&mut self, progress: &Progress, task: &TaskRef, value: &Value, at: Timestamp) {
        if let (Some(step), Some(host)) =
            (progress.steps.get_index_of(&task.step), progress.hosts.get_index_of(&task.host))
        {
            self.since.get_or_insert(at);
            let is_report = progress.steps[step].info.finally;
            self.has_report |= is_report;
            let text = if is_report { wording::expanded(value) } else { beside_or_below(value) };
            self.waiting.entry(step).or_default().insert((task.items.clone(), host), text);
        }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.since.is_some_and(|since| now.duration_since(since) >= GROUPING_DELAY)
    }

    pub fn show(&mut self, console: &Console, progress: &Progress, step: usize) {
        let mut groups = Grouped::default();
        for ((items, host), text) in self.waiting.remove(&step).unwrap_or_default() {
            groups.add((items, text), &progress.hosts[host], ());
        }
        for ((_, text), hosts, ()) in groups.into_groups() {
            if progress.steps[step].info.finally {
                console.result(&text);
            } else {
                console.result(&format!("{}:{text}", Style::Bold.paint(hosts.all())));
            }
        }
        if self.waiting.is_empty() {
            self.since = None;
        }
    }

    pub fn show_all(&mut self, console: &Console, progress: &Progress) {
        while let Some(&step) = self.waiting.keys().next() {
            self.show(console, progress, step);
        }
    }
}
