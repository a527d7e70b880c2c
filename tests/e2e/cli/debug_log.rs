//! `SORTIE_LOG`.

use sortie_fleet::{Fleet, Key, KeyType, Sudo};
use sortie_tests::Project;

use super::{WAIT_FOR_GO, local_plan};

/// Checks that the log has lines with these texts, in this order, and that each names `host`.
#[track_caller]
fn assert_logged(log: &str, host: &str, texts: &[&str]) {
    let mut lines = log.lines().filter(|line| line.contains(&format!("host={host}")));
    for text in texts {
        assert!(lines.any(|line| line.contains(text)), "no {text:?} for {host} in order:\n{log}");
    }
}

#[test]
fn the_log_is_off_unless_a_level_is_set() {
    let project = local_plan(1, "steps:\n  - run: 'true'\n");
    let run = || project.sortie(["run", "plan.yaml", "--json"]);
    run().run().success().lacks("DEBUG");
    for off in ["", "off"] {
        run().env("SORTIE_LOG", off).run().success().lacks("DEBUG");
    }
    let logged = run().env("SORTIE_LOG", "debug").run().success().stderr_has("DEBUG");
    assert_eq!(logged.json()["status"], "ok");
    run().env("SORTIE_LOG", "loud").run().code(2).stdout_has("usage::log");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_refused_login_is_explained() {
    let banner = r"printf 'Keep out\033[2J\nDEBUG forged\n' >/etc/banner";
    let fleet = Fleet::builder()
        .own_files()
        .setup(banner)
        .password("right")
        .sshd_config("Banner /etc/banner")
        .start();
    let project = Project::new().fleet(&fleet).env("SORTIE_LOG", "debug");
    project.write("inventory.ini", "host1 ansible_password=wrong\n");
    project.write(fleet.authorized_keys(), "");
    let outcome = project.run(["ping", "all"]).code(1).lacks("\x1b").lacks("\nDEBUG forged");
    let story = [
        &format!("IdentityFile is set at {}:", fleet.ssh_config().display()),
        &format!("port={}", fleet.port()),
        "checking the host key key=\"ssh-ed25519 SHA256:",
        "the host key is trusted",
        "agreed on algorithms kex=",
        "SSH-2.0-OpenSSH",
        "offering a key",
        "Keep out",
        "the server refused accepts=[\"publickey\", \"password\"]",
        "sending the password",
        "the server refused",
        "the connection failed stage=Login",
    ];
    assert_logged(&outcome.stderr, "host1", &story);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_jump_host_and_an_unknown_key_are_explained() {
    let fleet = Fleet::start(2);
    let project = Project::new().fleet(&fleet).env("SORTIE_LOG", "debug");
    let options = "ansible_ssh_common_args='-o UserKnownHostsFile=none'";
    project.write("inventory.ini", format!("host1\nhost2 sortie_via=host1 {options}\n"));
    let story = [
        "UserKnownHostsFile is set for the host",
        ":jump{address=",
        "logged in",
        "for a tunnel to",
        "the host key is refused",
        "stage=HostKey",
    ];
    assert_logged(&project.run(["ping", "host2"]).code(1).stderr, "host2", &story);
}

#[test]
fn the_log_does_not_show_what_a_proxy_command_prints() {
    let project = Project::new().env("SORTIE_LOG", "trace");
    let options = r#"ansible_ssh_common_args='-o ProxyCommand="echo token-hunter2"'"#;
    project.write("inventory.ini", format!("host1 {options}\n"));
    let stderr = project.run(["ping", "all", "--json"]).code(1).stderr;
    assert_logged(&stderr, "host1", &["starting the ProxyCommand", "the connection failed"]);
    assert!(!stderr.lines().any(|line| line.contains("DEBUG") && line.contains("hunter2")));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_waiting_step_is_explained() {
    let fleet = Fleet::builder().hosts(2).sudo(Sudo::NoPassword).start();
    let project = Project::new().fleet(&fleet).env("SORTIE_LOG", "debug").plan(&format!(
        "
        targets: all
        cwd: {}
        steps:
          - {{id: slow, concurrency: 1, sudo: true, run: '{WAIT_FOR_GO}'}}
        ",
        fleet.shared().display()
    ));
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    running.wait_for_output("task{host=host2 step=slow}: waiting for a slot");
    running.wait_for_output("the command started");
    let story = [
        "step=slow}: the task started",
        "calling sudo",
        "the shell is ready",
        "waiting for the journal to commit",
        "sending a request host=host1 id=",
        "waiting for the result",
        "the command started",
    ];
    assert_logged(&running.stderr(), "host1", &story);
    project.write(fleet.shared().join("go"), "");
    let log = running.wait().success().stderr;
    assert_logged(&log, "host2", &["exit=Code(0)", "the task ended outcome=Ok"]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_most_detailed_log_shows_no_secret() {
    let fleet = Fleet::builder()
        .password("login-hunter2")
        .sudo(Sudo::Password)
        .sshd_config("AuthenticationMethods publickey,password")
        .start();
    let key = Key::generate(&fleet.folder().join("locked"), KeyType::Ed25519, "phrase-hunter2");
    fleet.authorize(&key.public);
    let project = Project::new()
        .fleet(&fleet)
        .env("SORTIE_LOG", "trace")
        .env("SORTIE_SUDO_PASSWORD", "login-hunter2")
        .env("TOKEN", "token-hunter2")
        .plan(
            r#"
            secrets: {token: {env: TOKEN}}
            targets: all
            steps:
              - id: hidden
                sudo: true
                sensitive: true
                lock: "{{ secrets.token }}"
                env: {TOKEN: "{{ secrets.token }}"}
                stdin: "{{ secrets.token }}"
                run: cat; echo "$TOKEN" {{ secrets.token }} >&2; echo made-hunter$((1 + 1))
              - assert: "'made-' in steps.hidden.stdout"
            "#,
        );
    let options = "ansible_ssh_common_args='-o SetEnv=NAME=env-hunter2'";
    project.write("inventory.ini", format!("host1 ansible_password=login-hunter2 {options}\n"));
    let run = project.sortie(["run", "plan.yaml", "--key"]).arg(&key.path);
    let mut running = run.terminal(200, 24).spawn();
    running.wait_for_output("Passphrase for");
    running.type_text("phrase-hunter2\n");
    let log = running.wait().success().lacks("hunter2").stdout;
    // No secret even reached the log to be masked.
    assert!(log.lines().all(|line| !line.contains("host=host1") || !line.contains("***")), "{log}");
    let story = [
        "SetEnv is set",
        "TRACE",
        "answer a prompt",
        "sending the password",
        "took the lock",
        "sudo asks",
        "exit=Code(0)",
    ];
    assert_logged(&log, "host1", &story);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_login_user_that_comes_from_a_secret_is_masked() {
    let fleet = Fleet::start(1);
    let project =
        Project::new().fleet(&fleet).env("SORTIE_LOG", "trace").env("NAME", "hunter2").plan(
            r#"
        secrets: {name: {env: NAME}}
        targets: localhost
        steps:
          - plan: inner.yaml
            inventory: {all: {hosts: {host1: {ansible_user: "{{ secrets.name }}"}}}}
        "#,
        );
    project.write("inner.yaml", "targets: all\nsteps: [{ping: true}]\n");
    let log = project.run(["run", "plan.yaml"]).code(1).lacks("hunter2").stderr;
    assert_logged(&log, "host1", &["***"]);
}

#[test]
fn a_step_that_waits_says_what_for() {
    let project = local_plan(1, "steps:\n  - wait: 1ms\n  - approve: Go?\n");
    let mut running = project.sortie(["run", "plan.yaml"]).env("SORTIE_LOG", "debug").spawn();
    running.wait_for_output("waiting for the time");
    running.wait_for_output("waiting for an answer");
}
