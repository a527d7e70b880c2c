//! The shape of a compiled plan: all that the scheduler needs, and no templates.

use std::sync::Arc;
use std::time::Duration;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use sortie_inventory::HostId;

/// A step's index. Steps are numbered as written, so a group comes before its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub u32);

impl StepId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Steps, and the needs between steps of one section of one group.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    dag: DiGraph<Node, Wait>,
}

/// How a step waits for one that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    PerHost,
    Barrier,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// This is `None` for the plan itself and for its `finally`.
    pub parent: Option<StepId>,
    /// The list of the parent that holds this step.
    pub section: Section,
    /// This is `None` for a step with an action. A plan that is included with its own inventory counts as an action.
    pub group: Option<Group>,
    /// The hosts that the step runs on, in inventory order. The list is the parent's unless `own_targets` is set.
    pub hosts: Arc<[HostId]>,
    pub own_targets: bool,
    /// The step has `barrier: true` or `batches`, so every host must arrive first, even if the step needs nothing.
    pub barrier: bool,
    /// One host runs the step, and the others share its result.
    pub once: bool,
    /// A step filter leaves the step out, so it is skipped on every host.
    pub excluded: bool,
    /// The step has an `if`, a `foreach` or a `per`, which the engine must evaluate.
    pub decided: bool,
    /// How many items may run at once, if the step has a `foreach`.
    pub foreach: Option<u32>,
    pub limits: Limits,
    pub retry: Option<Retry>,
    pub allow_failure: bool,
    /// The step may be queued on the host behind the step just above it, which is its only need.
    pub sendable_ahead: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Section {
    #[default]
    Steps,
    OnFailure,
    Always,
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub steps: Vec<StepId>,
    pub on_failure: Vec<StepId>,
    pub always: Vec<StepId>,
    /// The group has `creates`, `unless`, `only_if` or `marker`, or is an `on_change`. An action checks its own guards.
    pub guarded: bool,
    /// The group's success is recorded on the host.
    pub marker: bool,
    /// The group has outputs to evaluate once its steps have succeeded, also in a dry run. The engine sets this.
    pub outputs: bool,
    /// The limit for one attempt at the group's steps. An action's timeout is on its `Step`.
    pub timeout: Option<Duration>,
}

impl Node {
    /// The steps of all its lists, in order.
    pub fn children(&self) -> impl Iterator<Item = StepId> {
        let lists = self.group.iter().flat_map(|it| [&it.steps, &it.on_failure, &it.always]);
        lists.flatten().copied()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub concurrency: Vec<Window>,
    /// The last size repeats. The hosts of each key are split by themselves, if the engine gives keys.
    pub batches: Vec<Amount>,
    pub pause: Duration,
    pub busy: bool,
    pub lock: bool,
    pub patience: Duration,
    pub splay: Duration,
    /// This is always set on the plan, and on a step with its own targets.
    pub max_failures: Option<Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub max: Amount,
    /// Hosts are counted per key. The engine evaluates each host's key.
    pub per: bool,
}

/// A number of hosts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(u32),
    Percent(f64),
}

impl Amount {
    /// The count out of `total`, rounded down.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            // The small addition keeps 29% of 100 from rounding down to 28.
            Self::Percent(percent) => (total as f64 * percent / 100.0 + 1e-9) as usize,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// The number includes the first attempt.
    pub attempts: u32,
    pub delay: Duration,
    pub backoff: f64,
    pub max_delay: Option<Duration>,
    /// Up to this much is added to each delay, at random.
    pub jitter: Jitter,
    /// The retry has an `if` or an `until`.
    pub conditional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jitter {
    /// A share of the delay: `true` is 50%, and `false` none.
    Share(f64),
    Time(Duration),
}

impl Graph {
    /// The plan itself.
    pub const ROOT: StepId = StepId(0);

    pub fn add(&mut self, node: Node) -> StepId {
        StepId(self.dag.add_node(node).index() as u32)
    }

    /// Makes `step` wait for `needed`. The need must not exist yet.
    pub(crate) fn add_need(&mut self, step: StepId, needed: StepId, wait: Wait) {
        self.dag.add_edge(NodeIndex::new(needed.index()), NodeIndex::new(step.index()), wait);
    }

    pub fn len(&self) -> usize {
        self.dag.node_count()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn ids(&self) -> impl Iterator<Item = StepId> + use<> {
        (0..self.len() as u32).map(StepId)
    }

    /// The steps that `step` waits for.
    pub fn needs(&self, step: StepId) -> impl Iterator<Item = (StepId, Wait)> {
        self.dag
            .edges_directed(NodeIndex::new(step.index()), Direction::Incoming)
            .map(|edge| (StepId(edge.source().index() as u32), *edge.weight()))
    }

    /// The steps that wait for `step`.
    pub fn dependents(&self, step: StepId) -> impl Iterator<Item = (StepId, Wait)> {
        self.dag
            .edges_directed(NodeIndex::new(step.index()), Direction::Outgoing)
            .map(|edge| (StepId(edge.target().index() as u32), *edge.weight()))
    }

    /// Yields `step`, then its enclosing groups, innermost first.
    pub fn lineage(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |&step| self[step].parent)
    }

    /// Yields `step`, then every step inside it.
    pub fn inside(&self, step: StepId) -> impl Iterator<Item = StepId> {
        let mut pending = vec![step];
        std::iter::from_fn(move || {
            let step = pending.pop()?;
            let start = pending.len();
            pending.extend(self[step].children());
            pending[start..].reverse();
            Some(step)
        })
    }

    /// How many of the groups that enclose `step` have a `foreach`.
    pub fn enclosing_loops(&self, step: StepId) -> usize {
        self.lineage(step).skip(1).filter(|&group| self[group].foreach.is_some()).count()
    }

    /// Counts the enclosing loops and the step's own `foreach`. This many items identify one of its tasks on a host.
    pub fn loop_depth(&self, step: StepId) -> usize {
        self.enclosing_loops(step) + usize::from(self[step].foreach.is_some())
    }
}

impl std::ops::Index<StepId> for Graph {
    type Output = Node;

    fn index(&self, step: StepId) -> &Node {
        &self.dag[NodeIndex::new(step.index())]
    }
}

impl std::ops::IndexMut<StepId> for Graph {
    fn index_mut(&mut self, step: StepId) -> &mut Node {
        &mut self.dag[NodeIndex::new(step.index())]
    }
}

/// The index of one use of a plan file in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub u32);

impl ScopeId {
    /// The plan being run.
    pub const ROOT: ScopeId = ScopeId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}
