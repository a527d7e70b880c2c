//! A run's result document: the fold of its events.

mod drift;
mod name_map;
mod roster;
mod step;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

pub use drift::Drift;
pub use name_map::NameMap;
use roster::{Roster, includes_a_plan};
pub use step::StepReport;

use crate::event::{
    Event, EventKind, Failure, HostStatus, RunInfo, RunStatus, StepInfo, TaskRef, TaskResult,
    TaskStatus,
};

/// What happened in a run, by host and step. Its JSON is what `--json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// The document's version, 1.
    pub format: u32,
    /// The run's id.
    pub run: String,
    /// How it ended.
    pub status: RunStatus,
    /// The plan's file.
    pub plan: Option<PathBuf>,
    /// Nothing was changed.
    pub dry_run: bool,
    /// When it first started.
    pub started_at: Timestamp,
    /// How long it has run, over all its resumes.
    pub duration_s: f64,
    /// A task changed a host.
    pub changed: bool,
    /// A dry run found drift.
    pub drift: bool,
    /// A fault of the controller, such as a full disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Every host, in inventory order.
    pub hosts: NameMap<HostReport>,
    /// The plan's `finally` steps, if it has any.
    #[serde(skip_serializing_if = "NameMap::is_empty")]
    pub finally: NameMap<StepReport>,
    /// How it was last started.
    #[serde(skip)]
    pub info: Arc<RunInfo>,
    /// Every step by key, those of plans included during the run too.
    #[serde(skip)]
    pub steps: NameMap<StepInfo>,
}

/// What happened on one host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HostReport {
    /// How it ended.
    pub status: HostStatus,
    /// The plan's outputs.
    pub outputs: serde_json::Map<String, serde_json::Value>,
    /// Why it failed, where no step says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    /// Its steps by key, in the plan's order.
    pub steps: NameMap<StepReport>,
}

impl RunReport {
    /// How many hosts ended in each way.
    pub fn counts(&self) -> BTreeMap<HostStatus, usize> {
        let mut counts = BTreeMap::new();
        for host in self.hosts.values() {
            *counts.entry(host.status).or_default() += 1;
        }
        counts
    }

    /// The key and result of the step that made `host` fail. It is the first that was not allowed
    /// to fail, since what fails after it is a handler or was killed in its wake.
    #[doc(hidden)]
    pub fn culprit<'a>(&self, host: &'a HostReport) -> Option<(&'a str, &'a TaskResult)> {
        let is_allowed = |key: &str| {
            std::iter::successors(self.steps.get(key), |step| self.steps.get(step.parent.as_ref()?))
                .any(|step| step.allow_failure)
        };
        let failed =
            || host.steps.iter().filter_map(|(key, step)| Some((&**key, step.failed_result()?)));
        // `allow_failure` doesn't cover everything, such as an unknown outcome.
        let last = || failed().next_back().filter(|_| host.failure.is_none());
        failed().find(|(key, _)| !is_allowed(key)).or_else(last)
    }
}

/// Folds events into a [`RunReport`], for a live run and for a replay alike.
#[derive(Clone, Default)]
pub struct ReportBuilder {
    report: Option<RunReport>,
    /// The hosts of each step that has its own, the top of a plan included during the run among them.
    targets: HashMap<Arc<str>, Vec<Arc<str>>>,
    roster: Roster,
    /// When the session that has not yet finished began, and its latest event.
    session: Option<(Timestamp, Timestamp)>,
}

