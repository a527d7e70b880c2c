//! Renders one project with sortie and with the real Ansible.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sortie_tests::{Project, repository};

use super::{PASSWORD, ansible, run};

const TEMPLATES: &str = "[names, statements, header, child, lookups, expressions, locked]";

fn files_in(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files
        .map(|it| {
            (
                it.path().strip_prefix(folder).unwrap().to_owned(),
                fs::read_to_string(it.path()).unwrap(),
            )
        })
        .collect()
}

fn vault(project: &Project, arguments: &[&str]) -> String {
    ansible(project, "ansible-vault").args(arguments).run().success().stdout
}

fn shop() -> Project {
    let project =
        Project::new().env("GREETING", "hello").env("ANSIBLE_VAULT_IDENTITY_LIST", "prod@prod.txt");
    for (path, text) in files_in(&repository().join("tests/fixtures/ansible")) {
        project.write(path, text);
    }
    project.write("password.txt", format!("{PASSWORD}\n"));
    project.write("prod.txt", "another-horse\n");
    for (path, text, id) in [
        ("group_vars/web/vault.yml", "db_password: \"s3cr'et-{{ rank }}\"\n", "default"),
        ("roles/app/templates/locked.j2", "key of {{ inventory_hostname }}\n", "prod"),
        ("roles/app/files/key.pem", "private bytes\r\n", "default"),
    ] {
        project.write(path, text);
        vault(&project, &["encrypt", "--encrypt-vault-id", id, path]);
    }
    let token = vault(
        &project,
        &["encrypt_string", "--encrypt-vault-id", "prod", "--name", "api_token", "token-{{ 1 }}"],
    );
    project.write("host_vars/web1.example.com.yml", token + "\n");
    project
}

fn render_with_ansible(project: &Project) -> BTreeMap<PathBuf, String> {
    let out = project.path("by-ansible");
    fs::create_dir(&out).unwrap();
    let dest = format!("{}/{{{{ inventory_hostname }}}}", out.display());
    project.write(
        "playbook.yml",
        "[{hosts: all, gather_facts: false, vars: {release: new}, roles: [app]}]",
    );
    project.write("roles/app/tasks/main.yml", format!(r#"
- {{template: {{src: "{{{{ name }}}}.j2", dest: "{dest}.{{{{ name }}}}"}}, loop: {TEMPLATES}, loop_control: {{loop_var: name}}}}
- {{template: {{src: site.j2, dest: "{dest}.site-{{{{ item.name }}}}"}}, loop: "{{{{ sites }}}}"}}
- copy: {{src: key.pem, dest: "{dest}.key"}}
"#));
    let playbook = ansible(project, "ansible-playbook").args([
        "playbook.yml",
        "-e",
        "ansible_python_interpreter=python3",
    ]);
    playbook.env("ANSIBLE_PIPELINING", "true").run().success();
    files_in(&out)
}

fn render_with_sortie(project: &Project, folder: &str) -> BTreeMap<PathBuf, String> {
    let out = project.path(folder);
    let dest = format!("{}/{{{{ host.name }}}}", out.display());
    project.write("plan.yaml", format!(r#"
targets: all
defaults: roles/app/defaults/main.yml
vars: {{release: new}}
steps:
  - template: {{src: "roles/app/templates/{{{{ name }}}}.j2", dest: "{dest}.{{{{ name }}}}", dialect: ansible}}
    foreach: {TEMPLATES}
    as: name
  - template: {{src: roles/app/templates/site.j2, dest: "{dest}.site-{{{{ item.name }}}}", dialect: ansible}}
    foreach: host.vars.sites
  - copy: {{src: roles/app/files/key.pem, dest: "{dest}.key"}}
"#));
    run(project).success();
    files_in(&out)
}

#[track_caller]
fn assert_same(ours: &BTreeMap<PathBuf, String>, theirs: &BTreeMap<PathBuf, String>) {
    assert!(ours.keys().eq(theirs.keys()), "{:?} and {:?}", ours.keys(), theirs.keys());
    for ((path, ours), theirs) in ours.iter().zip(theirs.values()) {
        let lines: Vec<_> =
            ours.lines().zip(theirs.lines()).filter(|(ours, theirs)| ours != theirs).collect();
        assert!(ours == theirs, "{}: ours and theirs differ in {lines:#?}", path.display());
    }
}

#[test]
#[ignore = "needs Ansible"]
fn each_host_gets_the_bytes_that_ansible_gives_it() {
    let project = shop();
    let theirs = render_with_ansible(&project);
    assert_eq!(theirs.len(), 30);
    assert!(
        theirs[Path::new("web1.example.com.names")]
            .contains("app:s3cr'et-1@db1/shop token-{{ 1 }}")
    );
    assert_same(&render_with_sortie(&project, "by-sortie"), &theirs);

    // A file that is only looked up keeps its line endings, as it does in Ansible.
    for (path, text) in files_in(&project.path("")) {
        if !path.to_string_lossy().starts_with("by-")
            && path.extension().is_some_and(|it| it != "pub")
        {
            project.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        }
    }
    assert_same(&render_with_sortie(&project, "by-sortie-from-windows"), &theirs);
}
