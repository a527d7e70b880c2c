//! `once`, and `batches` by a key.

use super::{Stage, assert_failure, statuses, step};

const PLAN: &str = "
    targets: all
    batches: 1
    max_failures: 100%
    steps:
      - id: migrate
        once: true
        steps: [{id: version, run: 'note migrate; test ! -e $FLEET_SHARED/broken; echo $FLEET_HOST'}]
      - run: note after {{ steps.version.stdout }}";

#[test]
fn one_host_runs_it_for_all_batches_and_under_only() {
    let stage = Stage::new(3, PLAN);
    let report = stage.command(&["--only", "host2,host3"]).run().success().json();
    assert_eq!(stage.log(), ["host2 migrate", "host2 after host2", "host3 after host2"]);
    assert_eq!(step(&report, "host3", "migrate")["shared_from"], "host2");
}

#[test]
fn its_failure_is_shared_and_a_resume_tries_it_once_more() {
    let stage = Stage::new(2, &PLAN.replace("batches: 1", "concurrency: 1"));
    stage.give("broken");
    let report = stage.run(1);
    assert_eq!(statuses(&report), "failed failed");
    assert_failure(step(&report, "host2", "migrate"), "host1");
    std::fs::remove_file(stage.shared("broken")).unwrap();
    stage.resume(0);
    assert_eq!(
        stage.log(),
        ["host1 migrate", "host1 migrate", "host1 after host1", "host2 after host1"]
    );
}

#[test]
fn a_killed_controller_does_not_make_another_host_run_it() {
    let stage = Stage::new(
        3,
        "
        targets: all
        steps:
          - {id: it, once: true, run: note start; await go; echo done}
          - run: note after {{ steps.it.stdout }}",
    );
    let mut running = stage.spawn();
    running.wait_until("the start", || !stage.log().is_empty());
    running.kill();
    stage.give("go");
    stage.resume(0);
    let count = |ending: &str| stage.log().iter().filter(|line| line.ends_with(ending)).count();
    assert_eq!((count("start"), count("after done")), (1, 3));
}

#[test]
fn a_batch_per_key_is_one_whole_rack() {
    let stage = Stage::new(
        4,
        "
        targets: all
        batches: {per: host.vars.rack}
        steps:
          - run: note {{ host.vars.rack }}; give {{ host.name }}; await {{ host.vars.peer }}",
    );
    stage.set_vars(&[
        "rack=b\npeer=host3",
        "rack=a\npeer=host4",
        "rack=b\npeer=host1",
        "rack=a\npeer=host2",
    ]);
    stage.run(0);
    assert_eq!(stage.log().iter().map(|line| &line[6..]).collect::<String>(), "bbaa");
}
