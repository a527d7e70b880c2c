//! `on_change`, and the host's record of what is due.

use sortie_tests::{Project, repository};

use super::Site;

const STEPS: &str = "
    - tags: web
      steps:
        - copy: {content: a, dest: /srv/a}
        - {run: test ! -e /srv/broken, read_only: true}
        - copy: {content: b, dest: /srv/b}
      on_change:
        - {id: reload, run: test ! -e /srv/stuck && echo reload >>/srv/log}
    - {tags: other, copy: {content: c, dest: /srv/c}}";

fn log(site: &Site) -> String {
    site.sh("touch /srv/log; xargs </srv/log; : >/srv/log")
}

fn records(site: &Site) -> String {
    site.sh("cat /root/.local/state/sortie/pending/* 2>/dev/null || :")
}

#[test]
#[ignore = "needs an SSH fleet"]
fn handlers_run_once_after_a_change_and_not_otherwise() {
    let site = Site::new();
    assert_eq!(site.dry_run(STEPS)["reload"]["drift"], true);
    assert_eq!(records(&site), "");
    site.run(STEPS);
    assert_eq!((log(&site), records(&site)), ("reload".into(), String::new()));
    site.sh("rm /srv/c");
    site.run(STEPS);
    assert_eq!(log(&site), "");
    site.project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change"]).success();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn what_is_due_survives_a_failure_a_reboot_another_controller_and_other_tags() {
    let site = Site::new();
    site.run(STEPS);
    site.sh("rm /srv/a /srv/log; touch /srv/broken");
    site.start(STEPS).wait().code(1);
    site.host().reboot();
    site.sh("mv /srv/broken /srv/stuck");

    let plan =
        site.project.read("plan.yaml").replace("steps:\n- tags", "steps:\n- print: edited\n- tags");
    let other = Project::new().fleet(&site.fleet).file("elsewhere/plan.yaml", &plan);
    let run = |flags: &[&str]| other.sortie(["run", "elsewhere/plan.yaml"]).args(flags).run();
    run(&["--dry-run", "--fail-on-change"]).code(3).stderr_has("still due from an earlier run");
    run(&["--tags", "other"]).success();
    run(&[]).code(1);
    site.sh("rm /srv/stuck");
    run(&["--tags", "web"]).success();
    run(&[]).success();
    assert_eq!((log(&site), records(&site)), ("reload".into(), String::new()));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_record_is_on_the_host_before_the_change() {
    let site = Site::new();
    site.stand_in("mv", &format!("/usr/bin/mv \"$@\"; {}", site.gate()));
    let steps = "- {copy: {content: a, dest: /srv/a}, on_change: [{run: echo reload >>/srv/log}]}";
    let mut running = site.start(steps);
    site.wait_at_gate(&mut running);
    running.kill();
    site.open_gate();
    std::fs::remove_dir_all(site.project.state()).unwrap();
    site.run(steps);
    assert_eq!(log(&site), "reload");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_change_that_was_not_made_leaves_nothing_due() {
    let site = Site::new();
    let steps = "
        - steps:
            - {run: 'true', changed_if: false}
            - {copy: {content: a, dest: /srv/a, validate: 'false %s'}, allow_failure: true}
          on_change: [{run: echo reload >>/srv/log}]";
    site.run(steps);
    assert_eq!((log(&site), records(&site)), Default::default());
}

#[test]
#[ignore = "needs an SSH fleet"]
fn loops_included_plans_and_the_plan_each_have_their_own_handlers() {
    let site = Site::new();
    site.project.write(
        "site.yaml",
        "params: {name: {}}\nsteps: [{copy: {content: x, dest: '/srv/{{ params.name }}'}}]\n\
         on_change: [{run: 'test ! -e /srv/stuck && echo {{ params.name }} >>/srv/log'}]",
    );
    let steps = "
        - {foreach: [a, b], plan: site.yaml, with: {name: '{{ item }}'}, on_change: [{run: echo loop >>/srv/log}]}
        on_change: [{run: echo plan >>/srv/log}]";
    site.run(steps);
    assert_eq!(log(&site), "a b loop plan");
    site.sh("rm /srv/b; touch /srv/stuck");
    site.start(steps).wait().code(1);
    site.sh("rm /srv/stuck");
    site.run(steps);
    assert_eq!((log(&site), records(&site)), ("b loop plan".into(), String::new()));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn handlers_wait_for_the_work_of_every_kind_of_step() {
    let site = Site::new();
    let work = "run: sleep 0.1; echo work >>/srv/log";
    site.project.write("plain.yaml", format!("steps: [{{run: 'true'}}, {{{work}}}]"));
    site.project.write("own-keys.yaml", format!("cwd: /\nsteps: [{{{work}}}]"));
    let kinds = [
        work,
        &format!("{work}, once: true"),
        &format!("{work}, retry: 2, foreach: [1]"),
        &format!("steps: [{{{work}}}, {{run: 'true', needs: []}}]"),
        &format!("steps: [{{{work}}}], creates: /none"),
        "plan: plain.yaml",
        "plan: own-keys.yaml",
        "plan: plain.yaml, creates: /none",
        "plan: '{{ \"plain\" }}.yaml'",
    ];
    let step = |kind| format!("- {{{kind}, on_change: [{{run: echo handler >>/srv/log}}]}}\n");
    site.run(&kinds.map(step).concat());
    assert_eq!((log(&site), records(&site)), (["work handler"; 9].join(" "), String::new()));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_stored_record_is_found_by_later_versions() {
    let (site, fixture) = (Site::new(), repository().join("tests/fixtures/format-2/pending"));
    for file in std::fs::read_dir(&fixture).unwrap().map(|file| file.unwrap().path()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        site.host()
            .write(format!("/root/.local/state/sortie/pending/{name}"), site.project.read(&file));
    }
    site.sh("cd /srv; printf a >a; printf b >b");
    site.run(STEPS);
    assert_eq!((log(&site), records(&site)), ("reload".into(), String::new()));
}
