//! Ansible Vault: where its password comes from, and what happens without it.

use sortie_tests::Project;

use super::{PASSWORD, TELLTALE, encrypted, inline, project, run};

const PLAN: &str = r#"
    targets: all
    steps:
      - template: {content: "{{ db_password | default('none') }}", dest: "{{ host.name }}.out", dialect: ansible}
      - run: cat {{ host.name }}.out; echo {{ host.vars.db_password | b64encode }}
    "#;

fn locked() -> Project {
    project(PLAN)
        .file("group_vars/all.yml", "db_password: changeme")
        .file("group_vars/web.yml", &encrypted("vars"))
}

fn unlocked(project: Project) -> Project {
    project.file("pw", PASSWORD).env("ANSIBLE_VAULT_PASSWORD_FILE", "pw")
}

#[track_caller]
fn assert_nothing_is_kept(project: &Project) {
    for entry in walkdir::WalkDir::new(project.state())
        .into_iter()
        .map(Result::unwrap)
        .filter(|it| it.file_type().is_file())
    {
        let text = String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned();
        assert!(
            !text.contains(TELLTALE) && !text.contains(PASSWORD),
            "{} holds a secret",
            entry.path().display()
        );
    }
}

#[test]
fn the_password_comes_from_each_place_that_ansible_has() {
    let program = format!("#!/bin/sh\n[ \"$*\" = \"$WANTED\" ] && echo {PASSWORD}\n");
    for (file, variable, flags) in [
        (None, None, &["--vault-password-file", "pw"][..]),
        (None, None, &["--vault-password-file", "pw.sh"]),
        (None, None, &["--vault-id", "dev@wrong", "--vault-id", "prod@pw"]),
        (None, Some(("WANTED", "--vault-id prod")), &["--vault-id", "prod@keyring-client.sh"]),
        (None, Some(("ANSIBLE_VAULT_PASSWORD_FILE", "pw.sh")), &[]),
        (None, Some(("ANSIBLE_VAULT_IDENTITY_LIST", "a@wrong, b@pw")), &[]),
        (Some(("ansible.cfg", "[defaults]\nvault_password_file = ./pw")), None, &[]),
        (Some(("ansible.cfg", "[defaults]\nvault_identity_list = a@absent,b@pw")), None, &[]),
        (Some(("sortie.toml", "vault_password_file = 'pw'")), None, &[]),
        (Some(("sortie.toml", "vault_id = ['prod@pw']")), None, &[]),
    ] {
        let project = locked().file("pw", &format!("{PASSWORD}\r\n")).file("wrong", "wrong");
        let project = project.file("pw.sh", &program).file("keyring-client.sh", &program);
        let project =
            file.into_iter().fold(project, |project, (path, text)| project.file(path, text));
        let project =
            variable.into_iter().fold(project, |project, (name, text)| project.env(name, text));
        project.sortie(["run", "plan.yaml"]).args(flags).run().success();
        assert_eq!([project.read("web1.out"), project.read("db1.out")], ["pass-xyzzy", "changeme"]);
    }
}

#[test]
#[ignore = "needs script"]
fn the_password_can_be_typed() {
    let project = locked();
    project.run(["run", "plan.yaml", "--ask-vault-pass"]).code(2).stderr_has("needs a terminal");
    let mut running =
        project.sortie(["run", "plan.yaml", "--vault-id", "prod@prompt"]).terminal(100, 30).spawn();
    running.wait_for_output("Vault password (prod): ");
    running.type_text(&format!("{PASSWORD}\n"));
    running.wait().success().lacks(PASSWORD);
    assert_eq!(project.read("web1.out"), "pass-xyzzy");
    assert_nothing_is_kept(&project);
}

