//! One suite for every state action and library plan, against the real programs and the real Ansible.

mod files;
mod library;
mod system;

use std::collections::BTreeMap;

use serde_json::Value;
use sortie_fleet::require;

use super::{Site, text};

/// The cases of a table share a host, and must not depend on each other.
struct Case {
    /// A step, as a flow map's keys.
    step: &'static str,
    /// Shell code that gives the step all its work to do, in any state.
    reset: &'static str,
    /// Shell code that succeeds once that work is done.
    holds: &'static str,
    /// Shell code that undoes a part of it, as someone might by hand.
    drift: &'static str,
    /// Ansible tasks that ask for the same, as flow maps.
    ansible: &'static str,
}

/// The message and the diff of each step that is a change, by the number of its case and then by its key.
type Changes = BTreeMap<usize, BTreeMap<String, (Value, Value)>>;

fn changes(results: &Value) -> Changes {
    let mut changes = Changes::new();
    for (key, result) in results.as_object().unwrap() {
        assert_ne!(result["preview"], "decided_at_run_time", "{key}: {result}");
        let number =
            key.strip_prefix('s').and_then(|rest| rest.split(['/', '-']).next()?.parse().ok());
        if let Some(number) =
            number.filter(|_| result["changed"] == true && !text(&result["message"]).is_empty())
        {
            let change = (result["message"].clone(), result["diff"].clone());
            changes.entry(number).or_default().insert(key.clone(), change);
        }
    }
    changes
}

struct Table<'a> {
    site: &'a Site,
    cases: &'a [Case],
}

impl Table<'_> {
    fn steps(&self) -> String {
        self.cases
            .iter()
            .enumerate()
            .map(|(n, case)| format!("- {{id: s{n}, {}}}\n", case.step))
            .collect()
    }

    fn each(&self, script: impl Fn(&Case) -> &str) {
        self.site.sh(&self
            .cases
            .iter()
            .map(|case| format!("(cd /srv; {})\n", script(case)))
            .collect::<String>());
    }

    #[track_caller]
    fn holding(&self) -> Vec<&'static str> {
        let test = |case: &Case| {
            format!(
                "if (cd /srv && {}) >/dev/null 2>&1; then echo yes; else echo no; fi\n",
                case.holds
            )
        };
        let answers = self.site.sh(&self.cases.iter().map(test).collect::<String>());
        self.cases
            .iter()
            .zip(answers.lines())
            .filter(|(_, answer)| *answer == "yes")
            .map(|(case, _)| case.step)
            .collect()
    }

    #[track_caller]
    fn assert_all_hold(&self, after: &str) {
        let holding = self.holding();
        let unmet: Vec<_> =
            self.cases.iter().map(|case| case.step).filter(|it| !holding.contains(it)).collect();
        assert_eq!(unmet, [""; 0], "after {after}");
    }

    #[track_caller]
    fn assert_settled(&self, after: &str) {
        self.assert_all_hold(after);
        let before = self.site.tree();
        assert_eq!(changes(&self.site.run(&self.steps())), Changes::new(), "after {after}");
        self.site.assert_untouched(&before, "a run with nothing to do");
    }

    /// Every case has work to do. The dry run foretells it and does none of it.
    #[track_caller]
    fn converge(&self, from: &str) {
        let foretold = changes(&self.site.dry_run(&self.steps()));
        assert_eq!(self.holding(), [""; 0], "after a dry run from {from}");
        let missed =
            self.cases.iter().enumerate().filter(|(number, _)| !foretold.contains_key(number));
        assert_eq!(missed.map(|(_, case)| case.step).collect::<Vec<_>>(), [""; 0], "from {from}");
        let done = changes(&self.site.run(&self.steps()));
        foretold.iter().for_each(|(number, changes)| {
            assert_eq!(Some(changes), done.get(number), "from {from}")
        });
        self.assert_settled(&format!("a run from {from}"));
    }

    /// Kills the controller as soon as it has begun the change. The resume must finish it, and run its handler once.
    fn kill_and_resume(&self, case: &Case) {
        let Site { project, fleet, .. } = self.site;
        let open = fleet.shared().join("open");
        self.site.plan(&format!(
            "- {{{}, on_change: [{{run: echo >>/run/handled}}]}}\n- run: until [ -e {} ]; do sleep 0.02; done",
            case.step,
            open.display()
        ));
        self.site.sh(&format!("rm -f /run/handled {}", open.display()));
        project.write("events", "");
        let mut running = project.sortie(["run", "plan.yaml", "--events", "events"]).spawn();
        running.wait_until(case.step, || project.read("events").contains("change_started"));
        running.kill();
        self.site.open_gate();
        project.run(["resume"]).success();
        assert_eq!(self.site.sh("wc -l </run/handled"), "1", "{}", case.step);
    }

    fn run_ansible(&self) {
        let tasks: Vec<_> = self.cases.iter().map(|case| case.ansible).collect();
        let playbook =
            format!("[{{hosts: all, gather_facts: false, tasks: [\n{}\n]}}]", tasks.join(",\n"));
        let Site { project, fleet, .. } = self.site;
        project.write("playbook.yml", playbook);
        let program = require("ansible-playbook", "ansible from PyPI");
        let options = format!(
            "-F {} -o ControlMaster=auto -o ControlPersist=5",
            fleet.ssh_config().display()
        );
        let variables = [
            ("LC_ALL", "C.UTF-8"),
            ("ANSIBLE_SSH_ARGS", &options),
            ("ANSIBLE_PIPELINING", "1"),
            ("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3"),
        ];
        let mut command = fleet.command(program);
        command.envs(variables).env("HOME", project.home()).current_dir(project.path(""));
        let output = command.args(["--become", "-i", "host1,", "playbook.yml"]).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    }
}

fn check(site: &Site, cases: &[Case]) {
    let table = Table { site, cases };
    table.each(|case| case.reset);
    table.converge("the start");
    table.each(|case| case.drift);
    table.converge("drift");
    table.each(|case| case.reset);
    cases.iter().for_each(|case| table.kill_and_resume(case));
    table.assert_settled("kills");
    table.each(|case| case.reset);
    table.run_ansible();
    table.assert_settled("Ansible");
    assert_eq!(site.litter(), "");
}

#[test]
fn every_action_that_changes_a_host_and_every_library_plan_has_a_case() {
    let project = sortie_tests::Project::new();
    let all = [files::CASES, system::CASES, library::TOOLS, library::DATABASES];
    let steps: Vec<_> = all.iter().copied().flatten().map(|case| case.step).collect();
    let listing = project.run(["library"]).success().stdout;
    let plans = listing
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|it| it.starts_with("std:"));
    // These leave no state on the host.
    let actions =
        sortie_actions::names().filter(|name| !["fetch", "stat", "find", "http"].contains(name));
    let wanted: Vec<_> = plans
        .map(|plan| format!("plan: {plan},"))
        .chain(actions.map(|it| format!("{it}:")))
        .collect();
    assert!(wanted.len() > 30);
    let missing = wanted.iter().filter(|start| !steps.iter().any(|step| step.starts_with(*start)));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
}
