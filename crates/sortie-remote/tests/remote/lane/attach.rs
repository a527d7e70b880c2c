//! Steps that outlive their connection, and what can be known of them afterwards.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use sortie_fleet::Fleet;
use sortie_remote::{Attached, Control, Exit, Request, Spool};

use super::support::{TestHost, finished, in_time, run, until, viewer};
use crate::connect::support::configure;

everywhere!(
    a_step_outlives_its_controller,
    a_finished_step_is_reported_again,
    asking_keeps_a_step_from_starting,
    a_removed_spool_gives_unknown,
    a_dead_lane_gives_unknown,
);

pub async fn a_step_outlives_its_controller(host: TestHost<'_>) {
    let text = "echo before; echo x >>count; until_exists go; echo after; echo e >&2; exit 4";
    let spool = host.start_and_disconnect(&host.step("a", text), "count").await;
    let (session, (control, seen)) = (host.session(), viewer());
    let (attached, ()) = tokio::join!(session.attach(&spool, "a", control), async {
        until(|| *seen.lock().unwrap() == b"before\n").await;
        host.touch("go");
    });
    let outcome = finished(attached.unwrap());
    assert_eq!(outcome.exit, Exit::Code(4));
    assert_eq!((&*outcome.stdout.text(), &*outcome.stderr.text()), ("before\nafter\n", "e\n"));
    assert_eq!(*seen.lock().unwrap(), b"before\nafter\n");
    assert_eq!(host.read("count"), "x\n");
}

async fn a_finished_step_is_reported_again(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let text = "echo x >>count; seq 1000; (until_exists never) &";
    let request = Request { max_output: 100, ..host.step("../odd id", text) };
    let first = run(&mut lane, &request).await;
    let again = finished(host.attach(lane.spool().unwrap(), "../odd id").await);
    assert_eq!((again.exit, again.stdout), (first.exit, first.stdout));
    assert!(lane.run(&request, Control::default()).await.is_err());
    assert_eq!(host.read("count"), "x\n");
}

async fn asking_keeps_a_step_from_starting(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    for _ in 0..2 {
        assert_eq!(host.attach(lane.spool().unwrap(), "a").await, Attached::NeverStarted);
    }
    assert!(lane.run(&host.step("a", "touch ran"), Control::default()).await.is_err());
    assert!(!host.path("ran").exists());
}

async fn a_removed_spool_gives_unknown(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let spool = lane.spool().unwrap().clone();
    // `rm` fails if the lane adds an output file while it works.
    let wiping =
        run(&mut lane, &host.step("a", "echo gone; until rm -rf spools/*; do :; done")).await;
    assert!(wiping.exit == Exit::Code(0) && wiping.stdout.incomplete);
    assert_eq!(run(&mut lane, &host.step("b", "echo on")).await.stdout.text(), "on\n");
    assert_eq!(lane.spool(), None);

    assert!(matches!(host.attach(&spool, "a").await, Attached::Unknown(_)));
    assert!(!fs::exists(spool.path()).unwrap());
    fs::DirBuilder::new().mode(0o777).create(spool.path()).unwrap();
    assert!(matches!(host.attach(&spool, "a").await, Attached::Unknown(_)));
}

async fn a_dead_lane_gives_unknown(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let spool = lane.spool().unwrap().clone();
    let request = host.step("a", "kill -9 $PPID; echo 1; until_exists go; touch done");
    assert!(lane.run(&request, Control::default()).await.is_err());
    let (session, (control, seen)) = (host.session(), viewer());
    let (attached, ()) = tokio::join!(session.attach(&spool, "a", control), async {
        until(|| !seen.lock().unwrap().is_empty()).await;
        host.touch("go");
    });
    assert!(matches!(attached, Ok(Attached::Unknown(_))), "{attached:?}");
    assert!(host.path("done").exists());
}

