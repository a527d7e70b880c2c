//! Schedules and notifications.

mod alerts;
mod daemon;
mod export;
mod git;
mod notify;
mod overlap;
pub mod receiver;
mod recovery;
mod times;

use serde_json::Value;
use sortie_tests::{Project, Running};

/// A plan for the controller with this `schedule`.
fn local_plan(schedule: &str, script: &str) -> String {
    format!("targets: localhost\nschedule: {schedule}\nsteps:\n  - run: {}\n", Value::from(script))
}

fn start_daemon<'a>(project: &'a Project, arguments: &[&str]) -> Running<'a> {
    let mut daemon = project.sortie(["schedule", "run"]).args(arguments).spawn();
    daemon.wait_for_output("started; plans with a schedule");
    daemon
}

fn lines(project: &Project, path: impl AsRef<std::path::Path>) -> Vec<String> {
    let text = std::fs::read_to_string(project.path(path)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// The first plan's firings, oldest first.
fn history(project: &Project, arguments: &[&str]) -> Vec<Value> {
    let list = project
        .sortie(["schedule", "list", "--json", "--history", "1000"])
        .args(arguments)
        .run()
        .success()
        .json();
    list[0]["history"].as_array().unwrap().iter().rev().cloned().collect()
}

fn with_status(project: &Project, status: &str) -> Vec<Value> {
    history(project, &[]).into_iter().filter(|firing| firing["status"] == status).collect()
}

/// A plan's next firings.
fn firings(project: &Project, from: &str, count: usize) -> Vec<String> {
    let list = project.run([
        "schedule",
        "list",
        "plan.yaml",
        "--json",
        "--from",
        from,
        "--count",
        &count.to_string(),
    ]);
    serde_json::from_value(list.success().json()[0]["next"].clone()).unwrap()
}
