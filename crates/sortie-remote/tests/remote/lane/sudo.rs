//! Lanes of other users.

use sortie_fleet::{Fleet, Sh, Sudo};
use sortie_remote::{ConnectError, Request, Stage};

use super::support::{TestHost, in_time, stdout};
use super::{attach, commands, kill, transfer};

const PASSWORD: &str = "it's a $ecret; touch pwned";

fn fleet(sudo: Sudo, sh: Sh, sudoers: &str) -> Fleet {
    let fleet = Fleet::builder().own_files().sh(sh).password(PASSWORD).sudo(sudo).start();
    fleet.host("host1").sudoers(sudoers);
    fleet
}

async fn user_of(host: &TestHost<'_>) -> String {
    stdout(&mut host.lane().await, &Request::script("id -un")).await
}

async fn refusal(host: &TestHost<'_>) -> ConnectError {
    let error = in_time(host.session().lane(host.sudo)).await.err().unwrap();
    assert!(error.stage == Stage::Sudo && !error.transient && error.help.is_some(), "{error:?}");
    error
}

async fn all_works(host: TestHost<'_>) {
    assert_eq!(user_of(&host).await.trim(), host.sudo.unwrap());
    commands::output_is_exact(host.again()).await;
    commands::output_is_exact(host.again().with_nowhere_to_write()).await;
    commands::stdin_is_the_steps_own(host.again()).await;
    commands::files_run_by_their_first_line(host.again()).await;
    commands::daemons_outlive_their_step(host.again()).await;
    kill::a_timeout_ends_the_step(host.again()).await;
    attach::a_step_outlives_its_controller(host.again()).await;
    transfer::data_arrives_whole(host.again()).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn sudo_works_with_a_lecture_and_a_password_from_a_private_home() {
    let fleet = fleet(Sudo::Password, Sh::Dash, "Defaults lecture=always\nDefaults use_pty");
    let machine = fleet.host("host1");
    machine.sh(&format!("chmod 700 {}", machine.home().display()));
    let host = TestHost::on(&fleet).with_password(PASSWORD).with_sudo("nobody");
    assert_eq!(stdout(&mut host.lane().await, &Request::script("ls >/dev/null")).await, "");
    all_works(host).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn sudo_works_where_it_requires_a_terminal() {
    let fleet = fleet(Sudo::NoPassword, Sh::Bash, "Defaults requiretty\nDefaults !use_pty");
    all_works(TestHost::on(&fleet).with_sudo("root")).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn sudo_works_with_a_terminal_of_its_own_and_a_password() {
    let fleet = fleet(Sudo::Password, Sh::BusyBox, "Defaults requiretty\nDefaults use_pty");
    all_works(TestHost::on(&fleet).with_password(PASSWORD).with_sudo("nobody")).await;
    let wrong = refusal(&TestHost::on(&fleet).with_password("wrong").with_sudo("root")).await;
    assert!(wrong.message.contains("did not accept the password"), "{wrong}");
    let missing = refusal(&TestHost::on(&fleet).with_sudo("root")).await;
    assert!(missing.message.contains("password is required"), "{missing}");
}

/// The controller is this test again, inside a host whose sudoers may be changed.
#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn sudo_on_the_controller_works_where_it_requires_a_terminal() {
    const INSIDE: &str = "SORTIE_TEST_INSIDE_A_HOST";
    if std::env::var_os(INSIDE).is_some() {
        let mut host = super::support::local();
        host.sudo = Some("nobody");
        assert_eq!(user_of(&host).await, "nobody\n");
        commands::output_is_exact(host.again()).await;
        return commands::stdin_is_the_steps_own(host).await;
    }
    let fleet = fleet(Sudo::NoPassword, Sh::Dash, "Defaults requiretty");
    let test = fleet.shared().join("test");
    std::fs::copy(std::env::current_exe().unwrap(), &test).unwrap();
    let script = format!(
        "{INSIDE}=1 setsid -w {} --ignored sudo_on_the_controller 2>&1 || :",
        test.display()
    );
    let said = fleet.host("host1").sh(&script);
    assert!(said.contains("1 passed"), "{said}");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_password_is_sent_only_when_asked_for() {
    let fleet = fleet(Sudo::NoPassword, Sh::Dash, "");
    let host = TestHost::on(&fleet).with_password("touch /tmp/sent").with_sudo("root");
    assert_eq!(user_of(&host).await, "root\n");
    assert!(!fleet.host("host1").exists("/tmp/sent"));
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_wrong_password_is_sent_once_whatever_the_prompt() {
    let fleet = fleet(
        Sudo::Password,
        Sh::Dash,
        "Defaults passprompt=\"Passwort:\", badpass_message=\"Nein.\"",
    );
    let machine = fleet.host("host1");
    machine.write("/usr/local/bin/note", "#!/bin/sh\ntr -d '\\0' >>/tmp/tried\n");
    machine.sh("sed -i '1a auth optional pam_exec.so quiet expose_authtok /usr/local/bin/note' /etc/pam.d/sudo");
    let session = TestHost::on(&fleet).with_password("wrong").session();
    let (first, second) = tokio::join!(session.lane(Some("root")), session.lane(Some("root")));
    for error in [first.err().unwrap(), second.err().unwrap()] {
        assert!(error.stage == Stage::Sudo && error.message.contains("password"), "{error}");
    }
    assert_eq!(machine.read("/tmp/tried"), "wrong");
    assert_eq!(
        user_of(&TestHost::on(&fleet).with_password(PASSWORD).with_sudo("root")).await,
        "root\n"
    );
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn refusals_name_their_cause() {
    let fleet = fleet(Sudo::NoPassword, Sh::Dash, "");
    let unknown = refusal(&TestHost::on(&fleet).with_sudo("no'body")).await;
    assert!(unknown.message.contains("unknown user no'body"), "{unknown}");
    fleet.host("host1").sh("rm /usr/bin/sudo");
    let missing = refusal(&TestHost::on(&fleet).with_sudo("root")).await;
    assert!(missing.message.contains("not found"), "{missing}");
}
