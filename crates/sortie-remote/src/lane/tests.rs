//! Tests of the protocol that need its inner parts.

use std::io::{Cursor, Write};
use std::process::{Command, Stdio};

use super::capture::Live;
use super::outcome::{Cut, Exit, Lost, Outcome};
use super::reply::{Event, ReplyReader};
use super::script::LIBRARY;
use super::wire::Wire;
use super::{Request, StepName};

const MARKER: &str = "\x1emarker";

/// Reads a reply that arrives in pieces of at most `piece` bytes.
async fn parse(reply: Vec<u8>, piece: usize, limit: usize) -> Result<Outcome, Lost> {
    let (mut near, far) = tokio::io::duplex(piece);
    tokio::spawn(async move { tokio::io::copy(&mut Cursor::new(reply), &mut near).await });
    let mut wire = Wire::new(Box::new(far), MARKER);
    let live = Live::new(Some(std::sync::Arc::new(|_, bytes| assert!(!bytes.is_empty()))));
    let mut reader = ReplyReader::new(limit, "tag", live);
    loop {
        if let Some(Event::Finished(outcome)) = reader.accept(wire.next().await?)? {
            return Ok(outcome);
        }
    }
}

fn frame(words: &str) -> Vec<u8> {
    format!("{MARKER} {words}\n").into_bytes()
}

/// Output full of near misses of the marker and the end mark.
fn awkward_bytes(random: &mut fastrand::Rng) -> Vec<u8> {
    let parts: [&[u8]; 6] =
        [b"\x1emarke", b"\x1e", b"\x01sortie-end-ta", b"\x01", b"\n", b"\xff\0"];
    (0..random.usize(..20)).flat_map(|_| parts[random.usize(..parts.len())]).copied().collect()
}

#[tokio::test]
async fn replies_are_read_however_they_are_split() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (data, limit) = (awkward_bytes(&mut random), random.usize(..80));
        let daemon = if random.bool() { &b"\x01sortie-end-tag\x01later"[..] } else { b"" };
        let (start, exit) = (frame("start"), frame("exit 3 0 0 1.0 2.5 some none"));
        let reply = [&start, &frame("at o 0"), &data, daemon, &exit].concat();
        let outcome = parse(reply, random.usize(1..40), limit).await.unwrap();
        let (at, dropped) = (data.len().min(limit / 2), data.len().saturating_sub(limit));
        assert_eq!(outcome.exit, Exit::Code(3));
        assert_eq!(outcome.stdout.bytes, [&data[..at], &data[at + dropped..]].concat());
        assert_eq!(
            outcome.stdout.cut,
            (dropped > 0).then_some(Cut { at, dropped: dropped as u64 })
        );
    }
}

#[tokio::test]
async fn garbage_is_an_error_or_a_bounded_outcome() {
    let frames = [
        "start",
        "streamed",
        "at o 0",
        "at e 7",
        "at o 18446744073709551615",
        "hex 01 ff",
        "pid 1 2",
        "exit 0 0 0 0 0 some some",
        "exit 65535 1 1 inf nan lost none",
        "exit 1 0 0 9 1 none none",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let (mut outcomes, mut errors) = (0, 0);
    for _ in 0..3000 {
        let mut reply = Vec::new();
        for _ in 0..random.usize(..10) {
            reply.extend(match random.u8(..4) {
                0 => awkward_bytes(&mut random),
                _ => frame(frames[random.usize(..frames.len())]),
            });
        }
        if !reply.is_empty() && random.bool() {
            let at = random.usize(..reply.len());
            reply[at] = random.u8(..);
        }
        match parse(reply, random.usize(1..200), 10).await {
            Ok(outcome) => {
                assert!(outcome.stdout.bytes.len() <= 10 && outcome.stderr.bytes.len() <= 10);
                outcomes += 1;
            }
            Err(_) => errors += 1,
        }
    }
    assert!(outcomes > 100 && errors > 100, "{outcomes} outcomes, {errors} errors");
}

#[tokio::test]
async fn a_frame_has_a_greatest_length() {
    let lost = parse(frame(&"x".repeat(1 << 20)), 4096, 10).await.unwrap_err();
    assert_eq!(lost, Lost::garbage());
}

/// Whether a lane that is sent `input` and then cut off says that it starts a step.
fn starts(shell: &[&str], input: &[u8]) -> bool {
    let mut child = Command::new(shell[0])
        .args(&shell[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap_or_else(|error| panic!("install the package {}: {error}", shell[0]));
    let opening = format!("{}_open {MARKER}\n", *LIBRARY);
    child.stdin.take().unwrap().write_all(&[opening.as_bytes(), input].concat()).unwrap();
    let said = child.wait_with_output().unwrap().stdout;
    memchr::memmem::find(&said, &frame("start")).is_some()
}

#[test]
fn no_part_of_a_request_runs() {
    let request = Request { stdin: Some(b"}\n".into()), ..Request::script("echo '}'\n: }") };
    let StepName { file, tag } = StepName::new("spool", "id");
    let code = request.encode(&file, &tag, 1, "_run");
    // The end of any word or line could look like the end of the request.
    let whole = code.len() - 1;
    let cuts = (1..whole).filter(|&at| b" ;\n}".contains(&code[at]) || code[at - 1] == b'}');
    let cuts: Vec<_> = cuts.collect();
    for shell in [&["dash"][..], &["bash", "--posix"], &["busybox", "sh"]] {
        assert!(starts(shell, &code), "{shell:?}");
        for &cut in &cuts {
            assert!(!starts(shell, &code[..cut]), "{shell:?}, cut at {cut}");
        }
    }
}
