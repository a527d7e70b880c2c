//! Ansible projects: their templates, variables, Vault and `ansible.cfg`.

mod facts;
mod includes;
mod review;
mod same_bytes;
mod settings;
mod variables;
mod vault;

use sortie_fleet::require;
use sortie_tests::{Finished, Invocation, Project, repository, unindent};

const PASSWORD: &str = "correct-horse";
/// Everything that is encrypted here holds this.
const TELLTALE: &str = "xyzzy";

/// Two hosts that are the controller itself. A plan for them writes into the project's folder.
fn project(plan: &str) -> Project {
    let hosts = "[web]\nweb1\n[db]\ndb1\n[all:vars]\nansible_connection=local\n";
    let project = Project::new().file("inventory.ini", hosts);
    let plan = format!("cwd: {}\n{}", project.path("").display(), unindent(plan));
    project.plan(&plan)
}

#[track_caller]
fn run(project: &Project) -> Finished {
    project.run(["run", "plan.yaml"])
}

fn ansible<'a>(project: &'a Project, program: &str) -> Invocation<'a> {
    project.command(require(program, "ansible from PyPI")).env("LC_ALL", "C.UTF-8")
}

/// A file that `ansible-vault` has encrypted with [`PASSWORD`].
fn encrypted(name: &str) -> String {
    std::fs::read_to_string(repository().join("tests/fixtures/vaults").join(name)).unwrap()
}

/// `name: !vault …`
fn inline(name: &str, vault: &str) -> String {
    vault.lines().fold(format!("{name}: !vault |\n"), |all, line| format!("{all}  {line}\n"))
}
