//! `--events`: a line of JSON per event.

use std::fs::File;

use sortie_engine::{Event, EventKind};
use sortie_syntax::Diagnostic;
use sortie_text::{Style, one_line, terminal_safe_json};

use crate::console::{Console, Verbosity, Writer};
use crate::flags::ReportFlags;
use crate::private_file;

pub struct EventLog {
    console: Console,
    target: Target,
    /// The file is emptied only at the first event, because a refused run must not wipe the log of a run in progress.
    stale_file: Option<File>,
}

enum Target {
    Nowhere,
    Stdout,
    File { name: String, writer: Writer<File> },
}

impl EventLog {
    pub fn open(flags: &ReportFlags, console: &Console) -> Result<EventLog, Diagnostic> {
        let mut stale_file = None;
        let target = match &flags.events {
            None => Target::Nowhere,
            Some(_) if flags.events_on_stdout() => Target::Stdout,
            Some(path) => {
                let name = path.display().to_string();
                let file = private_file::open(path).and_then(|file| Ok((file.try_clone()?, file)));
                let (copy, file) = file.map_err(|error| {
                    Diagnostic::error(
                        "usage::events_file",
                        format!("cannot write events to {name}: {error}"),
                    )
                })?;
                stale_file = Some(copy);
                Target::File { name, writer: Writer::new(file) }
            }
        };
        Ok(EventLog { console: console.clone(), target, stale_file })
    }

    pub fn write(&mut self, event: &Event) {
        if let Some(file) = self.stale_file.take() {
            // A file that can't be emptied can't be written either, and `close` reports that.
            _ = private_file::reset(&file);
        }
        // Without -v, live output is only fetched for the progress display.
        let is_unwanted = matches!(event.kind, EventKind::TaskPrinted { .. })
            && self.console.verbosity != Verbosity::Verbose;
        if is_unwanted || matches!(self.target, Target::Nowhere) {
            return;
        }
        let Some(line) = event.public_json().map(terminal_safe_json) else { return };
        match &mut self.target {
            Target::File { writer, .. } => writer.write(&line),
            _ => self.console.verbatim(&line),
        }
    }

    /// Returns whether every event was written, and prints the error if not.
    pub fn close(&self) -> bool {
        let Target::File { name, writer } = &self.target else { return true };
        let Some(error) = writer.lost_output() else { return true };
        let mark = Style::Red.paint("✗");
        self.console.note(&format!("{mark} cannot write events to {}: {error}", one_line(name)));
        false
    }
}
