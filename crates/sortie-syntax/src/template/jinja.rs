//! A compiled template or expression.

use std::fmt;
use std::sync::Arc;

use minijinja::{Captured, Environment, Error, Expression, Value};

use super::analysis::{Mode, PrintSite};
use super::errors::{self, Locator};
use super::globals::within;
use super::includes::{FileOptions, Includes};
use super::origin::TemplateSource;
use super::outline::OutlinePart;
use super::rules::{Kind, Rules};
use super::unit::Unit;
use super::{Dialect, Reference, Unnamed, ansible, environment};
use crate::{Diagnostic, Diagnostics, value};

/// No file has this name.
const NAME: &str = "";

pub(super) struct CompiledJinja {
    body: Executable,
    pub dialect: Dialect,
    newline: &'static str,
    pub locator: Locator,
    /// These include the references of included files.
    pub references: Vec<Reference>,
    pub unnamed: Unnamed,
    pub includes: Option<Arc<Includes>>,
    pub file: Option<std::path::PathBuf>,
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
    /// Compiles a string in a plan.
    pub fn compile(
        origin: TemplateSource,
        mode: Mode,
    ) -> Result<(Self, ScriptAnalysis), Diagnostics> {
        let rules = Rules::new(Dialect::Sortie, Kind::Inline);
        let mut unit = Unit::new(origin, mode, &rules)?;
        let script = ScriptAnalysis {
            sites: std::mem::take(&mut unit.found.sites),
            outlines: std::mem::take(&mut unit.found.outlines),
        };
        Ok((Self::of(unit, &rules, None)?, script))
    }

    /// With `files`, the files that it includes are read and checked too.
    pub fn text(
        origin: TemplateSource,
        rules: &Rules,
        files: Option<&FileOptions>,
    ) -> Result<Self, Diagnostics> {
        let mut unit = Unit::new(origin, Mode::Text, rules)?;
        let file = files.and_then(|files| files.file.clone());
        let files = files.filter(|_| !unit.found.includes.is_empty());
        let includes =
            files.map(|files| Includes::read(&mut unit.found, rules, files)).transpose()?;
        Ok(Self { file, ..Self::of(unit, rules, includes)? })
    }

    fn of(unit: Unit, rules: &Rules, includes: Option<Arc<Includes>>) -> Result<Self, Diagnostic> {
        let Unit { source, is_expression, locator, found } = unit;
        let shared = environment::shared(rules.dialect);
        let body = if is_expression {
            let expression = shared.compile_expression_owned(source.clone());
            expression.map(|expression| Executable::Expression(expression, source.into()))
        } else {
            let mut owner = Box::new(shared.clone());
            owner.set_syntax(rules.syntax.clone());
            if let Some(includes) = includes.clone() {
                owner.set_loader(move |name| includes.load(name));
            }
            owner.add_template_owned(NAME, source).map(|()| Executable::Template(owner))
        };
        Ok(Self {
            body: body.map_err(|error| locator.explain(&error, None))?,
            dialect: rules.dialect,
            newline: rules.newline,
            locator,
            references: found.references,
            unnamed: found.unnamed,
            includes,
            file: None,
        })
    }

    /// An expression's value, or a template's text.
    pub fn evaluate(&self, context: &Value) -> Result<Value, Diagnostic> {
        Ok(self.evaluate_in(None, context)?.unwrap_or_else(|| Value::from("")))
    }

    /// Like [`Self::evaluate`], but returns `None` if a template in Ansible's dialect prints nothing at all. Using
    /// the filters of an `other` environment requires compiling again.
    pub fn evaluate_in(
        &self,
        other: Option<&Environment>,
        context: &Value,
    ) -> Result<Option<Value>, Diagnostic> {
        let is_ansible = self.dialect == Dialect::Ansible;
        let evaluate = || {
            let root = if is_ansible { ansible::root(context) } else { context.clone() };
            let template = match (&self.body, other) {
                (Executable::Expression(expression, _), None) => {
                    return expression.eval(root).map(Some);
                }
                (Executable::Expression(_, source), Some(other)) => {
                    return other
                        .compile_expression_owned(source.to_string())?
                        .eval(root)
                        .map(Some);
                }
                (Executable::Template(owner), None) => owner.get_template(NAME)?,
                (Executable::Template(owner), Some(other)) => {
                    let source = owner.get_template(NAME)?.source().to_owned();
                    return other.render_str(&source, root).map(|text| Some(text.into()));
                }
            };
            if !is_ansible {
                return template.render(root).map(|text| Some(text.into()));
            }
            ansible::result(
                template.render_captured(root)?,
                self.locator.origin.text(),
                self.newline,
            )
        };
        value::watching(|| within(context, evaluate).map_err(|error| self.explain(&error, context)))
    }

    pub fn render(&self, context: &Value) -> Result<String, Diagnostic> {
        let result = self.evaluate(context)?;
        let print = || match self.dialect {
            Dialect::Sortie => value::print_exactly(&result),
            Dialect::Ansible => ansible::python::output(&result),
        };
        value::watching(|| within(context, print).map_err(|error| self.explain(&error, context)))
    }

    /// Renders a script, keeping the state that holds its values.
    pub fn capture(&self, context: &Value) -> Result<Captured<'_>, Diagnostic> {
        let owner = match &self.body {
            Executable::Template(owner) => owner,
            Executable::Expression(..) => environment::shared(self.dialect),
        };
        let capture = || owner.get_template(NAME)?.render_captured(context.clone());
        within(context, capture).map_err(|error| self.explain(&error, context))
    }

    fn explain(&self, error: &Error, context: &Value) -> Diagnostic {
        let error = errors::innermost(error);
        let context = (self.dialect == Dialect::Ansible).then_some(context);
        let file = error.name().zip(self.includes.as_ref()).and_then(|(name, all)| all.get(name));
        file.as_ref().map_or(&self.locator, |file| &file.unit.locator).explain(error, context)
    }
}

impl fmt::Debug for CompiledJinja {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("CompiledJinja").field(&self.locator.origin.whole()).finish()
    }
}
