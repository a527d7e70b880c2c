//! `-v`: each line that a host prints, after its name.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use sortie_engine::{Stream, TaskRef};
use sortie_text::{Style, clean, one_line, pad};

use crate::console::Console;

/// The output of a step that may be retried is held for this long. Most failing attempts end right after printing why,
/// and are then reported in one line without their output.
const HOLD: SignedDuration = SignedDuration::from_secs(2);

pub struct HostOutput {
    console: Console,
    /// Whether the hosts' stdout is the command's result, and so goes to our stdout.
    pub is_result: bool,
    pub host_width: usize,
    held: HashMap<TaskRef, VecDeque<(Timestamp, Stream, String)>>,
}

impl HostOutput {
    pub fn new(console: Console) -> HostOutput {
        HostOutput { console, is_result: false, host_width: 0, held: HashMap::new() }
    }

    pub fn print(&self, task: &TaskRef, stream: Stream, text: &str) {
        let host = Style::Cyan.paint(pad(&one_line(&task.host), self.host_width));
        let rule = if stream == Stream::Stderr { Style::Yellow } else { Style::Dim }.paint("│");
        let lines: String =
            clean(text).lines().map(|line| format!("{host} {rule} {line}\n")).collect();
        match stream {
            _ if lines.is_empty() => {}
            Stream::Stdout if self.is_result => self.console.result(&lines),
            _ => self.console.note(&lines),
        }
    }

    pub fn hold(&mut self, at: Timestamp, task: &TaskRef, stream: Stream, text: &str) {
        self.held.entry(task.clone()).or_default().push_back((at, stream, text.to_owned()));
    }

    pub fn discard(&mut self, task: &TaskRef) {
        self.held.remove(task);
    }

    pub fn release(&mut self, task: &TaskRef) {
        for (_, stream, text) in self.held.remove(task).unwrap_or_default() {
            self.print(task, stream, &text);
        }
    }

    pub fn release_old(&mut self, now: Timestamp) {
        let mut held = std::mem::take(&mut self.held);
        for (task, pieces) in &mut held {
            while let Some((_, stream, text)) =
                pieces.pop_front_if(|(at, ..)| now.duration_since(*at) >= HOLD)
            {
                self.print(task, stream, &text);
            }
        }
        self.held = held;
    }
}
