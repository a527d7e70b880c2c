//! `eval`, `exec --step`, `run -`, and the quiet dry run.

use serde_json::json;
use sortie_fleet::{Fleet, Sudo};
use sortie_tests::{Project, Signal};

use super::{local_plan, local_project};

#[test]
fn eval_folds_the_hosts_that_see_the_same_and_connects_only_for_facts() {
    let inventory = "[web]\nweb[1:3] port=80\nweb4 port=81\nweb5\n[web:vars]\nansible_host=127.0.0.1\nansible_port=1";
    let project = Project::new()
        .file("inventory.ini", inventory)
        .file("a.j2", "{{ port }} {{ inventory_hostname }}\n");
    let eval = |words: &[&str]| project.sortie(["eval"]).args(words).run();
    eval(&["web[1-4]", "host.vars.port + 1"])
        .success()
        .stdout_is("── web[1-3] (3)\n81\n── web4\n82\n");
    eval(&["web4", "on {{ host.vars.port }}"]).success().stdout_is("on 81\n");
    eval(&["web", "host.vars.port"]).code(1).stdout_has("81").stderr_has("web5");
    eval(&["web1", "--template", "a.j2", "--dialect", "ansible"]).success().stdout_is("80 web1\n");
    let values = eval(&["web[4-5]", "host.vars.port", "--json"]).code(1).json();
    assert!(
        values["web4"] == json!({"value": 81}) && values["web5"]["error"]["message"].is_string()
    );
    project.write("b.j2", "a\r\n");
    assert_eq!(eval(&["web1", "--template", "b.j2", "--json"]).json()["web1"]["value"], "a\r\n");
    eval(&["web1", "run.dry_run"]).success().stdout_is("false\n");
    eval(&["web1", "facts.cpus"]).code(1).stderr_has("can't read the facts");
    eval(&["web1", "port"]).code(2).stderr_has("host.vars.port");
    eval(&["web1", "1 +"]).code(2);
    assert!(!project.exists(project.state().join("journal.db")));
    local_project(2)
        .run(["eval", "web", "facts.cpus > 0"])
        .success()
        .stdout_has("web[01-02] (2)\ntrue");
}

#[test]
fn eval_sees_a_plan_and_masks_its_secrets() {
    let plan = "
        params: {version: {type: string}}
        secrets: {token: {env: TOKEN}, unread: {env: UNSET}}
        vars: {url: 'https://{{ secrets.token }}@{{ host.name }}/{{ params.version }}'}
        steps: [{id: a, run: a}]
        ";
    let project = local_plan(1, plan).env("TOKEN", "the-real-one");
    let eval =
        |text| project.run(["eval", "web", text, "--plan", "plan.yaml", "--param", "version=1.10"]);
    eval("vars.url").success().stdout_is("https://***@web01/1.10\n");
    eval("secrets.token | upper").success().lacks("REAL");
    eval("secrets.token | int").code(1).lacks("real-one");
    eval("steps.a.stdout").code(2).stderr_has("decided at run time");
    project
        .run(["eval", "web", "1", "--plan", "plan.yaml"])
        .code(2)
        .stderr_has("--param NAME=VALUE");
}

#[test]
fn exec_runs_any_one_step() {
    let project = local_project(2).file("motd", "Hello\n");
    let step =
        format!("copy: {{src: motd, dest: '{}/{{{{ host.name }}}}'}}", project.path("").display());
    let exec = |flags: &[&str]| project.sortie(["exec", "web", "--step", &step]).args(flags).run();
    exec(&["--dry-run"]).success().stdout_has("would");
    assert!(!project.exists("web01"));
    exec(&[]).success().stdout_has("changed");
    assert_eq!(project.read("web02"), "Hello\n");
    assert_eq!(exec(&["--json"]).success().json()["changed"], false);

    let other = |text| project.run(["exec", "web01", "--retry", "2", "--step", text]);
    other("run: echo {{ host.name }}").success().stdout_has("echo web01");
    other("{run: 'expr {{ item }} + 40', foreach: [1, 2]}")
        .success()
        .stdout_has("41")
        .stdout_has("42");
    other("{run: a, creates: /}").success().stdout_has("skipped");
    exec(&["--step", "run: a"]).code(2).stderr_has("one `--step`");
    other("run: false | cat").code(1);
    other("stat: /").success().stdout_has("exists");
    other("copy: {src: motd, dst: a}").code(2).stderr_has("--step:1:19");
    other("uptime").code(2).stderr_has("takes one step");
    other("{run: a, retry: 3}").code(2).stderr_has("already sets");
}

