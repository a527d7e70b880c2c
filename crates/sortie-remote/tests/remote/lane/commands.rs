//! What a step sees and what comes back, on every transport and shell.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use sortie_remote::{Cut, Executable, Exit, Request};

use super::support::{TestHost, files_in, random_bytes, run, stdout, until, viewer};

everywhere!(
    output_is_exact,
    #[ignore = "needs tcsh and Perl"]
    failures_leave_the_lane_alive,
    steps_do_not_see_each_other,
    stdin_is_the_steps_own,
    text_arrives_as_it_is,
    redirections_may_reopen_a_stream_fail_or_block,
    #[ignore = "needs Perl"]
    files_run_by_their_first_line,
    large_programs_run,
    bad_requests_fail_clearly,
    long_output_keeps_its_ends,
    daemons_outlive_their_step,
    drainers_are_replaced_and_end_with_their_lane,
    output_shows_while_a_step_runs,
    secrets_stay_off_disk_and_out_of_arguments,
    spools_are_private_and_removed,
    #[ignore = "needs Perl"]
    steps_run_with_nowhere_to_write,
);

fn program(shell: &str, text: &str) -> Request {
    Request::new(Executable::Script { shell: shell.to_owned(), text: text.to_owned() })
}

fn argv(words: &[&str]) -> Request {
    Request::new(Executable::Argv(words.iter().map(|&word| word.to_owned()).collect()))
}

pub fn file(content: impl AsRef<[u8]>, args: &[&str]) -> Request {
    let args = args.iter().map(|&word| word.to_owned()).collect();
    Request::new(Executable::File { content: content.as_ref().into(), args })
}

pub async fn output_is_exact(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let cases: [(&str, &[u8], &[u8]); 6] = [
        ("true", b"", b""),
        ("printf x", b"x", b""),
        (r"printf '\000'", b"\0", b""),
        (r"printf '\377\r\n\001'; printf '\000e\036' >&2", b"\xff\r\n\x01", b"\0e\x1e"),
        ("echo a >&2; echo b >/dev/stderr; echo c >/dev/stdout", b"c\n", b"a\nb\n"),
        ("echo a; sleep 0.01; echo b; sleep 0.01; echo c", b"a\nb\nc\n", b""),
    ];
    for (script, out, err) in cases {
        let outcome = run(&mut lane, &Request::script(script)).await;
        assert_eq!((&*outcome.stdout.bytes, &*outcome.stderr.bytes), (out, err), "{script}");
        assert_eq!(outcome.exit, Exit::Code(0), "{script}");
        assert!(outcome.stdout.cut.is_none() && !outcome.stdout.incomplete, "{script}");
    }
}

pub async fn failures_leave_the_lane_alive(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    for (request, exit) in [
        (Request::script("exit 255"), Exit::Code(255)),
        (Request::script("kill -9 $$"), Exit::Signal(9)),
        (host.script("kill -INT $$; until_exists never"), Exit::Signal(2)),
        (host.script("kill -HUP $$; until_exists never"), Exit::Signal(1)),
        (host.script("kill -PIPE $$; until_exists never"), Exit::Signal(13)),
        (Request::script("kill -9 0"), Exit::Signal(9)),
        (Request::script("false\necho on"), Exit::Code(1)),
        (Request::script("echo 'open"), Exit::Code(2)),
        (Request::script("no-such-program"), Exit::Code(127)),
        (Request::script("false | true"), Exit::Code(0)),
        (program("bash", "false | true; echo on"), Exit::Code(1)),
        (program("tcsh", "false\necho on\n"), Exit::Code(1)),
        (program("perl", "exit 7"), Exit::Code(7)),
    ] {
        let outcome = run(&mut lane, &request).await;
        assert_eq!((outcome.exit, &*outcome.stdout.text()), (exit, ""), "{outcome:?}");
    }
}

