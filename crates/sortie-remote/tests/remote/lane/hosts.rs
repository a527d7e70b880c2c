//! Hosts that are odd, short of something, or broken.

use std::time::Duration;

use sortie_fleet::{Fleet, Mount, Sudo};
use sortie_remote::{Attached, Control, Exit, Request, Stage};

use super::support::{TestHost, in_time, killer, run, stdout};
use super::{commands, kill};
use crate::connect::support::configure;

fn own_host() -> Fleet {
    Fleet::builder().own_files().sudo(Sudo::NoPassword).start()
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn login_shells_and_their_noise_make_no_difference() {
    let fleet = own_host();
    let machine = fleet.host("host1");
    machine.sudoers("Defaults>nobody requiretty");
    for (shell, startup) in
        [("tcsh", ".cshrc"), ("fish", ".config/fish/config.fish"), ("bash", ".bashrc")]
    {
        machine
            .write(machine.home().join(startup), "printf 'noise\\nwith no newline'\nls /no/such\n");
        machine.sh(&format!("chown -R ops {}", machine.home().display()));
        machine.set_login_shell("ops", shell);
        commands::output_is_exact(TestHost::on(&fleet)).await;
        for user in ["root", "nobody"] {
            let host = TestHost::on(&fleet).with_sudo(user);
            let mut lane = host.lane().await;
            assert_eq!(stdout(&mut lane, &Request::script("id -un")).await.trim(), user);
        }
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_login_shell_that_starts_nothing_fails_alone() {
    let fleet = own_host();
    let machine = fleet.host("host1");
    machine.set_login_shell("ops", "bash");
    for (startup, message) in [
        ("echo account closed; exit 1", "account closed"),
        ("exec cat /dev/urandom", "prints without end"),
    ] {
        machine.write(machine.home().join(".bashrc"), startup);
        let error = in_time(TestHost::on(&fleet).session().lane(None)).await.err().unwrap();
        assert!(error.stage == Stage::Shell && error.message.contains(message), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_reply_that_never_ends_is_given_up() {
    let fleet = own_host();
    fleet.host("host1").write("/usr/local/bin/cat", "#!/bin/sh\nexec yes\n");
    let host = TestHost::on(&fleet);
    let mut lane = host.lane().await;
    // Only output of over 1 KiB is sent by `cat`.
    let lost =
        in_time(lane.run(&Request::script("seq 1000"), Control::default())).await.unwrap_err();
    assert!(lost.reason.contains("more than a reply can hold"), "{lost}");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn scripts_run_from_folders_that_allow_no_execution() {
    let fleet = own_host();
    let machine = fleet.host("host1");
    machine.mount("/var/tmp", Mount::NoExec);
    machine.mount("/tmp", Mount::NoExec);
    machine.mount(machine.home(), Mount::ReadOnly);
    let host = || TestHost::on(&fleet).with_usual_folders();
    assert!(host().lane().await.spool().unwrap().path().starts_with("/var/tmp/"));
    commands::files_run_by_their_first_line(host()).await;
    commands::files_run_by_their_first_line(host().with_sudo("nobody")).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_full_disk_is_skipped() {
    let fleet = own_host();
    fleet.host("host1").mount("/var/tmp", Mount::Full);
    let lane = TestHost::on(&fleet).with_usual_folders().lane().await;
    assert!(lane.spool().unwrap().path().starts_with("/tmp/"));
    assert_eq!(fleet.host("host1").sh("ls /var/tmp | grep sortie- | grep -v fleet || :"), "");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn rm_runs_on_a_disk_that_filled_up() {
    let fleet = own_host();
    let host = TestHost::on(&fleet).with_usual_folders();
    for (options, filling) in [
        ("size=64k", "cat /dev/zero >filler"),
        ("nr_inodes=30", "for n in $(seq 30); do true >filler$n; done"),
    ] {
        fleet.host("host1").sh(&format!("mount -t tmpfs -o {options},mode=1777 small /var/tmp"));
        let mut lane = host.lane().await;
        let spool = lane.spool().unwrap().clone();
        let fill = format!("cd /var/tmp; ({filling}) 2>/dev/null || :");
        assert_eq!(run(&mut lane, &host.step("fill", &fill)).await.exit, Exit::Code(0));
        let freeing = host.step("rm", "rm /var/tmp/filler*; echo freed");
        assert_eq!(stdout(&mut lane, &freeing).await, "freed\n");
        assert!(matches!(host.attach(&spool, "fill").await, Attached::Finished(_)));
        assert!(matches!(in_time(host.attach(&spool, "rm")).await, Attached::Unknown(_)));
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn output_that_does_not_fit_is_reported_and_spares_the_step() {
    let fleet = own_host();
    fleet.host("host1").sh("mount -t tmpfs -o size=64k,mode=1777 small /var/tmp");
    let host = TestHost::on(&fleet).with_usual_folders();
    let mut lane = host.lane().await;
    let outcome = run(&mut lane, &Request::script("head -c 900000 /dev/zero; exit 5")).await;
    assert!(outcome.exit == Exit::Code(5) && outcome.stdout.incomplete);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn one_session_per_connection_is_enough() {
    let fleet = Fleet::builder().sshd_config("MaxSessions 1").start();
    commands::output_shows_while_a_step_runs(TestHost::on(&fleet)).await;
    commands::output_is_exact(TestHost::on(&fleet).with_nowhere_to_write()).await;
    let host = TestHost::on(&fleet);
    let session = host.session();
    let (one, two) = tokio::join!(session.lane(None), session.lane(None));
    let (mut one, mut two) = (one.unwrap(), two.unwrap());
    let (first, second) =
        (host.script("touch a; until_exists b"), host.script("touch b; until_exists a"));
    tokio::join!(stdout(&mut one, &first), stdout(&mut two, &second));
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn steps_run_and_die_without_setsid_and_proc() {
    let fleet = own_host();
    let machine = fleet.host("host1");
    machine.sh("rm /usr/bin/setsid");
    kill::a_timeout_ends_the_step(TestHost::on(&fleet)).await;
    machine.sh("mount -t tmpfs none /proc");
    let host = TestHost::on(&fleet);
    commands::stdin_is_the_steps_own(host.again()).await;
    let mut lane = host.lane().await;
    assert_eq!(lane.boot_id(), None);
    let (request, (control, switch)) = (host.script("touch started; until_exists never"), killer());
    let (outcome, ()) = tokio::join!(lane.run(&request, control), async {
        host.until_exists("started").await;
        switch.send_replace(true);
    });
    assert_eq!(outcome.unwrap().exit, Exit::Killed);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_step_costs_one_round_trip() {
    let fleet = Fleet::builder().relay().start();
    let host = TestHost::on(&fleet);
    let mut lane = host.lane().await;
    fleet.relay().set_delay(Duration::from_millis(10));
    stdout(&mut lane, &Request::script("true")).await;
    let before = fleet.relay().counts().round_trips;
    for _ in 0..10 {
        stdout(&mut lane, &Request::script("echo a; echo b >&2")).await;
    }
    assert_eq!(fleet.relay().counts().round_trips - before, 10);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_step_has_the_locale_of_its_login() {
    let fleet = Fleet::builder().sshd_config("AcceptEnv LC_ALL").start();
    configure(&fleet, "SetEnv LC_ALL=C.UTF-8");
    let mut lane = TestHost::on(&fleet).lane().await;
    for script in ["echo $LC_ALL", "printenv LC_ALL"] {
        assert_eq!(stdout(&mut lane, &Request::script(script)).await, "C.UTF-8\n");
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_spool_whose_path_does_not_arrive_whole_is_not_taken_for_another_folder() {
    let mut host = super::support::dash();
    let folder = host.path("precious\nspools");
    let script = host.script("mkdir precious 'precious\nspools'");
    stdout(&mut host.lane().await, &script).await;
    host.options.folders = vec![folder.to_str().unwrap().to_owned()];
    let session = host.session();
    assert_eq!(session.lane(None).await.unwrap().spool(), None);
    session.remove_spools(&[]).await.unwrap();
    assert!(host.path("precious").exists());
}

/// The drainers are paused, so that the lane waits at each of their FIFOs when the signal comes.
#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn busybox_survives_a_child_that_ends_while_it_opens_a_fifo() {
    let host = super::support::busybox();
    let (mut lane, mut other) = (host.lane().await, host.lane().await);
    // A lane that had to wait for its drainers stops them.
    while run(&mut other, &host.script("[ -s lane ] && [ -p /proc/$(cat lane)/fd/9 ]")).await.exit
        != Exit::Code(0)
    {
        stdout(&mut lane, &host.script("echo $PPID >lane")).await;
    }
    let tools = format!(
        r#"lane=$(cat lane) spool={}
        signal() {{ kill -s $1 $(ls -l /proc/[0-9]*/fd/6 2>/dev/null | grep "$spool/$2.dd$" | cut -d / -f 3); }}
        until_asleep() {{
            until grep -q '^ShdPnd:.0*$' /proc/$lane/status && grep -q '^State:.S' /proc/$lane/status; do
                [ -e /proc/$lane/fd/9 ] || return 0; sleep 0.01
            done
        }}"#,
        lane.spool().unwrap().path()
    );
    let hold = format!("{tools}; cat $spool/next >before; signal STOP o; signal STOP e");
    stdout(&mut other, &host.script(&hold)).await;
    let disturb = host.script(&format!(
        "{tools}; while cmp -s before $spool/next; do sleep 0.01; done
        until_asleep; kill -s CHLD $lane; until_asleep; signal CONT o
        until [ -p /proc/$lane/fd/7 ] || [ ! -e /proc/$lane/fd/9 ]; do sleep 0.01; done
        until_asleep; kill -s CHLD $lane || :; until_asleep; signal CONT e"
    ));
    let request = host.script("echo on");
    assert_eq!(tokio::join!(stdout(&mut lane, &request), stdout(&mut other, &disturb)).0, "on\n");
}
