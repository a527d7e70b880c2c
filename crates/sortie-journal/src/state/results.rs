//! Collects each task's latest result, and builds the [`RunReport`] from them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::plan_hosts::PlanHosts;
use crate::event::{
    Failure, HostStatus, KeyChanges, PlanStart, RunInfo, RunKind, RunStatus, StepInfo, TaskRef,
    TaskResult, TaskStatus,
};
use crate::report::{HostReport, NameMap, RunReport, StepReport};

#[derive(Clone, Default)]
pub(super) struct Results {
    /// None until a session starts. Until then, nothing is collected.
    report: Option<RunReport>,
    /// The hosts of each step that has its own. The top of an included plan is such a step.
    targets: HashMap<Arc<str>, Vec<Arc<str>>>,
    plan_hosts: PlanHosts,
    /// The times of the first and latest events of the session that has not finished.
    session: Option<(Timestamp, Timestamp)>,
    /// The result that stands for each successful one with this `changed` and `attempts`.
    summaries: HashMap<(bool, u32), Arc<TaskResult>>,
}

impl Results {
    pub(super) fn advance_clock(&mut self, now: Timestamp) {
        if let Some((_, latest)) = &mut self.session {
            *latest = now;
        }
    }

    pub(super) fn start_attempt(&mut self, task: &TaskRef, attempt: u32, at: Timestamp) {
        if let Some(step) = self.report.as_mut().and_then(|report| report.entry(task)) {
            step.start(attempt, at);
        }
    }

    /// Returns what to keep of `result` in a summary, unless that is all of it.
    pub(super) fn summary_of(&mut self, result: &TaskResult) -> Option<Arc<TaskResult>> {
        let report = self.report.as_ref()?;
        if result.status != TaskStatus::Ok || report.info.kind != RunKind::Plan {
            return None;
        }
        if report.dry_run {
            let (stdout, stderr, stdout_base64, stderr_base64, value) = Default::default();
            let shown = result.clone();
            return Some(Arc::new(TaskResult {
                stdout,
                stderr,
                stdout_base64,
                stderr_base64,
                value,
                ..shown
            }));
        }
        let &TaskResult { changed, attempts, .. } = result;
        let summary =
            || Arc::new(TaskResult { changed, attempts, ..TaskResult::new(TaskStatus::Ok) });
        Some(self.summaries.entry((changed, attempts)).or_insert_with(summary).clone())
    }

    pub(super) fn end_attempt(&mut self, task: &TaskRef, result: &Arc<TaskResult>) {
        let Some(report) = &mut self.report else { return };
        report.changed |= result.changed && !report.dry_run;
        report.drift |= result.drift;
        if let Some(step) = report.entry(task) {
            step.replace(result.clone());
        }
    }

    /// Moves the results inside a group to their steps' earlier attempts.
    pub(super) fn reset_inside(&mut self, group: &TaskRef) {
        let Some(RunReport { hosts, steps, .. }) = &mut self.report else { return };
        let Some(host) = hosts.0.get_mut(&group.host) else { return };
        for (key, report) in &mut host.steps.0 {
            if steps.lineage(key).skip(1).any(|step| step.key == group.step) {
                report.item_mut(&group.items).reset();
            }
        }
    }

    /// A resume runs a task again, with everything inside it.
    pub(super) fn reset(&mut self, task: &TaskRef) {
        let step = self.report.as_ref().and_then(|report| report.steps.get(&task.step));
        if step.is_some_and(|step| step.group || step.includes_a_plan()) {
            self.reset_inside(task);
        }
        self.report.as_mut().and_then(|report| report.entry(task)).map(StepReport::reset);
    }

    /// Whether the step is one of `outer`, or inside one.
    pub(super) fn is_inside(&self, step: &str, outer: &HashSet<Arc<str>>) -> bool {
        self.report.iter().flat_map(|it| it.steps.lineage(step)).any(|it| outer.contains(&it.key))
    }

    /// Moves the results of a plan's steps to the keys that the steps have from now on.
    pub(super) fn rename(&mut self, start: PlanStart, keys: &KeyChanges) {
        let Some(report) = self.report.as_mut().filter(|_| !keys.is_empty()) else { return };
        // Each task that includes a plan renames the steps of its own hosts when it starts.
        let own: HashSet<_> = start.hosts.iter().collect();
        let hosts = report.hosts.0.iter_mut();
        let hosts = hosts.filter(|(name, _)| start.caller.is_none() || own.contains(name));
        for NameMap(steps) in hosts.map(|(_, host)| &mut host.steps).chain([&mut report.finally]) {
            *steps = steps.drain(..).map(|(key, step)| (keys.of_step(&key), step)).collect();
        }
        if start.caller.is_none() {
            let renamed = |(key, mut step): (_, StepInfo)| {
                (step.key, step.parent) =
                    (keys.of_step(&key), step.parent.map(|it| keys.of_step(&it)));
                (step.key.clone(), step)
            };
            report.steps.0 = report.steps.0.drain(..).map(renamed).collect();
            self.targets = self.targets.drain().map(|(key, it)| (keys.of_step(&key), it)).collect();
        }
        self.plan_hosts.rename(start.caller, keys);
    }

    pub(super) fn end_host(
        &mut self,
        host: &str,
        caller: Option<&TaskRef>,
        status: HostStatus,
        outputs: &serde_json::Map<String, serde_json::Value>,
        failure: Option<&Failure>,
    ) {
        let Some(entry) = self.report.as_mut().and_then(|report| report.hosts.0.get_mut(host))
        else {
            return;
        };
        entry.steps.0.shrink_to_fit();
        // A host may be in both a plan and a plan that it includes. The worse status then counts.
        let first = entry.status == HostStatus::Running;
        entry.status = if first { status } else { entry.status.max(status) };
        if first || caller.is_none() {
            entry.outputs = outputs.clone();
        }
        entry.failure = failure.cloned().map(Box::new).or(entry.failure.take());
    }

