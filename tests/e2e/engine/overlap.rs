//! A plan that is started again while it is still at work.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use sortie_engine::{Job, Options};
use sortie_fleet::{Fleet, wait_until};
use sortie_tests::{Project, Running};

use super::Stage;

/// The second step is queued on the host behind the first.
const PLAN: &str = "
    params: {who: first}
    targets: all
    steps:
      - {id: work, run: 'note {{ params.who }} in; await {{ params.who }}; note {{ params.who }} out'}
      - {id: last, run: 'note {{ params.who }} last'}
      - {id: look, run: 'true', read_only: true}
";

/// A run that is in its first step on host1, and its id.
fn holding<'a>(stage: &'a Stage, flags: &[&str]) -> (Running<'a>, String) {
    let mut running = stage.command(flags).spawn();
    stage.wait_for_note(&mut running, "host1 first in");
    (running, newest(stage))
}

fn newest(stage: &Stage) -> String {
    stage.project.run(["runs", "--json"]).json()[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_live_run_keeps_out_only_the_same_work_on_its_hosts() {
    let stage = Stage::new(2, PLAN);
    let (first, id) = holding(&stage, &["--only", "host1"]);
    let refusal = stage.command(&[]).run().code(2).json();
    let (problem, help) = (&refusal["diagnostics"][0], &refusal["diagnostics"][0]["help"]);
    assert_eq!(problem["code"], "run::overlap");
    assert!(problem["message"].as_str().unwrap().contains(&id), "{problem}");
    assert!(help.as_str().unwrap().contains(&format!("sortie cancel {id}")), "{help}");
    assert_eq!((newest(&stage), stage.log().len()), (id.clone(), 1));
    stage.project.run(["plan", "plan.yaml", "--out", "saved.json"]).success();
    stage.project.run(["run", "saved.json"]).code(2).stderr_has("run::overlap");

    stage.command(&["--dry-run"]).run().success().lacks(&id);
    stage.command(&["--steps", "look"]).run().success().lacks(&id);
    stage.command(&["--steps", "last", "--only", "host2"]).run().success().lacks(&id);
    stage.command(&["--steps", "last", "--allow-overlap"]).run().success();
    stage.give("other");
    stage
        .command(&["who=other"])
        .run()
        .success()
        .stderr_has(&format!("run {id}, of the same plan with other params"));
    stage.give("first");
    first.wait().success();
    stage.command(&[]).run().success().lacks(&id);
}

#[test]
fn of_runs_that_start_together_one_gets_through() {
    let stage = Stage::new(1, PLAN);
    let mut runs: Vec<_> = (0..6).map(|_| stage.spawn()).collect();
    wait_until("all but one to end", || {
        runs.iter_mut().map(Running::is_running).filter(|it| *it).count() <= 1
    });
    stage.give("first");
    let mut codes: Vec<_> = runs.into_iter().map(|run| run.wait().status.code().unwrap()).collect();
    codes.sort();
    assert_eq!(codes, [0, 2, 2, 2, 2, 2]);
    assert_eq!(stage.notes("host1"), "first in, first out, first last");
}

#[test]
fn a_killed_run_is_in_the_way_while_its_command_runs_and_can_still_be_resumed() {
    let stage = Stage::new(1, PLAN);
    let (first, id) = holding(&stage, &[]);
    first.kill();
    let refusal = stage.command(&[]).run().code(2).stdout_has("its commands still run on host1");
    refusal.stdout_has(&format!("sortie resume {id}"));
    stage.give("first");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "first in, first out, first last");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_killed_run_whose_command_has_ended_is_not_in_the_way() {
    let stage = Stage::on(Fleet::builder().own_files().start(), PLAN);
    let (first, id) = holding(&stage, &[]);
    first.kill();
    let host = stage.fleet.host("host1");
    host.crash();
    stage.give("first");
    let warning = format!("can't ask host1 whether the commands of run {id}");
    stage.command(&[]).run().code(1).stderr_has(&warning);
    host.boot();
    stage.command(&[]).run().success().lacks(&id);
    // The host has answered once, and is not asked again.
    host.crash();
    stage.command(&[]).run().code(1).lacks(&id);
}

#[test]
fn a_resume_does_not_start_beside_a_later_run() {
    let stage = Stage::new(
        1,
        "targets: all\nsteps: [{run: 'test -e $FLEET_SHARED/fixed; note first in; await first'}]",
    );
    stage.run(1);
    let failed = newest(&stage);
    stage.give("fixed");
    let (later, id) = holding(&stage, &[]);
    let resume = || stage.project.sortie(["resume", &failed, "--even-if-superseded"]);
    resume().run().code(2).stderr_has(&id).stderr_has("--allow-overlap");
    let mut resumed = resume().args(["--allow-overlap"]).spawn();
    resumed.wait_until("both to be in the step", || stage.log().len() == 2);
    stage.give("first");
    resumed.wait().success();
    later.wait().success();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_plan_with_a_lock_waits_for_it() {
    let stage = Stage::over_ssh(1, &PLAN.replace("targets: all", "targets: all\n    lock: deploy"));
    let (first, id) = holding(&stage, &[]);
    let mut second = stage.spawn();
    second.wait_for_output(&format!("held by run {id}"));
    stage.give("first");
    first.wait().success();
    second.wait().success();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn one_name_at_two_addresses_is_two_hosts() {
    let stage = Stage::over_ssh(2, PLAN);
    for (file, host) in ["staging.ini", "production.ini"].iter().zip(stage.fleet.hosts()) {
        let line = format!("web ansible_host={} ansible_port={}\n", host.address(), host.port());
        stage.project.write(file, line);
    }
    let (first, _) = holding(&stage, &["-i", "staging.ini"]);
    stage.command(&["-i", "staging.ini", "--steps", "last"]).run().code(2);
    stage.command(&["-i", "production.ini", "--steps", "last"]).run().success();
    stage.give("first");
    first.wait().success();
}

#[test]
fn a_program_is_refused_too_unless_its_options_allow_it() {
    let project = Project::new()
        .plan("targets: localhost\nsteps: [{id: ask, approve: Go on?}, {run: 'true'}]");
    let mut first = project.sortie(["run", "plan.yaml"]).spawn();
    first.wait_for_output("Go on?");
    let mut options = Options::default();
    (options.folder, options.state_dir) = (Some(project.path("")), Some(project.state()));
    options.ssh_config = Some("none".into());
    let run = |options: &Options| {
        let job = Job::plan("plan.yaml", options).unwrap();
        job.controls().answer("ask", true);
        tokio::runtime::Runtime::new().unwrap().block_on(job.run())
    };
    assert_eq!(run(&options).unwrap_err().code(), "run::overlap");
    options.allow_overlap = true;
    assert_eq!(run(&options).unwrap().status, sortie_engine::RunStatus::Ok);
}

#[test]
fn a_refused_run_leaves_the_file_of_events_to_the_live_one() {
    let stage = Stage::new(1, PLAN);
    stage.project.write("events", "stale\n".repeat(10_000));
    let file = stage.project.path("events");
    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    let (mut first, id) = holding(&stage, &["--events", "events"]);
    first.wait_until("its first event", || stage.project.read("events").contains(&id));
    stage.command(&["--events", "events"]).run().code(2);
    stage.give("first");
    first.wait().success();
    let events = stage.project.read("events");
    assert!(events.lines().next().unwrap().contains("run_started") && !events.contains("stale"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_live_run_is_judged_by_its_start_alone() {
    let stage = Stage::new(1, PLAN);
    let (first, _) = holding(&stage, &[]);
    let journal = rusqlite::Connection::open(stage.project.state().join("journal.db")).unwrap();
    journal
        .execute("INSERT INTO events (run, event) SELECT key, 'unreadable' FROM runs", [])
        .unwrap();
    stage.command(&[]).run().code(2).stdout_has("run::overlap");
    stage.give("first");
    first.wait();
}

#[test]
fn a_killed_runs_command_keeps_it_from_being_pruned_until_cancel_kills_that() {
    let stage = Stage::new(1, PLAN);
    let (first, id) = holding(&stage, &[]);
    first.kill();
    let prune = ["runs", "--prune", "--older-than", "0s", "--keep", "0", "--json"];
    let pruned = || stage.project.run(prune).success().json()["pruned"].clone();
    assert_eq!(pruned(), 0);
    stage.project.run(["cancel", &id]).success();
    stage.command(&[]).run().code(2).stdout_has(&format!("sortie cancel {id} --kill"));
    stage.project.run(["cancel", &id, "--kill"]).success();
    assert_eq!(pruned(), 1);
    stage.give("first");
    stage.run(0);
    assert_eq!(stage.notes("host1"), "first in, first in, first out, first last");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn cancel_says_where_it_could_not_kill() {
    let stage = Stage::on(Fleet::builder().own_files().start(), PLAN);
    let (first, id) = holding(&stage, &[]);
    first.kill();
    stage.fleet.host("host1").crash();
    stage.project.run(["cancel", &id, "--kill"]).code(2).stderr_has("run::not_killed");
}
