//! Every JSON document and event keeps the fields and types of the first release. It may gain documented ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;
use serde_json::Value;
use sortie_tests::{Project, Signal, repository};

use super::newest_run;

const INVENTORY: &str = "
    [web]
    web[1:2] ansible_connection=local
    [down]
    down1 ansible_host=127.0.0.1 ansible_ssh_common_args='-o ProxyCommand=false'
    ";

/// Between them, its steps fill in every field.
const PLAN: &str = r#"
    targets: web
    cwd: FOLDER
    params: {word: {default: one}, unread: {default: two}}
    secrets: {token: {command: echo hidden-word}}
    outputs: {word: "{{ params.word }}"}
    max_failures: 100%
    notify: [{when: [failure], run: "false"}]
    steps:
      - {id: ship, approve: "Ship it?"}
      - {id: bytes, run: "printf '\\377'; printf '\\377' >&2", splay: 2ms}
      - {id: long, run: seq 9999 | cat, max_output: 2KiB}
      - {id: secret, run: "echo {{ secrets.token }}", delegate: localhost, lock: ours}
      - {id: file, copy: {content: "a\nb\n", dest: "{{ host.name }}"}, diff: true, batches: 1, pause: 1ms}
      - {id: each, foreach: [1], steps: [{id: say, print: "{{ item }} {{ steps.bytes.exit_code }}"}]}
      - {id: own, foreach: [1], print: "first {{ item }}"}
      - {id: part, plan: part.yaml}
      - id: made
        plan: part.yaml
        inventory: {all: {hosts: {new1: {sortie_connection: local}}}}
      - {id: late, print: "{{ steps.own.items[5].status }}", allow_failure: true}
      - id: last
        steps: [{id: die, run: kill -9 $$, retry: {attempts: 2, delay: 1ms}}]
        on_failure: [{ping: true}]
    finally: [{print: over}]
    "#;

#[test]
#[ignore = "needs git"]
fn every_document_and_event_keeps_its_fields() {
    let project = Project::new().file("inventory.ini", INVENTORY);
    let plan = PLAN.replace("FOLDER", &project.path("").display().to_string());
    let project = project
        .plan(&plan)
        .file("part.yaml", "{outputs: {size: 7}, steps: [{id: look, ping: true, batches: 1}]}")
        .file(
            "timed.yaml",
            "{targets: web1, schedule: [{every: 1s}], outputs: {a: 1}, steps: [{ping: true}]}",
        );
    let commit =
        "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm one";
    project.command("sh").args(["-ec", commit]).run().success();
    let json = |line: &str| project.sortie(["--json"]).args(line.split(' ')).run().json();
    let mut shapes = Shapes::pinned();

    shapes.check("report", &json("run plan.yaml --dry-run"));
    let mut running =
        project.sortie(["run", "plan.yaml", "--json", "-v", "--events", "log"]).spawn();
    running.wait_for_output("Ship it?");
    project.run(["approve", &newest_run(&project)]).success();
    shapes.check("report", &running.wait().code(1).json());
    let mut events = project.read("log");
    for line in ["show", "exec down -- true", "facts facts.cpus>0"] {
        shapes.check("report", &json(line));
    }
    for line in ["ping facts.cpus>0 --max-failures 0 --events -", "run timed.yaml --events -"] {
        events += &project.run(line.split(' ')).stdout;
    }
    events.lines().for_each(|line| shapes.check("event", &serde_json::from_str(line).unwrap()));

    shapes.check("review", &json("plan plan.yaml"));
    project.write(
        "plan.yaml",
        project.read("plan.yaml").replace("first", "second").replace(r"a\nb", r"a\nc"),
    );
    shapes.check("comparison", &json("plan plan.yaml --against HEAD"));
    project.write("wide.yaml", format!("{{description: {}, nope: 1}}", "x".repeat(2000)));
    shapes.check("check", &json("check wide.yaml inventory.ini"));
    project
        .write("a.test.yaml", "{plan: timed.yaml, cases: [{name: a, expect: {status: failed}}]}");
    shapes.check("tested", &json("test"));
    for expression in ["1", "host.vars.absent"] {
        shapes.check("evaluated{}", &json(&format!("eval web1 {expression}")));
    }
    shapes.check("refusal", &json("exec wbe -- true"));
    shapes.check("listed_host{}", &json("hosts"));
    shapes.check("origin[]{}", &json("hosts --explain ansible_host"));

    let mut daemon = project.sortie(["schedule", "run", "timed.yaml", "--json"]).spawn();
    daemon.wait_for_output("run_finished");
    daemon.signal(Signal::TERM);
    for line in daemon.wait().stderr.lines() {
        shapes.check("log_line", &serde_json::from_str(line).unwrap());
    }
    shapes.check("scheduled_plan[]", &json("schedule list timed.yaml --history 1"));
    shapes.check("listed_run[]", &json("runs"));
    shapes.check("pruned", &json("runs --prune"));

    // These take a failing disk, and a template that compiles but can't be rendered.
    assert_eq!(shapes.unseen(), ["field.error", "report.error"]);
    assert_eq!(shapes.undocumented(), [""; 0]);
}

