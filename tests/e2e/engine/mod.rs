//! What plans do on real hosts, judged by what the hosts saw.

mod commands;
mod decisions;
mod departures;
mod edits;
mod faults;
mod fingerprints;
mod handlers;
mod includes;
mod journal;
mod limits;
mod locks;
mod look_ahead;
mod moves;
mod once;
mod order;
mod overlap;
mod pipelines;
mod random_edits;
mod recovery;
mod resume;
mod scoped_names;
mod skipping;
mod spools;
mod stopping;
mod storage;
mod successors;
mod superseded;
mod team;
mod values;
mod waiting;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;
use sortie_engine::Journal;
use sortie_fleet::{Fleet, wait_for, wait_until};
use sortie_tests::{Invocation, Project, Running};

/// Commands that plans use to show what they do, and to wait for the test.
const TOOLS: [(&str, &str); 5] = [
    // note WORD…: appends "HOST WORD…" to the log.
    ("note", r#"echo "$FLEET_HOST $*" >>"$FLEET_SHARED/log""#),
    // await NAME: waits until the test, or a `give`, makes NAME. It fails once the test has ended.
    (
        "await",
        r#"until [ -e "$FLEET_SHARED/$1" ]; do [ -d "$FLEET_SHARED" ] && sleep 0.05 || exit; done"#,
    ),
    ("give", r#": >"$FLEET_SHARED/$1""#),
    // await-recall: waits until the host is told to drop the steps that were sent ahead. The sign
    // of that is a file in the spool, where this step's output goes too.
    (
        "await-recall",
        r#"spool=$(dirname "$(readlink /proc/$$/fd/1)")
        until ls "$spool"/stop.* >/dev/null 2>&1; do [ -d "$FLEET_SHARED" ] && sleep 0.05 || exit; done"#,
    ),
    // note-survivors: notes each process in the shared file `pids` that is still alive.
    (
        "note-survivors",
        r#"for pid in $(cat "$FLEET_SHARED/pids" 2>/dev/null); do
            if grep -qs '^State:.[^Z]' /proc/$pid/status; then note survivor; fi
        done"#,
    ),
];

/// A fleet and a project whose plan has those commands on its `PATH`.
struct Stage {
    fleet: Fleet,
    project: Project,
}

impl Stage {
    /// The hosts may be local, as [`Fleet::any`] explains.
    fn new(hosts: usize, plan: &str) -> Self {
        Self::on(Fleet::any(hosts), plan)
    }

    /// For a test that names its hosts outside the default inventory, or takes a common lock.
    fn over_ssh(hosts: usize, plan: &str) -> Self {
        Self::on(Fleet::start(hosts), plan)
    }

    fn on(fleet: Fleet, plan: &str) -> Self {
        let project = Project::new().fleet(&fleet);
        for (name, body) in TOOLS {
            project.write(fleet.shared().join("bin").join(name), format!("#!/bin/sh\n{body}\n"));
        }
        let stage = Self { fleet, project };
        stage.clear_log();
        stage.set_plan(plan);
        stage
    }

    fn set_plan(&self, plan: &str) {
        let shared = self.fleet.shared().display();
        // Over SSH the server sets this variable, which also proves that a step reached its host.
        let name = if self.fleet.is_local() { ", FLEET_HOST: '{{ host.name }}'" } else { "" };
        let env = format!(
            "env: {{PATH: '{shared}/bin:/usr/bin:/bin:/usr/sbin:/sbin', FLEET_SHARED: '{shared}'{name}}}"
        );
        self.project.write("plan.yaml", format!("{}\n{env}\n", sortie_tests::unindent(plan)));
    }

    fn edit_plan(&self, from: &str, to: &str) {
        let plan = self.project.read("plan.yaml");
        assert!(plan.contains(from), "the plan has no `{from}`");
        self.project.write("plan.yaml", plan.replace(from, to));
    }

    /// Gives hosts variables, such as `rack=a`, in order.
    fn set_vars(&self, vars: &[&str]) {
        for (host, var) in self.fleet.hosts().iter().zip(vars) {
            self.project.write(format!("host_vars/{}.yaml", host.name()), var.replace('=', ": "));
        }
    }

    fn command(&self, flags: &[&str]) -> Invocation<'_> {
        self.project.sortie(["run", "plan.yaml", "--json"]).args(flags)
    }

    #[track_caller]
    fn run(&self, code: i32) -> Value {
        self.command(&[]).run().code(code).json()
    }

    fn spawn(&self) -> Running<'_> {
        self.command(&[]).spawn()
    }

    #[track_caller]
    fn resume(&self, code: i32) -> Value {
        self.project.run(["resume", "--json"]).code(code).json()
    }

    fn shared(&self, name: &str) -> PathBuf {
        self.fleet.shared().join(name)
    }

    fn give(&self, name: &str) {
        self.project.write(self.shared(name), "");
    }

    fn clear_log(&self) {
        self.project.write(self.shared("log"), "");
        std::fs::set_permissions(self.shared("log"), Permissions::from_mode(0o666)).unwrap();
    }

    fn log(&self) -> Vec<String> {
        self.project.read(self.shared("log")).lines().map(str::to_owned).collect()
    }

    /// What one host noted, in order.
    fn notes(&self, host: &str) -> String {
        let log = self.log();
        log.iter()
            .filter_map(|line| line.strip_prefix(host)?.strip_prefix(' '))
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[track_caller]
    fn wait_for_note(&self, running: &mut Running, line: &str) {
        running.wait_until(line, || self.log().iter().any(|noted| noted == line));
    }

    /// Returns the id of the run that asks it.
    #[track_caller]
    fn wait_for_question(&self, question: &str) -> String {
        wait_for(question, || {
            let journal = Journal::open(Some(&self.project.state())).ok()?;
            let id = journal.runs(1).ok()?.pop()?.id;
            let open = journal.questions(&id).ok()?;
            open.iter().any(|(_, asked)| asked == question).then_some(id)
        })
    }

    /// For a step that outlives its controller.
    #[track_caller]
    fn wait_alone_for_note(&self, line: &str) {
        wait_until(line, || self.log().iter().any(|noted| noted == line));
    }

    /// Lists the spools on `host1`. Its overlay also shows the spools of other tests' local hosts, and one of those may
    /// vanish while it is listed.
    fn spools(&self) -> String {
        let owners = "for spool in /var/tmp/sortie-*; do stat -c '%U %n' \"$spool\" || true; done";
        self.fleet.host("host1").sh(&format!("{owners} | sed -n 's/^ops //p'"))
    }

    /// The most hosts that were ever between `note in` and `note out`, among those that `counts` picks.
    fn peak(&self, counts: impl Fn(&str) -> bool) -> i32 {
        let log = self.log();
        let moves =
            log.iter().filter_map(|line| line.split_once(' ')).filter(|(host, _)| counts(host));
        let inside = moves.scan(0, |inside, (_, word)| {
            *inside += i32::from(word == "in") - i32::from(word == "out");
            Some(*inside)
        });
        inside.max().unwrap_or(0)
    }
}

/// Each host's status, in order.
fn statuses(report: &Value) -> String {
    let hosts = report["hosts"].as_object().unwrap().values();
    hosts.map(|host| host["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn step<'a>(report: &'a Value, host: &str, key: &str) -> &'a Value {
    let step = &report["hosts"][host]["steps"][key];
    assert!(step.is_object(), "{host} has no step `{key}` in {report:#}");
    step
}

#[track_caller]
fn assert_failure(step: &Value, words: &str) {
    assert!(
        step["failure"]["message"].as_str().is_some_and(|message| message.contains(words)),
        "no `{words}` in {step:#}"
    );
}