async fn steps_do_not_see_each_other(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let look = Request::script(
        "pwd; umask; env | grep -v ^SORTIE_STEP= | sort | cksum
         echo ${SORTIE_SCRIPT+script} ${LC_ALL+LC_ALL}
         for fd in 3 4 5 6 7 8 9; do [ ! -e /proc/self/fd/$fd ] || echo open $fd; done",
    );
    let before = stdout(&mut lane, &look).await;
    let env = vec![("B".to_owned(), "2".to_owned()), ("_text".to_owned(), "3".to_owned())];
    run(&mut lane, &Request { env, ..host.script("cd /; export A=1; umask 0") }).await;
    assert_eq!(stdout(&mut lane, &look).await, before);
    assert!(!before.contains("\nopen") && !before.contains("\nscript"), "{before}");
    let ours = host.fleet.is_none() && std::env::var_os("LC_ALL").is_some();
    assert_eq!(before.contains("LC_ALL"), ours, "{before}");
}

pub async fn stdin_is_the_steps_own(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    assert_eq!(stdout(&mut lane, &Request::script("cat; read x || echo end")).await, "end\n");
    // Short output with no NUL is sent by the shell itself.
    let all_from = |first: u8| (first..=255).chain(*b" \n\n \\0101\\c%s\xc3\xa9\\\n ").collect();
    for input in [all_from(0), all_from(1), random_bytes(3 << 20)] {
        let stdin = Some(input.clone());
        let cat = Request { stdin, max_output: 4 << 20, ..Request::script("cat") };
        assert!(run(&mut lane, &cat).await.stdout.bytes == input, "{} bytes", input.len());
    }
    let unread = Request { stdin: Some(vec![b'x'; 1 << 20]), ..Request::script("echo unread") };
    assert_eq!(stdout(&mut lane, &unread).await, "unread\n");
}

async fn text_arrives_as_it_is(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let text = "a 'b' \"c\" $(id) `id` \\n \\\n}; é\u{81}\u{88}\u{1}\u{7f} * ~\n";
    let request =
        Request { env: vec![("V".into(), text.into())], ..host.script("printf %s \"$V\"") };
    assert_eq!(stdout(&mut lane, &request).await, text);
    assert_eq!(stdout(&mut lane, &argv(&["printf", "%s|", text, ""])).await, format!("{text}||"));
    let here = Request::script(format!("cat <<'END'\n{text}END"));
    assert_eq!(stdout(&mut lane, &here).await, text);
    fs::create_dir(host.path(text)).unwrap();
    let cwd = host.path(text).to_str().unwrap().to_owned();
    let pwd = Request { cwd: Some(cwd.clone()), ..argv(&["pwd"]) };
    assert_eq!(stdout(&mut lane, &pwd).await, cwd + "\n");
}

async fn redirections_may_reopen_a_stream_fail_or_block(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let reopened = run(&mut lane, &Request::script("/bin/echo x >/dev/stderr")).await;
    assert_eq!((reopened.exit, &reopened.stderr.bytes[..]), (Exit::Code(0), &b"x\n"[..]));
    let failed = run(&mut lane, &Request::script("/bin/echo x >> /no/such")).await;
    assert!(failed.exit != Exit::Code(0) && !failed.stderr.bytes.is_empty());
    stdout(&mut lane, &host.script("mkfifo unread")).await;
    let blocked = Request {
        timeout: Some(std::time::Duration::from_millis(50)),
        cwd: host.script("").cwd,
        ..Request::script("/bin/echo x >unread")
    };
    assert_eq!(run(&mut lane, &blocked).await.exit, Exit::TimedOut);
}

pub async fn files_run_by_their_first_line(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    for content in [
        "#!/bin/sh\nfalse\necho \"$1\" \"$(cat)\"",
        "#! /usr/bin/env bash\r\nwords=(\"$@\"); read -r x; echo \"${words[0]} $x\"",
        "#!/usr/bin/perl -l\nprint \"$ARGV[0] \", <STDIN>",
        "echo \"$1\" \"$(cat)\"",
    ] {
        let request = Request { stdin: Some(b"in".into()), ..file(content, &["a  b"]) };
        assert_eq!(stdout(&mut lane, &request).await, "a  b in\n", "{content}");
    }
}

