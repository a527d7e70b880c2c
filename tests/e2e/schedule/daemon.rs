//! `schedule run`, on local files.

use std::collections::HashSet;
use std::io::{Write, read_to_string};
use std::net::{Shutdown, TcpStream};

use serde_json::{Value, json};
use sortie_fleet::Fleet;
use sortie_tests::{Project, Running, Signal};

use super::receiver::{Receiver, TOKEN};
use super::{history, lines, local_plan, start_daemon, with_status};

const EVERY_SECOND: &str = "{every: 1s}";
const NOTIFY: &str = "secrets: {hook: {env: HOOK}}\n\
                      notify: {when: [failure, recovery, skipped], webhook: '{{ secrets.hook }}'}\n";

fn logging(project: &Project, word: &str) -> String {
    local_plan(EVERY_SECOND, &format!("echo {word} >>{}", project.path("log").display()))
}

/// Waits until the log gains this line.
fn wait_for_line(daemon: &mut Running, project: &Project, word: &str) {
    let known = lines(project, "log").len();
    daemon.wait_until(word, || lines(project, "log").iter().skip(known).any(|line| line == word));
}

fn request(daemon: &Running, path: &str) -> TcpStream {
    let log = daemon.stderr();
    let address =
        log.split("listening on http://").nth(1).unwrap().split(['\n', '"']).next().unwrap();
    let mut server = TcpStream::connect(address).unwrap();
    write!(server, "GET {path} HTTP/1.1\r\nHost: sortie\r\n\r\n").unwrap();
    server
}

fn get(daemon: &Running, path: &str) -> String {
    read_to_string(request(daemon, path)).unwrap()
}

