//! Scripts that run in a subshell of the lane.

use std::time::Duration;

use sortie_remote::{Control, Executable, Exit, Request};

use super::support::{TestHost, files_in, killer, next_exit, run, stdout};

everywhere!(
    it_gives_its_streams_and_status_and_leaves_the_lane_as_it_was,
    it_needs_nowhere_to_write,
    its_failure_drops_the_queue,
    it_can_time_out_or_be_killed,
    it_is_dropped_on_a_lane_that_the_run_has_replaced,
);

fn subshell(host: &TestHost, text: &str) -> Request {
    Request { program: Executable::Subshell(text.to_owned()), ..host.script("") }
}

async fn it_gives_its_streams_and_status_and_leaves_the_lane_as_it_was(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let script = r#"trap 'echo ended >trap' EXIT; _say() { :; }; _marker=x; cat
        printf '%s\0%s' "$#" "$NAME"; printf 'one\ntwo\n' >&2; (exit 3); echo late"#;
    let env = vec![("NAME".to_owned(), "it's".to_owned())];
    let outcome = run(&mut lane, &Request { env, ..subshell(&host, script) }).await;
    assert_eq!(outcome.exit, Exit::Code(3));
    assert_eq!((&*outcome.stdout.text(), &*outcome.stderr.text()), ("0\0it's", "one\ntwo\n"));
    assert_eq!(host.read("trap"), "ended\n");
    if let Some(spool) = lane.spool() {
        assert_eq!(files_in(spool.path()), [b"1"], "only the spool's own mark is on disk");
    }
    assert_eq!(
        run(&mut lane, &subshell(&host, "if then")).await.exit.code().map(|it| it > 0),
        Some(true)
    );
    assert_eq!(stdout(&mut lane, &host.script("false || echo \"<${NAME-}>\"")).await, "<>\n");
}

async fn it_needs_nowhere_to_write(host: TestHost<'_>) {
    it_gives_its_streams_and_status_and_leaves_the_lane_as_it_was(host.with_nowhere_to_write())
        .await;
}

async fn its_failure_drops_the_queue(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    for script in ["true", "false", "touch late"] {
        lane.send(&subshell(&host, script)).await;
    }
    for wanted in [Some(Exit::Code(0)), Some(Exit::Code(1)), None] {
        assert_eq!(next_exit(&mut lane, Control::default()).await, wanted);
    }
    assert!(!host.path("late").exists());
}

async fn it_can_time_out_or_be_killed(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let request = subshell(&host, "sh -c 'echo $$ >new; mv new child; exec sleep 600'; touch late");
    let (control, switch) = killer();
    let (outcome, ()) = tokio::join!(lane.run(&request, control), async {
        host.until_exists("child").await;
        switch.send_replace(true);
    });
    assert_eq!(outcome.unwrap().exit, Exit::Killed);
    let is_gone = "! grep -qs '^State:.[^Z]' /proc/$(cat child)/status";
    stdout(&mut lane, &host.script(is_gone)).await;
    let timed = Request { timeout: Some(Duration::from_millis(200)), ..request };
    assert_eq!(run(&mut lane, &timed).await.exit, Exit::TimedOut);
    assert!(!host.path("late").exists());
    assert_eq!(stdout(&mut lane, &subshell(&host, "echo next")).await, "next\n");
}

async fn it_is_dropped_on_a_lane_that_the_run_has_replaced(host: TestHost<'_>) {
    let (session, late) = (host.session(), subshell(&host, "touch late"));
    let mut first = session.lane(None).await.unwrap();
    let mut second = session.lane(None).await.unwrap();
    assert_eq!(stdout(&mut first, &subshell(&host, "echo beside")).await, "beside\n");

    let killing = Request::script(format!("kill -s KILL {}", second.spool().unwrap().lane.pid));
    second.run(&killing, Control::default()).await.unwrap_err();
    let mut replacement = session.lane(None).await.unwrap();
    first.run(&late, Control::default()).await.unwrap_err();

    let mut resumed = host.lane().await;
    replacement.run(&late, Control::default()).await.unwrap_err();
    std::fs::remove_dir_all(resumed.spool().unwrap().path()).unwrap();
    resumed.run(&late, Control::default()).await.unwrap_err();
    assert!(!host.path("late").exists());
}
