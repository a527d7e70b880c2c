//! `sortie plan --against REV`

use std::fs;

use serde_json::{Value, json};
use sortie_tests::Project;

use super::plan::ROLLOUT;
use super::{INVENTORY, commit, edit, git, offline};

const SITE: &str = r#"
    targets: web
    steps:
      - run: systemctl stop app
      - run: serve --port {{ host.vars.port }}
      - steps:
          - run: warm-cache
      - {id: last, run: "tune {{ facts.cpus }} {{ host.vars.rack }}"}
    "#;

fn committed(plan: &str) -> Project {
    let project = offline(plan);
    commit(&project);
    project
}

fn against(project: &Project, arguments: &[&str]) -> Value {
    project
        .sortie(["plan", "plan.yaml", "--json", "--against", "HEAD"])
        .args(arguments)
        .run()
        .success()
        .json()
}

/// Each change as `KIND on HOSTS: NAME BEFORE → AFTER; …`.
fn changes(comparison: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("∅").to_owned();
    let each = |list: &Value, show: &dyn Fn(&Value) -> String| {
        list.as_array().unwrap().iter().map(show).collect::<Vec<_>>()
    };
    each(&comparison["changes"], &|change| {
        let differences = each(&change["differences"], &|it| {
            format!("{} {} → {}", text(&it["name"]), text(&it["before"]), text(&it["after"]))
        });
        format!(
            "{} on {}: {}",
            text(&change["kind"]),
            each(&change["hosts"], &text).join(","),
            differences.join("; ")
        )
    })
}

#[test]
#[ignore = "needs git"]
fn a_branch_is_shown_by_host() {
    let project = committed(ROLLOUT);
    edit(&project, "plan.yaml", "[1, 100%]", "[2, 100%]");
    edit(&project, "plan.yaml", "/srv/migrate", "/srv/migrate, --fast");
    edit(&project, "plan.yaml", "[app, cron]", "[app, mail]");
    edit(&project, "inventory.ini", "port=8080", "port=8081");
    let commit = git(&project, &["rev-parse", "--short=12", "main"]).stdout;
    let shown = project
        .run(["plan", "plan.yaml", "version=2", "--against", "main"])
        .success()
        .stderr_is("");
    insta::assert_snapshot!(shown.stdout.replace(commit.trim(), "COMMIT"));
}

#[test]
#[ignore = "needs git"]
fn a_change_of_layout_or_wording_is_no_difference() {
    let project = committed(SITE);
    edit(
        &project,
        "plan.yaml",
        "- run: systemctl stop app",
        "# Stop it.\n  - {run: 'systemctl stop {{ \"app\" }}', if: true}",
    );
    edit(&project, "inventory.ini", "db1", "db1 unread=1\ndb2");
    project
        .run(["plan", "plan.yaml", "--against", "HEAD"])
        .success()
        .stdout_has("No differences.")
        .lacks("web");
}

#[test]
#[ignore = "needs git"]
fn only_the_hosts_that_differ_are_listed() {
    let project = committed(SITE);
    edit(
        &project,
        "inventory.ini",
        "web2 rack=r1 port=80",
        "web2 rack=r9 port=81 ansible_user=deploy",
    );
    let comparison = against(&project, &[]);
    assert_eq!((&comparison["format"], &comparison["base"]), (&json!(1), &json!("compiled")));
    assert_eq!(comparison["hosts"], json!(["web2"]));
    assert_eq!(
        changes(&comparison),
        [
            "changed on web2: user ∅ → deploy",
            "changed on web2: run serve --port 80 → serve --port 81",
            "changed on web2: run reads host.vars.rack r1 → r9",
        ]
    );
}

#[test]
#[ignore = "needs git"]
fn a_host_that_moves_to_another_batch_is_shown() {
    let project = committed("targets: web\nsteps: [{batches: [1, 100%], run: restart}]\n");
    edit(&project, "inventory.ini", "[web]\n", "[web]\nweb2\n");
    assert_eq!(
        changes(&against(&project, &[])),
        ["changed on web2,web1: hosts by batch web1\nweb[2-3]\n → web2\nweb[1,3]\n"]
    );
}

#[test]
#[ignore = "needs git"]
fn the_time_is_no_difference() {
    let project = committed("targets: web\nsteps:\n  - run: tag {{ now(fmt='%s%N') }}\n");
    assert_eq!(against(&project, &[])["hosts"], json!([]));
}