#[test]
fn a_client_that_closes_its_sending_side_gets_its_answer() {
    let project = Project::new();
    let daemon = start_daemon(&project, &["--listen", "127.0.0.1:0"]);
    let server = request(&daemon, "/metrics");
    server.shutdown(Shutdown::Write).unwrap();
    let response = read_to_string(server).unwrap();
    assert!(response.contains("sortie_scheduled_plans 0"), "{response}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn plans_run_on_hosts_and_show_in_the_list_the_metrics_and_the_log() {
    let fleet = Fleet::start(2);
    let project = Project::new().fleet(&fleet).file(
        "plans/say \"hi\".yaml",
        r#"
        targets: all
        params: {word: {type: string}}
        schedule: {every: 1s, params: {word: hello}}
        steps: [{run: 'echo {{ params.word }} {{ run.scheduled_at }} >>"$FLEET_SHARED/$FLEET_HOST"'}]
        "#,
    );
    let mut daemon =
        start_daemon(&project, &["plans", "--listen", "127.0.0.1:0", "--log-format", "json"]);
    daemon.wait_for_output("run_finished");
    assert!(get(&daemon, "/healthz").starts_with("HTTP/1.1 200"));
    assert!(get(&daemon, "/other").starts_with("HTTP/1.1 404"));
    let metrics = get(&daemon, "/metrics");
    let sample = |name: &str, more: &str| {
        let start =
            format!(r#"sortie_{name}{{plan="plans/say \"hi\".yaml",dry_run="false"{more}}} "#);
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(&start)?.parse::<f64>().ok())
            .expect(&metrics)
    };
    assert_eq!(sample("last_run_hosts", ",outcome=\"ok\""), 2.0);
    assert!(sample("last_run_duration_seconds", "") > 0.0);
    assert!(
        (1e9..=sample("next_firing_timestamp_seconds", ""))
            .contains(&sample("last_success_timestamp_seconds", ""))
    );
    daemon.signal(Signal::TERM);
    let log = daemon.wait().success().stdout_is("").stderr;

    let log: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let finished = log.iter().find(|line| line["event"] == "run_finished").unwrap();
    assert_eq!(
        lines(&project, fleet.shared().join("host2"))[0],
        format!("hello {}", finished["scheduled_at"].as_str().unwrap())
    );
    assert_eq!(
        project.run(["show", finished["run"].as_str().unwrap(), "--json"]).json()["status"],
        "ok"
    );
    let last = &project.run(["schedule", "list", "--json"]).json()[0]["last"];
    assert_eq!((&last["status"], &last["counts"]), (&json!("ok"), &json!({"ok": 2})));
}

#[test]
#[ignore = "slow"]
fn edits_take_effect_and_a_broken_plan_keeps_its_last_good_version_across_a_restart() {
    let project = Project::new();
    project.write("a.yaml", logging(&project, "one"));
    let mut daemon = start_daemon(&project, &[]);
    wait_for_line(&mut daemon, &project, "one");
    project.write("a.yaml", logging(&project, "two"));
    wait_for_line(&mut daemon, &project, "two");

    project.write("a.yaml", logging(&project, "three").replace("localhost", "[unclosed"));
    daemon.wait_for_output("a.yaml: does not compile, so its last good version stays in force");
    wait_for_line(&mut daemon, &project, "two");
    daemon.kill();

    project.write("inventory.ini", "[web]\nweb1 ansible_connection=local\n");
    project.write("a.yaml", logging(&project, "four").replace("localhost", "wbe"));
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output("its last good version stays in force");
    daemon.wait_for_output("started for the firing");
    wait_for_line(&mut daemon, &project, "two");
    project.write("new/b.yml", logging(&project, "other"));
    wait_for_line(&mut daemon, &project, "other");
    std::fs::remove_file(project.path("a.yaml")).unwrap();
    daemon.wait_for_output("a.yaml: is no longer scheduled");
    assert!(lines(&project, "log").iter().all(|line| line != "three" && line != "four"));
}

#[test]
fn an_edit_to_an_included_plan_is_noticed() {
    let project = Project::new()
        .plan("targets: localhost\nschedule: {every: 1s}\nsteps: [{plan: parts/inner.yaml}]");
    let inner =
        |word| format!("steps: [{{run: 'echo {word} >>{}'}}]", project.path("log").display());
    project.write("parts/inner.yaml", inner("one"));
    let mut daemon = start_daemon(&project, &["plan.yaml"]);
    project.write("parts/inner.yaml", inner("two"));
    wait_for_line(&mut daemon, &project, "two");
}

#[test]
#[ignore = "slow"]
fn a_template_belongs_to_the_last_good_version() {
    let project = Project::new().file("motd.j2", "{{ 1 }}");
    let (out, step) = (project.path("out"), "template: {src: motd.j2, dest: OUT}");
    let step = step.replace("OUT", out.to_str().unwrap());
    let project =
        project.plan(&format!("targets: localhost\nschedule: {EVERY_SECOND}\nsteps: [{{{step}}}]"));
    let mut daemon = start_daemon(&project, &[]);
    project.write("motd.j2", "{{ 1 + 1 }}");
    daemon.wait_until("the edit", || lines(&project, &out) == ["2"]);
    project.write("motd.j2", "{{ 1 +");
    daemon.wait_for_output("its last good version stays in force");
    for _ in 0..2 {
        std::fs::remove_file(&out).unwrap();
        daemon.wait_until("a run", || lines(&project, &out) == ["2"]);
    }
}

#[test]
#[ignore = "slow"]
fn two_daemons_and_their_deaths_repeat_no_firing() {
    let fleet = Fleet::any(1);
    let project = Project::new().fleet(&fleet).plan(
        r#"
        targets: all
        schedule: {every: 1s, catch_up: last, overlap: queue}
        steps: [{run: 'echo {{ run.scheduled_at }} >>"$FLEET_SHARED/log"'}]
        "#,
    );
    let log = fleet.shared().join("log");
    for _ in 0..3 {
        let enough = lines(&project, &log).len() + 2;
        let (mut first, second) = (start_daemon(&project, &[]), start_daemon(&project, &[]));
        first.wait_until("more firings", || lines(&project, &log).len() >= enough);
        first.kill();
        second.kill();
    }
    let fired = lines(&project, &log);
    assert_eq!(fired.iter().collect::<HashSet<_>>().len(), fired.len(), "{fired:?}");
}

/// Its step lasts until there is a file `go`, or the project is gone.
fn held(schedule: &str, receiver: &Receiver) -> Project {
    let project = Project::new().env("HOOK", &receiver.url);
    let script = format!(
        "cd {}; echo x >>log; while [ -e plan.yaml ] && [ ! -e go ]; do sleep 0.1; done",
        project.path("").display()
    );
    project.plan(&(local_plan(schedule, &script) + NOTIFY))
}

#[test]
fn a_run_that_hangs_has_its_firings_skipped_and_holds_up_no_other_plan() {
    let receiver = Receiver::start(&[]);
    let project = held(EVERY_SECOND, &receiver);
    project.write("quick.yaml", local_plan(EVERY_SECOND, "true"));
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_file("log");
    daemon.wait_until("a notification", || receiver.body("skipped").is_some());
    daemon.wait_until("the other plan", || {
        project.run(["schedule", "list", "--json"]).json()[1]["last"]["status"] == "ok"
    });
    let run = with_status(&project, "running")[0]["run"].as_str().unwrap().to_owned();
    assert_eq!(with_status(&project, "skipped")[0]["reason"], format!("run {run} is still going"));
    assert_eq!(lines(&project, "log").len(), 1);
    assert!(!daemon.stderr().contains(TOKEN));
}

#[test]
fn a_run_started_by_hand_counts_as_an_overlap() {
    let receiver = Receiver::start(&[]);
    let project = held(EVERY_SECOND, &receiver);
    let mut by_hand = project.sortie(["run", "plan.yaml"]).spawn();
    by_hand.wait_for_file("log");
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output("is still going");
    assert_eq!(lines(&project, "log").len(), 1);
    project.write("go", "");
    by_hand.wait().success();
    daemon.wait_until("a scheduled run", || lines(&project, "log").len() >= 2);
}

#[test]
#[ignore = "slow"]
fn replace_kills_the_run_that_is_going() {
    let receiver = Receiver::start(&[]);
    let project = held("{every: 2s, overlap: replace}", &receiver);
    // A process for each skipped firing would slow the kill on a busy machine, and so cause more skips.
    project.write("plan.yaml", project.read("plan.yaml").replace(", skipped", ""));
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output("replaced by the firing of");
    daemon.wait_until("the next run", || {
        history(&project, &[]).iter().filter(|firing| firing["run"].is_string()).count() > 1
    });
    assert!(receiver.body("interrupted").is_some());
}

#[test]
#[ignore = "needs pgrep"]
fn a_run_whose_process_is_killed_is_told_of_and_blocks_only_while_its_step_runs() {
    let receiver = Receiver::start(&[]);
    let project = held(EVERY_SECOND, &receiver);
    project.write("plan.yaml", project.read("plan.yaml").replace(", skipped", ""));
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_file("log");
    let child =
        project.command("pgrep").args(["-P", &daemon.id().to_string()]).run().success().stdout;
    project.command("kill").args(["-9", child.trim()]).run().success();
    daemon.wait_for_output("its commands still run");
    assert_eq!(lines(&project, "log").len(), 1);
    project.write("go", "");
    daemon.wait_until("the next run", || {
        lines(&project, "log").len() >= 2 && receiver.body("interrupted").is_some()
    });
    assert!(
        with_status(&project, "interrupted")[0]["reason"].as_str().unwrap().contains("SIGKILL")
    );
}

#[test]
fn firings_missed_while_no_daemon_ran_are_recorded_and_told() {
    let receiver = Receiver::start(&[]);
    let project = Project::new()
        .env("HOOK", &receiver.url)
        .plan(&(local_plan(EVERY_SECOND, "true") + NOTIFY));
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output("ok (1 ok)");
    daemon.kill();
    let stopped = jiff::Timestamp::now().as_second();
    sortie_tests::wait_until("three ticks", || jiff::Timestamp::now().as_second() >= stopped + 3);
    let mut daemon = start_daemon(&project, &[]);
    let is_told = |body: &Value| {
        body["text"].as_str().unwrap().contains("was skipped: no scheduler was there")
    };
    daemon.wait_until("a notification", || receiver.bodies().iter().any(is_told));
    assert!(
        with_status(&project, "missed").iter().any(|missed| missed["count"].as_u64() >= Some(2))
    );
}

#[test]
fn a_firing_that_fails_before_any_step_is_recorded_and_told() {
    let receiver = Receiver::start(&[]);
    let project = Project::new()
        .env("HOOK", &receiver.url)
        .file("hosts", "#!/bin/sh\necho the CMDB is down >&2\nexit 1\n")
        .plan(
            "
            inventory: hosts
            targets: web
            schedule: {every: 1s}
            secrets: {hook: {env: HOOK}, password: {file: password}}
            notify: {webhook: '{{ secrets.hook }}'}
            steps: [{run: 'true'}]
            ",
        );
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output("invalid (");
    let body = receiver.body("invalid").unwrap();
    assert_eq!((&body["when"], &body["run"]), (&json!(["failure"]), &Value::Null));
    assert!(body["reason"].as_str().unwrap().contains("the CMDB is down"), "{body}");
    assert!(!with_status(&project, "invalid").is_empty());

    project.write("password", "hunter2");
    project.write(
        "plan.yaml",
        project.read("plan.yaml").replace("inventory: hosts\ntargets: web", "targets: localhost"),
    );
    daemon.wait_until("the recovery", || receiver.body("ok").is_some());
    assert_eq!(receiver.body("ok").unwrap()["when"][0], "recovery");
}

#[test]
fn a_scheduled_dry_run_tells_of_drift_and_changes_nothing() {
    let (fleet, receiver) = (Fleet::any(1), Receiver::start(&[]));
    let wanted = fleet.shared().join("wanted");
    let project = Project::new().fleet(&fleet).env("HOOK", &receiver.url).plan(&format!(
        "targets: all\nschedule: {{every: 1s, dry_run: true}}\n{NOTIFY}steps: [{{run: touch {0}, creates: {0}}}]",
        wanted.display()
    ));
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output(": drift (");
    assert_eq!(receiver.body("drift").unwrap()["when"], json!(["failure", "change"]));
    assert!(!wanted.exists());
    project.write(&wanted, "");
    daemon.wait_until("the recovery", || receiver.body("ok").is_some());
}

#[test]
fn an_approve_step_waits_for_the_command() {
    let project = Project::new()
        .plan("targets: localhost\nschedule: {every: 1s}\nsteps: [{approve: Go on?}]");
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_for_output("waits for `sortie approve");
    let run = with_status(&project, "running")[0]["run"].as_str().unwrap().to_owned();
    daemon.wait_until("the answer", || project.run(["approve", &run]).status.success());
    daemon.wait_for_output(&format!("run {run}: ok"));
}

#[test]
fn journald_gets_priorities_and_no_escape_sequence() {
    let step = r#"{assert: {that: 'false', message: "\e]0;title\a\n<0>forged"}}"#;
    let project = Project::new()
        .plan(&format!("targets: localhost\nschedule: {EVERY_SECOND}\nsteps: [{step}]"));
    let as_service = r#"JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@""#;
    let mut daemon =
        project.sortie(["schedule", "run"]).under(["sh", "-c", as_service, "sh"]).spawn();
    daemon.wait_for_output("<3>plan.yaml: run ");
    let log = daemon.kill().stderr_has("forged").lacks("\x1b").stderr;
    assert!(
        log.lines().all(|line| ["<3>", "<4>", "<6>"].iter().any(|level| line.starts_with(level))),
        "{log}"
    );
}

#[test]
fn more_plans_may_fire_at_once_than_the_soft_limit_on_open_files() {
    let project = Project::new();
    for number in 0..12 {
        project.write(
            format!("{number}.yaml"),
            "targets: localhost\nschedule: {every: 5s}\nsteps: [{approve: Go on?}]",
        );
    }
    let mut daemon = project.sortie(["schedule", "run"]).under(["prlimit", "--nofile=24:"]).spawn();
    let running = || {
        let list = project.run(["schedule", "list", "--json", "--history", "1000"]).stdout;
        list.matches(r#""status": "running""#).count()
    };
    daemon.wait_until("every plan's run", || running() == 12);
    daemon.kill().lacks("Too many open files");
}

#[test]
fn what_cannot_work_unattended_is_refused() {
    let project = Project::new();
    for (arguments, complaint) in [
        ("nowhere", "cannot read nowhere"),
        ("--ask-pass", "neither ask for a password"),
        ("-i -", "inventory from stdin"),
        ("--listen 9464", "an address and a port"),
        ("--ref main", "--git"),
        ("--git . --ref a:b", "is not a ref's name"),
        ("--git . ../plans", "not a path within the repository"),
    ] {
        project
            .sortie(["schedule", "run"])
            .args(arguments.split(' '))
            .run()
            .code(2)
            .stderr_has(complaint);
    }
}
