//! Facts about steps that follow from the graph alone, computed once.

use std::ops::Index;

use sortie_plan::{Amount, Graph, HostId, Node, Section, StepId};

use crate::host_set::HostSet;

const DEFAULT_CAP: usize = 64;

#[derive(Debug)]
pub(crate) struct GraphInfo {
    /// The root and every step inside it. Each group comes before its steps.
    pub order: Vec<StepId>,
    steps: Vec<StepInfo>,
}

#[derive(Debug, Default)]
pub(crate) struct StepInfo {
    /// The step's index in its section.
    pub position: usize,
    pub needs: u32,
    pub dependents: Vec<StepId>,
    /// The step is inside no loop, retry or handler, so each host reaches it at most once.
    pub reached_once: bool,
    /// The steps with `concurrency` that a host can never reach again once it has left this step.
    pub limited_steps: Vec<StepId>,
    /// The step's hosts, unless it inherits them from its group.
    members: Option<HostSet>,
    /// The hosts of the inner steps that have their own targets.
    inner_hosts: HostSet,
    /// The step that may be queued on the host behind this step.
    pub follower: Option<StepId>,
    pub inside_limit: bool,
    pub inside_lock: bool,
    pub inside_retry: bool,
    /// The step or an enclosing group has `allow_failure`.
    pub may_fail: bool,
}

/// How a host relates to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostRole {
    Member,
    /// The group does not target the host, but a step inside it does.
    PassThrough,
    Absent,
}

impl GraphInfo {
    pub fn new(graph: &Graph, root: StepId) -> Self {
        let mut steps: Vec<StepInfo> = graph.ids().map(|_| StepInfo::default()).collect();
        let mut order = vec![root];
        steps[root.index()].reached_once = true;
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
                    steps[group.index()].inner_hosts.extend(node.hosts.iter().copied());
                }
            }
            if !node.limits.concurrency.is_empty() {
                let anchor = graph
                    .lineage(step)
                    .find(|outer| steps[outer.index()].reached_once)
                    .unwrap_or(root);
                steps[anchor.index()].limited_steps.push(step);
            }
            for section in [Section::Steps, Section::OnFailure, Section::Always] {
                for (position, &child) in list(node, section).iter().enumerate() {
                    let own = &steps[step.index()];
                    steps[child.index()] = StepInfo {
                        position,
                        reached_once: own.reached_once
                            && section == Section::Steps
                            && node.foreach.is_none()
                            && node.retry.is_none(),
                        inside_limit: own.inside_limit || is_limited(node),
                        inside_lock: own.inside_lock || node.limits.lock,
                        inside_retry: own.inside_retry || node.retry.is_some(),
                        may_fail: own.may_fail,
                        ..StepInfo::default()
                    };
                    order.push(child);
                }
            }
        }
        Self { order, steps }
    }

    /// `in_group` says whether the host is a member of the step's group.
    pub fn role(&self, step: StepId, host: HostId, in_group: bool) -> HostRole {
        let info = &self[step];
        if info.members.as_ref().map_or(in_group, |members| members.contains(host)) {
            HostRole::Member
        } else if info.inner_hosts.contains(host) {
            HostRole::PassThrough
        } else {
            HostRole::Absent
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
        let mut hosts = root.inner_hosts.clone();
        hosts.extend(root.members.iter().flat_map(HostSet::iter));
        hosts
    }

    /// The cap without `-c`. It is large enough to fill every window in the plan.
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

impl Index<StepId> for GraphInfo {
    type Output = StepInfo;

    fn index(&self, step: StepId) -> &StepInfo {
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

/// The size of the smallest window without `per`.
pub(crate) fn plain_window(node: &Node) -> Option<usize> {
    let plain = node.limits.concurrency.iter().filter(|window| !window.per);
    plain.map(|window| window.max.of(node.hosts.len()).max(1)).min()
}

/// Whether `second` may be queued behind `first`. A queued step passes no gate, so `sendable_ahead` alone is not
/// trusted.
fn can_follow(graph: &Graph, first: StepId, second: StepId) -> bool {
    let is_task = |node: &Node| node.group.is_none() && node.foreach.is_none() && !node.own_targets;
    let node = &graph[second];
    node.sendable_ahead
        && is_task(&graph[first])
        && is_task(node)
        && !(node.decided || node.excluded || node.barrier || node.once || is_limited(node))
        && node.limits.splay.is_zero()
        && graph.needs(second).eq([(first, sortie_plan::Wait::PerHost)])
}
