//! What a resumed plan's steps keep from earlier sessions, though their keys may have changed: their
//! hosts, and their place in `--steps` and `--skip-steps`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sortie_inventory::{Inventory, Selector};
use sortie_journal::state::{RunState, Work};
use sortie_plan::{Params, Plan, Program};
use sortie_project::{Compiled, Inputs, Pinned};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::step_matching::{earlier_outlines, id_of, trace};
use crate::event::{Event, StepInfo, TaskRef};
use crate::executor::{key_prefix, outline};

/// Today's plan, held against the versions that earlier sessions ran.
pub(super) struct Traced<'a> {
    /// Not empty.
    earlier: Vec<&'a [StepInfo]>,
    hostless: Arc<Program>,
    today: Vec<StepInfo>,
    /// What the journal knows each of today's steps as.
    keys: Vec<Arc<str>>,
}

impl<'a> Traced<'a> {
    /// None if no session has run the plan. `caller` included it, if a task did.
    pub(super) fn new(
        plan: &Arc<Plan>,
        params: &Params,
        caller: Option<&TaskRef>,
        events: &'a [Event],
    ) -> Option<Self> {
        let earlier = Some(earlier_outlines(events, caller)).filter(|all| !all.is_empty())?;
        let hostless = sortie_plan::compile_hostless(plan, params, caller.is_some());
        let today = outline(&hostless, &key_prefix(caller));
        let keys = trace(&earlier, &today).keys;
        Some(Self { earlier, hostless, today, keys })
    }

    /// The steps that had hosts of their own, and those hosts: those of the last session, of which the
    /// plan is the first, then those that have been put back since.
    fn owners(&self) -> impl Iterator<Item = (&StepInfo, &[Arc<str>])> {
        let (today, mut seen) = (self.keys.iter().collect::<HashSet<_>>(), HashSet::new());
        let by_age = self.earlier.iter().rev().enumerate();
        by_age
            .flat_map(|(age, steps)| steps.iter().map(move |step| (age, step)))
            .filter(move |(age, it)| (*age == 0 || today.contains(&it.key)) && seen.insert(&it.key))
            .filter(|(_, step)| !step.finally)
            .filter_map(|(_, step)| Some((step, step.targets.as_deref()?)))
    }

    /// Gives each step the hosts that it had, and the inventory an id for those that have left it.
    pub(super) fn pin(&self, inventory: &mut Inventory) -> Pinned {
        inventory.add_departed(self.owners().flat_map(|(_, hosts)| hosts).map(|name| &**name));
        let by_key: HashMap<_, _> = self.owners().map(|(step, hosts)| (&step.key, hosts)).collect();
        // A new step that selects as a lost one did may be that step, mended.
        let kept: HashSet<_> = self.keys.iter().collect();
        let lost = self.owners().filter(|(step, _)| !kept.contains(&step.key));
        let by_selector: HashMap<_, _> =
            lost.filter_map(|(step, hosts)| Some((step.selector_hash.as_ref()?, hosts))).collect();

        let steps = self.hostless.steps.iter().zip(&self.today).zip(&self.keys);
        let pins = steps.filter_map(|((step, info), key)| {
            let hosts =
                by_key.get(key).or_else(|| by_selector.get(info.selector_hash.as_ref()?))?;
            Some((step.key.clone(), hosts.iter().map(ToString::to_string).collect()))
        });
        pins.collect()
    }

    /// Makes the words name the steps that they named when the run began.
    pub(super) fn rename(&self, words: &mut Vec<String>, flag: &str) -> Result<(), Diagnostic> {
        let followed = words.iter().map(|word| {
            self.follow(word).ok_or_else(|| {
                let message = format!("the step that `{flag} {word}` named was edited or removed");
                Diagnostic::error("resume::removed", message)
                    .help("undo that change and resume, or start a new run")
            })
        });
        *words = followed.collect::<Result<Vec<_>, _>>()?.concat();
        Ok(())
    }

    /// Today's words for a step's key or name. None if that is in doubt.
    fn follow(&self, word: &str) -> Option<Vec<String>> {
        let first = self.earlier.first().copied().unwrap_or_default();
        let find = |key: &str| self.keys.iter().position(|today| **today == *key);
        if first.iter().any(|step| *step.key == *word) {
            return Some(vec![self.hostless.steps[find(word)?].key.clone()]);
        }
        // A step with no name has its id for a title.
        let named = first.iter().filter(|it| it.title == word && id_of(&it.key) != word);
        let mut words = Vec::new();
        for (then, at) in named.filter_map(|then| Some((then, find(&then.key)?))) {
            if self.today[at].title != word {
                let is_same = self.today[at].fingerprint == then.fingerprint;
                words.push(is_same.then(|| self.hostless.steps[at].key.clone())?);
            }
        }
        let is_named = self.hostless.steps.iter().any(|step| step.name.as_deref() == Some(word));
        words.extend((is_named || words.is_empty()).then(|| word.to_owned()));
        Some(words)
    }
}

/// Compiles a run's own plan again. Its steps keep the hosts and filters that they had in `events`.
pub(super) fn compile_resumed(
    mut inputs: Inputs,
    events: &[Event],
) -> Result<Compiled, Diagnostics> {
    if let Some(traced) = Traced::new(&inputs.plan, &inputs.params, None, events) {
        traced.rename(&mut inputs.options.steps, "--steps")?;
        traced.rename(&mut inputs.options.skip_steps, "--skip-steps")?;
        inputs.pinned = Some(traced.pin(&mut inputs.inventory));
    }
    inputs.compile()
}

/// The pins of a plan that `caller` runs on an inventory of its own. `events` are those inside it.
pub(crate) fn pin_included(
    plan: &Arc<Plan>,
    params: &Params,
    caller: &TaskRef,
    events: &[Event],
    inventory: &mut Inventory,
) -> Option<Pinned> {
    let traced = Traced::new(plan, params, Some(caller), events)?;
    let (_, listed) = traced.owners().next()?;
    let has_work = || {
        let state = RunState::without_results().after(events);
        state.ledger().tasks().any(|task| task.work != Work::AllowedFailure)
    };
    // The step may have failed for naming the wrong inventory.
    if listed.iter().all(|name| inventory.find(name).is_none()) && !has_work() {
        return None;
    }
    if listed.iter().any(|name| &**name == "localhost") {
        inventory.keep_localhost_remote();
    }
    let mut pinned = traced.pin(inventory);
    // What was recorded of such a step may hold hosts that were never asked.
    for (&step, _) in traced.hostless.targets.iter().filter(|(_, text)| reads_facts(text)) {
        pinned.remove(&traced.hostless[step].key);
    }
    Some(pinned)
}

fn reads_facts(selector: &str) -> bool {
    Selector::parse_leniently(selector, None).is_ok_and(|selector| selector.needs_facts().any())
}