impl ReportBuilder {
    pub fn apply(&mut self, event: &Event) {
        if let EventKind::RunStarted(info) = &event.kind {
            self.start(info, event.at);
        }
        if let Some((_, latest)) = &mut self.session {
            *latest = event.at;
        }
        let Some(report) = &mut self.report else { return };
        match &event.kind {
            EventKind::StepsAdded { caller, steps, hosts } => self.add(Some(caller), steps, hosts),
            EventKind::GroupEntered { task, attempt, .. } => {
                if *attempt > 1 {
                    report.reset_inside(task);
                }
                report.update(task, |step| step.start(*attempt, event.at));
            }
            EventKind::TaskStarted { task, attempt, .. } => {
                report.update(task, |step| step.start(*attempt, event.at))
            }
            EventKind::TaskRetrying { task, result, .. }
            | EventKind::TaskFinished { task, result } => {
                report.changed |= result.changed && !report.dry_run;
                report.drift |= result.drift;
                report.update(task, |step| step.finish(result.clone()));
            }
            EventKind::HostFinished { host, caller, status, outputs, failure } => {
                let Some(entry) = report.hosts.0.get_mut(host) else { return };
                // A host may serve both a plan and one that it includes, and then the worse end counts.
                let first = entry.status == HostStatus::Running;
                entry.status = if first { *status } else { entry.status.max(*status) };
                if first || caller.is_none() {
                    entry.outputs = outputs.clone();
                }
                entry.failure = failure.clone().or(entry.failure.take());
            }
            EventKind::RunFinished { status, duration_s, error } => {
                report.status = *status;
                report.duration_s += duration_s;
                report.error = error.clone();
                self.session = None;
            }
            _ => {}
        }
    }

    fn start(&mut self, info: &Arc<RunInfo>, at: Timestamp) {
        self.close_session();
        let report = self.report.get_or_insert_with(|| RunReport {
            format: 1,
            run: info.run.clone(),
            status: RunStatus::Running,
            plan: info.plan.clone(),
            dry_run: info.dry_run,
            started_at: at,
            duration_s: 0.0,
            changed: false,
            drift: false,
            error: None,
            hosts: NameMap::default(),
            finally: NameMap::default(),
            info: info.clone(),
            steps: NameMap::default(),
        });
        report.status = RunStatus::Running;
        report.error = None;
        report.info = info.clone();
        self.session = Some((at, at));
        self.add(None, &info.steps, &info.hosts);
    }

    /// Counts the time of a session whose controller died.
    fn close_session(&mut self) {
        if let (Some((began, latest)), Some(report)) = (self.session.take(), &mut self.report) {
            report.duration_s += latest.duration_since(began).as_secs_f64();
        }
    }

    fn add(&mut self, caller: Option<&TaskRef>, steps: &[StepInfo], hosts: &[Arc<str>]) {
        let Some(report) = &mut self.report else { return };
        self.roster.begin(caller, hosts);
        report.replace_steps(steps);
        for step in steps {
            if let Some(targets) = &step.targets {
                self.targets.entry(step.key.clone()).or_default().extend(targets.iter().cloned());
            }
        }
        for host in hosts {
            let entry = report.hosts.0.entry(host.clone()).or_insert_with(|| HostReport {
                status: HostStatus::Running,
                outputs: serde_json::Map::new(),
                failure: None,
                steps: NameMap::default(),
            });
            entry.status = HostStatus::Running;
            entry.failure = None;
        }
    }

    /// The report so far, or None before the first event. `alive` says whether a controller is still at work on it.
    pub fn finish(mut self, alive: bool) -> Option<RunReport> {
        self.close_session();
        let mut report = self.report?;
        let alive = alive && report.status == RunStatus::Running;
        if !alive && report.status == RunStatus::Running {
            report.status = RunStatus::Interrupted;
        }
        report.add_unreached(&self.targets);
        let steps = &report.steps;
        for host in report.hosts.values_mut() {
            pass_skips_down(&mut host.steps, steps);
            settle(&mut host.steps, steps, alive);
            if !alive && host.status == HostStatus::Running {
                let worst = host.steps.values().map(|step| step.result.status).max();
                host.status = match worst {
                    Some(TaskStatus::Unknown) => HostStatus::Unknown,
                    _ => HostStatus::Stopped,
                };
            }
        }
        // A host leaves with its last step, or if its facts turned out not to select it.
        let members = self.roster.hosts(steps);
        report
            .hosts
            .retain(|name, host| members.contains(&**name) || host.status == HostStatus::Unknown);
        pass_skips_down(&mut report.finally, steps);
        settle(&mut report.finally, steps, alive);
        Some(report)
    }
}

