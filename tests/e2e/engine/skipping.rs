//! What `if` skips, and what that means for the steps inside and after.

use serde_json::Value;

use super::{Stage, assert_failure, step};

#[test]
fn the_steps_of_a_skipped_group_are_skipped() {
    let stage = Stage::new(
        2,
        "
        targets: all
        steps:
          - if: host.name == 'host2'
            steps: [{steps: [{id: deep, print: x}]}]
            on_failure: [{id: undo, print: x}]
          - {creates: /, steps: [{id: guarded, print: x}]}
          - {foreach: [1, 2, 3], if: item == 2, steps: [{id: looped, print: x}]}
        finally: [{if: 'false', steps: [{id: closing, print: x}]}]
    ",
    );
    let report = stage.run(0);
    let status = |step: &Value| step["status"].as_str().unwrap().to_owned();
    let statuses =
        |host| ["deep", "undo", "guarded", "looped"].map(|key| status(step(&report, host, key)));
    assert_eq!(statuses("host1"), ["skipped", "skipped", "skipped", "ok"]);
    assert_eq!(statuses("host2"), ["ok", "not_run", "skipped", "ok"]);
    let items = step(&report, "host1", "looped")["items"].as_array().unwrap();
    assert_eq!(items.iter().map(status).collect::<Vec<_>>(), ["skipped", "ok", "skipped"]);
    assert_eq!(report["finally"]["closing"]["status"], "skipped");
    assert_eq!(stage.project.run(["show", "--json"]).json(), report);
}

#[test]
fn a_skipped_step_is_done_only_once_its_needs_are() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: slow, run: await other; sleep 0.2; note slow}
          - {if: 'false', run: note skipped}
          - {run: note after}
          - {needs: [], run: give other}
    ",
    );
    stage.run(0);
    assert_eq!(stage.notes("host1"), "slow, after");
}

#[test]
fn a_condition_must_give_a_boolean() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps: [{id: word, run: echo no}, {id: use, if: steps.word.stdout, run: note ran}]
    ",
    );
    assert_failure(step(&stage.run(1), "host1", "use"), "true or false");
    assert_eq!(stage.notes("host1"), "");
}
