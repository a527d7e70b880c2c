//! Finds what became of a step without an `id`, whose key changes with its name or its text.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use sortie_plan::Program;

use crate::event::StepInfo;
use crate::executor::outline;

/// A stretch of one list between two steps that both versions of the plan have: the list's group and
/// section, and the step above.
type Gap<'a> = (&'a Option<Arc<str>>, u8, Option<&'a str>);

/// Gives each step that stands in the place of an earlier one that step's key, and so its results, if
/// it does the same or edits are accepted. Returns the program's outline.
pub(super) fn inherit_keys(
    program: &mut Arc<Program>,
    prefix: &str,
    then: &[StepInfo],
    accept_edits: bool,
) -> Vec<StepInfo> {
    // A group's steps can be matched only once the group has been, so each round goes one level in.
    loop {
        let now = outline(program, prefix);
        let is_heir = |(old, new): &(&StepInfo, &StepInfo)| {
            (old.group, &old.targets) == (new.group, &new.targets)
                && (accept_edits || old.fingerprint == new.fingerprint)
        };
        let heirs: Vec<_> = replacements(then, &now)
            .filter(|(lost, new)| lost.len() == new.len())
            .flat_map(|(lost, new)| lost.into_iter().zip(new))
            .filter(is_heir)
            .filter_map(|(old, new)| {
                Some((old.key.strip_prefix(prefix)?, new.key.strip_prefix(prefix)?))
            })
            .collect();
        if heirs.is_empty() {
            return now;
        }
        for step in &mut Arc::make_mut(program).steps {
            // The keys of an included plan's steps start with that of the step which includes it.
            let inherited = heirs.iter().find_map(|(old, new)| {
                let rest = step.key.strip_prefix(new)?;
                (rest.is_empty() || rest.starts_with('/')).then(|| format!("{old}{rest}"))
            });
            if let Some(key) = inherited {
                step.key = key;
            }
        }
    }
}

/// Wherever steps without an `id` have gone and others have come: both lots.
pub(super) fn replacements<'a>(
    then: &'a [StepInfo],
    now: &'a [StepInfo],
) -> impl Iterator<Item = (Vec<&'a StepInfo>, Vec<&'a StepInfo>)> {
    let mut new = missing_from(then, now);
    let lost = missing_from(now, then).into_iter();
    lost.filter_map(move |(gap, lost)| Some((lost, new.remove(&gap)?)))
}

/// Those of `steps` without an `id` that `other` lacks.
fn missing_from<'a>(
    other: &[StepInfo],
    steps: &'a [StepInfo],
) -> BTreeMap<Gap<'a>, Vec<&'a StepInfo>> {
    let shared: HashSet<_> = other.iter().map(|step| &step.key).collect();
    let (mut above, mut gaps) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for step in steps {
        let list = (&step.parent, step.section as u8);
        if shared.contains(&step.key) {
            above.insert(list, &*step.key);
        } else if has_generated_id(step) {
            gaps.entry((list.0, list.1, above.get(&list).copied())).or_default().push(step);
        }
    }
    gaps
}

/// A written id is an identifier, so it has no hyphen.
fn has_generated_id(step: &StepInfo) -> bool {
    step.key.rsplit('/').next().is_some_and(|id| id.contains('-'))
}
