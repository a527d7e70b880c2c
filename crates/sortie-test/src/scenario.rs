//! Answers the engine's questions about hosts from a case's `given`.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use sortie_engine::TaskRef;
use sortie_plan::test_file::{self, Attempt, Name};
use sortie_plan::{Action, Program, Step};
use sortie_syntax::Diagnostic;

use crate::names::{Found, HostSet, Names};

/// Something that holds on some hosts, or with None on all.
type OnHosts<T> = (Option<HostSet>, T);

/// In each list, a later entry wins.
#[derive(Clone, Default)]
pub(crate) struct Given {
    attempts: HashMap<String, Vec<OnHosts<Vec<Attempt>>>>,
    unreachable: Vec<OnHosts<bool>>,
    facts: Vec<OnHosts<Map<String, Value>>>,
    secrets: HashMap<String, String>,
}

fn on<'a, T>(entries: &'a [OnHosts<T>], host: &str) -> impl Iterator<Item = &'a T> {
    let applies = move |entry: &&OnHosts<T>| entry.0.as_ref().is_none_or(|it| it.contains(host));
    entries.iter().filter(applies).map(|(_, value)| value)
}

impl Given {
    pub fn add(
        &mut self,
        written: &test_file::Given,
        names: &Names,
        program: &Program,
    ) -> Result<(), Diagnostic> {
        let step = written.step.as_ref().map(|name| names.step(name)).transpose()?;
        let hosts = written.hosts.as_ref().map(|it| names.hosts(it, step.as_ref())).transpose()?;
        if let Some((name, step)) = written.step.as_ref().zip(step) {
            check_keys(name, &step, &written.attempts)?;
            // A group is asked only about its guards, and they don't skip each of its steps.
            let inner = written.attempts.iter().map(|it| Attempt { skipped: None, ..it.clone() });
            let inner = if step.is_group() { inner.collect() } else { written.attempts.clone() };
            step.actions()
                .for_each(|(key, _)| self.add_attempts(key, hosts.clone(), inner.clone()));
            if step.is_group() {
                self.add_attempts(step.key.to_string(), hosts, written.attempts.clone());
            }
            return Ok(());
        }
        let unreachable = written.attempts.first().and_then(|it| it.unreachable);
        self.unreachable.extend(unreachable.map(|it| (hosts.clone(), it)));
        self.facts.extend(written.facts.clone().map(|it| (hosts, it)));
        for (name, value) in &written.secrets {
            let known = secret_names(program);
            if !known.contains(&&*name.value) {
                let message = format!("the plan has no secret `{}`", name.value);
                let problem = Diagnostic::error("test::secret", message).at(&name.span, "");
                return Err(problem.suggesting(&name.value, known));
            }
            self.secrets.insert(name.value.clone(), value.clone());
        }
        Ok(())
    }

    pub fn add_attempts(&mut self, key: String, hosts: Option<HostSet>, attempts: Vec<Attempt>) {
        self.attempts.entry(key).or_default().push((hosts, attempts));
    }
}

fn secret_names(program: &Program) -> Vec<&str> {
    let own = program.scopes.iter().flat_map(|scope| scope.secrets.keys().map(String::as_str));
    own.chain(program.later.values().flat_map(|later| secret_names(later))).collect()
}

/// Refuses a key that could do nothing to the step.
fn check_keys(name: &Name, step: &Found, attempts: &[Attempt]) -> Result<(), Diagnostic> {
    let is_given = |key: fn(&Attempt) -> bool| attempts.iter().any(key);
    let has = |kind: fn(&Step) -> bool| step.actions().any(|(_, step)| kind(step));
    let why = if is_given(|it| it.skipped.is_some()) && step.step().guards.is_empty() {
        "has no `creates`, `unless`, `only_if` or `marker`, so `skipped` does nothing"
    } else if is_given(|it| it.approved.is_some())
        && !has(|it| matches!(it.action, Action::Approve { .. }))
    {
        "asks for no approval, so `approved` does nothing"
    } else if is_given(|it| it.stdout.is_some() || it.stderr.is_some())
        && !has(|it| !it.action.runs_as_written())
    {
        "asks no host, so its output can't be given"
    } else {
        return Ok(());
    };
    Err(Diagnostic::error("test::step", format!("`{}` {why}", name.value)).at(&name.span, ""))
}

/// A [`Given`] during one run.
#[derive(Default)]
pub(crate) struct Scenario {
    given: Given,
    /// How often each task has been attempted.
    attempted: Mutex<HashMap<TaskRef, usize>>,
    /// The hosts whose facts were read and not given.
    pub without_facts: Mutex<HostSet>,
}

impl Scenario {
    pub fn new(given: Given) -> Arc<Self> {
        Arc::new(Self { given, ..Self::default() })
    }
}

impl sortie_engine::Scenario for Scenario {
    fn attempt(&self, task: &TaskRef) -> Attempt {
        let Some(entries) = self.given.attempts.get(&*task.step) else { return Attempt::default() };
        let mut attempted = self.attempted.lock();
        let count = attempted.entry(task.clone()).or_default();
        let index = std::mem::replace(count, *count + 1);
        let each = on(entries, &task.host).filter_map(|all| all.get(index).or(all.last()));
        each.fold(Attempt::default(), |earlier, later| later.clone().or(earlier))
    }

    fn is_unreachable(&self, host: &str) -> bool {
        on(&self.given.unreachable, host).last() == Some(&true)
    }

    fn facts(&self, host: &str) -> Map<String, Value> {
        if on(&self.given.facts, host).next().is_none() {
            self.without_facts.lock().insert(host.into());
        }
        on(&self.given.facts, host).cloned().reduce(merged).unwrap_or_default()
    }

    fn secret(&self, name: &str) -> String {
        self.given.secrets.get(name).cloned().unwrap_or_else(|| format!("secret-{name}"))
    }
}

fn merged(mut earlier: Map<String, Value>, later: Map<String, Value>) -> Map<String, Value> {
    for (name, fact) in later {
        let fact = match (earlier.get(&name), fact) {
            (Some(Value::Object(old)), Value::Object(new)) => merged(old.clone(), new).into(),
            (_, fact) => fact,
        };
        earlier.insert(name, fact);
    }
    earlier
}
