//! `sortie plan --out FILE`, and `sortie run FILE`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use sortie_fleet::Fleet;
use sortie_tests::{Finished, Project, repository};

use super::{commit, edit, git};

/// Its hosts are all the controller, and its first step leaves a trace.
fn site() -> Project {
    Project::new()
        .file("inventory.ini", "[web]\nweb1 rack=r1\nweb2 rack=r2\nweb3 rack=r2\n[db]\ndb1\ndb2\n[all:vars]\nansible_connection=local\n")
        .file("group_vars/web.yaml", "port: 80\n")
        .file("inner.yaml", "steps: [{id: check, script: 'racks/{{ host.vars.rack }}.sh'}]")
        .file("racks/r1.sh", "#!/bin/sh\necho one\n")
        .file("racks/r2.sh", "#!/bin/sh\necho two\n")
        .file("site.j2", "listen {{ host.vars.port }}\n")
        .file("www/index.html", "hello")
        .file("os/debian.sh", "#!/bin/sh\n")
        .plan(
            r#"
            params: {version: {type: string}}
            targets: web
            steps:
              - {id: trace, run: 'echo {{ host.name }} {{ params.version }} >>"$HOME/ran"'}
              - {id: inner, plan: inner.yaml}
              - id: never
                if: facts.cpus == 0
                steps:
                  - template: {src: site.j2, dest: /nowhere/site}
                  - copy: {src: www/, dest: /nowhere/www, exclude: ["*.swp"]}
                  - script: os/{{ facts.os.family }}.sh
              - {id: extra, run: echo extra}
            "#,
        )
}

fn save(project: &Project, flags: &[&str]) {
    project
        .sortie(["plan", "plan.yaml", "version=1.10", "--out", "saved.plan"])
        .args(flags)
        .run()
        .success();
}

