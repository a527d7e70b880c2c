//! The fault run with two controllers, one of which reaches the database through PgBouncer.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use sortie_fleet::{Fleet, Postgres, Relay};
use sortie_tests::{Running, Signal};

use super::super::faults::{HOSTS, NOTES, PLAN, assert_each_once, setting};
use super::Team;

const MOST_FAULTS_IN_A_RUN: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    CutDatabase,
    /// The controller is cut off from the database for longer than its lease.
    Isolate,
    RestartDatabase,
}

const FAULTS: [Fault; 6] = [
    Fault::Kill,
    Fault::Freeze,
    Fault::Freeze,
    Fault::CutDatabase,
    Fault::Isolate,
    Fault::RestartDatabase,
];

struct Trial<'a> {
    team: &'a Team,
    relays: &'a [Relay; 2],
    id: String,
    /// Which of the two has the run.
    owner: usize,
    running: Running<'a>,
    /// The controllers that have lost the run, and must end by themselves.
    overtaken: Vec<Running<'a>>,
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_step_runs_exactly_once_whichever_controller_has_the_run() {
    let (wanted, seed) = (setting("SORTIE_FAULTS", 6), setting("SORTIE_FAULT_SEED", 1));
    let (mut random, server) = (fastrand::Rng::with_seed(seed), Postgres::start());
    let relays = [server.address(), ([127, 0, 0, 1], server.pooler()).into()].map(Relay::start);
    let team = Team::through(
        server,
        relays.each_ref().map(Relay::port),
        Fleet::builder().hosts(HOSTS).relay().start(),
        PLAN,
    );
    team.stage.fleet.relay().set_delay(Duration::from_millis(10));
    let (mut faults, mut runs, mut kinds) = (BTreeMap::new(), 0, FAULTS.into_iter().cycle());
    while faults.values().sum::<u64>() < wanted {
        let mut trial = Trial::start(&team, &relays, random.usize(..HOSTS * NOTES.len()));
        for _ in 0..MOST_FAULTS_IN_A_RUN {
            sleep(Duration::from_millis(random.u64(..500)));
            if trial.running.is_running() {
                let fault =
                    kinds.nth(usize::from(runs > 0) * random.usize(..FAULTS.len())).unwrap();
                *faults.entry(fault).or_default() += 1;
                trial.inflict(fault, Duration::from_millis(random.u64(..1000)));
            }
        }
        trial.finish();
        runs += 1;
    }
    println!("{runs} runs, {} commands, each once, through {faults:?}", runs * HOSTS * NOTES.len());
}

impl<'a> Trial<'a> {
    /// Returns once the hosts have made this many notes.
    fn start(team: &'a Team, relays: &'a [Relay; 2], notes: usize) -> Self {
        team.stage.clear_log();
        let mut running = team.alice().sortie(["run", "plan.yaml"]).spawn();
        running.wait_for_output("Running");
        let id = team.sql("SELECT id FROM sortie.runs ORDER BY key DESC LIMIT 1");
        running.wait_until("its notes", || team.stage.log().len() >= notes);
        Self { team, relays, id, owner: 0, running, overtaken: Vec::new() }
    }

    fn inflict(&mut self, fault: Fault, pause: Duration) {
        let relay = &self.relays[self.owner];
        match fault {
            Fault::Kill => {
                self.running.signal_if_running(Signal::KILL);
                self.take_over();
            }
            Fault::Freeze => {
                self.running.signal_if_running(Signal::STOP);
                let mut frozen = self.take_over();
                sleep(pause);
                frozen.as_mut().unwrap_or(&mut self.running).signal_if_running(Signal::CONT);
                self.overtaken.extend(frozen);
            }
            Fault::Isolate => {
                relay.refuse();
                relay.cut();
                let isolated = self.take_over();
                sleep(pause);
                relay.heal();
                self.overtaken.extend(isolated);
            }
            Fault::CutDatabase => relay.cut(),
            Fault::RestartDatabase => {
                self.team.server.crash();
                sleep(pause);
                self.team.server.recover();
            }
        }
    }

    /// Resumes the run on the other machine, and returns its last controller. Returns None if the run had succeeded.
    fn take_over(&mut self) -> Option<Running<'a>> {
        let other = [&self.team.bob, self.team.alice()][self.owner];
        let resumed = sortie_fleet::wait_for("a takeover", || {
            if self.team.sql(&format!("SELECT status FROM sortie.runs WHERE id = '{}'", self.id))
                == "ok"
            {
                return Some(None);
            }
            let leases = format!(
                "SELECT count(*) FROM sortie.leases WHERE name = '{}' AND expires_at > now()",
                self.id
            );
            let mut resumed = (self.team.sql(&leases) == "0")
                .then(|| other.sortie(["resume", &self.id]).spawn())?;
            while resumed.is_running() && !resumed.stderr().contains("Resuming") {
                sleep(Duration::from_millis(10));
            }
            let said = resumed.stderr();
            let may_pass =
                ["Resuming", "resume::alive", "resume::finished", "journal::unreachable"];
            assert!(may_pass.iter().any(|words| said.contains(words)), "{said}");
            said.contains("Resuming").then_some(Some(resumed))
        })?;
        self.owner = 1 - self.owner;
        Some(std::mem::replace(&mut self.running, resumed))
    }

    fn finish(self) {
        let last = self.running.wait();
        let status =
            self.team.sql(&format!("SELECT status FROM sortie.runs WHERE id = '{}'", self.id));
        assert_eq!(status, "ok", "{}", last.stderr);
        self.overtaken.into_iter().for_each(|old| _ = old.wait().code(1).stderr_has("taken over"));
        assert_each_once(&self.team.stage);
    }
}
