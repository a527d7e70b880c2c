//! Uploads and downloads.

use std::fs;

use sortie_remote::{Control, Exit, Request, SessionError};
use tokio::io::AsyncReadExt;

use super::support::{TestHost, killer, random_bytes, stdout};

everywhere!(data_arrives_whole, failures_are_reported, a_transfer_can_be_killed);

pub async fn data_arrives_whole(host: TestHost<'_>) {
    let session = host.session();
    let (store, load) =
        (host.script("cat >data; echo stored"), host.script("cat data; echo e >&2"));
    for length in [0, 1, 70_000, 9 << 20, 5] {
        let data = random_bytes(length);
        let upload = session.upload(host.sudo, &store, &*data, length as u64, Control::default());
        assert_eq!(upload.await.unwrap().stdout.text(), "stored\n");
        assert!(fs::read(host.path("data")).unwrap() == data, "{length}");
        let mut back = Vec::new();
        let outcome = session.download(host.sudo, &load, &mut back, Control::default()).await;
        assert_eq!(outcome.unwrap().stderr.text(), "e\n");
        assert!(back == data, "{length}");
    }
    let long = Request::script(format!("{}wc -c", "# comment\n".repeat(10_000)));
    let counted = session.upload(host.sudo, &long, &b"abc"[..], 3, Control::default()).await;
    assert_eq!(counted.unwrap().stdout.text().trim(), "3");
}

async fn failures_are_reported(host: TestHost<'_>) {
    let session = host.session();
    let commands = b"touch /no/such; exit\n".repeat(10_000);
    for (script, length, code) in [("exit 3", 1 << 40, 3), ("true", commands.len() as u64, 0)] {
        let (request, source) = (host.script(script), (&*commands).chain(tokio::io::repeat(0)));
        let outcome = session.upload(None, &request, source, length, Control::default()).await;
        assert_eq!(outcome.unwrap().exit, Exit::Code(code));
    }
    let (count, mut data) = (host.script("wc -c >new; mv new count"), Vec::new());
    let short = session.upload(
        None,
        &count,
        tokio::io::repeat(0).take(4 << 20),
        5 << 20,
        Control::default(),
    );
    let (short, ()) = tokio::join!(short, host.until_exists("count"));
    assert!(matches!(short, Err(SessionError::Failed(_))), "{short:?}");
    assert!(host.read("count").trim().parse::<usize>().unwrap() <= 4 << 20);

    let missing = host.script("cat missing");
    let outcome = session.download(None, &missing, &mut data, Control::default()).await.unwrap();
    assert!(outcome.exit == Exit::Code(1) && outcome.stderr.text().contains("missing"));
    let mut lane = session.lane(None).await.unwrap();
    assert_eq!(stdout(&mut lane, &Request::script("echo ok")).await, "ok\n");
}

async fn a_transfer_can_be_killed(host: TestHost<'_>) {
    let (session, (control, switch)) = (host.session(), killer());
    let request = host.script("touch started; sleep 600");
    let upload = session.upload(None, &request, tokio::io::repeat(0), 1 << 40, control);
    let (outcome, ()) = tokio::join!(upload, async {
        host.until_exists("started").await;
        switch.send_replace(true);
    });
    assert_eq!(outcome.unwrap().exit, Exit::Killed);
}
