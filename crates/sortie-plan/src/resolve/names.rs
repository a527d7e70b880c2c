//! Checks that every name that a template reads exists, and is available at that place in the plan.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use sortie_inventory::Selector;
use sortie_syntax::{Diagnostic, Diagnostics, Reference, Text, suggest};

use super::vars::VarGraph;
use crate::arg::with_suggestions;
use crate::context::NAMES;
use crate::keys::hints;
use crate::model::written::Written;
use crate::uses::{Role, Use, path_of, root_of};
use crate::{Action, Implied, Plan, Section};

const HOST: &[&str] = &["name", "address", "groups", "vars"];
#[rustfmt::skip]
const FACTS: &[&str] = &[
    "hostname", "fqdn", "ip", "os", "kernel", "arch", "cpus", "memory_mb", "uptime_s", "facter", "classes", "ansible",
];
const OS: &[&str] = &["id", "family", "version", "codename"];
const RUN: &[&str] = &["id", "started_at", "scheduled_at", "dry_run", "status", "hosts"];
const FAILURE: &[&str] = &["step", "message"];
#[rustfmt::skip]
const RESULT: &[&str] = &[
    "status", "ok", "failed", "skipped", "changed", "exit_code", "stdout", "stderr", "value",
    "attempts", "duration_s", "items", "outputs", "hosts",
];

pub(super) fn check(plan: &Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    let names = Names::of(plan);
    let in_vars = plan.vars.values().flat_map(|var| &var.reads);
    problems.extend(in_vars.filter_map(|reference| names.exists(reference).err()));
    for (index, written) in plan.steps.iter().enumerate() {
        for used in &written.uses {
            for reference in &used.reads {
                problems.extend(names.check_use(index, used, reference, vars).err());
            }
        }
    }
}

impl Plan {
    /// Checks the names of a template that is not written in the plan.
    pub(crate) fn check_names(&self, reads: &[Reference]) -> Result<(), Diagnostic> {
        let names = Names::of(self);
        reads.iter().try_for_each(|read| names.exists(read))
    }
}

struct Names<'a> {
    plan: &'a Plan,
    /// The names of the items of the file's loops.
    items: IndexSet<&'a str>,
}

impl<'a> Names<'a> {
    fn of(plan: &'a Plan) -> Self {
        let items = plan.steps.iter().filter_map(|it| Some(it.step.foreach.as_ref()?.name()));
        Self { plan, items: items.collect() }
    }

    fn check_use(
        &self,
        step: usize,
        used: &Use,
        reference: &Reference,
        vars: &VarGraph,
    ) -> Result<(), Diagnostic> {
        self.exists(reference).map_err(|problem| {
            let template = self.plan.steps[step].step.action.seen_template();
            let is_in_it = |text: &Text| {
                text.references().iter().any(|it| {
                    Arc::ptr_eq(&it.span.source, &reference.span.source)
                        && it.span.range == reference.span.range
                })
            };
            let may_be_ansibles = self.plan.steps[step].step.action.name() == "template"
                && template.is_some_and(is_in_it);
            if may_be_ansibles && !NAMES.contains(&root_of(reference)) {
                hints::with_dialect(problem)
            } else {
                problem
            }
        })?;
        if used.role == Role::Constant && root_of(reference) != "params" {
            let message = format!("`{}` can't be read here", root_of(reference));
            return Err(Diagnostic::error("plan::not_constant", message)
                .at(&reference.span, "")
                .help("this key is settled before the run and for all hosts, so it sees only `params`"));
        }
        self.available(step, used.role, reference)?;
        for inner in vars.follow(std::slice::from_ref(reference)).iter().filter(|r| !r.guarded) {
            self.available(step, used.role, inner)
                .map_err(|problem| problem.at(&reference.span, "through this var"))?;
        }
        Ok(())
    }

