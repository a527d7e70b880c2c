//! Text that is used as the boolean that it looks like stops only a new run.

use super::local_plan;

#[test]
fn a_stored_run_goes_on_with_a_warning() {
    let steps = "steps: [{run: test -e fixed}, {print: '{{ 1 if params.p else 2 }}'}]";
    let project = local_plan(1, &format!("params: {{p: \"no\"}}\n{steps}"));
    project.run(["run", "plan.yaml"]).code(1);
    project.write("plan.yaml", project.read("plan.yaml").replace("\"no\"", "no"));
    project.write("fixed", "");
    for command in ["run", "check", "plan"] {
        project.run([command, "plan.yaml"]).code(2).stderr_has("plan::ambiguous_boolean");
    }
    project.run(["resume"]).success().stderr_has("plan::ambiguous_boolean");
}
