//! Windows, batches and budgets.

use sortie_fleet::Fleet;

use super::{Stage, assert_failure, statuses, step};

#[test]
fn a_window_of_three_reaches_three_and_never_four() {
    let stage = Stage::new(
        8,
        "
        targets: all
        steps:
          - concurrency: 3
            steps:
              - run: note in; give $FLEET_HOST; await host1; await host2; await host3
              - run: sleep 0.1; note out
    ",
    );
    stage.run(0);
    assert_eq!(stage.peak(|_| true), 3);
}

#[test]
fn the_window_slides_past_a_slow_host() {
    let stage = Stage::new(5, "
        targets: all
        steps: [{concurrency: 2, run: note in; test $FLEET_HOST != host1 || await host5; note out; give $FLEET_HOST}]
    ");
    stage.run(0);
    assert_eq!((stage.log().last().unwrap().as_str(), stage.peak(|_| true)), ("host1 out", 2));
}

#[test]
fn the_flag_caps_the_hosts_at_work() {
    let stage = Stage::new(
        5,
        "targets: all\nsteps: [{run: note in; give $FLEET_HOST; await host2; sleep 0.1; note out}]",
    );
    stage.command(&["-c", "2"]).run().success();
    assert_eq!(stage.peak(|_| true), 2);
}

#[test]
fn a_rack_never_loses_a_second_host() {
    let stage = Stage::new(5, "
        targets: all
        max_failures: 5
        steps: [{concurrency: {max: 1, per: host.vars.rack}, run: note in; sleep 0.1; note out; test $FLEET_HOST != host1}]
    ");
    stage.set_vars(&["rack=a", "rack=a", "rack=b", "rack=b", "rack=b"]);
    assert_eq!(statuses(&stage.run(1)), "failed stopped ok ok ok");
    assert_eq!(stage.peak(|host| host > "host2"), 1);
}

#[test]
fn a_batch_ends_before_the_next_and_a_failed_canary_stops_the_rest() {
    let stage = Stage::new(5, "
        targets: all
        max_failures: 100%
        steps: [{batches: [1, 2], pause: 50ms, run: note in; test -e $FLEET_SHARED/mended; sleep 0.1; note out}]
    ");
    assert_eq!(statuses(&stage.run(1)), "failed stopped stopped stopped stopped");
    stage.give("mended");
    stage.clear_log();
    stage.resume(0);
    let batches: Vec<_> =
        stage.log().iter().map(|line| line[4..5].parse::<u32>().unwrap() / 2).collect();
    assert_eq!(batches, [0, 0, 1, 1, 1, 1, 2, 2, 2, 2]);
}

#[test]
fn past_the_budget_a_host_finishes_its_limited_group_and_no_other_enters() {
    let stage = Stage::new(
        5,
        "
        targets: all
        max_failures: 1
        concurrency: 3
        steps:
          - run: give $FLEET_HOST; await host3; test $FLEET_HOST = host3 || test $FLEET_HOST = host4
          - run: await wound-down; note finished
    ",
    );
    let mut running = stage.spawn();
    running.wait_for_output("max_failures");
    stage.give("wound-down");
    let report = running.wait().code(1).json();
    assert_eq!(statuses(&report), "failed failed ok ok stopped");

    stage.command(&["--max-failures", "2"]).run().code(1);
    assert_eq!(stage.notes("host4"), "finished, finished");
}

#[test]
fn a_busy_host_uses_up_a_slot_and_is_not_started() {
    let stage = Stage::new(
        3,
        "
        targets: all
        steps:
          - id: work
            concurrency: 2
            busy: test $FLEET_HOST = host1 && test ! -e $FLEET_SHARED/host3
            run: note in; sleep 0.2; note out; give $FLEET_HOST
    ",
    );
    stage.run(0);
    assert_eq!(
        stage.log(),
        ["host2 in", "host2 out", "host3 in", "host3 out", "host1 in", "host1 out"]
    );
}

#[test]
fn patience_runs_out_and_a_busy_command_that_breaks_fails_its_host() {
    let stage = Stage::new(2, "
        targets: all
        max_failures: 2
        steps: [{id: work, concurrency: 2, patience: 1s, busy: test $FLEET_HOST = host1 || exit 7, run: note ran}]
    ");
    let report = stage.run(1);
    assert_failure(step(&report, "host1", "work"), "still busy after 1s");
    let broken = &step(&report, "host2", "work")["failure"]["message"];
    assert_eq!(broken, "the `busy` command exited with code 7");
    assert_eq!(stage.log(), [""; 0]);
}

#[test]
fn a_poll_that_was_sent_too_early_fails_nothing_when_its_host_has_since_arrived() {
    let stage = Stage::new(
        2,
        "
        targets: all
        steps:
          - {id: prepare, run: test $FLEET_HOST = host1 || await polled; give ready-$FLEET_HOST}
          - concurrency: 1
            busy: test ! -e $FLEET_SHARED/ready-$FLEET_HOST || exit 1; give polled; await go; exit 7
            run: note ran
    ",
    );
    let mut running = stage.spawn();
    running.wait_for_output("✓ prepare");
    stage.give("go");
    running.wait().success().lacks("code 7");
    assert_eq!(stage.log(), ["host1 ran", "host2 ran"]);
}

#[test]
fn a_poll_that_could_not_be_made_is_no_failure_of_a_host_that_never_waits() {
    let stage = Stage::new(
        2,
        "
        targets: all
        max_failures: 1
        steps:
          - {id: ask, run: test $FLEET_HOST = host1 && echo 1, parse: json}
          - {concurrency: 1, busy: 'exit {{ steps.ask.value }}', run: note ran}
    ",
    );
    let report = stage.run(1);
    assert_failure(step(&report, "host2", "ask"), "code 1");
    assert_eq!(report["hosts"]["host2"].get("failure"), None);
    assert_eq!(stage.log(), ["host1 ran"]);
}

#[test]
fn a_splay_is_the_same_in_each_run_and_the_flag_turns_it_off() {
    let stage = Stage::new(1, "targets: all\nsteps: [{splay: 300ms, run: 'true'}]");
    let waits = |flags: &[&str]| {
        let events = stage
            .project
            .sortie(["run", "plan.yaml", "--events", "-"])
            .args(flags)
            .run()
            .success()
            .json_lines();
        events
            .into_iter()
            .filter(|event| event["event"] == "task_waiting")
            .map(|event| event["message"].clone())
            .collect::<Vec<_>>()
    };
    let first = waits(&[]);
    assert_eq!((first.len(), &first), (1, &waits(&[])));
    assert_eq!(waits(&["--no-splay"]).len(), 0);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_low_limit_on_open_files_fails_no_host() {
    let fleet = Fleet::builder().hosts(60).relay().start();
    let stage =
        Stage::on(fleet, "targets: all\nsteps: [{run: 'true'}, {barrier: true, run: 'true'}]");
    let report =
        stage.command(&["-c", "60"]).under(["prlimit", "--nofile=64:64"]).run().success().json();
    assert_eq!(statuses(&report), ["ok"; 60].join(" "));
    assert!(stage.fleet.relay().counts().peak < 30);
}
