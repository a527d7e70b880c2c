//! Compiles a resumed plan. Its steps keep their hosts, and whether `--steps` and `--skip-steps` name them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sortie_inventory::{Inventory, Selector};
use sortie_journal::event::{Event, StepInfo, TaskRef};
use sortie_plan::{Params, Plan, Program};
use sortie_project::{Compiled, Inputs, Pinned};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::Choices;
use super::matching::Matching;
use super::past::has_work;
use super::versions::{Number, Versions};
use crate::outline::outline;
use crate::translation::key_prefix;

/// What earlier sessions recorded of a plan, and which of today's steps it is about. For a new run it is empty.
#[derive(Default)]
pub(crate) struct Earlier {
    pub events: Vec<Event>,
    /// The hosts that could not be asked for the facts that select them.
    pub undecided: Vec<Arc<str>>,
    /// The hosts that had left the inventory, and that the last session went on without.
    pub removed_hosts: Vec<String>,
    pub(super) matching: Matching,
}

struct MatchedPlan<'a> {
    versions: Versions<'a>,
    hostless: Arc<Program>,
    today: Vec<StepInfo>,
    matching: Matching,
}

impl<'a> MatchedPlan<'a> {
    /// `caller` is the task that included the plan, if any.
    fn new(
        plan: &Arc<Plan>,
        params: &Params,
        caller: Option<&TaskRef>,
        versions: Versions<'a>,
        choices: &Choices,
    ) -> Result<Self, Diagnostic> {
        let hostless = sortie_plan::compile_hostless(plan, params, caller.is_some());
        let today = outline(&hostless, &key_prefix(caller));
        let same = choices.same_steps(&versions, &hostless, &today)?;
        Ok(Self { matching: Matching::new(&versions, &today, &same), versions, hostless, today })
    }

    /// Gives each step the hosts that it had, and adds the hosts that have left back to the inventory as departed.
    fn pin(&self, inventory: &mut Inventory) -> Pinned {
        let matched: HashSet<_> = self.matching.partners.iter().flatten().collect();
        let hosts_of = |number: Number| {
            let step = &self.versions.steps[number];
            let counts = !step.info.finally && (!step.is_retired || matched.contains(&number));
            step.info.targets.as_deref().filter(|_| counts)
        };
        inventory
            .add_departed(self.versions.in_order().filter_map(hosts_of).flatten().map(|it| &**it));
        // A new step with the same selector as a removed step may be a fixed version of it.
        let removed = self.versions.in_order().filter(|number| !matched.contains(number));
        let by_selector: HashMap<_, _> = removed
            .filter_map(|it| self.versions.steps[it].info.selector_hash.as_ref().zip(hosts_of(it)))
            .collect();

        let steps = self.hostless.steps.iter().zip(&self.today).zip(&self.matching.partners);
        let pins = steps.filter_map(|((step, info), partner)| {
            let of_selector = || by_selector.get(info.selector_hash.as_ref()?).copied();
            let hosts = partner.and_then(hosts_of).or_else(of_selector)?;
            Some((step.key.clone(), hosts.iter().map(ToString::to_string).collect()))
        });
        pins.collect()
    }

    /// Rewrites a flag's words, so that they name the same steps as when the run began.
    fn rename(
        &self,
        words: &mut Vec<String>,
        flag: &str,
        choices: &Choices,
    ) -> Result<(), Diagnostic> {
        let Some((start, numbers)) = self.versions.sessions.first() else { return Ok(()) };
        for word in std::mem::take(words) {
            let is_named = |(step, _): &(&StepInfo, _)| *step.key == word || step.title == word;
            let named: Vec<_> = start.steps.iter().zip(numbers).filter(is_named).collect();
            for &(_, &old) in &named {
                let Some(new) = self.matching.partners.iter().position(|it| *it == Some(old))
                else {
                    let message =
                        format!("the step that `{flag} {word}` named was edited or removed");
                    let same = format!("{}=NEW", self.versions.steps[old].key);
                    return Err(Diagnostic::error("resume::removed", message).help(format!(
                        "undo that change, or say which step it has become:\n  {}",
                        choices.command(&["--same", &same])
                    )));
                };
                words.push(self.hostless.steps[new].key.clone());
            }
            // A name also covers the new steps that have it, and may be a template that no title matches.
            let is_a_name =
                self.hostless.steps.iter().any(|step| step.name.as_ref() == Some(&word));
            words.extend((is_a_name || named.is_empty()).then_some(word));
        }
        Ok(())
    }
}

/// Compiles a run's own plan again.
pub(crate) fn compile_resumed(
    mut inputs: Inputs,
    events: Vec<Event>,
    choices: &Choices,
) -> Result<(Compiled, Earlier), Diagnostics> {
    let versions = Versions::read(&events, None);
    let matched = MatchedPlan::new(&inputs.plan, &inputs.params, None, versions, choices)?;
    matched.rename(&mut inputs.options.steps, "--steps", choices)?;
    matched.rename(&mut inputs.options.skip_steps, "--skip-steps", choices)?;
    inputs.pinned = Some(matched.pin(&mut inputs.inventory));
    let matching = matched.matching;
    Ok((inputs.compile()?, Earlier { events, matching, ..Earlier::default() }))
}

/// Pins the hosts of a plan that `caller` runs with its own inventory. `events` are that plan's events.
pub(crate) fn pin_included(
    inputs: &mut Inputs,
    caller: &TaskRef,
    events: Vec<Event>,
    choices: &Choices,
) -> Result<Earlier, Diagnostic> {
    let versions = Versions::read(&events, Some(caller));
    let Some((start, _)) = versions.sessions.last() else { return Ok(Earlier::default()) };
    let listed = start.steps.first().and_then(|top| top.targets.as_deref()).unwrap_or_default();
    let matched = MatchedPlan::new(&inputs.plan, &inputs.params, Some(caller), versions, choices)?;
    // The step may have failed for naming the wrong inventory.
    if listed.iter().any(|name| inputs.inventory.find(name).is_some()) || has_work(&events) {
        if listed.iter().any(|name| &**name == sortie_inventory::LOCALHOST) {
            inputs.inventory.keep_localhost_remote();
        }
        let mut pinned = matched.pin(&mut inputs.inventory);
        // The recorded hosts of a step that selects by facts may include hosts that were never asked.
        for (&step, _) in matched.hostless.targets.iter().filter(|(_, text)| reads_facts(text)) {
            pinned.remove(&matched.hostless[step].key);
        }
        inputs.pinned = Some(pinned);
    }
    let matching = matched.matching;
    Ok(Earlier { events, matching, ..Earlier::default() })
}

fn reads_facts(selector: &str) -> bool {
    Selector::parse_leniently(selector, None).is_ok_and(|selector| selector.needs_facts().any())
}
