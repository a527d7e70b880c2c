//! A finished command, and checks on it.

use std::fmt;
use std::process::ExitStatus;

use regex::Regex;
use serde_json::Value;

use crate::text::unindent;

/// How much of the start and of the end of a stream a failure shows.
const SHOWN_BYTES: usize = 8 * 1024;

/// A command that has ended. Checks can be chained, and a failed check shows the command and all
/// its output. `Display` shows the same text, for a test's own assertions.
#[derive(Clone)]
pub struct Finished {
    /// The exit code or signal.
    pub status: ExitStatus,
    /// Stdout, with anything that isn't UTF-8 replaced.
    pub stdout: String,
    /// The exact bytes of stdout.
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
    command_line: String,
}

impl Finished {
    pub(crate) fn new(
        command_line: String,
        status: ExitStatus,
        stdout_bytes: Vec<u8>,
        stderr: String,
    ) -> Self {
        let stdout = String::from_utf8_lossy(&stdout_bytes).into_owned();
        Self { status, stdout, stdout_bytes, stderr, command_line }
    }

    /// Checks for exit code 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.code(0)
    }

    /// Checks the exit code.
    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit code {code}\n{self}");
        self
    }

    /// Checks all of stdout, against `expected` after [`unindent`].
    #[track_caller]
    pub fn stdout_is(self, expected: &str) -> Self {
        self.check_equal("stdout", &self.stdout, expected);
        self
    }

    /// Checks all of stderr, against `expected` after [`unindent`].
    #[track_caller]
    pub fn stderr_is(self, expected: &str) -> Self {
        self.check_equal("stderr", &self.stderr, expected);
        self
    }

    /// Checks that stdout holds `text`.
    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} in stdout\n{self}");
        self
    }

    /// Checks that stderr holds `text`.
    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} in stderr\n{self}");
        self
    }

    /// Checks that a regular expression matches somewhere in stdout.
    #[track_caller]
    pub fn stdout_matches(self, pattern: &str) -> Self {
        assert!(matches(pattern, &self.stdout), "expected /{pattern}/ in stdout\n{self}");
        self
    }

    /// Checks that a regular expression matches somewhere in stderr.
    #[track_caller]
    pub fn stderr_matches(self, pattern: &str) -> Self {
        assert!(matches(pattern, &self.stderr), "expected /{pattern}/ in stderr\n{self}");
        self
    }

    /// Checks that neither stream holds `text`.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(!found, "expected no {text:?} in the output\n{self}");
        self
    }

    /// Stdout as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.stdout)
    }

    /// Stdout as JSON Lines.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| self.parse(line)).collect()
    }

    #[track_caller]
    fn parse(&self, text: &str) -> Value {
        match serde_json::from_str(text) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON in stdout: {error}\n{self}"),
        }
    }

    #[track_caller]
    fn check_equal(&self, stream: &str, actual: &str, expected: &str) {
        let expected = unindent(expected);
        if actual == expected {
            return;
        }
        let [actual, expected] = [actual, &expected].map(|text| text.split_inclusive('\n'));
        let same = actual.clone().zip(expected.clone()).take_while(|(a, b)| a == b).count();
        let [actual, expected] = [actual, expected].map(|mut lines| lines.nth(same).unwrap_or(""));
        panic!(
            "{stream} differs at line {}\nexpected: {expected:?}\n  actual: {actual:?}\n{self}",
            same + 1
        );
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transcript = transcript(&self.command_line, &self.stdout, &self.stderr);
        write!(f, "{transcript}--- {}", self.status)
    }
}

pub(crate) fn transcript(command_line: &str, stdout: &str, stderr: &str) -> String {
    let (stdout, stderr) = (shortened(stdout), shortened(stderr));
    format!("$ {command_line}\n--- stdout\n{stdout}\n--- stderr\n{stderr}\n")
}

fn shortened(text: &str) -> String {
    if text.len() <= 2 * SHOWN_BYTES {
        return text.trim_end().to_owned();
    }
    let head = text.floor_char_boundary(SHOWN_BYTES);
    let tail = text.floor_char_boundary(text.len() - SHOWN_BYTES);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

#[track_caller]
fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).expect("a valid regular expression").is_match(text)
}
