//! Compares the steps of two reviews. Hosts that are alike in both reviews are compared only once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use sortie_inventory::fold;
use sortie_syntax::Diagnostic;

use super::difference::Differ;
use super::matching::Matching;
use super::{Change, ChangeKind, Difference};
use crate::{HostNames, Review, StepReview};

/// Hosts in `gone` have left the plan, so no changes are listed for them. Batches are compared only if both sides were
/// compiled with the `same_filters`.
pub(super) fn changes(
    old: &Review,
    new: &Review,
    gone: &HashSet<&Arc<str>>,
    same_filters: bool,
    differ: &mut Differ,
) -> Result<Vec<Change>, Diagnostic> {
    let matching = Matching::new(&old.steps, &new.steps);
    let mut removed =
        (0..old.steps.len()).filter(|&index| matching.later[index].is_none()).peekable();
    let mut changes = Vec::new();
    for (index, is) in new.steps.iter().enumerate() {
        let earlier = matching.earlier[index];
        while let Some(was) = removed.next_if(|&was| Some(was) < earlier) {
            changes.extend(step(Some(&old.steps[was]), None, &[], gone, differ)?);
        }
        let moves = earlier.map(|was| moves(old, new, &matching, was, index)).unwrap_or_default();
        if !is.excluded {
            changes.extend(step(
                earlier.map(|was| &old.steps[was]),
                Some(is),
                &moves,
                gone,
                differ,
            )?);
            let was = earlier.filter(|_| same_filters);
            changes.extend(was.and_then(|was| rebatched(&old.steps[was], is)));
        }
    }
    for was in removed {
        changes.extend(step(Some(&old.steps[was]), None, &[], gone, differ)?);
    }
    Ok(changes)
}

fn step(
    old: Option<&StepReview>,
    new: Option<&StepReview>,
    moves: &[Difference],
    gone: &HashSet<&Arc<str>>,
    differ: &mut Differ,
) -> Result<Vec<Change>, Diagnostic> {
    let Some(shown) = new.or(old) else { return Ok(Vec::new()) };
    let (old_variants, new_variants) = (variant_by_host(old), variant_by_host(new));
    let hosts: IndexSet<&Arc<str>> =
        [new, old].into_iter().flatten().flat_map(|step| &step.hosts).collect();
    let mut known: HashMap<(Option<usize>, Option<usize>), usize> = HashMap::new();
    let mut folded: IndexMap<(ChangeKind, Vec<Difference>), HostNames> = IndexMap::new();
    for host in
        hosts.into_iter().filter(|host| !gone.contains(host) || new_variants.contains_key(host))
    {
        let pair = (old_variants.get(host).copied(), new_variants.get(host).copied());
        let position = match known.get(&pair) {
            Some(&position) => position,
            None => {
                let entry = folded.entry(change(old.zip(pair.0), new.zip(pair.1), moves, differ)?);
                let position = entry.index();
                entry.or_default();
                *known.entry(pair).or_insert(position)
            }
        };
        folded[position].push(host.clone());
    }
    // A group with no keys of its own is left out, because its steps already show the change.
    let matters = |kind, differences: &[Difference]| {
        !differences.is_empty() || (kind != ChangeKind::Changed && !shown.is_group)
    };
    let changes = folded.into_iter().filter(|((kind, differences), _)| matters(*kind, differences));
    let change = |((kind, differences), hosts)| Change {
        step: shown.key.clone(),
        title: title(shown),
        kind,
        hosts,
        differences,
    };
    Ok(changes.map(change).collect())
}

fn title(step: &StepReview) -> String {
    if step.key.is_empty() { "the plan".to_owned() } else { step.title.clone() }
}

/// Reports the hosts that moved to another batch. The batches are listed without numbers, so that one new batch is one
/// new line in the diff.
fn rebatched(old: &StepReview, new: &StepReview) -> Option<Change> {
    fn numbered(step: &StepReview) -> impl Iterator<Item = (&Arc<str>, usize)> {
        let batches = step.batches.iter().enumerate();
        batches.flat_map(|(number, hosts)| hosts.iter().map(move |host| (host, number)))
    }
    let before: HashMap<_, _> = numbered(old).collect();
    let moved = numbered(new).filter(|(host, is)| before.get(host).is_some_and(|was| was != is));
    let hosts: HostNames = moved.map(|(host, _)| host.clone()).collect();
    if hosts.is_empty() {
        return None;
    }
    let lines = |step: &StepReview| {
        let line = |hosts: &HostNames| fold(hosts.iter().map(|host| &**host)) + "\n";
        Some(step.batches.iter().map(line).collect())
    };
    Some(Change {
        step: new.key.clone(),
        title: title(new),
        kind: ChangeKind::Changed,
        hosts,
        differences: vec![Difference::of("hosts by batch", lines(old), lines(new))?],
    })
}

