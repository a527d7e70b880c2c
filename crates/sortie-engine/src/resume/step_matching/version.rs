//! One version of a plan, as a tree whose steps can be compared by what they do.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use sortie_journal::event::{Section, StepInfo};

/// A step is identified by its index in `steps`.
pub(super) struct Version<'a> {
    pub steps: &'a [StepInfo],
    by_key: HashMap<&'a str, usize>,
    children: Vec<Vec<usize>>,
    contents: Vec<u64>,
}

impl<'a> Version<'a> {
    pub fn new(steps: &'a [StepInfo]) -> Self {
        let by_key: HashMap<_, _> =
            steps.iter().enumerate().map(|(at, step)| (&*step.key, at)).collect();
        let mut children = vec![Vec::new(); steps.len()];
        for (at, step) in steps.iter().enumerate() {
            let parent = step.parent.as_deref().and_then(|key| by_key.get(key));
            // This check keeps a damaged journal from causing a cycle.
            if let Some(&parent) = parent.filter(|&&parent| parent < at) {
                children[parent].push(at);
            }
        }
        let mut contents = vec![0; steps.len()];
        for (at, step) in steps.iter().enumerate().rev() {
            let inside = children[at].iter().map(|&child| {
                (steps[child].section as u8, written_id(&steps[child].key), contents[child])
            });
            contents[at] =
                hash((&step.fingerprint, &step.selector_hash, inside.collect::<Vec<_>>()));
        }
        Self { steps, by_key, children, contents }
    }

    pub fn find(&self, key: &str) -> Option<usize> {
        self.by_key.get(key).copied()
    }

    pub fn list(&self, group: usize, section: Section) -> Vec<usize> {
        let children = self.children[group].iter().copied();
        children.filter(|&step| self.steps[step].section == section).collect()
    }

    pub fn lists(&self, group: usize) -> [Vec<usize>; 3] {
        [Section::Steps, Section::OnFailure, Section::Always].map(|it| self.list(group, it))
    }

    /// Returns a hash that is equal for steps that do the same work, whatever their names and limits.
    pub fn content(&self, step: usize) -> u64 {
        self.contents[step]
    }

    /// The step, and all that it holds.
    pub fn with_inside(&self, step: usize) -> Vec<usize> {
        let (mut found, mut next) = (vec![step], 0);
        while let Some(&step) = found.get(next) {
            found.extend(&self.children[step]);
            next += 1;
        }
        found
    }

    /// Returns the hashes that may identify a step: the titles, written ids and contents of the step and the steps
    /// inside it.
    pub fn features(&self, step: usize) -> impl Iterator<Item = u64> {
        self.with_inside(step).into_iter().flat_map(|step| {
            let StepInfo { key, title, .. } = &self.steps[step];
            // An unnamed group's title is only its number.
            let title = (base_id(key) != Some("group")).then_some(title.as_str());
            written_id(key).into_iter().chain(title).map(hash).chain([self.content(step)])
        })
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(in crate::resume) fn id_of(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}

fn written_id(key: &str) -> Option<&str> {
    base_id(key).is_none().then(|| id_of(key))
}

/// Returns a generated id without its number: `group` for `group-2`, and `run-1a2b3c` for `run-1a2b3c-2`. It returns
/// None for a written id, which never has a hyphen.
pub(super) fn base_id(key: &str) -> Option<&str> {
    let id = id_of(key);
    let (action, rest) = id.split_once('-')?;
    let hash = rest.split('-').next().unwrap_or_default();
    if action == "group" { Some(action) } else { id.get(..action.len() + 1 + hash.len()) }
}

pub(super) fn is_numbered(key: &str) -> bool {
    base_id(key).is_some_and(|base_id| base_id != id_of(key))
}
