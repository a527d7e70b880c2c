//! The seeded simulation. `SORTIE_SIMULATION_SEEDS` is how many seeds to run, or a range such as `41..42`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use sortie_plan::{Amount, Graph, HostId, Node, StepId};
use sortie_scheduler::{
    Answer, Effect, HostStatus, Key, Options, Outcome, Query, SchedulerEvent, Stop, TaskId,
};

use crate::checker::check;
use crate::generate;
use crate::world::{self, Fleet, Session, Traced, World};

const DEFAULT_SEEDS: u64 = 1500;
/// Seeds share a plan, because compiling costs more than running.
const SEEDS_PER_PLAN: u64 = 5;

/// The fixed facts about the fleet, which the simulated hosts and the checker share.
#[derive(Clone, Copy)]
pub struct Facts {
    seed: u64,
}

impl Facts {
    fn about(self, topic: u64, host: HostId, step: StepId) -> Rng {
        Rng::with_seed(
            self.seed.wrapping_mul(1_000_003)
                ^ (topic << 56)
                ^ (u64::from(host.0) << 48)
                ^ (u64::from(step.0) << 40),
        )
    }

    pub fn keys(self, node: &Node, host: HostId) -> Vec<Key> {
        let windows = node.limits.concurrency.iter().filter(|window| window.per).zip(0..);
        windows.map(|(_, window)| Key(self.about(window, host, Graph::ROOT).u32(..3))).collect()
    }

    /// Outside work begins before the run does, so an old answer never calls a busy host idle.
    pub fn is_busy(self, host: HostId, now: Duration) -> bool {
        let mut rng = self.about(10, host, Graph::ROOT);
        rng.u8(..4) == 0 && now < Duration::from_millis(rng.u64(..15_000))
    }
}

struct RandomFleet {
    graph: Arc<Graph>,
    facts: Facts,
    rng: Rng,
    /// The probability that something goes wrong.
    fault_rate: f64,
    /// Hosts that a task has reached.
    contacted: BTreeSet<HostId>,
}

impl RandomFleet {
    fn new(graph: &Arc<Graph>, seed: u64, rng: &mut Rng) -> Self {
        let fault_rate = [0.001, 0.03, 0.1, 0.25][rng.usize(..4)];
        let (graph, facts) = (graph.clone(), Facts { seed });
        Self { graph, facts, rng: rng.fork(), fault_rate, contacted: BTreeSet::new() }
    }

    fn goes_wrong(&mut self, weight: f64) -> bool {
        self.rng.f64() < self.fault_rate * weight
    }

    fn time(&mut self, longest_ms: u64) -> Duration {
        // Whole seconds make events coincide.
        let millis = self.rng.u64(..=longest_ms);
        Duration::from_millis(if self.rng.bool() { millis } else { millis / 1000 * 1000 })
    }

    fn can_be_unreachable(&self, host: HostId) -> bool {
        !self.facts.is_busy(host, Duration::ZERO)
    }
}

impl Fleet for RandomFleet {
    fn attempt(&mut self, task: &TaskId, _: u32) -> (Duration, Outcome) {
        let outcome = if self.goes_wrong(1.0) {
            Outcome::Failed { retry: self.rng.u8(..5) > 0 }
        } else if self.goes_wrong(0.15) {
            Outcome::Unknown
        } else if self.goes_wrong(0.2) && self.can_be_unreachable(task.host) {
            Outcome::Unreachable {
                first_contact: !self.contacted.contains(&task.host),
                retry: true,
            }
        } else if self.rng.u8(..20) == 0 {
            Outcome::Skipped
        } else {
            Outcome::Ok
        };
        if !matches!(outcome, Outcome::Unreachable { .. }) {
            self.contacted.insert(task.host);
        }
        // When nothing may go wrong, tasks are too short to reach a group's timeout.
        (self.time(if self.fault_rate == 0.0 { 3 } else { 3000 }), outcome)
    }

    fn answer(&mut self, task: &TaskId, query: Query, now: Duration) -> (Duration, Answer) {
        let yes_if = |yes| if yes { Answer::Yes } else { Answer::No };
        let keys = self.facts.keys(&self.graph[task.step], task.host);
        let mut facts = self.facts.about(11, task.host, task.step);
        let answer = match query {
            Query::Keys => Answer::Run { items: Vec::new(), keys },
            Query::Busy { .. } if self.facts.is_busy(task.host, now) => Answer::Busy { keys },
            _ if self.goes_wrong(0.1) => Answer::Failed,
            _ if self.goes_wrong(0.05) && self.can_be_unreachable(task.host) => {
                Answer::Unreachable { first_contact: !self.contacted.contains(&task.host) }
            }
            Query::Busy { .. } => Answer::No,
            Query::Decide if facts.u8(..8) == 0 || self.goes_wrong(0.3) => Answer::No,
            Query::Decide => {
                Answer::Run { items: (0..facts.u8(..4)).map(|_| facts.u8(..6) > 0).collect(), keys }
            }
            Query::Guard => yes_if(self.rng.u8(..5) > 0),
            Query::Mark | Query::Share { .. } => Answer::Yes,
            Query::Lock => yes_if(!self.goes_wrong(3.0)),
            Query::Again { failed: true } => yes_if(self.rng.u8(..4) > 0),
            Query::Again { failed: false } => yes_if(self.goes_wrong(2.0)),
        };
        let longest =
            if self.fault_rate == 0.0 { 3 } else { [0, 300, 300, 2500][self.rng.usize(..4)] };
        (self.time(longest), answer)
    }
}

