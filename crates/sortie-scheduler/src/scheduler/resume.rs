//! The start of a session, and what it takes over from any earlier sessions.

use std::collections::BTreeSet;

use sortie_plan::{HostId, Section, StepId};

use super::Scheduler;
use crate::backlog::QueuedWork;
use crate::barriers::Ending;
use crate::frame::Failure;
use crate::frame_id::FrameId;
use crate::graph_info::list;
use crate::history::{GroupState, RecordId, RecordState};
use crate::protocol::{Answer, Effect, Query, Status, TaskId};
use crate::slots::ClaimReason;

impl Scheduler {
    pub(super) fn open_run(&mut self, root: StepId) {
        let hosts: Vec<_> =
            self.hosts.ids().iter().map(|&host| (host, self.history.root(host, root))).collect();
        let unreachable: BTreeSet<HostId> = self.options.unreachable.iter().copied().collect();
        self.reserve_slots(&hosts);
        if self.graph.ids().any(|step| self.graph[step].once) {
            let with_past = hosts.iter().filter_map(|&(host, past)| Some((host, past?)));
            with_past.for_each(|(host, past)| self.restore_claims(host, past));
        }
        for (host, past) in hosts {
            if self.hosts[host].departed {
                self.end_departed(root, host, past);
                self.try_end_host(host);
                continue;
            }
            if let Some(past) = past.filter(|_| self.options.keep_failures) {
                self.charge_as_recorded(host, past);
            }
            if let Some(past) = past.filter(|&past| self.is_over(past)) {
                self.hosts[host].finished = Some(self.history[past].is_kept(&self.graph));
                self.mark_as_recorded(root, host, Some(past), Ending::Unreached);
            } else if unreachable.contains(&host) {
                self.fail_unreachable(host, past);
                self.hosts[host].finished = Some(false);
                self.mark_all_done(root, host, Ending::Unreached);
            } else {
                if self.history.summary(past).running {
                    self.cap.prioritize(&mut self.hosts, host);
                }
                if let Some(past) = past.filter(|&past| self.history[past].summary.unknown) {
                    self.unknowns.insert(host, self.history.unknown_tasks(past));
                }
                let role = self.info.role(root, host, false);
                self.spawn(TaskId { host, step: root, items: Vec::new() }, None, role, past);
            }
            self.try_end_host(host);
        }
    }

    /// Whether the frame's host has a task of unknown outcome that has not been queried yet. That task may be running
    /// or may stay unknown, so nothing else starts on the host.
    pub(super) fn awaits_unknown(&self, id: FrameId) -> bool {
        self.unknowns.contains_key(&self.frames[id].task.host) && !self.is_frozen(id)
    }

    pub(super) fn resolve_unknown(&mut self, host: HostId) {
        let Some(left) = self.unknowns.get_mut(&host) else { return };
        *left -= 1;
        if *left == 0 {
            self.unknowns.remove(&host);
            self.to_wake.extend(&self.hosts[host].frames);
        }
    }

    /// Fails or skips a host that could not be reached for the facts that the selector needs.
    fn fail_unreachable(&mut self, host: HostId, past: Option<RecordId>) {
        if self.skip_host(host) {
            return;
        }
        let summary = self.history.summary(past);
        self.hosts[host].unknown = summary.running || summary.unknown;
        let selecting = self
            .info
            .order
            .iter()
            .copied()
            .find(|&step| self.info.is_member(&self.graph, step, host));
        let task =
            TaskId { host, step: selecting.unwrap_or(self.info.order[0]), items: Vec::new() };
        self.fail_host(host, Failure { unreachable: true, ..Failure::at(task) });
    }

    /// Reserves slots for the hosts that held them, before any other host can ask.
    fn reserve_slots(&mut self, hosts: &[(HostId, Option<RecordId>)]) {
        let mut claims = Vec::new();
        for &(host, past) in hosts {
            let mut records: Vec<RecordId> = past.into_iter().collect();
            while let Some(id) = records.pop() {
                let record = &self.history[id];
                if !record.summary.resumed {
                    continue;
                }
                records.extend(&record.children);
                if record.item.is_none() && self.limits[record.step.index()].slots.is_some() {
                    let reason = match record.summary {
                        summary if summary.running => ClaimReason::Running,
                        summary if summary.unknown => ClaimReason::Unknown,
                        _ => ClaimReason::Inside,
                    };
                    claims.push((reason, self.history.task(host, id)));
                }
            }
        }
        claims.extend(self.history.unfinished().map(|(step, host, failed)| {
            (
                if failed { ClaimReason::Failed } else { ClaimReason::Unfinished },
                TaskId { host, step, items: Vec::new() },
            )
        }));
        claims.sort();

        for (reason, task) in claims {
            let Some(slots) = &mut self.limits[task.step.index()].slots else { continue };
            let is_member = self.info.is_member(&self.graph, task.step, task.host);
            // A departed host runs nothing, so it holds only its `per` slots, as a failed host does.
            let departed = self.hosts[task.host].departed;
            let is_out = reason <= ClaimReason::Failed && slots.has_keys();
            let reason = if departed { ClaimReason::Failed } else { reason };
            if !is_member
                || (departed && !is_out)
                || (!reason.was_inside() && slots.has_claim(task.host))
            {
                continue;
            }
            slots.reserve(task.host, task.items.clone(), reason);
            // Ask for the keys now, because the host may reach the step late or never.
            if slots.has_keys() {
                let outside_loops = TaskId { items: Vec::new(), ..task };
                self.cap.push(&mut self.hosts, task.host, QueuedWork::Keys(outside_loops));
            }
        }
    }

