//! What `sortie plan` works out.

use serde_json::{Value, json};
use sortie_fleet::Fleet;
use sortie_tests::Project;

use super::{offline, step};

pub const ROLLOUT: &str = r#"
    description: Roll out the web app
    params:
      version: {type: string}
    targets: web
    max_failures: 1
    steps:
      - id: fetch
        run: curl -fsSO https://example.com/app-{{ params.version }}.tgz
        retry: {attempts: 5, delay: 2s, backoff: 2}
      - id: migrate
        targets: db[0]
        run: [/srv/migrate, "to {{ params.version }}"]
      - id: roll
        batches: [1, 100%]
        concurrency: [5, {max: 1, per: host.vars.rack}]
        sudo: true
        env: {MODE: fast}
        steps:
          - {id: drain, run: "lbctl drain {{ host.name }}", delegate: "lb[0]"}
          - {id: unit, run: "restart {{ item }}", foreach: [app, cron], if: host.vars.rack == 'r1'}
          - {id: up, wait: {port: "{{ host.vars.port }}"}}
        on_failure:
          - {id: undo, run: "rollback {{ params.version }} {{ failure.step }}"}
    finally:
      - {id: done, print: finished}
    "#;

fn review(project: &Project, arguments: &[&str]) -> Value {
    project.sortie(["plan", "plan.yaml", "--json"]).args(arguments).run().success().json()
}

#[track_caller]
fn field<'a>(step: &'a Value, variant: usize, name: &str) -> &'a Value {
    let fields = step["variants"][variant]["tasks"][0]["fields"].as_array().unwrap();
    fields
        .iter()
        .find(|field| field["name"] == name)
        .unwrap_or_else(|| panic!("no `{name}` in {step:#}"))
}

#[test]
fn the_text_shows_what_runs_where_and_in_what_order() {
    let shown = offline(ROLLOUT).run(["plan", "plan.yaml", "version=1.10"]).success().stderr_is("");
    insta::assert_snapshot!(shown.stdout);
}

#[test]
fn the_document_has_hosts_batches_barriers_and_commands() {
    let review = review(&offline(ROLLOUT), &["version=2"]);
    assert_eq!(review["format"], 1);
    assert_eq!(review["params"], json!({"version": "2"}));
    assert_eq!(review["hosts"], json!(["web1", "web2", "web3", "db1"]));
    assert_eq!(step(&review, "migrate")["hosts"], json!(["db1"]));
    assert_eq!(step(&review, "migrate")["barriers"], json!(["fetch"]));
    assert_eq!(field(step(&review, "migrate"), 0, "run")["value"], "/srv/migrate 'to 2'");
    assert_eq!(step(&review, "roll")["batches"], json!([["web1"], ["web2", "web3"]]));
    assert_eq!(step(&review, "roll")["limits"]["concurrency"], "5, 1 per host.vars.rack");
    assert_eq!(field(step(&review, "drain"), 2, "delegate")["value"], "lb1");
    assert_eq!(step(&review, "unit")["skipped"], json!(["web3"]));
    assert_eq!(step(&review, "unit")["needs"], json!(["drain"]));
    assert_eq!(step(&review, "unit")["variants"][0]["tasks"][1]["items"], json!(["cron"]));
    assert_eq!(step(&review, "up")["variants"][0]["hosts"], json!(["web1", "web2"]));
    assert_eq!(step(&review, "undo")["section"], "on_failure");
    assert_eq!(step(&review, "done")["hosts"], json!(["localhost"]));
}

#[test]
fn it_takes_the_flags_that_choose_hosts_and_steps() {
    let flags = [
        "version=2",
        "--only",
        "web[1:]",
        "--skip",
        "web3",
        "--skip-steps",
        "migrate",
        "-c",
        "3",
        "--max-failures",
        "2",
    ];
    let review = review(&offline(ROLLOUT), &flags);
    assert_eq!(review["hosts"], json!(["web2"]));
    assert_eq!(step(&review, "migrate")["excluded"], true);
    assert_eq!(step(&review, "migrate")["variants"], json!([]));
    assert_eq!(step(&review, "")["limits"], json!({"max_failures": "2", "hosts_at_once": "3"}));
}

#[test]
fn what_only_a_run_knows_is_shown_as_written() {
    let project = offline(
        r#"
        params: {version: {default: "7"}}
        vars: {where: "/opt/{{ facts.arch }}/{{ host.vars.rack }}"}
        targets: web and facts.os.family=debian
        steps:
          - {id: list, run: ls, parse: lines}
          - {id: each, run: "rm {{ item }}", foreach: "{{ steps.list.value }}"}
          - {id: maybe, run: "install {{ params.version }} {{ vars.where }}", if: facts.cpus > 2}
        "#,
    );
    let review = review(&project, &[]);
    assert_eq!(review["undecided_hosts"], json!(["web1", "web2", "web3"]));
    assert_eq!(step(&review, "")["targets_read_facts"], true);
    assert_eq!(field(step(&review, "list"), 0, "run")["decided_at_run_time"], false);
    assert_eq!(field(step(&review, "each"), 0, "foreach")["decided_at_run_time"], true);
    assert_eq!(field(step(&review, "each"), 0, "run")["value"], "rm {{ item }}");
    assert_eq!(field(step(&review, "maybe"), 0, "if")["decided_at_run_time"], true);
    assert_eq!(
        field(step(&review, "maybe"), 1, "run")["reads"],
        json!({"params.version": "7", "host.vars.rack": "r2", "vars.where": "/opt/{{ facts.arch }}/{{ host.vars.rack }}"})
    );
    project
        .run(["plan", "plan.yaml"])
        .stdout_has("$ rm {{ item }}  (decided at run time)")
        .stdout_has("targets: web and facts.os.family=debian  (decided at run time)");
}

