//! Stands in for the engine and the hosts, in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use sortie_inventory::{Inventory, InventorySource, LoadOptions};
use sortie_plan::{Actions, CompileOptions, Graph, Plan, Program, compile};
use sortie_scheduler::{
    Answer, Effect, History, Input, Options, Outcome, Query, Scheduler, SchedulerEvent, Stop,
    TaskId,
};
use sortie_syntax::Source;

/// This is far more than any plan in these tests needs.
const MAX_EVENTS: usize = 1_000_000;

pub fn program(plan: &str, inventory: &str) -> Arc<Program> {
    let source = InventorySource::Stdin(Source::new("hosts.ini", inventory));
    let inventory = Arc::new(Inventory::load(&[source], &LoadOptions::default()).unwrap());
    static NONE: LazyLock<Actions> = LazyLock::new(|| Actions::new([]));
    let compiled = Plan::parse(Source::new("plan.yaml", plan), Path::new("/"), &NONE)
        .and_then(|plan| compile(&plan, &plan.bind(&[])?, &inventory, &CompileOptions::default()));
    compiled.unwrap_or_else(|problems| panic!("{plan}\n{problems:?}"))
}

/// How the hosts behave. Each result comes with the time that it takes.
pub trait Fleet {
    fn attempt(&mut self, task: &TaskId, attempt: u32) -> (Duration, Outcome);
    fn answer(&mut self, task: &TaskId, query: Query, now: Duration) -> (Duration, Answer);
}

#[derive(Clone, Debug)]
pub enum Traced {
    Session(Options),
    Input(Input),
    Effect(Effect),
    /// The scheduler has no more effects for now.
    Rest,
    Finished,
}

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub options: Options,
    /// Each stop comes with its time since the session began.
    pub stops: Vec<(Duration, Stop)>,
    /// The controller dies once the scheduler has emitted this many events. Its tasks keep running.
    pub crash_after: Option<usize>,
    /// The controller dies at this time.
    pub crash_at: Option<Duration>,
    /// A decision that takes no time is handed in before the next effect is taken, as the engine does.
    pub decides_at_once: bool,
}

/// Everything that outlives a session.
pub struct World {
    graph: Arc<Graph>,
    now: Duration,
    pub trace: Vec<(Duration, Traced)>,
    /// When and how each attempt ends.
    spool: BTreeMap<(TaskId, u32), (Duration, Outcome)>,
}

/// The inputs on their way to the scheduler, and the steps queued on the hosts.
#[derive(Default)]
struct Wire {
    inputs: BTreeMap<(Duration, usize), Input>,
    sent: usize,
    attempts: BTreeMap<TaskId, u32>,
    queued: BTreeSet<TaskId>,
}

impl Wire {
    fn send(&mut self, at: Duration, input: Input) {
        self.sent += 1;
        self.inputs.insert((at, self.sent), input);
    }
}

impl World {
    pub fn new(graph: Arc<Graph>) -> Self {
        Self { graph, now: Duration::ZERO, trace: Vec::new(), spool: BTreeMap::new() }
    }

    pub fn events(&self) -> impl Iterator<Item = &SchedulerEvent> {
        self.trace.iter().filter_map(|(_, event)| match event {
            Traced::Effect(Effect::Event(event)) => Some(event),
            _ => None,
        })
    }

    pub fn history(&self) -> History {
        let mut history = History::default();
        self.events().for_each(|event| history.apply(&self.graph, event));
        history
    }

