//! A resumed plan's steps keep their hosts, and whether `--steps` and `--skip-steps` name them, even if their keys have
//! changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sortie_inventory::{Inventory, Selector};
use sortie_journal::event::{Event, StepInfo, TaskRef};
use sortie_journal::state::{Part, RecordedOutcome, RunState};
use sortie_plan::{Params, Plan, Program};
use sortie_project::{Compiled, Inputs, Pinned};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::step_matching::{earlier_outlines, id_of, match_steps};
use crate::outline::outline;
use crate::translation::key_prefix;

/// Today's plan, matched to the versions that earlier sessions ran.
struct MatchedPlan<'a> {
    /// There is at least one earlier version.
    earlier: Vec<&'a [StepInfo]>,
    hostless: Arc<Program>,
    today: Vec<StepInfo>,
    /// The journal's key for each of today's steps.
    keys: Vec<Arc<str>>,
}

impl<'a> MatchedPlan<'a> {
    /// Returns None if no session has run the plan. `caller` is the task that included the plan, if any.
    fn new(
        plan: &Arc<Plan>,
        params: &Params,
        caller: Option<&TaskRef>,
        events: &'a [Event],
    ) -> Option<Self> {
        let earlier = Some(earlier_outlines(events, caller)).filter(|all| !all.is_empty())?;
        let hostless = sortie_plan::compile_hostless(plan, params, caller.is_some());
        let today = outline(&hostless, &key_prefix(caller));
        let keys = match_steps(&earlier, &today).keys;
        Some(Self { earlier, hostless, today, keys })
    }

    /// Returns the steps that had their own hosts, with those hosts. The last session's steps come first, led by the
    /// plan itself. The steps that have been put back since follow.
    fn steps_with_hosts(&self) -> impl Iterator<Item = (&StepInfo, &[Arc<str>])> {
        let (today, mut seen) = (self.keys.iter().collect::<HashSet<_>>(), HashSet::new());
        let by_age = self.earlier.iter().rev().enumerate();
        by_age
            .flat_map(|(age, steps)| steps.iter().map(move |step| (age, step)))
            .filter(move |(age, it)| (*age == 0 || today.contains(&it.key)) && seen.insert(&it.key))
            .filter(|(_, step)| !step.finally)
            .filter_map(|(_, step)| Some((step, step.targets.as_deref()?)))
    }

    /// Gives each step the hosts that it had, and adds the hosts that have left back to the inventory as departed.
    fn pin(&self, inventory: &mut Inventory) -> Pinned {
        inventory
            .add_departed(self.steps_with_hosts().flat_map(|(_, hosts)| hosts).map(|name| &**name));
        let by_key: HashMap<_, _> =
            self.steps_with_hosts().map(|(step, hosts)| (&step.key, hosts)).collect();
        // A new step with the same selector as a removed step may be a fixed version of it.
        let kept: HashSet<_> = self.keys.iter().collect();
        let lost = self.steps_with_hosts().filter(|(step, _)| !kept.contains(&step.key));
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

    /// Rewrites a flag's words, so that they name the same steps as when the run began.
    fn rename(&self, words: &mut Vec<String>, flag: &str) -> Result<(), Diagnostic> {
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

    /// Returns today's words for a step's old key or name, or None if the match is uncertain.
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
pub(crate) fn compile_resumed(
    mut inputs: Inputs,
    events: &[Event],
) -> Result<Compiled, Diagnostics> {
    if let Some(matched) = MatchedPlan::new(&inputs.plan, &inputs.params, None, events) {
        matched.rename(&mut inputs.options.steps, "--steps")?;
        matched.rename(&mut inputs.options.skip_steps, "--skip-steps")?;
        inputs.pinned = Some(matched.pin(&mut inputs.inventory));
    }
    inputs.compile()
}

/// Pins the hosts of a plan that `caller` runs with its own inventory. `events` are that plan's events.
pub(crate) fn pin_included(
    plan: &Arc<Plan>,
    params: &Params,
    caller: &TaskRef,
    events: &[Event],
    inventory: &mut Inventory,
) -> Option<Pinned> {
    let matched = MatchedPlan::new(plan, params, Some(caller), events)?;
    let (_, listed) = matched.steps_with_hosts().next()?;
    let has_work = || {
        let state = RunState::new(Part::Ledger).after(events);
        state.ledger().tasks().any(|task| task.work != RecordedOutcome::AllowedFailure)
    };
    // The step may have failed for naming the wrong inventory.
    if listed.iter().all(|name| inventory.find(name).is_none()) && !has_work() {
        return None;
    }
    if listed.iter().any(|name| &**name == "localhost") {
        inventory.keep_localhost_remote();
    }
    let mut pinned = matched.pin(inventory);
    // The recorded hosts of a step that selects by facts may include hosts that were never asked.
    for (&step, _) in matched.hostless.targets.iter().filter(|(_, text)| reads_facts(text)) {
        pinned.remove(&matched.hostless[step].key);
    }
    Some(pinned)
}

fn reads_facts(selector: &str) -> bool {
    Selector::parse_leniently(selector, None).is_ok_and(|selector| selector.needs_facts().any())
}