#[test]
fn templates_are_rendered_also_through_a_path_of_the_hosts_own() {
    let project = offline(
        r#"
        targets: web
        steps:
          - {id: site, template: {src: site.j2, dest: /etc/site, mode: 0644}}
          - {id: rack, template: {src: "{{ host.vars.rack }}.j2", dest: /etc/rack}}
        "#,
    )
    .file("site.j2", "listen {{ host.vars.port }};\n")
    .file("r1.j2", "first {{ host.vars.port }}\n")
    .file("r2.j2", "second {{ host.vars.nope }}\n");
    let review = review(&project, &[]);
    assert_eq!(field(step(&review, "site"), 0, "mode")["value"], "0644");
    assert_eq!(field(step(&review, "site"), 0, "content")["value"], "listen 80;\n");
    assert_eq!(field(step(&review, "site"), 1, "content")["value"], "listen 8080;\n");
    assert_eq!(field(step(&review, "rack"), 0, "content")["value"], "first 80\n");
    assert!(field(step(&review, "rack"), 1, "content")["error"].as_str().unwrap().contains("nope"));
}

#[test]
fn included_plans_show_their_steps() {
    let project = offline(
        r#"
        targets: web
        steps:
          - {id: here, plan: greet.yaml, with: {who: "{{ host.vars.rack }}"}}
          - {id: make, run: create-machines, targets: db1, parse: lines}
          - {id: there, plan: greet.yaml, targets: db1, with: {who: all}, inventory: steps.make.value}
        "#,
    )
    .file("greet.yaml", "params: {who: {type: string}}\nsteps: [{id: say, run: 'echo {{ params.who }}'}]");
    let review = review(&project, &[]);
    assert_eq!(field(step(&review, "here/say"), 1, "run")["value"], "echo r2");
    assert_eq!(step(&review, "here/say")["file"], "greet.yaml");
    assert_eq!(field(step(&review, "there/say"), 0, "run")["value"], "echo all");
    assert_eq!(step(&review, "there/say")["hosts_decided_at_run_time"], true);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn it_never_connects_and_reads_no_secret() {
    let fleet = Fleet::builder().hosts(2).relay().start();
    let project = Project::new().fleet(&fleet).env("TOKEN", "tok-3141").plan(
        r#"
        targets: facts.os.family=debian
        secrets:
          token: {env: TOKEN}
          asked: {command: touch asked && echo x}
          absent: {file: absent.txt}
        steps:
          - {id: copied, run: cat, stdin: "{{ secrets.token }} {{ secrets.asked }} {{ secrets.absent }}"}
          - {id: encoded, run: cat, stdin: "{{ secrets.token }} {{ secrets.asked | b64encode }}"}
          - {id: tested, run: "true", if: secrets.token == 'x'}
        "#,
    );
    let review = project
        .run(["plan", "plan.yaml", "--json", "--out", "saved.plan"])
        .success()
        .lacks("tok-3141")
        .json();
    assert_eq!(
        field(step(&review, "copied"), 0, "stdin")["value"],
        "***token*** ***asked*** ***absent***"
    );
    assert_eq!(field(step(&review, "encoded"), 0, "stdin")["decided_at_run_time"], true);
    assert_eq!(field(step(&review, "tested"), 0, "if")["decided_at_run_time"], true);
    assert!(!project.exists("asked") && !project.state().exists());
    assert_eq!(fleet.relay().counts().total, 0);
}

#[test]
fn many_hosts_stay_a_few_lines() {
    let project = Project::new().plan(
        r#"
        targets: all
        batches: 1%
        steps:
          - run: register {{ host.name }}
          - template: {content: "{{ hosts('all') | map(attribute='name') | list | length }} peers", dest: /etc/peers}
        "#,
    );
    let shown = project
        .run(["plan", "plan.yaml", "-H", "node[0001:3000]"])
        .success()
        .stdout_has("node[0001-3000] (3000), each with its own name for node0001")
        .stdout_has("content: 3000 peers")
        .stdout_has("and 90 more");
    assert!(shown.stdout.lines().count() < 40, "{shown}");
}

#[test]
fn a_mistake_is_reported_as_run_would() {
    let project = offline(ROLLOUT);
    project.run(["plan", "plan.yaml"]).code(2).stdout_is("").stderr_has("version");
    for flag in [&["--json"][..], &["--format", "json"]] {
        let refusal = project
            .sortie(["plan", "plan.yaml", "version=1", "--only", "wbe"])
            .args(flag)
            .run()
            .code(2)
            .json();
        assert_eq!(refusal["status"], "invalid");
    }
}
