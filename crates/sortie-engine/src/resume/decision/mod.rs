//! Decides, for every step and host, whether it is kept, collected, run or run again.

mod comparison;
mod conflicts;
mod fates;
mod hosts;
mod removed_hosts;
mod reruns;
mod revision;
mod verdicts;
mod work;

use std::sync::Arc;

use sortie_actions::Sources;
use sortie_journal::event::{Baseline, StepInfo, TaskRef};
use sortie_plan::{Program, StepId};
use sortie_project::Compiled;
use sortie_syntax::Diagnostics;
use sortie_syntax::mask::Masker;

use super::past::Past;
use super::preview::StepPreview;
use super::versions::{Versions, depth};
use super::{Choices, Earlier, ResumeState, fingerprints};
use crate::connections::Connections;
use crate::outline::outline;
use crate::spool_record::spools_left;
use crate::translation::key_prefix;
use comparison::Comparison;
use conflicts::Conflicts;
use fates::Orders;
use revision::Revision;

/// A session of one plan that is about to start.
#[derive(Clone, Copy)]
pub(crate) struct Session<'a> {
    pub compiled: &'a Compiled,
    /// The task that included the plan, if it is not the run's own.
    pub caller: Option<&'a TaskRef>,
    pub earlier: &'a Earlier,
    pub choices: &'a Choices,
    pub sources: &'a Arc<Sources>,
    pub masker: &'a Masker,
    /// The decision is only shown, so nothing may change on a host.
    pub is_preview: bool,
}

#[derive(Default)]
pub(crate) struct Decision {
    /// The program's steps as events describe them, by step id.
    pub steps: Vec<StepInfo>,
    pub baseline: Baseline,
    pub state: ResumeState,
    /// This is filled in only for a preview.
    pub verdicts: Vec<StepPreview>,
    /// Says which finished steps run again, and why.
    pub reruns: Vec<String>,
    /// Names each edit that was accepted, or that has less effect than it seems to.
    pub warnings: Vec<String>,
    /// The session must not start unless this is empty.
    pub refusals: Diagnostics,
}

/// An error means that a flag is wrong. `program` is the session's, with its final hosts.
pub(crate) async fn decide(
    session: Session<'_>,
    program: &Program,
    connections: &Connections,
) -> Result<Decision, Diagnostics> {
    let Session { compiled, caller, earlier, choices, sources, masker, is_preview } = session;
    let steps = outline(program, &key_prefix(caller));
    let inputs: Vec<_> = program.graph.ids().map(|step| program.inputs(step)).collect();
    let mut baseline = fingerprints::of_plan(program, &inputs, masker);
    let versions = Versions::read(&earlier.events, caller);
    if versions.sessions.is_empty() {
        return Ok(Decision { steps, baseline, ..Decision::default() });
    }

    let (ids, size) = step_ids(&versions, earlier);
    let mut past = Past::replay(&earlier.events, &versions, (&ids, size), &program.inventory);
    let sent = past.sources.keys().cloned().collect();
    baseline
        .sources
        .extend(fingerprints::of_sources(sent, compiled.plan.templates(), sources).await);
    let today = comparison::Today { program, steps: &steps, inputs: &inputs, baseline: &baseline };
    let plan = Comparison::new(today, &versions, &ids, &earlier.matching, &past, masker);
    let orders = Orders::new(choices, &plan, &past, caller.is_some())?;

    let mut work = work::collect(&plan, &past, choices.unattended);
    let dropped =
        hosts::settle_commands(&mut work, &plan, &past, &orders, connections, is_preview).await;
    let mut conflicts = Conflicts::new(choices);
    fates::assign(&mut work, &plan, &past, &orders, &mut conflicts)?;

    let mut revision = Revision::begin(&plan, &mut past, choices.unattended);
    revision.drop_commands(dropped);
    revision.carry_out(&mut work, &orders);
    reruns::add(&mut work, &mut revision, &orders, &mut conflicts);
    hosts::settle_overtaken(&mut work, &mut revision, connections, is_preview).await;
    let decision = revision.finish(&work, &orders, &mut conflicts);

    let prospects = verdicts::Prospects {
        plan: &plan,
        past: &past,
        work: &work,
        unattended: choices.unattended,
    };
    prospects.check_new_places(&mut conflicts);
    let (mut warnings, mut refusals) =
        removed_hosts::review(&prospects, &earlier.removed_hosts, choices);
    // Logging in to every host is slow, so a resume that is already refused does not.
    if is_preview || (conflicts.are_settled() && refusals.is_empty()) {
        hosts::check_machines(&prospects, connections, &mut conflicts).await;
    }
    conflicts.describe(&plan, &mut warnings, &mut refusals);
    warnings.extend(plan.changed_ids(&work).chain(plan.changed_selectors()));
    let verdicts = if is_preview { prospects.verdicts() } else { Vec::new() };
    let reruns = prospects.reruns();

    (baseline.keys, baseline.decision) =
        (versions.key_changes(&steps, &earlier.matching.partners), decision);
    let spools = spools_left(&earlier.events, |it| depth(it) == depth(caller), &program.inventory);
    let state = ResumeState::new(program, past, spools);
    let refusals =
        refusals.into_iter().map(|it| it.map_text(|text| masker.mask(text).into_owned())).collect();
    Ok(Decision { steps, baseline, state, verdicts, reruns, warnings, refusals })
}

/// Returns the id of each step number, and how many ids there are. A step that today's plan lacks comes after its steps.
fn step_ids(versions: &Versions, earlier: &Earlier) -> (Vec<StepId>, usize) {
    let (partners, mut ids) = (&earlier.matching.partners, vec![None; versions.steps.len()]);
    for (partner, id) in partners.iter().zip(0..) {
        partner.inspect(|&number| ids[number] = Some(StepId(id)));
    }
    let mut size = partners.len();
    let mut next = || {
        size += 1;
        StepId(size as u32 - 1)
    };
    (ids.into_iter().map(|id| id.unwrap_or_else(&mut next)).collect(), size)
}
