//! Finds what became of the steps without an `id`. Such a step's key changes with its name or its
//! text, and a counted key, such as `group-2`, passes to another step when one above it comes or goes.

mod pairing;
#[cfg(test)]
mod tests;
mod version;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(super) use self::version::id_of;
use self::version::{Version, family, is_counted};
use crate::event::{Event, EventKind, StepInfo, TaskRef};

/// The versions of a plan that earlier sessions ran, oldest first. `caller` included it, if a task did.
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

pub(super) struct Succession {
    /// For each of today's steps: the key of the step that it was, or else one that no other has had.
    pub keys: Vec<Arc<str>>,
    /// The steps that are gone, but may live on as one of the new ones.
    pub unclear: HashSet<Arc<str>>,
}

/// It looks at no host, so it gives the same for a plan that is compiled without any.
pub(super) fn trace(earlier: &[&[StepInfo]], today: &[StepInfo]) -> Succession {
    let Some(latest) = earlier.last() else {
        let keys = today.iter().map(|step| step.key.clone()).collect();
        return Succession { keys, unclear: HashSet::new() };
    };
    let earlier_steps = || earlier.iter().copied().flatten();
    let mut tracer = Tracer {
        then: Version::new(latest),
        now: Version::new(today),
        doubtful: doubtful_families(earlier, today),
        used: earlier_steps().map(|step| step.key.clone()).collect(),
        keys: today.iter().map(|step| step.key.clone()).collect(),
        counts: HashMap::new(),
        replaced: Vec::new(),
    };
    // A group comes before its steps, which can be matched only once it has been.
    for group in 0..today.len() {
        for list in tracer.now.lists(group) {
            tracer.match_list(group, &list);
        }
    }
    Succession { unclear: tracer.unclear(), keys: tracer.keys }
}

/// Those in which a key may have stood for different steps: it is counted, or was inherited.
fn doubtful_families<'a>(earlier: &[&'a [StepInfo]], today: &'a [StepInfo]) -> HashSet<&'a str> {
    let mut first = HashMap::new();
    let doubtful = |(step, is_earlier): (&'a StepInfo, bool)| {
        let family = family(&step.key)?;
        let first = *first.entry(family).or_insert(step);
        // An unnamed step's title is only its first line, which its heir may share.
        let is_unnamed = step.title.starts_with(&step.action);
        let is_heir = first.title != step.title
            || is_earlier && is_unnamed && first.fingerprint != step.fingerprint;
        (is_counted(&step.key) || is_heir).then_some(family)
    };
    let earlier = earlier.iter().copied().flatten().map(|step| (step, true));
    earlier.chain(today.iter().map(|step| (step, false))).filter_map(doubtful).collect()
}

/// Whether a step with a key of its own may all the same be one that an earlier version lost.
pub(super) fn may_have_returned(lost: &StepInfo, new: &StepInfo) -> bool {
    let has_generated_part = |step: &StepInfo| step.key.split('/').any(|id| family(id).is_some());
    !lost.group
        && lost.fingerprint == new.fingerprint
        && has_generated_part(lost)
        && has_generated_part(new)
        && (family(&new.key).is_some() || id_of(&new.key) == id_of(&lost.key))
}

struct Tracer<'a> {
    then: Version<'a>,
    now: Version<'a>,
    doubtful: HashSet<&'a str>,
    /// The keys of earlier sessions, and those made up since.
    used: HashSet<Arc<str>>,
    keys: Vec<Arc<str>>,
    /// The last number that was tried after a key that is taken.
    counts: HashMap<Arc<str>, usize>,
    /// The lost steps of the lists that have new ones.
    replaced: Vec<usize>,
}

impl Tracer<'_> {
    fn is_doubtful(&self, key: &str) -> bool {
        family(key).is_some_and(|family| self.doubtful.contains(family))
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
            if self.is_doubtful(&key) || family(&key).is_some() && !self.used.contains(&key) {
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
            self.is_doubtful(key) || family(key).is_some() && is_gone()
        };
        let lost = old_list.iter().copied().filter(is_lost).collect();

        let then = pairing::Side { version: &self.then, list: &old_list, loose: lost };
        let now = pairing::Side { version: &self.now, list, loose: new.clone() };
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
        keys.filter(|key| family(key).is_some() && !kept.contains(key)).cloned().collect()
    }
}
