//! Steps that outlive their connection, and what can be known of them afterwards.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use sortie_fleet::Fleet;
use sortie_remote::{Attached, Control, Exit, Request, Spool};

use super::support::{Place, finished, in_time, run, until, viewer};
use crate::connect::support::configure;

everywhere!(
    a_step_outlives_its_controller,
    a_finished_step_is_reported_again,
    asking_keeps_a_step_from_starting,
    a_removed_spool_gives_unknown,
    a_dead_lane_gives_unknown,
);

pub async fn a_step_outlives_its_controller(place: Place<'_>) {
    let text = "echo before; echo x >>count; until_exists go; echo after; echo e >&2; exit 4";
    let spool = place.start_and_vanish(&place.step("a", text), "count").await;
    let (session, (control, seen)) = (place.session(), viewer());
    let (attached, ()) = tokio::join!(session.attach(&spool, "a", control), async {
        until(|| *seen.lock().unwrap() == b"before\n").await;
        place.touch("go");
    });
    let outcome = finished(attached.unwrap());
    assert_eq!(outcome.exit, Exit::Code(4));
    assert_eq!((&*outcome.stdout.text(), &*outcome.stderr.text()), ("before\nafter\n", "e\n"));
    assert_eq!(*seen.lock().unwrap(), b"before\nafter\n");
    assert_eq!(place.read("count"), "x\n");
}

async fn a_finished_step_is_reported_again(place: Place<'_>) {
    let mut lane = place.lane().await;
    let text = "echo x >>count; seq 1000; (until_exists never) &";
    let request = Request { max_output: 100, ..place.step("../odd id", text) };
    let first = run(&mut lane, &request).await;
    let again = finished(place.attach(lane.spool().unwrap(), "../odd id").await);
    assert_eq!((again.exit, again.stdout), (first.exit, first.stdout));
    assert!(lane.run(&request, Control::default()).await.is_err());
    assert_eq!(place.read("count"), "x\n");
}

async fn asking_keeps_a_step_from_starting(place: Place<'_>) {
    let mut lane = place.lane().await;
    for _ in 0..2 {
        assert_eq!(place.attach(lane.spool().unwrap(), "a").await, Attached::NeverStarted);
    }
    assert!(lane.run(&place.step("a", "touch ran"), Control::default()).await.is_err());
    assert!(!place.path("ran").exists());
}

async fn a_removed_spool_gives_unknown(place: Place<'_>) {
    let mut lane = place.lane().await;
    let spool = lane.spool().unwrap().clone();
    let wiping = run(&mut lane, &place.step("a", "echo gone; rm -rf spools/*")).await;
    assert!(wiping.exit == Exit::Code(0) && wiping.stdout.incomplete);
    assert_eq!(run(&mut lane, &place.step("b", "echo on")).await.stdout.text(), "on\n");
    assert_eq!(lane.spool(), None);

    assert!(matches!(place.attach(&spool, "a").await, Attached::Unknown(_)));
    assert!(!fs::exists(spool.path()).unwrap());
    fs::DirBuilder::new().mode(0o777).create(spool.path()).unwrap();
    assert!(matches!(place.attach(&spool, "a").await, Attached::Unknown(_)));
}

async fn a_dead_lane_gives_unknown(place: Place<'_>) {
    let mut lane = place.lane().await;
    let spool = lane.spool().unwrap().clone();
    let request = place.step("a", "kill -9 $PPID; echo 1; until_exists go; touch done");
    assert!(lane.run(&request, Control::default()).await.is_err());
    let (session, (control, seen)) = (place.session(), viewer());
    let (attached, ()) = tokio::join!(session.attach(&spool, "a", control), async {
        until(|| !seen.lock().unwrap().is_empty()).await;
        place.touch("go");
    });
    assert!(matches!(attached, Ok(Attached::Unknown(_))), "{attached:?}");
    assert!(place.path("done").exists());
}

/// The controller is this test again, in a process of its own that gets the signal.
#[tokio::test]
async fn a_local_step_outlives_a_controller_that_is_killed() {
    const FOLDER: &str = "SORTIE_TEST_CONTROLLER_FOLDER";
    let mut place = super::support::local();
    if let Ok(folder) = std::env::var(FOLDER) {
        place.options.folders = vec![format!("{folder}/spools")];
        let mut lane = place.lane().await;
        let text = "echo x >>count; until_exists go; echo after";
        let request = Request { cwd: Some(folder.clone()), ..place.step("a", text) };
        fs::write(format!("{folder}/spool"), serde_json::to_vec(&lane.spool()).unwrap()).unwrap();
        run(&mut lane, &request).await;
        return;
    }
    for signal in [Signal::KILL, Signal::INT] {
        let place = place.again();
        let mut controller = Command::new(std::env::current_exe().unwrap())
            .arg("a_local_step_outlives_a_controller_that_is_killed")
            .env(FOLDER, place.path(""))
            .env("TMPDIR", place.path(""))
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        place.until_exists("count").await;
        kill_process_group(Pid::from_child(&controller), signal).unwrap();
        place.touch("go");
        controller.wait().unwrap();
        let spool = serde_json::from_str(&place.read("spool")).unwrap();
        assert_eq!(finished(place.attach(&spool, "a").await).stdout.text(), "after\n");
        assert_eq!(place.read("count"), "x\n");
    }
}

