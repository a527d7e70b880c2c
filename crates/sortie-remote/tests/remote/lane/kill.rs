//! Timeouts and kills.

use std::sync::Arc;
use std::time::Duration;

use sortie_remote::{Exit, Request};

use super::support::{TestHost, files_in, finished, in_time, killer, run, stdout};

everywhere!(
    a_timeout_ends_the_step,
    a_kill_ends_the_whole_tree,
    kills_work_under_sudo,
    kills_work_with_nowhere_to_write,
    a_timeout_holds_with_no_controller,
    endless_output_is_bounded,
    an_attached_step_can_be_killed,
);

fn within(millis: u64, request: Request) -> Request {
    Request { timeout: Some(Duration::from_millis(millis)), ..request }
}

pub async fn a_timeout_ends_the_step(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let nap = format!("sleep {}", fastrand::u32(1_000_000..));
    let request = host.script(&format!("({nap} || :; touch late) & {nap} || :; touch late"));
    let outcome = run(&mut lane, &within(200, request)).await;
    assert_eq!((outcome.exit, outcome.survivors), (Exit::TimedOut, false));

    let quick = run(&mut lane, &within(987_000, host.script("echo done; exit 3"))).await;
    assert_eq!((quick.exit, &*quick.stdout.text()), (Exit::Code(3), "done\n"));
    let sleepers = host.script("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '");
    let sleepers = stdout(&mut lane, &sleepers).await;
    assert!(!sleepers.contains("sleep 987 ") && !sleepers.contains(&nap));
    assert!(!host.path("late").exists());
}

pub async fn a_kill_ends_the_whole_tree(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let earlier = "(until_exists never) & echo $! >earlier";
    stdout(&mut lane, &host.script(earlier)).await;
    let request = host.script(
        r#"trap 'echo terminated; exit 0' TERM
        child='echo $$ >$0.new; mv $0.new $0; exec sleep 600'
        setsid sh -c "$child" own_session &
        (env -i sh -c "$child" orphan &)
        (setsid sh -c "$child" detached &)
        env -i setsid sh -c "trap '' TERM; $child" stubborn &
        wait"#,
    );
    let children = ["own_session", "orphan", "detached", "stubborn"];
    let (control, switch) = killer();
    let (outcome, ()) = tokio::join!(lane.run(&request, control), async {
        for child in children {
            host.until_exists(child).await;
        }
        switch.send_replace(true);
    });
    let outcome = outcome.unwrap();
    assert_eq!((outcome.exit, outcome.survivors), (Exit::Killed, false));
    assert_eq!(outcome.stdout.text(), "terminated\n");
    for child in children {
        assert!(!host.is_running(child).await, "{child} lives");
    }
    assert!(host.is_running("earlier").await);
    assert_eq!(stdout(&mut lane, &Request::script("echo next")).await, "next\n");
}

async fn kills_work_under_sudo(host: TestHost<'_>) {
    a_timeout_ends_the_step(host.again().with_sudo("root")).await;
    a_kill_ends_the_whole_tree(host.with_sudo("nobody")).await;
}

async fn kills_work_with_nowhere_to_write(host: TestHost<'_>) {
    a_timeout_ends_the_step(host.again().with_nowhere_to_write()).await;
    a_kill_ends_the_whole_tree(host.with_nowhere_to_write()).await;
}

async fn a_timeout_holds_with_no_controller(host: TestHost<'_>) {
    let request = within(2000, host.step("a", "echo $$ >pid; sleep 600"));
    let spool = host.start_and_disconnect(&request, "pid").await;
    assert_eq!(finished(host.attach(&spool, "a").await).exit, Exit::TimedOut);
    assert!(!host.is_running("pid").await);
}

async fn endless_output_is_bounded(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let request =
        Request { max_output: 1000, ..host.script("yes | head -c 30000000; touch much; yes") };
    let (control, switch) = killer();
    let (outcome, ()) = tokio::join!(lane.run(&request, control), async {
        host.until_exists("much").await;
        switch.send_replace(true);
    });
    let kept = outcome.unwrap().stdout;
    assert!(kept.bytes.len() == 1000 && kept.cut.unwrap().dropped >= 29_999_000);
    let on_disk: usize = files_in(lane.spool().unwrap().path()).iter().map(Vec::len).sum();
    assert!(on_disk < 5 << 20, "{on_disk}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an SSH fleet"]
async fn endless_output_with_nowhere_to_write_can_be_killed() {
    let (host, (mut control, switch)) = (super::support::dash().with_nowhere_to_write(), killer());
    // With so slow a reader, there is always more to read.
    control.output = Some(Arc::new(move |_, _| {
        std::thread::sleep(Duration::from_millis(10));
        switch.send_replace(true);
    }));
    let request = Request { max_output: 1000, ..host.script("yes") };
    let outcome = in_time(host.lane().await.run(&request, control)).await.unwrap();
    assert_eq!(outcome.exit, Exit::Killed);
    assert!(outcome.stdout.bytes.len() <= 1000);
}

async fn an_attached_step_can_be_killed(host: TestHost<'_>) {
    let spool = host.start_and_disconnect(&host.step("a", "echo $$ >pid; sleep 600"), "pid").await;
    let (control, switch) = killer();
    switch.send_replace(true);
    let outcome = finished(host.session().attach(&spool, "a", control).await.unwrap());
    assert_eq!((outcome.exit, outcome.survivors), (Exit::Killed, false));
    assert_eq!(finished(host.attach(&spool, "a").await).exit, Exit::Killed);
}
