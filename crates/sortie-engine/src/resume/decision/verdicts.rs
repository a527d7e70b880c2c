//! Says what the scheduler will do with each step, once the past has been revised.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use sortie_inventory::fold;
use sortie_plan::{Graph, HostId, StepId};
use sortie_scheduler::{Outlook, TaskId};

use super::comparison::Comparison;
use super::conflicts::{Conflicts, Problem};
use super::work::{Fate, Reason, Stage, WorkList};
use crate::resume::past::{Move, Past};
use crate::resume::preview::{StepPreview, Verdict, VerdictOnHosts};

#[derive(Clone, Copy)]
pub(super) struct Prospects<'a> {
    pub plan: &'a Comparison<'a>,
    pub past: &'a Past,
    pub work: &'a WorkList,
    pub unattended: bool,
}

type Verdicts = BTreeMap<(Verdict, Option<String>), BTreeSet<HostId>>;

impl Prospects<'_> {
    fn is_over(&self, task: &TaskId) -> bool {
        self.past.history.outlook(&self.plan.now.graph, task, self.unattended) == Outlook::Over
    }

    pub fn is_done_with(&self, step: StepId, host: HostId) -> bool {
        self.is_over(&self.plan.outside_loops(step, host))
    }

    pub fn has_work_left(&self, host: HostId) -> bool {
        !self.is_done_with(Graph::ROOT, host)
    }

    /// Finds the steps that are new to a list which some of their hosts have left.
    pub fn check_new_places(&self, conflicts: &mut Conflicts) {
        let (plan, graph) = (self.plan, &self.plan.today.program.graph);
        for step in graph.ids().filter(|&step| !graph[step].excluded && !plan.is_rollback(step)) {
            let problem = match plan.moves.get(&step) {
                Some(Move::ToAnotherList | Move::ToOtherHosts) => Problem::Unreachable,
                None if !plan.then.has(step) && graph[step].group.is_none() => Problem::AddedLate,
                _ => continue,
            };
            if let Some(group) = self.closed_group_around(step) {
                for &host in graph[group].hosts.iter() {
                    conflicts.add(Problem::Unreachable, group, host, Stage::Finished, false);
                }
            }
            for &host in graph[step].hosts.iter().filter(|&&host| !plan.has_departed(host)) {
                let is_missed = |task: &TaskId| self.is_over(task) && !self.was_over(task);
                // A loop that has not begun has no items to ask about.
                let loops = plan.now.loops(step).flat_map(|group| self.tasks_of(group, host));
                let loops = loops.filter(|task| !self.past.tasks.contains_key(task));
                if loops.chain(self.tasks_of(step, host)).any(|task| is_missed(&task)) {
                    conflicts.add(problem.clone(), step, host, Stage::Finished, false);
                }
            }
        }
    }

    /// An unfinished step with its own `targets` runs only if some host enters the group around it. Returns the group
    /// that no host has entered, or will.
    fn closed_group_around(&self, step: StepId) -> Option<StepId> {
        let graph = &self.plan.now.graph;
        let task = |step, host| TaskId { host, step, items: Vec::new() };
        let owner = graph.lineage(step).find(|&step| graph[step].own_targets)?;
        let is_unfinished = graph[step].hosts.iter().any(|&host| !self.is_done_with(step, host));
        let mut groups =
            graph.lineage(owner).skip(1).filter(|&it| is_unfinished && it != Graph::ROOT);
        groups.find(|&group| {
            let mut tasks = graph[group].hosts.iter().map(|&host| task(group, host));
            tasks.all(|task| self.is_over(&task) && !self.past.tasks.contains_key(&task))
        })
    }

    /// Whether the task had finished, or a group around it had, where the step stood before.
    fn was_over(&self, task: &TaskId) -> bool {
        let then = &self.plan.then;
        let has_finished =
            |it: TaskId| self.work.get(&it).is_some_and(|it| it.stage == Stage::Finished);
        let groups = if then.has(task.step) { usize::MAX } else { 0 };
        task.outwards(&then.graph).take(groups.saturating_add(1)).any(has_finished)
    }

    /// The step's task on a host, or in a loop its task for each item that has begun.
    fn tasks_of(&self, step: StepId, host: HostId) -> Vec<TaskId> {
        let Some(innermost) = self.plan.now.loops(step).next() else {
            return vec![TaskId { host, step, items: Vec::new() }];
        };
        let (all, depth) = (
            TaskId { host, step: innermost, items: Vec::new() },
            self.plan.now.graph.enclosing_loops(step),
        );
        let iterations =
            self.past.tasks.range(&all..).map(|(task, _)| task).take_while(|task| all.covers(task));
        iterations
            .filter(|it| it.items.len() == depth)
            .map(|it| TaskId { step, ..it.clone() })
            .collect()
    }

    /// The verdicts on the recorded work of the steps that have an action.
    fn of_work(&self) -> BTreeMap<StepId, Verdicts> {
        let (plan, mut steps) = (self.plan, BTreeMap::<_, Verdicts>::new());
        let is_shown = |step: StepId| {
            plan.now.has(step) && !plan.info(step).group && !plan.today.program.graph[step].excluded
        };
        let mut add = |step, host, verdict, reason| {
            steps.entry(step).or_default().entry((verdict, reason)).or_default().insert(host);
        };
        for (task, work) in self.work.iter().filter(|(task, _)| is_shown(task.step)) {
            let (verdict, reason) = match (work.fate, work.stage) {
                (Fate::Undecided, _) => (Verdict::Undecided, None),
                (Fate::RunAgain(_), _) if plan.is_rollback(task.step) => continue,
                (Fate::RunAgain(reason), _) => (Verdict::RunAgain, Some(self.explain(reason))),
                (Fate::Keep, Stage::Finished) => (Verdict::Kept, None),
                (Fate::Keep, _) if plan.info(task.step).includes_a_plan() => {
                    (Verdict::Run, Some("its own steps are decided when it is reached".to_owned()))
                }
                (Fate::Keep, _) => {
                    // A handler that is collected follows its group's next attempt too.
                    let outlook = self.past.history.outlook(&plan.now.graph, task, self.unattended);
                    if let (Outlook::Restarts(group), false) =
                        (outlook, plan.is_rollback(task.step))
                    {
                        let reason = self.explain(Reason::GroupRestarts(group));
                        add(task.step, task.host, Verdict::RunAgain, Some(reason));
                    }
                    (Verdict::Collected, None)
                }
            };
            add(task.step, task.host, verdict, reason);
        }
        for (task, work) in self.work.iter().filter(|(task, _)| !plan.now.has(task.step)) {
            let old = plan.info(task.step);
            let (verdict, why) = match work.fate {
                Fate::Keep => continue,
                Fate::Undecided => (Verdict::Undecided, String::new()),
                Fate::RunAgain(why) => (Verdict::RunAgain, format!(", and {}", self.explain(why))),
            };
            let is_due = |&new: &StepId| {
                is_shown(new)
                    && !plan.is_rollback(new)
                    && plan.now.graph[new].hosts.binary_search(&task.host).is_ok()
            };
            for new in plan.successors(task.step).into_iter().filter(is_due).filter(|_| !old.group)
            {
                add(new, task.host, verdict, Some(format!("it may be `{}`{why}", old.title)));
            }
        }
        let host = plan.today.program.inventory.localhost();
        for &step in
            self.past.ended_finally.iter().filter(|&&it| is_shown(it) && !plan.is_rollback(it))
        {
            if plan.info(step).finally
                && !self.work.contains_key(&TaskId { host, step, items: Vec::new() })
            {
                add(step, host, Verdict::RunAgain, Some(self.explain(Reason::Finally)));
            }
        }
        steps
    }

    fn explain(&self, reason: Reason) -> String {
        let title = |step| format!("`{}`", self.plan.info(step).title);
        match reason {
            Reason::Redo => "`--redo` asks for it".to_owned(),
            Reason::HostRestarts => "`--restart` asks for it".to_owned(),
            Reason::GroupRestarts(Graph::ROOT) => {
                "the plan restarts, since its handlers have begun".to_owned()
            }
            Reason::GroupRestarts(group) => {
                format!("the group {} restarts, since it was cut short", title(group))
            }
            Reason::Always => "`always` follows a step that runs again".to_owned(),
            Reason::OnChange => "`on_change` follows a step that runs again".to_owned(),
            Reason::ReadByFailed(step) => {
                format!("{} failed, and needs fresh results to read", title(step))
            }
            Reason::Masked => {
                "a later step reads its output, which the journal holds masked".to_owned()
            }
            Reason::Finally => "`finally` runs again at the end".to_owned(),
        }
    }

    /// One line for the steps that run again on the same hosts for the same reason.
    pub fn reruns(&self) -> Vec<String> {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for (step, verdicts) in self.of_work() {
            for ((_, reason), hosts) in
                verdicts.into_iter().filter(|((it, _), _)| *it == Verdict::RunAgain)
            {
                alike
                    .entry((reason, hosts))
                    .or_default()
                    .push(format!("`{}`", self.plan.info(step).title));
            }
        }
        let line = |((reason, hosts), titles): ((Option<String>, BTreeSet<_>), Vec<_>)| {
            let hosts = fold(hosts.into_iter().map(|host| self.plan.host_name(host)));
            let verb = if titles.len() == 1 { "runs" } else { "run" };
            format!("{} {verb} again on {hosts}: {}", titles.join(", "), reason.unwrap_or_default())
        };
        alike.into_iter().map(line).collect()
    }

    pub fn verdicts(&self) -> Vec<StepPreview> {
        let (plan, mut of_work) = (self.plan, self.of_work());
        let graph = &plan.today.program.graph;
        let describe = |step: StepId| {
            let (node, mut verdicts) = (&graph[step], of_work.remove(&step).unwrap_or_default());
            let recorded: BTreeSet<_> = verdicts.values().flatten().copied().collect();
            let is_open = |_: &&HostId| !node.excluded && !plan.is_rollback(step);
            for &host in node.hosts.iter().filter(is_open) {
                let is_due = !self.is_done_with(step, host) && !plan.has_departed(host);
                let has_whole = self.work.contains_key(&TaskId { host, step, items: Vec::new() });
                let verdict = match (is_due, recorded.contains(&host)) {
                    (true, false) => (Verdict::Run, None),
                    (true, true) if graph.loop_depth(step) > 0 && !has_whole => {
                        (Verdict::Run, Some("for any items that are left".to_owned()))
                    }
                    (false, false) if plan.has_departed(host) => {
                        (Verdict::LeftOut, Some("the host has left the inventory".to_owned()))
                    }
                    (false, false) => {
                        (Verdict::LeftOut, Some("its list of steps has ended".to_owned()))
                    }
                    (_, true) => continue,
                };
                verdicts.entry(verdict).or_default().insert(host);
            }
            let on_hosts = |((verdict, reason), hosts): (_, BTreeSet<_>)| VerdictOnHosts {
                verdict,
                reason,
                hosts: hosts.into_iter().map(|it| plan.host_name(it).into()).collect(),
            };
            let (info, verdicts) = (plan.info(step), verdicts.into_iter().map(on_hosts).collect());
            StepPreview { key: info.key.clone(), title: info.title.clone(), verdicts }
        };
        let steps = graph.ids().filter(|&step| graph[step].group.is_none());
        steps.map(describe).filter(|step| !step.verdicts.is_empty()).collect()
    }
}