    /// Whether the name means something anywhere in the file.
    fn exists(&self, reference: &Reference) -> Result<(), Diagnostic> {
        let plan = self.plan;
        let found = match path_of(reference)[..] {
            ["params", name, ..] => declared("param", name, &plan.params),
            ["vars", key, ..] if !plan.vars.contains_key(key) => Err(unknown_var(plan, key)),
            ["secrets", name, ..] => declared("secret", name, &plan.secrets),
            ["steps", id, ref rest @ ..] => match plan.ids.get(id) {
                Some(&step) => match plan.steps[step].step.implied {
                    Some(Implied::Choice) => chosen_field(plan, step, rest),
                    _ => result_field(&plan.steps[step], rest, false),
                },
                None => Err(unknown_step(plan, id)),
            },
            ["host", name, ..] => field("host", name, HOST).map_err(|problem| {
                let help = format!("an inventory variable is `host.vars.{name}`");
                problem.help(help).suggesting(name, HOST.iter().copied())
            }),
            ["facts", "os", name, ..] => field("facts.os", name, OS),
            ["facts", name, ..] => field("facts", name, FACTS),
            ["run", name, ..] => field("run", name, RUN),
            ["failure", name, ..] => field("failure", name, FAILURE),
            ["hosts", selector, ..] => Selector::parse(selector, None).map(drop),
            [name, ..]
                if !NAMES.contains(&name) && name != "item" && !self.items.contains(&name) =>
            {
                Err(self.unknown_name(name))
            }
            _ => Ok(()),
        };
        found.map_err(|problem| problem.at(&reference.span, ""))
    }

    fn unknown_name(&self, name: &str) -> Diagnostic {
        let plan = self.plan;
        let owners = [
            ("params", plan.params.contains_key(name)),
            ("vars", plan.vars.values().any(|var| var.name == name)),
            ("secrets", plan.secrets.contains_key(name)),
            ("steps", plan.ids.contains_key(name)),
        ];
        let roots = NAMES.into_iter().chain(self.items.iter().copied());
        let help = if let Some((owner, _)) = owners.into_iter().find(|&(_, owns)| owns) {
            format!("write `{owner}.{name}`")
        } else if let Some(replacement) = hints::for_name(name) {
            format!("write `{replacement}`")
        } else if let Some(root) = suggest(name, roots) {
            format!("did you mean `{root}`?")
        } else if matches!(name, "stdout" | "stderr" | "exit_code") {
            format!("write `result.{name}` for this step's, or `steps.ID.{name}` for another's")
        } else {
            format!(
                "write `host.vars.{name}` for an inventory variable, or `params.{name}` for a param"
            )
        };
        Diagnostic::error("plan::unknown_name", format!("there is no `{name}` in templates"))
            .help(help)
    }

    /// Whether the name exists for this template of this step.
    fn available(&self, step: usize, role: Role, reference: &Reference) -> Result<(), Diagnostic> {
        let plan = self.plan;
        let after_steps = matches!(role, Role::Output | Role::Notify);
        let (name, help) = match path_of(reference)[..] {
            ["result", ref rest @ ..] if matches!(role, Role::ResultTest | Role::Retry) => {
                return result_field(&plan.steps[step], rest, true)
                    .map_err(|problem| problem.at(&reference.span, ""));
            }
            ["result", ..] => (
                "result".to_owned(),
                "`fail_if`, `changed_if` and a retry's conditions see it; elsewhere read `steps.ID`",
            ),
            ["failure", ..]
                if plan.lineage(step).all(|s| plan.steps[s].section == Section::Steps) =>
            {
                ("failure".to_owned(), "only the steps of `on_failure` and `always` see it")
            }
            ["run", name @ ("status" | "hosts"), ..]
                if role != Role::Notify && plan.lineage(step).last() != plan.finally =>
            {
                (format!("run.{name}"), "only `finally` and `notify` see it")
            }
            [name, ..] if name == "item" || self.items.contains(&name) => {
                let binds = |step: usize| plan.steps[step].step.foreach.as_ref().map(|f| f.name());
                let whole_step = after_steps || matches!(role, Role::Items | Role::Slot);
                if plan.lineage(step).skip(whole_step.into()).any(|s| binds(s) == Some(name)) {
                    return Ok(());
                }
                let is_wrapped = |outer: usize| {
                    plan.steps[outer].step.implied == Some(Implied::Wrapper)
                        && binds(outer + 1) == Some(name)
                };
                let help = if plan.lineage(step).skip(1).any(is_wrapped) {
                    "`on_change` runs once, after all the items; to run it for each, put the \
                     `foreach` on a group around this step"
                } else if binds(step) == Some(name) || is_wrapped(step) {
                    "this key is evaluated once for the whole loop; put it on a step inside a group \
                     that has the `foreach`"
                } else if plan.lineage(step).any(|step| binds(step).is_some()) {
                    "the loop round this step calls its item something else: see its `as`"
                } else {
                    "only a step with `foreach`, and the steps inside it, have an item"
                };
                (name.to_owned(), help)
            }
            _ => return Ok(()),
        };
        Err(Diagnostic::error("plan::name_not_here", format!("there is no `{name}` here"))
            .at(&reference.span, "")
            .help(help))
    }
}

