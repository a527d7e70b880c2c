//! Answers the engine's questions about hosts from a case's `given`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use sortie_engine::TaskRef;
use sortie_plan::test_file::{self, Attempt, Name, Spanned};
use sortie_plan::{Action, Program, Step};
use sortie_syntax::Diagnostic;

use crate::names::{Found, HostSet, Names};

/// It is far more than a step usually takes in a test, and far less than the timeout of a group.
const SLOW: Duration = Duration::from_millis(500);

/// Something that holds on some hosts, or with None on all.
type OnHosts<T> = (Option<HostSet>, T);

#[derive(Clone)]
pub(crate) struct Attempts {
    /// The only item that they are about: which of the task's loops, and the position in it.
    pub item: Option<(usize, u32)>,
    pub each: Vec<Attempt>,
}

impl Attempts {
    fn get(&self, task: &TaskRef, index: usize) -> Option<&Attempt> {
        let applies = self.item.is_none_or(|(depth, item)| task.items.get(depth) == Some(&item));
        self.each.get(index).or(self.each.last()).filter(|_| applies)
    }
}

/// In each list, a later entry wins.
#[derive(Clone, Default)]
pub(crate) struct Given {
    attempts: HashMap<String, Vec<OnHosts<Attempts>>>,
    unreachable: Vec<OnHosts<bool>>,
    facts: Vec<OnHosts<Map<String, Value>>>,
    secrets: HashMap<String, String>,
    /// The steps that the file has fail.
    pub failures: Vec<Spanned<(Found, Option<HostSet>)>>,
    /// The hosts that only a run can tell from a typo.
    pub later_hosts: Vec<Spanned<HostSet>>,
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
            let innermost = step.loop_depth().checked_sub(1);
            if written.item.is_some() && innermost.is_none() {
                let message = format!("`{}` is in no loop, so `item` does nothing", name.value);
                return Err(Diagnostic::error("test::step", message).at(&name.span, ""));
            }
            let own =
                Attempts { item: innermost.zip(written.item), each: written.attempts.clone() };
            // A group's guards don't skip each of its steps.
            let mut inner = own.clone();
            inner.each.iter_mut().for_each(|it| it.skipped = None);
            for (key, _) in step.actions().filter(|_| step.is_group()) {
                self.add_attempts(key, hosts.clone(), inner.clone());
            }
            if let Some((written, hosts)) =
                written.hosts.as_ref().zip(hosts.clone()).filter(|_| step.is_later)
            {
                self.later_hosts.push(Spanned { value: hosts, span: written.span.clone() });
            }
            let fails = |it: &Attempt| it.failed == Some(true) || it.exit_code > Some(0);
            if own.each.iter().any(fails) {
                self.failures.push(Spanned {
                    value: (step.clone(), hosts.clone()),
                    span: name.span.clone(),
                });
            }
            self.add_attempts(step.key.to_string(), hosts, own);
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

    /// A copy in which the step takes longer than all others, unless the file gives it a duration.
    pub fn with_slow(&self, step: &Found, hosts: &Option<HostSet>) -> Self {
        let mut given = self.clone();
        for (key, step) in step.actions() {
            let duration = Some(step.timeout.map_or(SLOW, |timeout| SLOW.min(timeout / 2)));
            let slow =
                Attempts { item: None, each: vec![Attempt { duration, ..Attempt::default() }] };
            given.attempts.entry(key).or_default().insert(0, (hosts.clone(), slow));
        }
        given
    }

    pub fn add_attempts(&mut self, key: String, hosts: Option<HostSet>, attempts: Attempts) {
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
    } else if is_given(|it| it.changed == Some(true)) && !has(|it| it.action.may_change()) {
        "changes nothing, so `changed` can't be true"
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
        let each = on(entries, &task.host).filter_map(|attempts| attempts.get(task, index));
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
