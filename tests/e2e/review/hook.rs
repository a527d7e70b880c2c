//! `.pre-commit-hooks.yaml`, under the real pre-commit.

use std::{env, fs};

use sortie_fleet::require;
use sortie_tests::{Project, binary, repository};

use super::{commit, edit, git, offline};

#[test]
#[ignore = "needs git"]
fn the_hook_stops_a_commit_that_breaks_a_plan_by_way_of_its_inventory() {
    let hooks = Project::new();
    hooks.write(
        ".pre-commit-hooks.yaml",
        fs::read(repository().join(".pre-commit-hooks.yaml")).unwrap(),
    );
    commit(&hooks);
    let revision = git(&hooks, &["rev-parse", "HEAD"]).stdout;
    let config = format!(
        "repos: [{{repo: '{}', rev: '{}', hooks: [{{id: sortie-check}}, {{id: sortie-test}}]}}]",
        hooks.path("").display(),
        revision.trim()
    );
    let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
    let project = offline("{targets: web, steps: [{run: 'echo {{ host.vars.rack }}'}]}")
        .file(".pre-commit-config.yaml", &config)
        .file(
            "plan.test.yaml",
            "{plan: plan.yaml, cases: [{name: a, expect: {hosts: {web1: ok}}}]}",
        )
        .env("PATH", path);
    git(&project, &["init", "--quiet"]);
    project.command(require("pre-commit", "pre-commit")).arg("install").run().success();
    commit(&project);

    let commit_all = || {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        project.command("git").args(identity).args(["commit", "--all", "--message=Break it"]).run()
    };
    edit(&project, "plan.yaml", "web", "web2");
    commit_all().code(1).stderr_has("web1 took no part");
    edit(&project, "plan.yaml", "web2", "web");
    edit(&project, "inventory.ini", "web3 rack=r2", "web3");
    commit_all().code(1).stderr_has("`rack` is not set on 1 of 3 hosts");
}
