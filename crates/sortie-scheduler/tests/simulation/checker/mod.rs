//! Holds a trace to the rules. It shares no code with the scheduler, and prefers plain to fast.

mod limits;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sortie_plan::{Graph, HostId, Node, Section, StepId};
use sortie_scheduler::{
    Answer, Effect, HostStatus, Input, Options, Outcome, Question, SchedulerEvent, Status, Stop,
    TaskId,
};

use crate::random::Facts;
use crate::world::Event;

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($complaint:tt)+) => {
        if !$holds {
            return Err(format!($($complaint)+));
        }
    };
}
use require;

pub fn check(graph: &Graph, facts: Facts, trace: &[(Duration, Event)]) -> Verdict {
    let mut checker = Checker {
        graph,
        facts,
        now: Duration::ZERO,
        sessions: 0,
        past: Past::default(),
        session: Current::default(),
    };
    for (index, (now, event)) in trace.iter().enumerate() {
        checker.now = *now;
        checker.see(event).map_err(|problem| format!("{problem} (event {index})"))?;
    }
    Ok(())
}

struct Checker<'a> {
    graph: &'a Graph,
    facts: Facts,
    now: Duration,
    sessions: u32,
    past: Past,
    session: Current,
}

/// What the notes say, over all sessions.
#[derive(Default)]
struct Past {
    states: BTreeMap<TaskId, State>,
    /// The number of each task's last attempt that reached its host and ended.
    concluded: BTreeMap<TaskId, u32>,
    entered: BTreeSet<TaskId>,
    in_handlers: BTreeSet<TaskId>,
    restartable: BTreeSet<TaskId>,
    /// Steps whose slots a host holds.
    inside: BTreeSet<TaskId>,
    /// Steps whose `per` slots a failed host keeps.
    kept: BTreeSet<(StepId, HostId)>,
    /// Steps where a host kept a slot and was then skipped.
    forgiven: BTreeSet<StepId>,
    /// Steps that a host with an unknown task came back to, so that one who was inside may have had to wait.
    overbooked: BTreeSet<StepId>,
    batch_of: BTreeMap<(StepId, HostId), u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Open,
    Running(u32),
    Unknown(u32),
    Ended(Status),
}

#[derive(Default)]
struct Current {
    options: Options,
    stop: Option<Stop>,
    winding_down: bool,

    running: BTreeMap<TaskId, u32>,
    asked: Vec<(TaskId, Question)>,
    /// What was in progress or unknown when the session began.
    inherited: BTreeSet<TaskId>,
    /// The tasks that were unknown then, and have not been heard of since.
    unheard: BTreeSet<TaskId>,
    /// Steps that a host has begun in this session.
    begun: BTreeSet<TaskId>,
    /// By step: the steps with a barrier on it that a host has passed.
    passed_barriers: BTreeSet<StepId>,
    queues: BTreeMap<TaskId, Vec<TaskId>>,
    /// Queued steps whose forerunner has succeeded, with the queue behind them.
    due: BTreeMap<TaskId, Vec<TaskId>>,
    locks: BTreeSet<TaskId>,
    batches: BTreeMap<StepId, Vec<HostId>>,
    last_left: BTreeMap<StepId, Duration>,
    /// Hosts where anything at all has gone wrong.
    troubled: BTreeSet<HostId>,
    failed: BTreeSet<HostId>,
    unknown: BTreeSet<HostId>,
    ended: BTreeMap<HostId, HostStatus>,
}

