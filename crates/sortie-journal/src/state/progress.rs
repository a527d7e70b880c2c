//! How far each step of one session has got, counted as events arrive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;

use super::StepState;
use crate::event::{HostStatus, RunInfo, StepInfo, TaskRef, TaskResult, TaskStatus};

const MOST_TITLE_VALUES: usize = 4;

pub struct StepProgress {
    pub info: StepInfo,
    /// The step or an enclosing group has `allow_failure`.
    pub allows_failure: bool,
    /// The step or an enclosing group has `retry`.
    pub retries: bool,
    /// How many of its tasks are running.
    pub running: usize,
    /// How many of its tasks wait, such as for a retry or a lock.
    pub waiting: usize,
    /// The times of its first and latest events in this session.
    pub active: Option<(Timestamp, Timestamp)>,
    /// The step has nothing left to do on any host.
    pub complete: bool,
    /// The first few values of each `{{ }}` that reads an item, in its title or in those of its groups.
    pub title_values: BTreeMap<String, IndexSet<String>>,
    parent: Option<usize>,
    children: Vec<usize>,
    /// The index is that of [`Progress::hosts`].
    states: Vec<StepState>,
    counts: [usize; StepState::COUNT],
}

impl StepProgress {
    /// How many hosts are in this state.
    pub fn count(&self, state: StepState) -> usize {
        self.counts[state as usize]
    }

    pub fn hosts(&self) -> usize {
        self.counts[StepState::Pending as usize..].iter().sum()
    }

    /// The seconds from its first event to its latest.
    pub fn duration(&self) -> f64 {
        self.active.map_or(0.0, |(first, last)| last.duration_since(first).as_secs_f64())
    }

    fn state(&self, host: usize) -> StepState {
        self.states.get(host).copied().unwrap_or(StepState::Absent)
    }

    fn set(&mut self, host: usize, state: StepState) {
        if self.states.len() <= host {
            self.states.resize(host + 1, StepState::Absent);
        }
        let old = std::mem::replace(&mut self.states[host], state);
        if old != StepState::Absent {
            self.counts[old as usize] -= 1;
        }
        self.counts[state as usize] += 1;
        self.complete &= state != StepState::Pending;
    }

    fn active_count(&mut self, waiting: bool) -> &mut usize {
        if waiting { &mut self.waiting } else { &mut self.running }
    }
}

/// A task that is running or waiting.
pub struct ActiveTask {
    pub task: TaskRef,
    pub since: Timestamp,
    pub activity: Activity,
}

pub enum Activity {
    /// The task's last line of output, or what it waits for. It may hold control characters.
    Text(String),
    Retry {
        delay_s: f64,
        attempts_left: u32,
    },
}

/// Whether a task is waiting, and a number that orders tasks by age.
type ActiveKey = (bool, u64);

#[derive(Default)]
pub struct Progress {
    pub steps: IndexMap<Arc<str>, StepProgress>,
    pub hosts: IndexSet<Arc<str>>,
    /// The hosts that the run waits for. `hosts` also has the controller, if there is a `finally`.
    pub expected_hosts: HashSet<Arc<str>>,
    pub ended_hosts: HashSet<Arc<str>>,
    pub failed_hosts: usize,
    active: BTreeMap<ActiveKey, ActiveTask>,
    active_keys: HashMap<TaskRef, ActiveKey>,
    activations: u64,
    /// The steps that the current event has completed.
    pub(super) completed: Vec<usize>,
}

impl Progress {
    /// The tasks that are running, or else the tasks that are waiting, oldest first.
    pub fn active_tasks(&self, waiting: bool) -> impl Iterator<Item = &ActiveTask> {
        self.active.range((waiting, 0)..=(waiting, u64::MAX)).map(|(_, task)| task)
    }

    /// The step's group. For the top of an included plan, it is the step that includes the plan.
    pub fn enclosing(&self, step: &StepProgress) -> Option<&StepProgress> {
        step.parent.map(|parent| &self.steps[parent])
    }

    pub(super) fn start_session(&mut self, info: &RunInfo) {
        let earlier = std::mem::take(self);
        self.add_plan(&info.steps, &info.hosts);
        // A resume keeps what has finished, and sends no events for it.
        for (key, before) in &earlier.steps {
            let key = info.baseline.as_ref().map_or_else(|| key.clone(), |it| it.keys.of_step(key));
            let Some(step) = self.steps.get_mut(&key) else { continue };
            for (&state, name) in before.states.iter().zip(&earlier.hosts) {
                if state.is_finished()
                    && let Some(host) = self.hosts.get_index_of(name)
                    && step.state(host) == StepState::Pending
                {
                    step.set(host, state);
                }
            }
        }
    }

    pub(super) fn add_plan(&mut self, steps: &[StepInfo], hosts: &[Arc<str>]) {
        self.hosts.extend(hosts.iter().cloned());
        self.expected_hosts.extend(hosts.iter().cloned());
        let mut members: HashMap<&str, Arc<[usize]>> = HashMap::new();
        for info in steps {
            let own = info.targets.as_ref().map(|names| {
                names.iter().map(|name| self.hosts.insert_full(name.clone()).0).collect()
            });
            let inherited = || members.get(info.parent.as_deref()?).cloned();
            let hosts = own.or_else(inherited).unwrap_or_default();
            let step = self.add_step(info);
            hosts.iter().for_each(|&host| self.steps[step].set(host, StepState::Pending));
            members.insert(&info.key, hosts);
        }
    }

