//! What a simulated run did, read from its events.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_engine::{
    Event, EventKind, Failure, FailureKind, HostStatus, TaskRef, TaskResult, TaskStatus,
};
use sortie_text::grouping::Grouped;

use crate::names::{Found, HostSet, Names};

/// How many kinds of host a failed case describes.
const MOST_DESCRIBED: usize = 5;

/// One task, from its first attempt to its end.
pub(crate) struct Visit {
    pub task: TaskRef,
    /// The positions of its events. A task that ended without an attempt has no start.
    pub start: Option<usize>,
    pub end: usize,
    pub result: Arc<TaskResult>,
}

impl Visit {
    pub fn has_failed(&self) -> bool {
        matches!(self.result.status, TaskStatus::Failed | TaskStatus::Unknown)
    }

    fn has_run(&self, step: &Found) -> bool {
        let TaskResult { status, failure, shared_from, .. } = &*self.result;
        let was_reached = failure.as_ref().is_none_or(|it| it.kind != FailureKind::Connection);
        let has_worked = was_reached && *status != TaskStatus::NotRun;
        self.start.is_some()
            && shared_from.is_none()
            && *status != TaskStatus::Skipped
            && (has_worked || step.is_group())
    }
}

#[derive(Default)]
pub(crate) struct Trace {
    /// By step, in the order in which they first ended.
    visits: IndexMap<Arc<str>, Vec<Visit>>,
    pub hosts: IndexMap<Arc<str>, HostStatus>,
    /// The hosts of the plans that were included with an inventory of their own.
    pub added: HostSet,
    /// The first template that could not be rendered, with its host.
    pub broken_template: Option<(Arc<str>, Failure)>,
}

impl Trace {
    pub fn of(events: Vec<Event>) -> Self {
        let (mut trace, mut starts) = (Self::default(), HashMap::new());
        for (position, event) in events.into_iter().enumerate() {
            match event.kind {
                EventKind::TaskStarted { task, .. } | EventKind::GroupEntered { task, .. } => {
                    starts.entry(task).or_insert(position);
                }
                EventKind::TaskFinished { task, result, .. } => {
                    trace.note_failure(&task.host, result.failure.as_deref());
                    let visit = Visit { start: starts.remove(&task), end: position, task, result };
                    trace.visits.entry(visit.task.step.clone()).or_default().push(visit);
                }
                EventKind::StepsAdded { hosts, .. } => trace.added.extend(hosts),
                EventKind::HostFinished { host, caller: None, status, failure, .. } => {
                    trace.note_failure(&host, failure.as_deref());
                    trace.hosts.insert(host, status);
                }
                _ => {}
            }
        }
        trace
    }

    fn note_failure(&mut self, host: &Arc<str>, failure: Option<&Failure>) {
        if let Some(failure) = failure.filter(|it| it.kind == FailureKind::Template) {
            self.broken_template.get_or_insert_with(|| (host.clone(), failure.clone()));
        }
    }

    pub fn visits(&self, step: &Found) -> impl Iterator<Item = &Visit> {
        self.visits.get(&step.key).into_iter().flatten()
    }

    /// The visits in which the step did its work, on these hosts or with None on any.
    pub fn runs(&self, step: &Found, hosts: Option<&HostSet>) -> Vec<&Visit> {
        let is_wanted = |it: &&Visit| hosts.is_none_or(|hosts| hosts.contains(&it.task.host));
        self.visits(step).filter(|it| it.has_run(step)).filter(is_wanted).collect()
    }

    /// Tells what each host went through, with `first` before the rest.
    pub fn describe(&self, names: &Names, first: &HostSet) -> String {
        let mut by_host = IndexMap::<_, Vec<_>>::new();
        for step in names.steps.iter().filter(|step| !step.is_group()) {
            for visit in self.visits(step).filter(|it| it.has_run(step) || it.has_failed()) {
                let mark = if visit.has_failed() { " (failed)" } else { "" };
                let told = (visit.end, format!("{}{mark}", step.step().title));
                by_host.entry(visit.task.host.clone()).or_default().push(told);
            }
        }
        self.hosts.keys().for_each(|host| _ = by_host.entry(host.clone()).or_default());
        by_host.sort_by(|a, _, b, _| (!first.contains(a), a).cmp(&(!first.contains(b), b)));
        let mut stories = Grouped::default();
        for (host, mut steps) in by_host {
            steps.sort();
            let mut steps: Vec<_> = steps.into_iter().map(|(_, told)| told).collect();
            steps.dedup();
            let steps = if steps.is_empty() { "no step".to_owned() } else { steps.join(", ") };
            let end = self.hosts.get(&host).map(|it| format!(" ended as {it} and"));
            stories.add(format!("{} ran {steps}", end.unwrap_or_default()), &host, ());
        }
        let more = stories.len().saturating_sub(MOST_DESCRIBED);
        let lines = stories.into_groups().take(MOST_DESCRIBED);
        let lines = lines.map(|(story, hosts, ())| hosts.within(60) + &story);
        let more = (more > 0).then(|| format!("… and {more} more"));
        lines.chain(more).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) fn hosts_of<'a>(visits: impl IntoIterator<Item = &'a Visit>) -> HostSet {
    visits.into_iter().map(|visit| visit.task.host.clone()).collect()
}
