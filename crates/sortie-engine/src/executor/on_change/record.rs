//! What a host keeps of an `on_change` that is due, and which of today's handlers that is.
//!
//! A plan is often edited between a failure and the next run. So a record names both the handlers and the step that
//! made them due, and either is enough to find them again.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use sortie_plan::{Program, StepId, Subject};
use sortie_system::hash::stable_hash;

/// This is a stored format. Each hash is a [`stable_hash`] in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The name of the file that has the `on_change`.
    pub plan: String,
    /// The hash of the handlers' fingerprints.
    handlers: String,
    /// The hash of the key of their group.
    key: String,
    /// The fingerprint of the step that made the change.
    step: String,
    /// How many other `on_change` lists stand between that step and these handlers.
    level: usize,
    /// The hashes of the names and values of the [`Subject`].
    subject: BTreeMap<String, String>,
}

pub(super) fn hash(text: &str) -> String {
    format!("{:016x}", stable_hash(text))
}

/// Only half of a value's hash is kept, since an item may hold a password.
fn hashed(subject: &Subject) -> BTreeMap<String, String> {
    subject.iter().map(|(name, value)| (hash(name), hash(value)[8..].to_owned())).collect()
}

/// The `on_change` lists of one program.
pub(crate) struct Handlers {
    /// What each list's records have in common.
    lists: BTreeMap<StepId, Record>,
    /// For each fingerprint, the lists that such a step makes due, with their levels.
    by_step: HashMap<String, Vec<(StepId, usize)>>,
}

impl Handlers {
    pub fn of(program: &Program) -> Self {
        let graph = &program.graph;
        let identify = |list: StepId| {
            let actions = graph.inside(list).filter(|&step| graph[step].group.is_none());
            let record = Record {
                plan: program[program[list].scope].plan.file_name().into_owned(),
                handlers: hash(&actions.map(|it| &*program[it].fingerprint).collect::<String>()),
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

    pub(super) fn record(&self, list: StepId, by: (&str, usize), subject: &Subject) -> Record {
        let (step, level, subject) = (by.0.to_owned(), by.1, hashed(subject));
        Record { step, level, subject, ..self.lists[&list].clone() }
    }

    /// Whether the record comes from a file of the same name as one that has an `on_change` today.
    pub(super) fn has_file_of(&self, record: &Record) -> bool {
        self.lists.values().any(|list| list.plan == record.plan)
    }

    /// The lists that fit the record best. There are several only if they are alike.
    pub(super) fn owners(&self, record: &Record) -> Vec<StepId> {
        let made_due = self.by_step.get(&record.step).map_or(&[][..], Vec::as_slice);
        let fit = |(&list, own): (&StepId, &Record)| {
            let has_step = made_due.iter().any(|&(due, _)| due == list);
            let has_handlers = own.handlers == record.handlers;
            let has_level = made_due.contains(&(list, record.level));
            let fit = [has_step && has_handlers, has_level, has_handlers, has_step];
            (own.plan == record.plan && fit.contains(&true))
                .then_some(((fit, own.key == record.key), list))
        };
        let fitting: Vec<_> = self.lists.iter().filter_map(fit).collect();
        let best = fitting.iter().map(|&(fit, _)| fit).max();
        fitting.into_iter().filter(|&(fit, _)| Some(fit) == best).map(|(_, list)| list).collect()
    }
}

impl Record {
    /// Whether no param or item that the handlers read has another value now.
    pub(super) fn is_about(&self, subject: &Subject) -> bool {
        let now = hashed(subject);
        self.subject.iter().all(|(name, then)| now.get(name).is_none_or(|now| now == then))
    }
}
