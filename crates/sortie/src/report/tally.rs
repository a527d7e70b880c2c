//! Counts how far each step has got, from events. The work per event doesn't grow with the fleet.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use sortie_engine::{Event, EventKind, RunInfo, StepInfo, TaskRef, TaskResult};
use sortie_journal::state::StepState;

use super::wording;
use crate::console::text::{last_line, one_line};

pub struct StepTally {
    pub info: StepInfo,
    pub label: String,
    /// It, or a group round it, has `allow_failure`.
    pub allows_failure: bool,
    /// It, or a group round it, has `retry`.
    pub retries: bool,
    /// Its tasks that are running, and those that wait for a retry, a lock or the like.
    pub running: usize,
    pub waiting: usize,
    /// Its first and latest events in this session.
    pub active: Option<(Timestamp, Timestamp)>,
    /// It has nothing left to do, and was handed out by [`Tally::take_completed`].
    pub complete: bool,
    children: Vec<usize>,
    states: Vec<StepState>,
    counts: [usize; StepState::COUNT],
}

impl StepTally {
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

    fn put(&mut self, host: usize, state: StepState) {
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
}

/// A task that has begun and not ended.
pub struct Underway {
    pub task: TaskRef,
    pub since: Timestamp,
    /// Its last line of output, or what it waits for.
    pub doing: String,
    waiting: bool,
}

/// Whether a task is waiting, and a number that orders tasks by age.
type Ticket = (bool, u64);

#[derive(Default)]
pub struct Tally {
    pub steps: IndexMap<Arc<str>, StepTally>,
    pub hosts: IndexSet<Arc<str>>,
    /// The hosts that the run waits for. `hosts` also has the controller, if there is a `finally`.
    pub expected: HashSet<Arc<str>>,
    pub ended: HashSet<Arc<str>>,
    pub failed_hosts: usize,
    underway: BTreeMap<Ticket, Underway>,
    tickets: HashMap<TaskRef, Ticket>,
    next_ticket: u64,
    completed: Vec<usize>,
}

impl Tally {
    pub fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::RunStarted(info) => self.start(info),
            EventKind::StepsAdded { steps, hosts, .. } => self.add(steps, hosts),
            EventKind::GroupEntered { task, attempt, .. } => {
                self.leave(task);
                if let Some((step, host)) = self.touch(task, event.at).filter(|_| *attempt > 1) {
                    self.reopen_inside(step, host);
                }
            }
            EventKind::TaskStarted { task, .. } => self.begin(task, event.at, None),
            EventKind::TaskWaiting { task, message, .. } => {
                self.begin(task, event.at, Some(one_line(message)))
            }
            EventKind::TaskRetrying { task, delay_s, attempts_left, .. } => {
                self.begin(task, event.at, Some(wording::retry(*delay_s, *attempts_left)));
            }
            EventKind::TaskPrinted { task, text, .. }
            | EventKind::ChangeStarted { task, summary: text, .. } => {
                let underway =
                    self.tickets.get(task).and_then(|ticket| self.underway.get_mut(ticket));
                if let (Some(underway), Some(line)) = (underway, last_line(text)) {
                    underway.doing = line;
                }
            }
            EventKind::TaskFinished { task, result, .. } => self.finish(task, result, event.at),
            EventKind::HostFinished { host, caller, status, .. } => {
                let top =
                    caller.as_ref().map(|caller| format!("{}/", caller.step)).unwrap_or_default();
                if let (Some(top), Some(host)) =
                    (self.steps.get_index_of(top.as_str()), self.hosts.get_index_of(host))
                {
                    self.close_inside(top, host);
                }
                if self.ended.insert(host.clone()) && status.is_failure() {
                    self.failed_hosts += 1;
                }
            }
            _ => {}
        }
    }

    /// The tasks that are running, or else those that are waiting, oldest first.
    pub fn underway(&self, waiting: bool) -> impl Iterator<Item = &Underway> {
        self.underway.range((waiting, 0)..=(waiting, u64::MAX)).map(|(_, task)| task)
    }

    /// The steps that have ended on all their hosts since the last call.
    pub fn take_completed(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.completed)
    }

    /// Gives up waiting for the steps that have not ended.
    pub fn complete_all(&mut self) {
        (0..self.steps.len()).for_each(|step| self.complete(step));
    }

    fn start(&mut self, info: &RunInfo) {
        let earlier = std::mem::take(self);
        self.add(&info.steps, &info.hosts);
        // A resume keeps what succeeded, and sends no events for it.
        for (key, step) in &mut self.steps {
            let Some(before) = earlier.steps.get(key) else { continue };
            for (state, name) in before.states.iter().zip(&earlier.hosts) {
                let kept = matches!(
                    state,
                    StepState::Skipped | StepState::Ok | StepState::Changed | StepState::Allowed
                );
                let host = self
                    .hosts
                    .get_index_of(name)
                    .filter(|&host| step.state(host) == StepState::Pending);
                if let Some(host) = host.filter(|_| kept) {
                    step.put(host, *state);
                }
            }
        }
    }

    fn add(&mut self, steps: &[StepInfo], hosts: &[Arc<str>]) {
        self.hosts.extend(hosts.iter().cloned());
        self.expected.extend(hosts.iter().cloned());
        let mut members: HashMap<&str, Arc<[usize]>> = HashMap::new();
        for info in steps {
            let own = info.targets.as_ref().map(|names| {
                names
                    .iter()
                    .map(|name| self.hosts.insert_full(name.clone()).0)
                    .collect::<Arc<[usize]>>()
            });
            let inherited = || members.get(info.parent.as_deref()?).cloned();
            let hosts = own.or_else(inherited).unwrap_or_default();
            let step = self.steps.get_index_of(&info.key).unwrap_or_else(|| self.add_step(info));
            hosts.iter().for_each(|&host| self.steps[step].put(host, StepState::Pending));
            members.insert(&info.key, hosts);
        }
    }

    fn add_step(&mut self, info: &StepInfo) -> usize {
        let index = self.steps.len();
        let parent = wording::outer_key(info).and_then(|key| self.steps.get_mut(key));
        let parent = parent.map(|parent| {
            parent.children.push(index);
            &*parent
        });
        let step = StepTally {
            label: wording::label(info, parent.map(|parent| (&parent.info, parent.label.as_str()))),
            allows_failure: info.allow_failure
                || parent.is_some_and(|parent| parent.allows_failure),
            retries: info.retries || parent.is_some_and(|parent| parent.retries),
            info: info.clone(),
            running: 0,
            waiting: 0,
            active: None,
            complete: false,
            children: Vec::new(),
            states: Vec::new(),
            counts: [0; StepState::COUNT],
        };
        self.steps.insert(info.key.clone(), step);
        index
    }

    /// Notes that a task's step was active, and gives the indexes of the step and the host.
    fn touch(&mut self, task: &TaskRef, at: Timestamp) -> Option<(usize, usize)> {
        let (index, _, step) = self.steps.get_full_mut(&task.step)?;
        step.active = Some((step.active.map_or(at, |(first, _)| first), at));
        Some((index, self.hosts.get_index_of(&task.host)?))
    }

    fn begin(&mut self, task: &TaskRef, since: Timestamp, waiting_for: Option<String>) {
        self.leave(task);
        let Some((step, host)) = self.touch(task, since) else { return };
        let step = &mut self.steps[step];
        if step.info.loops == 0 {
            step.put(host, StepState::Pending);
        }
        let waiting = waiting_for.is_some();
        *(if waiting { &mut step.waiting } else { &mut step.running }) += 1;
        self.next_ticket += 1;
        let ticket = (waiting, self.next_ticket);
        self.tickets.insert(task.clone(), ticket);
        let doing = waiting_for.unwrap_or_default();
        self.underway.insert(ticket, Underway { task: task.clone(), since, doing, waiting });
    }

    fn leave(&mut self, task: &TaskRef) {
        let underway = self.tickets.remove(task).and_then(|ticket| self.underway.remove(&ticket));
        if let (Some(underway), Some(step)) = (underway, self.steps.get_mut(&task.step)) {
            *(if underway.waiting { &mut step.waiting } else { &mut step.running }) -= 1;
        }
    }

    fn finish(&mut self, task: &TaskRef, result: &TaskResult, at: Timestamp) {
        self.leave(task);
        let Some((index, host)) = self.touch(task, at) else { return };
        let step = &self.steps[index];
        let state = StepState::of(result, step.allows_failure);
        if task.items.len() > step.info.loops {
            return;
        }
        if step.info.loops > 0 {
            let worst = state.max(step.state(host));
            return self.steps[index].put(host, worst);
        }
        if step.info.group {
            self.close_inside(index, host);
        }
        self.settle(index, host, state);
    }

    fn settle(&mut self, index: usize, host: usize, state: StepState) {
        let step = &mut self.steps[index];
        step.put(host, state);
        if step.count(StepState::Pending) == 0 && step.info.loops == 0 {
            self.complete_loop(index);
            self.complete(index);
        }
    }

    /// A step inside a loop is over only when the loop is.
    fn complete_loop(&mut self, group: usize) {
        for child in self.steps[group].children.clone() {
            if self.steps[child].info.loops > 0 {
                self.complete_loop(child);
                self.complete(child);
            }
        }
    }

    fn complete(&mut self, step: usize) {
        if !std::mem::replace(&mut self.steps[step].complete, true) {
            self.completed.push(step);
        }
    }

    /// A host has left a group, so it won't reach what it has not reached in there.
    fn close_inside(&mut self, group: usize, host: usize) {
        for child in self.steps[group].children.clone() {
            self.close_inside(child, host);
            if self.steps[child].state(host) == StepState::Pending {
                self.settle(child, host, StepState::Missed);
            }
        }
    }

    fn reopen_inside(&mut self, group: usize, host: usize) {
        for child in self.steps[group].children.clone() {
            if self.steps[child].state(host) != StepState::Absent {
                self.steps[child].put(host, StepState::Pending);
            }
            self.reopen_inside(child, host);
        }
    }
}
