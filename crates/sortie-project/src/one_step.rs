//! Builds the one-step plans of `exec`, `ping` and `facts`.

use std::path::Path;
use std::sync::Arc;

use sortie_inventory::Selector;
use sortie_plan::{Plan, format_duration};
use sortie_syntax::yaml::{self, Kind, Node, Style};
use sortie_syntax::{Diagnostic, Diagnostics, Source, Span};

use crate::options::Exec;
use crate::plans::{load_tree, parse_tree};

/// The name of the listing that events and reports show as the step's source. It is never parsed.
const LISTING: &str = "the command line";

/// The file that the step of `exec --step` is said to be in.
pub const STEP_SOURCE: &str = "--step";

/// The value of one key. Its text and its tag go into the step's fingerprint, which stored runs hold.
enum Value {
    Plain(String),
    Template(&'static str),
    /// The user's own text, which is not a template.
    Raw(String),
}

pub fn ping(selector: &str, folder: &Path) -> Result<Arc<Plan>, Diagnostics> {
    plan(selector, "ping", vec![("ping", Value::Plain("true".into()))], &[], folder)
}

pub fn facts(selector: &str, folder: &Path) -> Result<Arc<Plan>, Diagnostics> {
    plan(selector, "facts", vec![("print", Value::Template("{{ facts }}"))], &[], folder)
}

pub fn exec(selector: &str, exec: &Exec, folder: &Path) -> Result<Arc<Plan>, Diagnostics> {
    let written = exec.is_step.then(|| parse_step(&exec.command)).transpose()?;
    let mut keys =
        Vec::from_iter(written.is_none().then(|| ("run", Value::Raw(exec.command.clone()))));
    keys.extend(exec.sudo.clone().map(|user| ("sudo", Value::Raw(user))));
    keys.extend(exec.retry.map(|attempts| ("retry", Value::Plain(attempts.to_string()))));
    keys.extend(exec.timeout.map(|time| ("timeout", Value::Plain(format_duration(time)))));
    plan(
        selector,
        "exec",
        keys,
        written.as_ref().and_then(Node::as_map).unwrap_or_default(),
        folder,
    )
}

fn parse_step(text: &str) -> Result<Node, Diagnostics> {
    let source = Source::new(STEP_SOURCE, text);
    let step = parse_tree(&source)?;
    if step.as_map().is_none_or(<[_]>::is_empty) {
        return Err(Diagnostic::error("usage::exec", "`--step` takes one step, as a YAML map")
            .at(&Span::whole(&source), "")
            .help("write `--step 'copy: {src: motd, dest: /etc/motd}'`")
            .into());
    }
    Ok(step)
}

/// `written` are further keys of the step, as the user wrote them.
fn plan(
    selector: &str,
    id: &str,
    mut keys: Vec<(&str, Value)>,
    written: &[(Node, Node)],
    folder: &Path,
) -> Result<Arc<Plan>, Diagnostics> {
    Selector::parse_leniently(selector, None)?;
    keys.insert(0, ("id", Value::Plain(id.into())));
    let is_taken = |name: &str| name == "targets" || keys.iter().any(|(key, _)| *key == name);
    if let Some((key, _)) = written.iter().find(|(key, _)| key.as_str().is_some_and(is_taken)) {
        let problem = Diagnostic::error("usage::exec", "the command line already sets this key");
        return Err(problem.at(&key.span, "").help("leave it out of `--step`").into());
    }
    let (targets, budget) = (Value::Raw(selector.into()), Value::Plain("100%".into()));

    let lines: Vec<_> =
        keys.iter().map(|(key, value)| format!("{key}: {}", value.listed())).collect();
    let head = format!("targets: {}\nmax_failures: 100%\nsteps:\n  - ", targets.listed());
    let listing = Span::whole(&Source::new(LISTING, head.clone() + &lines.join("\n    ")));
    let step_span = listing.slice(head.len()..usize::MAX);

    let mut step = map(keys.iter().map(|(key, value)| (*key, value.node(&step_span))), &step_span);
    if let (Kind::Map(own), Some((first, _))) = (&mut step.kind, written.first()) {
        *own = own.iter().chain(written).cloned().collect();
        step.span = Span::whole(&first.span.source);
    }
    let steps = Node { kind: Kind::List([step].into()), span: step_span, tag: None };
    // A mistake in the selector is shown in the selector itself, as it was typed.
    let targets = targets.node(&Span::whole(&Source::new("selector", selector)));
    let header = [("targets", targets), ("max_failures", budget.node(&listing)), ("steps", steps)];
    load_tree(&map(header, &listing), folder)
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Node)>, span: &Span) -> Node {
    let entry = |(key, value)| (Node::scalar(key, Style::Plain, span.clone()), value);
    Node {
        kind: Kind::Map(entries.into_iter().map(entry).collect()),
        span: span.clone(),
        tag: None,
    }
}

impl Value {
    fn node(&self, within: &Span) -> Node {
        let (text, tag) = match self {
            Self::Plain(text) => (text.as_str(), None),
            Self::Template(text) => (*text, None),
            Self::Raw(text) => (text.as_str(), Some("!raw".into())),
        };
        let span = within.text().rfind(text).map(|at| within.slice(at..at + text.len()));
        Node { tag, ..Node::scalar(text, Style::Literal, span.unwrap_or_else(|| within.clone())) }
    }

    fn listed(&self) -> String {
        let quoted =
            |text: &str| yaml::from_json(&serde_json::Value::from(text).to_string()).into_owned();
        match self {
            Self::Plain(text) => text.clone(),
            Self::Template(text) => quoted(text),
            Self::Raw(text) => format!("!raw {}", quoted(text)),
        }
    }
}

/// Drops the labels that point into the listing, since the user never wrote it.
pub fn without_listing(mut diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.labels.retain(|label| label.file != LISTING);
    diagnostic
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use sortie_plan::compile_hostless;

    use super::*;

    /// Stored runs hold the fingerprints that the listing has as a plan file.
    #[test]
    fn a_built_plan_has_the_steps_of_its_listing() {
        let (sudo, timeout) = (Some("app".into()), Some(Duration::from_secs(90)));
        let flags =
            Exec { sudo, retry: Some(2), timeout, ..String::from("a \"{{ b }}\"\n").into() };
        let folder = Path::new("/");
        let steps = |plan: &Arc<Plan>| {
            let program = compile_hostless(plan, &plan.bind(&[]).unwrap(), false);
            let steps = program.steps.iter().map(|step| {
                (step.key.clone(), step.fingerprint.clone(), step.timeout, step.span.line())
            });
            (steps.collect::<Vec<_>>(), program.targets.clone())
        };
        for built in [ping("a", folder), facts("a,b", folder), exec("not a", &flags, folder)] {
            let built = built.unwrap();
            let parsed = Plan::parse(built.source.clone(), folder, &sortie_actions::ALL).unwrap();
            assert_eq!(steps(&built), steps(&parsed));
        }
    }
}
