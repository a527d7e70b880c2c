//! Copies a command's output into its task's result, and relays it live.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use parking_lot::Mutex;
use sortie_journal::event::{Loss, Stream, TaskRef, TaskResult, new};
use sortie_remote::{CommandResult, Exit, Output, OutputSink};

use super::Run;

const SLOW: Duration = Duration::from_millis(900);
/// Live output is sent by the line, so that no secret is split. A longer line is not shown live.
const LONGEST_LINE: usize = 64 << 10;

/// When to send [`EventKind::TaskPrinted`](crate::EventKind::TaskPrinted). Following a task's output costs its host some work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LiveOutput {
    /// Never.
    #[default]
    Never,
    /// Once a task has run for about a second.
    Slow,
    /// For all that a task prints.
    Always,
}

/// Copies `outcome` into `result`. With `has_secrets`, lines that truncation split are left out, since they may hold
/// half of a secret.
pub(super) fn take_output(result: &mut TaskResult, outcome: &CommandResult, has_secrets: bool) {
    result.exit_code = outcome.exit.code();
    result.signal = if let Exit::Signal(signal) = outcome.exit { Some(signal) } else { None };
    (result.stdout_loss, result.stderr_loss) = (loss(&outcome.stdout), loss(&outcome.stderr));
    result.cut = result.stdout_loss.or(result.stderr_loss).is_some();
    (result.stdout, result.stdout_base64) = text(&outcome.stdout, has_secrets);
    (result.stderr, result.stderr_base64) = text(&outcome.stderr, has_secrets);
}

fn loss(output: &Output) -> Option<Loss> {
    output.cut.map(|_| Loss::Cut).or(output.incomplete.then_some(Loss::NotStored))
}

fn text(output: &Output, has_secrets: bool) -> (String, Option<Box<str>>) {
    let lossy = String::from_utf8_lossy;
    let Some(cut) = output.cut else {
        let mut text = lossy(&output.bytes).into_owned();
        let exact = (text.as_bytes() != output.bytes).then(|| BASE64.encode(&output.bytes).into());
        if output.incomplete {
            text.extend(["\n", Loss::NOT_STORED_NOTE, "\n"]);
        }
        return (text, exact);
    };
    let (mut head, mut tail) = output.bytes.split_at(cut.at.min(output.bytes.len()));
    if has_secrets {
        head =
            &head[..head.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1)];
        tail = &tail[tail
            .iter()
            .position(|&byte| byte == b'\n')
            .map_or(tail.len(), |newline| newline + 1)..];
    }
    let dropped = cut.dropped + (output.bytes.len() - head.len() - tail.len()) as u64;
    // The text is joined at its exact size, since it may be kept to the end of the run.
    (
        [lossy(head), format!("\n[… {dropped}{}\n", Loss::CUT_NOTE).into(), lossy(tail)].concat(),
        None,
    )
}

/// Turns a running command's bytes into events. An unfinished last line is sent when the relay is dropped.
struct OutputRelay {
    run: Arc<Run>,
    task: TaskRef,
    quiet_until: Instant,
    stdout: Mutex<PartialLine>,
    stderr: Mutex<PartialLine>,
}

/// The start of a line.
#[derive(Default)]
struct PartialLine {
    bytes: Vec<u8>,
    too_long: bool,
}

pub(super) fn follow(run: &Arc<Run>, task: TaskRef) -> Option<OutputSink> {
    let quiet = match run.live_output {
        LiveOutput::Never => return None,
        LiveOutput::Slow => SLOW,
        LiveOutput::Always => Duration::ZERO,
    };
    let (stdout, stderr) = Default::default();
    let follower =
        OutputRelay { run: run.clone(), task, quiet_until: Instant::now() + quiet, stdout, stderr };
    Some(Arc::new(move |stream, bytes| match stream {
        sortie_remote::Stream::Stdout => {
            follower.say(Stream::Stdout, &follower.stdout.lock().lines(bytes))
        }
        sortie_remote::Stream::Stderr => {
            follower.say(Stream::Stderr, &follower.stderr.lock().lines(bytes))
        }
    }))
}

impl PartialLine {
    /// Returns the lines that `more` completes.
    fn lines(&mut self, more: &[u8]) -> Vec<u8> {
        let mut lines = Vec::new();
        for piece in more.split_inclusive(|&byte| byte == b'\n') {
            self.too_long |= self.bytes.len() + piece.len() > LONGEST_LINE;
            if !self.too_long {
                self.bytes.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                lines.extend(self.take());
            }
        }
        lines
    }

    fn take(&mut self) -> Vec<u8> {
        let line = std::mem::take(self);
        if line.too_long { "[… a very long line …]\n".into() } else { line.bytes }
    }
}

impl OutputRelay {
    fn say(&self, stream: Stream, lines: &[u8]) {
        if !lines.is_empty() && Instant::now() >= self.quiet_until {
            let text = String::from_utf8_lossy(lines).into_owned();
            self.run.recorder.emit(new::TaskPrinted { task: self.task.clone(), stream, text });
        }
    }
}

impl Drop for OutputRelay {
    fn drop(&mut self) {
        self.say(Stream::Stdout, &self.stdout.lock().take());
        self.say(Stream::Stderr, &self.stderr.lock().take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_split_across_chunks_is_sent_whole() {
        let mut partial = PartialLine::default();
        assert_eq!(partial.lines(b"one\nhun"), b"one\n");
        assert_eq!(partial.lines(b"ter"), b"");
        assert_eq!(partial.lines(b"2\nrest"), b"hunter2\n");
        assert_eq!(partial.take(), b"rest");
    }

    #[test]
    fn a_cut_leaves_no_half_of_a_secret() {
        let cut = Some(sortie_remote::Cut { at: 7, dropped: 100 });
        let output = Output { bytes: b"one\nhunr2\nlast\n".to_vec(), cut, incomplete: false };
        assert_eq!(text(&output, true).0, "one\n\n[… 106 bytes cut …]\nlast\n");
        assert_eq!(text(&output, false).0, "one\nhun\n[… 100 bytes cut …]\nr2\nlast\n");
    }
}