fn random_session(rng: &mut Rng, cap: Option<usize>) -> Session {
    let options = Options {
        cap,
        skip_unreachable: rng.u8(..5) == 0,
        max_ahead: [0, 1, 8][rng.usize(..3)],
        seed: rng.u64(..),
        keep_failures: rng.u8(..4) == 0,
        ..Options::default()
    };
    let at = Duration::from_millis(rng.u64(..12_000).saturating_sub(1000));
    let later = at + Duration::from_millis(rng.u64(..2000));
    let stops = match rng.u8(..16) {
        0 => vec![(at, Stop::WindDown)],
        1 | 2 => vec![(at, Stop::Interrupt)],
        3 => vec![(at, Stop::Interrupt), (later, Stop::Kill)],
        4 => vec![(at, Stop::Kill)],
        5 => vec![(at, Stop::JournalFailed)],
        _ => Vec::new(),
    };
    let longest = [20, 60, 150][rng.usize(..3)];
    Session {
        options,
        stops,
        crash_after: rng.bool().then(|| rng.usize(..longest)),
        crash_at: None,
        decides_at_once: rng.bool(),
    }
}

/// Runs sessions with faults on the graph `scheduled`, then sessions without. Checks them all against `checked`.
fn simulate(seed: u64, scheduled: &Arc<Graph>, checked: &Graph) -> (World, Result<(), String>) {
    let mut rng = Rng::with_seed(seed);
    let mut hosts = RandomFleet::new(scheduled, seed, &mut rng);
    let facts = hosts.facts;
    let cap = [None, None, Some(1), Some(3)][rng.usize(..4)];
    let mut world = World::new(scheduled.clone());
    let mut run = || {
        for number in 0..rng.u8(1..=3) {
            let mut session = random_session(&mut rng, cap);
            if number == 0 && rng.u8(..20) == 0 && hosts.can_be_unreachable(HostId(1)) {
                session.options.unreachable.push(HostId(1));
            }
            world.run(&session, &mut hosts)?;
        }
        // A resume without faults still collects the failures of tasks that kept running, and may run out of patience
        // or time. A later resume must finish the plan.
        hosts.fault_rate = 0.0;
        let faultless =
            Session { options: Options { cap, ..Options::default() }, ..Session::default() };
        for _ in 0..8 {
            let seen = world.events().count();
            world.run(&faultless, &mut hosts)?;
            let is_not_ok = |event: &SchedulerEvent| matches!(event, SchedulerEvent::HostEnded { status, .. } if *status != HostStatus::Ok);
            if !world.events().skip(seen).any(is_not_ok) {
                return Ok(());
            }
        }
        if can_time_out(scheduled) {
            Ok(())
        } else {
            Err("calm resumes never finish the plan".to_owned())
        }
    };
    let ended = run();
    let verdict = check(checked, facts, &world.trace).and(ended);
    (world, verdict)
}

fn can_time_out(graph: &Graph) -> bool {
    graph.ids().any(|step| graph[step].group.as_ref().is_some_and(|group| group.timeout.is_some()))
}

fn seeds() -> Range<u64> {
    let Ok(wanted) = std::env::var("SORTIE_SIMULATION_SEEDS") else { return 0..DEFAULT_SEEDS };
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let number = |text: &str| {
        text.parse().expect("SORTIE_SIMULATION_SEEDS is a number, or a range such as 41..42")
    };
    number(first)..number(end)
}

/// Each seed with its plan's text and graph.
fn plans(seeds: Range<u64>) -> impl Iterator<Item = (u64, Arc<str>, Arc<Graph>)> {
    (seeds.start / SEEDS_PER_PLAN..seeds.end.div_ceil(SEEDS_PER_PLAN)).flat_map(move |number| {
        let (plan, inventory) = generate::plan(number);
        let graph = world::program(&plan, &inventory).graph.clone();
        let plan: Arc<str> = plan.into();
        let own = (number * SEEDS_PER_PLAN).max(seeds.start)
            ..((number + 1) * SEEDS_PER_PLAN).min(seeds.end);
        own.map(move |seed| (seed, plan.clone(), graph.clone()))
    })
}

