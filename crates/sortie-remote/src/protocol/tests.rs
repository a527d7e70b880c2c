//! Tests of the protocol that need its private parts.

use std::io::Write;
use std::process::{Command, Stdio};

use super::offline::{MARKER, read_reply};
use super::request::Request;
use super::result::{CommandResult, Cut, Exit, Lost};
use super::script::LIBRARY;
use super::spool::StepName;

fn parse(reply: &[u8], piece: usize, limit: usize) -> Result<CommandResult, Lost> {
    read_reply(reply, piece, limit, std::sync::Arc::new(|_, _| ())).outcome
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

#[test]
fn replies_are_read_however_they_are_split() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (data, limit) = (awkward_bytes(&mut random), random.usize(..80));
        let daemon = if random.bool() { &b"\x01sortie-end-tag\x01later"[..] } else { b"" };
        let (start, exit) = (frame("start"), frame("exit 3 0 0 1.0 2.5 some none"));
        let reply = [&start, &frame("at o 0"), &data, daemon, &exit].concat();
        let result = parse(&reply, random.usize(1..40), limit).unwrap();
        let (at, dropped) = (data.len().min(limit / 2), data.len().saturating_sub(limit));
        assert_eq!(result.exit, Exit::Code(3));
        assert_eq!(result.stdout.bytes, [&data[..at], &data[at + dropped..]].concat());
        assert_eq!(result.stdout.cut, (dropped > 0).then_some(Cut { at, dropped: dropped as u64 }));
    }
}

#[test]
fn a_frame_has_a_greatest_length() {
    let lost = parse(&frame(&"x".repeat(1 << 20)), 4096, 10).unwrap_err();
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
#[ignore = "needs dash and BusyBox"]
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
