//! Who is recorded as having done something.

use super::{local_plan, newest_run};

#[test]
fn the_account_comes_from_the_system_and_not_from_variables() {
    let project = local_plan(1, "lock: deploy\nsteps: [{id: ask, approve: Go on?}]");
    // Root goes by whoever logged in, if anybody did.
    let ask_system = r#"{ [ "$(id -u)" = 0 ] && id -nu "$(cat /proc/self/loginuid)"; } || id -nu"#;
    let user = project.command("sh").args(["-c", ask_system]).run().success().stdout;
    let account = format!("{}@", user.trim());
    let project = ["USER", "LOGNAME", "SUDO_USER"]
        .into_iter()
        .fold(project, |project, name| project.env(name, "forged"));

    let mut first = project.sortie(["run", "plan.yaml", "--json"]).spawn();
    first.wait_for_output("Go on?");
    let run = newest_run(&project);
    let mut second = project.sortie(["run", "plan.yaml"]).spawn();
    second.wait_for_output(&format!("held by run {run} of {account}"));
    second.kill();
    project.run(["approve", &run]).success();
    first.wait().success().stdout_has(&format!("approved by {account}")).lacks("forged");
    project.run(["show", &run]).success().stdout_has(&format!(" by {account}")).lacks("forged");
}
