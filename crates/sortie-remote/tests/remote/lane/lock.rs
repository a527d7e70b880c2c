//! Locks between runs.

use std::fs;

use futures_util::future::join_all;
use sortie_fleet::Fleet;
use sortie_remote::{Exit, HostSession, Lock, LockHolder, Locking, Previous, Request};

use super::support::{TestHost, finished, in_time, run, until};

everywhere!(
    a_lock_has_one_holder,
    a_running_step_keeps_the_lock,
    a_step_does_not_start_under_a_lost_lock,
    contenders_never_hold_a_lock_together,
);

async fn try_lock(session: &HostSession, who: &str) -> Result<Lock, String> {
    let holder = LockHolder { id: "host1".to_owned(), description: format!("{who}'s run") };
    match session.lock("de/ploy", &holder).await.unwrap() {
        Locking::Held(lock) => Ok(lock),
        Locking::Taken { holder } => Err(holder),
    }
}

async fn wait_for_lock(session: &HostSession, who: &str) -> Lock {
    in_time(async {
        loop {
            if let Ok(lock) = try_lock(session, who).await {
                return lock;
            }
        }
    })
    .await
}

fn other(who: &str) -> Previous {
    Previous::Other { holder: format!("{who}'s run") }
}

async fn a_lock_has_one_holder(host: TestHost<'_>) {
    let (one, two) = (host.session(), host.session_of("run2", None));
    let lock = try_lock(&one, "one").await.unwrap();
    assert!(lock.is_held() && *lock.previous() == Previous::Nobody);
    assert_eq!(try_lock(&two, "two").await.err().unwrap(), "one's run");
    let neighbour = LockHolder { id: "host2".to_owned(), description: String::new() };
    assert!(matches!(one.lock("de/ploy", &neighbour).await, Ok(Locking::Taken { .. })));
    assert!(matches!(one.lock("another", &neighbour).await, Ok(Locking::Held(_))));

    // The first lock stands for a lane whose connection was lost silently.
    let again = try_lock(&host.session(), "one").await.unwrap();
    assert_eq!(*again.previous(), Previous::Same);
    again.release().await.unwrap();
    let second = try_lock(&two, "two").await.unwrap();
    assert_eq!(*second.previous(), other("one"));
    drop(second);
    assert_eq!(*wait_for_lock(&one, "one").await.previous(), other("two"));
}

async fn a_running_step_keeps_the_lock(host: TestHost<'_>) {
    let host = host.with_sudo("nobody");
    let lock = try_lock(&host.session(), "one").await.unwrap();
    let step = host.step("a", "touch started; until_exists go; (until_exists never) &");
    let spool =
        host.start_and_disconnect(&Request { locks: vec![lock.claim()], ..step }, "started").await;
    lock.release().await.unwrap();
    let two = host.session_of("run2", None);
    assert_eq!(try_lock(&two, "two").await.err().unwrap(), "one's run");
    try_lock(&host.session(), "one").await.unwrap().release().await.unwrap();
    host.touch("go");
    assert_eq!(finished(host.attach(&spool, "a").await).exit, Exit::Code(0));
    try_lock(&two, "two").await.unwrap().release().await.unwrap();
    let entries = fs::read_dir(host.path("spools")).unwrap().map(Result::unwrap);
    assert_eq!(entries.filter(|entry| entry.path().is_symlink()).count(), 1);
}

async fn a_step_does_not_start_under_a_lost_lock(host: TestHost<'_>) {
    let lock = try_lock(&host.session(), "one").await.unwrap();
    let request = Request { locks: vec![lock.claim()], ..host.script("touch ran") };
    drop(lock);
    wait_for_lock(&host.session_of("run2", None), "two").await.release().await.unwrap();
    let outcome = run(&mut host.lane().await, &request).await;
    assert!(outcome.stderr.text().contains("another run took the lock"), "{outcome:?}");
    assert!(outcome.exit == Exit::Code(126) && !host.path("ran").exists());
}

async fn contenders_never_hold_a_lock_together(host: TestHost<'_>) {
    let host = &host;
    let rival = |number| async move {
        let session = host.session_of(&format!("run{number}"), None);
        for _ in 0..3 {
            let lock = wait_for_lock(&session, "rival").await;
            let alone = host.script("mkdir inside; sleep 0.01; rmdir inside");
            let request = Request { locks: vec![lock.claim()], ..alone };
            let outcome = run(&mut session.lane(None).await.unwrap(), &request).await;
            assert_eq!(outcome.exit, Exit::Code(0), "{outcome:?}");
            lock.release().await.unwrap();
        }
    };
    join_all((0..3).map(rival)).await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn locks_hold_between_users_and_across_cuts_and_reboots() {
    let fleet = Fleet::builder().own_files().relay().start();
    let machine = fleet.host("host1");
    machine.add_user("deploy");
    machine.sh("mount -o remount,hidepid=2 /proc");
    let host = TestHost::on(&fleet).with_usual_folders();
    let (one, two) = (host.session(), host.session_of("run2", Some("deploy")));
    let lock = try_lock(&one, "one").await.unwrap();
    assert_eq!(try_lock(&two, "two").await.err().unwrap(), "one's run");

    fleet.relay().cut();
    until(|| !lock.is_held()).await;
    let lock = try_lock(&one, "one").await.unwrap();
    assert_eq!(*lock.previous(), Previous::Same);

    machine.reboot();
    until(|| !lock.is_held()).await;
    two.disconnect().await;
    try_lock(&two, "two").await.unwrap().release().await.unwrap();
    let lock = try_lock(&one, "one").await.unwrap();
    assert_eq!(*lock.previous(), other("two"));
}

/// The engine does all of this in tasks that move between threads.
#[tokio::test(flavor = "multi_thread")]
async fn a_whole_visit_runs_in_a_task() {
    let visit = tokio::spawn(async {
        let host = super::support::local();
        let (session, control) = (host.session(), sortie_remote::Control::default);
        let lock = try_lock(&session, "one").await.unwrap();
        let (mut lane, mut data) = (session.lane(None).await.unwrap(), Vec::new());
        let (store, load) = (host.script("cat >data"), host.script("cat data"));
        session.upload(None, &store, &b"a\n"[..], 2, control()).await.unwrap();
        run(&mut lane, &host.step("b", "echo b >>data")).await;
        let spool = lane.spool().unwrap().clone();
        finished(session.attach(&spool, "b", control()).await.unwrap());
        session.download(None, &load, &mut data, control()).await.unwrap();
        assert!(try_lock(&session, "one").await.is_ok());
        lock.release().await.unwrap();
        session.remove_spools(&[spool]).await.unwrap();
        session.disconnect().await;
        data
    });
    assert_eq!(visit.await.unwrap(), b"a\nb\n");
}
