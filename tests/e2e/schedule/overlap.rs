//! Firings beside runs and daemons that their own daemon does not control.

use sortie_tests::Project;

use super::{lines, start_daemon, with_status};

#[test]
fn a_firing_does_not_start_while_a_killed_runs_command_still_runs() {
    for (overlap, news) in [("skip", "skipped (run "), ("queue", "waits, since run ")] {
        let project = Project::new();
        let folder = project.path("").display().to_string();
        let project = project.plan(&format!(
            "
            targets: localhost
            cwd: {folder}
            schedule: {{every: 1s, overlap: {overlap}}}
            steps:
              - run: echo in >>log; until [ -e go ]; do sleep 0.05; done; echo out >>log
            "
        ));
        let mut by_hand = project.sortie(["run", "plan.yaml"]).spawn();
        by_hand.wait_for_file("log");
        by_hand.kill();

        let mut daemon = start_daemon(&project, &[]);
        daemon.wait_for_output(news);
        daemon.wait_for_output("its commands still run on localhost");
        assert_eq!(lines(&project, "log"), ["in"]);
        project.write("go", "");
        daemon.wait_until("a run", || !with_status(&project, "ok").is_empty());
        assert_eq!(lines(&project, "log")[..4], ["in", "out", "in", "out"]);
    }
}

#[test]
fn daemons_share_a_plans_firings_only_if_they_have_the_same_hosts() {
    let plan = "targets: all\nschedule: {cron: '@yearly'}\nsteps: [{ping: true}]";
    let project = Project::new()
        .file("plans/a.yaml", plan)
        .file("others/b.yaml", plan)
        .file("staging.ini", "web1 ansible_connection=local")
        .file("production.ini", "web2 ansible_connection=local");
    let staging = start_daemon(&project, &["plans", "-i", "staging.ini"]);
    project
        .run(["schedule", "run", "plans/a.yaml", "-i", "production.ini"])
        .code(2)
        .stderr_has("schedule::other_hosts");
    start_daemon(&project, &["plans", "-i", "./staging.ini"]).kill();
    start_daemon(&project, &["others", "-i", "production.ini"]).kill();
    staging.kill();
    start_daemon(&project, &["plans", "-i", "production.ini"]).kill();
}

#[test]
fn a_daemons_folder_counts_only_where_it_decides_the_inventory() {
    let plan = "targets: all\nschedule: {cron: '@yearly'}\nsteps: [{ping: true}]";
    let project = Project::new()
        .file("bare/a.yaml", plan)
        .file("own/a.yaml", &format!("inventory: ../inventory.ini\n{plan}"))
        .file("set/plans/a.yaml", plan)
        .file("set/sortie.toml", "inventory = ['../inventory.ini']")
        .file("inventory.ini", "web1 ansible_connection=local")
        .file("elsewhere/inventory.ini", "web2 ansible_connection=local");
    let _first = start_daemon(&project, &["bare", "own", "set/plans"]);
    let elsewhere = |path| project.sortie(["schedule", "run", path]).current_dir("elsewhere");
    elsewhere("../bare").run().code(2).stderr_has("schedule::other_hosts");
    for path in ["../own", "../set/plans"] {
        let mut second = elsewhere(path).spawn();
        second.wait_for_output("started; plans with a schedule");
        second.kill();
    }
}