/// No event tells of the steps inside a group that was skipped.
fn pass_skips_down(NameMap(reports): &mut NameMap<StepReport>, steps: &NameMap<StepInfo>) {
    for step in steps.values() {
        if let Some(parent) = step.parent.as_ref().filter(|parent| !parent.is_empty())
            && let [Some(report), Some(group)] = reports.get_disjoint_mut([&step.key, parent])
        {
            report.skip_with(group);
        }
    }
}

/// Puts a host's steps in the plan's order, and gives each its final status.
fn settle(
    NameMap(reports): &mut NameMap<StepReport>,
    NameMap(steps): &NameMap<StepInfo>,
    alive: bool,
) {
    // A step that a later edit removed is dropped, unless nobody knows how it ended.
    reports.retain(|key, report| {
        steps.contains_key(key) || report.result.status == TaskStatus::Unknown
    });
    reports.sort_by_cached_key(|key, _| steps.get_index_of(key));
    for (key, report) in reports {
        let step = steps.get(key);
        report.settle(
            step.map_or(0, |step| step.loops),
            step.is_some_and(|step| step.group),
            alive,
        );
    }
}

impl RunReport {
    /// Puts one plan's steps in place of those that it had. The keys of all start with the first's.
    fn replace_steps(&mut self, steps: &[StepInfo]) {
        let (Some(top), NameMap(all)) = (steps.first(), &mut self.steps) else { return };
        let today: HashMap<_, _> = steps.iter().map(|step| (&*step.key, step)).collect();
        // The steps of a plan that it includes during the run are not among them, and stay.
        let is_included = |key: &str| {
            let includer = key.rmatch_indices('/').find_map(|(end, _)| today.get(&key[..end]));
            !today.contains_key(key) && includer.is_some_and(|step| includes_a_plan(step))
        };
        let later = all.split_off(all.get_index_of(&top.key).unwrap_or(all.len()));
        all.extend(steps.iter().map(|step| (step.key.clone(), step.clone())));
        let stays = |key: &str| !key.starts_with(&*top.key) || is_included(key);
        all.extend(later.into_iter().filter(|(key, _)| stays(key)));
    }

    fn update(&mut self, task: &TaskRef, change: impl FnOnce(&mut StepReport)) {
        let Some(info) = self.steps.get(&task.step).filter(|info| info.parent.is_some()) else {
            return;
        };
        let reports = match self.hosts.0.get_mut(&task.host) {
            _ if info.finally => &mut self.finally,
            Some(host) => &mut host.steps,
            None => return,
        };
        change(reports.0.entry(info.key.clone()).or_default().item_mut(&task.items));
    }

    /// A group starts again, so the results inside it become history.
    fn reset_inside(&mut self, group: &TaskRef) {
        let Some(host) = self.hosts.0.get_mut(&group.host) else { return };
        for (key, report) in &mut host.steps.0 {
            let mut lineage = std::iter::successors(self.steps.get(key), |step| {
                self.steps.get(step.parent.as_ref()?)
            });
            if *key != group.step && lineage.any(|step| step.key == group.step) {
                report.item_mut(&group.items).reset();
            }
        }
    }

    fn add_unreached(&mut self, targets: &HashMap<Arc<str>, Vec<Arc<str>>>) {
        let not_run = StepReport::from(Arc::new(TaskResult::new(TaskStatus::NotRun)));
        for step in self.steps.values().filter(|step| step.parent.is_some()) {
            if step.finally {
                self.finally.0.entry(step.key.clone()).or_insert_with(|| not_run.clone());
                continue;
            }
            let mut lineage =
                std::iter::successors(Some(step), |step| self.steps.get(step.parent.as_ref()?));
            for name in lineage.find_map(|step| targets.get(&step.key)).into_iter().flatten() {
                if let Some(host) = self.hosts.0.get_mut(name) {
                    host.steps.0.entry(step.key.clone()).or_insert_with(|| not_run.clone());
                }
            }
        }
    }
}
