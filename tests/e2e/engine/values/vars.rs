//! A var has one value for each host, however often and however late it is read.

use std::collections::HashSet;

use sortie_fleet::{Fleet, Sudo};

use crate::engine::Stage;

/// A plan in which `NOW` is a time that no two readings share.
fn stage(hosts: usize, plan: &str) -> Stage {
    Stage::new(hosts, &plan.replace("NOW", "{{ now(fmt='%s%N') }}"))
}

/// A host's notes, with a letter for each different one: `a a b`.
fn pattern(stage: &Stage, host: &str) -> String {
    let notes = stage.notes(host);
    let mut known = Vec::new();
    let letters = notes.split(", ").map(|note| {
        if !known.contains(&note) {
            known.push(note);
        }
        known.iter().zip('a'..).find(|(it, _)| **it == note).unwrap().1.to_string()
    });
    letters.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_time_in_a_var_is_that_of_its_first_use_also_after_a_resume() {
    let stage = stage(
        2,
        r#"
        targets: all
        secrets: {key: {file: key.txt}}
        vars:
          release: "{{ steps.sha.stdout }}-NOW"
          shared: "NOW"
          dated: "{{ host.name }}-{{ '%s%N' | strftime }}"
          signed: "{{ secrets.key }}-NOW"
          all: "{{ vars.release }} {{ vars.shared }} {{ vars.dated }} {{ vars.signed }} {{ host.vars.stamp }}"
        steps:
          - {id: sha, run: echo abc}
          - run: note {{ vars.all }}
          - {foreach: [1, 2], run: "note {{ vars.all }}"}
          - run: test -e $FLEET_SHARED/open
          - run: note {{ vars.all }}
        max_failures: 2
    "#,
    );
    stage.project.write("key.txt", "key-xyzzy");
    stage.project.write("group_vars/all.yaml", "stamp: \"{{ now(fmt='%s%N') }}\"");
    stage.run(1);
    stage.give("open");
    stage.resume(0);
    assert_eq!([pattern(&stage, "host1"), pattern(&stage, "host2")], ["a a a a"; 2]);
    let log = stage.log();
    let shared: HashSet<_> = log.iter().map(|line| line.split(' ').nth(2).unwrap()).collect();
    assert_eq!(shared.len(), 1, "a var that reads nothing of a host is the same on all: {log:?}");
    let journal = std::fs::read(stage.project.state().join("journal.db")).unwrap();
    assert!(!String::from_utf8_lossy(&journal).contains("xyzzy"));
}

#[test]
fn what_with_passes_has_one_value_too() {
    let stage = stage(
        1,
        r#"
        targets: all
        steps:
          - foreach: [x, y]
            plan: inner.yaml
            with: {own: "{{ item }}-NOW", shared: "NOW"}
    "#,
    );
    stage.project.write(
        "inner.yaml",
        r#"
        params: {own: {}, shared: {}}
        vars: {all: "{{ params.own }} {{ params.shared }} {{ now(fmt='%s%N') }}"}
        steps:
          - run: note {{ vars.all }}
          - run: test -e $FLEET_SHARED/open
          - run: note {{ vars.all }}
        "#,
    );
    stage.run(1);
    stage.give("open");
    stage.resume(0);
    assert_eq!(pattern(&stage, "host1"), "a a b b");
}

#[test]
fn a_var_follows_the_item_the_attempt_and_the_failure_that_it_reads() {
    let stage = stage(
        1,
        r#"
        targets: all
        vars:
          of_item: "{{ outer }}-NOW"
          of_attempt: "{{ steps.count.stdout }}-NOW"
          enough: "{{ result.attempts > 1 }}"
          of_failure: "{{ failure.step }}-NOW"
        steps:
          - foreach: [x, y]
            as: outer
            steps:
              - run: note {{ vars.of_item }}
              - {foreach: [1], run: "note {{ vars.of_item }}"}
          - retry: {delay: 1ms, until: vars.enough}
            steps:
              - {id: count, run: wc -l <$FLEET_SHARED/log}
              - run: note {{ vars.of_attempt }}
              - run: note {{ vars.of_attempt }}
          - run: note {{ vars.of_attempt }}
          - run: "false"
        on_failure: [{run: "note {{ vars.of_failure }}"}]
        always: [{run: "note {{ vars.of_failure }}"}]
    "#,
    );
    stage.run(1);
    assert_eq!(pattern(&stage, "host1"), "a a b b c c d d d e e");
}

#[test]
fn a_var_that_is_read_before_its_step_has_run_does_not_stay_so() {
    let stage = stage(
        1,
        r#"
        targets: all
        vars: {state: "{{ steps.work.status }}"}
        steps:
          - steps: [{run: "true"}]
            always: [{run: "note {{ vars.state }}"}]
          - {id: work, run: "true"}
          - run: note {{ vars.state }}
    "#,
    );
    stage.run(0);
    assert_eq!(stage.notes("host1"), "not_run, ok");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_var_keeps_the_facts_that_it_first_read_across_a_reboot_and_a_resume() {
    let stage = Stage::on(
        Fleet::builder().own_files().sudo(Sudo::NoPassword).start(),
        r#"
        targets: all
        vars: {was: "{{ facts.os.id }}", all: "{{ facts }}"}
        steps:
          - run: note {{ vars.was }} {{ vars.all.os.id }} {{ facts.os.id }}
          - {sudo: true, run: echo ID=patched >/etc/os-release}
          - {sudo: true, reboot: true}
          - run: note {{ vars.was }} {{ vars.all.os.id }} {{ facts.os.id }}
          - run: test -e $FLEET_SHARED/open
          - run: note {{ vars.was }} {{ vars.all.os.id }} {{ facts.os.id }}
    "#,
    );
    stage.run(1);
    stage.give("open");
    stage.resume(0);
    assert_eq!(
        stage.notes("host1"),
        "debian debian debian, debian debian patched, debian debian patched"
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_resume_restores_the_vars_of_a_plan_on_its_own_inventory() {
    let stage = Stage::over_ssh(
        2,
        r#"
        targets: host1
        steps: [{plan: inner.yaml, inventory: "{{ ['host2'] }}"}]
    "#,
    );
    stage.project.write(
        "inner.yaml",
        r#"
        vars: {stamp: "{{ host.name }}-{{ now(fmt='%s%N') }}"}
        steps:
          - run: note {{ vars.stamp }}
          - run: test -e $FLEET_SHARED/open
          - run: note {{ vars.stamp }}
        "#,
    );
    stage.run(1);
    stage.give("open");
    stage.resume(0);
    assert_eq!(pattern(&stage, "host2"), "a a");
}

#[test]
fn a_var_in_a_loop_follows_each_attempt_and_hides_no_cut_output() {
    let stage = stage(
        1,
        r#"
        targets: all
        vars: {list: "{{ steps.a.stdout | lines }}", cut: "{{ steps.long.stdout | lines }}"}
        steps:
          - retry: {attempts: 2, delay: 0s}
            steps:
              - {id: a, run: echo x >>tries; wc -l <tries}
              - {foreach: [0, 1], run: "note {{ vars.list[0] }}"}
              - run: test {{ steps.a.stdout }} = 2
          - {id: long, run: seq 1000, max_output: 100}
          - {id: shown, foreach: [0, 1], print: "{{ vars.cut[item] }}"}
          - {id: copied, allow_failure: true, run: "echo {{ steps.shown.items[1].stdout }}"}
        "#,
    );
    let report = stage.run(0);
    assert_eq!(pattern(&stage, "host1"), "a a b b");
    let copied = crate::engine::step(&report, "host1", "copied");
    assert_eq!(copied["failure"]["diagnostic"]["code"], "template::incomplete_output", "{copied}");
}
