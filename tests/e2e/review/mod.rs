//! `sortie plan`, saved plans, `--against`, libraries and the pre-commit hook, with real git.

mod against;
mod formats;
mod hook;
mod libraries;
mod plan;
mod private;
mod saved;

use serde_json::Value;
use sortie_fleet::require;
use sortie_tests::{Finished, Project};

/// No test gives these hosts a server: nothing that uses them may connect.
const INVENTORY: &str = "
    [web]
    web1 rack=r1 port=80
    web2 rack=r1 port=80
    web3 rack=r2 port=8080
    [db]
    db1
    [lb]
    lb1
    [all:vars]
    ansible_host=127.0.0.1
    ansible_port=1
    ";

fn offline(plan: &str) -> Project {
    Project::new().file("inventory.ini", INVENTORY).plan(plan)
}

#[track_caller]
fn git(project: &Project, arguments: &[&str]) -> Finished {
    let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    project.command(require("git", "git")).args(identity).args(arguments).run().success()
}

/// Commits all that the project holds, making it a repository first.
#[track_caller]
pub(crate) fn commit(project: &Project) {
    git(project, &["init", "--quiet", "--initial-branch=main"]);
    git(project, &["add", "--all"]);
    git(project, &["commit", "--quiet", "--allow-empty", "--message=Change things"]);
}

#[track_caller]
fn edit(project: &Project, path: &str, from: &str, to: &str) {
    let text = project.read(path);
    assert!(text.contains(from), "{path} has no `{from}`");
    project.write(path, text.replacen(from, to, 1));
}

#[track_caller]
fn step<'a>(review: &'a Value, key: &str) -> &'a Value {
    let found = review["steps"].as_array().unwrap().iter().find(|step| step["key"] == key);
    found.unwrap_or_else(|| panic!("there is no step `{key}` in {review:#}"))
}
