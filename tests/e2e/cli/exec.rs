//! `exec`: its selector, its command and its flags.

use super::{local_plan, local_project};

#[test]
fn a_selection_with_no_host_is_never_a_success() {
    let project =
        local_project(1).file("inventory.ini", "[web]\nweb01 ansible_connection=local\n[empty]\n");
    let touch = format!("touch {}", project.path("ran").display());
    for selector in ["empty", "web and empty", "not web", "facts.cpus=0", ""] {
        project.run(["exec", selector, "--", &touch]).code(2).lacks("targets:");
        project.run(["ping", selector]).code(2).lacks("targets:");
    }
    project.run(["exec", "web", "--skip", "web01", "--", &touch]).code(2).lacks("targets:");
    assert!(!project.exists("ran"));
}

#[test]
fn a_mistake_is_shown_in_the_selector_as_it_was_typed() {
    let project = local_project(1);
    let refusal = project.run(["exec", "web and wbe", "--json", "--", "true"]).code(2).json();
    let label = &refusal["diagnostics"][0]["labels"][0];
    assert_eq!(label["excerpt"], "web and wbe");
    assert_eq!((&label["column"], &label["end_column"]), (&9.into(), &12.into()));
}

#[test]
fn any_character_reaches_the_command() {
    let text = "\"\\{{ x }}\t\n\u{1}\u{7f}\u{85} \u{2028} \u{feff}\u{ffff}é😀";
    let command = format!("printf %s '{text}'");
    let report = local_project(1).run(["exec", "web", "--json", "--", &command]).success().json();
    assert_eq!(report["hosts"]["web01"]["steps"]["exec"]["stdout"], text);
}

#[test]
fn its_limits_hold_and_a_dry_run_sends_nothing() {
    let project = local_plan(4, "");
    let command = format!("echo ran >>{}; false", project.path("log").display());
    let exec = |flags: &[&str]| project.sortie(["exec", "web"]).args(flags).args(["--", &command]);
    exec(&["-n"]).run().success().stdout_has("web[01-04] (4): would run");
    assert!(!project.exists("log"));
    exec(&["-c", "1", "--max-failures", "1"]).run().code(1).stderr_has("2 failed, 2 stopped");
    assert_eq!(project.read("log"), "ran\nran\n");
    project.run(["resume", "--max-failures", "100%"]).code(1).stderr_has("4 failed");
}
