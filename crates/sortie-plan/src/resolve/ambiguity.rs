//! Finds text such as `2.5` or `no` that is used as the number or the boolean that it looks like.

use std::collections::HashSet;

use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Diagnostic, Diagnostics, Span, Treatment, value};

use super::vars::VarGraph;
use crate::Plan;
use crate::uses::path_of;

/// This must run before each template's reads are followed through `vars`.
pub(super) fn find(plan: &Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    numeric_text(plan, vars, problems);
    boolean_text(plan, vars, problems);
}

/// With `limit: 90.5`, `steps.x.stdout > params.limit` would compare two texts.
fn numeric_text(plan: &Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    if plan.params.values().all(|param| param.numeric_text.is_none()) {
        return;
    }
    let mut refused = HashSet::new();
    for read in &vars.treated(plan, &[Treatment::Calculated]) {
        // It is not a mistake if a var converts the param.
        if let ["params", name] = path_of(read)[..]
            && read.treatment != Treatment::Consumed
            && let Some(default) = plan.params.get(name).and_then(|it| it.numeric_text.as_ref())
            && refused.insert(name.to_owned())
        {
            let written = default.text();
            let message = format!("the default `{written}` makes `{name}` text, and not a number");
            problems.push(
                Diagnostic::error("plan::ambiguous_param", message)
                    .at(default, "")
                    .at(&read.span, "this may be meant as a number")
                    .help(format!(
                        "write `\"{written}\"` for text, or `{{type: number, default: {written}}}` for a number"
                    )),
            );
        }
    }
}

/// With `wipe: no`, which is text, `{% if params.wipe %}` would hold.
fn boolean_text(plan: &Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    let mut refused = HashSet::new();
    for read in &vars.treated(plan, &[Treatment::Tested]) {
        let written = match path_of(read)[..] {
            // A run may give `no` for a param whose default is `yes`.
            ["params", name] => untyped_default(plan, name).and_then(boolean_word),
            ["vars", name, ref keys @ ..] => (plan.vars.get(name))
                .and_then(|var| keys.iter().try_fold(&var.node, |node, key| node.get(key)))
                .and_then(boolean_word)
                .filter(|(_, flag)| !flag),
            _ => None,
        };
        // It is not a mistake if a var converts or compares the value.
        if let Some((written, flag)) = written
            && matches!(read.treatment, Treatment::Tested | Treatment::Printed)
            && refused.insert(read.path.clone())
        {
            let (word, name) = (written.text(), shown(plan, &read.path));
            let message =
                format!("`{word}` makes `{name}` text, and any text but '' counts as true");
            problems.push(
                Diagnostic::error("plan::ambiguous_boolean", message)
                    .at(written, "")
                    .at(&read.span, "this is used as a boolean")
                    .help(format!("write `{flag}` for a boolean, or `\"{word}\"` for text")),
            );
        }
    }
}

/// A path as it is written, with a var's name in place of its key.
fn shown(plan: &Plan, path: &[String]) -> String {
    let name = |part: &String| plan.var(part).map_or(part, |var| &var.name).clone();
    path.iter().map(name).collect::<Vec<_>>().join(".")
}

fn untyped_default<'a>(plan: &'a Plan, param: &str) -> Option<&'a Node> {
    let declared = plan.steps[0].node.get("params")?.get(param)?;
    declared.get("type").is_none().then(|| declared.get("default").unwrap_or(declared))
}

/// An unquoted word such as `no`, which is text, and the boolean that it looks like.
fn boolean_word(node: &Node) -> Option<(&Span, bool)> {
    node.as_scalar().filter(|scalar| scalar.style == Style::Plain && node.tag.is_none())?;
    Some((&node.span, value::parse_bool(value::from_scalar(node).as_str()?)?))
}
