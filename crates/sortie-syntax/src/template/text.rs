use std::sync::Arc;

use minijinja::Value;

use super::analysis::Mode;
use super::origin::Origin;
use super::program::Program;
use super::{Reference, gaps};
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Source, Span};

/// A string that may hold templates.
#[derive(Debug, Clone)]
pub struct Text {
    span: Span,
    form: Form,
}

#[derive(Debug, Clone)]
enum Form {
    Literal(Arc<str>),
    Template(Arc<Program>),
}

impl Text {
    /// Compiles a scalar. One tagged `!raw` is literal.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        Self::compile(Origin::scalar(node, "text")?)
    }

    /// Compiles a whole file as a template.
    pub fn file(source: Arc<Source>) -> Result<Self, Diagnostics> {
        Self::compile(Origin::File(source))
    }

    /// Text that is never rendered, whatever it holds.
    pub fn literal(text: impl AsRef<str>, span: Span) -> Self {
        Self { span, form: Form::Literal(text.as_ref().into()) }
    }

    fn compile(origin: Origin) -> Result<Self, Diagnostics> {
        let span = origin.whole();
        if origin.is_literal() {
            return Ok(Self::literal(origin.text(), span));
        }
        let (program, _) = Program::compile(origin, Mode::Text)?;
        Ok(Self { span, form: Form::Template(Arc::new(program)) })
    }

    /// Text that is exactly one `{{ }}` must not give none.
    pub fn render(&self, context: &Value) -> Result<String, Diagnostic> {
        self.render_unless_none(context)?.ok_or_else(|| Self::none_error(&self.span))
    }

    /// None if the text is exactly one `{{ }}`, and that gives none.
    pub fn render_unless_none(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        let program = match &self.form {
            Form::Literal(text) => return Ok(Some(text.to_string())),
            Form::Template(program) => program,
        };
        let text = program.render(context)?;
        let is_none = text == "null" && program.evaluate(context)?.is_none();
        Ok((!is_none).then_some(text))
    }

    /// The error for a required value that is none.
    pub fn none_error(span: &Span) -> Diagnostic {
        Diagnostic::error("template::none", "this value is required, and it is none")
            .at(span, "")
            .help("give it a value, or skip the step with an `if`")
    }

    /// Like [`render`](Self::render), but text that is exactly one `{{ }}` keeps its type. A lazy
    /// map in the result stays lazy; see [`value::resolve`](crate::value::resolve).
    pub fn evaluate(&self, context: &Value) -> Result<Value, Diagnostic> {
        match &self.form {
            Form::Literal(text) => Ok(Value::from(text.clone())),
            Form::Template(program) => match gaps::marking() {
                Some(environment) => program.evaluate_in(environment, context),
                None => program.evaluate(context),
            },
        }
    }

    /// The text, if it holds no template.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.form {
            Form::Literal(text) => Some(text),
            Form::Template(_) => None,
        }
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        match &self.form {
            Form::Literal(text) => text,
            Form::Template(program) => program.locator.origin.text(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.form {
            Form::Literal(_) => &[],
            Form::Template(program) => &program.references,
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }
}
