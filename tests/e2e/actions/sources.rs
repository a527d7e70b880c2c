//! All hosts get the same bytes of a local file, and never a checkout's stand-in for one.

use std::fs;

use serde_json::Value;
use sortie_fleet::{Fleet, require};
use sortie_tests::{Finished, Project};

use super::{Site, noise, text};

/// Two hosts that pass through `steps` one after the other. Each waits first, until it is let in.
struct Rollout {
    fleet: Fleet,
    project: Project,
}

impl Rollout {
    fn new(steps: &str) -> Self {
        let fleet = Fleet::start(2);
        let shared = fleet.shared().display().to_string();
        let project = Project::new().fleet(&fleet).plan(&format!(
            r#"
            targets: all
            batches: 1
            cwd: {shared}
            steps: [{{run: 'touch {{{{ host.name }}}}.here; until [ -e {{{{ host.name }}}}.go ]; do sleep 0.05; done'}}, {steps}]
            "#
        ));
        for name in ["file", "tree/a", "tree/b", "tree/a.swp", "host.j2", "os/debian.txt", "sent"] {
            project.write(name, "one");
        }
        project.write("large", noise(5 << 20));
        project.write("script", "#!/bin/sh\necho one\n");
        project.write(
            "inner.yaml",
            "steps: [{id: a, copy: {src: sent, dest: '{{ host.name }}.inner'}}]",
        );
        Self { fleet, project }
    }

    /// Runs `plan`, and calls `meddle` while the host `waiting` waits.
    fn run(&self, plan: &str, waiting: &str, meddle: impl FnOnce(&Project)) -> Finished {
        let marker = |host: &str, name: &str| self.fleet.shared().join(format!("{host}.{name}"));
        let other = if waiting == "host1" { "host2" } else { "host1" };
        self.project.write(marker(other, "go"), "");
        let mut running = self.project.sortie(["run", plan, "--json"]).spawn();
        running.wait_for_file(marker(waiting, "here"));
        meddle(&self.project);
        self.project.write(marker(waiting, "go"), "");
        running.wait()
    }

    fn has(&self, name: &str) -> bool {
        self.fleet.shared().join(name).exists()
    }
}

const STEPS: &str = r#"{id: file, copy: {src: file, dest: "{{ host.name }}.file"}, allow_failure: true},
    {id: large, copy: {src: large, dest: "{{ host.name }}.large"}, allow_failure: true},
    {id: added, copy: {src: tree, dest: "{{ host.name }}.tree", exclude: [b, "*.swp"]}, allow_failure: true},
    {id: removed, copy: {src: tree, dest: "{{ host.name }}.tree", exclude: [c, "*.swp"]}, allow_failure: true},
    {id: template, template: {src: "{{ 'host' }}.j2", dest: "{{ host.name }}.template"}, allow_failure: true},
    {id: late, copy: {src: "os/{{ 'debian' if run.id else 'x' }}.txt", dest: "{{ host.name }}.late"}, allow_failure: true},
    {id: script, script: script, allow_failure: true},
    {id: inner, plan: inner.yaml, allow_failure: true}"#;

fn rollout() -> Rollout {
    Rollout::new(&STEPS.replace("\n   ", ""))
}

fn rewrite_all(project: &Project) {
    for name in ["file", "tree/c", "host.j2", "os/debian.txt", "sent"] {
        project.write(name, "two");
    }
    project.write("large", noise(6 << 20));
    project.write("script", "#!/bin/sh\necho two\n");
    fs::remove_file(project.path("tree/b")).unwrap();
}

