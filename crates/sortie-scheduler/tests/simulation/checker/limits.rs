//! Checks that every limit holds at every instant, and that no limit is stricter than the plan says.

use sortie_plan::{Graph, HostId, StepId};
use sortie_scheduler::{HostStatus, Query, Status, TaskId};

use super::{Checker, State, Verdict, is_limited, require};

impl Checker<'_> {
    /// Work on a task shows that its host is inside every limited step that encloses the task.
    pub(super) fn take_slots(&mut self, task: &TaskId) -> Verdict {
        let was_unknown = matches!(self.state(task), Some(State::Unknown(_)));
        let reattaching = was_unknown || matches!(self.state(task), Some(State::Running(_)));
        // A host that may start nothing more reattaches without taking slots.
        let only_looks =
            was_unknown && (self.session.faulty.contains(&task.host) || self.is_handler(task.step));
        for outer in self.lineage(task) {
            let node = &self.graph[outer.step];
            if node.foreach.is_some() && !self.is_item(&outer) {
                let is_active = |(item, state): &(&TaskId, &State)| {
                    matches!(state, State::Open | State::Running(_))
                        && item.step == outer.step
                        && self.parent(item).as_ref() == Some(&outer)
                        && !self.encloses(item, task)
                };
                let others = self.past.states.iter().filter(is_active).count() as u32;
                require!(
                    reattaching || self.sessions > 1 || Some(others) < node.foreach,
                    "too many items at once: {task:?}"
                );
            }
            if self.is_item(&outer) || !is_limited(node) {
                continue;
            }
            let locked = self.session.locks.iter().any(|lock| self.encloses(lock, &outer));
            require!(
                locked || reattaching || !node.limits.lock,
                "at work without the lock: {task:?}"
            );
            if self.past.inside.contains(&outer) || only_looks {
                continue;
            }
            self.past.kept.remove(&(outer.step, outer.host));
            if !node.limits.concurrency.is_empty() {
                self.has_room(&outer, &[], !self.session.inherited.contains(&outer))?;
            }
            let in_batch = self
                .session
                .batches
                .get(&outer.step)
                .is_some_and(|hosts| hosts.contains(&outer.host));
            require!(
                node.limits.batches.is_empty()
                    || in_batch
                    || self.session.inherited.contains(&outer),
                "not in its batch: {outer:?}"
            );
            self.past.inside.insert(outer);
        }
        Ok(())
    }

    /// A skipped host has not failed after all, so the checker stops requiring that its `per` slots stay occupied.
    pub(super) fn may_be_skipped(&mut self, host: HostId) {
        let kept =
            self.past.kept.iter().filter(|&&(_, holder)| holder == host).map(|&(step, _)| step);
        self.past.forgiven.extend(kept);
    }

    /// Whether one more host fits into a step's windows, in addition to the hosts inside and `others`.
    fn has_room(&self, task: &TaskId, others: &[HostId], is_new: bool) -> Verdict {
        let node = &self.graph[task.step];
        let inside = self
            .past
            .inside
            .iter()
            .filter(|inside| inside.step == task.step)
            .map(|inside| inside.host);
        let ours: Vec<HostId> = inside.chain(others.iter().copied()).collect();
        let is_busy =
            |host: &HostId| node.limits.busy && is_new && self.facts.is_busy(*host, self.now);
        require!(!is_busy(&task.host), "started a busy host: {task:?}");
        let busy: Vec<HostId> = node
            .hosts
            .iter()
            .copied()
            .filter(|host| is_busy(host) && !ours.contains(host))
            .collect();
        let kept = self.past.kept.iter().filter(|&&(step, host)| {
            step == task.step && host != task.host && is_new && !self.past.forgiven.contains(&step)
        });
        let kept: Vec<HostId> = kept
            .map(|&(_, host)| host)
            .filter(|host| !ours.contains(host) && !busy.contains(host))
            .collect();

        let mut keyed = 0;
        for window in &node.limits.concurrency {
            let max = window.max.of(node.hosts.len()).max(1);
            let key = |host: HostId| window.per.then(|| self.facts.keys(node, host)[keyed]);
            let count = |hosts: &[HostId]| {
                hosts.iter().filter(|&&host| key(host) == key(task.host)).count()
            };
            let (name, taken) = if window.per {
                ("per window", count(&ours) + count(&kept))
            } else {
                ("window", count(&ours))
            };
            require!(taken < max, "{name} exceeded: {task:?} beside {ours:?} and failed {kept:?}");
            require!(
                taken + count(&busy) < max,
                "{name} exceeded with busy hosts: {task:?} beside {busy:?}"
            );
            keyed += usize::from(window.per);
        }
        Ok(())
    }

    pub(super) fn free_slots(&mut self, task: &TaskId, status: Status) {
        let may_fail = self.graph.lineage(task.step).any(|step| self.graph[step].allow_failure);
        if self.past.inside.contains(task) {
            self.session.last_left.insert(task.step, self.now);
            if status == Status::Unknown || (status == Status::Failed && !may_fail) {
                self.past.kept.insert((task.step, task.host));
            }
        }
        let left: Vec<TaskId> =
            self.past.inside.iter().filter(|inner| self.encloses(task, inner)).cloned().collect();
        self.past.inside.retain(|inner| !left.contains(inner));
        if self.has_passed(task) {
            let graph = self.graph;
            self.past.kept.retain(|&(step, host)| {
                host != task.host || !graph.lineage(step).any(|step| step == task.step)
            });
        }
    }

    /// Hosts keep their slots across a crash, except that a host with an unknown task may displace a host with no task
    /// running.
    pub(super) fn hand_slots_over(&mut self) {
        let states = &self.past.states;
        let unknown = states.iter().filter(|(_, state)| matches!(state, State::Unknown(_)));
        self.past.overbooked.extend(unknown.flat_map(|(other, _)| self.graph.lineage(other.step)));
        let may_wait = |step| {
            self.graph.lineage(step).any(|outer| {
                is_limited(&self.graph[outer]) && self.past.overbooked.contains(&outer)
            })
        };
        let is_running = |outer| {
            states.iter().any(|(other, state)| {
                matches!(state, State::Running(_)) && self.encloses(outer, other)
            })
        };
        let inside =
            self.past.inside.iter().filter(|task| is_running(task) || !may_wait(task.step));
        self.past.inside = inside.cloned().collect();
    }

    pub(super) fn batch_started(&mut self, step: StepId, number: u32, hosts: &[HostId]) -> Verdict {
        let limits = &self.graph[step].limits;
        require!(!self.session.winding_down, "a batch started while winding down");
        require!(
            self.past.inside.iter().all(|task| task.step != step),
            "batches overlap: {step:?}"
        );
        let size = limits.batches.get(number as usize - 1).or(limits.batches.last()).unwrap();
        require!(
            hosts.len() <= size.of(self.graph[step].hosts.len()).max(1),
            "batch too large: {hosts:?}"
        );
        for &host in hosts {
            require!(
                *self.past.batch_of.entry((step, host)).or_insert(number) == number,
                "{host:?} changed its batch"
            );
        }
        if let Some(earlier) = self.session.batches.insert(step, hosts.to_vec()) {
            require!(
                self.sessions > 1 || earlier.last() < hosts.first(),
                "batches out of order: {step:?}"
            );
            let rested = self
                .session
                .last_left
                .get(&step)
                .is_none_or(|&left| self.now >= left + limits.pause);
            require!(rested, "no pause between batches: {step:?}");
        }
        Ok(())
    }

    /// If only the plan has a failure budget, the run winds down exactly when that budget is exceeded.
    pub(super) fn budget_holds(&self) -> Verdict {
        let root = &self.graph[Graph::ROOT];
        if self.graph.ids().skip(1).all(|step| self.graph[step].limits.max_failures.is_none()) {
            let is_failure = |status: &&HostStatus| {
                matches!(status, HostStatus::Failed | HostStatus::Unreachable | HostStatus::Unknown)
            };
            let exceeded = self.session.ended.values().filter(is_failure).count()
                > root.limits.max_failures.unwrap().of(root.hosts.len());
            require!(!exceeded || self.session.winding_down, "the budget was exceeded unnoticed");
            let batched = self.graph.ids().any(|step| !self.graph[step].limits.batches.is_empty());
            let other_reason =
                batched || self.session.stop.is_some() || self.session.options.keep_failures;
            require!(
                exceeded || other_reason || !self.session.winding_down,
                "wound down within the budget"
            );
        }
        Ok(())
    }

    /// No healthy host waits at a step that has room for it.
    pub(super) fn nothing_idles(&self) -> Verdict {
        if self.sessions > 1 || self.session.winding_down || self.working().len() >= self.cap() {
            return Ok(());
        }
        for step in self.graph.ids().filter(|&step| self.waits_for_slots_alone(step)) {
            let asking = || self.session.asked.iter().filter(|(task, _)| task.step == step);
            if self.graph[step].limits.concurrency.iter().any(|window| window.per)
                && (asking().any(|(_, query)| *query == Query::Decide)
                    || !self.session.faulty.is_empty() && self.has_unclear_failure(step))
            {
                continue;
            }
            let is_inside =
                |host| self.past.inside.contains(&TaskId { host, step, items: Vec::new() });
            let arriving: Vec<HostId> =
                asking().map(|(task, _)| task.host).filter(|&host| !is_inside(host)).collect();
            for &host in self.graph[step].hosts.iter().filter(|host| !arriving.contains(host)) {
                let task = TaskId { host, step, items: Vec::new() };
                require!(
                    !self.has_reached(&task) || self.has_room(&task, &arriving, true).is_err(),
                    "idle while {task:?} waits"
                );
            }
        }
        Ok(())
    }

    /// A host that failed at the step may keep a slot although no event shows that it took one.
    fn has_unclear_failure(&self, step: StepId) -> bool {
        self.past.forgiven.contains(&step)
            || self.past.states.iter().any(|(task, state)| {
                task.step == step
                    && matches!(state, State::Ended(Status::Failed | Status::NotRun))
                    && !self.past.kept.contains(&(step, task.host))
            })
    }

    fn waits_for_slots_alone(&self, step: StepId) -> bool {
        let (node, limits) = (&self.graph[step], &self.graph[step].limits);
        let can_time_out = self.graph.lineage(step).any(|outer| {
            self.graph[outer].group.as_ref().is_some_and(|group| group.timeout.is_some())
        });
        let has_barrier = node.parent.is_some()
            && (node.own_targets || node.barrier || !self.barriers_of(step).is_empty());
        !(self.may_repeat(step) || can_time_out || has_barrier || limits.busy || limits.lock)
            && limits.batches.is_empty()
            && limits.splay.is_zero()
    }

    fn has_reached(&self, task: &TaskId) -> bool {
        let is_open = |group: TaskId| {
            self.state(&group) == Some(State::Open) && !self.past.in_handlers.contains(&group)
        };
        self.state(task).is_none()
            && !self.session.faulty.contains(&task.host)
            && self.parent(task).is_none_or(is_open)
            && self
                .graph
                .needs(task.step)
                .all(|(step, _)| self.has_passed(&TaskId { step, ..task.clone() }))
    }
}