#[test]
fn a_plan_from_standard_input_runs_and_resumes() {
    let project = local_project(1).file("inner.yaml", "steps: [{print: from a file}]");
    let mended = project.path("mended");
    let plan = format!(
        "params: {{word: a}}\ntargets: web\nsteps:\n  - run: test -e {}\n  - plan: inner.yaml\n  - print: '{{{{ params.word }}}}'\n",
        mended.display()
    );
    project
        .sortie(["run", "-", "word=given"])
        .stdin(&plan)
        .run()
        .code(1)
        .stderr_has("standard input:4");
    project.write(mended, "");
    project.run(["resume"]).success().stdout_has("from a file").stdout_has("given");
    project.sortie(["run", "-", "-i", "-"]).stdin(&plan).run().code(2).stderr_has("both");
    project.sortie(["run", "-"]).stdin("").run().code(2);
    project.sortie(["plan", "-", "--out", "saved"]).stdin(&plan).run().code(2);
}

#[test]
fn the_first_ctrl_c_says_at_once_what_a_command_without_an_end_waits_for() {
    let project = local_project(2).file("log", "a line\n");
    let mut running =
        project.sortie(["exec", "web", "-v", "--", "tail", "-F"]).arg(project.path("log")).spawn();
    running.wait_for_output("web01");
    running.wait_for_output("web02");
    running.signal(Signal::INT);
    running.wait_for_output("Waiting for exec on web[01-02]");
    running.wait_for_output("Ctrl-C again kills");
    running.signal(Signal::INT);
    running.wait().code(130);
}

#[test]
fn a_quiet_dry_run_shows_only_what_would_change() {
    let steps = "
        steps:
          - {id: same, foreach: [a, b], copy: {content: x, dest: '{{ item }}'}}
          - {id: drifted, copy: {content: \"new\\n\", dest: c}, diff: true}
          - {id: look, run: date, read_only: true}
          - {id: guarded, run: make, creates: a}
          - {print: a remark}
        outputs: {an: output}
        ";
    let project = local_plan(1, steps).file("a", "x").file("b", "x").file("c", "old\n");
    let quiet = project.run(["run", "plan.yaml", "--dry-run", "-q"]).success().stdout_has("-old\n");
    ["same", "look", "guarded", "remark", "output"]
        .iter()
        .fold(quiet, |quiet, word| quiet.lacks(word));
    project.write("c", "new\n");
    project.run(["run", "plan.yaml", "--dry-run", "-q"]).success().stdout_is("");
}

#[test]
fn a_dry_run_goes_past_a_file_that_the_controller_would_have_made() {
    let steps = "steps: [{run: touch built, targets: localhost}, {copy: {src: built, dest: a}}, {id: last, run: a}]";
    local_plan(1, steps).run(["run", "plan.yaml", "--dry-run"]).success().stdout_has("last");
    let project = local_plan(1, &steps.replace("dest: a", "dest: built/a")).file("built", "");
    project.run(["run", "plan.yaml", "--dry-run"]).code(1);
}

#[test]
#[ignore = "needs root"]
fn over_ssh_a_step_runs_with_sudo_and_each_tool_sees_what_it_did() {
    let fleet =
        Fleet::builder().hosts(2).own_files().private_network().sudo(Sudo::NoPassword).start();
    let project = Project::new().fleet(&fleet).file("motd", "Hello\n");
    let (step, dest) = ("copy: {src: motd, dest: /etc/greeting, mode: '0644'}", "/etc/greeting");
    let exec = |flags: &[&str]| project.sortie(["exec", "all", "--step", step]).args(flags).run();
    exec(&[]).code(1).stderr_has("Permission denied");
    exec(&["--sudo", "--dry-run"]).success().stdout_has("+Hello");
    assert!(fleet.hosts().iter().all(|host| !host.exists(dest)));
    exec(&["--sudo"]).success().stdout_has("changed");
    assert!(fleet.hosts().iter().all(|host| host.read(dest) == "Hello\n"));

    fleet.host("host2").write(dest, "drifted\n");
    let piped = |flags: &[&str]| {
        let plan = format!("{{targets: all, sudo: true, steps: [{{{step}}}]}}");
        project.sortie(["run", "-"]).args(flags).stdin(&plan).run().success()
    };
    piped(&["--dry-run", "-q"]).stdout_has("-drifted").lacks("host1");
    piped(&[]);
    assert_eq!(fleet.host("host2").read(dest), "Hello\n");

    project
        .run(["eval", "all", "facts.hostname"])
        .success()
        .stdout_is("── host1\nhost1\n── host2\nhost2\n");

    let mut running = project.sortie(["exec", "all", "-v", "--", "tail", "-F", dest]).spawn();
    running.wait_for_output("host1");
    running.wait_for_output("host2");
    running.signal(Signal::INT);
    running.wait_for_output("Waiting for exec on host[1-2]");
    running.signal(Signal::INT);
    running.wait().code(130);
}