    /// Runs or resumes the plan. An error means that the scheduler never finished.
    pub fn run(&mut self, session: &Session, hosts: &mut dyn Fleet) -> Result<(), String> {
        let epoch = self.now;
        let mut scheduler = Scheduler::new(
            self.graph.clone(),
            Graph::ROOT,
            session.options.clone(),
            self.history(),
        );
        let mut wire = Wire::default();
        let mut notes_left = session.crash_after.unwrap_or(usize::MAX);
        self.record(Traced::Session(session.options.clone()));
        for &(after, stop) in &session.stops {
            if after.is_zero() {
                self.record(Traced::Input(Input::Stop(stop)));
                scheduler.handle(Input::Stop(stop), after);
            } else {
                wire.send(epoch + after, Input::Stop(stop));
            }
        }
        while self.trace.len() < MAX_EVENTS {
            while let Some(effect) = scheduler.next_effect(self.now - epoch) {
                if notes_left == 0 {
                    return Ok(());
                }
                notes_left -= usize::from(matches!(effect, Effect::Event(_)));
                self.record(Traced::Effect(effect.clone()));
                if let Some(input) =
                    self.perform(effect, &mut wire, hosts).filter(|_| session.decides_at_once)
                {
                    wire.inputs.remove(&(self.now, wire.sent));
                    self.record(Traced::Input(input.clone()));
                    scheduler.handle(input, self.now - epoch);
                }
            }
            self.record(Traced::Rest);
            if scheduler.is_finished() {
                self.record(Traced::Finished);
                return Ok(());
            }
            let deadline = scheduler.deadline().map(|after| epoch + after);
            if deadline.is_none()
                && wire.inputs.values().all(|input| matches!(input, Input::Stop(_)))
            {
                return Err("deadlock".to_owned());
            }
            let next =
                wire.inputs.keys().next().map(|&(at, _)| at).into_iter().chain(deadline).min();
            if let Some(crash) =
                session.crash_at.map(|after| epoch + after).filter(|&crash| Some(crash) < next)
            {
                self.now = crash;
                return Ok(());
            }
            match wire
                .inputs
                .first_entry()
                .filter(|next| deadline.is_none_or(|deadline| next.key().0 <= deadline))
            {
                Some(next) => {
                    self.now = next.key().0;
                    let input = next.remove();
                    self.record(Traced::Input(input.clone()));
                    scheduler.handle(input, self.now - epoch);
                }
                None => self.now = deadline.unwrap(),
            }
        }
        Err("no end".to_owned())
    }

    /// Carries out an effect. Returns the answer if it is a decision that took no time.
    fn perform(&mut self, effect: Effect, wire: &mut Wire, hosts: &mut dyn Fleet) -> Option<Input> {
        match effect {
            Effect::Start { task, attempt, followers, queued } => {
                if queued && !wire.queued.remove(&task) {
                    wire.send(self.now, Input::Finished { task, outcome: Outcome::NotStarted });
                    return None;
                }
                let key = (task.clone(), attempt);
                let earlier = self
                    .spool
                    .get(&key)
                    .copied()
                    .filter(|&(_, outcome)| outcome != Outcome::Unknown);
                let (end, outcome) = earlier.unwrap_or_else(|| {
                    let (duration, outcome) = hosts.attempt(&task, attempt);
                    (self.now + duration, outcome)
                });
                if !matches!(outcome, Outcome::Unreachable { .. }) {
                    self.spool.insert(key, (end, outcome));
                }
                wire.queued.extend(followers);
                wire.attempts.insert(task.clone(), attempt);
                wire.send(end.max(self.now), Input::Finished { task, outcome });
            }
            Effect::Ask { task, query } => {
                let (duration, answer) = hosts.answer(&task, query, self.now);
                let input = Input::Answered { task, query, answer };
                wire.send(self.now + duration, input.clone());
                return (query == Query::Decide && duration.is_zero()).then_some(input);
            }
            Effect::Kill(task) => {
                let end = self.now + Duration::from_millis(10);
                let is_late = |&(at, _): &(Duration, usize), input: &mut Input| {
                    at > end
                        && matches!(input, Input::Finished { task: running, .. } if *running == task)
                };
                if wire.inputs.extract_if(.., is_late).count() > 0 {
                    let outcome = Outcome::Failed { retry: true };
                    self.spool.insert((task.clone(), wire.attempts[&task]), (end, outcome));
                    wire.send(end, Input::Finished { task, outcome });
                }
            }
            Effect::Recall(host) => wire.queued.retain(|task| task.host != host),
            Effect::Unlock(_) | Effect::Event(_) => {}
        }
        None
    }

    fn record(&mut self, event: Traced) {
        self.trace.push((self.now, event));
    }
}
