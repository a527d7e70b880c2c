//! Random edits of plans that are full of identical steps and unnamed groups.

use std::path::Path;

use fastrand::Rng;
use serde_json::json;
use sortie_journal::event::{Event, KeyChanges, StepInfo};
use sortie_plan::{Params, Plan};
use sortie_syntax::Source;

use super::Matching;
use crate::outline::outline;
use crate::resume::versions::Versions;

/// A step, or a group if it has steps `inside`. Its tag is its true identity, and is not part of its key.
#[derive(Clone)]
struct Node {
    tag: u32,
    command: u32,
    inside: Vec<Node>,
}

fn node(random: &mut Rng, depth: u32) -> Node {
    let size = if depth > 0 && random.u8(..3) == 0 { random.usize(1..4) } else { 0 };
    let inside = (0..size).map(|_| node(random, depth - 1)).collect();
    Node { tag: random.u32(..), command: random.u32(..6), inside }
}

fn yaml(list: &[Node], indent: usize) -> String {
    let one = |node: &Node| {
        let body = match &node.inside[..] {
            [] => format!("run: echo {}\n", node.command),
            inside => format!("steps:\n{}", yaml(inside, indent + 2)),
        };
        format!("{0:indent$}- tags: [t{1}]\n{0:indent$}  {body}", "", node.tag)
    };
    list.iter().map(one).collect()
}

fn compiled(list: &[Node]) -> Vec<StepInfo> {
    let source = Source::new("plan.yaml", format!("steps:\n{}", yaml(list, 0)));
    let plan =
        Plan::parse(source, Path::new("/"), &sortie_actions::ALL).expect("the plan is valid");
    let program = sortie_plan::compile_hostless(&plan, &Params::new(), false);
    let mut steps = outline(&program, "");
    for (info, step) in steps.iter_mut().zip(&program.steps) {
        info.file = step.tags.concat();
    }
    steps
}

/// Adds, removes or edits one step at random. An added or edited step is unlike every other.
fn edit(random: &mut Rng, list: &mut Vec<Node>) {
    let at = random.usize(..list.len());
    match random.u8(..4) {
        0 => list.insert(at, Node { command: random.u32(6..), ..node(random, 0) }),
        1 if list.len() > 1 => drop(list.remove(at)),
        _ if list[at].inside.is_empty() => list[at].command = random.u32(6..),
        _ => edit(random, &mut list[at].inside),
    }
}

fn start(steps: &[StepInfo], keys: &KeyChanges) -> Event {
    let start = json!({
        "at": "2030-01-01T00:00:00Z", "event": "run_started", "run": "r", "kind": "plan", "resumed": false,
        "params": {}, "dry_run": false, "user": "", "folder": "/", "hosts": [], "steps": steps,
        "baseline": {"keys": keys},
    });
    serde_json::from_value(start).expect("the event is valid")
}

#[test]
fn after_an_edit_each_step_has_its_own_number_or_is_in_doubt() {
    let (mut followed, mut doubted) = (0, 0);
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let mut list: Vec<_> = (0..random.usize(1..7)).map(|_| node(random, 2)).collect();
        let mut events = vec![start(&compiled(&list), &KeyChanges::default())];
        for _ in 0..4 {
            edit(random, &mut list);
            let (today, versions) = (compiled(&list), Versions::read(&events, None));
            let found = Matching::new(&versions, &today, &[]);
            for (at, step) in today.iter().enumerate().filter(|(_, step)| !step.group) {
                let own =
                    versions.in_order().find(|&old| versions.steps[old].info.file == step.file);
                // Identical steps may stand in for each other, since each runs once either way.
                let content = |old: usize| &versions.steps[old].info.fingerprint;
                match (found.partners[at], own) {
                    (Some(partner), Some(own)) if content(partner) == content(own) => followed += 1,
                    (None, None) => {}
                    (None, Some(own)) if found.successors(own).any(|new| new == at) => doubted += 1,
                    other => panic!("seed {seed}: {} is matched as {other:?}", step.key),
                }
            }
            let recorded = start(&today, &versions.key_changes(&today, &found.partners));
            events.push(recorded);
            let versions = Versions::read(&events, None);
            let numbers = &versions.sessions[events.len() - 1].1;
            let kept = found
                .partners
                .iter()
                .zip(numbers)
                .all(|(it, number)| it.is_none_or(|it| it == *number));
            assert!(kept, "seed {seed}: the journal keeps the numbers");
            let again = Matching::new(&versions, &today, &[]).partners;
            assert!(
                again.into_iter().eq(numbers.iter().copied().map(Some)),
                "seed {seed}: nothing has changed"
            );
        }
    }
    assert!(doubted > 0 && doubted * 20 < followed, "{doubted} against {followed}");
}
