//! What a host keeps of an `on_change` that is due, and which of today's handlers that is.
//!
//! A plan is often edited between a failure and the next run. So a record names both the handlers and the step that
//! made them due, and either is enough to find them again. Many plans have the same file name, so the step counts only
//! in a folder of the same name. The handlers count anywhere, since it does not matter which plan restarts a service.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use sortie_plan::{Action, Body, Program, Step, StepId, Subject, local_path};
use sortie_system::hash::stable_hash;

use crate::executor::Settings;

/// This is a stored format. Each hash is a [`stable_hash`] in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The name of the file that has the `on_change`.
    pub plan: String,
    /// The hash of the name of that file's folder.
    folder: String,
    /// The hash of the handlers' fingerprints and local scripts.
    handlers: String,
    /// The hash of what they inherit and read that is not in `subject`.
    context: String,
    /// The hash of the key of their group.
    key: String,
    /// The fingerprint of the step that made the change.
    step: String,
    /// How many other `on_change` lists stand between that step and these handlers.
    level: usize,
    /// The hashes of the names and values of the params and items that they read.
    subject: BTreeMap<String, String>,
}

pub(super) fn hash(text: &str) -> String {
    format!("{:016x}", stable_hash(text))
}

/// Only half of the hash is kept, since a value may be a password.
fn hash_value(value: &str) -> String {
    hash(value)[8..].to_owned()
}

/// What a list of handlers acts on, on one host.
pub(super) struct Target {
    context: String,
    subject: BTreeMap<String, String>,
}

impl Target {
    pub fn new(subject: &Subject, settings: &Settings) -> Self {
        let context = serde_json::json!([settings.cwd, settings.env, subject.others]);
        let given = subject.given.iter().map(|(name, value)| (hash(name), hash_value(value)));
        Self { context: hash_value(&context.to_string()), subject: given.collect() }
    }
}

/// The text of the step's local script, which its fingerprint leaves out.
fn script_of(step: &Step) -> Option<String> {
    let Action::Command(command) = &step.action else { return None };
    let Body::File { src, .. } = &command.body else { return None };
    std::fs::read_to_string(local_path(&step.folder, src.as_literal()?)).ok()
}

/// The `on_change` lists of one program.
pub(super) struct Handlers {
    /// What each list's records have in common.
    lists: BTreeMap<StepId, Record>,
    /// For each fingerprint, the lists that such a step makes due, with their levels.
    by_step: HashMap<String, Vec<(StepId, usize)>>,
}

impl Handlers {
    pub fn of(program: &Program) -> Self {
        let graph = &program.graph;
        let identify = |list: StepId| {
            let steps = graph.inside(list).skip(1).map(|step| &program[step]);
            let texts = steps.map(|it| it.fingerprint.clone() + &script_of(it).unwrap_or_default());
            let plan = &program[program[list].scope].plan;
            let record = Record {
                plan: plan.file_name().into_owned(),
                folder: hash(&plan.folder.file_name().unwrap_or_default().to_string_lossy()),
                handlers: hash(&texts.collect::<String>()),
                context: String::new(),
                key: hash(&program[list].key),
                step: String::new(),
                level: 0,
                subject: BTreeMap::new(),
            };
            (list, record)
        };
        let lists: BTreeMap<_, _> =
            graph.ids().filter(|&step| program.is_on_change(step)).map(identify).collect();
        let mut by_step = HashMap::<_, Vec<_>>::new();
        for step in graph.ids().filter(|&step| !lists.is_empty() && graph[step].group.is_none()) {
            let due = program.handlers_of(step).zip(0..);
            by_step.entry(program[step].fingerprint.clone()).or_default().extend(due);
        }
        Self { lists, by_step }
    }

    pub fn record(&self, list: StepId, (step, level): (&str, usize), target: &Target) -> Record {
        let (context, subject) = (target.context.clone(), target.subject.clone());
        Record { step: step.to_owned(), level, context, subject, ..self.lists[&list].clone() }
    }

    /// Whether the record seems to come from a file that has an `on_change` today.
    pub fn has_file_of(&self, record: &Record) -> bool {
        self.lists.values().any(|list| (&list.plan, &list.folder) == (&record.plan, &record.folder))
    }

    /// The lists that fit the record best. There are several only if they are alike.
    pub fn owners(&self, record: &Record) -> Vec<StepId> {
        let made_due = self.by_step.get(&record.step).map_or(&[][..], Vec::as_slice);
        let fit = |(&list, own): (&StepId, &Record)| {
            let has_step = made_due.iter().any(|&(due, _)| due == list);
            let has_handlers = own.handlers == record.handlers;
            let has_level = made_due.contains(&(list, record.level));
            let fit = [has_step && has_handlers, has_level, has_handlers, has_step];
            let fits = has_handlers || (has_step && own.folder == record.folder);
            (own.plan == record.plan && fits).then_some(((fit, own.key == record.key), list))
        };
        let fitting: Vec<_> = self.lists.iter().filter_map(fit).collect();
        let best = fitting.iter().map(|&(fit, _)| fit).max();
        fitting.into_iter().filter(|&(fit, _)| Some(fit) == best).map(|(_, list)| list).collect()
    }

    /// Whether the record's owner `list` makes up for it, when it acts on `target`.
    pub fn settles(&self, list: StepId, record: &Record, target: &Target) -> bool {
        let own = &self.lists[&list];
        let has_step =
            self.by_step.get(&record.step).is_some_and(|due| due.iter().any(|it| it.0 == list));
        let is_same = own.handlers == record.handlers && target.context == record.context;
        let agrees = |(name, then)| target.subject.get(name).is_none_or(|now| now == then);
        (is_same || (has_step && own.folder == record.folder)) && record.subject.iter().all(agrees)
    }
}
