//! Flags and environment variables.

use std::os::unix::fs::PermissionsExt;

use super::local_plan;

const TAGGED: &str = "
    steps:
      - {id: fetch, tags: [files], run: echo fetch >>log}
      - {id: migrate, targets: db, run: echo migrate >>log}
      - id: roll
        tags: [app]
        steps:
          - {id: stop, run: echo stop >>log}
          - {id: unpack, tags: [files], run: echo unpack >>log}
        always:
          - run: echo always >>log
    ";

#[test]
fn step_filters_choose_steps_and_keep_their_groups_handlers() {
    let project = local_plan(TAGGED);
    for (flag, list, expected) in [
        ("--tags", "files", "fetch unpack always"),
        ("--tags", "app", "stop unpack always"),
        ("--tags", "app,files", "fetch stop unpack always"),
        ("--steps", "migrate,stop", "migrate stop always"),
        ("--steps", "roll", "stop unpack always"),
        ("--skip-steps", "fetch,roll", "migrate"),
    ] {
        project.write("log", "");
        project.run(["run", "plan.yaml", "--skip", "web2", flag, list]).success();
        assert_eq!(project.read("log").trim().replace('\n', " "), expected, "{flag} {list}");
    }
}

#[test]
fn a_filter_that_is_empty_or_mistyped_or_drops_a_migration_runs_nothing() {
    let project = local_plan(TAGGED);
    for (flag, value, cause) in [
        ("--tags", "file", "did you mean `files`"),
        ("--steps", "fech", "did you mean `fetch`"),
        ("--skip-steps", "fech", "did you mean `fetch`"),
        ("--steps", "", "it is empty"),
        ("--only", "", "the selector is empty"),
        ("--only", "web1", "leave the step `migrate` with no host"),
    ] {
        project.run(["run", "plan.yaml", flag, value]).code(2).stderr_has(cause);
    }
    assert!(!project.exists("log"));
}

#[test]
fn an_inventory_on_stdin_serves_the_run_and_its_resume() {
    let project = local_plan("steps: [{run: 'test -e mended; touch {{ host.name }}'}]");
    let piped = "[web]\npiped ansible_connection=local\n";
    project.sortie(["run", "plan.yaml", "-i", "-"]).stdin(piped).run().code(1);
    project.write("mended", "");
    project.run(["resume"]).success();
    assert!(project.exists("piped") && !project.exists("web1"));
}

#[test]
fn exec_retry_counts_the_first_attempt() {
    let project = local_plan("");
    let command = format!("echo try >>{}; false", project.path("log").display());
    let report = project.run(["exec", "web1", "--json", "--retry", "2", "--", &command]).code(1);
    assert_eq!(report.json()["hosts"]["web1"]["steps"]["exec"]["attempts"], 2);
    assert_eq!(project.read("log"), "try\ntry\n");
}

#[test]
fn exec_timeout_ends_the_command() {
    let command = ["exec", "web1", "--timeout", "1s", "--", "sleep 600"];
    local_plan("").run(command).code(1).stderr_has("timed out after 1s");
}

#[test]
fn state_falls_back_to_xdg_and_then_the_home_and_is_private() {
    let project = local_plan("");
    let ping = || project.sortie(["ping", "web1"]).env_remove("SORTIE_STATE_DIR");
    let in_home = project.home().join(".local/state/sortie");
    ping().env("XDG_STATE_HOME", project.path("xdg")).run().success();
    assert!(!in_home.exists());
    ping().run().success();
    for folder in [project.path("xdg/sortie"), in_home] {
        assert!(folder.join("journal.db").exists());
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
