use std::collections::HashSet;
use std::mem::discriminant;
use std::path::Path;

use fastrand::Rng;
use sortie_inventory::{Inventory, InventorySource, LoadOptions};
use sortie_plan::{CompileOptions, Plan};
use sortie_scheduler::History;
use sortie_syntax::Source;

use super::*;

const PLAN: &str = "
targets: all
steps:
  - {id: first, run: a, allow_failure: true}
  - id: outer
    foreach: [1, 2]
    steps: [{id: inner, run: b, foreach: [1, 2]}]
    always: [{id: cleanup, run: c}]
";

fn program() -> Arc<Program> {
    let source = InventorySource::Stdin(Source::new("hosts.ini", "web1\nweb2\n"));
    let inventory = Inventory::load(&[source], &LoadOptions::default()).expect("it is valid");
    let compiled = Plan::parse(
        Source::new("plan.yaml", PLAN),
        Path::new("/"),
        &sortie_actions::ALL,
    )
    .and_then(|plan| {
        sortie_plan::compile(&plan, &plan.bind(&[])?, &inventory.into(), &CompileOptions::default())
    });
    compiled.expect("the plan is valid")
}

impl EventDetails for Program {
    fn host_name(&self, host: HostId) -> Arc<str> {
        self.inventory.name(host).into()
    }

    fn item(&self, _: &TaskId) -> Option<Box<serde_json::Value>> {
        None
    }

    fn result(&self, _: &TaskId, status: TaskStatus, _: Option<Cause>) -> Arc<TaskResult> {
        Arc::new(TaskResult::new(status))
    }

    fn wait_message(&self, _: &TaskId, _: Reason) -> String {
        String::new()
    }
}

fn random_task(program: &Program, random: &mut Rng) -> TaskId {
    let graph = &program.graph;
    let step = StepId(random.u32(..graph.len() as u32));
    let depth = random.usize(graph.enclosing_loops(step)..=graph.loop_depth(step));
    let items = (0..depth).map(|_| random.u32(..2)).collect();
    TaskId { host: program.hosts[random.usize(..2)], step, items }
}

fn random_event(program: &Program, random: &mut Rng) -> SchedulerEvent {
    let (task_id, other) = (random_task(program, random), random_task(program, random));
    let (attempt, attempts_left) = (random.u32(1..4), random.u32(4..7));
    let delay = Duration::from_millis(1500);
    match random.u8(..8) {
        0 => SchedulerEvent::Started { task: task_id, attempt },
        1 => SchedulerEvent::Entered { task: task_id, attempt },
        2 => {
            let failure = random.bool().then_some(other);
            SchedulerEvent::HandlersBegan { task: task_id, cut_short: random.bool(), failure }
        }
        3 => SchedulerEvent::Retrying { task: task_id, attempt, delay, attempts_left },
        4 => {
            let all =
                [Status::Ok, Status::Skipped, Status::Failed, Status::Unknown, Status::NotRun];
            let cause = random.bool().then_some(Cause::TimedOut);
            SchedulerEvent::Ended { task: task_id, status: all[random.usize(..all.len())], cause }
        }
        5 => {
            let hosts = vec![task_id.host, other.host];
            SchedulerEvent::BatchStarted { step: task_id.step, number: attempt, of: 3, hosts }
        }
        6 => SchedulerEvent::Waiting { task: task_id, reason: Reason::Busy },
        _ => SchedulerEvent::Paused { step: task_id.step, duration: delay },
    }
}

#[test]
fn history_is_the_same_after_a_round_trip_through_the_journal() {
    let program = program();
    let caller = Arc::new(TaskRef::new("db1".into(), "include".into(), vec![1], None));
    let mut returned = HashSet::new();
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let caller = random.bool().then(|| caller.clone());
        let steps = crate::outline::outline(&program, &key_prefix(caller.as_deref()));
        let names =
            Names::new(&steps, &program.graph.ids().collect::<Vec<_>>(), &program.inventory);
        let translator = Translator::new(&program, caller);
        let (mut direct, mut replayed) = (History::default(), History::default());
        for _ in 0..50 {
            let event = random_event(&program, random);
            direct.apply(&program.graph, &event);
            let json = serde_json::to_string(&translator.to_journal(event.clone(), &*program));
            let stored = serde_json::from_str(&json.expect("it encodes")).expect("it decodes");
            if let Some(event) = names.to_scheduler(&stored) {
                replayed.apply(&program.graph, &event);
                returned.insert(discriminant(&event));
            }
            assert_eq!(format!("{replayed:?}"), format!("{direct:?}"), "seed {seed}: {event:?}");
        }
    }
    assert_eq!(returned.len(), 6, "every kind of event that History reads was tried");
}
