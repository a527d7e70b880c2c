use std::sync::Arc;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Reference;
use super::analysis::Mode;
use super::jinja::CompiledJinja;
use super::origin::TemplateSource;
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Span, value};

/// A bare expression, such as a step's `if`.
#[derive(Debug, Clone)]
pub struct Expr {
    span: Span,
    form: ExprForm,
}

#[derive(Debug, Clone)]
enum ExprForm {
    /// `true`, or another of YAML's words for a boolean.
    Constant(bool),
    Compiled(Arc<CompiledJinja>),
}

impl Expr {
    /// Compiles a scalar. One pair of `{{ }}` around the whole expression is allowed.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        let origin = TemplateSource::scalar(node, "an expression")?;
        let span = origin.whole();
        let form = match value::parse_bool(origin.text().trim()) {
            Some(flag) => ExprForm::Constant(flag),
            None => ExprForm::Compiled(Arc::new(CompiledJinja::compile(origin, Mode::Bare)?.0)),
        };
        Ok(Self { span, form })
    }

    pub fn evaluate(&self, context: &Value) -> Result<Value, Diagnostic> {
        match &self.form {
            ExprForm::Constant(flag) => Ok(Value::from(*flag)),
            ExprForm::Compiled(jinja) => jinja.evaluate(context),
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
            ExprForm::Constant(true) => "true",
            ExprForm::Constant(false) => "false",
            ExprForm::Compiled(jinja) => jinja.locator.origin.text(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.form {
            ExprForm::Constant(_) => &[],
            ExprForm::Compiled(jinja) => &jinja.references,
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }
}
