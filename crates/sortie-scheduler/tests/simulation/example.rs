//! Scripted runs for the examples. A task is written `step@host`, or `step[item]@host`, and takes a second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sortie_plan::Program;
use sortie_scheduler::{
    Answer, Effect, Key, Options, Outcome, Query, SchedulerEvent, Stop, TaskId,
};

use crate::world::{self, Fleet, Session, Traced, World};

/// For `per`, `a` and `b` share a key, and so do `c` and `d`.
const INVENTORY: &str = "[web]\na\nb\nc\nd\n[two]\na\nb\n[data]\ndb\n[spare]\n";
pub const FAILED: Outcome = Outcome::Failed { retry: true };
/// Matches any poll, whether or not its host is at the step.
pub const BUSY: Query = Query::Busy { at_step: true };

type Reply = Box<dyn Fn(f64) -> (f64, Answer)>;

pub struct Example {
    script: Script,
    session: Session,
    pub world: World,
    /// Where the latest session begins in the trace.
    first_event: usize,
}

struct Script {
    program: Arc<Program>,
    durations: BTreeMap<String, f64>,
    outcomes: BTreeMap<String, Vec<Outcome>>,
    replies: Vec<(String, Query, Reply)>,
}

/// `header` is the content of a YAML flow map, and `steps` of a flow list. `$x` is a command with the id `x`.
pub fn plan(header: &str, steps: &str) -> Example {
    plan_on(INVENTORY, header, steps)
}

pub fn plan_on(inventory: &str, header: &str, steps: &str) -> Example {
    let text = format!("{{{header}, steps: [{steps}]}}").replace('$', "run: 'true', id: ");
    let program = world::program(&text, inventory);
    let world = World::new(program.graph.clone());
    let script = Script {
        program,
        durations: BTreeMap::new(),
        outcomes: BTreeMap::new(),
        replies: Vec::new(),
    };
    Example { script, session: Session::default(), world, first_event: 0 }
}

fn is_like(pattern: Query, query: Query) -> bool {
    pattern == query || (pattern == BUSY && matches!(query, Query::Busy { .. }))
}

impl Script {
    fn name(&self, task: &TaskId) -> String {
        let items: String = task.items.iter().map(|item| format!("[{item}]")).collect();
        format!("{}{items}@{}", self.program[task.step].key, self.program.inventory.name(task.host))
    }
}

impl Fleet for Script {
    fn attempt(&mut self, task: &TaskId, _: u32) -> (Duration, Outcome) {
        let name = self.name(task);
        let outcome = self.outcomes.get_mut(&name).and_then(Vec::pop).unwrap_or(Outcome::Ok);
        (Duration::from_secs_f64(self.durations.get(&name).copied().unwrap_or(1.0)), outcome)
    }

    fn answer(&mut self, task: &TaskId, query: Query, now: Duration) -> (Duration, Answer) {
        let name = self.name(task);
        if let Some((_, _, reply)) =
            self.replies.iter().rfind(|reply| reply.0 == name && is_like(reply.1, query))
        {
            let (seconds, answer) = reply(now.as_secs_f64());
            return (Duration::from_secs_f64(seconds), answer);
        }
        let answer = match query {
            Query::Decide | Query::Keys => {
                let step = &self.program[task.step];
                let batch = step.batch_per.iter().filter(|_| query == Query::Decide);
                let keys = step.per.iter().chain(batch).map(|_| Key(task.host.0 / 2)).collect();
                Answer::Run { items: vec![true; 3], keys }
            }
            Query::Busy { .. } | Query::Again { failed: false } => Answer::No,
            _ => Answer::Yes,
        };
        (Duration::ZERO, answer)
    }
}

impl Example {
    pub fn takes(mut self, task: &str, seconds: f64) -> Self {
        self.script.durations.insert(task.to_owned(), seconds);
        self
    }

