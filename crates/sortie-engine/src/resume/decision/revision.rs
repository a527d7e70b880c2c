//! Revises the past so that the scheduler does what was decided, and records each revision for the journal.

use std::collections::BTreeSet;

use sortie_journal::event::{RecordedDecision, TaskRef};
use sortie_scheduler::{Outlook, TaskId};

use super::comparison::Comparison;
use super::conflicts::{Conflicts, Problem};
use super::fates::Orders;
use super::work::{Fate, Reason, Stage, WorkList};
use crate::resume::choices::StepChoice;
use crate::resume::past::Past;

pub(super) struct Revision<'a> {
    pub plan: &'a Comparison<'a>,
    pub past: &'a mut Past,
    unattended: bool,
    record: RecordedDecision,
    /// The tasks that hosts go back to, other than by restarting a group.
    pub revisited: Vec<TaskId>,
}

impl<'a> Revision<'a> {
    pub fn begin(plan: &'a Comparison<'a>, past: &'a mut Past, unattended: bool) -> Self {
        past.begin(plan.now.clone());
        let (record, revisited) = Default::default();
        Self { plan, past, unattended, record, revisited }
    }

    /// Forgets the commands with these ids, which are no longer in flight.
    pub fn drop_commands(&mut self, ids: Vec<String>) {
        self.past.drop_commands(&ids);
        self.record.dropped.extend(ids);
    }

    pub fn outlook(&self, task: &TaskId) -> Outlook {
        self.past.history.outlook(&self.plan.now.graph, task, self.unattended)
    }

    fn name(&self, task: &TaskId) -> TaskRef {
        let (host, key) = (self.plan.host_name(task.host), &self.plan.info(task.step).key);
        TaskRef::new(host.into(), key.clone(), task.items.clone(), None)
    }

    pub fn redo(&mut self, task: &TaskId) {
        self.past.redo(task);
        self.record.redone.push(self.name(task));
    }

    /// Makes the host go back into a group or an included plan, whose finished tasks stay.
    pub fn reopen(&mut self, task: &TaskId, work: &mut WorkList) {
        self.past.reopen(task, &self.record.pending);
        self.record.reopened.push(self.name(task));
        if let Some(work) = work.get_mut(task).filter(|work| work.stage == Stage::Finished) {
            work.stage = Stage::PartlyFinished;
        }
    }

    /// Carries out the flags, and sets aside the undone work that has left its restarting group.
    pub fn carry_out(&mut self, work: &mut WorkList, orders: &Orders) {
        let plan = self.plan;
        for &host in &orders.restarted {
            self.past.restart(host);
            self.record.restarted.push(plan.host_name(host).into());
        }
        self.record.pending = orders.pending.clone();

        let mut redone = BTreeSet::new();
        let whole = |host, step| TaskId { host, step, items: Vec::new() };
        for (task, work) in work.iter().filter(|(task, _)| plan.now.has(task.step)) {
            match work.fate {
                Fate::RunAgain(Reason::Redo) => {
                    redone.extend(
                        orders.for_step(plan, task.step).map(|(step, _)| whole(task.host, step)),
                    );
                }
                Fate::RunAgain(Reason::GroupRestarts(_))
                    if !matches!(self.outlook(task), Outlook::Restarts(_)) =>
                {
                    redone.insert(if plan.has_task(task) {
                        task.clone()
                    } else {
                        whole(task.host, task.step)
                    });
                }
                _ => {}
            }
        }
        // A step that was added or moved, now or for an earlier resume, may stand in a list that its hosts have left.
        for (&step, _) in orders.steps.iter().filter(|(_, choice)| **choice == StepChoice::Redo) {
            let is_displaced = !plan.then.has(step)
                || plan.now.graph.lineage(step).any(|it| plan.moves.contains_key(&it));
            let is_passed = |host| {
                !plan.is_rollback(step)
                    && self.outlook(&plan.outside_loops(step, host)) == Outlook::Over
            };
            let hosts = plan.now.graph[step].hosts.iter().filter(|&&host| !plan.has_departed(host));
            let hosts = hosts.filter(|&&host| is_displaced || is_passed(host));
            redone.extend(hosts.map(|&host| whole(host, step)));
        }
        redone.iter().for_each(|task| self.redo(task));
        orders.reopened.iter().for_each(|task| self.reopen(task, work));
        self.revisited = redone.into_iter().chain(orders.reopened.iter().cloned()).collect();
    }

    /// Protects the finished tasks that are kept, but that the scheduler will come to again.
    pub fn finish(
        mut self,
        work: &WorkList,
        orders: &Orders,
        conflicts: &mut Conflicts,
    ) -> RecordedDecision {
        let plan = self.plan;
        let kept = work.iter().filter(|(task, it)| {
            it.stage == Stage::Finished && it.fate == Fate::Keep && !plan.info(task.step).group
        });
        for (task, _) in kept.filter(|(task, _)| plan.has_task(task)) {
            let log = &self.past.tasks[task];
            let is_over = self.outlook(task) == Outlook::Over && self.past.history.remembers(task);
            if is_over && log.kept.is_none() {
                continue;
            }
            if plan.is_action(task) {
                self.past.keep(task);
                self.record.kept.push(self.name(task));
            } else if self.has_gained_a_loop(task) {
                conflicts.add(Problem::Reshaped, task.step, task.host, Stage::Finished, false);
            }
        }
        self.past.unpin(&orders.restarted);
        self.record
    }

    /// A result with attempts is an action's, so it can't stand for a whole loop.
    fn has_gained_a_loop(&self, task: &TaskId) -> bool {
        self.past.tasks[task].result.as_ref().is_some_and(|result| result.attempts > 0)
    }
}