#[tokio::test]
async fn a_reboot_keeps_results_and_casts_doubt_on_the_rest() {
    let fleet = Fleet::builder().own_files().start();
    let place = Place::on(&fleet).with_usual_folders();
    let mut lane = place.lane().await;
    let spool = lane.spool().unwrap().clone();
    assert_eq!(lane.boot_id(), Some(fleet.host("host1").boot_id().trim()));
    run(&mut lane, &place.step("done", "echo kept")).await;
    let long = Request { max_output: 100, ..place.step("long", "seq 1000000") };
    run(&mut lane, &long).await;
    run(&mut lane, &place.step("short", "echo half; echo lost")).await;
    lane.send(&place.step("running", "touch started; sleep 600")).await;
    place.until_exists("started").await;
    fleet.host("host1").reboot();
    fleet.host("host1").sh(&format!("truncate -s 4 $(grep -l half {}/*.o.*)", spool.path()));
    assert!(in_time(lane.receive(Control::default())).await.is_err());

    let kept = finished(place.attach(&spool, "done").await).stdout;
    assert_eq!((kept.text().as_ref(), kept.incomplete), ("kept\n", false));
    assert!(!finished(place.attach(&spool, "long").await).stdout.incomplete);
    assert!(finished(place.attach(&spool, "short").await).stdout.incomplete);
    for id in ["running", "unclaimed"] {
        assert!(matches!(place.attach(&spool, id).await, Attached::Unknown(_)), "{id}");
    }
}

#[tokio::test]
async fn a_request_held_up_by_the_network_does_not_run_once_asked_about() {
    let fleet = Fleet::builder().relay().start();
    let place = Place::on(&fleet);
    let mut lane = place.lane().await;
    fleet.relay().drop_silently();
    lane.send(&place.step("a", "touch ran")).await;
    let spool = lane.spool().unwrap();
    assert_eq!(place.attach_past_the_relay(spool, "a").await, Attached::NeverStarted);
    fleet.relay().heal();
    assert_eq!(super::support::next_exit(&mut lane, Control::default()).await, None);
    assert!(!place.path("ran").exists());
}

#[tokio::test]
async fn silent_loss_in_a_step_is_noticed_and_the_step_is_attached_to_again() {
    let fleet = Fleet::builder().relay().start();
    configure(&fleet, "ServerAliveInterval 1");
    let place = Place::on(&fleet);
    let session = place.session();
    let mut lane = session.lane(None).await.unwrap();
    lane.send(&place.step("a", "echo x >>count; until_exists go; echo after")).await;
    place.until_exists("count").await;
    fleet.relay().drop_silently();
    assert!(!in_time(lane.receive(Control::default())).await.unwrap_err().misbehaved);
    fleet.relay().heal();
    place.touch("go");
    let attached = session.attach(lane.spool().unwrap(), "a", Control::default()).await;
    assert_eq!(finished(attached.unwrap()).stdout.text(), "after\n");
    assert_eq!(place.read("count"), "x\n");
}

/// Cuts the connection at moments spread over a chain of steps, from before it is sent to its end.
#[tokio::test]
async fn each_step_runs_once_wherever_the_cut_falls() {
    let fleet = Fleet::builder().relay().start();
    fleet.relay().set_delay(Duration::from_millis(4));
    let place = Place::on(&fleet);
    let session = place.session();
    let mut random = fastrand::Rng::with_seed(1);
    let mut expected = String::new();
    for round in 0..15 {
        let ids: Vec<_> = (0..3).map(|step| format!("{round}.{step}")).collect();
        let requests = ids.iter().map(|id| Request {
            stdin: (random.u8(..4) == 0).then(|| vec![b'x'; 100_000]),
            ..place.step(id, &format!("echo {id} >>log; echo {id}"))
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
                    let again = place.script(&format!("echo {id} >>log; echo {id}"));
                    run(&mut session.lane(None).await.unwrap(), &again).await
                }
                attached => finished(attached),
            };
            assert_eq!(outcome.stdout.text(), format!("{id}\n"));
            expected += &format!("{id}\n");
        }
    }
    assert_eq!(place.read("log"), expected);
}
