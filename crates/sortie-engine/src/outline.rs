//! Describes a program's steps for the journal and the reporters.

use std::sync::Arc;

use sortie_journal::event::{NewStepInfo, Section, StepInfo};
use sortie_plan::{Graph, Program, StepId, Wait};
use sortie_system::hash::stable_hash;

/// A step's source is shown with a failure, where more lines would not fit.
const MAX_LINES: usize = 40;
const MAX_COLUMNS: usize = 2000;

/// Describes every step, in the order of their ids, with `prefix` before each key.
pub(crate) fn outline(program: &Program, prefix: &str) -> Vec<StepInfo> {
    let graph = &program.graph;
    let key = |step: StepId| Arc::from(format!("{prefix}{}", program[step].key));
    let describe = |id: StepId| {
        let (step, node) = (&program[id], &graph[id]);
        let needs = |wanted| {
            let mut needs: Vec<_> =
                graph.needs(id).filter(|&(_, wait)| wait == wanted).map(|(step, _)| step).collect();
            needs.sort();
            needs.into_iter().map(key).collect()
        };
        let own_hosts = node.own_targets || node.parent.is_none();
        StepInfo::from(NewStepInfo {
            key: key(id),
            title: step.title.clone(),
            action: step.action_name().to_owned(),
            group: node.group.is_some(),
            parent: node.parent.map(key),
            section: match node.section {
                sortie_plan::Section::Steps => Section::Steps,
                sortie_plan::Section::OnFailure => Section::OnFailure,
                sortie_plan::Section::Always => Section::Always,
            },
            finally: graph.lineage(id).last() != Some(Graph::ROOT),
            needs: needs(Wait::PerHost),
            barriers: needs(Wait::Barrier),
            targets: own_hosts.then(|| {
                node.hosts.iter().map(|&host| program.inventory.name(host).into()).collect()
            }),
            host_count: node.hosts.len(),
            loops: graph.enclosing_loops(id),
            allow_failure: node.allow_failure,
            retries: node.retry.is_some(),
            file: step.span.source.name().to_owned(),
            line: step.span.line(),
            source: whole_lines(&step.span),
            fingerprint: step.fingerprint.clone(),
            selector_hash: program.targets.get(&id).map(|it| format!("{:016x}", stable_hash(it))),
        })
    };
    graph.ids().map(describe).collect()
}

fn whole_lines(span: &sortie_syntax::Span) -> String {
    let text = span.source.text();
    let start = text[..span.range.start].rfind('\n').map_or(0, |newline| newline + 1);
    let count = span.text().trim_end().lines().count().clamp(1, MAX_LINES);
    // A long line is left out whole, as cutting it could leave half a secret for the mask to miss.
    let lines = text[start..]
        .lines()
        .take(count)
        .map(|line| if line.len() > MAX_COLUMNS { "…" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}
