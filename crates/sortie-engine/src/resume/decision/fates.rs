//! Gives the recorded work its fate, from the operator's flags, the groups that restart, and the plan's edits.

use std::collections::{BTreeSet, HashMap, HashSet};

use sortie_journal::event::{EventKind, PendingFlags};
use sortie_plan::{Graph, HostId, StepId};
use sortie_scheduler::{Outlook, TaskId};
use sortie_syntax::Diagnostic;

use super::comparison::Comparison;
use super::conflicts::{Conflicts, Problem};
use super::work::{Fate, Reason, Stage, WorkList};
use crate::resume::Choices;
use crate::resume::choices::{StepChoice, unusable};
use crate::resume::past::Past;

/// The operator's flags, as steps and hosts of one plan.
pub(super) struct Orders {
    pub steps: HashMap<StepId, StepChoice>,
    pub restarted: BTreeSet<HostId>,
    /// The tasks that include a plan in which a flag makes something run again.
    pub reopened: Vec<TaskId>,
    pub pending: PendingFlags,
    pub unattended: bool,
    is_included: bool,
}

impl Orders {
    pub fn new(
        choices: &Choices,
        plan: &Comparison,
        past: &Past,
        is_included: bool,
    ) -> Result<Self, Diagnostic> {
        let (program, restart) = (plan.today.program, &choices.flags.restart);
        let named: HashSet<_> = restart.iter().flat_map(|text| text.split(',')).collect();
        let (mut reopened, mut elsewhere) = (Vec::new(), HashSet::new());
        for (task, log) in
            past.tasks.iter().filter(|(it, log)| !log.included.is_empty() && plan.has_task(it))
        {
            let hosts = log.included.iter().flat_map(|event| match &event.kind {
                EventKind::StepsAdded { hosts, .. } => &hosts[..],
                _ => &[],
            });
            let restarted: Vec<_> = hosts.map(|it| &**it).filter(|it| named.contains(it)).collect();
            let is_wanted = !restarted.is_empty()
                || choices.redoes_inside(program, task.step, &plan.info(task.step).key);
            reopened.extend((is_wanted && past.history.remembers(task)).then(|| task.clone()));
            elsewhere.extend(restarted);
        }
        Ok(Self {
            steps: choices.steps(program, plan.today.steps)?,
            restarted: choices
                .restarted_hosts(program, |name| is_included || elsewhere.contains(name))?,
            pending: match reopened.is_empty() {
                true => PendingFlags::default(),
                false => {
                    PendingFlags { redo: choices.flags.redo.clone(), restart: restart.clone() }
                }
            },
            reopened,
            is_included,
            unattended: choices.unattended,
        })
    }

    /// The flag that names the step, or else the nearest group around it, with the step that it names.
    pub fn for_step(&self, plan: &Comparison, step: StepId) -> Option<(StepId, StepChoice)> {
        let mut lineage = plan.now.graph.lineage(step).filter(|_| plan.now.has(step));
        lineage.find_map(|step| Some((step, *self.steps.get(&step)?)))
    }

    pub fn keeps(&self, plan: &Comparison, step: StepId) -> bool {
        matches!(self.for_step(plan, step), Some((_, StepChoice::Keep)))
    }

    /// Why a flag makes the task run again, if one does.
    pub fn rerun_reason(&self, plan: &Comparison, task: &TaskId) -> Option<Reason> {
        match self.for_step(plan, task.step) {
            _ if plan.has_departed(task.host) => None,
            Some((_, StepChoice::Keep)) => None,
            Some((_, StepChoice::Redo)) => Some(Reason::Redo),
            None => self.restarted.contains(&task.host).then_some(Reason::HostRestarts),
        }
    }
}

