//! A compiled template or expression.

use std::fmt;
use std::ops::Range;

use minijinja::{Captured, Environment, Error, Expression, Value, machinery};

use super::analysis::{self, Analysis, Mode, PrintSite};
use super::errors::{self, Locator};
use super::globals::within;
use super::origin::TemplateSource;
use super::outline::OutlinePart;
use super::tags::Tags;
use super::{Reference, environment, hooks};
use crate::{Diagnostic, Diagnostics, value};

const NAME: &str = "template";

pub(super) struct CompiledJinja {
    body: Executable,
    pub locator: Locator,
    pub references: Vec<Reference>,
}

enum Executable {
    /// An expression, with the source that it was compiled from.
    Expression(Expression<'static, 'static>, Box<str>),
    /// In minijinja, a template is owned by an environment.
    Template(Box<Environment<'static>>),
}

/// What the analysis found out about a script.
pub(super) struct ScriptAnalysis {
    pub sites: Vec<PrintSite>,
    pub outlines: Vec<Vec<OutlinePart>>,
}

impl CompiledJinja {
    pub fn compile(
        origin: TemplateSource,
        mode: Mode,
    ) -> Result<(Self, ScriptAnalysis), Diagnostics> {
        let text = origin.text();
        let is_bare = mode == Mode::Bare && !text.trim_start().starts_with("{{");
        let tags = Tags::read(text, is_bare)
            .map_err(|error| errors::syntax(&error, &origin, None, mode))?;
        let syntax_error = |error: &Error| errors::syntax(error, &origin, Some(&tags), mode);
        let expression = match mode {
            Mode::Text => tags.only_expression().map(|tag| tag.inner.clone()),
            Mode::Bare => {
                Some(tags.only_expression_trimmed().map_or(0..text.len(), |tag| tag.inner.clone()))
            }
            Mode::Script => None,
        };
        let analysis = analyse(&origin, &tags, mode, expression.clone());
        let ran_out = |error: &Error| value::describe(error).contains("end of input");
        if let Some(error) = &tags.unreadable
            && analysis.as_ref().err().is_none_or(ran_out)
        {
            return Err(syntax_error(error).into());
        }
        let Analysis { references, reference_ranges, errors, mut rewrite, sites, outlines } =
            analysis.map_err(|error| syntax_error(&error))?;
        if !errors.is_empty() {
            let mut diagnostics = Diagnostics::default();
            diagnostics.extend(errors);
            return Err(diagnostics);
        }

        let source = tags.unmask(text, &mut rewrite);
        if let Some(range) = &expression {
            rewrite.insert_first(range.start, "(");
            rewrite.insert(range.end, format!(")|{}", hooks::RESULT));
        }
        let (source, offsets) = rewrite.apply(&source, expression.clone().unwrap_or(0..text.len()));
        let locator = Locator { origin, tags, offsets, reference_ranges };
        let body = Executable::compile(source, expression.is_some())
            .map_err(|error| locator.explain(&error, &references))?;
        Ok((Self { body, locator, references }, ScriptAnalysis { sites, outlines }))
    }

    /// An expression's value, or a template's text.
    pub fn evaluate(&self, context: &Value) -> Result<Value, Diagnostic> {
        match &self.body {
            Executable::Expression(expression, _) => {
                within(context, || expression.eval(context.clone()))
                    .map_err(|error| self.explain(&error))
            }
            Executable::Template(_) => self.render(context).map(Value::from),
        }
    }

    /// Evaluates with another environment's filters, which requires compiling again.
    pub fn evaluate_in(&self, other: &Environment, context: &Value) -> Result<Value, Diagnostic> {
        let evaluate = || match &self.body {
            Executable::Expression(_, source) => {
                other.compile_expression_owned(source.to_string())?.eval(context.clone())
            }
            Executable::Template(owner) => other
                .render_str(owner.get_template(NAME)?.source(), context.clone())
                .map(Value::from),
        };
        within(context, evaluate).map_err(|error| self.explain(&error))
    }

    pub fn render(&self, context: &Value) -> Result<String, Diagnostic> {
        let render = || match &self.body {
            Executable::Expression(expression, _) => {
                value::print_exactly(&expression.eval(context.clone())?)
            }
            Executable::Template(owner) => owner.get_template(NAME)?.render(context.clone()),
        };
        within(context, render).map_err(|error| self.explain(&error))
    }

    /// Renders a script, keeping the state that holds its values.
    pub fn capture(&self, context: &Value) -> Result<Captured<'_>, Diagnostic> {
        let owner = match &self.body {
            Executable::Template(owner) => owner,
            Executable::Expression(..) => environment::shared(),
        };
        let capture = || owner.get_template(NAME)?.render_captured(context.clone());
        within(context, capture).map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &Error) -> Diagnostic {
        self.locator.explain(error, &self.references)
    }
}

fn analyse(
    origin: &TemplateSource,
    tags: &Tags,
    mode: Mode,
    expression: Option<Range<usize>>,
) -> Result<Analysis, Error> {
    let Some(range) = expression else {
        let tree = machinery::parse(&tags.masked, NAME, environment::syntax())?;
        return Ok(analysis::template(&tree, origin, tags, mode));
    };
    let padded = " ".repeat(range.start) + &origin.text()[range];
    Ok(analysis::expression(&machinery::parse_expr(&padded)?, origin, tags, mode))
}

impl Executable {
    fn compile(source: String, is_expression: bool) -> Result<Self, Error> {
        if is_expression {
            let expression = environment::shared().compile_expression_owned(source.clone())?;
            return Ok(Self::Expression(expression, source.into()));
        }
        let mut owner = Box::new(environment::shared().clone());
        owner.add_template_owned(NAME, source)?;
        Ok(Self::Template(owner))
    }
}

impl fmt::Debug for CompiledJinja {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.locator.origin.text().fmt(formatter)
    }
}
