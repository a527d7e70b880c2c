//! Random edits of plans that are full of identical steps and unnamed groups.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use fastrand::Rng;
use sortie_journal::event::StepInfo;
use sortie_plan::{Params, Plan};
use sortie_syntax::Source;

use super::match_steps;
use crate::outline::outline;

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

/// The outline as a session would record it.
fn rekeyed(mut steps: Vec<StepInfo>, keys: &[std::sync::Arc<str>]) -> Vec<StepInfo> {
    let new: HashMap<_, _> = steps.iter().map(|step| step.key.clone()).zip(keys).collect();
    for step in &mut steps {
        step.key = new[&step.key].clone();
        step.parent = step.parent.as_ref().map(|parent| new[parent].clone());
    }
    steps
}

#[test]
#[ignore = "slow"]
fn after_an_edit_each_step_has_its_own_key_or_is_in_doubt() {
    let (mut followed, mut doubted) = (0, 0);
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mut list: Vec<_> = (0..random.usize(1..7)).map(|_| node(random, 2)).collect();
        let mut sessions = vec![compiled(&list)];
        for _ in 0..4 {
            edit(random, &mut list);
            let today = compiled(&list);
            let earlier: Vec<_> = sessions.iter().map(Vec::as_slice).collect();
            let found = match_steps(&earlier, &today);
            assert_eq!(found.keys.iter().collect::<HashSet<_>>().len(), today.len(), "{seed}");
            for (step, key) in today.iter().zip(&found.keys) {
                let own = sessions.last().into_iter().flatten().find(|old| old.file == step.file);
                if own.is_some_and(|own| own.key == *key) {
                    followed += 1;
                    continue;
                }
                doubted += usize::from(own.is_some());
                assert!(own.is_none_or(|own| found.unclear.contains(&own.key)), "{seed}: {key}");
                assert!(sessions.iter().flatten().all(|old| old.key != *key), "{seed}: {key}");
            }
            let recorded = rekeyed(today.clone(), &found.keys);
            let again = match_steps(&[&earlier[..], &[&recorded]].concat(), &today);
            assert_eq!(again.keys, found.keys, "{seed}: an unchanged plan keeps its keys");
            sessions.push(recorded);
        }
    }
    assert!(doubted > 0 && doubted * 20 < followed, "{doubted} against {followed}");
}
