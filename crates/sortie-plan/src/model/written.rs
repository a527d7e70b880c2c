//! A file's steps as they are written, before params and hosts are known.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use sortie_syntax::yaml::Node;
use sortie_syntax::{Data, Reference, Script, Span, Text};

use crate::arg::{Count, Factor, Period, Share};
use crate::uses::Use;
use crate::{Action, Amount, Arg, Jitter, Plan, Section, Step, Wait};

/// A step, a group, the plan or its `finally`. Steps refer to each other by their index in the file.
#[derive(Debug)]
pub(crate) struct Written {
    /// The step, without what params and the including plan decide.
    pub step: Step,
    pub node: Node,
    pub parent: Option<usize>,
    pub section: Section,
    /// The steps of all its sections, in order.
    pub children: Vec<usize>,
    pub include: Option<Include>,
    /// The step's action had an error, so no further errors are reported for it.
    pub broken: bool,
    pub named_needs: Option<Vec<Node>>,
    pub targets: Option<Arg<Vec<String>>>,
    pub barrier: bool,
    pub once: bool,
    pub parallel: Option<Arg<Count>>,
    pub limits: WrittenLimits,
    pub retry: Option<WrittenRetry>,
    pub timeout: Option<Arg<Period>>,
    pub idempotent: Option<bool>,
    pub uses: Vec<Use>,
    pub order: Order,
}

impl Written {
    /// A group with no keys. It is boxed, since each level of nesting keeps one on the stack.
    pub fn new(node: &Node, span: Span, folder: &Arc<Path>) -> Box<Written> {
        Box::new(Written {
            step: Step::bare(span, Arc::clone(folder)),
            node: node.clone(),
            parent: None,
            section: Section::Steps,
            children: Vec::new(),
            include: None,
            broken: false,
            named_needs: None,
            targets: None,
            barrier: false,
            once: false,
            parallel: None,
            limits: WrittenLimits::default(),
            retry: None,
            timeout: None,
            idempotent: None,
            uses: Vec::new(),
            order: Order::default(),
        })
    }

    /// Where `key` is written on this step.
    pub fn key_span(&self, key: &str) -> Option<&Span> {
        let mut keys = self.node.as_map()?.iter().map(|(name, _)| name);
        keys.find(|name| name.as_str() == Some(key)).map(|name| &name.span)
    }

    /// The plan that the step includes, in place or on other hosts.
    pub fn included(&self) -> Option<&Plan> {
        match &self.step.action {
            Action::PlanWithInventory { plan, .. } => Some(plan),
            _ => Some(&self.include.as_ref()?.plan),
        }
    }

    /// Whether every host must arrive before any host starts the step.
    pub fn gathers_hosts(&self) -> bool {
        self.barrier || self.has_batches()
    }

    pub fn has_batches(&self) -> bool {
        self.limits.batches.is_some() || self.step.batch_per.is_some()
    }
}

/// A step's place among the others, filled in by `resolve`.
#[derive(Debug, Default)]
pub(crate) struct Order {
    pub needs: Vec<(usize, Wait)>,
    /// No other step of its list can run at the same time on one host.
    pub alone: bool,
}

impl Order {
    /// Leaves one need for each needed step. A barrier takes precedence.
    pub fn merge_needs(&mut self) {
        self.needs.sort_unstable_by_key(|&(needed, wait)| (needed, Reverse(wait)));
        self.needs.dedup_by_key(|&mut (needed, _)| needed);
    }
}

#[derive(Debug)]
pub(crate) struct Include {
    pub plan: Arc<Plan>,
    pub with: IndexMap<String, Data>,
    /// The names in `with` that read only params, directly or through `vars`. `resolve` fills this in.
    pub constant: Vec<String>,
    /// What each value of `with` reads, with the keys of vars. `resolve` fills this in.
    pub reads: IndexMap<String, Vec<Reference>>,
}

#[derive(Debug, Default)]
pub(crate) struct WrittenLimits {
    pub concurrency: Vec<WrittenWindow>,
    pub batches: Option<Arg<Vec<Share>>>,
    pub pause: Option<Arg<Duration>>,
    pub patience: Option<Arg<Duration>>,
    pub splay: Option<Arg<Duration>>,
    pub max_failures: Option<Arg<Amount>>,
    pub allow_failure: Option<Arg<bool>>,
}

#[derive(Debug)]
pub(crate) struct WrittenWindow {
    pub max: Arg<Share>,
    pub per: bool,
}

#[derive(Debug, Default)]
pub(crate) struct WrittenRetry {
    /// The retry is written as a bare number of attempts.
    pub is_short: bool,
    pub attempts: Option<Arg<Count>>,
    pub delay: Option<Arg<Duration>>,
    pub backoff: Option<Arg<Factor>>,
    pub max_delay: Option<Arg<Duration>>,
    pub jitter: Option<Arg<Jitter>>,
}

#[derive(Debug)]
pub(crate) enum WrittenSecret {
    Env(Text),
    File(Text),
    Command(Script),
    Age(Text),
}
