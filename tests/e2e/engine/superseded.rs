//! Which run a resume takes.

use super::Stage;
use super::decisions::{follow, refused};
use super::successors::MENDED;

const VERSIONED: &str = "
    params: {v: {type: string}}
    targets: all
    steps: [{run: 'test -e $FLEET_SHARED/mended && note {{ params.v }}'}]
";

#[test]
fn a_superseded_run_is_resumed_only_by_its_id_and_a_flag() {
    let stage = Stage::new(1, VERSIONED);
    let first = stage.command(&["v=1"]).run().code(1).json();
    stage.command(&["v=2"]).run().code(1);
    stage.give("mended");
    stage.resume(0);
    refused(&stage, &[]).stderr_has("resume::superseded");
    refused(&stage, &["--even-if-superseded"]).stderr_has("required");
    let refusal = refused(&stage, &[first["run"].as_str().unwrap()]);
    follow(&stage, &refusal, "--even-if-superseded").success();
    assert_eq!(stage.notes("host1"), "2, 1");
}

#[test]
fn only_a_real_run_of_the_same_plan_on_the_same_hosts_supersedes() {
    let stage = Stage::new(2, VERSIONED);
    stage.command(&["v=1", "--only", "host1"]).run().code(1);
    stage.give("mended");
    stage.project.write("other.yaml", stage.project.read("plan.yaml"));
    stage.project.run(["run", "other.yaml", "v=other"]).success();
    stage.command(&["v=dry", "--dry-run"]).run().success();
    stage.command(&["v=2", "--only", "host2"]).run().success();
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "other, 1");
}

#[test]
fn a_step_on_the_controller_does_not_make_runs_on_other_hosts_supersede() {
    let steps = format!("steps: [{{targets: localhost, run: 'true'}}, {MENDED}]");
    let stage = Stage::new(
        2,
        &format!("params: {{on: {{type: string}}}}\ntargets: '{{{{ params.on }}}}'\n{steps}"),
    );
    stage.command(&["on=host1"]).run().code(1);
    stage.give("mended");
    stage.command(&["on=host2"]).run().success();
    stage.resume(0);
}

#[test]
fn a_look_with_exec_does_not_take_the_plans_place() {
    let stage = Stage::new(1, VERSIONED);
    stage.command(&["v=1"]).run().code(1);
    let look = format!("test -e {}", stage.shared("mended").display());
    stage.project.run(["exec", "all", "--", &look]).code(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "1");
}
