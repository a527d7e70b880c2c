//! A lane's replies: they parse the same however they are split, and a limit removes only the middle.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sortie_remote::offline::{Reading, read_reply};
use sortie_remote::{CommandResult, Output};

use crate::Target;

#[rustfmt::skip]
pub const REPLIES: Target = Target {
    name: "replies",
    check,
    samples: &[
        "\x1emarker start\n\x1emarker at o 0\nout\x1emarke\n\x1emarker at e 0\nerror\n\x1emarker exit 3 0 0 1.0 2.5 some some\n",
        "\x1emarker at o 0\nthe head\x1emarker at o 900\nthe tail\x01sortie-end-tag\x01daemon\x1emarker exit 137 1 1 0 0 some lost\n",
        "\x1emarker feed\n\x1emarker start\n\x1emarker streamed\n\x1emarker pid 7 99\nout\x1emarker exit 0 0 0 5 9 some some\n\
         \x1emarker hex 65 01 73 6f 72 74 69 65 2d 65 6e 64 2d 74 61 67 01\nmore\x01sortie-end-tag\x01",
    ],
    words: &[
        "\x1emarker ", "\x1e", "\x1emarker start\n", "\x1emarker streamed\n", "\x1emarker at o 0\n", "\x1emarker at e 3\n", "\x1emarker hex 01 ff\n",
        "\x1emarker idle\n", "\x1emarker dropped\n", "\x1emarker exit 0 0 0 0 1e19 none none\n", "\x1emarker at o 18446744073709551615\n",
        "\x01sortie-end-tag\x01", "\x01sortie-", "\x01", "some output", "some", "none", "lost", "9", "65535", "inf", "nan",
    ],
};

const LIMIT: usize = 7;

fn check(bytes: &[u8]) -> bool {
    let (whole, shown) = read(bytes, usize::MAX, usize::MAX);
    for piece in [1, 2 + bytes.len() % 23] {
        let (split, split_shown) = read(bytes, piece, usize::MAX);
        assert_eq!(
            (&split.events, without_duration(&split)),
            (&whole.events, without_duration(&whole))
        );
        assert!(whole.outcome.is_err() || split_shown == shown);
    }
    let (limited, _) = read(bytes, 3, LIMIT);
    assert_eq!(limited.outcome.as_ref().err(), whole.outcome.as_ref().err());
    let (Ok(whole), Ok(limited)) = (whole.outcome, limited.outcome) else { return false };
    assert!(whole.duration.checked_mul(1 << 20).is_some());
    check_stream(&whole.stdout, &limited.stdout, &shown[0]);
    check_stream(&whole.stderr, &limited.stderr, &shown[1]);
    true
}

fn check_stream(whole: &Output, limited: &Output, shown: &[u8]) {
    let length =
        |output: &Output| output.bytes.len() as u64 + output.cut.map_or(0, |cut| cut.dropped);
    assert!(limited.bytes.len() <= LIMIT && length(whole) < u64::MAX / 2);
    assert_eq!((length(limited), limited.incomplete), (length(whole), whole.incomplete));
    assert!(whole.cut.is_some() || whole.bytes == shown);
    for output in [whole, limited] {
        let (head, tail) = output.bytes.split_at(output.cut.map_or(0, |cut| cut.at));
        assert!(shown.starts_with(head) && shown.ends_with(tail), "{output:?}");
    }
}

/// The reply, and what was shown of each stream on the way.
fn read(bytes: &[u8], piece: usize, limit: usize) -> (Reading, [Vec<u8>; 2]) {
    let shown = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
    let screen = Arc::clone(&shown);
    let show = move |stream, bytes: &[u8]| {
        screen.lock().expect("no panic")[stream as usize].extend_from_slice(bytes);
    };
    let reading = read_reply(bytes, piece, limit, Arc::new(show));
    let shown = shown.lock().expect("no panic").clone();
    (reading, shown)
}

/// Leaves out the duration, which for a quick step comes from the controller's clock.
fn without_duration(reading: &Reading) -> Result<CommandResult, String> {
    let outcome = reading.outcome.clone().map_err(|lost| lost.reason)?;
    Ok(CommandResult { duration: Duration::ZERO, ..outcome })
}
