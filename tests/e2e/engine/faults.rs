//! The fault run: kill the controller, cut connections and drop packets at random moments, and
//! count what each step did. `SORTIE_FAULTS=500` asks for more faults, and `SORTIE_FAULT_SEED` for others.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use sortie_fleet::Fleet;
use sortie_tests::Running;

use super::{Stage, statuses};

pub(super) const HOSTS: usize = 4;
const MOST_FAULTS_IN_A_RUN: u64 = 12;

/// Steps that are sent ahead, judged, guarded, looped, overlapped, limited, locked and delegated. The state actions undo
/// one another, so an early answer that outlived a change or a command would lose one.
pub(super) const PLAN: &str = "
    targets: all
    steps:
      - run: note a
      - run: note b; sleep 0.1
      - run: note c
      - run: sleep 0.1; note d
      - {id: value, run: note e; echo 7, parse: json}
      - {foreach: [1, 2, 3], run: 'note f{{ item }}{{ steps.value.value }}'}
      - steps:
          - {run: note g; sleep 0.1}
          - {needs: [], run: note h}
      - concurrency: 2
        lock: '{{ host.name }}'
        steps:
          - run: note in
          - run: sleep 0.1; note i
          - {run: 'FLEET_HOST={{ host.name }} note j', delegate: host1}
        always:
          - run: note out
      - {barrier: true, run: note k, unless: 'false'}
      - vars: {file: 'state-{{ run.id }}-{{ host.name }}'}
        steps:
          - copy: {content: \"n\\n\", dest: '{{ vars.file }}'}
          - {foreach: [1, 2, 3], line: {path: '{{ vars.file }}', line: n}}
          - copy: {content: \"lost\\n\", dest: '{{ vars.file }}'}
          - copy: {content: \"n\\n\", dest: '{{ vars.file }}'}
          - {foreach: [o, o, p], line: {path: '{{ vars.file }}', line: '{{ item }}'}}
          - run: note $(tr -d '\\n' <{{ vars.file }}); echo q >{{ vars.file }}
          - {foreach: [q, p], line: {path: '{{ vars.file }}', line: '{{ item }}'}}
          - run: note $(tr -d '\\n' <{{ vars.file }}); rm {{ vars.file }}
      - run: note l
      - run: note m
";
pub(super) const NOTES: [&str; 19] = [
    "a", "b", "c", "d", "e", "f17", "f27", "f37", "g", "h", "i", "in", "j", "k", "l", "m", "nop",
    "out", "qp",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillController,
    Cut,
    DropSilently,
}

pub(super) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
#[ignore = "needs an SSH fleet"]
fn every_step_runs_exactly_once_whatever_happens() {
    let (wanted, seed) = (setting("SORTIE_FAULTS", 12), setting("SORTIE_FAULT_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let stage = Stage::on(Fleet::builder().hosts(HOSTS).relay().start(), PLAN);
    stage.fleet.relay().set_delay(Duration::from_millis(10));
    // Quick keepalives, so that silence is noticed in seconds.
    let config = format!(
        "ServerAliveInterval 1\nServerAliveCountMax 2\n{}",
        stage.project.read(stage.fleet.ssh_config())
    );
    stage.project.write("ssh_config", config);
    let (mut faults, mut runs) = (BTreeMap::new(), 0);
    while faults.values().sum::<u64>() < wanted {
        run_once(&stage, &mut random, &mut faults);
        runs += 1;
    }
    println!("{runs} runs, {} commands, each once, through {faults:?}", runs * HOSTS * NOTES.len());
}

/// `faults` counts each kind by the part of the plan that it met.
fn run_once(stage: &Stage, random: &mut fastrand::Rng, faults: &mut BTreeMap<(Fault, &str), u64>) {
    let limit = faults.values().sum::<u64>() + MOST_FAULTS_IN_A_RUN;
    stage.clear_log();
    let mut running =
        stage.project.sortie(["run", "plan.yaml", "-F", "ssh_config", "--events", "-"]).spawn();
    running.wait_for_output("run_started");
    let id = stage.project.run(["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    let finished = || stage.project.run(["show", &id, "--json"]).json()["status"] == "ok";
    let resume = || stage.project.sortie(["resume", &id]).spawn();
    // The faults of one run come close together, so they begin at a random point of the plan.
    let first = random.usize(..HOSTS * NOTES.len());
    while stage.log().len() < first && running.is_running() {
        sleep(Duration::from_millis(10));
    }
    loop {
        sleep(Duration::from_millis(random.u64(..700)));
        if running.is_running() {
            // A slow machine might never finish a run under faults without end.
            if faults.values().sum::<u64>() >= limit {
                continue;
            }
            let fault = *random
                .choice(&[
                    Fault::KillController,
                    Fault::KillController,
                    Fault::Cut,
                    Fault::Cut,
                    Fault::DropSilently,
                ])
                .unwrap();
            let noted = |word| stage.log().iter().filter(|line| line.ends_with(word)).count();
            let part = if noted(" k") > noted(" qp") { "state actions" } else { "commands" };
            *faults.entry((fault, part)).or_default() += 1;
            running = inflict(stage, fault, running, resume);
        } else if finished() {
            break;
        } else {
            // A fault at first contact makes a host unreachable, and nothing else may end a run.
            let report = stage.project.run(["show", &id, "--json"]).json();
            assert!(statuses(&report).contains("unreachable"), "{}\n{report:#}", running.stderr());
            running = resume();
        }
    }
    assert_each_once(stage);
}

#[track_caller]
pub(super) fn assert_each_once(stage: &Stage) {
    for host in stage.fleet.hosts() {
        let notes = stage.notes(host.name());
        let mut sorted: Vec<_> = notes.split(", ").collect();
        sorted.sort_unstable();
        assert_eq!(sorted, NOTES, "{} noted {notes}", host.name());
    }
    assert!(stage.peak(|_| true) <= 2, "{:?}", stage.log());
}

fn inflict<'a>(
    stage: &Stage,
    fault: Fault,
    running: Running<'a>,
    resume: impl Fn() -> Running<'a>,
) -> Running<'a> {
    let relay = stage.fleet.relay();
    match fault {
        Fault::KillController => {
            running.kill();
            return resume();
        }
        Fault::Cut => relay.cut(),
        Fault::DropSilently => {
            relay.drop_silently();
            sleep(Duration::from_millis(3500));
            relay.heal();
        }
    }
    running
}
