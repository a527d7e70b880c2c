//! The state actions, on hosts with their own files.

mod accounts;
mod archives;
mod checkouts;
mod copy;
mod durability;
mod edits;
mod ensure;
mod fetch;
mod file;
mod folders;
mod kernel;
mod line;
mod listings;
mod local;
mod mounts;
mod on_change;
pub mod package;
mod path_guard;
mod private;
mod proxy;
mod repositories;
mod requests;
mod results;
mod service;
mod sources;
mod systemd;
mod table;
mod transfers;
mod unset;
mod web_server;

use serde_json::Value;
use sortie_fleet::{Builder, Fleet, Host, Sh, Sudo};
use sortie_tests::{Finished, Project, Running, unindent};

/// Where a dry run, or a run with nothing to do, must leave everything as it was.
const WATCHED: &str =
    "/srv /home /etc/passwd /etc/shadow /etc/group /etc/rc?.d/*app /etc/runlevels";

/// One host with an empty `/srv`, and a project whose steps run there under sudo.
struct Site {
    fleet: Fleet,
    project: Project,
    /// More of the same.
    also_watched: &'static str,
}

impl Site {
    fn new() -> Self {
        Self::with(Fleet::builder())
    }

    fn with(builder: Builder) -> Self {
        let fleet =
            builder.own_files().sudo(Sudo::NoPassword).setup("rm -rf /srv; mkdir /srv").start();
        Self { project: Project::new().fleet(&fleet), fleet, also_watched: "" }
    }

    /// It has a network of its own, whose kernel parameters it may set. It serves /opt/www at 127.0.0.1:8080.
    fn isolated(builder: Builder) -> Self {
        let site = Self::with(builder.private_network());
        site.sh("mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,rw /proc/sys/net
            mkdir /opt/www; busybox httpd -p 127.0.0.1:8080 -h /opt/www");
        site
    }

    fn on_every_shell(test: impl Fn(&Self)) {
        for sh in Sh::ALL {
            println!("with {sh:?}");
            test(&Self::with(Fleet::builder().sh(sh)));
        }
    }

    fn host(&self) -> &Host {
        &self.fleet.hosts()[0]
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.host().sh(script)
    }

    /// As in `640 root:adm`.
    #[track_caller]
    fn stat(&self, path: &str) -> String {
        self.sh(&format!("stat -c '%a %U:%G' {path}"))
    }

    /// `steps` is a list, which other keys of the plan may follow.
    fn plan(&self, steps: &str) {
        self.project
            .write("plan.yaml", format!("targets: all\nsudo: true\nsteps:\n{}\n", unindent(steps)));
    }

    fn start(&self, steps: &str) -> Running<'_> {
        self.plan(steps);
        self.project.sortie(["run", "plan.yaml", "--json"]).spawn()
    }

    /// The host's results, by step.
    #[track_caller]
    fn results(&self, outcome: &Finished) -> Value {
        outcome.json()["hosts"][self.host().name()]["steps"].clone()
    }

    #[track_caller]
    fn run(&self, steps: &str) -> Value {
        self.results(&self.start(steps).wait().success())
    }

    #[track_caller]
    fn dry_run(&self, steps: &str) -> Value {
        self.plan(steps);
        let before = self.tree();
        let outcome = self.project.run(["run", "plan.yaml", "--json", "--dry-run"]).success();
        self.assert_untouched(&before, "a dry run");
        self.results(&outcome)
    }

    /// Checks that a dry run changes nothing and foretells the run, that each step of the run
    /// changes something, and that a second run changes nothing. Gives the first run's results.
    #[track_caller]
    fn converge(&self, steps: &str) -> Value {
        let foretold = self.dry_run(steps);
        let done = self.run(steps);
        for (step, result) in done.as_object().unwrap() {
            assert_eq!(result["changed"], true, "{step}: {result}");
            for key in ["changed", "message", "diff", "command"] {
                assert_eq!(
                    foretold[step][key], result[key],
                    "the {key} of {step}: {}",
                    foretold[step]
                );
            }
        }
        self.is_settled(steps);
        done
    }

