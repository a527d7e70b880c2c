//! Lanes that are silent on a working connection.

use std::time::Duration;

use sortie_fleet::Fleet;
use sortie_remote::{Attached, Control, Exit, Lost, Request, SessionError};

use super::support::{TestHost, busybox, dash, finished, in_time, run, stdout};

const PATIENCE: Duration = Duration::from_secs(3);

fn with_short_silence_limit(mut host: TestHost<'_>) -> TestHost<'_> {
    host.options.silence_limit = PATIENCE;
    host
}

fn assert_silent(lost: &Lost) {
    assert!(lost.misbehaved && lost.reason.contains("stopped answering"), "{lost}");
}

async fn signal_lane(host: &TestHost<'_>, signal: &str) {
    stdout(&mut host.lane().await, &host.script(&format!("kill -s {signal} $(cat lane)"))).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_quiet_step_is_left_alone() {
    let quiet = async |host: TestHost<'static>, first: &str| {
        let host = with_short_silence_limit(host);
        // The step lasts long enough for two checks.
        let request = host.script(&format!("{first}; sleep 8"));
        assert_eq!(run(&mut host.lane().await, &request).await.exit, Exit::Code(0));
    };
    tokio::join!(
        quiet(dash(), ":"),
        quiet(busybox(), ":"),
        quiet(dash().with_nowhere_to_write(), ":"),
        quiet(dash(), "rm -r spools/*"),
    );
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_lane_that_is_stopped_between_steps_is_given_up() {
    let (patient, host) = (dash(), with_short_silence_limit(dash()));
    let mut lane = host.lane().await;
    stdout(&mut lane, &patient.script("echo $PPID >lane")).await;
    signal_lane(&patient, "STOP").await;
    let request = patient.step("a", "touch ran");
    assert_silent(&in_time(lane.run(&request, Control::default())).await.unwrap_err());
    assert_eq!(patient.attach(lane.spool().unwrap(), "a").await, Attached::NeverStarted);
    signal_lane(&patient, "KILL").await;
    assert!(!patient.path("ran").exists());
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_lane_that_is_stopped_during_a_step_is_given_up_and_keeps_the_result() {
    let mut host = with_short_silence_limit(dash());
    let mut lane = host.lane().await;
    let spool = lane.spool().unwrap().clone();
    let request = host.step("a", "echo $PPID >lane; kill -s STOP $PPID; echo out; exit 3");
    assert_silent(&in_time(lane.run(&request, Control::default())).await.unwrap_err());
    let attached = in_time(host.attach(&spool, "a")).await;
    assert!(matches!(&attached, Attached::Unknown(why) if why.contains("stopped")), "{attached:?}");

    host.options.silence_limit = sortie_fleet::DEADLINE;
    signal_lane(&host, "CONT").await;
    let outcome = finished(host.attach(&spool, "a").await);
    assert_eq!((outcome.exit, &*outcome.stdout.text()), (Exit::Code(3), "out\n"));
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_host_that_greets_and_then_says_nothing_is_given_up() {
    // The shell passes on the greeting, and drops all that follows.
    let fleet =
        Fleet::builder().sshd_config("ForceCommand sh | { head -n 1; cat >/dev/null; }").start();
    let host = with_short_silence_limit(TestHost::on(&fleet));
    let session = host.session();
    let mut lane = session.lane(None).await.unwrap();
    let (spool, request) = (lane.spool().unwrap().clone(), host.script("cat >/dev/null"));
    let (ran, attached, uploaded) = in_time(async {
        tokio::join!(
            lane.run(&request, Control::default()),
            session.attach(&spool, "a", Control::default()),
            session.upload(None, &request, &b"data"[..], 4, Control::default()),
        )
    })
    .await;
    assert_silent(&ran.unwrap_err());
    for error in [attached.unwrap_err(), uploaded.unwrap_err()] {
        let SessionError::Lost(lost) = error else { panic!("{error}") };
        assert_silent(&lost);
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_result_that_stops_half_way_is_given_up() {
    let fleet = Fleet::builder().own_files().start();
    fleet.host("host1").write("/usr/local/bin/cat", "#!/bin/sh\nprintf part; exec sleep 600\n");
    let host = with_short_silence_limit(TestHost::on(&fleet));
    let mut lane = host.lane().await;
    let lost = in_time(lane.run(&host.step("a", "seq 1000"), Control::default())).await;
    assert_silent(&lost.unwrap_err());
    let session = host.session();
    let attached = in_time(session.attach(lane.spool().unwrap(), "a", Control::default())).await;
    let Err(SessionError::Lost(lost)) = attached else { panic!("{attached:?}") };
    assert_silent(&lost);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_step_that_its_timeout_cannot_kill_says_so() {
    let fleet = Fleet::builder().own_files().start();
    fleet.host("host1").sh("install -m 4755 /usr/bin/setpriv /usr/local/bin/out-of-reach");
    let host = with_short_silence_limit(TestHost::on(&fleet));
    let mut lane = host.lane().await;
    let script = "exec out-of-reach --reuid 0 sleep 600";
    let request = Request { timeout: Some(Duration::from_secs(3)), ..host.step("a", script) };
    assert_silent(&in_time(lane.run(&request, Control::default())).await.unwrap_err());
    let outcome = finished(host.attach(lane.spool().unwrap(), "a").await);
    assert_eq!((outcome.exit, outcome.survivors), (Exit::TimedOut, true));
}