#[test]
fn what_was_decrypted_is_neither_shown_nor_stored() {
    let project =
        unlocked(locked()).file("host_vars/db1.yml", &inline("db_password", &encrypted("text")));
    for command in [
        "run plan.yaml --dry-run -v",
        "run plan.yaml -v --events -",
        "show -v",
        "report",
        "plan plan.yaml --out saved.plan",
        "hosts --json",
        "hosts --explain db_password",
    ] {
        project.run(command.split(' ')).success().lacks(TELLTALE).lacks("cGFzcy14eXp6eQ");
    }
    assert_eq!(project.read("db1.out"), "text-xyzzy {{ host.name }}");
    assert!(!project.read("saved.plan").contains(TELLTALE));
    assert_nothing_is_kept(&project);
}

#[test]
fn without_the_password_nothing_that_a_locked_file_could_override_is_deployed() {
    let project = locked().file("ansible.cfg", "[defaults]\nvault_password_file = pw.sh");
    run(&project).code(2).stderr_has("group_vars/web.yml").stderr_has("pw.sh does not exist");
    assert!(!project.exists("web1.out") && !project.exists("db1.out"));
    project.run(["run", "plan.yaml", "--only", "db"]).success();
    project
        .run(["exec", "web", "--", "true"])
        .success()
        .stderr_has("any connection variable in it is ignored");

    project.write("pw.sh", "#!/bin/sh\ntouch ran\n");
    project.run(["check"]).success();
    project
        .run(["plan", "plan.yaml", "--only", "web"])
        .success()
        .stdout_has("run time")
        .lacks("changeme");
    assert!(!project.exists("ran"));
}

#[test]
fn a_variable_that_overrides_a_locked_file_needs_no_password() {
    let project = locked().file("host_vars/web1.yml", "db_password: own");
    run(&project).success();
    assert_eq!(project.read("web1.out"), "own");
}

#[test]
fn a_wrong_password_and_a_damaged_vault_are_refused_with_the_files_name() {
    let send = |action| {
        format!(
            "targets: web1\nsteps: [{{run: touch ran}}, {{{action}: {{src: secret.txt, dest: out}}}}]"
        )
    };
    for (plan, path, vault) in [
        (PLAN.to_owned(), "group_vars/all.yml", encrypted("vars")),
        (PLAN.to_owned(), "group_vars/all.yml", inline("db_password", &encrypted("text"))),
        (PLAN.to_owned(), "inventory.ini", encrypted("inventory")),
        (send("copy"), "secret.txt", encrypted("text")),
        (send("template"), "secret.txt", encrypted("text")),
    ] {
        let project = unlocked(project(&plan)).file(path, &vault).file("pw", "wrong");
        run(&project).code(2).stderr_has("password is wrong").stderr_has(path);
        project.write("pw", PASSWORD);
        project.write(path, vault.trim_end().rsplit_once('\n').unwrap().0);
        run(&project).code(2).stderr_has("damaged").stderr_has(path);
        assert!(!project.exists("ran"));
    }
    locked()
        .run(["run", "plan.yaml", "--vault-password-file", "absent"])
        .code(2)
        .stderr_has("absent does not exist");
}

#[test]
fn encrypted_files_are_sent_decrypted_and_get_no_diff() {
    let project = project(
        "
        targets: web1
        diff: true
        steps:
          - copy: {src: files/key, dest: copied}
          - copy: {src: files/, dest: folder}
          - copy: {src: files/key, dest: kept, decrypt: false}
          - template: {src: files/key, dest: rendered}
        ",
    );
    let project =
        unlocked(project).file("files/key", &encrypted("text")).file("files/plain", "plain");
    project.run(["plan", "plan.yaml"]).success().lacks(TELLTALE);
    project.run(["run", "plan.yaml", "-v"]).success().lacks(TELLTALE);
    let files =
        ["copied", "folder/key", "folder/plain", "rendered", "kept"].map(|path| project.read(path));
    assert_eq!(
        files,
        [
            "text-xyzzy {{ host.name }}",
            "text-xyzzy {{ host.name }}",
            "plain",
            "text-xyzzy web1",
            &encrypted("text")
        ]
    );
    project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change"]).success();
    assert_nothing_is_kept(&project);
}

