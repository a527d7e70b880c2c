//! Counts how hosts leave each step, and opens barriers from the counts alone.
//!
//! Only steps that a host comes to once are counted: no barrier stands anywhere else.

use sortie_plan::{Graph, HostId, Section, StepId, Wait};

use crate::frame_id::FrameId;
use crate::host_set::HostSet;
use crate::shape::{Shape, list};

/// How a host left a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    /// Also with a failure that the step allows.
    Passed,
    Skipped,
    Failed,
    Unreached,
    /// The host was skipped as unreachable, and counts neither way.
    Absent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Door {
    #[default]
    Open,
    Waiting,
    /// For good: an earlier step got through on no host.
    Shut,
    /// The step has its own targets, and every host of its group skipped the group.
    Skip,
}

#[derive(Debug, Default)]
struct Tally {
    settled: HostSet,
    unsettled: usize,
    /// For a group: the hosts that have entered it or never will.
    arrived: HostSet,
    unarrived: usize,
    entered: bool,
    passed: bool,
    skipped: bool,
    failed: bool,
    unreached: bool,
    /// No host is still in an earlier step.
    ready: bool,
    /// One of its needs is shut.
    barred: bool,
    complete: bool,
    incomplete_steps: usize,
    has_barrier: bool,
    door: Door,
    /// Its steps with their own targets that are not complete. Its hosts wait for those before they leave.
    incomplete_targeted: usize,
    targeted_shut: bool,
    waiting: Vec<(HostId, FrameId)>,
    leaving: Vec<(HostId, FrameId)>,
}

impl Tally {
    fn is_shut(&self) -> bool {
        let cut_off = self.unreached || self.barred || self.door == Door::Shut;
        !self.passed && (self.failed || (cut_off && !self.skipped))
    }
}

#[derive(Debug)]
pub(crate) struct Barriers {
    tallies: Vec<Tally>,
    /// Frames whose wait is over, in the order to serve them.
    pub woken: Vec<FrameId>,
}

impl Barriers {
    pub fn new(graph: &Graph, shape: &Shape) -> Self {
        let mut barriers =
            Self { tallies: graph.ids().map(|_| Tally::default()).collect(), woken: Vec::new() };
        let counted: Vec<StepId> =
            shape.order.iter().copied().filter(|&step| shape[step].once).collect();
        for &step in &counted {
            let node = &graph[step];
            let inside = || list(node, Section::Steps).iter().filter(|&&child| shape[child].once);
            let has_barrier = node.parent.is_some()
                && (waits_for_all(graph, step) || awaited(graph, step).next().is_some());
            barriers.tallies[step.index()] = Tally {
                unsettled: node.hosts.len(),
                unarrived: node.hosts.len(),
                incomplete_steps: inside().count(),
                incomplete_targeted: inside().filter(|&&child| graph[child].own_targets).count(),
                has_barrier,
                door: if has_barrier { Door::Waiting } else { Door::Open },
                ..Tally::default()
            };
        }
        barriers.review(graph, shape, counted);
        barriers
    }

    /// The barrier before a step, if it has one.
    pub fn door(&self, step: StepId) -> Option<Door> {
        let tally = &self.tallies[step.index()];
        tally.has_barrier.then_some(tally.door)
    }

    /// The barrier at the end of a group's steps.
    pub fn exit(&self, group: StepId) -> Door {
        match &self.tallies[group.index()] {
            tally if tally.incomplete_targeted > 0 => Door::Waiting,
            tally if tally.targeted_shut => Door::Shut,
            _ => Door::Open,
        }
    }

    pub fn wait_at_door(&mut self, step: StepId, host: HostId, frame: FrameId) {
        self.tallies[step.index()].waiting.push((host, frame));
    }

    pub fn wait_at_exit(&mut self, group: StepId, host: HostId, frame: FrameId) {
        self.tallies[group.index()].leaving.push((host, frame));
    }

    pub fn has_settled(&self, step: StepId, host: HostId) -> bool {
        self.tallies[step.index()].settled.contains(host)
    }

    pub fn all_settled(&self, step: StepId) -> bool {
        self.tallies[step.index()].unsettled == 0
    }

    pub fn enter(&mut self, graph: &Graph, shape: &Shape, group: StepId, host: HostId) {
        if shape[group].once {
            self.tallies[group.index()].entered = true;
            self.arrive(graph, shape, group, host);
        }
    }

