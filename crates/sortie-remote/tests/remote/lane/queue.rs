//! Sending requests ahead.

use std::time::Duration;

use sortie_remote::{Activity, Attached, Control, Exit, Request};
use tokio::sync::watch;

use super::support::{TestHost, finished, killer, next_exit, stdout};

everywhere!(
    queued_steps_need_no_message_from_the_controller,
    a_failure_drops_the_queue,
    a_stop_drops_the_queue_and_spares_the_step,
    a_kill_drops_the_queue,
    queues_work_with_nowhere_to_write,
);

const OK: Option<Exit> = Some(Exit::Code(0));

async fn queued_steps_need_no_message_from_the_controller(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    for text in ["echo 1 >>log", "echo 2 >>log", "touch done"] {
        lane.send(&host.script(text)).await;
    }
    host.until_exists("done").await;
    for _ in 0..3 {
        assert_eq!(next_exit(&mut lane, Control::default()).await, OK);
    }
    assert_eq!(host.read("log"), "1\n2\n");
}

async fn a_failure_drops_the_queue(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let long = |text| Request { stdin: Some(vec![b'x'; 100_000]), ..host.script(text) };
    let timing_out = Request {
        timeout: Some(Duration::from_millis(50)),
        ok_codes: vec![0, 143],
        ..host.script("sleep 600")
    };
    for (failing, exit) in [(host.script("exit 1"), Exit::Code(1)), (timing_out, Exit::TimedOut)] {
        let tolerated = Request { ok_codes: vec![0, 2], ..host.script("exit 2") };
        let behind = [host.script("touch ran"), long("touch ran"), host.script("touch ran")];
        for request in [tolerated, long("true"), failing].iter().chain(&behind) {
            lane.send(request).await;
        }
        for expected in [Some(Exit::Code(2)), OK, Some(exit), None, None, None] {
            assert_eq!(next_exit(&mut lane, Control::default()).await, expected);
        }
    }
    assert_eq!(stdout(&mut lane, &host.script("ls")).await, "spools\n");
}

async fn a_stop_drops_the_queue_and_spares_the_step(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let (switch, stop) = watch::channel(false);
    let control = Control { drop_queued: Some(stop), ..Control::default() };
    let waiting = "touch started; until ls spools/*/stop.* 2>/dev/null; do sleep 0.02; done";
    lane.send(&host.script(waiting)).await;
    lane.send(&host.script("touch ran")).await;
    let (exit, ()) = tokio::join!(next_exit(&mut lane, control.clone()), async {
        host.until_exists("started").await;
        switch.send_replace(true);
    });
    assert_eq!((exit, next_exit(&mut lane, control).await), (OK, None));
    assert_eq!(stdout(&mut lane, &host.script("ls")).await, "spools\nstarted\n");
}

async fn a_kill_drops_the_queue(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let (control, switch) = killer();
    lane.send(&host.script("trap 'exit 0' TERM; touch started; sleep 600 & wait")).await;
    lane.send(&host.script("touch ran")).await;
    let (exit, ()) = tokio::join!(next_exit(&mut lane, control.clone()), async {
        host.until_exists("started").await;
        switch.send_replace(true);
    });
    assert_eq!((exit, next_exit(&mut lane, control).await), (Some(Exit::Killed), None));
    assert!(!host.path("ran").exists());
}

async fn queues_work_with_nowhere_to_write(host: TestHost<'_>) {
    a_failure_drops_the_queue(host.again().with_nowhere_to_write()).await;
    a_kill_drops_the_queue(host.with_nowhere_to_write()).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_lost_connection_drops_the_queue() {
    let fleet = sortie_fleet::Fleet::builder().relay().start();
    let host = TestHost::on(&fleet);
    let mut lane = host.lane().await;
    let spool = lane.spool().unwrap().clone();
    // The lane's parent is the connection's sshd.
    let outliving = "server=$(cut -d ' ' -f 4 /proc/$PPID/stat); touch started
                     while grep -qs '^State:.[^Z]' /proc/$server/status; do sleep 0.02; done
                     echo $PPID >lane";
    lane.send(&host.step("a", outliving)).await;
    lane.send(&host.step("b", "touch ran")).await;
    host.until_exists("started").await;
    fleet.relay().cut();
    assert!(lane.receive(Control::default()).await.is_err());
    assert_eq!(finished(host.attach(&spool, "a").await).exit, Exit::Code(0));
    while host.is_running("lane").await {}
    for (id, expected) in [("a", Activity::Idle), ("b", Activity::Unstarted)] {
        assert_eq!(host.session().activity(&spool, id).await.unwrap(), expected);
    }
    assert_eq!(host.attach(&spool, "b").await, Attached::NeverStarted);
}