#[test]
#[ignore = "needs git"]
fn hosts_come_and_go() {
    let project = committed(SITE);
    edit(&project, "inventory.ini", "web3 ", "web4 ");
    let comparison = against(&project, &[]);
    assert_eq!(comparison["hosts"], json!(["web4", "web3"]));
    assert_eq!(
        (&comparison["hosts_added"], &comparison["hosts_removed"]),
        (&json!(["web4"]), &json!(["web3"]))
    );
    assert!(
        changes(&comparison).iter().all(|change| change.starts_with("added on web4:")),
        "{comparison:#}"
    );

    // The revision has no web4 for the filter to name.
    let comparison = against(&project, &["--only", "web4,web1"]);
    assert_eq!((&comparison["base"], &comparison["hosts"]), (&json!("compiled"), &json!(["web4"])));
}

#[test]
#[ignore = "needs git"]
fn an_edited_step_without_an_id_is_a_change_even_among_new_ones() {
    let project = committed(SITE);
    edit(
        &project,
        "plan.yaml",
        "  - run: systemctl stop app",
        "  - run: notify-pager\n  - run: systemctl stop app cron",
    );
    edit(
        &project,
        "plan.yaml",
        "  - steps:",
        "  - steps: [{run: flush}]\n    if: host.name == 'web3'\n  - steps:",
    );
    edit(&project, "plan.yaml", "warm-cache", "prefetch");
    assert_eq!(
        changes(&against(&project, &[])),
        [
            "added on web1,web2,web3: run ∅ → notify-pager",
            "changed on web1,web2,web3: run systemctl stop app → systemctl stop app cron",
            "added on web3: run ∅ → flush",
            "changed on web1,web2,web3: run warm-cache → prefetch",
        ]
    );
}

#[test]
#[ignore = "needs git"]
fn steps_that_are_removed_skipped_or_reordered_are_shown() {
    let project = committed(
        "{targets: web, steps: [{id: a, run: one}, {id: b, run: two}, {id: c, run: three}, {run: four}]}",
    );
    project.write("plan.yaml", "{targets: web, steps: [{id: b, run: two}, {id: a, run: one}, {id: c, run: three, if: host.vars.port == 80, needs: [b]}]}");
    assert_eq!(
        changes(&against(&project, &[])),
        [
            "changed on web1,web2,web3: after a → ∅",
            "changed on web1,web2,web3: after ∅ → b",
            "removed on web3: run three → ∅",
            "removed on web1,web2,web3: run four → ∅",
        ]
    );
}

#[test]
#[ignore = "needs git"]
fn files_are_diffed_for_the_hosts_that_get_them() {
    let project = offline(
        r#"
        targets: web
        steps:
          - template: {src: site.j2, dest: /etc/site}
          - copy: {src: "racks/{{ host.vars.rack }}/", dest: /etc/rack, exclude: ["*.bak"]}
          - script: check.sh
        "#,
    )
    .file("site.j2", "head\n{% if host.vars.port == 80 %}plain{% else %}proxy{% endif %}\n")
    .file("racks/r1/a", "one\n")
    .file("racks/r1/gone", "old\n")
    .file("racks/r2/a", "two\n")
    .file("check.sh", "#!/bin/sh\ntrue\n")
    .file(".gitattributes", "check.sh export-ignore\n")
    .file(".gitignore", "*.built\n");
    project.write("racks/r2/app.built", [0, 1]);
    commit(&project);
    assert_eq!(against(&project, &[])["hosts"], json!([]));

    edit(&project, "site.j2", "proxy", "relay");
    edit(&project, "check.sh", "true", "false");
    fs::remove_file(project.path("racks/r1/gone")).unwrap();
    project.write("racks/r1/image", [0, 159]);
    project.write("racks/r2/a.bak", "left out");
    let comparison = against(&project, &[]);
    let [template, folder, script] = &comparison["changes"].as_array().unwrap()[..] else {
        panic!("{comparison:#}")
    };
    assert_eq!(template["hosts"], json!(["web3"]));
    assert_eq!(template["differences"][0]["diff"], "@@ -1,2 +1,2 @@\n head\n-proxy\n+relay\n");
    assert_eq!(folder["hosts"], json!(["web1", "web2"]));
    assert_eq!(folder["differences"][0]["before"], "racks/r1/gone (4 bytes)");
    assert_eq!(folder["differences"][1]["after"], "racks/r1/image (2 bytes)");
    assert_eq!(folder["differences"][1].get("diff"), None);
    assert!(script["differences"][0]["diff"].as_str().unwrap().ends_with("-true\n+false\n"));
}

