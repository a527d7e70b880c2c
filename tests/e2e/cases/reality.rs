//! The same failures on real hosts give the same results.

use serde_json::{Map, Value, json};
use sortie_fleet::Fleet;
use sortie_tests::Project;

/// One host works at a time, and each command waits for the result before it, so that a real run has one possible course.
const PLAN: &str = r#"
    params: {fail: {default: ""}, budget: {default: 0}}
    vars: {work: "! echo {{ params.fail | quote }} | grep -q {{ host.name }}:"}
    targets: all
    max_failures: "{{ params.budget }}"
    steps:
      - id: roll
        batches: [1, 100%]
        concurrency: 1
        lock: roll
        steps:
          - {id: drain, run: "{{ vars.work | raw }}drain", delegate: host3}
          - {id: probe, run: "{{ vars.work | raw }}probe", allow_failure: true, read_only: true}
          - {id: mend, run: "{{ vars.work | raw }}mend", if: steps.probe.failed}
          - id: install
            steps:
              - {id: each, run: "{{ vars.work | raw }}each", foreach: [a, b], retry: {attempts: 2, delay: 1ms}}
              - {id: config, copy: {content: "{{ run.id }}", dest: "{{ host.name }}.conf"}}
            on_change: [{id: restart, run: "{{ vars.work | raw }}restart"}]
          - {id: health, run: "{{ vars.work | raw }}health"}
        on_failure: [{id: rollback, run: "{{ vars.work | raw }}rollback"}]
        always: [{id: enable, run: "{{ vars.work | raw }}enable", delegate: host3}]
      - {id: announce, run: "{{ vars.work | raw }}announce", targets: host3}
    "#;

const HOSTS: [&str; 3] = ["host1", "host2", "host3"];

/// A case that expects, of every step on every host, what `report` has.
fn case_of(name: &str, params: &Value, given: &[Value], report: &Value) -> Value {
    let (mut that, mut hosts) = (Vec::new(), Map::new());
    for (host, result) in report["hosts"].as_object().unwrap() {
        hosts.insert(host.clone(), result["status"].clone());
        let steps = result["steps"].as_object().unwrap().iter();
        for (key, step) in steps.filter(|(key, _)| !key.contains(['-', '/'])) {
            let fields = ["status", "changed", "attempts"];
            let tests = fields.map(|field| format!("steps.{key}.{field} == {}", step[field]));
            that.push(json!({"hosts": host, "that": tests.join(" and ")}));
        }
    }
    assert!(that.len() > 30, "{report:#}");
    let expect = json!({"status": report["status"], "hosts": hosts, "that": that});
    json!({"name": name, "params": params, "given": given, "expect": expect})
}

#[test]
#[ignore = "needs an SSH fleet"]
fn every_step_ends_as_in_a_real_run() {
    let fleet = Fleet::start(3);
    let project = Project::new().fleet(&fleet).plan(PLAN);
    let mut failures = vec![vec![], vec![("host3", "announce")]];
    for step in ["drain", "probe", "each", "restart", "health", "enable"] {
        failures.extend(HOSTS[..2].iter().map(|&host| vec![(host, step)]));
    }
    failures.push(vec![("host2", "probe"), ("host2", "mend")]);
    failures.push(vec![("host2", "health"), ("host2", "rollback")]);
    failures.push(vec![("host2", "health"), ("host3", "each")]);

    let mut cases = Vec::new();
    let mut compare = |failing: &[(&str, &str)], down: Option<&str>, budget: u32| {
        let fail =
            Vec::from_iter(failing.iter().map(|(host, step)| format!("{host}:{step}"))).join(" ");
        let run = project.sortie(["run", "plan.yaml", "--json"]);
        let report = run.args([format!("fail={fail}"), format!("budget={budget}")]).run().json();
        let given =
            failing.iter().map(|(host, step)| json!({"step": step, "hosts": host, "exit_code": 1}));
        let down = down.map(|host| json!({"hosts": host, "unreachable": true}));
        let given: Vec<_> = given.chain(down).collect();
        cases.push(case_of(
            &format!("{given:?} {budget}"),
            &json!({"budget": budget}),
            &given,
            &report,
        ));
    };
    for (failing, budget) in failures.iter().flat_map(|it| [(it, 0), (it, 1)]) {
        compare(failing, None, budget);
    }
    project.write("host_vars/host2.yaml", "{ansible_host: 127.0.0.1, ansible_port: 1}");
    [0, 1].into_iter().for_each(|budget| compare(&[], Some("host2"), budget));

    project.write("plan.test.yaml", format!("{:#}", json!({"plan": "plan.yaml", "cases": cases})));
    project.run(["test", "-q", "plan.test.yaml"]).success();
}
