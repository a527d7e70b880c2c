//! One text or file, analysed and rewritten for minijinja.

use std::ops::Range;

use minijinja::{Error, machinery};

use super::analysis::{self, Analysis, Mode};
use super::errors::{self, Locator};
use super::hooks;
use super::origin::TemplateSource;
use super::rules::{Kind, Rules};
use super::tags::Tags;
use crate::{Diagnostics, value};

pub(super) struct Unit {
    /// What minijinja compiles.
    pub source: String,
    pub is_expression: bool,
    pub locator: Locator,
    pub found: Analysis,
}

impl Unit {
    pub fn new(origin: TemplateSource, mode: Mode, rules: &Rules) -> Result<Self, Diagnostics> {
        let text = origin.text();
        let is_bare = mode == Mode::Bare && !text.trim_start().starts_with("{{");
        let tags = Tags::read(text, is_bare, rules)
            .map_err(|error| errors::syntax(&error, &origin, None, mode))?;
        let syntax_error = |error: &Error| errors::syntax(error, &origin, Some(&tags), mode);
        let expression = match mode {
            // A file that another includes must be a template.
            Mode::Text if matches!(rules.kind, Kind::Included | Kind::Isolated) => None,
            Mode::Text => tags.only_expression().map(|tag| tag.inner.clone()),
            Mode::Bare => {
                Some(tags.only_expression_trimmed().map_or(0..text.len(), |tag| tag.inner.clone()))
            }
            Mode::Script => None,
        };
        let analysis = analyse(&origin, &tags, mode, rules, expression.clone());
        let ran_out = |error: &Error| value::describe(error).contains("end of input");
        if let Some(error) = &tags.unreadable
            && analysis.as_ref().err().is_none_or(ran_out)
        {
            return Err(syntax_error(error).into());
        }
        let mut found = analysis.map_err(|error| syntax_error(&error))?;
        if !found.errors.is_empty() {
            return Err(found.errors.into_iter().collect());
        }

        let mut rewrite = std::mem::take(&mut found.rewrite);
        let source = tags.unmask(text, rules, &mut rewrite);
        if let Some(range) = &expression {
            rewrite.insert_first(range.start, "(");
            rewrite.insert(range.end, format!(")|{}", hooks::RESULT));
        }
        let is_expression = expression.is_some();
        let (source, offsets) =
            rewrite.apply(&source, expression.unwrap_or(rules.header..text.len()));
        let paths = found.references.iter().map(|reference| reference.path.join("."));
        let references =
            std::mem::take(&mut found.reference_ranges).into_iter().zip(paths).collect();
        Ok(Self {
            source,
            is_expression,
            locator: Locator { origin, tags, offsets, references },
            found,
        })
    }
}

fn analyse(
    origin: &TemplateSource,
    tags: &Tags,
    mode: Mode,
    rules: &Rules,
    expression: Option<Range<usize>>,
) -> Result<Analysis, Error> {
    let Some(range) = expression else {
        let tree = machinery::parse(&tags.masked, "template", rules.syntax.clone())?;
        return Ok(analysis::template(&tree, origin, tags, mode, rules));
    };
    let text = if rules.is_ansible() { &tags.masked } else { origin.text() };
    let padded = " ".repeat(range.start) + &text[range];
    Ok(analysis::expression(&machinery::parse_expr(&padded)?, origin, tags, mode, rules))
}