    #[track_caller]
    fn is_settled(&self, steps: &str) {
        let before = self.tree();
        for (step, result) in self.run(steps).as_object().unwrap() {
            assert_eq!(
                (&result["status"], &result["changed"]),
                (&"ok".into(), &false.into()),
                "{step}: {result}"
            );
        }
        self.assert_untouched(&before, "a run with nothing to do");
    }

    /// Checks that each step, given as a flow map's keys, fails with that text and reports no change.
    #[track_caller]
    fn refuses(&self, cases: &[(&str, &str)]) {
        let steps = cases
            .iter()
            .enumerate()
            .map(|(n, (step, _))| format!("- {{id: s{n}, allow_failure: true, {step}}}\n"));
        let results = self.run(&steps.collect::<String>());
        for (n, (step, reason)) in cases.iter().enumerate() {
            let result = &results[format!("s{n}")];
            assert!(
                text(&result["failure"]["message"]).contains(reason),
                "{step}: expected {reason:?} in {result}"
            );
            assert_eq!(result["changed"], false, "{step}: {result}");
        }
        assert_eq!(self.litter(), "");
    }

    fn litter(&self) -> String {
        self.sh("find /srv /tmp /home -name '.sortie-stage-*' 2>/dev/null || :")
    }

    /// Any write to a file, or to its attributes, moves its change time.
    fn tree(&self) -> String {
        let more = self.also_watched;
        let format = r"-type d -printf '%p/ %m %U %G\n' -o -printf '%p %m %U %G %s %i %C@\n'";
        self.sh(&format!(
            "/run/fleet/bin/find {WATCHED} {more} {format} 2>/dev/null | tr -c '\\n -~' '?'"
        ))
    }

    #[track_caller]
    fn assert_untouched(&self, before: &str, by: &str) {
        let after = self.tree();
        let lines =
            |tree: &str| tree.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        let (before, after) = (lines(before), lines(&after));
        assert!(
            before.iter().any(|line| line.starts_with("/etc/passwd ")),
            "the tree was not listed"
        );
        assert!(
            before == after,
            "{by} touched {:#?}",
            before.symmetric_difference(&after).collect::<Vec<_>>()
        );
    }

    /// Puts a script before the host's own program of that name. It records its calls for [`Site::calls`].
    fn stand_in(&self, program: &str, body: &str) {
        let script = format!("#!/bin/sh\necho \"{program} $*\" >>/run/calls\n{body}\n");
        self.host().write(format!("/usr/local/bin/{program}"), script);
        self.sh("touch /run/calls; chmod 666 /run/calls");
    }

    /// Puts shell code before the `dd` that receives files, and not before any other.
    fn before_receiving(&self, code: &str) {
        self.stand_in(
            "dd",
            &format!("case $* in *status=none) {code} ;; esac; exec /usr/bin/dd \"$@\""),
        );
    }

    /// The calls of stand-ins since the last look.
    fn calls(&self) -> Vec<String> {
        self.sh("cat /run/calls; : >/run/calls").lines().map(str::to_owned).collect()
    }

    /// Shell code that makes the shared file `reached`, and waits for [`Site::open_gate`].
    fn gate(&self) -> String {
        let shared = self.fleet.shared().display();
        format!(": >{shared}/reached; until [ -e {shared}/open ]; do sleep 0.05; done")
    }

    #[track_caller]
    fn wait_at_gate(&self, running: &mut Running<'_>) {
        running.wait_for_file(self.fleet.shared().join("reached"));
    }

    fn open_gate(&self) {
        self.project.write(self.fleet.shared().join("open"), "");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Bytes that are not text, and in which a misplaced block would show.
fn noise(length: usize) -> Vec<u8> {
    let block: Vec<u8> =
        (0..65_537_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut bytes = block.repeat(length / block.len() + 1);
    bytes.truncate(length);
    bytes
}
