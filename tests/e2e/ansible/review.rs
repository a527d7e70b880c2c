//! Saved plans and `--against` cover what reaches a template indirectly.

use sortie_tests::Project;

use super::{PASSWORD, TELLTALE, encrypted, project};
use crate::review::commit;

const FILES: [(&str, &str); 6] = [
    (
        "a.j2",
        "{% include 'part.j2' %} {{ lookup('file', 'key.pub') }} {{ port }} {{ ansible_managed }} {{ db_password }}{{ query('fileglob', '*.crt') | join }}",
    ),
    ("part.j2", "old"),
    ("key.pub", "old"),
    ("defaults.yml", "port: old"),
    ("ansible.cfg", "[defaults]\nansible_managed = old\nvault_password_file = pw"),
    ("pw", PASSWORD),
];

fn site() -> Project {
    let plan = "targets: web\ndefaults: defaults.yml\nsteps: [{template: {src: a.j2, dest: out, dialect: ansible}}]";
    FILES
        .iter()
        .fold(project(plan), |project, (path, text)| project.file(path, text))
        .file("group_vars/all.yml", &encrypted("vars"))
}

#[test]
fn a_saved_plan_refuses_to_run_once_any_of_them_has_changed() {
    let project = site();
    project.run(["plan", "plan.yaml", "--out", "saved.plan"]).success();
    for (path, text) in &FILES[1..5] {
        project.write(path, text.replace("old", "new"));
        project.run(["run", "saved.plan"]).code(2).stderr_has(if *path == "ansible.cfg" {
            "ansible_managed"
        } else {
            path
        });
        project.write(path, text);
    }
    project.write("new.crt", "");
    project.run(["run", "saved.plan"]).code(2).stderr_has("new.crt was added");
    std::fs::remove_file(project.path("new.crt")).unwrap();
    project.write("group_vars/all.yml", encrypted("other_vars"));
    project.run(["run", "saved.plan"]).code(2).stderr_has("the encrypted variables of");
    project.write("group_vars/all.yml", encrypted("vars"));
    project.run(["run", "saved.plan"]).success();
    assert_eq!(project.read("out"), "old old old old pass-xyzzy");
}

#[test]
fn a_plan_that_was_saved_without_the_password_runs_with_it() {
    let project = site();
    std::fs::rename(project.path("pw"), project.path("elsewhere")).unwrap();
    project.run(["plan", "plan.yaml", "--out", "saved.plan"]).success();
    project
        .run(["run", "saved.plan"])
        .code(2)
        .stderr_has("no password")
        .lacks("since the plan was saved");
    project.run(["run", "saved.plan", "--vault-password-file", "elsewhere"]).success();
}

#[test]
#[ignore = "needs git"]
fn against_shows_a_change_in_any_of_them() {
    for prefix in ["", "{{ ansible_distribution }}"] {
        let project = site().file("a.j2", &format!("{prefix}{}", FILES[0].1));
        commit(&project);
        let against = || {
            project
                .run(["plan", "plan.yaml", "--against", "HEAD", "--json"])
                .success()
                .lacks(TELLTALE)
        };
        assert_eq!(against().json()["changes"], serde_json::json!([]));
        for (path, text) in &FILES[1..4] {
            project.write(path, text.replace("old", "new"));
            let is_reached = prefix.is_empty() || *path != "key.pub";
            against().stdout_has(if is_reached { "new" } else { "those are not compared" });
            project.write(path, text);
        }
        project.write("group_vars/all.yml", encrypted("other_vars"));
        against().stdout_has("the encrypted variables");
    }
}
