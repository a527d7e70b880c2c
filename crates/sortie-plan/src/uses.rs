//! The templates of a step, each with its role, for the checks that treat all templates alike.

use std::fmt::Debug;

use sortie_inventory::VarReads;
use sortie_syntax::template::Dialect;
use sortie_syntax::{Data, Diagnostic, Expr, Reference, Script, Text, Value};

use crate::{Arg, FromValue, Optional};

/// What a value depends on. Each variant includes the variants before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dependence {
    Params,
    Inventory,
    Host,
    Task,
}

impl Dependence {
    /// `reads` must already have been followed through `vars`.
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
    /// It is evaluated once, before the run, and sees only params.
    Constant,
    /// `if`.
    Condition,
    /// `foreach`.
    Items,
    /// `per`, `busy` and `lock`, which apply to the step as a whole and so don't see its item.
    Slot,
    /// It is evaluated for each task.
    Body,
    /// It is evaluated for each task, but only if it is needed.
    OnDemand,
    /// `fail_if` and `changed_if`.
    ResultTest,
    /// A retry's `if` and `until`.
    Retry,
    /// It is evaluated after the plan's steps, for each of the plan's hosts.
    Output,
    /// It is evaluated after the run.
    Notify,
}

impl Role {
    /// Whether the template decides what its step does, and not only when and how often.
    pub fn decides_effect(self) -> bool {
        matches!(
            self,
            Self::Condition | Self::Items | Self::Body | Self::OnDemand | Self::ResultTest
        )
    }
}

/// One template of a step, with its role.
#[derive(Debug)]
pub(crate) struct Use {
    pub template: Box<dyn Template>,
    pub role: Role,
    /// What the template reads. After `resolve`, this includes what it reads through `vars`.
    pub reads: Vec<Reference>,
}

pub(crate) trait Template: Debug + Send + Sync {
    fn reads(&self) -> Vec<Reference>;

    /// Evaluates the template as a run would, and drops the value.
    fn try_out(&self, context: &Value) -> Result<(), Diagnostic>;

    /// Whether any text is a valid result.
    fn takes_any_text(&self) -> bool {
        false
    }

    /// Whether it is in Ansible's dialect.
    fn has_bare_names(&self) -> bool {
        false
    }
}

impl Template for Text {
    fn reads(&self) -> Vec<Reference> {
        self.references().to_vec()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.render(context).map(drop)
    }

    fn takes_any_text(&self) -> bool {
        true
    }

    fn has_bare_names(&self) -> bool {
        self.dialect() == Dialect::Ansible
    }
}

impl Template for Data {
    fn reads(&self) -> Vec<Reference> {
        self.references().to_vec()
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.evaluate(context).map(drop)
    }

    fn takes_any_text(&self) -> bool {
        true
    }
}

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
pub(crate) struct BooleanExpr(pub Expr);

impl Template for BooleanExpr {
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

/// The inventory variable of its own host that a reference reads, which may be [`VarReads::ALL`].
pub(crate) fn variable_of(reference: &Reference) -> Option<&str> {
    match &reference.path[..] {
        [root, field, name, ..] if root == "host" && field == "vars" => Some(name),
        [root, rest @ ..] if root == "host" && rest.iter().all(|field| field == "vars") => {
            Some(VarReads::ALL)
        }
        _ => None,
    }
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
