//! Per-host order, branches and barriers.

use sortie_tests::{Project, repository};

use super::{Stage, statuses, step};

#[test]
fn a_fast_host_runs_ahead_of_a_slow_one() {
    let stage = Stage::new(
        2,
        "
        targets: all
        steps:
          - run: test $FLEET_HOST = host2 || await host2-done; note first
          - run: note second; give $FLEET_HOST-done
    ",
    );
    stage.run(0);
    assert_eq!(stage.log(), ["host2 first", "host2 second", "host1 first", "host1 second"]);
}

#[test]
fn independent_steps_overlap_on_one_host() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: left, run: give left; await right}
          - {id: right, needs: [], run: give right; await left}
          - {needs: [left, right], run: note joined}
    ",
    );
    stage.run(0);
    assert_eq!(stage.notes("host1"), "joined");
}

#[test]
fn a_barrier_holds_until_the_slowest_host_arrives() {
    let stage = Stage::new(3, "
        targets: all
        steps:
          - run: give $FLEET_HOST; test $FLEET_HOST != host3 || { await host1; await host2; sleep 0.5; }; note before
          - {barrier: true, run: note after}
    ");
    stage.run(0);
    let words: Vec<_> = stage.log().iter().map(|line| line[6..].to_owned()).collect();
    assert_eq!(words, ["before", "before", "before", "after", "after", "after"]);
}

#[test]
fn a_step_with_its_own_targets_runs_once_between_the_others() {
    let stage = Stage::new(
        3,
        "
        targets: host1, host2
        steps:
          - {id: name, run: note before; echo $FLEET_HOST}
          - id: once
            targets: host3
            run: note {{ steps.name.hosts.values() | map(attribute='stdout') | join('+') }}; echo 42
          - run: note after {{ steps.once.stdout }}
        outputs: {schema: '{{ steps.once.stdout }}'}
    ",
    );
    let report = stage.run(0);
    assert_eq!(stage.log()[2], "host3 host1+host2");
    assert_eq!(stage.notes("host2"), "before, after 42");
    assert_eq!(report["hosts"]["host1"]["outputs"]["schema"], "42");
    assert!(report["hosts"]["host3"]["steps"]["name"].is_null());
}

#[test]
fn outputs_wait_for_a_last_step_on_other_hosts() {
    let stage = Stage::new(
        2,
        "
        targets: host1
        steps:
          - run: note first
          - {id: last, targets: host2, run: sleep 0.3; echo late}
        outputs: {word: '{{ steps.last.stdout }}'}
    ",
    );
    assert_eq!(stage.run(0)["hosts"]["host1"]["outputs"]["word"], "late");
}

#[test]
fn nothing_follows_a_barrier_step_that_failed_everywhere() {
    let stage = Stage::new(
        2,
        "
        targets: host1
        steps:
          - {id: migrate, targets: host2, max_failures: 1, run: 'false'}
          - {id: deploy, run: note deployed}
    ",
    );
    let report = stage.run(1);
    assert_eq!(statuses(&report), "stopped failed");
    assert_eq!(step(&report, "host1", "deploy")["status"], "not_run");
    assert_eq!(stage.log(), [""; 0]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_delegate_runs_the_task_and_its_guard_for_a_host_that_does_not_exist() {
    let stage = Stage::over_ssh(
        1,
        "
        targets: unborn
        steps:
          - {id: make, delegate: host1, unless: note guard; false, run: 'note made {{ host.name }}'}
    ",
    );
    stage.project.write(
        "inventory.ini",
        stage.project.read("inventory.ini")
            + "\n[new]\nunborn ansible_host=127.0.0.1 ansible_port=1\n",
    );
    let report = stage.run(0);
    assert_eq!(stage.notes("host1"), "guard, made unborn");
    assert_eq!(step(&report, "unborn", "make")["delegate"], "host1");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn twenty_hosts_come_from_a_range_on_the_command_line() {
    let stage = Stage::over_ssh(20, "{targets: all, steps: [{run: note a}, {run: note b}],");
    stage.edit_plan("'}\n", "'}}\n");
    let report = stage
        .command(&["-H", &format!("{}@host[1:20]", stage.fleet.user())])
        .run()
        .success()
        .json();
    assert_eq!(statuses(&report), ["ok"; 20].join(" "));
    assert!((1..=20).all(|n| stage.notes(&format!("host{n}")) == "a, b"));
}

#[test]
fn the_tour_needs_no_server() {
    let tour = repository().join("plans/tour.yaml");
    let report = Project::new().sortie(["run", "--json"]).arg(tour).run().success().json();
    assert_eq!(statuses(&report), "ok ok ok ok ok");
    assert_eq!(step(&report, "web4", "download")["attempts"], 2);
    assert_eq!(step(&report, "web4", "start")["stdout"], "serving 1.10 on schema 42\n");
    assert!(
        !std::path::Path::new(step(&report, "web4", "scratch")["stdout"].as_str().unwrap().trim())
            .exists()
    );
}
