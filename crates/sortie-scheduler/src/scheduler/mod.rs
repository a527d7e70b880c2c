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
mod resume;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{Graph, HostId, Node, StepId};

use crate::barriers::Barriers;
use crate::batches::Batches;
use crate::cap::Cap;
use crate::frame::{Frames, Phase};
use crate::frame_id::FrameId;
use crate::history::History;
use crate::hosts::HostStates;
use crate::protocol::{Effect, Input, Options, Question, SchedulerEvent, Stop, TaskId};
use crate::shape::Shape;
use crate::slots::Slots;
use crate::watch::Watch;

/// No wait is longer, so that the engine can add any deadline to its clock.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Decides what starts next in one run of one root of a graph.
#[derive(Debug)]
pub struct Scheduler {
    graph: Arc<Graph>,
    shape: Shape,
    options: Options,
    history: History,
    random: fastrand::Rng,
    now: Duration,
    stops: Stops,

    hosts: HostStates,
    unended: usize,
    frames: Frames,
    cap: Cap,
    barriers: Barriers,
    /// By step.
    limits: Vec<Limits>,
    /// The latest attempt at each place that a group's retry may come to again.
    attempts: BTreeMap<TaskId, u32>,
    /// By host: how many tasks that an earlier session left unknown have yet to be heard of.
    unknowns: BTreeMap<HostId, usize>,

    timers: BTreeSet<(Duration, Timer)>,
    /// Frames that may be able to move.
    agenda: VecDeque<FrameId>,
    /// Steps whose gates may be able to let someone in. They are served after the agenda, so that
    /// hosts that arrive together are in line before any is chosen.
    unserved: BTreeSet<StepId>,
    effects: VecDeque<Effect>,
}

