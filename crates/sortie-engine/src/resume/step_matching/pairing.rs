//! Pairs the steps removed from a list with the steps added to it, where the pairing is unambiguous.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::version::Version;

/// One list in one version of the plan.
pub(super) struct Side<'a> {
    pub version: &'a Version<'a>,
    pub list: &'a [usize],
    /// The steps of `list` that are not paired yet.
    pub unpaired: HashSet<usize>,
}

impl Side<'_> {
    fn remaining(&self) -> Vec<usize> {
        self.list.iter().copied().filter(|step| self.unpaired.contains(step)).collect()
    }

    /// Groups the unpaired steps by the nearest pair above them. `pair` returns the old step of a step's pair.
    fn gaps(&self, pair: impl Fn(usize) -> Option<usize>) -> BTreeMap<Option<usize>, Vec<usize>> {
        let (mut above, mut gaps) = (None, BTreeMap::<_, Vec<_>>::new());
        for &step in self.list {
            above = pair(step).or(above);
            if self.unpaired.contains(&step) {
                gaps.entry(above).or_default().push(step);
            }
        }
        gaps
    }
}

/// Adds to `pairs`, which maps a new step to its old step. If both old and new steps stay unpaired, it returns the old
/// ones.
pub(super) fn complete(
    mut then: Side,
    mut now: Side,
    pairs: &mut HashMap<usize, usize>,
) -> Vec<usize> {
    // A step that came from another list says nothing about positions in this list.
    let old_list: HashSet<_> = then.list.iter().collect();
    pairs.retain(|_, old| old_list.contains(old));
    // Each new pair splits its gap in two, which may allow more pairs.
    loop {
        let paired: HashSet<_> = pairs.values().copied().collect();
        let lost = then.gaps(|old| paired.contains(&old).then_some(old));
        let mut new = now.gaps(|step| pairs.get(&step).copied());
        let gaps = lost.into_iter().filter_map(|(above, lost)| {
            Some(Gap { then: then.version, now: now.version, lost, new: new.remove(&above)? })
        });
        let gaps: Vec<_> = gaps.collect();
        let whole = [Gap {
            then: then.version,
            now: now.version,
            lost: then.remaining(),
            new: now.remaining(),
        }];
        // The first rule that finds a pair wins, so the most reliable comes first.
        let rules: [(&[Gap], Rule); 4] = [
            (&gaps, unchanged_ends),
            (&gaps, unique_features),
            (&whole, unique_features),
            (&gaps, only_pair),
        ];
        let apply = |(gaps, rule): (&[Gap], Rule)| -> Vec<Pair> {
            gaps.iter().flat_map(|gap| rule(gap).into_iter().filter(|&it| gap.allows(it))).collect()
        };
        let Some(found) = rules.into_iter().map(apply).find(|found| !found.is_empty()) else {
            return if now.unpaired.is_empty() { Vec::new() } else { then.remaining() };
        };
        for (old, new) in found {
            then.unpaired.remove(&old);
            now.unpaired.remove(&new);
            pairs.insert(new, old);
        }
    }
}

/// The steps that were removed and added between two paired steps.
struct Gap<'a> {
    then: &'a Version<'a>,
    now: &'a Version<'a>,
    lost: Vec<usize>,
    new: Vec<usize>,
}

/// The old step, and the new.
type Pair = (usize, usize);

type Rule = fn(&Gap) -> Vec<Pair>;

impl Gap<'_> {
    /// A step keeps its hosts, so a step with other `targets` is a different step.
    fn allows(&self, (old, new): Pair) -> bool {
        let (old, new) = (&self.then.steps[old], &self.now.steps[new]);
        (old.group, &old.selector_hash) == (new.group, &new.selector_hash)
    }
}

fn unchanged_ends(gap: &Gap) -> Vec<Pair> {
    let is_same = |&(old, new): &Pair| gap.then.content(old) == gap.now.content(new);
    let (lost, new) = (gap.lost.iter().copied(), gap.new.iter().copied());
    let mut ends: Vec<_> = lost.clone().zip(new.clone()).take_while(is_same).collect();
    if ends.len() == gap.lost.len().max(gap.new.len()) {
        return ends;
    }
    ends.extend(lost.rev().zip(new.rev()).take_while(is_same));
    // If the ends overlap, it is unknown which of two identical steps was added or removed.
    if ends.len() > gap.lost.len().min(gap.new.len()) { Vec::new() } else { ends }
}

/// Pairs an old and a new step when they alone share a feature, and neither has such a link to a third step.
fn unique_features(gap: &Gap) -> Vec<Pair> {
    let new = only_holders(gap.now, &gap.new);
    let shared = only_holders(gap.then, &gap.lost).into_iter();
    let shared: BTreeSet<Pair> =
        shared.filter_map(|(feature, old)| Some((old?, (*new.get(&feature)?)?))).collect();
    let (mut of_old, mut of_new) = (HashMap::new(), HashMap::new());
    for &(old, new) in &shared {
        *of_old.entry(old).or_insert(0) += 1;
        *of_new.entry(new).or_insert(0) += 1;
    }
    shared.into_iter().filter(|(old, new)| (of_old[old], of_new[new]) == (1, 1)).collect()
}

fn only_pair(gap: &Gap) -> Vec<Pair> {
    match (&gap.lost[..], &gap.new[..]) {
        (&[old], &[new]) => vec![(old, new)],
        _ => Vec::new(),
    }
}

/// Maps each feature to the step that has it, or to None if several do.
fn only_holders(version: &Version, steps: &[usize]) -> HashMap<u64, Option<usize>> {
    let mut holders = HashMap::new();
    for &step in steps {
        for feature in version.features(step) {
            holders.entry(feature).or_insert(Some(step)).take_if(|holder| *holder != step);
        }
    }
    holders
}
