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

/// Each plan, what is edited in it after it has failed, and what must then be logged.
const FAILURES: [(&str, (&str, &str), &str); 9] = [
    (
        "[{steps: [{id: c, run: touch /tmp/x, creates: /tmp/x}, GATE], on_change: [{if: steps.c.changed, run: 'LOG a'}]}]",
        ("", ""),
        "a",
    ),
    (
        "[{steps: [{id: c, plan: inner.yaml}, {id: d, if: host.name == '', run: x}, GATE], on_change: [\
         {if: steps.c.outputs.did, run: 'LOG a'}, {if: steps.d.changed, run: 'LOG never'}]}]",
        ("", ""),
        "a",
    ),
    (
        "[{foreach: [a, b], steps: [{steps: [{id: it, run: 'echo {{ item }}', read_only: true}, \
         {copy: {content: x, dest: '/tmp/x{{ item }}'}}], on_change: [{run: '[ {{ steps.it.stdout }} = a ] || { LOG b; }'}]}]}]",
        ("", ""),
        "b",
    ),
    (
        "[{steps: [COPY], on_change: [{run: 'false', read_only: true, allow_failure: true}, {run: 'LOG a'}]}]",
        ("", ""),
        "a",
    ),
    (
        "[{steps: [COPY], on_change: [{run: 'LOG a', sudo: false}], sudo: false}]",
        ("false", "true"),
        "a",
    ),
    ("[{steps: [COPY], on_change: [{run: 'LOG a', allow_failure: true}]}, GATE]", ("", ""), "a"),
    (
        "[{run: '[ -e /tmp/x ] || { touch /tmp/x; false; }', changed_if: 'false', on_change: [{run: 'LOG a'}]}]",
        ("", ""),
        "a",
    ),
    (
        "[{foreach: [b, a], steps: [{copy: {content: x, dest: '/tmp/x{{ item }}'}, on_change: [{run: 'LOG a', if: \"item == 'a'\"}]}]}]",
        ("", ""),
        "a",
    ),
    (
        "[{steps: [{id: c, foreach: [a, b], copy: {content: x, dest: '/tmp/x{{ item }}'}}, GATE], on_change: [\
         {foreach: \"steps.c.items | selectattr('changed')\", run: 'LOG {{ item.item }}'}, {if: steps.c.changed, run: 'LOG c'}]}]",
        ("", ""),
        "a b c",
    ),
];

fn spelled_out(steps: &str) -> String {
    let steps = steps.replace("COPY", "{copy: {content: x, dest: /tmp/x}}");
    let steps = steps.replace("GATE", "{run: test ! -e /srv/stuck, read_only: true}");
    steps.replace("LOG", "test ! -e /srv/stuck || exit 1; >>/srv/log echo")
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_next_run_makes_up_for_every_kind_of_failure() {
    let site = Site::new();
    let inner = "{outputs: {did: '{{ steps.a.changed }}'}, steps: [{id: a, copy: {content: x, dest: /tmp/x}}]}";
    site.project.write("inner.yaml", inner);
    for (steps, (from, to), expected) in FAILURES {
        site.sh("rm -f /tmp/x*; touch /srv/stuck");
        site.start(&format!("- steps: {}", spelled_out(steps))).wait().code(1);
        site.sh("rm /srv/stuck");
        site.run(&format!("- steps: {}", spelled_out(&steps.replace(from, to))));
        assert_eq!(log(&site), expected, "{steps}");
        site.project.run(["run", "plan.yaml"]).success().lacks("still due");
        assert_eq!(log(&site), "", "{steps}");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_command_that_failed_counts_as_changed_after_a_retry_or_a_resume() {
    let site = Site::new();
    let steps = "- {id: c, run: '[ -e /tmp/x ] || { touch /tmp/x; false; }', changed_if: 'false', retry: {attempts: N, delay: 0s}, \
                 on_change: [{if: steps.c.changed, run: 'LOG a'}]}";
    site.run(&spelled_out(&steps.replace('N', "2")));
    site.sh("rm /tmp/x");
    site.start(&spelled_out(&steps.replace('N', "1"))).wait().code(1);
    site.project.run(["resume"]).success();
    assert_eq!((log(&site), records(&site)), ("a a".into(), String::new()));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn plans_of_one_name_keep_their_own_records() {
    let site = Site::new();
    site.sh("mkdir /srv/shop /srv/blog");
    for (header, handler) in [
        ("cwd: /srv/APP", "{run: 'LOG ${PWD##*/}'}"),
        ("", "{script: restart.sh}"),
        ("defaults: {app: APP}", "{run: 'LOG {{ host.vars.app }}'}"),
        ("", "{run: 'LOG APP'}"),
    ] {
        for app in ["shop", "blog"] {
            let plan = format!(
                "targets: all\nsudo: true\n{header}\nsteps: [COPY, GATE]\non_change: [{handler}]"
            );
            site.project.write(format!("{app}/main.yaml"), spelled_out(&plan).replace("APP", app));
            site.project.write(format!("{app}/restart.sh"), spelled_out(&format!("LOG {app}")));
        }
        site.sh("rm -f /tmp/x; touch /srv/stuck");
        site.project.run(["run", "shop/main.yaml"]).code(1);
        site.sh("rm /srv/stuck");
        site.project.run(["run", "blog/main.yaml"]).success().lacks("still due");
        site.project.run(["run", "shop/main.yaml"]).success();
        assert_eq!(log(&site), "shop", "{header} {handler}");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_change_that_once_shares_is_due_on_hosts_that_never_arrived() {
    let site = Site::with(sortie_fleet::Fleet::builder().hosts(2));
    let steps = spelled_out(
        "- {batches: 1, steps: [{id: c, once: true, copy: {content: x, dest: /tmp/x}}, GATE], \
         on_change: [{if: steps.c.changed, run: 'LOG a'}]}",
    );
    site.sh("touch /srv/stuck");
    site.start(&steps).wait().code(1);
    site.sh("rm /srv/stuck");
    site.run(&steps);
    site.run(&steps);
    assert_eq!(
        site.fleet.hosts().iter().map(|host| host.read("/srv/log")).collect::<String>(),
        "a\na\n"
    );
    site.start("- {run: x, on_change: [{run: y, once: true}]}")
        .wait()
        .code(2)
        .stderr_has("can't have `once`");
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