    /// Records that a host of the step is done with it, or will never come. Returns whether that is news.
    pub fn settle(
        &mut self,
        graph: &Graph,
        shape: &Shape,
        step: StepId,
        host: HostId,
        mark: Mark,
    ) -> bool {
        let tally = &mut self.tallies[step.index()];
        if !shape[step].once || !tally.settled.insert(host) {
            return false;
        }
        tally.passed |= mark == Mark::Passed;
        tally.skipped |= mark == Mark::Skipped;
        tally.failed |= mark == Mark::Failed;
        tally.unreached |= mark == Mark::Unreached;
        tally.unsettled -= 1;
        let last = tally.unsettled == 0;
        if graph[step].group.is_some() {
            self.arrive(graph, shape, step, host);
        }
        if last {
            self.review(graph, shape, vec![step]);
        }
        true
    }

    fn arrive(&mut self, graph: &Graph, shape: &Shape, group: StepId, host: HostId) {
        let tally = &mut self.tallies[group.index()];
        if tally.arrived.insert(host) {
            tally.unarrived -= 1;
            if tally.unarrived == 0 {
                self.review(graph, shape, list(&graph[group], Section::Steps).to_vec());
            }
        }
    }

    /// Looks again at steps that may have changed, and at all that follows from them.
    fn review(&mut self, graph: &Graph, shape: &Shape, mut steps: Vec<StepId>) {
        while let Some(step) = steps.pop() {
            if !shape[step].once || self.tallies[step.index()].complete {
                continue;
            }
            let node = &graph[step];
            let needs = || graph.needs(step).map(|(need, _)| &self.tallies[need.index()]);
            if !self.tallies[step.index()].ready
                && node.parent.is_none_or(|parent| self.tallies[parent.index()].ready)
                && needs().all(|need| need.complete)
            {
                self.tallies[step.index()].barred = needs().any(Tally::is_shut);
                self.tallies[step.index()].ready = true;
                steps.extend(list(node, Section::Steps));
            }

            if self.tallies[step.index()].door == Door::Waiting {
                let door = self.judge_door(graph, step);
                if door == Door::Waiting {
                    continue;
                }
                let tally = &mut self.tallies[step.index()];
                tally.door = door;
                wake(&mut tally.waiting, &mut self.woken);
                steps.extend(list(node, Section::Steps));
            }

            let tally = &mut self.tallies[step.index()];
            if tally.ready && tally.unsettled == 0 && tally.incomplete_steps == 0 {
                tally.complete = true;
                let shut = tally.is_shut();
                steps.extend(&shape[step].dependents);
                let Some(parent) = node.parent else { continue };
                steps.push(parent);
                let group = &mut self.tallies[parent.index()];
                group.incomplete_steps -= 1;
                if node.own_targets {
                    group.incomplete_targeted -= 1;
                    group.targeted_shut |= shut;
                    if group.incomplete_targeted == 0 {
                        wake(&mut group.leaving, &mut self.woken);
                    }
                }
            }
        }
    }

    fn judge_door(&self, graph: &Graph, step: StepId) -> Door {
        if waits_for_all(graph, step)
            && let Some(parent) = graph[step].parent
        {
            let group = &self.tallies[parent.index()];
            if !self.tallies[step.index()].ready
                || group.unarrived > 0
                || group.door == Door::Waiting
            {
                return Door::Waiting;
            }
            if !group.entered {
                return if group.is_shut() { Door::Shut } else { Door::Skip };
            }
        }
        let needs = || awaited(graph, step).map(|need| &self.tallies[need.index()]);
        if !needs().all(|need| need.complete) {
            Door::Waiting
        } else if needs().any(Tally::is_shut) {
            Door::Shut
        } else {
            Door::Open
        }
    }
}

/// Whether every host must have come as far as the step, even where it needs nothing.
fn waits_for_all(graph: &Graph, step: StepId) -> bool {
    let node = &graph[step];
    node.barrier || node.own_targets || !node.limits.batches.is_empty()
}

/// The needs that must be over on every host.
fn awaited(graph: &Graph, step: StepId) -> impl Iterator<Item = StepId> {
    let all = waits_for_all(graph, step);
    let needs = graph
        .needs(step)
        .filter(move |&(need, wait)| all || wait == Wait::Barrier || graph[need].own_targets);
    needs.map(|(need, _)| need)
}

fn wake(waiting: &mut Vec<(HostId, FrameId)>, woken: &mut Vec<FrameId>) {
    waiting.sort();
    woken.extend(std::mem::take(waiting).into_iter().map(|(_, frame)| frame));
}
