use std::sync::Arc;

use minijinja::Value;

use super::analysis::Mode;
use super::hooks::{self, Piece};
use super::origin::Origin;
use super::program::{Program, ScriptShape};
use super::{Reference, outline};
use crate::shell::{self, HOLE, Quoting, Refusal};
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Span};

/// A shell script that may hold templates. Each value is quoted to suit the place where it stands.
#[derive(Debug, Clone)]
pub struct Script(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    span: Span,
    form: Form,
    values: Vec<ScriptValue>,
}

#[derive(Debug)]
enum Form {
    Literal(String),
    Template(Box<Program>),
}

/// One `{{ }}` of a script that is quoted, so not one with `| raw`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ScriptValue {
    pub span: Span,
    /// What it reads, also by way of `set` and `for`.
    pub references: Vec<Reference>,
    /// It is in a program's argument, where `ps` shows it. Builtins such as `printf`, assignments
    /// and here-documents don't count.
    pub argument: bool,
}

impl Script {
    /// Compiles a scalar. One tagged `!raw` is literal.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        let origin = Origin::scalar(node, "a script")?;
        let span = origin.whole();
        if let Some(offset) = origin.text().find(HOLE) {
            return Err(Refusal::Nul.diagnostic(&origin.span(offset..offset + 1)).into());
        }
        if origin.is_literal() {
            return Ok(Self::literal(origin.text(), span));
        }
        let (program, shape) = Program::compile(origin, Mode::Script)?;
        let values = survey(&program, &shape)?;
        Ok(Self(Arc::new(Compiled { span, form: Form::Template(Box::new(program)), values })))
    }

    /// A script that is never rendered, whatever it holds.
    pub fn literal(text: impl AsRef<str>, span: Span) -> Self {
        Self(Arc::new(Compiled {
            span,
            form: Form::Literal(text.as_ref().to_owned()),
            values: Vec::new(),
        }))
    }

    pub fn render(&self, context: &Value) -> Result<String, Diagnostic> {
        self.render_edited(context, |code| code)
    }

    /// None if the script is just one `{{ }}`, and that gives none.
    pub fn render_unless_none(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        let text = self.render(context)?;
        // Only a script that looks like none is worth compiling again for its value.
        let is_none = text.trim() == "null" && self.value(context).is_some_and(|it| it.is_none());
        Ok((!is_none).then_some(text))
    }

    /// The value of a script that is one expression.
    fn value(&self, context: &Value) -> Option<Value> {
        let Form::Template(script) = &self.0.form else { return None };
        let (expression, _) = Program::compile(script.locator.origin.clone(), Mode::Bare).ok()?;
        expression.evaluate(context).ok()
    }

    /// Renders it with its code, and none of its values, passed through `edit`, which must keep each NUL.
    pub fn render_edited(
        &self,
        context: &Value,
        edit: impl FnOnce(String) -> String,
    ) -> Result<String, Diagnostic> {
        let program = match &self.0.form {
            Form::Literal(text) => return Ok(edit(text.clone())),
            Form::Template(program) => program,
        };
        // The output is scanned afresh, since branches, loops and `raw` all shape the code.
        let captured = program.capture(context)?;
        let (mut code, mut sites, mut inserts) = (String::new(), Vec::new(), Vec::new());
        for piece in hooks::pieces(captured.output(), captured.state()) {
            match piece {
                Piece::Code(text) => code += text,
                Piece::Value { site, insert } => {
                    code.push(HOLE);
                    sites.push(site);
                    inserts.push(insert);
                }
            }
        }
        shell::fill(&edit(code), &inserts).map_err(|(index, refusal)| {
            let value = sites.get(index).and_then(|&site| self.0.values.get(site));
            refusal.diagnostic(value.map_or(&self.0.span, |value| &value.span))
        })
    }

    /// The script, if it holds no template.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.0.form {
            Form::Literal(text) => Some(text),
            Form::Template(_) => None,
        }
    }

    /// The script as it was written.
    pub fn source(&self) -> &str {
        match &self.0.form {
            Form::Literal(text) => text,
            Form::Template(program) => program.locator.origin.text(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.0.form {
            Form::Literal(_) => &[],
            Form::Template(program) => &program.references,
        }
    }

    pub fn values(&self) -> &[ScriptValue] {
        &self.0.values
    }

    pub fn span(&self) -> &Span {
        &self.0.span
    }
}

/// Scans the script's drafts, for its values' facts.
fn survey(program: &Program, shape: &ScriptShape) -> Result<Vec<ScriptValue>, Diagnostics> {
    let origin = &program.locator.origin;
    let mut values: Vec<ScriptValue> = (shape.sites.iter())
        .map(|site| ScriptValue {
            span: origin.span(site.range.clone()),
            references: site.reads.iter().map(|&index| program.references[index].clone()).collect(),
            argument: false,
        })
        .collect();
    let mut refusals = vec![None; values.len()];
    for draft in shape.outlines.iter().flat_map(|parts| outline::drafts(parts, origin.text())) {
        let layout = shell::scan(&draft.code);
        for (place, &site) in layout.places.iter().zip(&draft.sites) {
            values[site].argument |= place.argument;
            if let Quoting::Refused(refusal) = place.quoting {
                refusals[site] = Some(refusal);
            }
        }
    }
    let mut errors = Diagnostics::default();
    errors.extend(
        refusals
            .iter()
            .zip(&values)
            .filter_map(|(refusal, value)| Some((*refusal)?.diagnostic(&value.span))),
    );
    if errors.has_errors() {
        return Err(errors);
    }
    Ok(values)
}