fn hosts(result: &Value) -> Vec<&str> {
    result["hosts"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[track_caller]
fn refused(project: &Project, flags: &[&str]) -> Finished {
    let outcome = project.sortie(["run", "saved.plan"]).args(flags).run().code(2);
    assert!(!project.exists(project.home().join("ran")), "{outcome}");
    outcome
}

#[test]
fn it_runs_the_saved_hosts_params_and_steps_and_can_be_resumed() {
    let fleet = Fleet::any(3);
    let project = Project::new().fleet(&fleet).file("these", "host1\nhost3\n").plan(
        r#"
        params: {version: {type: string}}
        targets: all
        steps:
          - {id: once, run: 'echo {{ params.version }} >>"$FLEET_SHARED/{{ host.name }}"'}
          - {id: gate, run: 'test -e "$FLEET_SHARED/open"'}
          - {id: extra, run: "false"}
        "#,
    );
    save(&project, &["--only", "@these", "--skip-steps", "extra"]);
    fs::remove_file(project.path("these")).unwrap();

    let dry = project
        .run(["run", "saved.plan", "--dry-run", "--json", "--connect-timeout", "90s"])
        .success()
        .json();
    assert_eq!(dry["hosts"]["host1"]["steps"]["once"]["preview"], "would_run");
    let first = project.run(["run", "saved.plan", "--json"]).code(1).json();
    assert_eq!(hosts(&first), ["host1", "host3"]);
    project.write(fleet.shared().join("open"), "");
    let second = project.run(["resume", "--json"]).success().json();
    assert_eq!((&second["run"], hosts(&second)), (&first["run"], hosts(&first)));
    for host in hosts(&first) {
        assert_eq!(project.read(fleet.shared().join(host)), "1.10\n");
    }
}

#[test]
fn any_change_is_refused_by_name() {
    let edits = [
        ("plan.yaml", "echo extra", "echo other", "the plan plan.yaml has changed"),
        ("plan.yaml", "steps:", "stpes:", "the plan plan.yaml has changed"),
        ("inner.yaml", "check", "test", "the plan inner.yaml has changed"),
        ("racks/r2.sh", "two", "2", "the file racks/r2.sh has changed"),
        ("site.j2", "listen", "bind", "the file site.j2 has changed"),
        ("www/index.html", "hello", "bye", "the file www/index.html has changed"),
        ("os/debian.sh", "sh", "bash", "the file os/debian.sh has changed"),
        ("group_vars/web.yaml", "80", "81", "has changed the variables or groups of web[1-3]"),
        (
            "inventory.ini",
            "[db]",
            "web4 rack=r1\n[db]",
            "the inventory inventory.ini has gained web4",
        ),
        ("inventory.ini", "web3 rack=r2\n", "", "has lost web3"),
        ("inventory.ini", "db1\ndb2", "db2\ndb1", "has changed the order of its hosts"),
        (
            "inventory.ini",
            "[web]",
            "[www]",
            "the inventory, or a file that the plan uses, has changed",
        ),
    ];
    let project = site();
    save(&project, &[]);
    for (path, from, to, message) in edits {
        let original = project.read(path);
        edit(&project, path, from, to);
        refused(&project, &[]).stderr_has(message);
        project.write(path, original);
    }
    for (path, text, message) in [
        ("www/new/a", "", "the file www/new/a was added"),
        ("sortie.toml", "concurrency = 9", "concurrency = 9"),
    ] {
        project.write(path, text);
        refused(&project, &["--dry-run"]).stderr_has(message);
        fs::remove_file(project.path(path)).unwrap();
    }
    fs::set_permissions(project.path("www/index.html"), fs::Permissions::from_mode(0o755)).unwrap();
    refused(&project, &[]).stderr_has("the file www/index.html has changed");
    fs::remove_file(project.path("www/index.html")).unwrap();
    refused(&project, &[]).stderr_has("the file www/index.html was removed");
    fs::remove_file(project.path("racks/r1.sh")).unwrap();
    refused(&project, &[]).stderr_has("racks/r1.sh");
}

#[test]
fn what_the_run_does_not_use_may_change() {
    let project = site();
    save(&project, &["--only", "web1"]);
    edit(&project, "racks/r2.sh", "two", "2");
    edit(&project, "inventory.ini", "[db]", "# Databases\n[db]");
    project.write("www/.index.swp", "left out");
    project.write("README", "unrelated");
    assert_eq!(hosts(&project.run(["run", "saved.plan", "--json"]).success().json()), ["web1"]);
}

#[test]
fn a_link_counts_as_the_step_would_send_it() {
    let project = site().file("same.html", "hello").plan(
        "
        params: {version: {type: string}}
        targets: web1
        steps:
          - copy: {src: www/, dest: '/nowhere/{{ params.version }}'}
          - copy: {src: www/link, dest: /nowhere}
        ",
    );
    symlink("../same.html", project.path("www/link")).unwrap();
    save(&project, &[]);
    project.run(["plan", "saved.plan"]).success();
    project.write("same.html", "other");
    refused(&project, &[]).stderr_has("the file www/link has changed");
    fs::remove_file(project.path("www/link")).unwrap();
    symlink("index.html", project.path("www/link")).unwrap();
    refused(&project, &[]).stderr_has("the file www/link has changed");
}

#[test]
fn flags_that_would_change_it_are_refused() {
    let project = site().file("other.ini", "[web]\nweb9 rack=r1 port=1 ansible_connection=local\n");
    save(&project, &["--skip", "web3", "-c", "2"]);
    let flags: [&[&str]; 10] = [
        &["version=2"],
        &["other=2"],
        &["--only", "web1"],
        &["--skip", "web2"],
        &["--steps", "trace"],
        &["--skip-steps", "extra"],
        &["--tags", "a"],
        &["-c", "3"],
        &["--max-failures", "1"],
        &["--no-splay"],
    ];
    for flag in flags {
        refused(&project, flag)
            .stderr_has("would change what was saved")
            .stderr_has(flag[0].split('=').next().unwrap());
    }
    refused(&project, &["-i", "other.ini"]).stderr_has("since the plan was saved");
    let repeated = [
        "run",
        "saved.plan",
        "version=1.10",
        "--skip",
        "web3",
        "-c",
        "2",
        "-i",
        "inventory.ini",
        "--json",
    ];
    assert_eq!(hosts(&project.run(repeated).success().json()), ["web1", "web2"]);
}

#[test]
#[ignore = "needs git"]
fn it_runs_from_another_checkout_wherever_the_file_is() {
    let ci = site();
    commit(&ci);
    let operator = Project::new();
    let saved = operator.home().join("downloaded.json");
    let plan = ci
        .sortie(["plan", "../plan.yaml", "version=3", "-i"])
        .arg(ci.path("inventory.ini"))
        .arg("--out")
        .arg(&saved);
    plan.current_dir(ci.path("racks")).run().success();
    git(&operator, &["clone", "--quiet", ci.path("").to_str().unwrap(), "deep/ops"]);
    let run = |folder: &str| {
        operator.sortie(["run", "--json"]).arg(&saved).current_dir(operator.path(folder)).run()
    };

    // The checkout that it was saved from is still there and unchanged, and must not stand in.
    edit(&operator, "deep/ops/racks/r1.sh", "one", "uno");
    run("deep/ops").code(2).stderr_has("the file racks/r1.sh has changed");
    git(&operator, &["-C", "deep/ops", "checkout", "."]);
    drop(ci);
    for folder in ["deep/ops", "deep/ops/www"] {
        assert_eq!(
            run(folder).success().json()["hosts"]["web2"]["steps"]["inner/check"]["stdout"],
            "two\n"
        );
    }
    run("deep").code(2).stderr_has("can't find plan.yaml");
}

#[test]
fn it_holds_no_secret_and_secrets_may_be_renewed() {
    let project = Project::new()
        .env("TOKEN", "first-token")
        .file("inventory.ini", "a ansible_connection=local ansible_password=hunter2\n")
        .file("keys/key.txt", "first-key")
        .file("keys/lone.txt", "hunter2")
        .plan(
            r#"
            params: {version: {type: string}}
            secrets: {token: {env: TOKEN}, key: {file: keys/key.txt}}
            targets: all
            steps:
              - {run: 'cat >"$HOME/ran"', stdin: "{{ secrets.token }} {{ secrets.key }} {{ params.version }}"}
              - {copy: {src: keys/, dest: /nowhere}, if: facts.cpus == 0}
            "#,
        );
    save(&project, &[]);
    let saved = project.read("saved.plan");
    let hash = project.command("sha256sum").arg("keys/lone.txt").run().success().stdout;
    for secret in ["first-token", "first-key", "hunter2", &hash[..16]] {
        assert!(!saved.contains(secret), "{secret} is in {saved}");
    }
    project.write("keys/key.txt", "second-key");
    edit(&project, "inventory.ini", "hunter2", "hunter3");
    project.sortie(["run", "saved.plan"]).env("TOKEN", "second-token").run().success();
    assert_eq!(project.read(project.home().join("ran")), "second-token second-key 1.10");

    let refusal = project.run(["plan", "plan.yaml", "version=x-hunter3", "--out", "other.plan"]);
    refusal.code(2).stderr_has("the param `version` holds a password").lacks("hunter3");
    assert!(!project.exists("other.plan"));
}

#[test]
fn an_inventory_from_stdin_or_a_list_is_checked_too() {
    let project = Project::new().plan("{targets: all, steps: [{id: a, print: hello}]}");
    let inventory = "a ansible_connection=local\n";
    project
        .sortie(["plan", "plan.yaml", "-i", "-", "--out", "saved.plan"])
        .stdin(inventory)
        .run()
        .success();
    project.sortie(["run", "saved.plan"]).stdin(inventory).run().success();
    project
        .sortie(["run", "saved.plan"])
        .stdin(inventory.replacen('a', "b", 1))
        .run()
        .code(2)
        .stderr_has("has gained b");

    project.run(["plan", "plan.yaml", "-H", "ops@web[1:2]", "--out", "saved.plan"]).success();
    assert_eq!(
        project.run(["plan", "saved.plan", "--json"]).success().json()["hosts"],
        json!(["web1", "web2"])
    );
    project
        .run(["plan", "saved.plan", "-H", "root@web[1:2]"])
        .code(2)
        .stderr_has("variables or groups of web[1-2]");
}

#[test]
fn a_file_that_cannot_be_found_beforehand_gets_a_warning() {
    let project = site().plan("{targets: web, steps: [{script: '{{ facts.os.id }}.sh'}]}");
    project
        .run(["plan", "plan.yaml", "--out", "saved.plan"])
        .success()
        .stderr_has("saved::unchecked_file");
}

#[test]
fn only_a_saved_plan_is_overwritten() {
    let project = site();
    for path in ["plan.yaml", "inventory.ini", "www"] {
        project
            .run(["plan", "plan.yaml", "version=1", "--out", path])
            .code(2)
            .stdout_is("")
            .stderr_has("is not a saved plan");
    }
    project
        .run(["plan", "plan.yaml", "version=1", "--out", "no/such/folder"])
        .code(2)
        .stderr_has("can't write");
    // It may lie in a folder that the plan sends.
    for version in ["version=1", "version=2"] {
        project.run(["plan", "plan.yaml", version, "--out", "www/saved.json"]).success();
    }
    project.run(["plan", "www/saved.json"]).success().stdout_has("params.version: 2");
    project.run(["run", "www/saved.json", "--help"]).success().stdout_has("saved plan");
    project.run(["check", "--deny-warnings"]).success();
}

#[test]
fn a_damaged_edited_or_newer_file_is_refused() {
    let project = site();
    save(&project, &[]);
    let saved = project.read("saved.plan");
    let cases = [
        (saved[..saved.len() / 2].to_owned(), "is damaged"),
        (saved.replace("\"1.10\"", "\"6.66\""), "it was edited"),
        (saved.replace("\"format\": 2", "\"format\": 3"), "upgrade sortie"),
    ];
    for (text, message) in cases {
        project.write("saved.plan", text);
        refused(&project, &[]).stderr_has(message);
    }
    project.write("saved.plan", serde_json::from_str::<Value>(&saved).unwrap().to_string());
    project.run(["run", "saved.plan"]).success();
}

/// The fixtures are never made again: every later version must run them as they are.
#[test]
fn a_saved_plan_of_each_format_still_runs() {
    still_runs("format-1").stderr_has("another version of sortie saved it");
    still_runs("format-2");
}

/// Returns the refusal after an edit.
fn still_runs(format: &str) -> sortie_tests::Finished {
    let (project, fixture) = (Project::new(), repository().join("tests/fixtures").join(format));
    project.command("cp").arg("-R").arg(fixture.join("saved/.")).arg(".").run().success();
    let result = project.run(["run", "deploy.plan", "--json"]).success().json();
    assert_eq!(hosts(&result), ["web1", "web2"]);
    let steps = &result["hosts"]["web2"]["steps"];
    assert_eq!(steps["greet"]["stdout"], "1.10 on web2:8080\n");
    assert_eq!(steps["inner/check"]["stdout"], "rack two\n");
    assert_eq!(steps["extra"]["status"], "skipped");

    edit(&project, "files/www/index.html", "Hello", "Bye");
    project
        .run(["run", "deploy.plan"])
        .code(2)
        .stderr_has("the file files/www/index.html has changed")
}
