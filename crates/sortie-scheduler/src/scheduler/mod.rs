//! The state machine. Each file moves frames through one part of their life.

mod action;
mod body;
mod busy;
mod departed;
mod dispatch;
mod entry;
mod exit;
mod failure;
mod group;
mod once;
mod resume;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{Graph, HostId, Node, StepId};

use crate::barriers::Barriers;
use crate::batches::Batches;
use crate::busy_monitor::BusyMonitor;
use crate::cap::Cap;
use crate::frame::{Frames, Phase};
use crate::frame_id::FrameId;
use crate::graph_info::GraphInfo;
use crate::history::{History, RecordTree};
use crate::hosts::HostStates;
use crate::protocol::{Effect, Input, Options, Query, SchedulerEvent, Stop, TaskId};
use crate::slots::Slots;

/// No wait is longer than this, so the engine can add any deadline to its clock without overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Decides what starts next in one session, under one root of the graph.
#[derive(Debug)]
pub struct Scheduler {
    graph: Arc<Graph>,
    info: GraphInfo,
    options: Options,
    history: RecordTree,
    random: fastrand::Rng,
    now: Duration,
    stops: Stops,

    hosts: HostStates,
    unended: usize,
    frames: Frames,
    cap: Cap,
    barriers: Barriers,
    /// These are indexed by step.
    limits: Vec<LimitState>,
    /// The latest attempt number of each task that a retry may run again.
    attempts: BTreeMap<TaskId, u32>,
    /// For each host, how many tasks that an earlier session left unknown are still unresolved.
    unknowns: BTreeMap<HostId, usize>,
    once: once::Claims,

    timers: BTreeSet<(Duration, Timer)>,
    /// Frames that may be able to advance.
    to_wake: VecDeque<FrameId>,
    /// Steps whose gates may be able to admit a host. They are served after `to_wake`, so that hosts which arrive
    /// together are all queued before any is chosen.
    to_serve: BTreeSet<StepId>,
    effects: VecDeque<Effect>,
}

/// The state of one step's limits.
#[derive(Debug, Default)]
struct LimitState {
    batches: Option<Box<Batches>>,
    slots: Option<Box<Slots>>,
    monitor: Option<Box<BusyMonitor>>,
    locked_out: BTreeSet<(HostId, FrameId)>,
    failed: usize,
}

#[derive(Debug, Default)]
struct Stops {
    winding_down: bool,
    interrupted: bool,
    killed: bool,
    halted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Frame(FrameId),
    Gate(StepId),
}

impl Scheduler {
    /// `root` is the plan, or its `finally`.
    pub fn new(graph: Arc<Graph>, root: StepId, options: Options, history: History) -> Self {
        let history = RecordTree::new(&graph, history);
        let info = GraphInfo::new(&graph, root);
        let mut hosts = HostStates::new(&info.all_hosts());
        for &host in &options.departed {
            if hosts.contains(host) {
                hosts[host].departed = true;
            }
        }
        let mut limits: Vec<LimitState> = graph.ids().map(|_| LimitState::default()).collect();
        for &step in &info.order {
            let (node, limits) = (&graph[step], &mut limits[step.index()]);
            if !node.limits.batches.is_empty() && info[step].reached_once {
                let pause = if options.dry_run {
                    Duration::ZERO
                } else {
                    node.limits.pause.min(LONGEST_WAIT)
                };
                let earlier = departed::remaining_batches(&graph, &history, &hosts, step);
                let batches = Batches::new(&node.limits.batches, pause, node.hosts.len(), &earlier);
                limits.batches = Some(Box::new(batches));
            }
            if !node.limits.concurrency.is_empty() {
                limits.slots = Some(Box::new(Slots::new(node)));
                if node.limits.busy && !options.dry_run {
                    limits.monitor = Some(Box::default());
                    node.hosts.iter().for_each(|&host| hosts[host].polling_steps += 1);
                }
            }
        }
        let mut scheduler = Self {
            random: fastrand::Rng::with_seed(options.seed),
            now: Duration::ZERO,
            stops: Stops::default(),
            unended: hosts.ids().len(),
            frames: Frames::default(),
            cap: Cap::new(
                options
                    .cap
                    .unwrap_or_else(|| info.default_cap(&graph))
                    .min(options.ceiling.unwrap_or(usize::MAX)),
            ),
            barriers: Barriers::new(&graph, &info),
            attempts: BTreeMap::new(),
            unknowns: BTreeMap::new(),
            once: BTreeMap::new(),
            timers: BTreeSet::new(),
            to_wake: VecDeque::new(),
            to_serve: BTreeSet::new(),
            effects: VecDeque::new(),
            graph,
            info,
            options,
            history,
            hosts,
            limits,
        };
        scheduler.open_run(root);
        scheduler
    }

    /// `now` is the time since the scheduler was created. An answer that matches no request is ignored.
    pub fn handle(&mut self, input: Input, now: Duration) {
        self.now = self.now.max(now);
        match input {
            Input::Finished { task, outcome } => {
                if let Some(id) = self.claim_answer(&task, Phase::Attempt) {
                    self.finished(id, outcome);
                }
            }
            Input::Answered { task, query: Query::Busy { at_step }, answer } => {
                self.polled(&task, at_step, answer)
            }
            Input::Answered { task, query, answer } => {
                match self.claim_answer(&task, Phase::Asking(query)) {
                    Some(id) => self.answered(id, query, answer),
                    None if query == Query::Keys => self.early_keys_answered(&task, answer),
                    None => {}
                }
            }
            Input::Stop(stop) => self.stop(stop),
        }
        self.advance();
    }