#[track_caller]
fn assert_all_refused(results: &Value, since: &str) {
    for (step, change) in [
        ("file", "/file has changed"),
        ("large", "/large has changed"),
        ("added", "/tree/c was added"),
        ("removed", "/tree/b was removed"),
        ("template", "/host.j2 has changed"),
        ("late", "/os/debian.txt has changed"),
        ("script", "/script has changed"),
        ("inner/a", "/sent has changed"),
    ] {
        let message = text(&results[step]["failure"]["message"]);
        assert!(message.ends_with(&format!("{change} since {since}")), "{step}: {}", results[step]);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_source_that_is_rewritten_between_batches_fails_the_step() {
    let rollout = rollout();
    let result = rollout.run("plan.yaml", "host2", rewrite_all).json();
    assert_all_refused(&result["hosts"]["host2"]["steps"], "this step sent it to another host");
    assert!(rollout.has("host1.file") && !rollout.has("host2.file") && !rollout.has("host2.tree"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_saved_plan_holds_until_its_files_are_sent() {
    let rollout = rollout();
    rollout.project.run(["plan", "plan.yaml", "--out", "saved.plan"]).success();
    let result = rollout.run("saved.plan", "host1", rewrite_all).json();
    assert_all_refused(&result["hosts"]["host1"]["steps"], "the plan was saved");
    assert!(!rollout.has("host1.file") && !rollout.has("host2.file"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_same_bytes_and_excluded_files_are_no_change() {
    let rollout = Rollout::new(&STEPS.replace("\n   ", "").replace(", allow_failure: true", ""));
    std::os::unix::fs::symlink("a", rollout.project.path("tree/link")).unwrap();
    rollout.project.run(["plan", "plan.yaml", "--out", "saved.plan"]).success();
    let touch = |project: &Project| {
        for name in ["file", "tree/a", "tree/new.swp"] {
            project.write(name, "one");
        }
        project.write("large", noise(5 << 20));
    };
    rollout.run("saved.plan", "host2", touch).success();
    assert!(rollout.has("host2.large") && rollout.has("host2.tree/link"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn two_steps_send_the_same_version() {
    let step =
        |host| format!("{{copy: {{src: file, dest: {host}.file}}, if: host.name == '{host}'}}");
    let rollout = Rollout::new(&format!("{}, {}", step("host1"), step("host2")));
    let outcome = rollout.run("plan.yaml", "host2", rewrite_all).code(1);
    outcome.stdout_has("/file has changed since this run first read it");
    assert!(!rollout.has("host2.file"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_step_of_the_run_may_make_a_source_but_not_a_different_one_for_each_host() {
    let fleet = Fleet::start(2);
    let project = Project::new().fleet(&fleet).file("old", "stale").file("old.j2", "stale").plan(&format!(
        r#"
        targets: all
        cwd: {}
        steps:
          - {{targets: localhost, cwd: ., run: "echo built >old; echo built >new; echo '{{{{ '{{{{' }}}} 1 + 1 }}}}' >old.j2"}}
          - copy: {{src: old, dest: "{{{{ host.name }}}}.old"}}
          - copy: {{src: new, dest: "{{{{ host.name }}}}.new"}}
          - template: {{src: old.j2, dest: "{{{{ host.name }}}}.rendered"}}
          - batches: 1
            steps:
              - {{run: "echo {{{{ host.name }}}} | tee each >{{{{ host.name }}}}", delegate: localhost, cwd: .}}
              - copy: {{src: "{{{{ host.name }}}}", dest: "{{{{ host.name }}}}.own"}}
              - copy: {{src: each, dest: "{{{{ host.name }}}}.each"}}
        "#,
        fleet.shared().display()
    ));
    let here = project.path(".").display().to_string();
    project
        .write("plan.yaml", project.read("plan.yaml").replace("cwd: .", &format!("cwd: {here}")));
    project.run(["plan", "plan.yaml", "--out", "saved.plan"]).success();
    let outcome = project.run(["run", "saved.plan", "--json"]).code(1);
    outcome.stdout_has("/each has changed since this step sent it to another host");
    let read = |name: &str| project.read(fleet.shared().join(name));
    assert_eq!(
        ["host2.old", "host2.new", "host2.rendered", "host2.own"].map(read),
        ["built\n", "built\n", "2\n", "host2\n"]
    );
    assert!(!fleet.shared().join("host2.each").exists());
}

#[test]
fn a_script_that_the_step_before_rewrites_is_the_new_one() {
    let project = Project::new().file("made.sh", "echo stale").plan(
        "targets: localhost\nsteps: [{run: echo echo new >made.sh}, {id: made, script: made.sh}]",
    );
    let result = project.run(["run", "plan.yaml", "--json"]).success().json();
    assert_eq!(result["hosts"]["localhost"]["steps"]["made"]["stdout"], "new\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_submodule_that_is_not_checked_out_or_an_lfs_pointer_replaces_nothing() {
    let site = Site::new();
    let git = |arguments: &str| {
        let identity =
            "-c user.name=Test -c user.email=test@example.com -c protocol.file.allow=always";
        let words = identity.split(' ').chain(arguments.split(' '));
        site.project.command(require("git", "git")).args(words).run().success();
    };
    site.project.write("theme/index", "new");
    site.project.write("top/www/page", "new");
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12345\n",
        "4d".repeat(32)
    );
    site.project.write("top/media/logo.png", &pointer);
    for repository in ["theme", "top"] {
        git(&format!("init -q {repository}"));
        git(&format!("-C {repository} add ."));
        git(&format!("-C {repository} commit -qm First"));
    }
    git("-C top submodule add -q ../theme www/theme");
    // A repository that was added as if it were a folder has no entry in .gitmodules.
    git("clone -q theme top/embedded");
    git("-C top add embedded");
    git("-C top commit -qm Second");
    git("clone -q top checkout");
    site.project.write("archive/.gitmodules", site.project.read("top/.gitmodules"));
    for empty in ["archive/www/theme", "checkout/plain/empty"] {
        fs::create_dir_all(site.project.path(empty)).unwrap();
    }

    site.sh("mkdir -p /srv/site/theme; echo old >/srv/site/theme/index; echo old >/srv/logo.png");
    let before = site.tree();
    let (submodule, lfs) = ("is a git submodule that is not checked out", "is a Git LFS pointer");
    site.refuses(&[
        ("copy: {src: checkout/www/theme, dest: /srv/site, delete: true}", submodule),
        ("copy: {src: checkout/www, dest: /srv/site, delete: true}", submodule),
        ("copy: {src: checkout/embedded, dest: /srv/site, delete: true}", submodule),
        ("copy: {src: archive/www, dest: /srv/site}", submodule),
        ("copy: {src: checkout/media, dest: /srv}", lfs),
        ("copy: {src: checkout/media/logo.png, dest: /srv}", lfs),
        ("template: {src: checkout/media/logo.png, dest: /srv}", lfs),
        ("script: checkout/media/logo.png", lfs),
    ]);
    site.assert_untouched(&before, "a refused step");

    site.run(
        "- copy: {src: checkout/www, dest: /srv/site, delete: true, exclude: /theme}\n\
         - copy: {src: checkout/plain, dest: /srv/plain}",
    );
    assert_eq!(site.sh("cat /srv/site/theme/index; ls /srv/plain"), "old\nempty");
    git("-C checkout submodule update -q --init www/theme");
    site.run("- copy: {src: checkout/www, dest: /srv/site, delete: true}");
    assert_eq!(site.host().read("/srv/site/theme/index"), "new");
}

#[test]
fn a_read_only_step_on_the_controller_explains_no_change() {
    let project = Project::new().plan(
        "
        targets: localhost
        steps:
          - {run: 'touch here; until [ -e go ]; do sleep 0.05; done', read_only: true}
          - copy: {src: file, dest: sent}
        ",
    );
    project.write("file", "one");
    project.run(["plan", "plan.yaml", "--out", "saved.plan"]).success();
    let mut running = project.sortie(["run", "saved.plan"]).spawn();
    running.wait_for_file(project.path("here"));
    project.write("file", "two");
    project.write("go", "");
    let outcome = running.wait().code(1).to_string();
    assert!(outcome.contains("has changed since the plan was saved"), "{outcome}");
    assert!(outcome.contains("restore the file before you resume"), "{outcome}");
    assert!(!project.path("sent").exists());
}