#[test]
fn a_run_on_an_encrypted_inventory_resumes_with_the_recorded_flag() {
    let project =
        project("targets: all\nsteps: [{print: '{{ host.vars.token }}'}, {run: test -e go}]");
    let project = project.file("inventory.ini", &encrypted("inventory")).file("pw", PASSWORD);
    project.run(["check"]).success().stderr_has("inventory.ini is encrypted");
    project.run(["run", "plan.yaml", "--vault-password-file", "pw"]).code(1).lacks(TELLTALE);
    project.write("go", "");
    project.run(["resume"]).success();
    assert_nothing_is_kept(&project);
}

#[test]
fn no_way_of_reading_gets_past_a_locked_file() {
    for action in [
        "print: \"{{ 'absent' in host.vars }}\"",
        "print: '{{ host.vars }}'",
        "print: '{{ host.address }}'",
        "run: 'true', sudo: true",
        "template: {dest: out, dialect: ansible, content: '{{ ansible_admin_password | default(1) }}'}",
        "template: {dest: out, dialect: ansible, content: '{{ merged }}'}",
        "template: {dest: out, dialect: ansible, content: \"{{ 'absent' in hostvars.web1 }}\"}",
        "template: {dest: out, dialect: ansible, content: '{{ hostvars.web1 | length }}'}",
        "template: {dest: out, dialect: ansible, content: \"{{ hostvars | json_query('*.db_password') }}\"}",
    ] {
        let project = locked()
            .env("ANSIBLE_HASH_BEHAVIOUR", "merge")
            .plan(&format!("targets: web1\nvars: {{merged: {{a: 1}}}}\nsteps: [{{{action}}}]"));
        let result = run(&project).stderr_has("may be set in ./group_vars/web.yml");
        assert!(!result.status.success(), "{action}");
    }
}

#[test]
fn what_an_encrypted_template_renders_to_is_masked() {
    let project = project(
        r#"
        targets: web1
        steps:
          - template: {content: "{{ lookup('template', 'secret.j2') }}", dest: looked-up, dialect: ansible}
          - run: cat looked-up
        "#,
    );
    let project = unlocked(project)
        .file("secret.j2", &encrypted("text"))
        .file("group_vars/all.yml", "host: {name: a}");
    project.run(["plan", "plan.yaml"]).success().lacks(TELLTALE);
    project.run(["run", "plan.yaml", "-v"]).success().lacks(TELLTALE);
    let plan = project
        .read("plan.yaml")
        .replace(r#"content: "{{ lookup('template', 'secret.j2') }}""#, "src: secret.j2");
    project.write("plan.yaml", plan);
    project.run(["run", "plan.yaml", "-v"]).success().lacks(TELLTALE);
    assert_eq!(project.read("looked-up"), "text-xyzzy a");
    assert_nothing_is_kept(&project);
}

#[test]
fn values_are_masked_whatever_their_name_or_spelling() {
    let project = project(
        r#"
        targets: web1
        steps:
          - template: {content: "{{ db_connection }} {{ pin }}", dest: a, dialect: ansible}
          - template: {content: "{% for c in db_connection %}{{ c }}.{% endfor %}", dest: b, dialect: ansible}
        "#,
    );
    let project = unlocked(project).file("group_vars/all.yml", &encrypted("other_vars"));
    project.run(["plan", "plan.yaml"]).success().stdout_has("*** ***").lacks("x.y.z");
}

#[test]
fn sudo_true_is_refused_before_the_run_even_after_a_step_that_names_its_user() {
    let plan = "targets: web1\nsteps: [{run: 'true', sudo: root}, {run: 'true', sudo: true}]";
    run(&locked().plan(plan)).code(2).stderr_has("`ansible_become_user` may be set in");
}
