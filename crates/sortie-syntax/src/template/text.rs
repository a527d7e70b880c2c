use std::path::PathBuf;
use std::sync::Arc;

use minijinja::Value;

use super::jinja::CompiledJinja;
use super::origin::TemplateSource;
use super::rules::{Kind, Rules};
use super::{BareNames, Dialect, FileOptions, Reference, Unnamed, ansible, gaps};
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
        Self::compile(TemplateSource::scalar(node, "text")?, Dialect::Sortie, Kind::Inline, None)
    }

    /// Compiles the value of an inventory variable.
    pub fn variable(node: &Node) -> Result<Self, Diagnostics> {
        Self::compile(TemplateSource::scalar(node, "text")?, Dialect::Ansible, Kind::Variable, None)
    }

    /// Compiles a scalar that stands for a template file.
    pub fn content(node: &Node, options: &FileOptions) -> Result<Self, Diagnostics> {
        Self::compile(
            TemplateSource::scalar(node, "text")?,
            options.dialect,
            Kind::File,
            Some(options),
        )
    }

    /// Compiles a whole file as a template.
    pub fn file(source: Arc<Source>, options: &FileOptions) -> Result<Self, Diagnostics> {
        if options.dialect == Dialect::Sortie {
            ansible::refuse_header(&source)?;
        }
        Self::compile(TemplateSource::File(source), options.dialect, Kind::File, Some(options))
    }

    /// Text that is never rendered, whatever it holds.
    pub fn literal(text: impl AsRef<str>, span: Span) -> Self {
        Self { span, form: TextForm::Literal(text.as_ref().into()) }
    }

    fn compile(
        mut origin: TemplateSource,
        dialect: Dialect,
        kind: Kind,
        files: Option<&FileOptions>,
    ) -> Result<Self, Diagnostics> {
        let (span, mut rules) = (origin.whole(), Rules::new(dialect, kind));
        if origin.is_literal() && !(rules.is_ansible() && ansible::is_template_anyway(&origin)) {
            return Ok(Self::literal(origin.text(), span));
        }
        if rules.is_ansible() {
            if let TemplateSource::File(source) = &mut origin {
                *source = ansible::normalised(source);
            }
            ansible::read_header(&origin, &mut rules)?;
        }
        Ok(Self {
            span,
            form: TextForm::Template(Arc::new(CompiledJinja::text(origin, &rules, files)?)),
        })
    }

    fn jinja(&self) -> Option<&CompiledJinja> {
        match &self.form {
            TextForm::Literal(_) => None,
            TextForm::Template(jinja) => Some(jinja),
        }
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
        let text = jinja.render(&self.own_context(context)?)?;
        let is_none = text == "null"
            && jinja.dialect == Dialect::Sortie
            && jinja.evaluate(context)?.is_none();
        Ok((!is_none).then_some(text))
    }

    /// The context in which this text's names are looked up, given that of its step.
    pub fn own_context(&self, step: &Value) -> Result<Value, Diagnostic> {
        match self.jinja().filter(|jinja| jinja.dialect == Dialect::Ansible) {
            Some(jinja) => BareNames::of(step, jinja.file.as_deref()),
            None => Ok(step.clone()),
        }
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
        Ok(self.evaluate_unless_silent(context)?.unwrap_or_else(|| Value::from("")))
    }

    /// Returns `None` if a template in Ansible's dialect prints nothing at all, which Ansible takes as none.
    pub fn evaluate_unless_silent(&self, context: &Value) -> Result<Option<Value>, Diagnostic> {
        match &self.form {
            TextForm::Literal(text) => Ok(Some(Value::from(text.clone()))),
            TextForm::Template(jinja) => jinja.evaluate_in(gaps::marking(jinja.dialect), context),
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
            TextForm::Template(jinja) => match &jinja.locator.origin {
                TemplateSource::File(_) => self.span.source.text(),
                scalar => scalar.text(),
            },
        }
    }

    pub fn references(&self) -> &[Reference] {
        self.jinja().map_or(&[], |jinja| &jinja.references)
    }

    pub fn unnamed(&self) -> Unnamed {
        self.jinja().map(|jinja| jinja.unnamed).unwrap_or_default()
    }

    /// Text that holds no template has the default dialect.
    pub fn dialect(&self) -> Dialect {
        self.jinja().map(|jinja| jinja.dialect).unwrap_or_default()
    }

    pub fn has_includes(&self) -> bool {
        self.jinja().is_some_and(|jinja| jinja.includes.is_some())
    }

    /// The files that it has included so far. Those with constant names are read when it is compiled.
    pub fn included(&self) -> Vec<(PathBuf, Arc<Source>)> {
        self.jinja().and_then(|jinja| Some(jinja.includes.as_ref()?.sources())).unwrap_or_default()
    }

    pub fn span(&self) -> &Span {
        &self.span
    }
}
