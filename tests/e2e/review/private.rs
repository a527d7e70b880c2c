//! `plan` and `--against` show no private file.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use sortie_tests::Project;

use super::{commit, edit, offline};

fn project() -> Project {
    let project = offline(
        "
        targets: db
        steps:
          - copy: {src: env, dest: /etc/env, mode: 0600}
          - template: {src: env.j2, dest: /etc/other, mode: 0640}
          - copy: {content: hidden one, dest: /etc/inline, mode: 0600}
          - copy: {src: tree, dest: /etc/tree}
          - template: {src: key.j2, dest: /etc/key}
          - template: {src: closed.j2, dest: /etc/closed}
        ",
    );
    write_files(&project, "one");
    commit(&project);
    write_files(&project, "two");
    edit(&project, "plan.yaml", "hidden one", "hidden two");
    project
}

fn write_files(project: &Project, version: &str) {
    for name in ["env", "env.j2", "tree/closed", "closed.j2"] {
        project.write(name, format!("hidden {version}\n"));
    }
    for name in ["tree/key", "key.j2"] {
        project.write(name, format!("-----BEGIN PRIVATE KEY-----\nhidden {version}\n"));
    }
    for name in ["tree/closed", "closed.j2"] {
        fs::set_permissions(project.path(name), Permissions::from_mode(0o600)).unwrap();
    }
    project.write("tree/page", format!("shown {version}\n"));
}

#[test]
#[ignore = "needs git"]
fn only_the_number_of_lines_is_told() {
    let project = project();
    for format in ["text", "markdown", "json"] {
        let plan = ["plan", "plan.yaml", "--format", format];
        project.run(plan).success().lacks("hidden");
        let outcome = project.sortie(plan).args(["--against", "HEAD"]).run().success();
        let outcome = outcome.lacks("hidden").stdout_has("+shown two");
        assert_eq!(outcome.stdout.matches("1 line added, 1 removed").count(), 7, "{outcome}");
    }
}

#[test]
#[ignore = "needs git"]
fn diff_true_shows_them() {
    let project = project();
    edit(&project, "plan.yaml", "targets: db", "targets: db\ndiff: true");
    project.run(["plan", "plan.yaml"]).success().stdout_has("hidden two");
    let outcome = project.run(["plan", "plan.yaml", "--against", "HEAD"]).success();
    assert_eq!(outcome.stdout.matches("hidden two").count(), 7, "{outcome}");
}