#[test]
fn every_rule_holds_for_random_plans() {
    let mut failures = Vec::new();
    let mut shortest: Option<String> = None;
    for (seed, plan, graph) in plans(seeds()) {
        let (world, Err(problem)) = simulate(seed, &graph, &graph) else { continue };
        let events = world
            .trace
            .iter()
            .enumerate()
            .filter(|(_, (_, event))| !matches!(event, Traced::Rest))
            .take(2000);
        let lines: String =
            events.map(|(index, (at, event))| format!("{index} {at:?} {event:?}\n")).collect();
        let report = format!("seed {seed}: {problem}\n{plan}{lines}");
        if shortest.as_ref().is_none_or(|shortest| report.len() < shortest.len()) {
            shortest = Some(report);
        }
        failures.push(format!("seed {seed}: {problem}"));
    }
    assert!(failures.is_empty(), "{}\n{}", failures.join("\n"), shortest.unwrap_or_default());
}

#[test]
fn a_host_that_has_left_the_inventory_starts_nothing_and_holds_up_only_its_rack() {
    for (seed, plan, graph) in plans(seeds()) {
        let mut rng = Rng::with_seed(seed);
        let mut hosts = RandomFleet::new(&graph, seed, &mut rng);
        let mut world = World::new(graph.clone());
        world.run(&random_session(&mut rng, None), &mut hosts).unwrap();
        let members = &graph[Graph::ROOT].hosts;
        let gone = members[rng.usize(..members.len())];
        let options = Options { departed: vec![gone], ..Options::default() };
        let (faultless, before) = (Session { options, ..Session::default() }, world.trace.len());
        hosts.fault_rate = 0.0;
        let others_finish = (0..8).any(|_| {
            let seen = world.events().count();
            assert_eq!(world.run(&faultless, &mut hosts), Ok(()), "seed {seed}\n{plan}");
            world.events().skip(seen).all(|event| match event {
                SchedulerEvent::HostEnded { host, status } => {
                    *host == gone || *status == HostStatus::Ok
                }
                _ => true,
            })
        });
        // The host keeps its `per` slots, so the scheduler asks which they are.
        let mut keeps_a_slot = false;
        for (_, event) in &world.trace[before..] {
            match event {
                Traced::Effect(Effect::Ask { task, query: Query::Keys, .. }) => {
                    keeps_a_slot |= task.host == gone;
                }
                Traced::Effect(Effect::Start { task, .. } | Effect::Ask { task, .. }) => {
                    assert_ne!(task.host, gone, "seed {seed}\n{plan}");
                }
                _ => {}
            }
        }
        let may_wait = keeps_a_slot || can_time_out(&graph);
        assert!(others_finish || may_wait, "seed {seed}: {gone:?}\n{plan}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for (seed, _, graph) in plans(0..50) {
        let run = || format!("{:?}", simulate(seed, &graph, &graph).0.trace);
        assert_eq!(run(), run());
    }
}

/// Gives the scheduler a graph with looser limits than the checker's, and expects the checker to complain.
#[track_caller]
fn assert_caught(complaint: &str, loosen: impl Fn(&mut Node)) {
    let caught = plans(0..DEFAULT_SEEDS).any(|(seed, _, graph)| {
        let mut loose = Graph::clone(&graph);
        graph.ids().for_each(|step| loosen(&mut loose[step]));
        simulate(seed, &Arc::new(loose), &graph).1.is_err_and(|problem| problem.contains(complaint))
    });
    assert!(caught, "the checker never said: {complaint}");
}

fn widen(node: &mut Node, per: bool) {
    for window in node.limits.concurrency.iter_mut().filter(|window| window.per == per) {
        window.max = Amount::Count(window.max.of(node.hosts.len()).max(1) as u32 + 1);
    }
}

#[test]
fn a_limit_broken_on_purpose_is_caught() {
    assert_caught("window exceeded", |node| widen(node, false));
    assert_caught("per window exceeded", |node| widen(node, true));
    assert_caught("busy", |node| node.limits.busy = false);
    assert_caught("without the lock", |node| node.limits.lock = false);
    assert_caught("batch too large", |node| node.limits.batches.fill(Amount::Percent(100.0)));
    assert_caught("pause", |node| node.limits.pause = Duration::ZERO);
    assert_caught("budget", |node| node.limits.max_failures = Some(Amount::Percent(100.0)));
}

#[test]
fn a_window_narrowed_on_purpose_is_caught() {
    assert_caught("idle", |node| {
        node.limits.concurrency.iter_mut().for_each(|window| window.max = Amount::Count(1))
    });
}