async fn large_programs_run(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let text = format!("{}echo end; false; echo on", "# it's a \\ comment\n".repeat(100_000));
    assert_eq!(run(&mut lane, &Request::script(&text)).await.stdout.text(), "end\n");
    assert_eq!(stdout(&mut lane, &file(&text, &[])).await, "end\non\n");
    let binary = file(fs::read("/bin/echo").unwrap(), &["native"]);
    assert_eq!(stdout(&mut lane, &binary).await, "native\n");
    let kept = files_in(lane.spool().unwrap().path());
    assert!(kept.iter().all(|content| content.len() < 1000));
}

async fn bad_requests_fail_clearly(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let touch = || host.script("touch ran");
    for (request, code, message) in [
        (Request { cwd: Some("/no/such".into()), ..touch() }, 126, "/no/such does not exist"),
        (
            Request { env: vec![("A;B".into(), "1".into())], ..touch() },
            126,
            "\"A;B\" is not a valid",
        ),
        (Request { env: vec![("A".into(), "\0".into())], ..touch() }, 126, "NUL"),
        (host.script("touch ran\0"), 126, "NUL"),
        (argv(&[]), 126, "names no program"),
        (argv(&["no-such-program"]), 127, "no-such-program: not found"),
        (file("#!/no/such\n", &[]), 127, "/no/such: not found"),
    ] {
        let outcome = run(&mut lane, &request).await;
        assert_eq!(outcome.exit, Exit::Code(code), "{message}");
        assert!(outcome.stderr.text().contains(message), "{}", outcome.stderr.text());
    }
    assert!(!host.path("ran").exists());
}

pub async fn long_output_keeps_its_ends(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    for (length, limit) in [(100, 100), (101, 100), (9, 0), (9 << 20, 1001), (9 << 20, 3 << 20)] {
        let data = random_bytes(length);
        fs::write(host.path("data"), &data).unwrap();
        let request = Request { max_output: limit, ..host.script("cat data") };
        let kept = run(&mut lane, &request).await.stdout;
        let (at, dropped) = (limit / 2, length - limit);
        assert_eq!(kept.cut, (dropped > 0).then_some(Cut { at, dropped: dropped as u64 }));
        assert!(kept.bytes == [&data[..at], &data[at + dropped..]].concat(), "{length}, {limit}");
    }
}

pub async fn daemons_outlive_their_step(host: TestHost<'_>) {
    let session = host.session();
    let mut lane = session.lane(host.sudo).await.unwrap();
    let daemon = "(until_exists go1; head -c 3000000 /dev/zero; echo late >&2; touch wrote1
                   until_exists go2; echo later; echo later >&2; touch wrote2) & echo early";
    let outcome = run(&mut lane, &host.script(daemon)).await;
    assert_eq!((&*outcome.stdout.text(), &*outcome.stderr.text()), ("early\n", ""));
    let next = run(&mut lane, &host.script("touch go1; until_exists wrote1; echo next")).await;
    assert_eq!((&*next.stdout.text(), &*next.stderr.text()), ("next\n", ""));

    let chatty =
        host.script("echo first; (while [ ! -e go2 ] && [ -d spools ]; do echo more; done) &");
    let outcome = run(&mut lane, &chatty).await;
    assert!(outcome.stdout.bytes.starts_with(b"first\n") && !outcome.stdout.incomplete);

    drop(lane);
    session.remove_spools(&[]).await.unwrap();
    session.disconnect().await;
    host.touch("go2");
    host.until_exists("wrote2").await;
}

