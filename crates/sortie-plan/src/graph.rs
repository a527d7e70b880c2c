//! The shape of a compiled plan: all that the scheduler needs, and no templates.

use std::sync::Arc;
use std::time::Duration;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use sortie_inventory::HostId;

/// A step's index. Steps are numbered as written, a group before what it holds.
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
    /// None for the plan itself and for its `finally`.
    pub parent: Option<StepId>,
    /// The list of the parent that holds this step.
    pub section: Section,
    /// None for a step with an action. A plan that is included with its own inventory counts as an action.
    pub group: Option<Group>,
    /// The hosts that it runs on, in inventory order. Shared with the parent unless `own_targets`.
    pub hosts: Arc<[HostId]>,
    pub own_targets: bool,
    /// `barrier: true` or `batches`: every host must arrive first, even where the step needs nothing.
    pub barrier: bool,
    /// Left out by a step filter: skipped on every host.
    pub excluded: bool,
    /// It has an `if`, a `foreach` or a `per` limit, which the engine must evaluate.
    pub decided: bool,
    /// With `foreach`: how many items may run at once.
    pub foreach: Option<u32>,
    pub limits: Limits,
    pub retry: Option<Retry>,
    pub allow_failure: bool,
    /// It may be queued on the host behind the step just above it, which is all that it needs.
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
    /// It has `creates`, `unless`, `only_if` or `marker`. An action checks its own guards.
    pub guarded: bool,
    pub marker: bool,
    /// It has outputs to evaluate once its steps have succeeded, also in a dry run. The engine sets this.
    pub outputs: bool,
    /// For one attempt at the group's steps. An action keeps its own time.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub concurrency: Vec<Window>,
    /// The last size repeats.
    pub batches: Vec<Amount>,
    pub pause: Duration,
    pub busy: bool,
    pub lock: bool,
    pub patience: Duration,
    pub splay: Duration,
    /// Always set on the plan and on a step with its own targets.
    pub max_failures: Option<Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub max: Amount,
    /// It counts per key; the engine evaluates each host's key.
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
            // The nudge keeps 29% of 100 from rounding down to 28.
            Self::Percent(percent) => (total as f64 * percent / 100.0 + 1e-9) as usize,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// Counts the first.
    pub attempts: u32,
    pub delay: Duration,
    pub backoff: f64,
    pub max_delay: Option<Duration>,
    /// Up to this much is added to each delay, at random.
    pub jitter: Jitter,
    /// It has an `if` or an `until`.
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

    /// Makes `step` wait for `needed`, which it must not do yet.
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

    /// `step`, then the groups round it, innermost first.
    pub fn lineage(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |&step| self[step].parent)
    }

    /// How many of the groups round `step` have a `foreach`.
    pub fn loops_round(&self, step: StepId) -> usize {
        self.lineage(step).skip(1).filter(|&group| self[group].foreach.is_some()).count()
    }

    /// The same with its own `foreach`: how many items it takes to name one run of it.
    pub fn loop_depth(&self, step: StepId) -> usize {
        self.loops_round(step) + usize::from(self[step].foreach.is_some())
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
