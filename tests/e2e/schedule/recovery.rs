//! What becomes of a daemon's runs when it stops or dies.

use std::path::PathBuf;

use sortie_fleet::Fleet;
use sortie_tests::{Project, Running, Signal, wait_until};

use super::{lines, start_daemon, with_status};

/// `hold` lasts until the test makes the file `go`. Each step logs its run, its host and its name.
const PLAN: &str = r#"
    targets: all
    max_failures: 1
    schedule: {every: 1s}
    steps:
      - run: |
          echo {{ run.id }} $FLEET_HOST hold >>"$FLEET_SHARED/log"
          [ $FLEET_HOST = host1 ]
          until [ -e "$FLEET_SHARED/go" ]; do sleep 0.1; done
      - run: echo {{ run.id }} $FLEET_HOST last >>"$FLEET_SHARED/log"
        barrier: true
"#;

struct Scene {
    project: Project,
    fleet: Fleet,
}

impl Scene {
    fn new(hosts: usize) -> Self {
        let fleet = Fleet::start(hosts);
        Self { project: Project::new().fleet(&fleet).plan(PLAN), fleet }
    }

    fn shared(&self, name: &str) -> PathBuf {
        self.fleet.shared().join(name)
    }

    /// A daemon whose run is in its first step, and that run's id.
    fn holding(&self) -> (Running<'_>, String) {
        let mut daemon = start_daemon(&self.project, &[]);
        daemon.wait_until("the first step", || {
            lines(&self.project, self.shared("log")).len() == self.fleet.hosts().len()
        });
        (daemon, with_status(&self.project, "running")[0]["run"].as_str().unwrap().to_owned())
    }

    fn release(&self) {
        self.project.write(self.shared("go"), "");
    }

    fn steps_of(&self, run: &str) -> String {
        let log = lines(&self.project, self.shared("log"));
        let mut steps: Vec<_> = log.iter().filter_map(|line| line.strip_prefix(run)).collect();
        steps.sort();
        steps.join(",")
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn after_kill_9_a_run_goes_on_with_its_recorded_plan_and_failures() {
    let scene = Scene::new(2);
    let (mut daemon, run) = scene.holding();
    let host2 =
        || scene.project.run(["show", &run, "--json"]).json()["hosts"]["host2"]["status"].clone();
    daemon.wait_until("host2's failure", || host2() == "failed");
    daemon.kill();
    scene.project.write("plan.yaml", scene.project.read("plan.yaml").replace(" last", " edited"));

    let mut daemon = start_daemon(&scene.project, &[]);
    daemon.wait_for_output(&format!("run {run}: resumed"));
    daemon.wait_for_output(&format!("run {run} is still going"));
    assert_eq!(lines(&scene.project, scene.shared("log")).len(), 2);
    scene.release();
    daemon.wait_for_output(&format!("run {run}: failed (1 ok, 1 failed)"));
    assert_eq!(scene.steps_of(&run), " host1 hold, host1 last, host2 hold");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_cancelled_run_is_not_revived() {
    let scene = Scene::new(1);
    let (daemon, run) = scene.holding();
    daemon.kill();
    wait_until("the run's end", || !with_status(&scene.project, "interrupted").is_empty());
    scene.project.run(["cancel", &run]).success();
    scene.release();

    let mut daemon = start_daemon(&scene.project, &[]);
    daemon.wait_for_output(&format!("run {run}: interrupted (it was cancelled)"));
    daemon.wait_for_output("ok (1 ok)");
    assert_eq!(scene.steps_of(&run), " host1 hold");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn sigterm_lets_the_running_step_end_and_the_next_daemon_finishes_the_run() {
    let scene = Scene::new(1);
    let (mut daemon, run) = scene.holding();
    daemon.signal(Signal::TERM);
    daemon.wait_for_output(&format!("run {run}: stopping"));
    scene.release();
    daemon.wait().success().stderr_has("has wound down");
    assert_eq!(scene.steps_of(&run), " host1 hold");

    start_daemon(&scene.project, &[]).wait_for_output(&format!("run {run}: ok"));
    assert_eq!(scene.steps_of(&run), " host1 hold, host1 last");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_second_signal_kills_the_running_step() {
    let scene = Scene::new(1);
    let (mut daemon, run) = scene.holding();
    daemon.signal(Signal::TERM);
    daemon.wait_for_output("winding down");
    daemon.signal(Signal::INT);
    daemon.wait().success().stderr_has("killing the running steps");
    assert_eq!(scene.project.run(["show", &run, "--json"]).json()["status"], "interrupted");
}
