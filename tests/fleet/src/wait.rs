//! Waits for a condition, so that no test depends on how fast the machine is.

use std::thread;
use std::time::{Duration, Instant};

/// How long a wait lasts before it fails. Only a broken test gets near it, even under heavy load.
pub const DEADLINE: Duration = Duration::from_secs(120);

const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Polls until `probe` gives a value. Panics, naming `what`, after [`DEADLINE`].
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "timed out after {DEADLINE:?} waiting for {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Polls until `condition` holds. Panics, naming `what`, after [`DEADLINE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
