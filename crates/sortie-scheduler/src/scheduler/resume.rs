//! The start of a run: what it takes over from earlier sessions, if there were any.

use std::collections::BTreeSet;

use sortie_plan::{HostId, Section, StepId};

use super::Scheduler;
use crate::backlog::Work;
use crate::barriers::Mark;
use crate::frame::Failure;
use crate::frame_id::FrameId;
use crate::history::{GroupState, RecordId, State};
use crate::protocol::{Answer, Effect, Question, Status, TaskId};
use crate::shape::list;
use crate::slots::Standing;

impl Scheduler {
    pub(super) fn open_run(&mut self, root: StepId) {
        let hosts: Vec<_> =
            self.hosts.ids().iter().map(|&host| (host, self.history.root(host, root))).collect();
        let unreachable: BTreeSet<HostId> = self.options.unreachable.iter().copied().collect();
        self.reserve_slots(&hosts);
        for (host, past) in hosts {
            if self.hosts[host].departed {
                self.leave_out(root, host, past);
                self.try_end_host(host);
                continue;
            }
            if let Some(past) = past.filter(|_| self.options.keep_failures) {
                self.charge_as_recorded(host, past);
            }
            if let Some(past) = past.filter(|&past| self.is_over(past)) {
                self.hosts[host].finished = Some(self.history[past].is_kept(&self.graph));
                self.settle_as_recorded(root, host, Some(past), Mark::Unreached);
            } else if unreachable.contains(&host) {
                self.write_off(host, past);
                self.hosts[host].finished = Some(false);
                self.settle_all(root, host, Mark::Unreached);
            } else {
                if self.history.summary(past).running {
                    self.cap.favour(&mut self.hosts, host);
                }
                if let Some(past) = past.filter(|&past| self.history[past].summary.unknown) {
                    self.unknowns.insert(host, self.history.unknown_tasks(past));
                }
                let role = self.shape.role(root, host, false);
                self.spawn(TaskId { host, step: root, items: Vec::new() }, None, role, past);
            }
            self.try_end_host(host);
        }
    }

    /// Whether the frame's host has a task of unknown outcome that is still to be asked after. It may
    /// be running, or stay unknown, so nothing else starts there.
    pub(super) fn awaits_unknown(&self, id: FrameId) -> bool {
        self.unknowns.contains_key(&self.frames[id].place.host) && !self.is_frozen(id)
    }

    pub(super) fn one_unknown_less(&mut self, host: HostId) {
        let Some(left) = self.unknowns.get_mut(&host) else { return };
        *left -= 1;
        if *left == 0 {
            self.unknowns.remove(&host);
            self.agenda.extend(&self.hosts[host].frames);
        }
    }

    /// For a host that could not be asked for the facts that select it.
    fn write_off(&mut self, host: HostId, past: Option<RecordId>) {
        if self.skip_host(host) {
            return;
        }
        let summary = self.history.summary(past);
        self.hosts[host].unknown = summary.running || summary.unknown;
        let selecting = self
            .shape
            .order
            .iter()
            .copied()
            .find(|&step| self.shape.is_member(&self.graph, step, host));
        let place =
            TaskId { host, step: selecting.unwrap_or(self.shape.order[0]), items: Vec::new() };
        self.fail_host(host, Failure { unreachable: true, ..Failure::at(place) });
    }

