//! `plans/puppet/`, and selecting by Facter's facts and Puppet's classes, against real Puppet.

mod site;

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use site::{AGENTS, REUSED_PID, Site};
use sortie_tests::Finished;

const APPLIED: &str = "Notice: Applied catalog in";

fn hosts_of(outcome: Finished) -> Vec<String> {
    outcome.success().json()["hosts"].as_object().unwrap().keys().cloned().collect()
}

fn agent_step<'a>(result: &'a Value, host: &str) -> &'a Value {
    &result["hosts"][host]["steps"]["puppet/agent"]
}

#[test]
#[ignore = "needs Puppet"]
fn classes_and_facts_select_agents() {
    let site = Site::take();
    let select = |targets: &str| {
        hosts_of(site.plan("status", &[&format!("targets={targets}"), "--json"]).run())
    };
    assert_eq!(select("class=/dev_server/"), ["dev1", "dev2"]);
    assert_eq!(select("facts.facter.customer=rip"), ["dev1", "web1"]);
    // The server's modules bring these two facts.
    let from_modules = "facts.facter.initial=w and facts.facter.datacenter=north";
    assert_eq!(select(&format!("*2 and class=base and {from_modules}")), ["web2"]);

    // A Puppet that can't say is not one without the class.
    site.host("dev1").sh("echo 'classfile = $nonsense' >>/etc/puppet/puppet.conf");
    site.plan("runonce", &["targets=dev1 and not class=/dev_server/", "--no-splay"])
        .run()
        .code(1)
        .stderr_has("could not gather facts");
}

#[test]
#[ignore = "needs Puppet"]
fn a_plain_user_gets_the_facts_but_is_told_that_classes_need_root() {
    let site = Site::take();
    let exec = |selector| site.project.run(["exec", selector, "--json", "--", "true"]);
    let selector = "*1 and facts.facter.customer=rip and facts.facter.initial=w \
        and facts.facter.datacenter=north and facts.facter.os.family=Debian";
    assert_eq!(hosts_of(exec(selector)), ["web1"]);

    exec("web1 and class=base").code(1).stderr_has("Puppet classes").stderr_has("--sudo");
    assert!(!site.host("web1").exists("/home/ops/.puppet"));
    let as_root =
        site.project.run(["exec", "*1 and class=/dev_/", "--sudo", "--json", "--", "true"]);
    assert_eq!(hosts_of(as_root), ["dev1"]);
}

