//! Promises of the manual that cut across features, checked through the binary.

mod access;
mod blame;
mod consul;
mod flags;
mod garbage;
mod language;
mod openssh_10;
mod size_limits;

use sortie_tests::{Project, unindent};

/// For `prlimit`: 1 GiB of heap and stacks.
const MEMORY_CAP: &str = "--data=1073741824";

/// A project whose hosts `web1`, `web2` and `db1` are this machine, with a plan for `web` whose
/// steps run in the project's folder.
fn local_plan(rest: &str) -> Project {
    let inventory = "[web]\nweb[1:2]\n[db]\ndb1\n[all:vars]\nansible_connection=local\n";
    let project = Project::new().file("inventory.ini", inventory);
    let folder = project.path("");
    project.plan(&format!("targets: web\ncwd: {}\n{}", folder.display(), unindent(rest)))
}
