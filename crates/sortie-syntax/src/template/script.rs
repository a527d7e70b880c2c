use std::sync::Arc;

use minijinja::Value;

use super::analysis::Mode;
use super::hooks::{self, OutputPiece};
use super::jinja::{CompiledJinja, ScriptAnalysis};
use super::origin::TemplateSource;
use super::{Reference, outline};
use crate::shell::{self, FillError, HOLE, Quoting};
use crate::yaml::Node;
use crate::{Diagnostic, Diagnostics, Span};

/// A shell script that may contain templates. Each value is quoted to suit its position in the script.
#[derive(Debug, Clone)]
pub struct Script(Arc<CompiledScript>);

#[derive(Debug)]
struct CompiledScript {
    span: Span,
    form: ScriptForm,
    values: Vec<ScriptValue>,
}

#[derive(Debug)]
enum ScriptForm {
    Literal(String),
    Template(Box<CompiledJinja>),
}

/// A `{{ }}` in a script whose value gets quoted, which is any without `| raw`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ScriptValue {
    pub span: Span,
    /// The names that the tag reads, directly or through `set` and `for`.
    pub references: Vec<Reference>,
    /// The value is in a program's argument, where `ps` shows it. Builtins such as `printf`, assignments and
    /// here-documents don't count.
    pub argument: bool,
}

impl Script {
    /// Compiles a scalar. A scalar tagged `!raw` is literal.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        let origin = TemplateSource::scalar(node, "a script")?;
        let span = origin.whole();
        if let Some(offset) = origin.text().find(HOLE) {
            return Err(FillError::Nul.diagnostic(&origin.span(offset..offset + 1)).into());
        }
        if origin.is_literal() {
            return Ok(Self::literal(origin.text(), span));
        }
        let (jinja, analysis) = CompiledJinja::compile(origin, Mode::Script)?;
        let values = describe_values(&jinja, &analysis)?;
        Ok(Self(Arc::new(CompiledScript {
            span,
            form: ScriptForm::Template(Box::new(jinja)),
            values,
        })))
    }

    /// A script that is never rendered, whatever it holds.
    pub fn literal(text: impl AsRef<str>, span: Span) -> Self {
        Self(Arc::new(CompiledScript {
            span,
            form: ScriptForm::Literal(text.as_ref().to_owned()),
            values: Vec::new(),
        }))
    }

    pub fn render(&self, context: &Value) -> Result<String, Diagnostic> {
        self.render_edited(context, |code| code)
    }

    /// Returns `None` if the script is exactly one `{{ }}` whose value is none.
    pub fn render_unless_none(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        let text = self.render(context)?;
        // Compiling the script again to get its value is worthwhile only if it printed `null`.
        let is_none = text.trim() == "null" && self.value(context).is_some_and(|it| it.is_none());
        Ok((!is_none).then_some(text))
    }

    /// The value of a script that is one expression.
    fn value(&self, context: &Value) -> Option<Value> {
        let ScriptForm::Template(script) = &self.0.form else { return None };
        let (expression, _) =
            CompiledJinja::compile(script.locator.origin.clone(), Mode::Bare).ok()?;
        expression.evaluate(context).ok()
    }

    /// Renders the script, passing its code but not its values through `edit`. `edit` must keep each NUL.
    pub fn render_edited(
        &self,
        context: &Value,
        edit: impl FnOnce(String) -> String,
    ) -> Result<String, Diagnostic> {
        let jinja = match &self.0.form {
            ScriptForm::Literal(text) => return Ok(edit(text.clone())),
            ScriptForm::Template(jinja) => jinja,
        };
        // The output is scanned on every render, because branches, loops and `raw` all change the code.
        let captured = jinja.capture(context)?;
        let (mut code, mut sites, mut inserts) = (String::new(), Vec::new(), Vec::new());
        for piece in hooks::pieces(captured.output(), captured.state()) {
            match piece {
                OutputPiece::Code(text) => code += text,
                OutputPiece::Value { site, insert } => {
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
            ScriptForm::Literal(text) => Some(text),
            ScriptForm::Template(_) => None,
        }
    }

    /// The script as it was written.
    pub fn source(&self) -> &str {
        match &self.0.form {
            ScriptForm::Literal(text) => text,
            ScriptForm::Template(jinja) => jinja.locator.origin.text(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.0.form {
            ScriptForm::Literal(_) => &[],
            ScriptForm::Template(jinja) => &jinja.references,
        }
    }

    pub fn values(&self) -> &[ScriptValue] {
        &self.0.values
    }

    pub fn span(&self) -> &Span {
        &self.0.span
    }
}

/// Scans the script's variants, to describe each value and to refuse any value in an unsafe hole.
fn describe_values(
    jinja: &CompiledJinja,
    analysis: &ScriptAnalysis,
) -> Result<Vec<ScriptValue>, Diagnostics> {
    let origin = &jinja.locator.origin;
    let mut values: Vec<ScriptValue> = (analysis.sites.iter())
        .map(|site| ScriptValue {
            span: origin.span(site.range.clone()),
            references: site.reads.iter().map(|&index| jinja.references[index].clone()).collect(),
            argument: false,
        })
        .collect();
    let mut refusals = vec![None; values.len()];
    for variant in
        analysis.outlines.iter().flat_map(|parts| outline::variants(parts, origin.text()))
    {
        let layout = shell::scan(&variant.code);
        for (hole, &site) in layout.holes.iter().zip(&variant.sites) {
            values[site].argument |= hole.argument;
            if let Quoting::Refused(refusal) = hole.quoting {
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
