//! The commands and their flags, and what a person sees.

mod account;
mod ambiguity;
mod check;
mod debug_log;
mod display;
mod drift;
mod empty_values;
mod everyday;
mod exec;
mod filters;
mod history;
mod hosts;
mod json;
mod questions;
mod settings;
mod setup;
mod signals;
mod surroundings;
mod terminal;
mod usage;

use regex::Regex;
use sortie_tests::{Finished, Project};

/// A script that says that it has started, and then waits for the file `go`.
const WAIT_FOR_GO: &str = "touch started; until [ -e go ]; do sleep 0.05; done";

/// A project whose inventory is `web01` and so on, all of them this machine.
fn local_project(hosts: usize) -> Project {
    let inventory = format!("[web]\nweb[01:{hosts:02}] ansible_connection=local\n");
    Project::new().file("inventory.ini", &inventory)
}

/// The same, with a plan whose steps run in the project's folder.
fn local_plan(hosts: usize, steps: &str) -> Project {
    let project = local_project(hosts);
    let (folder, steps) = (project.path(""), sortie_tests::unindent(steps));
    project.plan(&format!("targets: web\ncwd: {}\n{steps}", folder.display()))
}

fn newest_run(project: &Project) -> String {
    project.run(["runs", "--json"]).success().json()[0]["id"].as_str().unwrap().to_owned()
}

/// Both streams, without what differs from one run to the next.
fn transcript(project: &Project, outcome: &Finished) -> String {
    let text = format!("--- stdout\n{}--- stderr\n{}", outcome.stdout, outcome.stderr);
    let mut text = text.replace(&project.path("").display().to_string(), "[project]");
    for (pattern, mask) in [
        (r"\b[0-9a-f]{12}\b", "[run]"),
        (r"(?m)(  |· )(\d+m )?[\d.]+m?s$", "$1[time]"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d by \S+", "[date] by [user]"),
        // These lines appear only when the machine is slow.
        (r"(?m)^… \d+ of .*\n", ""),
    ] {
        text = Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned();
    }
    text
}
