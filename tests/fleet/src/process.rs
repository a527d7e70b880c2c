//! Child processes that cannot outlive their owner.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::tools::SYSTEM_PATH;

/// A child that ends when its stdin closes. The kernel closes that pipe even if we are killed.
pub(crate) struct ScopedChild(Child);

impl ScopedChild {
    /// Starts `command` and returns its stdout.
    pub(crate) fn spawn(command: &mut Command) -> (Self, StatusLines) {
        // In its own process group, the child gets no signal that is sent to our group, and so lives to clean up.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = spawn(command);
        let stdout = child.stdout.take().expect("stdout is piped");
        (Self(child), StatusLines(BufReader::new(stdout)))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for ScopedChild {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        let _ = self.0.wait();
    }
}

/// The lines that a child prints to report its progress.
pub(crate) struct StatusLines(BufReader<ChildStdout>);

impl StatusLines {
    /// The next line, or `None` once the child has ended.
    pub(crate) fn next(&mut self) -> Option<String> {
        self.0.by_ref().lines().next()?.ok()
    }
}

/// A command that inherits nothing from the test's environment.
pub(crate) fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).current_dir("/");
    command
}

/// Runs `command` to its end and returns its stdout. Panics with its stderr if it fails.
#[track_caller]
pub(crate) fn run(command: &mut Command, input: &[u8]) -> Vec<u8> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = spawn(command);
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let output = thread::scope(|scope| {
        // A failed write is ignored, since the child's exit status tells whether it worked.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().expect("a child can be waited for")
    });
    assert!(
        output.status.success(),
        "{command:?} failed ({}):\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    output.stdout
}

/// Like [`run`], for text: no input, and the last newline removed.
#[track_caller]
pub(crate) fn run_for_text(command: &mut Command) -> String {
    String::from_utf8_lossy(&run(command, b"")).trim_end_matches('\n').to_owned()
}

/// Locks even after a panic, since a failing test must still clean up.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[track_caller]
fn spawn(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}