    fn add_step(&mut self, info: &StepInfo) -> usize {
        if let Some((index, _, step)) = self.steps.get_full_mut(&info.key) {
            step.info = info.clone();
            return index;
        }
        let index = self.steps.len();
        let parent = info.outer_key().and_then(|key| self.steps.get_index_of(key));
        let group = parent.map(|parent| {
            self.steps[parent].children.push(index);
            &self.steps[parent]
        });
        let step = StepProgress {
            allows_failure: info.allow_failure || group.is_some_and(|group| group.allows_failure),
            retries: info.retries || group.is_some_and(|group| group.retries),
            info: info.clone(),
            running: 0,
            waiting: 0,
            active: None,
            complete: false,
            title_values: BTreeMap::new(),
            parent,
            children: Vec::new(),
            states: Vec::new(),
            counts: [0; StepState::COUNT],
        };
        self.steps.insert(info.key.clone(), step);
        index
    }

    /// Ends what the task was doing, at its step's latest event. Returns the indexes of the step and the host.
    pub(super) fn deactivate(&mut self, task: &TaskRef, at: Timestamp) -> Option<(usize, usize)> {
        let (index, _, step) = self.steps.get_full_mut(&task.step)?;
        step.active = Some((step.active.map_or(at, |(first, _)| first), at));
        if let Some(key @ (waiting, _)) = self.active_keys.remove(task) {
            self.active.remove(&key);
            *step.active_count(waiting) -= 1;
        }
        Some((index, self.hosts.get_index_of(&task.host)?))
    }

    /// A task starts to run, or starts the given `wait`.
    pub(super) fn activate(&mut self, task: &TaskRef, since: Timestamp, wait: Option<Activity>) {
        let Some((step, host)) = self.deactivate(task, since) else { return };
        let step = &mut self.steps[step];
        if step.info.loops == 0 {
            step.set(host, StepState::Pending);
        }
        *step.active_count(wait.is_some()) += 1;
        self.activations += 1;
        let key = (wait.is_some(), self.activations);
        self.active_keys.insert(task.clone(), key);
        let activity = wait.unwrap_or(Activity::Text(String::new()));
        self.active.insert(key, ActiveTask { task: task.clone(), since, activity });
    }

    /// Keeps the last line of `text` as what the task is doing.
    pub(super) fn describe(&mut self, task: &TaskRef, text: &str) {
        if let Some(active) = self.active_keys.get(task).and_then(|key| self.active.get_mut(key))
            && let Some(line) = text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty())
        {
            active.activity = Activity::Text(line.to_owned());
        }
    }

    pub(super) fn end_task(&mut self, task: &TaskRef, result: &TaskResult, at: Timestamp) {
        let Some((index, host)) = self.deactivate(task, at) else { return };
        let step = &mut self.steps[index];
        let ran = result.title_values.iter().filter(|_| result.status != TaskStatus::Skipped);
        for (tag, value) in ran.flat_map(|values| values.iter()) {
            let values = step.title_values.entry(tag.clone()).or_default();
            values.insert(if values.len() < MOST_TITLE_VALUES || values.contains(value) {
                value.clone()
            } else {
                "…".to_owned()
            });
        }
        let state = StepState::of(result, step.allows_failure);
        if task.items.len() > step.info.loops {
            return;
        }
        if step.info.loops > 0 {
            let worst = state.max(step.state(host));
            return self.steps[index].set(host, worst);
        }
        if step.info.group {
            self.miss_inside(index, host);
        }
        self.end_step(index, host, state);
    }

    pub(super) fn end_host(
        &mut self,
        host: &Arc<str>,
        caller: Option<&TaskRef>,
        status: HostStatus,
    ) {
        let top = caller.map(|caller| format!("{}/", caller.step)).unwrap_or_default();
        if let Some(top) = self.steps.get_index_of(top.as_str())
            && let Some(host) = self.hosts.get_index_of(host)
        {
            self.miss_inside(top, host);
        }
        if self.ended_hosts.insert(host.clone()) && status.is_failure() {
            self.failed_hosts += 1;
        }
    }

    fn end_step(&mut self, index: usize, host: usize, state: StepState) {
        let step = &mut self.steps[index];
        step.set(host, state);
        if step.count(StepState::Pending) == 0 && step.info.loops == 0 {
            self.complete(index);
        }
    }

    /// A step inside a loop is complete only when the loop is.
    fn complete(&mut self, step: usize) {
        for child in self.steps[step].children.clone() {
            if self.steps[child].info.loops > 0 {
                self.complete(child);
            }
        }
        if !std::mem::replace(&mut self.steps[step].complete, true) {
            self.completed.push(step);
        }
    }

    /// A host has left a group, so it misses the steps in there that it has not reached.
    fn miss_inside(&mut self, group: usize, host: usize) {
        for child in self.steps[group].children.clone() {
            self.miss_inside(child, host);
            if self.steps[child].state(host) == StepState::Pending {
                self.end_step(child, host, StepState::Missed);
            }
        }
    }

    /// A resume runs a task again, with everything inside it.
    pub(super) fn reset(&mut self, task: &TaskRef) {
        let position = self.steps.get_index_of(&task.step).zip(self.hosts.get_index_of(&task.host));
        let Some((step, host)) = position else { return };
        self.reset_inside(step, host);
        let parents = std::iter::successors(Some(step), |&step| self.steps[step].parent);
        for step in parents.collect::<Vec<_>>() {
            if self.steps[step].state(host).is_finished() {
                self.steps[step].set(host, StepState::Pending);
            }
        }
    }

    pub(super) fn reset_inside(&mut self, group: usize, host: usize) {
        for child in self.steps[group].children.clone() {
            if self.steps[child].state(host) != StepState::Absent {
                self.steps[child].set(host, StepState::Pending);
            }
            self.reset_inside(child, host);
        }
    }
}
