//! Plans inside plans.

use super::{Stage, assert_failure, statuses, step};

const INNER: &str = "
    params: {word: {type: string}}
    targets: ignored
    steps:
      - {id: say, run: 'echo $FLEET_HOST {{ params.word }}$TONE >>$FLEET_SHARED/log; echo said {{ params.word }}'}
      - {id: check, run: test ! -e $FLEET_SHARED/broken-$FLEET_HOST}
    outputs: {reply: '{{ steps.say.stdout }}'}
";

#[test]
fn an_included_plan_takes_params_and_gives_outputs() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: x, plan: inner.yaml, with: {word: 'to {{ host.name }}'}}
          - run: note {{ steps.x.outputs.reply }}
    ",
    );
    stage.project.write("inner.yaml", sortie_tests::unindent(INNER));
    let report = stage.run(0);
    assert_eq!(stage.notes("host1"), "to host1, said to host1");
    assert_eq!(step(&report, "host1", "x/say")["status"], "ok");
}

#[test]
fn a_dry_run_gives_the_outputs_that_it_can_know() {
    let stage = Stage::new(
        1,
        r#"
        targets: all
        steps:
          - {id: known, plan: look.yaml}
          - {id: unknown, plan: inner.yaml, with: {word: hello}, env: {TONE: "!"}}
          - {id: one, if: steps.known.outputs.seen == 'no', run: note one}
          - {id: two, if: steps.unknown.outputs.reply == 'no', run: note two}
        outputs: {seen: "{{ steps.known.outputs.seen }}"}
    "#,
    );
    stage.project.write("inner.yaml", sortie_tests::unindent(INNER));
    stage.project.write(
        "look.yaml",
        "steps: [{id: look, run: echo it, read_only: true}]\noutputs: {seen: '{{ steps.look.stdout }}'}",
    );
    let report = stage.command(&["--dry-run"]).run().success().json();
    assert_eq!(step(&report, "host1", "one")["status"], "skipped");
    assert_eq!(step(&report, "host1", "two")["preview"], "decided_at_run_time");
    assert_eq!(report["hosts"]["host1"]["outputs"]["seen"], "it");
    assert_eq!(stage.log(), [""; 0]);
}

fn with_machines_made_during_the_run() -> Stage {
    let stage = Stage::over_ssh(
        3,
        r#"
        targets: host1
        steps:
          - {id: make, run: 'note made; echo host2; echo host3', parse: lines}
          - {id: x, plan: inner.yaml, inventory: "{{ steps.make.value }}", with: {word: hello}, env: {TONE: "!"}}
          - run: note {{ steps.x.value.host3.reply }}
    "#,
    );
    stage.project.write("inner.yaml", sortie_tests::unindent(INNER));
    stage.project.write("inventory.ini", "host1\n");
    stage
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_plan_runs_on_an_inventory_made_during_the_run() {
    let stage = with_machines_made_during_the_run();
    let report = stage.run(0);
    assert_eq!(statuses(&report), "ok ok ok");
    assert_eq!(step(&report, "host3", "x/say")["stdout"], "said hello\n");
    assert_eq!(
        (stage.notes("host1"), stage.notes("host2")),
        ("made, said hello".into(), "hello!".into())
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_resume_goes_on_inside_such_a_plan() {
    let stage = with_machines_made_during_the_run();
    stage.give("broken-host3");
    let report = stage.run(1);
    assert_eq!(statuses(&report), "failed ok failed");
    assert_failure(step(&report, "host1", "x"), "failed on host3");
    std::fs::remove_file(stage.shared("broken-host3")).unwrap();
    stage.project.write("inner.yaml", stage.project.read("inner.yaml").replace("said", "spoke"));
    assert_failure(step(&stage.resume(1), "host1", "x"), "was edited since");
    let accepted = stage.project.run(["resume", "--json", "--accept-edits"]).success();
    assert_eq!(statuses(&accepted.stderr_has("`say` was edited").json()), "ok ok ok");
    assert_eq!(
        [1, 2, 3].map(|n| stage.notes(&format!("host{n}"))),
        ["made, said hello", "hello!", "hello!"]
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn such_a_plan_finishes_as_a_handler_though_the_run_winds_down() {
    let stage = Stage::over_ssh(
        3,
        "
        targets: host1
        steps: [{run: 'false'}]
        on_failure: [{plan: undo.yaml, inventory: [host2, host3]}]
    ",
    );
    stage.project.write("undo.yaml", "steps: [{run: 'true'}, {concurrency: 1, run: note undone}]");
    assert_eq!(statuses(&stage.run(1)), "failed ok ok");
    assert_eq!(stage.log().len(), 2);
}
