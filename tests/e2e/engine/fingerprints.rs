//! The changes outside a step's text that a resume notices.

use sortie_fleet::{Fleet, KeyType};
use sortie_tests::Project;

use super::Stage;
use super::decisions::{follow, refused};
use super::successors::{MENDED, plan};

#[test]
fn a_changed_template_is_an_edit() {
    let send = "{id: send, template: {src: app.j2, dest: '{{ host.vars.to }}'}}";
    for (flag, first) in [("--redo", "new\n"), ("--keep", "old\n"), ("--accept-edits", "old\n")] {
        let stage =
            Stage::new(2, &format!("targets: all\nconcurrency: 1\nsteps: [{send}, {MENDED}]"));
        let files = ["one", "two"].map(|name| stage.shared(name));
        let vars = files.each_ref().map(|file| format!("to={}", file.display()));
        stage.set_vars(&vars.each_ref().map(String::as_str));
        stage.project.write("app.j2", "old\n");
        stage.run(1);
        stage.give("mended");
        stage.project.write("app.j2", "new\n");
        let refusal = refused(&stage, &[]).stderr_has("depends on the file app.j2");
        follow(&stage, &refusal, flag).success();
        assert_eq!(files.map(|file| stage.project.read(file)), [first, "new\n"]);
    }
}

#[test]
fn a_file_that_the_run_rewrote_after_sending_it_is_no_edit() {
    let plan = "
        targets: localhost
        steps:
          - foreach: [a, b]
            steps:
              - run: echo {{ item }} >out
              - run: test {{ item }} = a -o -e mended
              - copy: {src: out, dest: 'sent-{{ item }}'}
    ";
    let project = Project::new().plan(plan).file("out", "");
    project.run(["run", "plan.yaml"]).code(1);
    project.write("mended", "");
    project.run(["resume"]).success();
    assert_eq!(["sent-a", "sent-b"].map(|file| project.read(file)), ["a\n", "b\n"]);
}

#[test]
fn a_template_that_the_run_made_is_no_edit() {
    let plan = "
        targets: localhost
        vars: {read: a, unread: b}
        steps:
          - run: cp pattern made.j2
          - template: {src: made.j2, dest: out}
          - run: test -e mended
    ";
    let project = Project::new().plan(plan).file("pattern", "{{ vars.read }}");
    project.run(["run", "plan.yaml"]).code(1);
    project.run(["resume"]).code(1);
    project.command("rm").arg("made.j2").run().success();
    project.write("mended", "");
    project.run(["resume"]).success();
}

#[test]
fn all_that_decides_what_a_step_does_counts_as_an_edit() {
    let files = [
        ("plan.yaml", "X: one", "X: two", "`env`"),
        ("plan.yaml", "cwd: /tmp", "cwd: /", "`cwd`"),
        ("plan.yaml", "shell: sh", "shell: bash", "`shell`"),
        ("plan.yaml", "cwd: /tmp", "cwd: /tmp, sudo: true", "`sudo`"),
        ("inner.yaml", "default: one", "default: two", "`params.p`"),
        ("inner.yaml", "v: one", "v: two", "`vars.v`"),
        ("host_vars/host1.yaml", "port: 1", "port: 2", "`host.vars.port`"),
    ];
    let group = "{env: {X: one}, cwd: /tmp, shell: sh, steps: [{plan: inner.yaml}]}";
    let stage = Stage::new(1, &plan(&[group, MENDED]));
    stage.project.write(
        "inner.yaml",
        "params: {p: {default: one}}\nvars: {v: one}\n\
         steps: [{run: 'note {{ params.p }} {{ vars.v }} {{ host.vars.port }}'}]",
    );
    stage.project.write("host_vars/host1.yaml", "port: 1\nunread: 1");
    stage.run(1);
    for (file, from, to, name) in files {
        let text = stage.project.read(file);
        stage.project.write(file, text.replace(from, to));
        refused(&stage, &[]).stderr_has(&format!("depends on {name}"));
        stage.project.write(file, text);
    }
    stage.project.write("host_vars/host1.yaml", "port: 1\nunread: 2");
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "one one 1");
}

#[test]
fn what_a_step_reads_of_other_hosts_or_in_a_template_found_at_run_time_counts() {
    let stage = Stage::new(3, "");
    let send = format!(
        "{{template: {{src: '{{{{ host.name }}}}.j2', dest: '{}'}}}}",
        stage.shared("out").display()
    );
    let other = r#"{run: 'note {{ hosts("host2")[0].vars.port }}'}"#;
    stage.set_plan(&(plan(&[&send, other, MENDED]) + "\nvars: {v: one}"));
    stage.project.write("host1.j2", "{{ vars.v }}");
    stage.set_vars(&["port=1", "port=2", "port=3"]);
    stage.run(1);
    stage.edit_plan("v: one", "v: two");
    stage.set_vars(&["port=1", "port=22"]);
    refused(&stage, &[]).stderr_has("`vars.v`").stderr_has("`hosts('host2')`");
    stage.edit_plan("v: two", "v: one");
    stage.set_vars(&["port=1", "port=2", "port=33"]);
    stage.give("mended");
    stage.resume(0);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_host_that_is_another_machine_now_needs_a_decision() {
    for (flag, notes) in [("--restart", "first, last"), ("--accept-edits", "last")] {
        let steps = ["{run: note first}", MENDED, "{run: note last}"];
        let stage = Stage::over_ssh(2, &plan(&steps));
        stage.run(1);
        stage.give("mended");
        let inventory = stage.fleet.inventory();
        let second = inventory.lines().nth(1).unwrap().replacen("host2", "host1", 1);
        stage.project.write("inventory.ini", second);
        let refusal = refused(&stage, &[]).stderr_has("host1 is not the machine");
        follow(&stage, &refusal, flag).success();
        assert_eq!([stage.notes("host1"), stage.notes("host2")], ["first", notes]);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_new_host_key_at_the_same_address_is_another_machine() {
    let fleet = Fleet::builder().host_keys(&[KeyType::Ed25519, KeyType::Ecdsa]).start();
    let stage = Stage::on(fleet, &plan(&["{run: note first}", MENDED]));
    let known = stage.project.read(stage.fleet.known_hosts());
    let trust = |kind: &str| {
        let lines = known.lines().filter(|line| line.contains(kind));
        stage.project.write(stage.fleet.known_hosts(), lines.collect::<Vec<_>>().join("\n"));
    };
    trust("ssh-ed25519");
    stage.run(1);
    trust("ecdsa-");
    refused(&stage, &[]).stderr_has("resume::host_changed").stderr_matches(r"\+ .*SHA256:");
}
