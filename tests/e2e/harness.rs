//! The other tests mean something only if the harness isolates them, and its checks can fail.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use sortie_fleet::Fleet;
use sortie_tests::{Finished, Invocation, Project, Signal, binary};

fn sh<'a>(project: &'a Project, script: &str) -> Invocation<'a> {
    project.command("sh").args(["-c", script])
}

fn panic_of<T>(work: impl FnOnce() -> T) -> String {
    *catch_unwind(AssertUnwindSafe(work)).err().expect("a panic").downcast().unwrap()
}

#[test]
fn a_command_has_its_own_folders_and_environment() {
    let project = Project::new().file("bin/hello", "#!/bin/sh\necho \"$@\" $A $HOME; cat\n");
    sh(&project, ". bin/hello")
        .env("A", "a")
        .stdin("input")
        .run()
        .success()
        .stdout_is(&format!("a {}\ninput", project.home().display()));
    project.command("env").run().stdout_has("SORTIE_STATE_DIR=").lacks("CARGO").lacks("SSH_");
    sh(&project, "test -x bin/hello && ! (: </dev/tty)").run().success();
}

#[test]
fn a_failed_check_shows_the_command_and_its_output() {
    let outcome = sh(&Project::new(), "echo one; echo two; echo oops >&2; exit 3").run();
    let checks: [fn(Finished) -> Finished; 9] = [
        Finished::success,
        |outcome| outcome.stdout_is("one\n"),
        |outcome| outcome.stderr_is("oops"),
        |outcome| outcome.stdout_has("oops"),
        |outcome| outcome.stderr_has("one"),
        |outcome| outcome.stdout_matches("^two"),
        |outcome| outcome.stderr_matches("two"),
        |outcome| outcome.lacks("oops"),
        |outcome| outcome.lacks("two"),
    ];
    for check in checks {
        let message = panic_of(|| check(outcome.clone()));
        assert!(message.ends_with("one\ntwo\n--- stderr\noops\n--- exit status: 3"), "{message}");
    }
    assert!(panic_of(|| outcome.json()).starts_with("expected JSON"));
    outcome.code(3).stdout_is("one\ntwo\n").stderr_has("oops").stdout_matches("(?m)^two$");
}

#[test]
fn a_background_command_takes_signals() {
    let project = Project::new();
    let mut running =
        sh(&project, "trap 'echo term' TERM; : >up; while :; do sleep 0.01; done").spawn();
    running.wait_for_file("up");
    running.signal(Signal::TERM);
    running.wait_for_output("term");
    assert_eq!(running.kill().status.signal(), Some(9));
}

#[test]
fn a_wait_fails_as_soon_as_the_command_ends() {
    let project = Project::new();
    let message = panic_of(|| sh(&project, "echo gave up >&2").spawn().wait_for_file("never"));
    assert!(message.contains("waited for never") && message.contains("\ngave up\n"), "{message}");
}

#[test]
#[ignore = "needs the program script"]
fn a_terminal_has_a_size_and_takes_typing() {
    let project = Project::new();
    let script = "stty size; read -r name </dev/tty; trap 'exit 7' INT; echo hi $name; while :; do sleep 0.01; done";
    let mut running = sh(&project, script).terminal(100, 30).spawn();
    running.wait_for_output("30 100");
    running.type_text("there\n");
    running.wait_for_output("hi there");
    running.type_text("\x03");
    running.wait().code(7);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_project_reaches_its_fleet() {
    let fleet = Fleet::builder().private_network().start();
    let project = Project::new().fleet(&fleet);
    sh(&project, "read -r host _ <inventory.ini; ssh -F ~/.ssh/config $host id -un")
        .run()
        .stdout_is("ops\n");

    let words = project.sortie(["exec", "all", "--", "ls", "-F"]).under(["echo"]).run();
    let (binary, config) = (binary(), fleet.ssh_config().display());
    assert!(binary.is_file());
    words.stdout_is(&format!("{} exec -F {config} all -- ls -F\n", binary.display()));
}