/// The controller is this test again, in a process of its own that gets the signal.
#[tokio::test]
async fn a_local_step_outlives_a_controller_that_is_killed() {
    const FOLDER: &str = "SORTIE_TEST_CONTROLLER_FOLDER";
    let mut host = super::support::local();
    if let Ok(folder) = std::env::var(FOLDER) {
        host.options.folders = vec![format!("{folder}/spools")];
        let mut lane = host.lane().await;
        let text = "echo x >>count; until_exists go; echo after";
        let request = Request { cwd: Some(folder.clone()), ..host.step("a", text) };
        fs::write(format!("{folder}/spool"), serde_json::to_vec(&lane.spool()).unwrap()).unwrap();
        run(&mut lane, &request).await;
        return;
    }
    for signal in [Signal::KILL, Signal::INT] {
        let host = host.again();
        let mut controller = Command::new(std::env::current_exe().unwrap())
            .arg("a_local_step_outlives_a_controller_that_is_killed")
            .env(FOLDER, host.path(""))
            .env("TMPDIR", host.path(""))
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        host.until_exists("count").await;
        kill_process_group(Pid::from_child(&controller), signal).unwrap();
        host.touch("go");
        controller.wait().unwrap();
        let spool = serde_json::from_str(&host.read("spool")).unwrap();
        assert_eq!(finished(host.attach(&spool, "a").await).stdout.text(), "after\n");
        assert_eq!(host.read("count"), "x\n");
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_reboot_keeps_results_and_makes_the_rest_unknown() {
    let fleet = Fleet::builder().own_files().start();
    let host = TestHost::on(&fleet).with_usual_folders();
    let mut lane = host.lane().await;
    let spool = lane.spool().unwrap().clone();
    assert_eq!(lane.boot_id(), Some(fleet.host("host1").boot_id().trim()));
    run(&mut lane, &host.step("done", "echo kept")).await;
    let long = Request { max_output: 100, ..host.step("long", "seq 1000000") };
    run(&mut lane, &long).await;
    run(&mut lane, &host.step("short", "echo half; echo lost")).await;
    lane.send(&host.step("running", "touch started; sleep 600")).await;
    host.until_exists("started").await;
    fleet.host("host1").reboot();
    fleet.host("host1").sh(&format!("truncate -s 4 $(grep -l half {}/*.o.*)", spool.path()));
    assert!(in_time(lane.receive(Control::default())).await.is_err());

    let kept = finished(host.attach(&spool, "done").await).stdout;
    assert_eq!((kept.text().as_ref(), kept.incomplete), ("kept\n", false));
    assert!(!finished(host.attach(&spool, "long").await).stdout.incomplete);
    assert!(finished(host.attach(&spool, "short").await).stdout.incomplete);
    for id in ["running", "unclaimed"] {
        assert!(matches!(host.attach(&spool, id).await, Attached::Unknown(_)), "{id}");
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_request_held_up_by_the_network_does_not_run_once_asked_about() {
    let fleet = Fleet::builder().relay().start();
    let host = TestHost::on(&fleet);
    let mut lane = host.lane().await;
    fleet.relay().drop_silently();
    lane.send(&host.step("a", "touch ran")).await;
    let spool = lane.spool().unwrap();
    assert_eq!(host.attach_past_the_relay(spool, "a").await, Attached::NeverStarted);
    fleet.relay().heal();
    assert_eq!(super::support::next_exit(&mut lane, Control::default()).await, None);
    assert!(!host.path("ran").exists());
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn silent_loss_in_a_step_is_noticed_and_the_step_is_attached_to_again() {
    let fleet = Fleet::builder().relay().start();
    configure(&fleet, "ServerAliveInterval 1");
    let host = TestHost::on(&fleet);
    let session = host.session();
    let mut lane = session.lane(None).await.unwrap();
    lane.send(&host.step("a", "echo x >>count; until_exists go; echo after")).await;
    host.until_exists("count").await;
    fleet.relay().drop_silently();
    assert!(!in_time(lane.receive(Control::default())).await.unwrap_err().misbehaved);
    fleet.relay().heal();
    host.touch("go");
    let attached = session.attach(lane.spool().unwrap(), "a", Control::default()).await;
    assert_eq!(finished(attached.unwrap()).stdout.text(), "after\n");
    assert_eq!(host.read("count"), "x\n");
}

/// Cuts the connection at moments spread over a chain of steps, from before the chain is sent to its end.
#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn each_step_runs_once_wherever_the_cut_falls() {
    let fleet = Fleet::builder().relay().start();
    fleet.relay().set_delay(Duration::from_millis(4));
    let host = TestHost::on(&fleet);
    let session = host.session();
    let mut random = fastrand::Rng::with_seed(1);
    let mut expected = String::new();
    for round in 0..15 {
        let ids: Vec<_> = (0..3).map(|step| format!("{round}.{step}")).collect();
        let requests = ids.iter().map(|id| Request {
            stdin: (random.u8(..4) == 0).then(|| vec![b'x'; 100_000]),
            ..host.step(id, &format!("echo {id} >>log; echo {id}"))
        });
        let requests: Vec<_> = requests.collect();
        let mut lane = session.lane(None).await.unwrap();
        let spool: Spool = lane.spool().unwrap().clone();
        let working = async move {
            for request in &requests {
                lane.send(request).await;
            }
            while lane.receive(Control::default()).await.is_ok() {}
        };
        tokio::join!(working, async {
            tokio::time::sleep(Duration::from_millis(round * round / 3)).await;
            fleet.relay().cut();
        });
        session.disconnect().await;
        for id in &ids {
            let outcome = match session.attach(&spool, id, Control::default()).await.unwrap() {
                Attached::NeverStarted => {
                    let again = host.script(&format!("echo {id} >>log; echo {id}"));
                    run(&mut session.lane(None).await.unwrap(), &again).await
                }
                attached => finished(attached),
            };
            assert_eq!(outcome.stdout.text(), format!("{id}\n"));
            expected += &format!("{id}\n");
        }
    }
    assert_eq!(host.read("log"), expected);
}
