//! Matches today's steps to those of earlier sessions. The key of a step without an `id` changes with its name or text.
//! A numbered key, such as `group-2`, passes to another step when a step above is added or removed.

mod pairing;
#[cfg(test)]
mod tests;
mod version;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(super) use self::version::id_of;
use self::version::{Version, base_id, is_numbered};
use sortie_journal::event::{Event, EventKind, StepInfo, TaskRef};

/// Returns the versions of a plan that earlier sessions ran, oldest first. `caller` is the task that included the plan,
/// if any.
pub(super) fn earlier_outlines<'a>(
    events: &'a [Event],
    caller: Option<&TaskRef>,
) -> Vec<&'a [StepInfo]> {
    let own = events.iter().filter(|event| event.kind.caller() == caller);
    own.filter_map(|event| match &event.kind {
        EventKind::RunStarted(info) => Some(&info.steps[..]),
        EventKind::StepsAdded { steps, .. } => Some(&steps[..]),
        _ => None,
    })
    .collect()
}

pub(super) struct MatchedSteps {
    /// For each of today's steps, the key of the matching old step, or else a key that no step has had.
    pub keys: Vec<Arc<str>>,
    /// The old steps that have no match, but may have become one of the new steps.
    pub unclear: HashSet<Arc<str>>,
}

/// Matching ignores hosts, so it gives the same result for a plan that is compiled without any.
pub(super) fn match_steps(earlier: &[&[StepInfo]], today: &[StepInfo]) -> MatchedSteps {
    let Some(latest) = earlier.last() else {
        let keys = today.iter().map(|step| step.key.clone()).collect();
        return MatchedSteps { keys, unclear: HashSet::new() };
    };
    let earlier_steps = || earlier.iter().copied().flatten();
    let mut matcher = KeyMatcher {
        then: Version::new(latest),
        now: Version::new(today),
        ambiguous: ambiguous_base_ids(earlier, today),
        used: earlier_steps().map(|step| step.key.clone()).collect(),
        keys: today.iter().map(|step| step.key.clone()).collect(),
        counts: HashMap::new(),
        replaced: Vec::new(),
    };
    // A group comes before its steps, which can be matched only after the group is.
    for group in 0..today.len() {
        for list in matcher.now.lists(group) {
            matcher.match_list(group, &list);
        }
    }
    MatchedSteps { unclear: matcher.unclear(), keys: matcher.keys }
}

/// Finds the base ids whose keys may have named different steps, because a key is numbered or was inherited.
fn ambiguous_base_ids<'a>(earlier: &[&'a [StepInfo]], today: &'a [StepInfo]) -> HashSet<&'a str> {
    let mut first = HashMap::new();
    let ambiguous = |(step, is_earlier): (&'a StepInfo, bool)| {
        let base_id = base_id(&step.key)?;
        let first = *first.entry(base_id).or_insert(step);
        // An unnamed step's title is only its first line, which an edited version may share.
        let is_unnamed = step.title.starts_with(&step.action);
        let is_inherited = first.title != step.title
            || is_earlier && is_unnamed && first.fingerprint != step.fingerprint;
        (is_numbered(&step.key) || is_inherited).then_some(base_id)
    };
    let earlier = earlier.iter().copied().flatten().map(|step| (step, true));
    earlier.chain(today.iter().map(|step| (step, false))).filter_map(ambiguous).collect()
}

/// Whether a step with a new key may still be a step that an earlier version removed.
pub(super) fn may_have_returned(lost: &StepInfo, new: &StepInfo) -> bool {
    let has_generated_part = |step: &StepInfo| step.key.split('/').any(|id| base_id(id).is_some());
    !lost.group
        && lost.fingerprint == new.fingerprint
        && has_generated_part(lost)
        && has_generated_part(new)
        && (base_id(&new.key).is_some() || id_of(&new.key) == id_of(&lost.key))
}

struct KeyMatcher<'a> {
    then: Version<'a>,
    now: Version<'a>,
    ambiguous: HashSet<&'a str>,
    /// The keys of earlier sessions, and the keys generated since.
    used: HashSet<Arc<str>>,
    keys: Vec<Arc<str>>,
    /// For each key that is taken, the last suffix that was tried.
    counts: HashMap<Arc<str>, usize>,
    /// The removed steps of the lists that also have new steps.
    replaced: Vec<usize>,
}

impl KeyMatcher<'_> {
    fn is_ambiguous(&self, key: &str) -> bool {
        base_id(key).is_some_and(|base_id| self.ambiguous.contains(base_id))
    }

    fn match_list(&mut self, group: usize, list: &[usize]) {
        let Some(first) = list.first().map(|&first| &self.now.steps[first]) else { return };
        let written_scope = first.key.strip_suffix(id_of(&first.key)).unwrap_or_default();
        // The keys of an included plan's steps start with that of the step which includes it.
        let includer = written_scope.strip_suffix('/').and_then(|key| self.now.find(key));
        let scope = includer.map_or(written_scope.to_owned(), |at| format!("{}/", self.keys[at]));

        let (mut pairs, mut new) = (HashMap::new(), HashSet::new());
        for &step in list {
            let key: Arc<str> = format!("{scope}{}", id_of(&self.now.steps[step].key)).into();
            if self.is_ambiguous(&key) || base_id(&key).is_some() && !self.used.contains(&key) {
                new.insert(step);
            } else if let Some(old) = self.then.find(&key) {
                pairs.insert(step, old);
            }
            self.keys[step] = key;
        }
        let old_group = self.then.find(&self.keys[group]);
        let old_list = old_group.map(|old| self.then.list(old, first.section)).unwrap_or_default();
        let is_lost = |&old: &usize| {
            let key = &self.then.steps[old].key;
            let is_gone = || self.now.find(&format!("{written_scope}{}", id_of(key))).is_none();
            self.is_ambiguous(key) || base_id(key).is_some() && is_gone()
        };
        let lost = old_list.iter().copied().filter(is_lost).collect();

        let then = pairing::Side { version: &self.then, list: &old_list, unpaired: lost };
        let now = pairing::Side { version: &self.now, list, unpaired: new.clone() };
        self.replaced.extend(pairing::complete(then, now, &mut pairs));
        for step in list.iter().copied().filter(|step| new.contains(step)) {
            self.keys[step] = match pairs.get(&step) {
                Some(&old) => self.then.steps[old].key.clone(),
                None => self.unused(self.keys[step].clone()),
            };
        }
    }

    fn unused(&mut self, wanted: Arc<str>) -> Arc<str> {
        let mut key = wanted.clone();
        while !self.used.insert(key.clone()) {
            let count = self.counts.entry(wanted.clone()).or_insert(1);
            *count += 1;
            key = format!("{wanted}-{count}").into();
        }
        key
    }

    fn unclear(&self) -> HashSet<Arc<str>> {
        let kept: HashSet<_> = self.keys.iter().collect();
        let new = (0..self.keys.len()).filter(|&step| self.then.find(&self.keys[step]).is_none());
        let new: HashSet<_> = new.map(|step| self.now.content(step)).collect();
        let copied =
            (0..self.then.steps.len()).filter(|&old| new.contains(&self.then.content(old)));
        let inside_replaced = self.replaced.iter().flat_map(|&old| self.then.with_inside(old));
        let keys = copied.chain(inside_replaced).map(|old| &self.then.steps[old].key);
        keys.filter(|key| base_id(key).is_some() && !kept.contains(key)).cloned().collect()
    }
}
