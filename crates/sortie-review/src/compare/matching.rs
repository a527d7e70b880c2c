//! Pairs each step with the same step of an earlier revision, even if it has no id.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{Section, StepReview};

/// Two steps that share this fraction of their words are the same step, even if it has moved.
const MIN_SIMILARITY: f64 = 0.5;
/// A list with more candidate pairs than this is treated as rewritten, and is not matched.
const MAX_PAIRS: usize = 250_000;

pub(super) struct Matching<'a> {
    old: &'a [StepReview],
    new: &'a [StepReview],
    /// For each new step, the position of the old step that it matches.
    pub earlier: Vec<Option<usize>>,
    /// For each old step, the position of the new step that it matches.
    pub later: Vec<Option<usize>>,
}

impl<'a> Matching<'a> {
    pub fn new(old: &'a [StepReview], new: &'a [StepReview]) -> Self {
        let mut matching =
            Self { old, new, earlier: vec![None; new.len()], later: vec![None; old.len()] };
        matching.by_key();
        matching.groups_by_their_steps();
        let (old_lists, new_lists) = (lists(old), lists(new));
        // A group comes before its steps, so it is matched before they are.
        for parent in 0..new.len() {
            let Some(was) = matching.earlier[parent] else { continue };
            for section in [Section::Steps, Section::OnFailure, Section::Always] {
                if let (Some(old), Some(new)) =
                    (old_lists.get(&(was, section)), new_lists.get(&(parent, section)))
                {
                    matching.by_similarity(old, new);
                }
            }
        }
        matching
    }

    fn pair(&mut self, old: usize, new: usize) {
        if self.later[old].is_none() && self.earlier[new].is_none() {
            (self.later[old], self.earlier[new]) = (Some(new), Some(old));
        }
    }

    fn by_key(&mut self) {
        let keys: HashMap<&str, usize> =
            self.old.iter().enumerate().map(|(index, step)| (&*step.key, index)).collect();
        for (new, step) in self.new.iter().enumerate().filter(|(_, step)| !is_positional(step)) {
            keys.get(&*step.key).into_iter().for_each(|&old| self.pair(old, new));
        }
    }

    fn groups_by_their_steps(&mut self) {
        for new in (0..self.new.len()).rev() {
            let was = self.earlier[new].and_then(|old| self.old[old].parent_index);
            if let (Some(was), Some(parent)) = (was, self.new[new].parent_index)
                && self.can_match(was, parent)
            {
                self.pair(was, parent);
            }
        }
    }

    fn can_match(&self, old: usize, new: usize) -> bool {
        let (old, new) = (&self.old[old], &self.new[new]);
        old.action == new.action && !(old.has_id() && new.has_id() && old.id() != new.id())
    }

    /// Pairs the unmatched steps of one list, most similar first. Steps in the same position need no words in common.
    fn by_similarity(&mut self, old: &[usize], new: &[usize]) {
        let old = unmatched(old, self.old, |index| self.later[index]);
        let new = unmatched(new, self.new, |index| self.earlier[index].map(|_| index));
        if old.len() * new.len() > MAX_PAIRS {
            return;
        }
        let mut pairs = Vec::new();
        for (was, is) in old.iter().flat_map(|was| new.iter().map(move |is| (was, is))) {
            let shared = was.words.intersection(&is.words).count() as f64;
            let similarity = shared / (was.words.len() + is.words.len()).max(1) as f64 * 2.0;
            let same_id =
                self.old[was.index].id() == self.new[is.index].id() && self.new[is.index].has_id();
            if self.can_match(was.index, is.index)
                && (same_id || was.after == is.after || similarity >= MIN_SIMILARITY)
            {
                let same_hosts = self.old[was.index].hosts == self.new[is.index].hosts;
                pairs.push(((same_id, similarity, same_hosts), was.index, is.index));
            }
        }
        pairs.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal));
        pairs.into_iter().for_each(|(_, old, new)| self.pair(old, new));
    }

    /// Finds the nearest steps that a new step waits for and that both revisions have. Unmatched steps are skipped, so
    /// that adding a step is not reported as a change to the next one.
    pub fn new_order(&self, step: usize) -> BTreeSet<usize> {
        waits(self.new, step, |index| self.earlier[index].map(|_| index))
    }

    /// Like [`Self::new_order`], for an old step. The result also holds positions of new steps.
    pub fn old_order(&self, step: usize) -> BTreeSet<usize> {
        waits(self.old, step, |index| self.later[index])
    }
}

fn waits(
    steps: &[StepReview],
    step: usize,
    kept: impl Fn(usize) -> Option<usize>,
) -> BTreeSet<usize> {
    let (mut found, mut seen, mut pending) = (BTreeSet::new(), HashSet::new(), vec![step]);
    while let Some(step) = pending.pop() {
        for &(needed, _) in steps[step].waits.iter().filter(|(needed, _)| seen.insert(*needed)) {
            match kept(needed) {
                Some(position) => _ = found.insert(position),
                None => pending.push(needed),
            }
        }
    }
    found
}

/// Lists the steps of each group, by section.
fn lists(steps: &[StepReview]) -> HashMap<(usize, Section), Vec<usize>> {
    let mut lists: HashMap<_, Vec<_>> = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        step.parent_index
            .into_iter()
            .for_each(|parent| lists.entry((parent, step.section)).or_default().push(index));
    }
    lists
}

struct Candidate<'a> {
    index: usize,
    /// The nearest matched step above this step, as a position among the new steps.
    after: Option<usize>,
    words: HashSet<&'a str>,
}

fn unmatched<'a>(
    list: &[usize],
    steps: &'a [StepReview],
    matched: impl Fn(usize) -> Option<usize>,
) -> Vec<Candidate<'a>> {
    let (mut candidates, mut after) = (Vec::new(), None);
    for &index in list {
        if let Some(position) = matched(index) {
            after = Some(position);
            continue;
        }
        let inside = steps[index + 1..].iter().take_while(|step| step.parent_index >= Some(index));
        let words = [&steps[index]].into_iter().chain(inside).flat_map(words).collect();
        candidates.push(Candidate { index, after, words });
    }
    candidates
}

fn words(step: &StepReview) -> impl Iterator<Item = &str> {
    let task = step.variants.first().and_then(|variant| variant.tasks.first());
    let values = task.into_iter().flat_map(|task| &task.fields).map(|field| &field.value);
    let title = Some(&step.title).filter(|_| !is_positional(step));
    let texts =
        values.chain(title).chain(&step.condition).chain(&step.targets).chain(step.limits.values());
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    words.filter(|word| !word.is_empty() && *word != step.action)
}

/// Whether the step is an unnamed group, whose key and title come from its position.
fn is_positional(step: &StepReview) -> bool {
    step.id().starts_with("group-")
}
