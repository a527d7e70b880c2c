use std::sync::Arc;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Reference;
use super::analysis::Mode;
use super::origin::Origin;
use super::program::Program;
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Span, value};

/// A bare expression, such as a step's `if`.
#[derive(Debug, Clone)]
pub struct Expr {
    span: Span,
    form: Form,
}

#[derive(Debug, Clone)]
enum Form {
    /// `true`, or another of YAML's words for a boolean.
    Constant(bool),
    Compiled(Arc<Program>),
}

impl Expr {
    /// Compiles a scalar. One pair of `{{ }}` around all of it is allowed.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        let origin = Origin::scalar(node, "an expression")?;
        let span = origin.whole();
        let form = match value::parse_bool(origin.text().trim()) {
            Some(flag) => Form::Constant(flag),
            None => Form::Compiled(Arc::new(Program::compile(origin, Mode::Bare)?.0)),
        };
        Ok(Self { span, form })
    }

    pub fn evaluate(&self, context: &Value) -> Result<Value, Diagnostic> {
        match &self.form {
            Form::Constant(flag) => Ok(Value::from(*flag)),
            Form::Compiled(program) => program.evaluate(context),
        }
    }

    /// Evaluates a condition, which must give a boolean.
    pub fn holds(&self, context: &Value) -> Result<bool, Diagnostic> {
        let result = self.evaluate(context)?;
        let help = match result.kind() {
            ValueKind::Bool => return Ok(result.is_true()),
            ValueKind::String => "compare it (`x != ''`), or read `yes` and `no` with `x | bool`",
            ValueKind::Number => "compare it: `x != 0`",
            ValueKind::None => "ask for that: `x is not none`",
            _ => "ask whether it has anything in it: `x | length > 0`",
        };
        let kind = value::kind_name(&result);
        Err(Diagnostic::error(
            "template::not_boolean",
            format!("a condition must be true or false, not {kind}"),
        )
        .at(&self.span, format!("this gives {kind}"))
        .help(help))
    }

    /// The expression as it was written.
    pub fn source(&self) -> &str {
        match &self.form {
            Form::Constant(true) => "true",
            Form::Constant(false) => "false",
            Form::Compiled(program) => program.locator.origin.text(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.form {
            Form::Constant(_) => &[],
            Form::Compiled(program) => &program.references,
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }
}