fn declared<T>(noun: &str, name: &str, known: &IndexMap<String, T>) -> Result<(), Diagnostic> {
    if known.contains_key(name) {
        return Ok(());
    }
    let problem = Diagnostic::error(
        &format!("plan::unknown_{noun}"),
        format!("the plan has no {noun} `{name}`"),
    )
    .help(format!("declare it under `{noun}s`"));
    Err(with_suggestions(problem, name, known.keys().map(String::as_str)))
}

fn unknown_var(plan: &Plan, name: &str) -> Diagnostic {
    let problem = Diagnostic::error("plan::unknown_var", format!("the plan has no var `{name}`"));
    if plan.vars.values().any(|var| var.name == name) {
        return problem.help("a step's `vars` are only for it and the steps inside it");
    }
    problem
        .help(format!("declare it under `vars`; an inventory's is `host.vars.{name}`"))
        .suggesting(name, plan.vars.values().take(500).map(|var| var.name.as_str()))
}

pub(super) fn unknown_step(plan: &Plan, id: &str) -> Diagnostic {
    let problem = Diagnostic::error("plan::unknown_step", format!("no step has the id `{id}`"));
    if plan.steps.iter().any(|written| written.step.name.as_deref() == Some(id)) {
        return problem.help("that is a step's `name`, which is only for people: give it an `id`");
    }
    let problem = problem.help(format!("give the step that you mean `id: {id}`"));
    with_suggestions(problem, id, plan.ids.keys().map(String::as_str))
}

fn field(owner: &str, name: &str, known: &[&str]) -> Result<(), Diagnostic> {
    if known.contains(&name) {
        return Ok(());
    }
    let problem = Diagnostic::error("plan::unknown_field", format!("`{owner}` has no `{name}`"));
    Err(with_suggestions(problem, name, known.iter().copied()))
}

/// Checks a path into the result of a templated `plan`, whose outputs are those of whichever file it names.
fn chosen_field(plan: &Plan, step: usize, path: &[&str]) -> Result<(), Diagnostic> {
    let written = &plan.steps[step];
    let files = written.children.iter().filter_map(|&child| plan.steps[child].included());
    let outputs: Vec<_> = files.flat_map(|file| file.outputs.keys()).map(String::as_str).collect();
    match path {
        _ if written.step.foreach.is_some() => result_field(written, path, false),
        ["outputs", name, ..] | ["hosts", _, "outputs", name, ..] => {
            field(&format!("steps.{}.outputs", written.step.key), name, &outputs)
        }
        ["outputs"] | ["hosts", _, "outputs"] => Ok(()),
        _ => result_field(written, path, false),
    }
}

/// Checks a path into a step's result. With `attempt`, it is the result of one attempt at one item.
fn result_field(written: &Written, path: &[&str], attempt: bool) -> Result<(), Diagnostic> {
    let step = &written.step;
    let owner = if attempt { "result".to_owned() } else { format!("steps.{}", step.key) };
    let Some(&name) = path.first() else { return Ok(()) };
    field(&owner, name, RESULT).map_err(|problem| match hints::for_result_field(name) {
        Some(hint) => problem.help(hint),
        None => problem,
    })?;
    let included = written.included();
    let looped = step.foreach.is_some() && !attempt;
    let output = matches!(name, "exit_code" | "stdout" | "stderr" | "value");
    let help = match (path, included) {
        _ if written.broken => return Ok(()),
        (["hosts", ..], _) if attempt => "`result` is this host's alone",
        (["hosts", _, rest @ ..], _) => return result_field(written, rest, attempt),
        (["items", ..], _) if !looped => "only a step with `foreach` has items",
        (["outputs", ..], None) => "only a step with `plan` has outputs",
        _ if looped && (output || name == "outputs") => {
            "this step has `foreach`, so there is one for each of its `items`"
        }
        // A group's retry sees the output of the step that failed in it.
        _ if output && attempt && step.action.is_group() => return Ok(()),
        (["value", ..], _) if matches!(step.action, Action::PlanWithInventory { .. }) => {
            return Ok(());
        }
        (["outputs", output, ..], Some(plan)) => {
            let known: Vec<&str> = plan.outputs.keys().map(String::as_str).collect();
            return field(&format!("{owner}.outputs"), output, &known);
        }
        (_, Some(_)) if output => "an included plan passes values on in its `outputs`",
        _ if output && step.action.is_group() => "a group has no output: read a step inside it",
        (["value", ..], _) if matches!(&step.action, Action::Command(c) if c.parse.is_none()) => {
            "give the step `parse: json`, `yaml` or `lines`"
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::error("plan::unknown_field", format!("`{owner}` has no `{name}`")).help(help))
}