    /// Sets slots aside for the hosts that held them, before anyone else can ask.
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
                    let standing = match record.summary {
                        summary if summary.running => Standing::Running,
                        summary if summary.unknown => Standing::Unknown,
                        _ => Standing::Inside,
                    };
                    claims.push((standing, self.history.place(host, id)));
                }
            }
        }
        claims.extend(self.history.unfinished().map(|(step, host, failed)| {
            (
                if failed { Standing::Failed } else { Standing::Unfinished },
                TaskId { host, step, items: Vec::new() },
            )
        }));
        claims.sort();

        for (standing, place) in claims {
            let Some(slots) = &mut self.limits[place.step.index()].slots else { continue };
            let is_member = self.shape.is_member(&self.graph, place.step, place.host);
            if !is_member
                || self.hosts[place.host].departed
                || (!standing.was_inside() && slots.has_claim(place.host))
            {
                continue;
            }
            slots.reserve(place.host, place.items.clone(), standing);
            // The host may be long in coming back, or never come.
            if slots.has_keys() {
                let outside_loops = TaskId { items: Vec::new(), ..place };
                self.cap.push(&mut self.hosts, place.host, Work::Keys(outside_loops));
            }
        }
    }

    pub(super) fn send_early_keys(&mut self, place: TaskId) {
        if self.stops.halted {
            return self.try_end_host(place.host);
        }
        self.cap.sent(&mut self.hosts, place.host);
        self.hosts[place.host].early_keys.push(place.clone());
        self.effects.push_back(Effect::Ask { place, question: Question::Keys });
    }

    pub(super) fn early_keys_answered(&mut self, place: &TaskId, answer: Answer) {
        let host = place.host;
        if !self.hosts.contains(host)
            || self.hosts[host].early_keys.extract_if(.., |asked| asked == place).next().is_none()
        {
            return;
        }
        self.cap.answered(&mut self.hosts, host);
        let keys = match answer {
            Answer::Run { keys, .. } => Some(keys),
            _ => None,
        };
        if let Some(slots) = &mut self.limits[place.step.index()].slots {
            slots.learn_keys(host, keys);
        }
        self.unserved.insert(place.step);
        self.try_end_host(host);
    }

    /// Whether the record's result stands.
    pub(super) fn is_over(&self, record: RecordId) -> bool {
        self.history[record].is_kept(&self.graph) || self.stays_failed(record)
    }

    pub(super) fn stays_failed(&self, record: RecordId) -> bool {
        let record = &self.history[record];
        self.options.keep_failures
            && record.has_failed()
            && !record.is_kept(&self.graph)
            && !record.summary.owed
    }

    /// Counts a step that isn't run again, and those inside it, as they ended before.
    pub(super) fn settle_as_recorded(
        &mut self,
        step: StepId,
        host: HostId,
        past: Option<RecordId>,
        otherwise: Mark,
    ) {
        if !self.shape[step].once {
            return;
        }
        let record = past.map(|past| &self.history[past]);
        let (mark, inside) = match record.map(|record| record.state) {
            Some(State::Ended(Status::Ok)) => (Mark::Passed, Mark::Skipped),
            Some(State::Ended(Status::Skipped)) => (Mark::Skipped, Mark::Skipped),
            Some(State::Ended(Status::Failed)) if self.graph[step].allow_failure => {
                (Mark::Passed, Mark::Unreached)
            }
            Some(State::Ended(Status::Failed)) => (Mark::Failed, Mark::Unreached),
            _ => (otherwise, otherwise),
        };
        if record.is_some_and(|record| record.group != GroupState::Unentered)
            && self.shape.is_member(&self.graph, step, host)
        {
            self.barriers.enter(&self.graph, &self.shape, step, host);
        }
        self.settle(step, host, mark);
        for inner in list(&self.graph[step], Section::Steps).to_vec() {
            self.settle_as_recorded(inner, host, self.history.child(past, inner, None), inside);
        }
    }

    /// Cuts a frame short, before it starts anything, if one of these records in it stays failed.
    pub(super) fn fail_as_recorded(&mut self, id: FrameId, records: Vec<RecordId>) {
        if let Some(failed) = records.into_iter().find(|&record| self.stays_failed(record)) {
            self.fail(id, self.culprit(self.frames[id].place.host, failed));
        }
    }

    /// The innermost failure that a failed record comes from.
    pub(super) fn culprit(&self, host: HostId, record: RecordId) -> Failure {
        Failure::at(self.history.place(host, self.first_failure_inside(record).unwrap_or(record)))
    }

    fn first_failure_inside(&self, record: RecordId) -> Option<RecordId> {
        self.history[record].children.iter().find_map(|&child| self.lasting_failure(child))
    }

    /// A failure at or inside a record that nothing there allows, or will try again.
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
            GroupState::Spent => true,
            GroupState::HandlersAfterCut if record.state == State::Ended(Status::NotRun) => true,
            _ => attempts_left > 1,
        };
        self.first_failure_inside(id).or(record.has_failed().then_some(id)).filter(|_| !tries_again)
    }

    /// Spends the budgets that earlier sessions spent, before any host starts.
    fn charge_as_recorded(&mut self, host: HostId, root: RecordId) {
        if let Some(failed) = self.lasting_failure(root) {
            self.fail_host(host, Failure::at(self.history.place(host, failed)));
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

    pub(super) fn carry_retries_on(&mut self, id: FrameId) {
        let left = self.frames[id].past.and_then(|past| self.history[past].attempts_left);
        if let (true, Some(left), Some(retry)) =
            (self.options.keep_failures, left, self.node(id).retry)
        {
            self.frames[id].tries.failed = retry.attempts.saturating_sub(left);
        }
    }
}
