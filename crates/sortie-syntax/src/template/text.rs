use std::sync::Arc;

use minijinja::Value;

use super::analysis::Mode;
use super::jinja::CompiledJinja;
use super::origin::TemplateSource;
use super::{Reference, gaps};
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Source, Span};

/// A string that may hold templates.
#[derive(Debug, Clone)]
pub struct Text {
    span: Span,
    form: TextForm,
}

#[derive(Debug, Clone)]
enum TextForm {
    Literal(Arc<str>),
    Template(Arc<CompiledJinja>),
}

impl Text {
    /// Compiles a scalar. A scalar tagged `!raw` is literal.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        Self::compile(TemplateSource::scalar(node, "text")?)
    }

    /// Compiles a whole file as a template.
    pub fn file(source: Arc<Source>) -> Result<Self, Diagnostics> {
        Self::compile(TemplateSource::File(source))
    }

    /// Text that is never rendered, whatever it holds.
    pub fn literal(text: impl AsRef<str>, span: Span) -> Self {
        Self { span, form: TextForm::Literal(text.as_ref().into()) }
    }

    fn compile(origin: TemplateSource) -> Result<Self, Diagnostics> {
        let span = origin.whole();
        if origin.is_literal() {
            return Ok(Self::literal(origin.text(), span));
        }
        let (jinja, _) = CompiledJinja::compile(origin, Mode::Text)?;
        Ok(Self { span, form: TextForm::Template(Arc::new(jinja)) })
    }

    /// Fails if the text is exactly one `{{ }}` whose value is none.
    pub fn render(&self, context: &Value) -> Result<String, Diagnostic> {
        self.render_unless_none(context)?.ok_or_else(|| Self::none_error(&self.span))
    }

    /// Returns `None` if the text is exactly one `{{ }}` whose value is none.
    pub fn render_unless_none(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        let jinja = match &self.form {
            TextForm::Literal(text) => return Ok(Some(text.to_string())),
            TextForm::Template(jinja) => jinja,
        };
        let text = jinja.render(context)?;
        let is_none = text == "null" && jinja.evaluate(context)?.is_none();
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
            TextForm::Literal(text) => Ok(Value::from(text.clone())),
            TextForm::Template(jinja) => match gaps::marking() {
                Some(environment) => jinja.evaluate_in(environment, context),
                None => jinja.evaluate(context),
            },
        }
    }

    /// The text, if it holds no template.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.form {
            TextForm::Literal(text) => Some(text),
            TextForm::Template(_) => None,
        }
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        match &self.form {
            TextForm::Literal(text) => text,
            TextForm::Template(jinja) => jinja.locator.origin.text(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.form {
            TextForm::Literal(_) => &[],
            TextForm::Template(jinja) => &jinja.references,
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }
}