struct Shapes {
    /// Each object's fields, and the type of each.
    pinned: BTreeMap<String, Vec<(String, String)>>,
    /// Each object and field that was printed.
    seen: BTreeSet<(String, String)>,
}

impl Shapes {
    fn pinned() -> Shapes {
        let mut pinned = BTreeMap::<_, Vec<_>>::new();
        for format in ["format-1", "format-2"] {
            let text =
                fs::read_to_string(repository().join(format!("tests/fixtures/{format}/json.yaml")));
            let objects: BTreeMap<String, String> = serde_yaml::from_str(&text.unwrap()).unwrap();
            for (object, list) in objects {
                let pairs = list.split_whitespace().map(|field| field.split_once(':').unwrap());
                pinned
                    .entry(object)
                    .or_default()
                    .extend(pairs.map(|(name, kind)| (name.to_owned(), kind.to_owned())));
            }
        }
        Shapes { pinned, seen: BTreeSet::new() }
    }

    #[track_caller]
    fn check(&mut self, kind: &str, value: &Value) {
        assert!(self.fits(kind, value), "this is no longer `{kind}`: {value}");
    }

    fn fits(&mut self, kind: &str, value: &Value) -> bool {
        if let Some(kind) = kind.strip_suffix("|null") {
            return value.is_null() || self.fits(kind, value);
        }
        if let Some(kind) = kind.strip_suffix("[]") {
            return value.as_array().is_some_and(|list| list.iter().all(|it| self.fits(kind, it)));
        }
        if let Some(kind) = kind.strip_suffix("{}") {
            return value.as_object().is_some_and(|map| map.values().all(|it| self.fits(kind, it)));
        }
        match kind {
            "any" => true,
            "string" => value.is_string(),
            "integer" => value.is_i64(),
            "number" => value.is_number(),
            "boolean" => value.is_boolean(),
            "event" => {
                self.has_fields(kind, value)
                    && self.has_fields(value["event"].as_str().unwrap(), value)
            }
            "step_report" => self.has_fields(kind, value) && self.has_fields("result", value),
            _ => self.has_fields(kind, value),
        }
    }

    fn has_fields(&mut self, object: &str, value: &Value) -> bool {
        let Some(fields) = value.as_object() else { return false };
        self.seen.extend(fields.keys().map(|name| (object.to_owned(), name.clone())));
        for (name, kind) in self.pinned.get(object).cloned().unwrap_or_default() {
            match fields.get(name.trim_end_matches('?')) {
                Some(field) => assert!(
                    self.fits(&kind, field),
                    "{object}.{name} is no longer `{kind}`: {field}"
                ),
                None => assert!(name.ends_with('?'), "{object}.{name} is gone: {value}"),
            }
        }
        true
    }

    fn unseen(&self) -> Vec<String> {
        let fields = self.pinned.iter().flat_map(|(object, fields)| {
            fields.iter().map(move |(name, _)| (object.clone(), name.replace('?', "")))
        });
        let unseen = fields.filter(|field| !self.seen.contains(field));
        unseen.map(|(object, name)| format!("{object}.{name}")).collect()
    }

    /// The fields and kinds of event that no code in the reference names.
    fn undocumented(&self) -> Vec<&str> {
        let pages = ["cli", "review", "schedules"]
            .map(|page| fs::read_to_string(repository().join(format!("docs/{page}.md"))).unwrap())
            .concat();
        let code = Regex::new("(?s)```.*?```|`.*?`").unwrap();
        let words: BTreeSet<&str> = code
            .find_iter(&pages)
            .flat_map(|found| found.as_str().split(|c: char| !c.is_alphanumeric() && c != '_'))
            .collect();
        let events =
            self.seen.iter().filter(|(object, name)| name == "event" && object != "log_line");
        let names = self.seen.iter().map(|(_, name)| name).chain(events.map(|(kind, _)| kind));
        names.map(String::as_str).filter(|name| !words.contains(name)).collect()
    }
}
