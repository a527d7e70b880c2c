//! The templates of a step, each with its role, for the checks that treat all templates alike.

use std::fmt::Debug;

use sortie_syntax::{Data, Diagnostic, Expr, Reference, Script, Text, Value};

use crate::{Arg, FromValue, Optional};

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

/// Lets a template give none when it is tried before the run.
#[derive(Debug)]
pub(crate) struct MayBeNone<T>(pub T);

impl<T: Template + Optional> Template for MayBeNone<T> {
    fn reads(&self) -> Vec<Reference> {
        self.0.reads()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.0.if_set(context).map(drop)
    }

    fn takes_any_text(&self) -> bool {
        self.0.takes_any_text()
    }
}
