//! What a plan does with each param, which decides what becomes of a spelling such as `1.10` or `no`.

use std::collections::HashSet;

use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Diagnostic, Diagnostics, Reference, Span, Treatment, value};

use super::vars::VarGraph;
use crate::params::Usage;
use crate::written::path_of;
use crate::{Given, ParamKind, Plan};

/// Must come before each template's reads are followed through `vars`.
pub(super) fn settle(plan: &mut Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    refuse_numeric_text(plan, vars, problems);
    refuse_boolean_text(plan, vars, problems);
    let is_numeric = |kind| matches!(kind, ParamKind::Int | ParamKind::Number);
    if !plan.params.values().any(|param| is_numeric(param.kind)) {
        return;
    }
    let usages = usages(plan, vars);
    for ((name, param), usage) in plan.params.iter_mut().zip(usages) {
        if !is_numeric(param.kind) {
            continue;
        }
        param.usage = usage;
        match param.default.as_ref().map(|default| param.accept(name, default)) {
            Some(Ok(default)) => param.default = Some(default),
            Some(Err(problem)) => problems.push(problem.at(&param.span, "in its default")),
            None => {}
        }
    }
    for entry in &plan.schedule {
        for (name, given) in &entry.params {
            if let (Some(param), Given::Typed(value)) = (plan.params.get(name), given) {
                problems.extend(param.accept(name, value).err().map(|p| p.at(&entry.span, "")));
            }
        }
    }
}

fn direct_reads(plan: &Plan) -> impl Iterator<Item = &Reference> {
    let in_steps = plan.steps.iter().flat_map(|written| &written.uses).flat_map(|used| &used.reads);
    in_steps.chain(plan.vars.values().flat_map(|var| var.data.references()))
}

/// The reads that are treated in one of these ways, and what they read through `vars`.
fn treated(plan: &Plan, vars: &VarGraph, ways: &[Treatment]) -> Vec<Reference> {
    let reads = direct_reads(plan).filter(|reference| ways.contains(&reference.treatment));
    vars.follow(&reads.cloned().collect::<Vec<_>>())
}

fn usages(plan: &Plan, vars: &VarGraph) -> Vec<Usage> {
    use Treatment::{Calculated, Consumed, Printed, Tested, Unknown};
    let unseen = plan.steps.iter().any(|written| written.step.action.has_unseen_template());
    let mut usages = vec![Usage { printed: unseen, computed: unseen }; plan.params.len()];
    let printed =
        direct_reads(plan).filter(|read| matches!(read.treatment, Printed | Tested | Unknown));
    let computed = treated(plan, vars, &[Calculated, Consumed, Tested, Unknown]);
    let reads = printed.map(|read| (read, true)).chain(computed.iter().map(|read| (read, false)));
    for (reference, is_printed) in reads {
        let named = match path_of(reference)[..] {
            ["params"] => 0..usages.len(),
            ["params", name, ..] => plan.params.get_index_of(name).map_or(0..0, |at| at..at + 1),
            _ => continue,
        };
        for usage in &mut usages[named] {
            usage.printed |= is_printed;
            usage.computed |= !is_printed;
        }
    }
    usages
}

/// With `limit: 90.5`, `steps.x.stdout > params.limit` would compare two texts.
fn refuse_numeric_text(plan: &Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    if plan.params.values().all(|param| param.numeric_text.is_none()) {
        return;
    }
    let mut refused = HashSet::new();
    for read in &treated(plan, vars, &[Treatment::Calculated]) {
        // A var that converts it is no mistake.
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
                    .at(&read.span, "this is used as a number")
                    .help(format!(
                        "write `{{type: number, default: {written}}}`, or `\"{written}\"` for text"
                    )),
            );
        }
    }
}

/// With `wipe: no`, which is text, `{% if params.wipe %}` would hold.
fn refuse_boolean_text(plan: &Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    let mut refused = HashSet::new();
    for read in &treated(plan, vars, &[Treatment::Tested]) {
        let written = match path_of(read)[..] {
            // A run may give `no` for a param whose default is `yes`.
            ["params", name] => untyped_default(plan, name).and_then(boolean_word),
            ["vars", name, ref keys @ ..] => (plan.vars.get(name))
                .and_then(|var| keys.iter().try_fold(&var.node, |node, key| node.get(key)))
                .and_then(boolean_word)
                .filter(|(_, flag)| !flag),
            _ => None,
        };
        // A var that converts or compares it is no mistake.
        if let Some((written, flag)) = written
            && matches!(read.treatment, Treatment::Tested | Treatment::Printed)
            && refused.insert(read.path.clone())
        {
            let (word, name) = (written.text(), read.path.join("."));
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

fn untyped_default<'a>(plan: &'a Plan, param: &str) -> Option<&'a Node> {
    let declared = plan.steps[0].node.get("params")?.get(param)?;
    declared.get("type").is_none().then(|| declared.get("default").unwrap_or(declared))
}

/// An unquoted word such as `no`, which is text, and the boolean that it looks like.
fn boolean_word(node: &Node) -> Option<(&Span, bool)> {
    node.as_scalar().filter(|scalar| scalar.style == Style::Plain && node.tag.is_none())?;
    Some((&node.span, value::parse_bool(value::from_scalar(node).as_str()?)?))
}
