//! A step's `vars`, an item in a title, a plan that a value chooses, and a wait for a command.

use super::{Stage, assert_failure, step};

#[test]
fn vars_of_a_step_hide_outer_ones_for_its_own_steps_only() {
    let stage = Stage::new(
        1,
        "
        targets: all
        vars: {a: plan, b: plan}
        steps:
          - vars: {a: group, both: '{{ vars.a }}-{{ vars.b }}'}
            steps:
              - {foreach: [1, 2], vars: {b: 'item{{ item }}'}, run: 'note {{ vars.b }} {{ vars.both }}'}
          - run: note {{ vars.a }}",
    );
    stage.run(0);
    assert_eq!(stage.notes("host1"), "item1 group-plan, item2 group-plan, plan");
    stage.edit_plan("note {{ vars.a }}", "note {{ vars.both }}");
    stage.command(&[]).run().code(2).stderr_has("both");
}

#[test]
fn a_title_shows_its_item() {
    let stage = Stage::new(
        1,
        "targets: all\nsteps: [{name: 'Add {{ item.user }}', foreach: [{user: ann}], run: 'false'}]",
    );
    stage.project.run(["run", "plan.yaml"]).code(1).stderr_has("Add ann");
    stage.set_plan(
        "targets: all\nsteps: [{name: 'Add {{ item }}', foreach: [a, b, c, d, e, f], run: 'true'}]",
    );
    stage.project.run(["run", "plan.yaml"]).success().stderr_has("Add a, b, c, d, …");
}

#[test]
fn a_value_chooses_among_plans_that_are_all_checked_first() {
    let stage = Stage::new(
        3,
        "
        targets: all
        max_failures: 1
        steps:
          - {id: os, plan: 'os/{{ host.vars.os }}.yaml', with: {n: 1}}
          - run: note {{ steps.os.outputs.name }}",
    );
    stage.set_vars(&["os=a", "os=b", "os=c"]);
    for name in ["a", "b"] {
        let plan = format!(
            "params: {{n: 0}}\noutputs: {{name: {name}}}\nsteps: [{{run: 'note in {name} {{{{ params.n }}}}'}}]"
        );
        stage.project.write(format!("os/{name}.yaml"), plan);
    }
    stage.command(&["--only", "host1,host2"]).run().success();
    assert_eq!([stage.notes("host1"), stage.notes("host2")], ["in a 1, a", "in b 1, b"]);
    stage.project.run(["run", "plan.yaml"]).stderr_has("os/c.yaml");
    assert_eq!(stage.notes("host3"), "");

    stage.project.write("os/unused.yaml", "params: {n: 0}\nsteps: [{runn: x}]");
    stage.project.run(["check", "plan.yaml"]).code(2).stderr_has("unused.yaml");
}

#[test]
fn a_wait_repeats_its_command_until_it_succeeds() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - wait: {command: 'note try; test $(wc -l <$FLEET_SHARED/log) = 3'}
          - {id: never, wait: {command: 'echo not yet >&2; false'}, timeout: 1s, allow_failure: true}
          - {id: typo, wait: {command: no-such-program}, allow_failure: true}",
    );
    let report = stage.run(0);
    assert_eq!(stage.notes("host1"), "try, try, try");
    assert_failure(step(&report, "host1", "never"), "timed out");
    assert_failure(step(&report, "host1", "typo"), "not found");
}