    /// Call this until it returns `None`, after every input and at every deadline.
    pub fn next_effect(&mut self, now: Duration) -> Option<Effect> {
        self.now = self.now.max(now);
        loop {
            if let Some(effect) = self.effects.pop_front() {
                return Some(effect);
            }
            if !(self.advance() || self.fire_timer() || self.dispatch() || self.break_stall()) {
                return None;
            }
            self.advance();
        }
    }

    /// When to call [`Self::next_effect`] again, if no input comes first.
    pub fn deadline(&self) -> Option<Duration> {
        self.timers.first().filter(|_| self.unended > 0).map(|&(at, _)| at)
    }

    /// Whether every host has ended and every effect has been taken.
    pub fn is_finished(&self) -> bool {
        self.unended == 0 && self.effects.is_empty()
    }

    /// The running tasks, in inventory order.
    pub fn waiting_for(&self) -> impl Iterator<Item = TaskId> + use<> {
        let running =
            self.frames.iter().filter(|frame| frame.phase == Phase::Attempt && frame.sent);
        running.map(|frame| frame.task.clone()).collect::<BTreeSet<_>>().into_iter()
    }

    /// The tasks that the scheduler is holding back, and what each waits for, in words for the log.
    pub fn blocked(&self) -> impl Iterator<Item = (TaskId, &'static str)> {
        self.frames.iter().filter_map(|frame| {
            let awaited = match frame.phase {
                Phase::Barrier | Phase::Exit => "other hosts at a barrier",
                Phase::Once => "the host that runs the step once",
                Phase::Batch => "its batch",
                Phase::Splay => "its splay",
                Phase::Slot => "a slot",
                Phase::LockWait => "a lock",
                Phase::Delay => "the delay before a retry",
                Phase::Turn => "the limit on hosts at work",
                Phase::Attempt | Phase::Asking(_) if !frame.sent => "the limit on hosts at work",
                _ => return None,
            };
            Some((frame.task.clone(), awaited))
        })
    }

    fn stop(&mut self, stop: Stop) {
        self.stops.winding_down = true;
        self.stops.interrupted |= stop >= Stop::Interrupt;
        self.stops.killed |= stop == Stop::Kill;
        self.stops.halted |= stop == Stop::JournalFailed;
        for &host in self.hosts.ids() {
            self.to_wake.extend(&self.hosts[host].frames);
        }
    }

    /// Finds the frame that an answer is for, and frees its room under the cap.
    fn claim_answer(&mut self, task: &TaskId, phase: Phase) -> Option<FrameId> {
        let frames = self.hosts.contains(task.host).then(|| &self.hosts[task.host].frames)?;
        let id = frames.iter().copied().find(|&id| {
            let frame = &self.frames[id];
            frame.sent && frame.phase == phase && frame.task == *task
        })?;
        self.frames[id].sent = false;
        self.cap.answered(&mut self.hosts, task.host);
        Some(id)
    }

    /// Advances everything that can advance without the engine. Returns whether any frame or step was checked.
    fn advance(&mut self) -> bool {
        let mut moved = false;
        loop {
            self.to_wake.extend(self.barriers.woken.drain(..));
            if let Some(id) = self.to_wake.pop_front() {
                self.wake(id);
            } else if let Some(step) = self.to_serve.pop_first() {
                self.serve(step);
            } else {
                return moved;
            }
            moved = true;
        }
    }

    /// Checks a frame's state, and advances the frame if possible.
    fn wake(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        if frame.phase.is_entry() && !frame.sent && self.is_denied_entry(id) {
            return self.give_up(id);
        }
        match frame.phase {
            Phase::New | Phase::Barrier => self.try_barrier(id),
            Phase::OnceEnded => self.seek_batch(id),
            Phase::Splay if frame.timer.is_none() => self.seek_slot(id),
            Phase::LockWait if frame.timer.is_none() => self.ask(id, Query::Lock),
            Phase::Asking(Query::Again { .. } | Query::Mark) if !frame.sent => {
                self.check_question(id)
            }
            Phase::Attempt => self.check_attempt(id),
            Phase::Items => self.run_items(id),
            Phase::Steps => self.run_steps(id),
            Phase::Exit => self.try_exit(id),
            Phase::Delay => self.check_delay(id),
            _ => {}
        }
    }

    fn fire_timer(&mut self) -> bool {
        let Some(&due) = self.timers.first().filter(|&&(at, _)| at <= self.now) else {
            return false;
        };
        self.timers.remove(&due);
        match due.1 {
            Timer::Gate(step) => drop(self.to_serve.insert(step)),
            Timer::Frame(id) => {
                self.frames[id].timer = None;
                match self.frames[id].phase {
                    Phase::Steps | Phase::Exit => self.time_out(id),
                    _ => self.to_wake.push_back(id),
                }
            }
        }
        true
    }

    fn set_timer(&mut self, id: FrameId, wait: Duration) {
        let at = self.now.saturating_add(wait.min(LONGEST_WAIT));
        self.frames[id].timer = Some(at);
        self.timers.insert((at, Timer::Frame(id)));
    }

    fn cancel_timer(&mut self, id: FrameId) {
        if let Some(at) = self.frames[id].timer.take() {
            self.timers.remove(&(at, Timer::Frame(id)));
        }
    }

    fn set_phase(&mut self, id: FrameId, phase: Phase) {
        self.frames[id].phase = phase;
        self.to_wake.push_back(id);
    }

    fn emit(&mut self, event: SchedulerEvent) {
        self.effects.push_back(Effect::Event(event));
    }

    fn node(&self, id: FrameId) -> &Node {
        &self.graph[self.frames[id].task.step]
    }

    fn task(&self, id: FrameId) -> TaskId {
        self.frames[id].task.clone()
    }

    fn host_and_step(&self, id: FrameId) -> (HostId, StepId) {
        let task = &self.frames[id].task;
        (task.host, task.step)
    }
}
