//! Resuming a run whose hosts have left the inventory.

use serde_json::Value;
use sortie_fleet::Fleet;

use super::{Stage, assert_failure, statuses, step};

/// Only the inventory forgets the host: its name still leads to its server.
fn list(stage: &Stage, hosts: &str) {
    let lines: String = hosts.split(' ').map(|host| format!("{host}\n")).collect();
    stage.project.write("listed.ini", lines);
}

fn stage(fleet: Fleet, plan: &str) -> Stage {
    let stage =
        Stage::on(fleet, &format!("inventory: listed.ini\n{}", sortie_tests::unindent(plan)));
    list(&stage, &format!("host[1:{}]", stage.fleet.hosts().len()));
    stage
}

#[track_caller]
fn accept(stage: &Stage, code: i32) -> Value {
    stage.project.run(["resume", "--json", "--accept-edits"]).code(code).json()
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_others_finish_without_the_host_that_failed_the_rollout() {
    let stage = stage(
        Fleet::builder().hosts(4).relay().start(),
        "
        targets: all
        steps:
          - {id: first, run: echo $FLEET_HOST}
          - id: roll
            batches: [1, 100%]
            concurrency: [2, {max: 1, per: host.vars.rack}]
            busy: exit 1
            run: note roll; test $FLEET_HOST != host1 -o -e $FLEET_SHARED/mended
          - {id: last, run: 'note {{ steps.first.hosts.host1.stdout }} {{ host.vars.rack }}'}
    ",
    );
    stage.set_vars(&["rack=a", "rack=a", "rack=b", "rack=b"]);
    stage.command(&["--only", "host1,host2,host3,host4"]).run().code(1);
    list(&stage, "host[2:4]");
    let connections = stage.fleet.relay().counts().total;

    let refusal = stage.project.run(["resume"]).code(2);
    refusal.stderr_has("no longer has host1").stderr_has("--accept-edits");
    assert_eq!(stage.log(), ["host1 roll"]);

    let resumed = stage.project.run(["resume", "--accept-edits", "--events", "events"]).code(1);
    resumed.stderr_has("no longer has host1; the run goes on").stderr_has("has left the inventory");
    // Once is enough.
    let report = stage.resume(1);
    // The host that left may be out of service, so its rack can't spare another.
    assert_eq!(statuses(&report), "unreachable stopped ok ok");
    assert_failure(&report["hosts"]["host1"], "has left the inventory");
    let results = ["first", "roll", "last"].map(|key| &step(&report, "host1", key)["status"]);
    assert_eq!(results, ["ok", "failed", "not_run"]);
    assert_eq!(
        ["host1", "host2", "host3"].map(|host| stage.notes(host)),
        ["roll", "", "roll, host1 b"]
    );
    assert_eq!(stage.fleet.relay().counts().total - connections, 4);
    let new_canary = r#""number":1,"of":2,"hosts":["host3"]"#;
    assert!(stage.project.read("events").contains(new_canary));

    list(&stage, "host[1:4]");
    stage.give("mended");
    // Its rack's other host has an earlier batch by now.
    assert_eq!(statuses(&stage.resume(1)), "ok stopped ok ok");
    assert_eq!(statuses(&stage.resume(0)), "ok ok ok ok");
    assert_eq!(
        [stage.notes("host1"), stage.notes("host2")],
        ["roll, roll, host1 a", "roll, host1 a"]
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_command_that_was_out_stays_unknown_and_holds_only_its_racks_slot() {
    let stage = stage(
        Fleet::builder().hosts(3).relay().start(),
        "
        targets: all
        concurrency: [1, {max: 1, per: host.vars.rack}]
        steps: [{id: held, run: note began; await go}]
    ",
    );
    stage.set_vars(&["rack=a", "rack=a", "rack=b"]);
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.give("go");
    list(&stage, "host[2:3]");
    let flags = ["resume", "--json", "--accept-edits", "--rerun-unknown"];
    let report = stage.project.run(flags).code(1).json();
    assert_eq!(statuses(&report), "unknown stopped ok");
    assert_eq!(step(&report, "host1", "held")["status"], "unknown");
    assert_eq!(stage.log(), ["host1 began", "host3 began"]);
    // Not even to tidy up there.
    assert_eq!(stage.fleet.relay().counts().total, 2);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_step_may_lose_its_only_host_only_once_it_has_finished() {
    let stage = stage(
        Fleet::start(2),
        "
        targets: host2
        steps:
          - {id: migrate, targets: host1, run: test -e $FLEET_SHARED/migrated; echo v2}
          - run: test -e $FLEET_SHARED/mended; note {{ steps.migrate.stdout }}
    ",
    );
    stage.run(1);
    stage.give("migrated");
    for (left, complaint) in [
        ("host2", "no longer has host1, so the step `migrate` has no host left"),
        ("host1", "no longer has host2, so the plan has no host left"),
    ] {
        list(&stage, left);
        stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has(complaint);
    }
    list(&stage, "host[1:2]");
    stage.resume(1);
    list(&stage, "host2");
    stage.give("mended");
    stage.resume(2);
    assert_eq!(statuses(&accept(&stage, 0)), "ok ok");
    assert_eq!(stage.log(), ["host2 v2"]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn it_is_no_delegate_and_skipping_does_not_hide_its_failure() {
    let stage = stage(
        Fleet::start(2),
        "
        targets: all
        unreachable: skip
        max_failures: 100%
        steps:
          - run: test -e $FLEET_SHARED/mended
          - {id: drain, delegate: host1, run: note drained}
    ",
    );
    stage.run(1);
    stage.give("mended");
    list(&stage, "host2");
    let report = accept(&stage, 1);
    assert_eq!(statuses(&report), "unreachable failed");
    assert_failure(step(&report, "host2", "drain"), "no longer has host1");
    assert_eq!(stage.log(), [""; 0]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn one_that_was_never_asked_for_its_facts_is_not_dropped_unsaid() {
    for (header, code, ended) in [("", 1, "unreachable ok"), ("unreachable: skip", 0, "skipped ok")]
    {
        let plan = format!(
            "{header}\ntargets: facts.cpus>0\nsteps: [{{run: test -e $FLEET_SHARED/mended}}]"
        );
        let stage = stage(Fleet::start(2), &plan);
        stage
            .project
            .write("host_vars/host1.yaml", "sortie_ssh_common_args: -o ProxyCommand=false");
        stage.run(1);
        stage.give("mended");
        list(&stage, "host2");
        stage.resume(2);
        assert_eq!(statuses(&accept(&stage, code)), ended);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_controller_does_not_stand_in_for_a_server_named_localhost() {
    let stage = stage(
        Fleet::start(2),
        "targets: all\nsteps: [{run: test -e $FLEET_SHARED/mended; note done}]",
    );
    let servers = stage.fleet.inventory().replacen("host1 ", "localhost ", 1);
    stage.project.write("listed.ini", servers);
    stage.run(1);
    stage.give("mended");
    list(&stage, "host2");
    stage.project.run(["resume"]).code(2).stderr_has("no longer has localhost");
    assert_eq!(statuses(&accept(&stage, 1)), "unreachable ok");
    assert_eq!(stage.log(), ["host2 done"]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_canary_that_returns_does_not_join_its_successor() {
    let stage = stage(
        Fleet::start(3),
        "targets: all\nsteps: [{batches: 1, run: test -e $FLEET_SHARED/mended}]",
    );
    stage.run(1);
    list(&stage, "host2 host3");
    accept(&stage, 1);
    list(&stage, "host[1:3]");
    stage.give("mended");
    let resumed = stage.project.run(["resume"]).success();
    resumed.stderr_has("batch 1 of 3: host2\n").stderr_has("batch 2 of 3: host1\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_host_that_was_skipped_may_leave() {
    let stage = stage(Fleet::start(4), "targets: all\nsteps: [{id: own, run: 'false'}]");
    stage.command(&["--skip", "host4,host[2,3]"]).run().code(1);
    list(&stage, "host1 host2");
    stage.edit_plan("run: 'false'", "run: 'true'}, {targets: all, run: note new");
    stage.resume(0);
    assert_eq!(stage.log(), ["host1 new"]);
}

fn on_own_inventory(inner: &str, more: &str) -> Stage {
    let step = r#"{id: x, plan: inner.yaml, inventory: "'listed.ini'"}"#;
    let stage = Stage::over_ssh(4, &format!("targets: host1\nsteps: [{step}]\n{more}"));
    stage.project.write("inner.yaml", inner);
    list(&stage, "host2 host3");
    stage
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_plan_on_its_own_inventory_keeps_its_hosts_too() {
    let inner = "max_failures: 100%\nsteps: [{run: note ran; test -e $FLEET_SHARED/mended}]";
    let stage = on_own_inventory(inner, "");
    stage.run(1);
    stage.give("mended");

    list(&stage, "host2 host4");
    assert_failure(step(&stage.resume(1), "host1", "x"), "no longer has host3");
    assert_eq!(stage.log().len(), 2);
    assert_eq!(statuses(&accept(&stage, 1)), "failed ok unreachable");
    list(&stage, "host[2:4]");
    assert_eq!(statuses(&stage.resume(0)), "ok ok ok");
    assert_eq!(["host2", "host3", "host4"].map(|it| stage.notes(it)), ["ran, ran", "ran, ran", ""]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn such_a_plan_is_not_rolled_back_while_its_commands_are_out() {
    let stage =
        on_own_inventory("steps: [{run: note began; await go}]", "on_failure: [{run: note undo}]");
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host2 began");
    stage.wait_for_note(&mut running, "host3 began");
    running.kill();
    stage.give("go");
    list(&stage, "host2");
    assert_eq!(step(&stage.resume(1), "host1", "x")["status"], "unknown");
    list(&stage, "host2 host3");
    stage.resume(0);
    assert_eq!(stage.log().len(), 2);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn its_inventory_may_be_replaced_if_nothing_was_done_on_it() {
    let steps =
        "steps: [{run: 'false', allow_failure: true}, {run: test $FLEET_HOST = host4; note ran}]";
    let stage = on_own_inventory(steps, "");
    stage.run(1);
    list(&stage, "host4");
    stage.resume(0);
    assert_eq!(stage.log(), ["host4 ran"]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn nor_does_the_controller_stand_in_for_its_localhost() {
    let stage = on_own_inventory("steps: [{run: test -e $FLEET_SHARED/mended; note done}]", "");
    stage.project.write("listed.ini", stage.fleet.inventory().replacen("host3 ", "localhost ", 1));
    stage.run(1);
    stage.give("mended");
    list(&stage, "host1 host2 host4");
    assert_failure(step(&stage.resume(1), "host1", "x"), "no longer has localhost");
    accept(&stage, 1);
    assert_eq!(stage.log().len(), 3);
}
