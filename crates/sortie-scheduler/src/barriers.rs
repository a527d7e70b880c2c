//! Counts how hosts leave each step, and opens barriers from the counts alone.
//!
//! Only steps that a host reaches at most once are counted, because no other step can have a barrier.

use sortie_plan::{Graph, HostId, Section, StepId, Wait};

use crate::frame_id::FrameId;
use crate::graph_info::{GraphInfo, list};
use crate::host_set::HostSet;

/// How a host left a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The step succeeded, or failed with `allow_failure`.
    Passed,
    Skipped,
    Failed,
    Unreached,
    /// The host was skipped as unreachable, and counts as neither passed nor failed.
    Absent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Barrier {
    #[default]
    Open,
    Waiting,
    /// The barrier will never open, because no host passed an earlier step.
    Closed,
    /// The step has its own targets, and every host of its group skipped the group.
    Skip,
}

#[derive(Debug, Default)]
struct StepCounts {
    done: HostSet,
    remaining: usize,
    /// For a group, the hosts that have entered it or never will.
    arrived: HostSet,
    unarrived: usize,
    entered: bool,
    passed: bool,
    skipped: bool,
    failed: bool,
    unreached: bool,
    /// No host is still in an earlier step.
    ready: bool,
    /// No host passed one of the steps that this step needs.
    need_blocks: bool,
    complete: bool,
    incomplete_steps: usize,
    has_barrier: bool,
    barrier: Barrier,
    /// How many of the group's steps with their own targets are incomplete. Its hosts wait for them before leaving.
    incomplete_targeted: usize,
    targeted_closed: bool,
    waiting: Vec<(HostId, FrameId)>,
    leaving: Vec<(HostId, FrameId)>,
}

impl StepCounts {
    /// Whether no host passed the step, so that the barriers which wait for it never open.
    fn closes_barriers(&self) -> bool {
        let cut_off = self.unreached || self.need_blocks || self.barrier == Barrier::Closed;
        !self.passed && (self.failed || (cut_off && !self.skipped))
    }
}

#[derive(Debug)]
pub(crate) struct Barriers {
    counts: Vec<StepCounts>,
    /// Frames whose wait is over, in the order in which to wake them.
    pub woken: Vec<FrameId>,
}

impl Barriers {
    pub fn new(graph: &Graph, info: &GraphInfo) -> Self {
        let mut barriers = Self {
            counts: graph.ids().map(|_| StepCounts::default()).collect(),
            woken: Vec::new(),
        };
        let counted: Vec<StepId> =
            info.order.iter().copied().filter(|&step| info[step].reached_once).collect();
        for &step in &counted {
            let node = &graph[step];
            let inside =
                || list(node, Section::Steps).iter().filter(|&&child| info[child].reached_once);
            let has_barrier = node.parent.is_some()
                && (waits_for_all(graph, step) || awaited(graph, step).next().is_some());
            barriers.counts[step.index()] = StepCounts {
                remaining: node.hosts.len(),
                unarrived: node.hosts.len(),
                incomplete_steps: inside().count(),
                incomplete_targeted: inside().filter(|&&child| graph[child].own_targets).count(),
                has_barrier,
                barrier: if has_barrier { Barrier::Waiting } else { Barrier::Open },
                ..StepCounts::default()
            };
        }
        barriers.update(graph, info, counted);
        barriers
    }

    /// The barrier before a step, if it has one.
    pub fn entry(&self, step: StepId) -> Option<Barrier> {
        let counts = &self.counts[step.index()];
        counts.has_barrier.then_some(counts.barrier)
    }

    /// The barrier at the end of a group's steps.
    pub fn exit(&self, group: StepId) -> Barrier {
        match &self.counts[group.index()] {
            counts if counts.incomplete_targeted > 0 => Barrier::Waiting,
            counts if counts.targeted_closed => Barrier::Closed,
            _ => Barrier::Open,
        }
    }

    pub fn wait_at_entry(&mut self, step: StepId, host: HostId, frame: FrameId) {
        self.counts[step.index()].waiting.push((host, frame));
    }

    pub fn wait_at_exit(&mut self, group: StepId, host: HostId, frame: FrameId) {
        self.counts[group.index()].leaving.push((host, frame));
    }

    pub fn is_done(&self, step: StepId, host: HostId) -> bool {
        self.counts[step.index()].done.contains(host)
    }

    pub fn all_done(&self, step: StepId) -> bool {
        self.counts[step.index()].remaining == 0
    }