    pub(super) fn end_session(
        &mut self,
        status: RunStatus,
        duration_s: f64,
        error: Option<String>,
    ) {
        let Some(report) = &mut self.report else { return };
        (report.status, report.error) = (status, error);
        report.duration_s += duration_s;
        self.session = None;
    }

    pub(super) fn start_session(&mut self, info: &Arc<RunInfo>, at: Timestamp) {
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
            key_changes: Vec::new(),
            sessions: Vec::new(),
        });
        report.sessions.push((at, info.operator(), info.folder.clone()));
        report
            .key_changes
            .push(info.baseline.as_ref().map(|it| it.keys.clone()).unwrap_or_default());
        report.status = RunStatus::Running;
        report.error = None;
        report.info = info.clone();
        self.session = Some((at, at));
        self.add_plan(None, &info.steps, &info.hosts);
    }

    /// Counts the time of a session whose controller died.
    fn close_session(&mut self) {
        if let (Some((began, latest)), Some(report)) = (self.session.take(), &mut self.report) {
            report.duration_s += latest.duration_since(began).as_secs_f64();
        }
    }

    pub(super) fn add_plan(
        &mut self,
        caller: Option<&TaskRef>,
        steps: &[StepInfo],
        hosts: &[Arc<str>],
    ) {
        let Some(report) = &mut self.report else { return };
        self.plan_hosts.begin(caller, hosts);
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

    pub(super) fn into_report(mut self, alive: bool) -> Option<RunReport> {
        self.close_session();
        let mut report = self.report?;
        let alive = alive && report.status == RunStatus::Running;
        if !alive && report.status == RunStatus::Running {
            report.status = RunStatus::Interrupted;
        }
        report.add_unreached(&self.targets);
        let steps = &report.steps;
        for host in report.hosts.0.values_mut() {
            inherit_skips(&mut host.steps, steps);
            finalize(&mut host.steps, steps, alive);
            if !alive && host.status == HostStatus::Running {
                let worst = host.steps.values().map(|step| step.result.status).max();
                host.status = match worst {
                    Some(TaskStatus::Unknown) => HostStatus::Unknown,
                    _ => HostStatus::Stopped,
                };
            }
        }
        // A host leaves the report if its last step was removed, or if its facts did not select it.
        let members = self.plan_hosts.hosts(steps);
        let NameMap(hosts) = &mut report.hosts;
        hosts.retain(|name, host| members.contains(&**name) || host.status == HostStatus::Unknown);
        inherit_skips(&mut report.finally, steps);
        finalize(&mut report.finally, steps, alive);
        Some(report)
    }
}

/// The steps inside a skipped group have no events, so they inherit the group's status.
fn inherit_skips(NameMap(reports): &mut NameMap<StepReport>, steps: &NameMap<StepInfo>) {
    for step in steps.values() {
        if let Some(parent) = step.parent.as_ref().filter(|parent| !parent.is_empty())
            && let [Some(report), Some(group)] = reports.get_disjoint_mut([&step.key, parent])
        {
            report.skip_with(group);
        }
    }
}

/// Puts a host's steps in the plan's order, and gives each its final status.
fn finalize(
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
        report.finalize(
            step.map_or(0, |step| step.loops),
            step.is_some_and(|step| step.group),
            alive,
        );
    }
}

impl RunReport {
    /// Replaces one plan's steps. The first step's key is a prefix of all the other keys.
    fn replace_steps(&mut self, steps: &[StepInfo]) {
        let (Some(top), NameMap(all)) = (steps.first(), &mut self.steps) else { return };
        let today: HashMap<_, _> = steps.iter().map(|step| (&*step.key, step)).collect();
        // The steps of a plan that this plan includes during the run are not in `steps`, and must stay.
        let is_included = |key: &str| {
            let includer = key.rmatch_indices('/').find_map(|(end, _)| today.get(&key[..end]));
            !today.contains_key(key) && includer.is_some_and(|step| step.includes_a_plan())
        };
        let later = all.split_off(all.get_index_of(&top.key).unwrap_or(all.len()));
        all.extend(steps.iter().map(|step| (step.key.clone(), step.clone())));
        let stays = |key: &str| !key.starts_with(&*top.key) || is_included(key);
        all.extend(later.into_iter().filter(|(key, _)| stays(key)));
    }

    /// Returns None for the top of a plan, which is not a step of the report.
    fn entry(&mut self, task: &TaskRef) -> Option<&mut StepReport> {
        let info = self.steps.get(&task.step).filter(|info| info.parent.is_some())?;
        let reports = if info.finally {
            &mut self.finally
        } else {
            &mut self.hosts.0.get_mut(&task.host)?.steps
        };
        Some(reports.0.entry(info.key.clone()).or_default().item_mut(&task.items))
    }

    fn add_unreached(&mut self, targets: &HashMap<Arc<str>, Vec<Arc<str>>>) {
        for step in self.steps.values().filter(|step| step.parent.is_some()) {
            if step.finally {
                self.finally.0.entry(step.key.clone()).or_default();
                continue;
            }
            let names = self.steps.lineage(&step.key).find_map(|step| targets.get(&step.key));
            for name in names.into_iter().flatten() {
                if let Some(host) = self.hosts.0.get_mut(name) {
                    host.steps.0.entry(step.key.clone()).or_default();
                }
            }
        }
    }
}
