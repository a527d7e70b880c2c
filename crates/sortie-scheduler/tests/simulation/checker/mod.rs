//! Checks a trace against the rules. It shares no code with the scheduler, and is simple rather than fast.

mod limits;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sortie_plan::{Graph, HostId, Node, Section, StepId};
use sortie_scheduler::{
    Answer, Effect, HostStatus, Input, Options, Outcome, Query, SchedulerEvent, Status, Stop,
    TaskId,
};

use crate::random::Facts;
use crate::world::Traced;

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($complaint:tt)+) => {
        if !$holds {
            return Err(format!($($complaint)+));
        }
    };
}
use require;

pub fn check(graph: &Graph, facts: Facts, trace: &[(Duration, Traced)]) -> Verdict {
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

/// What the scheduler's events say, over all sessions.
#[derive(Default)]
struct Past {
    states: BTreeMap<TaskId, State>,
    /// The number of each task's last attempt that reached its host and ended.
    last_attempt: BTreeMap<TaskId, u32>,
    entered: BTreeSet<TaskId>,
    in_handlers: BTreeSet<TaskId>,
    restartable: BTreeSet<TaskId>,
    /// Steps whose slots a host holds.
    inside: BTreeSet<TaskId>,
    /// Steps whose `per` slots a failed host keeps.
    kept: BTreeSet<(StepId, HostId)>,
    /// Steps where a host kept a slot and was then skipped.
    forgiven: BTreeSet<StepId>,
    /// Steps that a host with an unknown task returned to, so that another host that was inside may have had to wait.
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
    asked: Vec<(TaskId, Query)>,
    /// The tasks that were in progress or unknown when the session began.
    inherited: BTreeSet<TaskId>,
    /// The tasks that were unknown when the session began, and have not finished since.
    unresolved: BTreeSet<TaskId>,
    /// Steps that a host has begun in this session.
    begun: BTreeSet<TaskId>,
    /// The steps that a barrier waited for, once a host has passed that barrier.
    passed_barriers: BTreeSet<StepId>,
    queues: BTreeMap<TaskId, Vec<TaskId>>,
    /// Queued steps whose predecessor has succeeded, each with the steps queued behind it.
    due: BTreeMap<TaskId, Vec<TaskId>>,
    locks: BTreeSet<TaskId>,
    batches: BTreeMap<StepId, Vec<HostId>>,
    last_left: BTreeMap<StepId, Duration>,
    /// Hosts where anything at all has gone wrong.
    faulty: BTreeSet<HostId>,
    failed: BTreeSet<HostId>,
    unknown: BTreeSet<HostId>,
    ended: BTreeMap<HostId, HostStatus>,
}

impl Checker<'_> {
    fn see(&mut self, event: &Traced) -> Verdict {
        match event {
            Traced::Session(options) => self.begin_session(options),
            Traced::Input(input) => self.input(input),
            Traced::Effect(effect) => return self.effect(effect),
            Traced::Rest => {
                require!(
                    self.session.due.is_empty(),
                    "a queued step was forgotten: {:?}",
                    self.session.due
                );
                return self.nothing_idles();
            }
            Traced::Finished => return self.all_is_over(),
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
        let inherited = in_progress.map(|(task, _)| task.clone()).collect();
        let unknown =
            self.past.states.iter().filter(|(_, state)| matches!(state, State::Unknown(_)));
        let unresolved = unknown.map(|(task, _)| task.clone()).collect();
        self.session =
            Current { options: options.clone(), inherited, unresolved, ..Current::default() };
        self.session.faulty.extend(&options.unreachable);
        self.hand_slots_over();
    }

    fn input(&mut self, input: &Input) {
        if let Input::Finished { task, outcome: Outcome::Unreachable { first_contact: true, .. } } =
            input
            && self.session.options.skip_unreachable
        {
            self.may_be_skipped(task.host);
        }
        let session = &mut self.session;
        match input {
            Input::Stop(stop) => {
                session.stop = session.stop.max(Some(*stop));
                session.winding_down = true;
            }
            Input::Finished { task, outcome } => {
                session.running.remove(task);
                session.unresolved.remove(task);
                let queue = session.queues.remove(task).unwrap_or_default();
                match (outcome, queue.split_first()) {
                    (Outcome::Ok | Outcome::Skipped, Some((next, rest))) => {
                        drop(session.due.insert(next.clone(), rest.to_vec()))
                    }
                    (Outcome::Ok | Outcome::Skipped, None) => {}
                    _ => drop(session.faulty.insert(task.host)),
                }
                if matches!(outcome, Outcome::NotStarted) {
                    session.inherited.insert(task.clone());
                }
            }
            Input::Answered { task, query, answer } => {
                session.asked.extract_if(.., |asked| *asked == (task.clone(), *query)).next();
                match (query, answer) {
                    (Query::Lock, Answer::Yes) => drop(session.locks.insert(task.clone())),
                    (_, Answer::Failed | Answer::Unreachable { .. })
                    | (Query::Again { .. }, Answer::Yes) => {
                        session.faulty.insert(task.host);
                    }
                    _ => {}
                }
            }
        }
    }

    fn effect(&mut self, effect: &Effect) -> Verdict {
        let session = &mut self.session;
        let host = match effect {
            Effect::Event(event) => return self.scheduler_event(event),
            Effect::Start { task, attempt, followers, queued } => {
                let queue = session.due.remove(task);
                require!(queue.is_some() == *queued, "wrongly called queued, or not: {task:?}");
                require!(followers.len() <= session.options.max_ahead, "too much sent ahead");
                require!(
                    followers.iter().all(|next| self.graph[next.step].sendable_ahead),
                    "sent ahead: {followers:?}"
                );
                require!(
                    session.running.insert(task.clone(), *attempt).is_none(),
                    "running twice: {task:?}"
                );
                let queue = queue
                    .filter(|queue| queue.len() > followers.len())
                    .unwrap_or_else(|| followers.clone());
                session.queues.insert(task.clone(), queue);
                task.host
            }
            Effect::Ask { task, query } => {
                require!(session.stop != Some(Stop::JournalFailed), "a question after a halt");
                session.asked.push((task.clone(), *query));
                task.host
            }
            Effect::Unlock(task) => {
                require!(session.locks.remove(task), "unlocked without the lock: {task:?}");
                task.host
            }
            Effect::Kill(task) => {
                require!(session.running.contains_key(task), "killed what isn't running: {task:?}");
                session.faulty.insert(task.host);
                task.host
            }
            Effect::Recall(host) => *host,
        };
        require!(!session.ended.contains_key(&host), "work for a host that has ended: {effect:?}");
        require!(self.working().len() <= self.cap(), "cap exceeded");
        Ok(())
    }

    fn scheduler_event(&mut self, event: &SchedulerEvent) -> Verdict {
        match event {
            SchedulerEvent::Started { task, attempt } => self.started(task, *attempt)?,
            SchedulerEvent::Entered { task, .. } => self.entered(task)?,
            SchedulerEvent::HandlersBegan { task, cut_short, .. } => {
                require!(
                    self.past.entered.contains(task),
                    "handlers of a group never entered: {task:?}"
                );
                require!(
                    !self.session.running.keys().any(|other| self.encloses(task, other)),
                    "handlers beside a task: {task:?}"
                );
                self.reopen(task);
                self.past.in_handlers.insert(task.clone());
                if *cut_short {
                    self.past.restartable.insert(task.clone());
                }
            }
            SchedulerEvent::Retrying { task, attempt, .. } => {
                self.reopen(task);
                self.past.last_attempt.insert(task.clone(), *attempt);
                self.past.restartable.insert(task.clone());
                self.session.faulty.insert(task.host);
            }
            SchedulerEvent::Ended { task, status, .. } => self.ended(task, *status)?,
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
                    session.faulty.contains(&host) || earlier || can_time_out,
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
        let has_reason = session.winding_down || !session.faulty.is_empty() || self.sessions > 1;
        require!(!stopped || has_reason, "a host was stopped over nothing");
        self.budget_holds()
    }

    fn working(&self) -> BTreeSet<HostId> {
        self.session
            .running
            .keys()
            .chain(self.session.asked.iter().map(|(task, _)| task))
            .map(|task| task.host)
            .collect()
    }

    fn cap(&self) -> usize {
        self.session.options.cap.unwrap_or(64)
    }

    fn state(&self, task: &TaskId) -> Option<State> {
        self.past.states.get(task).copied()
    }

    fn is_member(&self, task: &TaskId) -> bool {
        self.graph[task.step].hosts.contains(&task.host)
    }

    /// Whether the task's dependents may start.
    fn has_passed(&self, task: &TaskId) -> bool {
        match self.state(task) {
            Some(State::Ended(Status::Ok | Status::Skipped)) => true,
            Some(State::Ended(Status::Failed)) => self.graph[task.step].allow_failure,
            _ => false,
        }
    }

    fn is_item(&self, task: &TaskId) -> bool {
        task.items.len() > self.graph.enclosing_loops(task.step)
    }

    fn parent(&self, task: &TaskId) -> Option<TaskId> {
        if self.is_item(task) {
            return Some(TaskId {
                items: task.items[..task.items.len() - 1].to_vec(),
                ..task.clone()
            });
        }
        self.graph[task.step].parent.map(|step| TaskId { step, ..task.clone() })
    }

    /// The task, then the iterations, loops and groups that enclose it.
    fn lineage(&self, task: &TaskId) -> Vec<TaskId> {
        std::iter::successors(Some(task.clone()), |task| self.parent(task)).collect()
    }

    fn encloses(&self, outer: &TaskId, inner: &TaskId) -> bool {
        outer.host == inner.host
            && inner.items.starts_with(&outer.items)
            && self.graph.lineage(inner.step).any(|step| step == outer.step)
    }

    fn is_handler(&self, step: StepId) -> bool {
        self.graph.lineage(step).any(|step| self.graph[step].section != Section::Steps)
    }

    /// Whether the step is inside a loop, a retry or a handler.
    fn may_repeat(&self, step: StepId) -> bool {
        let repeats = |step| self.graph[step].foreach.is_some() || self.graph[step].retry.is_some();
        self.is_handler(step) || self.graph.lineage(step).skip(1).any(repeats)
    }
}

fn is_limited(node: &Node) -> bool {
    !node.limits.concurrency.is_empty() || !node.limits.batches.is_empty() || node.limits.lock
}
