//! What follows from the graph alone, worked out once.

use std::ops::Index;

use sortie_plan::{Amount, Graph, HostId, Node, Section, StepId};

use crate::host_set::HostSet;

const DEFAULT_CAP: usize = 64;

#[derive(Debug)]
pub(crate) struct Shape {
    /// The root and all that it holds, each group before its steps.
    pub order: Vec<StepId>,
    steps: Vec<StepShape>,
}

#[derive(Debug, Default)]
pub(crate) struct StepShape {
    /// Its index in its section.
    pub position: usize,
    pub needs: u32,
    pub dependents: Vec<StepId>,
    /// No loop, retry or handler is round it, so each host comes to it once at most.
    pub once: bool,
    /// The steps with `concurrency` that a host is done with for good when it leaves this one.
    pub anchored: Vec<StepId>,
    /// Its hosts, if they aren't its group's.
    members: Option<HostSet>,
    /// The hosts of the steps inside it that have their own.
    guests: HostSet,
    /// The step that may be queued behind it.
    pub follower: Option<StepId>,
    pub inside_limit: bool,
    pub inside_lock: bool,
    pub inside_retry: bool,
    /// It or a group round it has `allow_failure`.
    pub may_fail: bool,
}

/// What a host has to do with a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Member,
    /// It isn't one of this group's hosts, but a step inside targets it.
    Guest,
    Absent,
}

impl Shape {
    pub fn new(graph: &Graph, root: StepId) -> Self {
        let mut steps: Vec<StepShape> = graph.ids().map(|_| StepShape::default()).collect();
        let mut order = vec![root];
        steps[root.index()].once = true;
        let mut next = 0;
        while let Some(&step) = order.get(next) {
            next += 1;
            let node = &graph[step];
            let own = &mut steps[step.index()];
            own.needs = graph.needs(step).count() as u32;
            own.dependents = graph.dependents(step).map(|(dependent, _)| dependent).collect();
            own.dependents.sort();
            own.follower =
                own.dependents.iter().copied().find(|&after| can_follow(graph, step, after));
            own.may_fail |= node.allow_failure;
            if node.own_targets || step == root {
                own.members.get_or_insert_default().extend(node.hosts.iter().copied());
                for group in graph.lineage(step).skip(1) {
                    steps[group.index()].guests.extend(node.hosts.iter().copied());
                }
            }
            if !node.limits.concurrency.is_empty() {
                let anchor =
                    graph.lineage(step).find(|outer| steps[outer.index()].once).unwrap_or(root);
                steps[anchor.index()].anchored.push(step);
            }
            for section in [Section::Steps, Section::OnFailure, Section::Always] {
                for (position, &child) in list(node, section).iter().enumerate() {
                    let own = &steps[step.index()];
                    steps[child.index()] = StepShape {
                        position,
                        once: own.once
                            && section == Section::Steps
                            && node.foreach.is_none()
                            && node.retry.is_none(),
                        inside_limit: own.inside_limit || is_limited(node),
                        inside_lock: own.inside_lock || node.limits.lock,
                        inside_retry: own.inside_retry || node.retry.is_some(),
                        may_fail: own.may_fail,
                        ..StepShape::default()
                    };
                    order.push(child);
                }
            }
        }
        Self { order, steps }
    }

    /// `in_group` says whether the host is a member of the step's group.
    pub fn role(&self, step: StepId, host: HostId, in_group: bool) -> Role {
        let shape = &self[step];
        if shape.members.as_ref().map_or(in_group, |members| members.contains(host)) {
            Role::Member
        } else if shape.guests.contains(host) {
            Role::Guest
        } else {
            Role::Absent
        }
    }

    pub fn is_member(&self, graph: &Graph, step: StepId, host: HostId) -> bool {
        graph
            .lineage(step)
            .find_map(|step| self[step].members.as_ref())
            .is_some_and(|members| members.contains(host))
    }

    pub fn all_hosts(&self) -> HostSet {
        let root = &self[self.order[0]];
        let mut hosts = root.guests.clone();
        hosts.extend(root.members.iter().flat_map(HostSet::iter));
        hosts
    }

    /// The cap without `-c`: large enough for every written window to fill.
    pub fn default_cap(&self, graph: &Graph) -> usize {
        let width = |&step: &StepId| {
            let windows = graph[step].limits.concurrency.iter();
            let per = windows.filter_map(|window| match window.max {
                Amount::Count(count) if window.per => Some(count as usize),
                _ => None,
            });
            plain_window(&graph[step]).or(per.min())
        };
        self.order.iter().filter_map(width).fold(DEFAULT_CAP, usize::max)
    }
}

impl Index<StepId> for Shape {
    type Output = StepShape;

    fn index(&self, step: StepId) -> &StepShape {
        &self.steps[step.index()]
    }
}

pub(crate) fn list(node: &Node, section: Section) -> &[StepId] {
    node.group.as_ref().map_or(&[], |group| match section {
        Section::Steps => &group.steps,
        Section::OnFailure => &group.on_failure,
        Section::Always => &group.always,
    })
}

pub(crate) fn is_limited(node: &Node) -> bool {
    !node.limits.concurrency.is_empty() || !node.limits.batches.is_empty() || node.limits.lock
}

/// The narrowest of the windows that count all hosts together.
pub(crate) fn plain_window(node: &Node) -> Option<usize> {
    let plain = node.limits.concurrency.iter().filter(|window| !window.per);
    plain.map(|window| window.max.of(node.hosts.len()).max(1)).min()
}

/// The compiler's word is checked, since a queued step passes no gate.
fn can_follow(graph: &Graph, first: StepId, second: StepId) -> bool {
    let is_task = |node: &Node| node.group.is_none() && node.foreach.is_none() && !node.own_targets;
    let node = &graph[second];
    node.sendable_ahead
        && is_task(&graph[first])
        && is_task(node)
        && !(node.decided || node.excluded || node.barrier || is_limited(node))
        && node.limits.splay.is_zero()
        && graph.needs(second).eq([(first, sortie_plan::Wait::PerHost)])
}
