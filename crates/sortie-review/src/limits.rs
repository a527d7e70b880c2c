//! A step's limits, in the words of the plan language.

use std::time::Duration;

use indexmap::IndexMap;
use sortie_plan::{Amount, Graph, Jitter, Program, Retry, StepId, format_duration};

use super::HostNames;

pub(super) fn describe(program: &Program, id: StepId) -> IndexMap<&'static str, String> {
    let (node, step) = (&program.graph[id], &program[id]);
    let limits = &node.limits;
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let time = |time: Duration| (!time.is_zero()).then(|| format_duration(time));
    let mut keys = step.per.iter();
    let windows =
        limits.concurrency.iter().map(|window| match window.per.then(|| keys.next()).flatten() {
            Some(key) => format!("{} per {}", window.max, key.source().trim()),
            None => window.max.to_string(),
        });
    let timeout = step.timeout.or(node.group.as_ref().and_then(|group| group.timeout));
    let per = step.batch_per.as_ref().map(|key| format!("per {}", key.source().trim()));
    let all = [
        ("once", node.once.then(|| true.to_string())),
        ("batches", per.or(list(limits.batches.iter().map(Amount::to_string).collect()))),
        ("pause", time(limits.pause)),
        ("concurrency", list(windows.collect())),
        ("patience", time(limits.patience).filter(|_| limits.busy || limits.lock)),
        ("splay", time(limits.splay)),
        ("max_failures", limits.max_failures.map(|amount| amount.to_string())),
        ("unreachable", (id == Graph::ROOT && program.skip_unreachable).then(|| "skip".to_owned())),
        ("allow_failure", node.allow_failure.then(|| true.to_string())),
        ("parallel", node.foreach.filter(|&count| count > 1).map(|count| count.to_string())),
        ("retry", node.retry.as_ref().map(retry)),
        ("timeout", timeout.map(format_duration)),
        ("max_output", step.settings.max_output.map(|bytes| format!("{bytes} bytes"))),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn retry(retry: &Retry) -> String {
    let parts = [
        Some(format!("attempts {}, delay {}", retry.attempts, format_duration(retry.delay))),
        (retry.backoff != 1.0).then(|| format!("backoff {}", retry.backoff)),
        retry.max_delay.map(|most| format!("max_delay {}", format_duration(most))),
        match retry.jitter {
            Jitter::Share(share) => {
                (share > 0.0).then(|| format!("jitter {}%", (share * 100.0).round()))
            }
            Jitter::Time(time) => Some(format!("jitter {}", format_duration(time))),
        },
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Splits the hosts into batches as a run would, if all of them reach the step.
pub(super) fn batches(sizes: &[Amount], hosts: &HostNames) -> Vec<HostNames> {
    let sizes = sizes.iter().chain(sizes.last().into_iter().cycle());
    let mut left = hosts.iter();
    let batches = sizes.map(|size| {
        left.by_ref().take(size.of(hosts.len()).max(1)).cloned().collect::<HostNames>()
    });
    batches.take_while(|batch| !batch.is_empty()).collect()
}