#[test]
#[ignore = "needs git"]
fn the_work_tree_and_the_index_are_untouched() {
    let project = committed(SITE);
    git(&project, &["config", "core.splitIndex", "true"]);
    edit(&project, "plan.yaml", "warm-cache", "staged");
    git(&project, &["add", "plan.yaml"]);
    edit(&project, "plan.yaml", "staged", "unstaged");
    // Whenever git reads a split index, it renews the time of the shared half.
    let find = [".", "-name", "sharedindex.*", "-print", "-o", "-printf", "%p %s %T@\n"];
    let listing = || project.command("find").args(find).run().success().stdout;
    let before = listing();
    project
        .run(["plan", "plan.yaml", "--against", "HEAD"])
        .success()
        .stdout_has("- run: warm-cache")
        .stdout_has("+ run: unstaged");
    assert_eq!(listing(), before);
    assert_eq!(fs::read_dir(project.path("../tmp")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs git"]
fn the_settings_and_the_inventory_come_from_the_revision_too() {
    let project = Project::new()
        .file("ops/plans/site.yaml", SITE)
        .file("ops/sortie.toml", "inventory = 'old.ini'\nconcurrency = 2\n")
        .file("ops/old.ini", INVENTORY)
        .file("ops/new.ini", &INVENTORY.replace("8080", "9090"));
    commit(&project);
    project.write("ops/sortie.toml", "inventory = 'new.ini'\nconcurrency = 9\n");
    let compare = |flags: &[&str]| {
        let command =
            project.sortie(["plan", "site.yaml", "--json", "--against", "HEAD"]).args(flags);
        changes(&command.current_dir(project.path("ops/plans")).run().success().json())
    };
    let cap = "changed on web1,web2,web3: hosts_at_once 2 → 9";
    assert_eq!(compare(&[]), [cap, "changed on web3: run serve --port 8080 → serve --port 9090"]);

    edit(&project, "ops/old.ini", "8080", "7070");
    for path in ["../old.ini".into(), project.path("ops/old.ini")] {
        assert_eq!(
            compare(&["-i", path.to_str().unwrap()]),
            [cap, "changed on web3: run serve --port 8080 → serve --port 7070"]
        );
    }
}

#[test]
#[ignore = "needs git"]
fn what_git_does_not_hold_is_taken_as_it_is_now() {
    let project = Project::new()
        .file("../outside/hosts.ini", INVENTORY)
        .file("../outside/motd", "hello")
        .plan("{inventory: ../outside/hosts.ini, targets: web, steps: [{copy: {src: ../outside/motd, dest: /a}}]}");
    commit(&project);
    edit(&project, "plan.yaml", "/a}", "/b}");
    assert_eq!(changes(&against(&project, &[])), ["changed on web1,web2,web3: dest /a → /b"]);

    let project = project.file("mine.ini", "[web]\nweb7\n");
    let comparison = against(&project, &["-i", "mine.ini"]);
    assert_eq!(changes(&comparison), ["changed on web7: dest /a → /b"]);
    assert!(comparison["notes"][0].as_str().unwrap().contains("not in git"));
}

#[test]
#[ignore = "needs git"]
fn a_submodule_is_compared_at_its_commit_of_that_time() {
    let library = Project::new().file("base.yaml", "steps: [{id: harden, run: old}]");
    commit(&library);
    let project = committed("{targets: db, steps: [{id: base, plan: library/base.yaml}]}");
    git(
        &project,
        &[
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            library.path("").to_str().unwrap(),
            "library",
        ],
    );
    commit(&project);
    edit(&project, "library/base.yaml", "old", "new");
    git(&project, &["-C", "library", "commit", "--all", "--message=Harden more"]);
    assert_eq!(changes(&against(&project, &[])), ["changed on db1: run old → new"]);
}

#[test]
#[ignore = "needs git"]
fn a_plan_that_is_new_or_was_broken_is_shown_whole() {
    let project = Project::new().file("inventory.ini", INVENTORY);
    commit(&project);
    let mended =
        "{params: {to: {type: string}}, targets: db, steps: [{run: 'migrate {{ params.to }}'}]}";
    let whole = ["added on db1: max_failures ∅ → 0", "added on db1: run ∅ → migrate 2"];
    project.write("plan.yaml", mended);
    let comparison = against(&project, &["to=2"]);
    assert_eq!(
        (&comparison["base"], changes(&comparison)),
        (&json!("absent"), whole.map(String::from).to_vec())
    );

    project.write("plan.yaml", "{targets: db, steps: [{script: nowhere.sh}]}");
    commit(&project);
    project.write("plan.yaml", mended);
    let comparison = against(&project, &["to=2"]);
    assert_eq!(
        (&comparison["base"], changes(&comparison)),
        (&json!("invalid"), whole.map(String::from).to_vec())
    );
    assert!(comparison["notes"][0].as_str().unwrap().contains("nowhere.sh"));

    // A param that the revision did not have is no fault of its plan.
    project.write("plan.yaml", "{targets: db, steps: [{run: migrate 1}]}");
    commit(&project);
    project.write("plan.yaml", mended);
    assert_eq!(
        changes(&against(&project, &["to=2"])),
        ["changed on db1: run migrate 1 → migrate 2"]
    );
}

#[test]
#[ignore = "needs git"]
fn passwords_of_either_revision_and_secrets_files_are_not_shown() {
    let project = offline(
        r#"
        targets: db
        secrets: {key: {file: keys/key.txt}}
        steps:
          - run: login {{ host.vars.ansible_password }}
          - copy: {src: inventory.ini, dest: /etc/hosts.ini}
          - copy: {src: keys/, dest: /etc/keys}
        "#,
    )
    .file("keys/key.txt", "first-key");
    edit(&project, "inventory.ini", "db1", "db1 ansible_password=old-hunter");
    commit(&project);
    edit(&project, "inventory.ini", "old-hunter", "new-hunter x=1");
    edit(&project, "plan.yaml", "login", "logon");
    project.write("keys/key.txt", "second-key");
    for format in ["text", "markdown", "json"] {
        let shown =
            project.run(["plan", "plan.yaml", "--against", "HEAD", "--format", format]).success();
        shown
            .stdout_has("logon ***")
            .stdout_has("ansible_password=*** x=1")
            .lacks("hunter")
            .lacks("-key");
    }
}

#[test]
#[ignore = "needs git"]
fn a_sensitive_step_says_that_its_content_changed_and_not_how() {
    let project = offline(
        "
        targets: db
        sensitive: true
        steps:
          - template: {src: licence.j2, dest: /etc/licence}
          - copy: {src: tls.key, dest: /etc/tls.key}
        ",
    )
    .file("licence.j2", "private one\n")
    .file("tls.key", "private one\n");
    commit(&project);
    assert_eq!(against(&project, &[])["hosts"], json!([]));
    project.write("licence.j2", "private two\n");
    project.write("tls.key", "private three\n");
    project.run(["plan", "plan.yaml", "--json"]).success().lacks("private");
    project.run(["plan", "plan.yaml", "--against", "HEAD"]).success().lacks("private");
    assert_eq!(
        changes(&against(&project, &[])),
        [
            "changed on db1: content *** → *** (changed)",
            "changed on db1: file tls.key (12 bytes) → tls.key (14 bytes)"
        ]
    );
}

#[test]
#[ignore = "needs git"]
fn the_header_is_compared_by_what_it_means() {
    let project = committed(
        "{targets: db, schedule: [{cron: '30 2 * * *'}], secrets: {key: {file: a.txt}}, steps: [{run: cat, stdin: '{{ secrets.key }}'}]}",
    );
    edit(&project, "plan.yaml", "'30 2 * * *'", "\"30 2 * * *\", overlap: skip");
    assert_eq!(against(&project, &[])["hosts"], json!([]));
    edit(&project, "plan.yaml", "overlap: skip", "timezone: Europe/Berlin");
    edit(&project, "plan.yaml", "a.txt", "b.txt");
    let shown = project.run(["plan", "plan.yaml", "--against", "HEAD"]).success();
    shown
        .stdout_has("+ secrets.key: file b.txt")
        .stdout_has("+ schedule: cron 30 2 * * * in Europe/Berlin");
}

#[test]
#[ignore = "needs git"]
fn a_bad_revision_is_refused_and_is_never_an_option() {
    let project = offline(SITE);
    project
        .run(["plan", "plan.yaml", "--against", "HEAD"])
        .code(2)
        .stderr_has("not in a git repository");
    commit(&project);
    for revision in
        ["nope", "--all", "--output=written", "-h", "^HEAD", "HEAD..HEAD", "HEAD:plan.yaml"]
    {
        let refused = project
            .run(["plan", "plan.yaml", &format!("--against={revision}")])
            .code(2)
            .stdout_is("");
        refused.stderr_has(&format!("`{revision}` is not a revision"));
    }
    assert!(!project.exists("written"));
    project
        .run(["plan", "plan.yaml", "--against", "HEAD", "--format", "dot"])
        .code(2)
        .stderr_has("graph");
}