    /// Sets the outcomes of a task's next attempts. Later attempts succeed.
    pub fn gives(mut self, task: &str, outcomes: &[Outcome]) -> Self {
        self.script.outcomes.insert(task.to_owned(), outcomes.iter().rev().copied().collect());
        self
    }

    pub fn fails(self, tasks: &str) -> Self {
        tasks.split(' ').fold(self, |example, task| example.gives(task, &[FAILED]))
    }

    pub fn answers(self, task: &str, query: Query, answer: Answer) -> Self {
        self.replies(task, query, move |_| (0.0, answer.clone()))
    }

    /// `reply` takes the time, and returns the answer's delay and the answer.
    pub fn replies(
        mut self,
        task: &str,
        query: Query,
        reply: impl Fn(f64) -> (f64, Answer) + 'static,
    ) -> Self {
        self.script.replies.push((task.to_owned(), query, Box::new(reply)));
        self
    }

    pub fn options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.session.options);
        self
    }

    pub fn stop(mut self, seconds: f64, stop: Stop) -> Self {
        self.session.stops.push((Duration::from_secs_f64(seconds), stop));
        self
    }

    /// Runs a session. Every session after the first is a resume.
    #[track_caller]
    pub fn run(mut self) -> Self {
        self.first_event = self.world.trace.len();
        self.world.run(&std::mem::take(&mut self.session), &mut self.script).unwrap();
        self
    }

    /// Runs a session whose controller dies at that time.
    pub fn crash(mut self, seconds: f64) -> Self {
        self.session.crash_at = Some(Duration::from_secs_f64(seconds));
        self.run()
    }

    /// Lists what `describe` returns for each effect of the latest session, by time since its start: `0: x y; 1: z`.
    pub fn timeline(
        &self,
        describe: impl Fn(&Effect, &dyn Fn(&TaskId) -> String) -> Option<String>,
    ) -> String {
        let events = &self.world.trace[self.first_event..];
        let mut moments: BTreeMap<Duration, String> = BTreeMap::new();
        for (at, event) in events {
            if let Traced::Effect(effect) = event
                && let Some(text) = describe(effect, &|task| self.script.name(task))
            {
                *moments.entry(*at - events[0].0).or_default() += &format!(" {text}");
            }
        }
        moments
            .iter()
            .map(|(at, texts)| format!("{}:{texts}", at.as_secs_f64()))
            .collect::<Vec<_>>()
            .join("; ")
    }

    pub fn start_times(&self) -> String {
        self.timeline(|effect, name| match effect {
            Effect::Start { task, .. } => Some(name(task)),
            _ => None,
        })
    }

    #[track_caller]
    pub fn starts(self, expected: &str) -> Self {
        assert_eq!(self.start_times(), expected);
        self
    }

    #[track_caller]
    pub fn ends(self, expected: &str) -> Self {
        let ends = self.timeline(|effect, _| match effect {
            Effect::Event(SchedulerEvent::HostEnded { host, status }) => {
                Some(format!("{}={status:?}", self.script.program.inventory.name(*host)))
            }
            _ => None,
        });
        assert_eq!(ends, expected);
        self
    }

    #[track_caller]
    pub fn asks(self, asked: Query, expected: &str) -> Self {
        let asks = self.timeline(|effect, name| match effect {
            Effect::Ask { task, query } if is_like(asked, *query) => Some(name(task)),
            _ => None,
        });
        assert_eq!(asks, expected);
        self
    }

    /// Expects an effect in the latest session whose debug output contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = self.timeline(|effect, _| Some(format!("{effect:?}\n")));
        assert!(all.contains(text), "{all}");
        self
    }

    pub fn task(&self, step: &str, host: &str) -> TaskId {
        let program = &self.script.program;
        let step = program.graph.ids().find(|&id| program[id].key == step).unwrap();
        TaskId { host: program.inventory.find(host).unwrap(), step, items: Vec::new() }
    }

    pub fn program(&self) -> Arc<Program> {
        self.script.program.clone()
    }
}
