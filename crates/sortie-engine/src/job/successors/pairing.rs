//! Pairs the steps that one list has lost with those that it has gained, where there is one way to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::version::Version;

/// One list in one version of the plan.
pub(super) struct Side<'a> {
    pub version: &'a Version<'a>,
    pub list: &'a [usize],
    /// Those of `list` that have yet to be paired.
    pub loose: HashSet<usize>,
}

impl Side<'_> {
    /// The loose steps, by the nearest pair above them. `pair` gives the old step of a step's pair.
    fn gaps(&self, pair: impl Fn(usize) -> Option<usize>) -> BTreeMap<Option<usize>, Vec<usize>> {
        let (mut above, mut gaps) = (None, BTreeMap::<_, Vec<_>>::new());
        for &step in self.list {
            above = pair(step).or(above);
            if self.loose.contains(&step) {
                gaps.entry(above).or_default().push(step);
            }
        }
        gaps
    }
}

/// Adds to `pairs`, which gives the old step of a new one. Returns the old steps that are left over
/// in the same gap as new ones.
pub(super) fn complete(
    mut then: Side,
    mut now: Side,
    pairs: &mut HashMap<usize, usize>,
) -> Vec<usize> {
    // A step that came from another list marks no place in this one.
    let old_list: HashSet<_> = then.list.iter().collect();
    pairs.retain(|_, old| old_list.contains(old));
    // Each pair that is found cuts its gap in two, which may settle more.
    loop {
        let paired: HashSet<_> = pairs.values().copied().collect();
        let lost = then.gaps(|old| paired.contains(&old).then_some(old));
        let mut new = now.gaps(|step| pairs.get(&step).copied());
        let gaps = lost.into_iter().filter_map(|(above, lost)| {
            Some(Gap { then: then.version, now: now.version, lost, new: new.remove(&above)? })
        });
        let gaps: Vec<_> = gaps.collect();
        let found: Vec<_> = gaps.iter().flat_map(Gap::pairs).collect();
        if found.is_empty() {
            return gaps.into_iter().flat_map(|gap| gap.lost).collect();
        }
        for (old, new) in found {
            then.loose.remove(&old);
            now.loose.remove(&new);
            pairs.insert(new, old);
        }
    }
}

/// What went from between two steps that stayed, and what came.
struct Gap<'a> {
    then: &'a Version<'a>,
    now: &'a Version<'a>,
    lost: Vec<usize>,
    new: Vec<usize>,
}

/// The old step, and the new.
type Pair = (usize, usize);

impl Gap<'_> {
    /// By the surest rule that finds any.
    fn pairs(&self) -> Vec<Pair> {
        let could_be_one = |&(old, new): &Pair| {
            let (old, new) = (&self.then.steps[old], &self.now.steps[new]);
            // A step keeps its hosts, so one that names others is another step.
            (old.group, &old.selector_hash) == (new.group, &new.selector_hash)
        };
        let rules = [Self::unchanged_ends, Self::recognised, Self::only_pair].into_iter();
        let mut found =
            rules.map(|rule| rule(self).into_iter().filter(could_be_one).collect::<Vec<_>>());
        found.find(|pairs| !pairs.is_empty()).unwrap_or_default()
    }

    fn unchanged_ends(&self) -> Vec<Pair> {
        let is_same = |&(old, new): &Pair| self.then.content(old) == self.now.content(new);
        let (lost, new) = (self.lost.iter().copied(), self.new.iter().copied());
        let mut ends: Vec<_> = lost.clone().zip(new.clone()).take_while(is_same).collect();
        if ends.len() == self.lost.len().max(self.new.len()) {
            return ends;
        }
        ends.extend(lost.rev().zip(new.rev()).take_while(is_same));
        // Where the ends overlap, there is no telling which of two alike came or went.
        if ends.len() > self.lost.len().min(self.new.len()) { Vec::new() } else { ends }
    }

    /// Those that share a mark which no other has, and share none such with any other.
    fn recognised(&self) -> Vec<Pair> {
        let new = only_holders(self.now, &self.new);
        let shared = only_holders(self.then, &self.lost).into_iter();
        let shared: BTreeSet<Pair> =
            shared.filter_map(|(mark, old)| Some((old?, (*new.get(&mark)?)?))).collect();
        let (mut of_old, mut of_new) = (HashMap::new(), HashMap::new());
        for &(old, new) in &shared {
            *of_old.entry(old).or_insert(0) += 1;
            *of_new.entry(new).or_insert(0) += 1;
        }
        shared.into_iter().filter(|(old, new)| (of_old[old], of_new[new]) == (1, 1)).collect()
    }

    fn only_pair(&self) -> Vec<Pair> {
        match (&self.lost[..], &self.new[..]) {
            (&[old], &[new]) => vec![(old, new)],
            _ => Vec::new(),
        }
    }
}

/// For each mark, the step that has it, or none if several do.
fn only_holders(version: &Version, steps: &[usize]) -> HashMap<u64, Option<usize>> {
    let mut holders = HashMap::new();
    for &step in steps {
        for mark in version.marks(step) {
            holders.entry(mark).or_insert(Some(step)).take_if(|holder| *holder != step);
        }
    }
    holders
}
