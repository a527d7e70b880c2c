//! Several daemons on one database, each in a checkout of its own.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde_json::Value;
use sortie_fleet::{Postgres, wait_until};
use sortie_tests::{Project, Running, Signal};

use super::super::faults::setting;
use super::{Team, commit};

fn start<'a>(project: &'a Project, flags: &[&str]) -> Running<'a> {
    let daemon = project.sortie(["schedule", "run", "-F"]).arg(project.home().join(".ssh/config"));
    let mut daemon = daemon.args(flags).spawn();
    daemon.wait_for_output("started; plans with a schedule");
    daemon
}

/// `SORTIE_FIRINGS=1000` asks for more runs.
#[test]
#[ignore = "needs PostgreSQL"]
fn three_daemons_fire_each_time_once_under_random_kills() {
    let (wanted, mut random) =
        (setting("SORTIE_FIRINGS", 20), fastrand::Rng::with_seed(setting("SORTIE_FAULT_SEED", 1)));
    let entries: Vec<_> = (0..4)
        .map(|entry| format!("{{every: 1s, overlap: queue, params: {{entry: {entry}}}}}"))
        .collect();
    let plan = format!(
        "targets: all\nparams: {{entry: {{type: int}}}}\nschedule: [{}]\nsteps:\n  - run: sleep 0.2\n  - run: note {{{{ run.id }}}} {{{{ params.entry }}}} {{{{ run.scheduled_at }}}}",
        entries.join(", ")
    );
    let team = Team::new(1, &plan);
    let url = Postgres::url("bob", team.server.pooler(), &team.database);
    let third = Project::new()
        .fleet(&team.stage.fleet)
        .env("SORTIE_JOURNAL", url)
        .env("SORTIE_LEASE_SECONDS", "2");
    ["plan.yaml", "sortie.toml"]
        .into_iter()
        .for_each(|file| third.write(file, team.bob.read(file)));
    // The journal keeps only the last firings of a plan.
    team.bob.run(["runs"]).success();
    team.sql(
        "CREATE TABLE pruned (LIKE sortie.firings); GRANT ALL ON pruned TO team;
         CREATE RULE keep AS ON DELETE TO sortie.firings DO ALSO INSERT INTO public.pruned SELECT OLD.*",
    );
    let projects = [team.alice(), &team.bob, &third];
    let mut daemons = projects.map(|project| start(project, &[]));
    let (mut kills, mut worked) = (0, BTreeSet::new());
    while (team.stage.log().len() as u64) < wanted || worked.len() < 3 {
        std::thread::sleep(Duration::from_millis(random.u64(1000..4000)));
        worked.extend(
            (0..3).filter(|&index| daemons[index].stderr().contains("started for the firing")),
        );
        let index = random.usize(..3);
        daemons[index].signal(Signal::KILL);
        daemons[index] = start(projects[index], &[]);
        kills += 1;
    }
    let last = team.sql("SELECT max(due) FROM sortie.firings");
    let firings = format!(
        "FROM (TABLE sortie.firings UNION ALL TABLE pruned) AS firings WHERE due <= {last}"
    );
    let open = format!("SELECT count(*) {firings} AND status IN ('waiting', 'queued', 'running')");
    wait_until("the end of the runs", || team.sql(&open) == "0");
    daemons.iter_mut().for_each(|daemon| daemon.signal(Signal::TERM));

    let (log, mut fired) = (team.stage.log(), HashSet::new());
    assert!(
        log.iter().all(|line| fired.insert(line.splitn(3, ' ').last())),
        "a firing ran twice: {log:#?}"
    );
    let records: Vec<Value> = team
        .sql(&format!("SELECT record {firings}"))
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    for record in &records {
        let ran = record["run"]
            .as_str()
            .map_or(0, |run| log.iter().filter(|line| line.contains(run)).count());
        assert!(
            matches!(
                (record["status"].as_str(), ran),
                (Some("ok"), 1) | (Some("skipped" | "missed"), 0)
            ),
            "{record}"
        );
    }
    let unrecorded = "SELECT (max(due) - min(due - 1000 * ((record::json ->> 'count')::int - 1))) / 1000 + 1 - sum((record::json ->> 'count')::int)";
    assert_eq!(team.sql(&format!("{unrecorded} {firings} GROUP BY series")), "0\n0\n0\n0");
    let resumed = team.sql("SELECT count(*) FROM sortie.runs WHERE start_event > 1");
    println!(
        "{} firings, {} runs of which {resumed} were resumed, through {kills} kills",
        records.len(),
        log.len()
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dead_daemons_run_is_finished_by_another_from_the_commit_that_it_began_with() {
    let team = Team::new(
        1,
        "targets: all\nschedule: {every: 1s}\nsteps: [{run: note held; await go}, {script: tool.sh, barrier: true}]",
    );
    let source = team.alice();
    source.write("tool.sh", "#!/bin/sh\nnote old\n");
    commit(source);
    let repository = source.path("").display().to_string();
    let flags = ["--git", &repository, "--poll", "1s"];
    let mut first = start(source, &flags);
    team.stage.wait_for_note(&mut first, "host1 held");
    source.write("tool.sh", "#!/bin/sh\nnote new\n");
    // The second daemon's fetch of the branch does not bring the run's commit.
    let rewrite =
        "git branch old && git -c user.name=a -c user.email=a@example.com commit -qa --amend -m b";
    source.command("sh").args(["-c", rewrite]).run().success();
    let mut second = start(&team.bob, &flags);
    std::fs::rename(source.path(".git"), source.path("away")).unwrap();
    first.kill();
    std::fs::remove_dir_all(source.state()).unwrap();
    second.wait_for_output("can't be checked out: git fetch failed");
    std::fs::rename(source.path("away"), source.path(".git")).unwrap();
    second.wait_for_output("resumed");
    team.stage.give("go");
    team.stage.wait_for_note(&mut second, "host1 new");
    assert!(
        team.stage.notes("host1").starts_with("held, old, held, new"),
        "{:?}",
        team.stage.log()
    );
    let list = |path: &str| source.run(["schedule", "list", "--git", &repository, path]).success();
    list("./plan.yaml").stdout_has("every 1s").stdout_matches("last +.*ok");
    list("plan").stderr_has("No plan there");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn max_runs_queues_a_firing_until_a_daemon_has_room_and_an_outage_loses_no_run() {
    let team = Team::new(
        1,
        "
        targets: all
        params: {name: {}}
        schedule: [{every: 1s, params: {name: a}}, {every: 1s, params: {name: b}}]
        steps: [{run: 'note {{ params.name }}; await go'}, {run: note end, barrier: true}]
    ",
    );
    let mut first = start(team.alice(), &["--max-runs", "1"]);
    first.wait_for_output("waits for room under `--max-runs`");
    first.wait_for_output("another firing already waits");
    team.stage.wait_for_note(&mut first, "host1 a");
    assert_eq!(team.stage.notes("host1"), "a");
    team.bob.run(["schedule", "run", "-H", "other"]).code(2).stderr_has("schedule::other_hosts");
    let mut second = start(&team.bob, &["--max-runs", "1"]);
    team.stage.wait_for_note(&mut second, "host1 b");

    team.server.crash();
    for daemon in [&mut first, &mut second] {
        daemon.wait_for_output("nothing new starts until it is back");
    }
    team.stage.give("go");
    team.server.recover();
    for daemon in [&mut first, &mut second] {
        daemon.wait_for_output(": ok (1 ok)");
    }
    assert!(
        team.runs(&["--all"]).iter().all(|run| run["status"] == "ok" || run["status"] == "running")
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_that_was_taken_for_dead_registers_again_or_gives_way() {
    let team = Team::new(1, "targets: all\nschedule: {cron: '@yearly'}\nsteps: [{print: a}]");
    let live = "SELECT count(*) FROM sortie.daemons JOIN sortie.leases ON lease = name AND expires_at > now()";
    let until_live = |count: &str| wait_until("the daemons' leases", || team.sql(live) == count);
    let mut frozen = start(team.alice(), &[]);
    frozen.signal(Signal::STOP);
    until_live("0");
    let peer = start(&team.bob, &[]);
    frozen.signal(Signal::CONT);
    until_live("2");

    peer.kill();
    frozen.signal(Signal::STOP);
    until_live("0");
    let _other = start(&team.bob, &["-H", "other"]);
    frozen.signal(Signal::CONT);
    frozen.wait().code(2).stderr_has("schedule::other_hosts");
}

#[test]
#[ignore = "needs git"]
fn a_daemon_on_git_does_not_keep_a_teams_runs_in_its_own_journal() {
    let project =
        Project::new().plan("targets: localhost\nschedule: {every: 1s}\nsteps: [{print: a}]");
    project.write("sortie.toml", "project = \"fleet\"\njournal = \"postgres://db.example/ops\"\n");
    commit(&project);
    let daemon = project.sortie(["schedule", "run", "--git"]).arg(project.path(""));
    daemon.current_dir(project.home()).spawn().wait_for_output("start the daemon with `--journal`");
}

#[test]
fn a_kubernetes_export_has_no_volume_and_no_password() {
    let project =
        Project::new().plan("targets: localhost\nschedule: {cron: '@daily'}\nsteps: [{print: a}]");
    let export = project.sortie(["schedule", "export", "--format", "kubernetes"]);
    let export =
        export.env("SORTIE_JOURNAL", "postgres://cron:s3cret@db.example/ops").run().success();
    let export = export
        .stdout_has("\"--journal=postgres://cron@db.example/ops\"")
        .lacks("s3cret")
        .lacks("olume");
    let job: Value = serde_yaml::from_str(&export.stdout).unwrap();
    assert_eq!(job["kind"], "CronJob");

    project.write("sortie.toml", "journal = \"./journal\"\n");
    let export = project.run(["schedule", "export", "--format", "kubernetes"]).success();
    export.stdout_has("\"--journal=local\"").stdout_has("olume");
}