/// The state of one step's limits.
#[derive(Debug, Default)]
struct Limits {
    batches: Option<Box<Batches>>,
    slots: Option<Box<Slots>>,
    watch: Option<Box<Watch>>,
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
    pub fn new(graph: Arc<Graph>, root: StepId, options: Options, mut history: History) -> Self {
        history.summarise(&graph);
        let shape = Shape::new(&graph, root);
        let mut hosts = HostStates::new(&shape.all_hosts());
        for &host in &options.departed {
            if hosts.contains(host) {
                hosts[host].departed = true;
            }
        }
        let mut limits: Vec<Limits> = graph.ids().map(|_| Limits::default()).collect();
        for &step in &shape.order {
            let (node, limits) = (&graph[step], &mut limits[step.index()]);
            if !node.limits.batches.is_empty() && shape[step].once {
                let pause = if options.dry_run {
                    Duration::ZERO
                } else {
                    node.limits.pause.min(LONGEST_WAIT)
                };
                let cuts = departed::remaining_cuts(&graph, &history, &hosts, step);
                let batches = Batches::new(&node.limits.batches, pause, node.hosts.len(), &cuts);
                limits.batches = Some(Box::new(batches));
            }
            if !node.limits.concurrency.is_empty() {
                limits.slots = Some(Box::new(Slots::new(node)));
                if node.limits.busy && !options.dry_run {
                    limits.watch = Some(Box::default());
                    node.hosts.iter().for_each(|&host| hosts[host].watchers += 1);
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
                    .unwrap_or_else(|| shape.default_cap(&graph))
                    .min(options.ceiling.unwrap_or(usize::MAX)),
            ),
            barriers: Barriers::new(&graph, &shape),
            attempts: BTreeMap::new(),
            unknowns: BTreeMap::new(),
            timers: BTreeSet::new(),
            agenda: VecDeque::new(),
            unserved: BTreeSet::new(),
            effects: VecDeque::new(),
            graph,
            shape,
            options,
            history,
            hosts,
            limits,
        };
        scheduler.open_run(root);
        scheduler
    }

    /// `now` is the time since the scheduler was made. An answer to nothing that is outstanding is ignored.
    pub fn handle(&mut self, input: Input, now: Duration) {
        self.now = self.now.max(now);
        match input {
            Input::Finished { place, outcome } => {
                if let Some(id) = self.claim_answer(&place, Phase::Attempt) {
                    self.finished(id, outcome);
                }
            }
            Input::Answered { place, question: Question::Busy { at_step }, answer } => {
                self.polled(&place, at_step, answer)
            }
            Input::Answered { place, question, answer } => {
                match self.claim_answer(&place, Phase::Asking(question)) {
                    Some(id) => self.answered(id, question, answer),
                    None if question == Question::Keys => self.early_keys_answered(&place, answer),
                    None => {}
                }
            }
            Input::Stop(stop) => self.stop(stop),
        }
        self.advance();
    }

    /// Call it until it gives None, after every input and at every deadline.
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

    /// Every host has ended, and nothing is outstanding.
    pub fn is_finished(&self) -> bool {
        self.unended == 0 && self.effects.is_empty()
    }

    /// The running tasks, in inventory order.
    pub fn waiting_for(&self) -> impl Iterator<Item = TaskId> + use<> {
        let running =
            self.frames.iter().filter(|frame| frame.phase == Phase::Attempt && frame.sent);
        running.map(|frame| frame.place.clone()).collect::<BTreeSet<_>>().into_iter()
    }

    /// The tasks that the scheduler is holding back, and what each waits for, in words for the log.
    pub fn blocked(&self) -> impl Iterator<Item = (TaskId, &'static str)> {
        self.frames.iter().filter_map(|frame| {
            let awaited = match frame.phase {
                Phase::Barrier | Phase::Exit => "other hosts at a barrier",
                Phase::Batch => "its batch",
                Phase::Splay => "its splay",
                Phase::Slot => "a slot",
                Phase::LockWait => "a lock",
                Phase::Delay => "the delay before a retry",
                Phase::Turn => "the limit on hosts at work",
                Phase::Attempt | Phase::Asking(_) if !frame.sent => "the limit on hosts at work",
                _ => return None,
            };
            Some((frame.place.clone(), awaited))
        })
    }

    fn stop(&mut self, stop: Stop) {
        self.stops.winding_down = true;
        self.stops.interrupted |= stop >= Stop::Interrupt;
        self.stops.killed |= stop == Stop::Kill;
        self.stops.halted |= stop == Stop::Halt;
        for &host in self.hosts.ids() {
            self.agenda.extend(&self.hosts[host].frames);
        }
    }

    /// Finds the frame that an answer is for, and frees its place under the cap.
    fn claim_answer(&mut self, place: &TaskId, phase: Phase) -> Option<FrameId> {
        let frames = self.hosts.contains(place.host).then(|| &self.hosts[place.host].frames)?;
        let id = frames.iter().copied().find(|&id| {
            let frame = &self.frames[id];
            frame.sent && frame.phase == phase && frame.place == *place
        })?;
        self.frames[id].sent = false;
        self.cap.answered(&mut self.hosts, place.host);
        Some(id)
    }

    /// Moves everything that can move without the engine. Returns whether there was anything to look at.
    fn advance(&mut self) -> bool {
        let mut moved = false;
        loop {
            self.agenda.extend(self.barriers.woken.drain(..));
            if let Some(id) = self.agenda.pop_front() {
                self.wake(id);
            } else if let Some(step) = self.unserved.pop_first() {
                self.serve(step);
            } else {
                return moved;
            }
            moved = true;
        }
    }

    /// Lets a frame look at its situation, and move if it can or must.
    fn wake(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        if frame.phase.is_entry() && !frame.sent && self.is_turned_away(id) {
            return self.give_up(id);
        }
        match frame.phase {
            Phase::New | Phase::Barrier => self.try_door(id),
            Phase::Splay if frame.timer.is_none() => self.seek_slot(id),
            Phase::LockWait if frame.timer.is_none() => self.ask(id, Question::Lock),
            Phase::Asking(Question::Again { .. } | Question::Mark) if !frame.sent => {
                self.mind_question(id)
            }
            Phase::Attempt => self.mind_attempt(id),
            Phase::Items => self.run_items(id),
            Phase::Steps => self.run_steps(id),
            Phase::Exit => self.try_exit(id),
            Phase::Delay => self.mind_delay(id),
            _ => {}
        }
    }

    fn fire_timer(&mut self) -> bool {
        let Some(&due) = self.timers.first().filter(|&&(at, _)| at <= self.now) else {
            return false;
        };
        self.timers.remove(&due);
        match due.1 {
            Timer::Gate(step) => drop(self.unserved.insert(step)),
            Timer::Frame(id) => {
                self.frames[id].timer = None;
                match self.frames[id].phase {
                    Phase::Steps | Phase::Exit => self.time_out(id),
                    _ => self.agenda.push_back(id),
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

    fn shift(&mut self, id: FrameId, phase: Phase) {
        self.frames[id].phase = phase;
        self.agenda.push_back(id);
    }

    fn note(&mut self, note: SchedulerEvent) {
        self.effects.push_back(Effect::Event(note));
    }

    fn node(&self, id: FrameId) -> &Node {
        &self.graph[self.frames[id].place.step]
    }

    fn place(&self, id: FrameId) -> TaskId {
        self.frames[id].place.clone()
    }

    fn host_and_step(&self, id: FrameId) -> (HostId, StepId) {
        let place = &self.frames[id].place;
        (place.host, place.step)
    }
}
