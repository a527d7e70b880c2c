//! `runs`, `show`, `resume`, `cancel` and `approve`.

use super::{WAIT_FOR_GO, local_plan, local_project, newest_run, transcript};

const FLAKY: &str = "
    max_failures: 1
    steps:
      - {id: first, run: 'echo ready; echo {{ host.name }} >> log'}
      - id: second
        barrier: true
        run: test -e mended -o {{ host.name }} != web03 || { echo broken >&2; exit 3; }
        retry: {attempts: 2, delay: 1ms}
    ";

#[test]
fn show_has_every_attempt_by_step_and_host() {
    let project = local_plan(3, FLAKY);
    let result = project.run(["run", "plan.yaml", "--json"]).code(1).json();
    assert_eq!(project.run(["show", "--json"]).success().json(), result);
    let run = newest_run(&project);
    let shown = project.run(["show", &run[..4], "--host", "web[02-03]"]).success();
    insta::assert_snapshot!(transcript(&project, &shown));
    project
        .run(["show"])
        .success()
        .stdout_has("✓ first")
        .stdout_has("1 attempt left")
        .stderr_is("");

    let narrow =
        project.run(["show", "--json", "--host", "*3", "--step", "second"]).success().json();
    assert_eq!(narrow["hosts"].as_object().unwrap().len(), 1);
    assert_eq!(narrow["hosts"]["web03"]["steps"].as_object().unwrap().len(), 1);
    project.run(["show", "--step", "secnod"]).code(2).stderr_has("`second`");
    project.run(["show", "--host", "web9"]).code(2).stderr_has("web9");
}

#[test]
fn resume_finds_the_run_and_says_which() {
    let project = local_plan(3, FLAKY).file("elsewhere/empty", "");
    let failed = project.run(["run", "plan.yaml"]).code(1);
    let run = newest_run(&project);
    failed.stderr_has(&format!("sortie resume {run}"));
    project.run(["exec", "web", "--", "true"]).success();
    project.sortie(["resume"]).current_dir("elsewhere").run().code(2);

    project.write("mended", "");
    project
        .run(["resume"])
        .success()
        .stderr_has(&run)
        .stderr_matches("second +3 changed")
        .stderr_has("3 ok");
    assert_eq!(project.read("log").lines().count(), 3);
}

#[test]
fn runs_are_listed_and_pruned() {
    let project = local_project(2);
    project.run(["runs"]).success().stdout_is("");
    project.run(["exec", "web", "--", "true"]).success();
    project.run(["exec", "web", "--", "false"]).code(1);
    let newest = project.run(["runs", "-n", "1"]).success().lacks("exec true");
    newest.stdout_matches(r"(?m)^[0-9a-f]{12} .* failed +\S+@\S+ +exec false +2 failed$");

    project.run(["runs", "--prune"]).success().stderr_has("Pruned 0 runs");
    let pruned = project.run(["runs", "--prune", "--older-than", "0", "--keep", "1", "--json"]);
    assert_eq!(pruned.success().json()["pruned"], 1);
    let left = project.run(["runs", "--all", "--json"]).success().json();
    assert_eq!((left.as_array().unwrap().len(), &left[0]["status"]), (1, &"failed".into()));
}

#[test]
fn a_running_run_can_be_shown_and_cancelled() {
    let project = local_plan(
        1,
        &format!("steps:\n  - {{id: slow, run: '{WAIT_FOR_GO}'}}\n  - run: touch next\n"),
    );
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    running.wait_for_file("started");
    let run = newest_run(&project);
    project.run(["show"]).success().stdout_has("web01: running").stdout_has("Still running");
    project.run(["resume", &run]).code(2);
    project.run(["approve", &run]).code(2).stderr_has("not waiting");

    project.run(["cancel", &run]).success();
    running.wait_for_output("Waiting for slow on web01");
    project.run(["cancel", &run, "--kill"]).success();
    running.wait().code(130).stderr_has("slow was killed on web01");
    assert!(!project.exists("next"));
}

#[test]
fn off_a_terminal_an_approval_comes_by_command() {
    let project = local_plan(
        2,
        "
        max_failures: 2
        steps:
          - {id: ship, approve: 'Ship it?'}
          - run: touch shipped
          - {id: wipe, approve: 'Wipe it?', needs: []}
          - run: touch wiped
        ",
    );
    let mut running = project.sortie(["run", "plan.yaml", "-q"]).spawn();
    running.wait_for_output("--step ship");
    running.wait_for_output("--step wipe");
    let run = newest_run(&project);
    assert!(running.stderr().contains(&format!("sortie approve {run}")));
    running.wait_until("both questions in the journal", || {
        project.run(["show"]).stdout.matches("Answer with").count() == 2
    });
    project.run(["approve", &run]).code(2).stderr_has("--step wipe: Wipe it?");

    project.run(["approve", &run, "--step", "ship"]).success();
    running.wait_for_file("shipped");
    project
        .run(["approve", &run, "--step", "wipe", "--deny"])
        .success()
        .stderr_has("Denied: Wipe it?");
    running.wait().code(1);
    assert!(!project.exists("wiped"));
}
