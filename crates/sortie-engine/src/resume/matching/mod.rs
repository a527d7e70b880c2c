//! Finds the steps of earlier sessions in today's plan. It ignores hosts, so it can run before they are selected.

mod shape;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use sortie_journal::event::StepInfo;

use super::versions::{Number, Versions};
pub(super) use shape::written_id;
use shape::{Place, Shape, Side, hash};

/// What two steps must have in common to be the same step. The most reliable rule comes first.
const RULES: [Rule; 10] = [
    Rule::sole(|step, place| Some(hash((step.id?, place.file?)))),
    Rule::sole(|step, place| Some(hash((step.content, step.label(), place.list?)))),
    Rule::in_order(|step, place| Some(hash((step.content, step.label(), place.gap()?)))),
    Rule::in_order(|step, place| Some(hash((step.content, step.label(), place.list?)))),
    Rule::sole(|step, _| Some(hash((step.content, step.label())))),
    Rule::sole(|step, _| step.id.filter(|id| !id.is_empty()).map(hash)),
    Rule::in_order(|step, place| Some(hash((step.content, place.gap()?)))),
    Rule::sole(|step, _| Some(step.content)),
    Rule::sole(|step, place| Some(hash((step.name?, place.list?)))),
    Rule::sole(|step, _| step.name.map(hash)),
];

/// These rules are for steps that were edited too, so they never bring back a retired step.
const LAST_RULES: [Rule; 2] = [
    Rule::sole(|step, place| {
        // Two uses of one file hold the same steps, so an included plan must have the same params too.
        let with = (step.info.action == "plan").then_some(&step.info.fingerprint);
        Some(hash((place.holds?, with, &step.info.selector_hash)))
    }),
    Rule::guess(|step, place| {
        step.label().is_none().then_some(hash((place.gap()?, &step.info.selector_hash)))
    }),
];

struct Rule {
    signature: fn(&Shape, &Place) -> Option<u64>,
    /// If as many old as new steps share a signature, they are paired in order. Otherwise there must be one of each.
    pairs_twins: bool,
    /// The rule goes by place alone, so it does not pair a step that has a twin elsewhere.
    guesses: bool,
}

impl Rule {
    const fn sole(signature: fn(&Shape, &Place) -> Option<u64>) -> Self {
        Self { signature, pairs_twins: false, guesses: false }
    }

    const fn guess(signature: fn(&Shape, &Place) -> Option<u64>) -> Self {
        Self { guesses: true, ..Self::sole(signature) }
    }

    const fn in_order(signature: fn(&Shape, &Place) -> Option<u64>) -> Self {
        Self { signature, pairs_twins: true, guesses: false }
    }
}

#[derive(Default)]
pub(super) struct Matching {
    /// For each of today's steps, its number, unless it is new.
    pub partners: Vec<Option<Number>>,
    /// What each old step without a partner has, and the new steps that have the same.
    clues: HashMap<Number, Vec<u64>>,
    holders: HashMap<u64, Vec<usize>>,
}

impl Matching {
    /// `given` are the pairs that the operator named.
    pub fn new(versions: &Versions, today: &[StepInfo], given: &[(Number, usize)]) -> Self {
        let (mut then, mut now) = (Side::earlier(versions), Side::today(today));
        given.iter().for_each(|&(old, new)| then.pair(old, &mut now, new));
        // Each new pair may open a group's lists or split a gap, so the best rule then gets another turn.
        loop {
            let places = (then.places(&now, true), now.places(&then, false));
            let turns = [(&RULES[..], false), (&RULES, true), (&LAST_RULES, false)].into_iter();
            let mut rules =
                turns.flat_map(|(rules, retired)| rules.iter().map(move |it| (it, retired)));
            let found = rules.find_map(|(rule, retired)| {
                Some(pairs(rule, retired, (&then, &now), &places)).filter(|it| !it.is_empty())
            });
            let Some(found) = found else { return Self::of_leftovers(&then, now, &places) };
            found.into_iter().for_each(|(old, new)| then.pair(old, &mut now, new));
        }
    }

    fn of_leftovers(
        then: &Side,
        now: Side,
        (old_places, places): &(Vec<Place>, Vec<Place>),
    ) -> Self {
        let mut holders = HashMap::<_, Vec<_>>::new();
        for new in now.unpaired() {
            for clue in clues(&now.steps[new], &places[new], true) {
                holders.entry(clue).or_default().push(new);
            }
        }
        let of_old = |old: Number| (old, clues(&then.steps[old], &old_places[old], false));
        Self { clues: then.unpaired().map(of_old).collect(), holders, partners: now.partners }
    }

    /// The new steps that an old step without a partner may have become. A step may be listed more than once.
    pub fn successors(&self, old: Number) -> impl Iterator<Item = usize> {
        let clues = self.clues.get(&old).into_iter().flatten();
        clues.filter_map(|clue| self.holders.get(clue)).flatten().copied()
    }
}

fn pairs(
    rule: &Rule,
    retired: bool,
    (then, now): (&Side, &Side),
    (old_places, places): &(Vec<Place>, Vec<Place>),
) -> Vec<(Number, usize)> {
    let signature = |side: &Side, places: &[Place], at: usize| {
        let step = &side.steps[at];
        Some((step.info.group, (rule.signature)(step, &places[at])?))
    };
    let mut buckets = HashMap::<_, (Vec<_>, Vec<_>)>::new();
    for old in then.unpaired().filter(|&old| then.steps[old].is_retired == retired) {
        signature(then, old_places, old).inspect(|it| buckets.entry(*it).or_default().0.push(old));
    }
    // A retired step must not take what may be one of the latest session's steps.
    let rivals = then.unpaired().map(|old| &then.steps[old]).filter(|it| retired && !it.is_retired);
    let rivals: HashSet<_> = rivals.map(|it| it.content).collect();
    for new in now.unpaired().filter(|&new| !rivals.contains(&now.steps[new].content)) {
        let bucket = signature(now, places, new).and_then(|it| buckets.get_mut(&it));
        bucket.into_iter().for_each(|bucket| bucket.1.push(new));
    }
    let is_certain = |(old, new): &(Vec<_>, Vec<_>)| {
        old.len() == new.len() && (rule.pairs_twins || old.len() == 1)
    };
    buckets
        .into_values()
        .filter(is_certain)
        .flat_map(|(old, new)| old.into_iter().zip(new))
        .filter(|&(old, new)| !rule.guesses || !(old_places[old].has_twin || places[new].has_twin))
        .collect()
}

/// An old and a new step that share a clue may be the same step. A new step with an `id` needs a stronger likeness,
/// so that giving it one ends most doubts.
fn clues(step: &Shape, place: &Place, is_new: bool) -> Vec<u64> {
    let (action, includes) = (&step.info.action, step.info.includes_a_plan());
    let mut clues = vec![step.content];
    if step.is_retired {
        return clues;
    }
    clues.extend(step.id.into_iter().chain(step.name).map(hash));
    if !step.info.group {
        clues.push(hash((place.gap(), action)));
        if !is_new || step.id.is_none() {
            clues.extend([hash(place.gap()), hash(("action", action))]);
        }
        // Any step may have moved into or out of a plan that has its own inventory.
        clues.push(hash(("includes", !is_new)));
        clues.extend(includes.then(|| hash(("includes", is_new))));
    }
    clues
}