async fn drainers_are_replaced_and_end_with_their_lane(host: TestHost<'_>) {
    let (session, mut other) = (host.session(), host.lane().await);
    let mut lane = session.lane(None).await.unwrap();
    let drainers = format!(
        "drainers() {{ ls -l /proc/[0-9]*/fd/6 2>/dev/null | grep -F {} | cut -d / -f 3; }}",
        lane.spool().unwrap().path()
    );
    let until_gone = r#"while [ -n "$(drainers)" ]; do sleep 0.02; done"#;
    let look = Request::script(format!("{drainers}; drainers; echo e >&2"));
    assert_ne!(stdout(&mut lane, &look).await, "");

    let kill = format!("{drainers}; kill -9 $(drainers) || :; {until_gone}");
    stdout(&mut other, &Request::script(kill)).await;
    let outcome = run(&mut lane, &look).await;
    assert!(!outcome.stdout.bytes.is_empty() && outcome.stderr.text() == "e\n", "{outcome:?}");

    drop(lane);
    session.disconnect().await;
    stdout(&mut other, &Request::script(format!("{drainers}; {until_gone}"))).await;
}

pub async fn output_shows_while_a_step_runs(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let (control, seen) = viewer();
    let request = host.script("echo 1; until_exists a; echo 2; until_exists b; echo 3");
    let (outcome, ()) = tokio::join!(lane.run(&request, control), async {
        until(|| *seen.lock().unwrap() == b"1\n").await;
        host.touch("a");
        until(|| *seen.lock().unwrap() == b"1\n2\n").await;
        host.touch("b");
    });
    assert_eq!(outcome.unwrap().stdout.text(), "1\n2\n3\n");
    assert_eq!(*seen.lock().unwrap(), b"1\n2\n3\n");
}

async fn secrets_stay_off_disk_and_out_of_arguments(host: TestHost<'_>) {
    let mut lane = host.lane().await;
    let secret = format!("secret{}", fastrand::u64(..));
    let spool = lane.spool().unwrap().path().to_owned();
    let script = format!(
        "# {secret}\ncat /proc/[0-9]*/cmdline 2>/dev/null || :; find {spool} -type f -exec cat {{}} +"
    );
    for request in [Request::script(&script), program("bash", &script), file(&script, &[])] {
        let request = Request {
            env: vec![("V".into(), secret.clone())],
            stdin: Some(secret.clone().into()),
            ..request
        };
        let seen = run(&mut lane, &request).await.stdout.text().into_owned();
        assert!(seen.contains("/bin/sh") && seen.contains("began") && !seen.contains(&secret));
    }
}

async fn spools_are_private_and_removed(host: TestHost<'_>) {
    let (crashed, other_run) = (host.lane().await, host.session_of("run2", None));
    let other = other_run.lane(None).await.unwrap().spool().unwrap().clone();
    let session = host.session();
    let own = session.lane(None).await.unwrap().spool().unwrap().clone();
    assert_eq!(fs::metadata(own.path()).unwrap().permissions().mode() & 0o777, 0o700);
    assert_ne!(crashed.spool(), Some(&own));

    session.remove_spools(&[]).await.unwrap();
    let left = || fs::read_dir(host.path("spools")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(left().collect::<Vec<_>>(), [std::path::Path::new(other.path())]);
    session.remove_spools(&[other]).await.unwrap();
    assert_eq!(left().count(), 0);
    assert!(fs::exists(session.lane(None).await.unwrap().spool().unwrap().path()).unwrap());
}

async fn steps_run_with_nowhere_to_write(host: TestHost<'_>) {
    let again = || host.again().with_nowhere_to_write();
    assert_eq!(again().lane().await.spool(), None);
    output_is_exact(again()).await;
    stdin_is_the_steps_own(again()).await;
    files_run_by_their_first_line(again()).await;
    long_output_keeps_its_ends(again()).await;
    daemons_outlive_their_step(again()).await;
    output_shows_while_a_step_runs(again()).await;
}