impl Checker<'_> {
    fn see(&mut self, event: &Event) -> Verdict {
        match event {
            Event::Session(options) => self.begin_session(options),
            Event::Input(input) => self.input(input),
            Event::Effect(effect) => return self.effect(effect),
            Event::Rest => {
                require!(
                    self.session.due.is_empty(),
                    "a queued step was forgotten: {:?}",
                    self.session.due
                );
                return self.nothing_idles();
            }
            Event::Finished => return self.all_is_over(),
        }
        Ok(())
    }

    fn begin_session(&mut self, options: &Options) {
        self.sessions += 1;
        let in_progress = self.past.states.iter().filter(|(_, state)| {
            matches!(
                state,
                State::Open | State::Running(_) | State::Unknown(_) | State::Ended(Status::Unknown)
            )
        });
        let inherited = in_progress.map(|(place, _)| place.clone()).collect();
        let unknown =
            self.past.states.iter().filter(|(_, state)| matches!(state, State::Unknown(_)));
        let unheard = unknown.map(|(place, _)| place.clone()).collect();
        self.session =
            Current { options: options.clone(), inherited, unheard, ..Current::default() };
        self.session.troubled.extend(&options.unreachable);
        self.hand_slots_over();
    }

    fn input(&mut self, input: &Input) {
        if let Input::Finished { place, outcome: Outcome::Unreachable { first_contact: true, .. } } =
            input
            && self.session.options.skip_unreachable
        {
            self.may_be_skipped(place.host);
        }
        let session = &mut self.session;
        match input {
            Input::Stop(stop) => {
                session.stop = session.stop.max(Some(*stop));
                session.winding_down = true;
            }
            Input::Finished { place, outcome } => {
                session.running.remove(place);
                session.unheard.remove(place);
                let queue = session.queues.remove(place).unwrap_or_default();
                match (outcome, queue.split_first()) {
                    (Outcome::Ok | Outcome::Skipped, Some((next, rest))) => {
                        drop(session.due.insert(next.clone(), rest.to_vec()))
                    }
                    (Outcome::Ok | Outcome::Skipped, None) => {}
                    _ => drop(session.troubled.insert(place.host)),
                }
                if matches!(outcome, Outcome::NotStarted) {
                    session.inherited.insert(place.clone());
                }
            }
            Input::Answered { place, question, answer } => {
                session.asked.extract_if(.., |asked| *asked == (place.clone(), *question)).next();
                match (question, answer) {
                    (Question::Lock, Answer::Yes) => drop(session.locks.insert(place.clone())),
                    (_, Answer::Failed | Answer::Unreachable { .. })
                    | (Question::Again { .. }, Answer::Yes) => {
                        session.troubled.insert(place.host);
                    }
                    _ => {}
                }
            }
        }
    }

    fn effect(&mut self, effect: &Effect) -> Verdict {
        let session = &mut self.session;
        let host = match effect {
            Effect::Event(note) => return self.note(note),
            Effect::Start { place, attempt, then, queued } => {
                let queue = session.due.remove(place);
                require!(queue.is_some() == *queued, "wrongly called queued, or not: {place:?}");
                require!(then.len() <= session.options.max_ahead, "too much sent ahead");
                require!(
                    then.iter().all(|next| self.graph[next.step].sendable_ahead),
                    "sent ahead: {then:?}"
                );
                require!(
                    session.running.insert(place.clone(), *attempt).is_none(),
                    "running twice: {place:?}"
                );
                let queue =
                    queue.filter(|queue| queue.len() > then.len()).unwrap_or_else(|| then.clone());
                session.queues.insert(place.clone(), queue);
                place.host
            }
            Effect::Ask { place, question } => {
                require!(session.stop != Some(Stop::Halt), "a question after a halt");
                session.asked.push((place.clone(), *question));
                place.host
            }
            Effect::Unlock(place) => {
                require!(session.locks.remove(place), "unlocked without the lock: {place:?}");
                place.host
            }
            Effect::Kill(place) => {
                require!(
                    session.running.contains_key(place),
                    "killed what isn't running: {place:?}"
                );
                session.troubled.insert(place.host);
                place.host
            }
            Effect::Recall(host) => *host,
        };
        require!(!session.ended.contains_key(&host), "work for a host that has ended: {effect:?}");
        require!(self.working().len() <= self.cap(), "cap exceeded");
        Ok(())
    }

    fn note(&mut self, note: &SchedulerEvent) -> Verdict {
        match note {
            SchedulerEvent::Started { place, attempt } => self.started(place, *attempt)?,
            SchedulerEvent::Entered { place, .. } => self.entered(place)?,
            SchedulerEvent::HandlersBegan { place, cut_short, .. } => {
                require!(
                    self.past.entered.contains(place),
                    "handlers of a group never entered: {place:?}"
                );
                require!(
                    !self.session.running.keys().any(|task| self.holds(place, task)),
                    "handlers beside a task: {place:?}"
                );
                self.reopen(place);
                self.past.in_handlers.insert(place.clone());
                if *cut_short {
                    self.past.restartable.insert(place.clone());
                }
            }
            SchedulerEvent::Retrying { place, attempt, .. } => {
                self.reopen(place);
                self.past.concluded.insert(place.clone(), *attempt);
                self.past.restartable.insert(place.clone());
                self.session.troubled.insert(place.host);
            }
            SchedulerEvent::Ended { place, status, .. } => self.ended(place, *status)?,
            SchedulerEvent::BatchStarted { step, number, hosts, .. } => {
                self.batch_started(*step, *number, hosts)?
            }
            SchedulerEvent::WindingDown(_) => self.session.winding_down = true,
            SchedulerEvent::HostEnded { host, status } => self.host_ended(*host, *status)?,
            SchedulerEvent::Waiting { .. } | SchedulerEvent::Paused { .. } => {}
        }
        Ok(())
    }

    fn host_ended(&mut self, host: HostId, status: HostStatus) -> Verdict {
        require!(self.session.ended.insert(host, status).is_none(), "{host:?} ended twice");
        require!(!self.working().contains(&host), "{host:?} ended with work outstanding");
        require!(
            self.session.locks.iter().all(|lock| lock.host != host),
            "{host:?} ended with a lock"
        );
        let session = &self.session;
        match status {
            _ if session.unknown.contains(&host) => {
                require!(status == HostStatus::Unknown, "{host:?} is unknown")
            }
            HostStatus::Failed | HostStatus::Unreachable | HostStatus::Unknown => {
                let earlier = session.options.keep_failures && self.sessions > 1;
                let can_time_out = self.graph.ids().any(|step| {
                    self.graph[step].group.as_ref().is_some_and(|group| group.timeout.is_some())
                });
                require!(
                    session.troubled.contains(&host) || earlier || can_time_out,
                    "{host:?} failed over nothing"
                );
            }
            _ if session.failed.contains(&host) => {
                return Err(format!("{host:?} failed, yet is {status:?}"));
            }
            HostStatus::Skipped => {
                require!(session.options.skip_unreachable, "{host:?} was skipped")
            }
            HostStatus::Stopped => {}
            HostStatus::Ok => {
                self.has_done_all(&TaskId { host, step: Graph::ROOT, items: Vec::new() })?
            }
        }
        Ok(())
    }

    fn all_is_over(&self) -> Verdict {
        let hosts: BTreeSet<HostId> =
            self.graph.ids().flat_map(|step| self.graph[step].hosts.iter().copied()).collect();
        require!(hosts.iter().eq(self.session.ended.keys()), "not every host ended");
        let session = &self.session;
        let stopped = session.ended.values().any(|&status| status == HostStatus::Stopped);
        let excuse = session.winding_down || !session.troubled.is_empty() || self.sessions > 1;
        require!(!stopped || excuse, "a host was stopped over nothing");
        self.budget_holds()
    }

    fn working(&self) -> BTreeSet<HostId> {
        self.session
            .running
            .keys()
            .chain(self.session.asked.iter().map(|(place, _)| place))
            .map(|place| place.host)
            .collect()
    }

    fn cap(&self) -> usize {
        self.session.options.cap.unwrap_or(64)
    }

    fn state(&self, place: &TaskId) -> Option<State> {
        self.past.states.get(place).copied()
    }

    fn is_member(&self, place: &TaskId) -> bool {
        self.graph[place.step].hosts.contains(&place.host)
    }

    /// Whether its dependents may go on.
    fn has_passed(&self, place: &TaskId) -> bool {
        match self.state(place) {
            Some(State::Ended(Status::Ok | Status::Skipped)) => true,
            Some(State::Ended(Status::Failed)) => self.graph[place.step].allow_failure,
            _ => false,
        }
    }

    fn is_item(&self, place: &TaskId) -> bool {
        place.items.len() > self.graph.loops_round(place.step)
    }

    fn parent(&self, place: &TaskId) -> Option<TaskId> {
        if self.is_item(place) {
            return Some(TaskId {
                items: place.items[..place.items.len() - 1].to_vec(),
                ..place.clone()
            });
        }
        self.graph[place.step].parent.map(|step| TaskId { step, ..place.clone() })
    }

    /// The place, then the iterations, loops and groups round it.
    fn lineage(&self, place: &TaskId) -> Vec<TaskId> {
        std::iter::successors(Some(place.clone()), |place| self.parent(place)).collect()
    }

    fn holds(&self, outer: &TaskId, inner: &TaskId) -> bool {
        outer.host == inner.host
            && inner.items.starts_with(&outer.items)
            && self.graph.lineage(inner.step).any(|step| step == outer.step)
    }

    fn is_handler(&self, step: StepId) -> bool {
        self.graph.lineage(step).any(|step| self.graph[step].section != Section::Steps)
    }

    /// A loop, a retry or a handler is round it.
    fn may_repeat(&self, step: StepId) -> bool {
        let repeats = |step| self.graph[step].foreach.is_some() || self.graph[step].retry.is_some();
        self.is_handler(step) || self.graph.lineage(step).skip(1).any(repeats)
    }
}

fn is_limited(node: &Node) -> bool {
    !node.limits.concurrency.is_empty() || !node.limits.batches.is_empty() || node.limits.lock
}