pub(super) fn assign(
    work: &mut WorkList,
    plan: &Comparison,
    past: &Past,
    orders: &Orders,
    conflicts: &mut Conflicts,
) -> Result<(), Diagnostic> {
    let restarting = restarting_groups(plan, past, orders.unattended);
    let mut have_work = HashSet::new();
    for (task, work) in work.iter_mut() {
        have_work.extend(orders.for_step(plan, task.step).map(|(named, _)| named));
        let is_kept = orders.keeps(plan, task.step);
        let shared = shared_step(plan, task, &restarting).filter(|_| work.stage == Stage::Finished);
        // Only a finished task has a result to repeat, so any other goes with its group or its host.
        let is_spared = is_kept && work.stage == Stage::Finished;
        let by_group =
            work.restarted_by.filter(|_| !is_spared && shared.is_none()).map(Reason::GroupRestarts);
        let by_host =
            (!is_spared && orders.restarted.contains(&task.host)).then_some(Reason::HostRestarts);
        let mut problems = match orders.rerun_reason(plan, task).or(by_host).or(by_group) {
            Some(_) if work.stage == Stage::InFlight => vec![(task.step, Problem::StillRunning)],
            Some(reason) => {
                work.fate = Fate::RunAgain(reason);
                continue;
            }
            None => plan.problems(task, work.stage, &past.tasks[task]),
        };
        problems.extend(shared);
        for (step, mut problem) in problems {
            if let Problem::Doubtful(successors) = &mut problem {
                successors.retain(|&new| {
                    !matches!(orders.for_step(plan, new), Some((_, StepChoice::Redo)))
                });
                if successors.is_empty() {
                    continue;
                }
            }
            // Whether a step was removed is moot while it may have become another.
            let is_last = matches!(problem, Problem::Doubtful(_));
            if !conflicts.add(problem, step, task.host, work.stage, is_kept) {
                work.fate = Fate::Undecided;
            }
            if is_last {
                break;
            }
        }
    }
    check_readers(work, plan, orders, conflicts);
    // Another task that includes the same plan may have got further.
    let is_idle = |(step, choice): &(&StepId, &StepChoice)| {
        **choice == StepChoice::Keep && !orders.is_included && !have_work.contains(step)
    };
    match orders.steps.iter().filter(is_idle).map(|(&step, _)| step).min() {
        Some(step) => Err(unusable(
            &format!("--keep {}", plan.info(step).key),
            "it has not finished on any host",
        )),
        None => Ok(()),
    }
}

fn restarting_groups(plan: &Comparison, past: &Past, unattended: bool) -> HashSet<StepId> {
    let tasks = past.tasks.keys().filter(|task| !plan.has_departed(task.host));
    let outlooks = tasks.map(|task| past.history.outlook(&plan.then.graph, task, unattended));
    outlooks
        .filter_map(|it| if let Outlook::Restarts(group) = it { Some(group) } else { None })
        .collect()
}

/// A step with its own `targets` works for all the hosts of its group. If one of them restarts the group, only the
/// operator knows whether the handlers undid the step.
fn shared_step(
    plan: &Comparison,
    task: &TaskId,
    restarting: &HashSet<StepId>,
) -> Option<(StepId, Problem)> {
    let (graph, program) = (&plan.then.graph, plan.today.program);
    if !plan.now.has(task.step)
        || !program[task.step].may_change()
        || program.graph[task.step].excluded
    {
        return None;
    }
    let owner =
        graph.lineage(task.step).find(|&step| graph[step].own_targets && step != Graph::ROOT)?;
    let group = graph.lineage(owner).skip(1).filter(|group| restarting.contains(group)).last()?;
    Some((if plan.now.has(owner) { owner } else { task.step }, Problem::InRestartingGroup(group)))
}

/// A finished step that read the result of a step which `--redo` names has acted on the old result.
fn check_readers(
    work: &mut WorkList,
    plan: &Comparison,
    orders: &Orders,
    conflicts: &mut Conflicts,
) {
    let mut redone = HashMap::<_, HashSet<_>>::new();
    for (task, _) in work.iter().filter(|(_, work)| work.fate == Fate::RunAgain(Reason::Redo)) {
        plan.now
            .graph
            .lineage(task.step)
            .for_each(|step| _ = redone.entry(step).or_default().insert(task.host));
    }
    let is_kept = |work: &super::work::Work| {
        work.stage == Stage::Finished && !matches!(work.fate, Fate::RunAgain(_))
    };
    for (task, work) in work.iter_mut().filter(|(task, work)| is_kept(work) && plan.has_task(task))
    {
        for &(read, any_host) in &plan.today.inputs[task.step.index()].results {
            let is_stale =
                redone.get(&read).is_some_and(|hosts| any_host || hosts.contains(&task.host));
            let (problem, is_kept) = (Problem::ReadsRedone(read), orders.keeps(plan, task.step));
            if is_stale && !conflicts.add(problem, task.step, task.host, work.stage, is_kept) {
                work.fate = Fate::Undecided;
            }
        }
    }
}