    pub(super) fn send_early_keys(&mut self, task: TaskId) {
        if self.stops.halted {
            return self.try_end_host(task.host);
        }
        self.cap.sent(&mut self.hosts, task.host);
        self.hosts[task.host].early_keys.push(task.clone());
        self.effects.push_back(Effect::Ask { task, query: Query::Keys });
    }

    pub(super) fn early_keys_answered(&mut self, task: &TaskId, answer: Answer) {
        let host = task.host;
        if !self.hosts.contains(host)
            || self.hosts[host].early_keys.extract_if(.., |asked| asked == task).next().is_none()
        {
            return;
        }
        self.cap.answered(&mut self.hosts, host);
        let keys = match answer {
            Answer::Run { keys, .. } => Some(keys),
            _ => None,
        };
        if let Some(slots) = &mut self.limits[task.step.index()].slots {
            slots.learn_keys(host, keys);
        }
        self.to_serve.insert(task.step);
        self.try_end_host(host);
    }

    /// Whether the recorded result is final, so that the step does not run again.
    pub(super) fn is_over(&self, record: RecordId) -> bool {
        self.history[record].is_kept(&self.graph) || self.stays_failed(record)
    }

    pub(super) fn stays_failed(&self, record: RecordId) -> bool {
        let record = &self.history[record];
        self.options.keep_failures
            && record.has_failed()
            && !record.is_kept(&self.graph)
            && !record.summary.must_resume
    }

    /// Counts a step that does not run again, and the steps inside it, with their recorded results.
    pub(super) fn mark_as_recorded(
        &mut self,
        step: StepId,
        host: HostId,
        past: Option<RecordId>,
        otherwise: Ending,
    ) {
        if !self.info[step].reached_once {
            return;
        }
        let record = past.map(|past| &self.history[past]);
        let (ending, inside) = match record.map(|record| record.state) {
            Some(RecordState::Ended(Status::Ok)) => (Ending::Passed, Ending::Skipped),
            Some(RecordState::Ended(Status::Skipped)) => (Ending::Skipped, Ending::Skipped),
            Some(RecordState::Ended(Status::Failed)) if self.graph[step].allow_failure => {
                (Ending::Passed, Ending::Unreached)
            }
            Some(RecordState::Ended(Status::Failed)) => (Ending::Failed, Ending::Unreached),
            _ => (otherwise, otherwise),
        };
        if record.is_some_and(|record| record.group != GroupState::Unentered)
            && self.info.is_member(&self.graph, step, host)
        {
            self.barriers.enter(&self.graph, &self.info, step, host);
        }
        self.mark_done(step, host, ending);
        for inner in list(&self.graph[step], Section::Steps).to_vec() {
            self.mark_as_recorded(inner, host, self.history.child(past, inner, None), inside);
        }
    }

    /// Fails a frame before it starts anything, if one of these inner records stays failed.
    pub(super) fn fail_as_recorded(&mut self, id: FrameId, records: Vec<RecordId>) {
        if let Some(failed) = records.into_iter().find(|&record| self.stays_failed(record)) {
            self.fail(id, self.root_cause(self.frames[id].task.host, failed));
        }
    }

    /// The innermost failure that caused a record to fail.
    pub(super) fn root_cause(&self, host: HostId, record: RecordId) -> Failure {
        Failure::at(self.history.task(host, self.first_failure_inside(record).unwrap_or(record)))
    }

    fn first_failure_inside(&self, record: RecordId) -> Option<RecordId> {
        self.history[record].children.iter().find_map(|&child| self.lasting_failure(child))
    }

    /// A failure at or inside a record that is neither allowed nor retried within the record.
    pub(super) fn lasting_failure(&self, id: RecordId) -> Option<RecordId> {
        let record = &self.history[id];
        let node = &self.graph[record.step];
        if node.allow_failure || record.is_kept(&self.graph) {
            return None;
        }
        let attempts_left =
            record.attempts_left.or(node.retry.map(|retry| retry.attempts)).unwrap_or(1);
        let tries_again = match record.group {
            _ if record.has_failed() => false,
            GroupState::Unentered => false,
            GroupState::RetryDue => true,
            GroupState::HandlersAfterCutShort
                if record.state == RecordState::Ended(Status::NotRun) =>
            {
                true
            }
            _ => attempts_left > 1,
        };
        self.first_failure_inside(id).or(record.has_failed().then_some(id)).filter(|_| !tries_again)
    }

    /// Charges the failures of earlier sessions to their budgets, before any host starts.
    fn charge_as_recorded(&mut self, host: HostId, root: RecordId) {
        if let Some(failed) = self.lasting_failure(root) {
            self.fail_host(host, Failure::at(self.history.task(host, failed)));
        }
        let unknown_inside = |&id: &RecordId| {
            self.history[id]
                .children
                .iter()
                .copied()
                .find(|&child| self.history[child].summary.unknown)
        };
        let unknown = std::iter::successors(
            self.history[root].summary.unknown.then_some(root),
            unknown_inside,
        )
        .last();
        if let Some(unknown) = unknown {
            self.charge(host, self.history[unknown].step);
        }
    }

    pub(super) fn restore_retry_count(&mut self, id: FrameId) {
        let left = self.frames[id].past.and_then(|past| self.history[past].attempts_left);
        if let (true, Some(left), Some(retry)) =
            (self.options.keep_failures, left, self.node(id).retry)
        {
            self.frames[id].tries.failed = retry.attempts.saturating_sub(left);
        }
    }
}