    pub fn enter(&mut self, graph: &Graph, info: &GraphInfo, group: StepId, host: HostId) {
        if info[group].reached_once {
            self.counts[group.index()].entered = true;
            self.arrive(graph, info, group, host);
        }
    }

    /// Records that a host has left the step or will never reach it. Returns false if that changes no count.
    pub fn mark_done(
        &mut self,
        graph: &Graph,
        info: &GraphInfo,
        step: StepId,
        host: HostId,
        ending: Ending,
    ) -> bool {
        let counts = &mut self.counts[step.index()];
        if !info[step].reached_once || !counts.done.insert(host) {
            return false;
        }
        counts.passed |= ending == Ending::Passed;
        counts.skipped |= ending == Ending::Skipped;
        counts.failed |= ending == Ending::Failed;
        counts.unreached |= ending == Ending::Unreached;
        counts.remaining -= 1;
        let last = counts.remaining == 0;
        if graph[step].group.is_some() {
            self.arrive(graph, info, step, host);
        }
        if last {
            self.update(graph, info, vec![step]);
        }
        true
    }

    fn arrive(&mut self, graph: &Graph, info: &GraphInfo, group: StepId, host: HostId) {
        let counts = &mut self.counts[group.index()];
        if counts.arrived.insert(host) {
            counts.unarrived -= 1;
            if counts.unarrived == 0 {
                self.update(graph, info, list(&graph[group], Section::Steps).to_vec());
            }
        }
    }

    /// Updates steps whose state may have changed, and then every step that depends on them.
    fn update(&mut self, graph: &Graph, info: &GraphInfo, mut steps: Vec<StepId>) {
        while let Some(step) = steps.pop() {
            if !info[step].reached_once || self.counts[step.index()].complete {
                continue;
            }
            let node = &graph[step];
            let needs = || graph.needs(step).map(|(need, _)| &self.counts[need.index()]);
            if !self.counts[step.index()].ready
                && node.parent.is_none_or(|parent| self.counts[parent.index()].ready)
                && needs().all(|need| need.complete)
            {
                self.counts[step.index()].need_blocks = needs().any(StepCounts::closes_barriers);
                self.counts[step.index()].ready = true;
                steps.extend(list(node, Section::Steps));
            }

            if self.counts[step.index()].barrier == Barrier::Waiting {
                let barrier = self.evaluate_barrier(graph, step);
                if barrier == Barrier::Waiting {
                    continue;
                }
                let counts = &mut self.counts[step.index()];
                counts.barrier = barrier;
                wake(&mut counts.waiting, &mut self.woken);
                steps.extend(list(node, Section::Steps));
            }

            let counts = &mut self.counts[step.index()];
            if counts.ready && counts.remaining == 0 && counts.incomplete_steps == 0 {
                counts.complete = true;
                let closed = counts.closes_barriers();
                steps.extend(&info[step].dependents);
                let Some(parent) = node.parent else { continue };
                steps.push(parent);
                let group = &mut self.counts[parent.index()];
                group.incomplete_steps -= 1;
                if node.own_targets {
                    group.incomplete_targeted -= 1;
                    group.targeted_closed |= closed;
                    if group.incomplete_targeted == 0 {
                        wake(&mut group.leaving, &mut self.woken);
                    }
                }
            }
        }
    }

    fn evaluate_barrier(&self, graph: &Graph, step: StepId) -> Barrier {
        if waits_for_all(graph, step)
            && let Some(parent) = graph[step].parent
        {
            let group = &self.counts[parent.index()];
            if !self.counts[step.index()].ready
                || group.unarrived > 0
                || group.barrier == Barrier::Waiting
            {
                return Barrier::Waiting;
            }
            if !group.entered {
                return if group.closes_barriers() { Barrier::Closed } else { Barrier::Skip };
            }
        }
        let needs = || awaited(graph, step).map(|need| &self.counts[need.index()]);
        if !needs().all(|need| need.complete) {
            Barrier::Waiting
        } else if needs().any(StepCounts::closes_barriers) {
            Barrier::Closed
        } else {
            Barrier::Open
        }
    }
}

/// Whether every host must reach the step before any starts it, even if the step has no needs.
fn waits_for_all(graph: &Graph, step: StepId) -> bool {
    let node = &graph[step];
    node.barrier || node.own_targets || !node.limits.batches.is_empty()
}

/// The step's needs that must have ended on every host.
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
