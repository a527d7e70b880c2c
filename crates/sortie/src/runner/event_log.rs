//! `--events`: a line of JSON per event.

use std::fs::File;
use std::sync::Arc;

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
        let is_wanted = match event.kind {
            // Without -v, live output is only fetched for the progress display.
            EventKind::TaskPrinted { .. } => self.console.verbosity == Verbosity::Verbose,
            // These events are the journal's own bookkeeping, and no script should depend on them.
            EventKind::CommandSent { .. }
            | EventKind::CommandDropped { .. }
            | EventKind::InputPinned { .. }
            | EventKind::SourceRewritten { .. }
            | EventKind::MachineReached { .. }
            | EventKind::SlotsChosen { .. }
            | EventKind::SourceRead { .. }
            | EventKind::SpoolsRemoved { .. } => false,
            _ => true,
        };
        if !is_wanted || matches!(self.target, Target::Nowhere) {
            return;
        }
        let Ok(line) = to_json(event).map(terminal_safe_json) else { return };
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

/// Leaves out the fields that are only the journal's bookkeeping.
fn to_json(event: &Event) -> serde_json::Result<String> {
    let mut event = event.clone();
    match &mut event.kind {
        EventKind::RunStarted(info) => Arc::make_mut(info).baseline = None,
        EventKind::StepsAdded { baseline, .. } => *baseline = None,
        EventKind::LockTaken { held_as, .. } => *held_as = None,
        _ => {}
    }
    serde_json::to_string(&event)
}