fn variant_by_host(step: Option<&StepReview>) -> HashMap<&Arc<str>, usize> {
    let variants = step.into_iter().flat_map(|step| &step.variants).enumerate();
    variants
        .flat_map(|(index, variant)| variant.hosts.iter().map(move |host| (host, index)))
        .collect()
}

/// Compares two variants of a step. Each side is the step and the index of its variant.
fn change(
    old: Option<(&StepReview, usize)>,
    new: Option<(&StepReview, usize)>,
    moves: &[Difference],
    differ: &mut Differ,
) -> Result<(ChangeKind, Vec<Difference>), Diagnostic> {
    let kind = match (old, new) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Removed,
        _ => ChangeKind::Changed,
    };
    let mut differences = if kind == ChangeKind::Changed { moves.to_vec() } else { Vec::new() };
    let [old_settings, new_settings] =
        [old, new].map(|side| side.map(|(step, _)| settings(step)).unwrap_or_default());
    for name in new_settings.keys().chain(old_settings.keys()).collect::<IndexSet<_>>() {
        differences.extend(Difference::of(
            name,
            old_settings.get(name).cloned(),
            new_settings.get(name).cloned(),
        ));
    }
    let [old_tasks, new_tasks] = [old, new]
        .map(|side| side.map_or(&[][..], |(step, variant)| &step.variants[variant].tasks));
    differences.extend(differ.tasks(old_tasks, new_tasks)?);
    Ok((kind, differences))
}

fn settings(step: &StepReview) -> IndexMap<&'static str, String> {
    let mut settings = step.limits.clone();
    if step.barrier && !settings.contains_key("batches") {
        settings.insert("barrier", true.to_string());
    }
    // A selector that reads no facts is not compared, because the added and removed hosts show its change.
    if step.targets_read_facts {
        settings.extend(step.targets.clone().map(|selector| ("targets", selector)));
    }
    settings.extend(step.section.handler().map(|key| ("handler", key.to_owned())));
    settings
}

/// Describes how a step's action, group and order have changed.
fn moves(
    old: &Review,
    new: &Review,
    matching: &Matching,
    was: usize,
    is: usize,
) -> Vec<Difference> {
    let (old_step, new_step) = (&old.steps[was], &new.steps[is]);
    let titles = |steps: BTreeSet<usize>| {
        let titles: Vec<String> = steps.into_iter().map(|step| title(&new.steps[step])).collect();
        (!titles.is_empty()).then(|| titles.join(", "))
    };
    let mut moves = Vec::from_iter(Difference::of(
        "action",
        Some(old_step.action.to_owned()),
        Some(new_step.action.to_owned()),
    ));
    if let (Some(old_parent), Some(new_parent)) = (old_step.parent_index, new_step.parent_index)
        && matching.later[old_parent] != Some(new_parent)
    {
        let (before, after) = (title(&old.steps[old_parent]), title(&new.steps[new_parent]));
        moves.push(Difference {
            name: "inside".to_owned(),
            before: Some(before),
            after: Some(after),
            ..Difference::default()
        });
    }
    moves.extend(Difference::of(
        "after",
        titles(matching.old_order(was)),
        titles(matching.new_order(is)),
    ));
    let old_waits: HashMap<usize, bool> = old_step
        .waits
        .iter()
        .filter_map(|&(needed, barrier)| Some((matching.later[needed]?, barrier)))
        .collect();
    let turned = |wanted: bool| {
        let turned = new_step.waits.iter().filter(|&&(needed, barrier)| {
            barrier == wanted && old_waits.get(&needed) == Some(&!wanted)
        });
        titles(turned.map(|&(needed, _)| needed).collect())
    };
    moves.extend(Difference::of("barrier after", turned(false), turned(true)));
    moves
}