#[test]
#[ignore = "needs Puppet"]
fn status_and_count_tell_a_run_from_a_stale_lock() {
    let site = Site::take();
    let mut by_hand = site.start_by_hand("dev1");
    site.disable_by_hand("dev2", r#"a "new" disk"#);
    fs::write(site.lock_file("dev2"), "4000000").unwrap();
    fs::write(site.lock_file("web1"), REUSED_PID).unwrap();
    let summary = "/var/cache/puppet/public/last_run_summary.yaml";
    site.host("web1")
        .sh(&format!(r#"sed -i "s/last_run: .*/last_run: $(($(date +%s) - 7000000))/" {summary}"#));
    site.host("web2")
        .sh(&format!("rm {summary}; touch /var/cache/puppet/state/agent_disabled.lock"));

    site.plan("status", &[]).run().success().stdout_matches(
        r#"(?x)^
        HOST \ + STATE    \ + ACTIVITY \ + SECONDS\ SINCE\ RUN \ + REASON           \n
        dev1 \ + enabled  \ + running  \ + \d{1,4}             \ + -                \n
        dev2 \ + disabled \ + idle     \ + \d{1,4}             \ + a\ "new"\ disk   \n
        web1 \ + enabled  \ + idle     \ + 7000\d{3}           \ + -                \n
        web2 \ + disabled \ + idle     \ + -                                        \n$"#,
    );

    site.host("web2").crash();
    let count = site.plan("count", &["--json"]).run().code(1).json();
    assert_eq!(
        count["finally"]["totals"]["value"],
        json!({"total": 4, "enabled": 2, "disabled": 1, "running": 1, "idle": 2, "unknown": 1})
    );
    site.release("dev1");
    assert_eq!(by_hand.wait().unwrap().code(), Some(2));
}

#[test]
#[ignore = "needs Puppet"]
fn a_disabled_agent_keeps_its_reason_and_refuses_to_run_until_enabled() {
    let site = Site::take();
    let reason = r#"--it's $(touch /etc/done) "ü""#;
    site.disable_by_hand("dev1", "first");
    site.plan("disable", &["targets=dev*", &format!("reason={reason}")])
        .run()
        .success()
        .stdout_is("dev1: already disabled: first\ndev2: disabled\n");
    assert!(!site.host("dev2").exists("/etc/done"));

    // Puppet exits 1 here too, as it does for a run in progress.
    site.plan("runonce", &["targets=dev2", "--no-splay"])
        .run()
        .code(1)
        .stdout_has(&format!("administratively disabled (Reason: '{reason}')"))
        .lacks("retry in");

    site.plan("enable", &["targets=dev2", "--dry-run", "--fail-on-change"]).run().code(3);
    site.plan("enable", &["targets=*2"])
        .run()
        .success()
        .stdout_is(&format!("dev2: enabled; was disabled: {reason}\nweb2: already enabled\n"));
    assert!(!site.host("dev2").exists("/srv/odd place/agent_disabled_lockfile"));
}

#[test]
#[ignore = "needs Puppet"]
fn runonce_is_splayed_unless_told_otherwise_and_can_change_nothing() {
    let site = Site::take();
    let splayed = ["targets=web1", "noop=true", "splay=52w"];
    let mut waiting = site.plan("runonce", &splayed).spawn();
    waiting.wait_for_output("splay");
    waiting.kill();
    assert_eq!(site.runs("web1"), 0);

    site.plan("runonce", &splayed).arg("--no-splay").run().success().stdout_has("(noop)");
    assert_eq!(site.runs("web1"), 1);
    assert!(!site.host("web1").exists("/etc/done"));
}

#[test]
#[ignore = "needs Puppet"]
fn a_blocked_run_is_retried_quietly_and_then_shown() {
    let site = Site::take();
    let mut by_hand = site.start_by_hand("web1");
    let mut by_default = site.plan("runonce", &["targets=web1", "--no-splay"]).spawn();
    by_default.wait_for_output("retry in 30s, 9 attempts left");
    by_default.kill();

    site.plan("runonce", &["targets=web1", "--no-splay", "attempts=2", "delay=1ms"])
        .run()
        .code(1)
        .stderr_has("1 attempt left")
        .stderr_has("already in progress");

    let args = "args=[--skip_tags, 'a,b', --evaltrace]";
    let options = ["targets=web1", "--no-splay", "attempts=100", "delay=1s", args];
    let mut retrying = site.plan("runonce", &options).spawn();
    retrying.wait_for_output("98 attempts left");
    assert_eq!(site.runs("web1"), 1);
    site.release("web1");
    assert_eq!(by_hand.wait().unwrap().code(), Some(2));
    retrying
        .wait()
        .success()
        .stderr_has("\n↻ puppet › Run Puppet on web1: exit code 1; retry in 1s, 99 attempts left\n")
        .lacks("already in progress")
        .stdout_has("Exec[work]: Starting to evaluate")
        .stdout_has(APPLIED);
    assert_eq!(site.runs("web1"), 2);
}

#[test]
#[ignore = "needs Puppet"]
fn exit_0_and_2_succeed_and_summary_tells_what_the_runs_did() {
    let site = Site::take();
    site.host("dev1").write("/etc/done", "");
    site.host("web1").write("/etc/broken", "");
    site.host("web2").sh("rm /var/cache/puppet/public/last_run_summary.yaml");
    let result = site.plan("runonce", &["targets=not web2", "--no-splay", "--json"]).run();
    let result = result.code(1).json();
    for (host, code, status) in [("dev1", 0, "ok"), ("dev2", 2, "ok"), ("web1", 4, "failed")] {
        let step = agent_step(&result, host);
        assert_eq!(result["hosts"][host]["status"], status, "{step}");
        assert_eq!((&step["exit_code"], &step["attempts"]), (&json!(code), &json!(1)), "{step}");
        assert_eq!(step["changed"], code == 2, "{step}");
    }

    site.plan("summary", &[]).run().success().stdout_matches(
        r"(?x)^
        HOST \ + RESULT \ + RESOURCES \ + OUT\ OF\ SYNC \ + FAILED \ + EVENTS \ + CHANGES \ + CATALOG.* \n
        dev1 \ + ok \ + 8 \ + 0 \ + 0 \ + 0 \ + 0 (\ + \d+\.\d\d){2} \ + \d+ \n
        dev2 \ + ok \ + 8 \ + 1 \ + 0 \ + 1 \ + 1 (\ + \d+\.\d\d){2} \ + \d+ \n
        web1 \ + failed \ + 8 \ + 1 \ + 1 \ + 1 \ + 0 (\ + \d+\.\d\d){2} \ + \d+ \n
        web2 (\ + -){9} \n$",
    );
    let result = site.plan("summary", &["targets=web*", "--json"]).run().success().json();
    let broken = &result["hosts"]["web1"]["outputs"];
    assert_eq!(broken["resources"]["failed"], 1);
    assert_eq!(broken["events"], json!({"failure": 1, "success": 0, "total": 1}));
    assert_eq!(broken["changes"], json!({"total": 0}));
    assert!(broken["time"]["total"].as_f64().unwrap() > 0.0, "{broken}");
    assert!(broken["age_s"].is_u64(), "{broken}");
    assert_eq!(result["hosts"]["web2"]["outputs"].get("resources"), Some(&Value::Null));
}

#[test]
#[ignore = "needs Puppet"]
fn a_run_that_gets_no_catalog_is_not_retried_and_has_no_resources() {
    let site = Site::take();
    let args = ["targets=web1", "--no-splay", "args=--serverport,1"];
    site.plan("runonce", &args)
        .run()
        .code(1)
        .stdout_has("Could not retrieve catalog")
        .stderr_has("exited with code 1")
        .lacks("retry in");
    let result = site.plan("summary", &["targets=web1", "--json"]).run().success().json();
    assert_eq!(result["hosts"]["web1"]["outputs"]["resources"]["total"], 0);
    assert_eq!(result["hosts"]["web1"]["outputs"]["result"], "no catalog");
}

#[test]
#[ignore = "needs Puppet"]
fn the_content_of_a_file_is_shown_only_on_request() {
    let site = Site::take();
    site.host("web1").write("/etc/facter/facts.d/password.txt", "has_password=yes\n");
    let run = |args: &[&str]| {
        site.host("web1").write("/etc/password", "old");
        site.plan("runonce", &["targets=web1", "--no-splay"]).args(args).run().success()
    };
    run(&[]).stdout_has("File[/etc/password]").lacks("hunter2");
    run(&["args=--show_diff"]).stdout_has("+hunter2");
}

/// Watches the agents' locks, and keeps each different set of agents that held theirs at once.
struct Sampler {
    seen: Arc<Mutex<Vec<Vec<&'static str>>>>,
    stop: Arc<AtomicBool>,
}

impl Sampler {
    fn start(site: &Site) -> Sampler {
        let locks = AGENTS.map(|name| (name, site.lock_file(name)));
        let sample = move || {
            let held = |lock| fs::read_to_string(lock).is_ok_and(|pid| pid != REUSED_PID);
            locks.iter().filter(|(_, lock)| held(lock)).map(|(name, _)| *name).collect::<Vec<_>>()
        };
        let sampler = Sampler { seen: Arc::default(), stop: Arc::default() };
        let (seen, stop) = (sampler.seen.clone(), sampler.stop.clone());
        thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                let (first, second) = (sample(), sample());
                // Files are read one by one, so only a set that is seen twice is known to be real.
                if first == second && seen.lock().unwrap().last() != Some(&first) {
                    seen.lock().unwrap().push(first);
                }
                thread::sleep(Duration::from_millis(10));
            }
        });
        sampler
    }

    fn seen(&self) -> Vec<Vec<&'static str>> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "needs Puppet"]
fn runall_counts_a_run_that_it_did_not_start() {
    let site = Site::take();
    AGENTS.iter().for_each(|name| site.hold(name));
    let mut by_hand = site.start_by_hand("web2");
    fs::write(site.lock_file("web1"), REUSED_PID).unwrap();
    let sampler = Sampler::start(&site);
    let mut runall = site.plan("runall", &["targets=all", "concurrency=2", "--json"]).spawn();
    let mut wait_for_pair = |pair: [&str; 2]| {
        let is_applying = || sampler.seen().last().is_some_and(|now| *now == pair);
        runall.wait_until(&format!("{pair:?} to be applying"), is_applying);
        // An agent that was started too early may not have got as far as its lock.
        for other in AGENTS.iter().filter(|name| !pair.contains(name)) {
            assert_eq!(site.host(other).sh("pgrep -ax puppet || true"), "", "on {other}");
        }
    };

    wait_for_pair(["dev1", "web2"]);
    site.release("dev1");
    wait_for_pair(["dev2", "web2"]);
    // The slot that the outside run used becomes ours.
    site.release("web2");
    assert_eq!(by_hand.wait().unwrap().code(), Some(2));
    wait_for_pair(["dev2", "web1"]);
    site.release("dev2");
    site.release("web1");

    let result = runall.wait().success().json();
    let seen = sampler.seen();
    assert_eq!(seen.iter().map(Vec::len).max(), Some(2), "{seen:?}");
    assert_eq!(AGENTS.map(|name| site.runs(name)), [1, 1, 1, 2]);
    assert_eq!(AGENTS.map(|name| agent_step(&result, name)["exit_code"].clone()), [2, 2, 2, 0]);
}

#[test]
#[ignore = "needs Puppet"]
fn runall_skips_disabled_agents_and_goes_on_after_a_failure() {
    let site = Site::take();
    // Disabled, but still in a run, which takes the only slot.
    let mut by_hand = site.start_by_hand("dev1");
    site.disable_by_hand("dev1", "migration");
    site.host("dev2").write("/etc/broken", "");
    let mut runall = site.plan("runall", &["targets=all", "concurrency=1"]).spawn();
    runall.wait_for_output("busy");
    site.disable_by_hand("web1", "late");
    assert_eq!(AGENTS.map(|name| site.runs(name)), [1, 0, 0, 0]);
    site.release("dev1");
    by_hand.wait().unwrap();

    runall
        .wait()
        .code(1)
        .stdout_has("dev1: skipped, disabled: migration\n")
        .stdout_has("web1: skipped, disabled while it waited\n")
        .stdout_matches(r"dev2:\n(  .*\n)*  Error: .*Exec\[work\]")
        .stdout_matches(&format!(r"web2:\n(  .*\n)*  {APPLIED}"))
        .stderr_has("Run Puppet failed on dev2")
        .lacks("retry in");
    assert_eq!(AGENTS.map(|name| site.runs(name)), [1, 1, 0, 1]);
    assert!(site.host("web2").exists("/etc/done"));
}
