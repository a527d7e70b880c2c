//! A file's steps as they are written, before params and hosts are known.

use std::cmp::Reverse;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use sortie_syntax::yaml::Node;
use sortie_syntax::{Data, Diagnostic, Expr, Reference, Script, Span, Text, Value};

use crate::arg::{Count, Factor, Period, Share};
use crate::{Action, Amount, Arg, FromValue, Jitter, Plan, Section, Step, Wait};

/// A step, a group, the plan or its `finally`. Steps refer to each other by their index in the file.
#[derive(Debug)]
pub(crate) struct Written {
    /// Lacks what params and the including plan decide.
    pub step: Step,
    pub node: Node,
    pub parent: Option<usize>,
    pub section: Section,
    /// Of all sections, in order.
    pub children: Vec<usize>,
    pub include: Option<Include>,
    /// Its action had an error, so nothing more is said about it.
    pub broken: bool,
    pub named_needs: Option<Vec<Node>>,
    pub targets: Option<Arg<Vec<String>>>,
    pub barrier: bool,
    pub parallel: Option<Arg<Count>>,
    pub limits: WrittenLimits,
    pub retry: Option<WrittenRetry>,
    pub timeout: Option<Arg<Period>>,
    pub idempotent: Option<bool>,
    pub uses: Vec<Use>,
    pub order: Order,
}

impl Written {
    /// A group with no keys. Boxed, since one is on the stack for each level of nesting.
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

    /// The plan that it includes, in place or on other hosts.
    pub fn included(&self) -> Option<&Plan> {
        match &self.step.action {
            Action::PlanOn { plan, .. } => Some(plan),
            _ => Some(&self.include.as_ref()?.plan),
        }
    }

    /// Every host must arrive before any starts it.
    pub fn gathers_hosts(&self) -> bool {
        self.barrier || self.limits.batches.is_some()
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
    /// Leaves one need for each step, in which a barrier wins.
    pub fn merge_needs(&mut self) {
        self.needs.sort_unstable_by_key(|&(needed, wait)| (needed, Reverse(wait)));
        self.needs.dedup_by_key(|&mut (needed, _)| needed);
    }
}

#[derive(Debug)]
pub(crate) struct Include {
    pub plan: Arc<Plan>,
    pub with: IndexMap<String, Data>,
    /// The names in `with` that read only params, also through `vars`. Filled in by `resolve`.
    pub constant: Vec<String>,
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
    /// It is written as a bare number of attempts.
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

#[derive(Debug)]
pub(crate) struct Var {
    pub data: Data,
    pub node: Node,
    pub dependence: Dependence,
    pub reads_params: bool,
}

/// What a value depends on. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dependence {
    Params,
    Inventory,
    Host,
    Task,
}

impl Dependence {
    /// Of what is read, where `vars` have been followed to what they read.
    pub fn of(reads: &[Reference]) -> Dependence {
        let of_one = |reference| match path_of(reference)[..] {
            ["params", ..] | ["vars", _, ..] => Dependence::Params,
            ["hosts", ..] => Dependence::Inventory,
            ["host", ..] => Dependence::Host,
            _ => Dependence::Task,
        };
        reads.iter().map(of_one).max().unwrap_or(Dependence::Params)
    }
}

/// When a template is evaluated, which decides the names that it sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Once, before the run, over params alone.
    Constant,
    /// `if`.
    Condition,
    /// `foreach`.
    Items,
    /// `per`, `busy` and `lock`: for the step as a whole, so without its item.
    Slot,
    /// For each task.
    Body,
    /// For each task, and perhaps never.
    OnDemand,
    /// `fail_if` and `changed_if`.
    Verdict,
    /// A retry's `if` and `until`.
    Retry,
    /// After the plan's steps, on each of its hosts.
    Output,
    /// After the run.
    Notify,
}

/// One template where it stands, for the checks that treat all templates alike.
#[derive(Debug)]
pub(crate) struct Use {
    pub template: Box<dyn Template>,
    pub role: Role,
    /// What it reads; after `resolve`, also what it reads through `vars`.
    pub reads: Vec<Reference>,
}

pub(crate) trait Template: Debug + Send + Sync {
    fn reads(&self) -> Vec<Reference>;

    /// Evaluates it as a run would, and drops the value.
    fn try_out(&self, context: &Value) -> Result<(), Diagnostic>;

    /// Whether any text will do as its result.
    fn takes_any_text(&self) -> bool {
        false
    }
}

macro_rules! any_text_template {
    ($type:ty, $evaluate:ident) => {
        impl Template for $type {
            fn reads(&self) -> Vec<Reference> {
                self.references().to_vec()
            }

            fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
                self.$evaluate(context).map(drop)
            }

            fn takes_any_text(&self) -> bool {
                true
            }
        }
    };
}

any_text_template!(Text, render);
any_text_template!(Data, evaluate);

impl Template for Script {
    fn reads(&self) -> Vec<Reference> {
        self.references().to_vec()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        crate::required_script(self, context).map(drop)
    }

    fn takes_any_text(&self) -> bool {
        true
    }
}

impl Template for Expr {
    fn reads(&self) -> Vec<Reference> {
        self.references().to_vec()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.evaluate(context).map(drop)
    }
}

/// An expression that must give a boolean.
#[derive(Debug)]
pub(crate) struct Test(pub Expr);

impl Template for Test {
    fn reads(&self) -> Vec<Reference> {
        self.0.reads()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.0.holds(context).map(drop)
    }
}

impl<T: FromValue> Template for Arg<T> {
    fn reads(&self) -> Vec<Reference> {
        self.data.reads()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.get(context).map(drop)
    }
}

/// A reference's path, for matching against slice patterns.
pub(crate) fn path_of(reference: &Reference) -> Vec<&str> {
    reference.path.iter().map(String::as_str).collect()
}

/// The name that a reference begins with.
pub(crate) fn root_of(reference: &Reference) -> &str {
    reference.path.first().map_or("", String::as_str)
}
