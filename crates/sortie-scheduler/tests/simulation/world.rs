//! Stands in for the engine and the hosts, in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use sortie_inventory::{Inventory, InventorySource, LoadOptions};
use sortie_plan::{Actions, CompileOptions, Graph, Plan, Program, compile};
use sortie_scheduler::{
    Answer, Effect, History, Input, Options, Outcome, Question, Scheduler, SchedulerEvent, Stop,
    TaskId,
};
use sortie_syntax::Source;

/// Far more than any plan here needs.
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
pub trait Hosts {
    fn attempt(&mut self, place: &TaskId, attempt: u32) -> (Duration, Outcome);
    fn answer(&mut self, place: &TaskId, question: Question, now: Duration) -> (Duration, Answer);
}

#[derive(Clone, Debug)]
pub enum Event {
    Session(Options),
    Input(Input),
    Effect(Effect),
    /// The scheduler has done all that it wants to for now.
    Rest,
    Finished,
}

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub options: Options,
    /// By the time since the session began.
    pub stops: Vec<(Duration, Stop)>,
    /// The controller dies once it has written this many notes. Its tasks run on.
    pub crash_after: Option<usize>,
    /// Or at this time.
    pub crash_at: Option<Duration>,
    /// A decision that takes no time is handed in before the next effect is taken, as the engine does.
    pub decides_at_once: bool,
}

/// All that outlives a session.
pub struct World {
    graph: Arc<Graph>,
    now: Duration,
    pub trace: Vec<(Duration, Event)>,
    /// By attempt: when it ends, and how.
    spool: BTreeMap<(TaskId, u32), (Duration, Outcome)>,
}

/// What is on its way back to the scheduler, and what is queued on the hosts.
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

    pub fn notes(&self) -> impl Iterator<Item = &SchedulerEvent> {
        self.trace.iter().filter_map(|(_, event)| match event {
            Event::Effect(Effect::Event(note)) => Some(note),
            _ => None,
        })
    }

    pub fn history(&self) -> History {
        let mut history = History::default();
        self.notes().for_each(|note| history.apply(&self.graph, note));
        history
    }

    /// Runs the plan, or resumes it. An error means that the scheduler did not come to an end.
    pub fn run(&mut self, session: &Session, hosts: &mut dyn Hosts) -> Result<(), String> {
        let epoch = self.now;
        let mut scheduler = Scheduler::new(
            self.graph.clone(),
            Graph::ROOT,
            session.options.clone(),
            self.history(),
        );
        let mut wire = Wire::default();
        let mut notes_left = session.crash_after.unwrap_or(usize::MAX);
        self.record(Event::Session(session.options.clone()));
        for &(after, stop) in &session.stops {
            if after.is_zero() {
                self.record(Event::Input(Input::Stop(stop)));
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
                self.record(Event::Effect(effect.clone()));
                if let Some(input) =
                    self.perform(effect, &mut wire, hosts).filter(|_| session.decides_at_once)
                {
                    wire.inputs.remove(&(self.now, wire.sent));
                    self.record(Event::Input(input.clone()));
                    scheduler.handle(input, self.now - epoch);
                }
            }
            self.record(Event::Rest);
            if scheduler.is_finished() {
                self.record(Event::Finished);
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
                    self.record(Event::Input(input.clone()));
                    scheduler.handle(input, self.now - epoch);
                }
                None => self.now = deadline.unwrap(),
            }
        }
        Err("no end".to_owned())
    }

    /// Returns the answer, if it is a decision that took no time.
    fn perform(&mut self, effect: Effect, wire: &mut Wire, hosts: &mut dyn Hosts) -> Option<Input> {
        match effect {
            Effect::Start { place, attempt, then, queued } => {
                if queued && !wire.queued.remove(&place) {
                    wire.send(self.now, Input::Finished { place, outcome: Outcome::NotStarted });
                    return None;
                }
                let key = (place.clone(), attempt);
                let earlier = self
                    .spool
                    .get(&key)
                    .copied()
                    .filter(|&(_, outcome)| outcome != Outcome::Unknown);
                let (end, outcome) = earlier.unwrap_or_else(|| {
                    let (duration, outcome) = hosts.attempt(&place, attempt);
                    (self.now + duration, outcome)
                });
                if !matches!(outcome, Outcome::Unreachable { .. }) {
                    self.spool.insert(key, (end, outcome));
                }
                wire.queued.extend(then);
                wire.attempts.insert(place.clone(), attempt);
                wire.send(end.max(self.now), Input::Finished { place, outcome });
            }
            Effect::Ask { place, question } => {
                let (duration, answer) = hosts.answer(&place, question, self.now);
                let input = Input::Answered { place, question, answer };
                wire.send(self.now + duration, input.clone());
                return (question == Question::Decide && duration.is_zero()).then_some(input);
            }
            Effect::Kill(place) => {
                let end = self.now + Duration::from_millis(10);
                let is_late = |&(at, _): &(Duration, usize), input: &mut Input| {
                    at > end
                        && matches!(input, Input::Finished { place: running, .. } if *running == place)
                };
                if wire.inputs.extract_if(.., is_late).count() > 0 {
                    let outcome = Outcome::Failed { retry: true };
                    self.spool.insert((place.clone(), wire.attempts[&place]), (end, outcome));
                    wire.send(end, Input::Finished { place, outcome });
                }
            }
            Effect::Recall(host) => wire.queued.retain(|place| place.host != host),
            Effect::Unlock(_) | Effect::Event(_) => {}
        }
        None
    }

    fn record(&mut self, event: Event) {
        self.trace.push((self.now, event));
    }
}
