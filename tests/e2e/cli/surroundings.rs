//! Odd names, terminals, streams and environments: no panic, and no run left half done.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use sortie_tests::{Finished, Project, binary};

use super::{WAIT_FOR_GO, local_plan};

const ROLLOUT: &str = "
    batches: 1
    steps:
      - run: seq 3; echo {{ host.name }} >>log
      - print: hello
    ";

#[test]
fn names_stay_text_in_every_command() {
    // It would hide what follows, and set the window's title.
    let (raw, escaped) = ("\x1b[8m\x1b]0;x\x07", r"\e[8m\e]0;x\a");
    let plan = format!(
        r#"
        description: "about{escaped}"
        params: {{word: {{default: "default{escaped}", description: "{escaped}"}}}}
        schedule: [{{every: 1h}}]
        targets: all
        batches: 1
        outputs: {{result: {{"key{escaped}": "{{{{ params.word }}}}"}}}}
        steps:
          - {{name: "step{escaped}", print: "{{{{ item }}}}", foreach: ["item{escaped}"]}}
          - name: "group{escaped}"
            steps:
              - {{run: "echo {{{{ host.vars.rack }}}} >&2; false", retry: {{attempts: 2, delay: 1ms}}}}
        "#
    );
    let inventory =
        format!(r#"all: {{hosts: {{web1: {{ansible_connection: local, rack: "r{escaped}"}}}}}}"#);
    let (file, page) = (format!("plan{raw}.yaml"), format!("page{raw}.html"));
    let project = Project::new()
        .file(&file, &format!("\n{}", plan.trim_start_matches('\n')))
        .file("inventory.yaml", &inventory)
        .file("named.json", r#"{"all": {"hosts": {"h\u001b[8m\u001b]0;x\u0007": {"ansible_connection": "local"}}}}"#)
        .file(format!("broken/{file}"), "targets: all\nsteps: [{nope: 1}]\n");
    let commands: &[&[&str]] = &[
        &["run", &file, "--help"],
        &["plan", &file],
        &["run", &file, "-n"],
        &["run", &file, "-v"],
        &["resume"],
        &["show"],
        &["runs"],
        &["report", "-o", &page],
        &["check", "broken"],
        &["schedule", "list", &file],
        &["schedule", "export", &file, "--format", "systemd"],
        &["hosts", "--explain", "rack"],
        &["hosts", "-i", "named.json"],
        &["exec", "all", "-v", "-i", "named.json", "--", "echo hi; false"],
        &["exec", raw, "--", "true"],
        &["show", raw],
        &["init", raw],
        &["ping", "-c", raw],
        &[raw],
    ];
    for command in commands {
        let outcome = project.sortie(["--color=always"]).args(*command).run();
        assert!(format!("{}{}", outcome.stdout, outcome.stderr).contains("]0;x"), "{outcome}");
        outcome.lacks("\x1b[8m").lacks("\x1b]").lacks("\x07").lacks("panicked");
    }
}

#[test]
#[ignore = "needs the program script"]
fn a_terminal_of_any_size_will_do() {
    let project = local_plan(2, &format!("steps: [{{name: 日本語, run: '{WAIT_FOR_GO}'}}]"));
    let sizes = [(0, 0), (1, 1), (2, 2), (3, 24), (80, 1)];
    let mut runs = sizes.map(|(columns, rows)| {
        project.sortie(["run", "plan.yaml", "--allow-overlap"]).terminal(columns, rows).spawn()
    });
    // Each has begun to draw its progress.
    runs.iter_mut().for_each(|running| running.wait_for_output("\r\x1b[K"));
    project.write("go", "");
    for running in runs {
        running.wait().success().stdout_has("2 ok");
    }
}

fn shell(project: &Project, script: &str) -> Finished {
    project.command("sh").args(["-c", script]).arg(binary()).run()
}

#[test]
fn a_rollout_ends_whatever_becomes_of_its_output() {
    let project = local_plan(3, ROLLOUT);
    for (ending, code) in [
        ("-v >&- 2>&-", 0),
        ("-v 2>/dev/full", 0),
        ("--json >/dev/full", 1),
        ("--events - >/dev/full", 1),
        ("--events /dev/full", 1),
        ("--events - -v 2>&1 | head -1", 0),
    ] {
        project.write("log", "");
        shell(&project, &format!(r#""$0" run plan.yaml {ending}"#)).code(code).lacks("panicked");
        assert_eq!(project.read("log"), "web01\nweb02\nweb03\n", "{ending}");
    }
    project.run(["report", "-o", "/dev/full"]).code(2).stderr_has("No space left");
}

#[test]
fn what_is_not_utf8_is_refused_by_name() {
    let project = local_plan(1, ROLLOUT);
    let odd = |name: &'static [u8]| OsStr::from_bytes(name);
    project.write(odd(b"\xff/plan.yaml"), project.read("plan.yaml"));
    for outcome in [
        project.sortie(["run"]).arg(odd(b"\xff/plan.yaml")).run(),
        project.sortie(["run", "plan.yaml"]).arg(odd(b"word=\xff")).run(),
        project.sortie(["exec", "web", "--"]).arg(odd(b"\xff")).run(),
        project.sortie(["ping", "-i", "../inventory.ini"]).current_dir(odd(b"\xff")).run(),
    ] {
        outcome.code(2).stderr_has("UTF-8").lacks("journal");
    }
    assert!(!project.exists("log"));
    let run = project.sortie(["run", "plan.yaml", "--events"]).arg(odd(b"\xfe"));
    run.env("ODD", odd(b"\xff")).run().success();
}

#[test]
#[ignore = "needs user namespaces"]
fn without_a_home_the_state_needs_a_folder() {
    let project = local_plan(1, ROLLOUT);
    // With no entry in /etc/passwd either, as in many containers.
    let nameless = ["unshare", "--user", "--map-user=54321", "--map-group=54321"];
    let run = || project.sortie(["run", "plan.yaml"]).env_remove("HOME").under(nameless);
    run().env_remove("SORTIE_STATE_DIR").run().code(2).stderr_has("set SORTIE_STATE_DIR");
    run().run().success();
    assert_eq!(project.read("log"), "web01\n");
}
