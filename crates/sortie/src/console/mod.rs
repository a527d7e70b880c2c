//! All output to stdout, stderr and the terminal goes through the console. It keeps the progress display and any open
//! prompt below what is printed, lets no control character through, and never fails.

mod prompt;
mod writer;

use std::fs::File;
use std::io::{IsTerminal, Stderr, Stdout};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::ColorChoice;
use rustix::termios::{OptionalActions, Termios};
use serde::Serialize;
use sortie_text::{fit, for_terminal, terminal_safe_json};

pub use prompt::SecretAnswer;
pub use writer::Writer;

use crate::exit::Exit;

const ERASE_BELOW: &str = "\r\x1b[J";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

#[derive(Clone)]
pub struct Console {
    shared: Arc<Shared>,
    pub verbosity: Verbosity,
    notes_are_results: bool,
}

struct Shared {
    screen: Mutex<Screen>,
    /// This lock is held while a question is open.
    asking: Mutex<()>,
    /// The terminal mode to restore, while a prompt has turned echo off.
    saved_mode: Mutex<Option<(File, Termios)>>,
    stdout_colours: bool,
    stderr_colours: bool,
}

struct Screen {
    stdout: Writer<Stdout>,
    stderr: Writer<Stderr>,
    /// Whether the progress display is showing below the cursor.
    has_frame: bool,
    /// The terminal, and the prompt that is showing on it.
    prompt: Option<(Writer<File>, String)>,
}

impl Screen {
    fn erase_frame(&mut self) {
        if std::mem::take(&mut self.has_frame) {
            self.stderr.write(ERASE_BELOW);
        }
    }

    fn write_above(&mut self, write: impl FnOnce(&mut Screen)) {
        self.erase_frame();
        if let Some((terminal, _)) = &mut self.prompt {
            terminal.write(ERASE_BELOW);
        }
        write(self);
        if let Some((terminal, prompt)) = &mut self.prompt {
            terminal.write(prompt);
        }
    }
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn supports_escapes(stream: impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn is_foreground(terminal: impl std::os::fd::AsFd) -> bool {
    let owner = rustix::termios::tcgetpgrp(terminal).ok();
    owner.is_none_or(|group| group == rustix::process::getpgrp())
}

impl Console {
    pub fn new(color: ColorChoice) -> Console {
        let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let colours = |capable: bool| match color {
            ColorChoice::Auto => capable && !unwanted,
            choice => choice == ColorChoice::Always,
        };
        let screen = Screen {
            stdout: Writer::new(std::io::stdout()),
            stderr: Writer::new(std::io::stderr()),
            has_frame: false,
            prompt: None,
        };
        let shared = Shared {
            screen: Mutex::new(screen),
            asking: Mutex::new(()),
            saved_mode: Mutex::new(None),
            stdout_colours: colours(supports_escapes(std::io::stdout())),
            stderr_colours: colours(supports_escapes(std::io::stderr())),
        };
        Console { shared: Arc::new(shared), verbosity: Verbosity::Normal, notes_are_results: false }
    }

    pub fn with_verbosity(&self, verbosity: Verbosity) -> Console {
        Console { verbosity, ..self.clone() }
    }

    /// Returns a console that prints its notes on stdout, for a command whose result is those notes.
    pub fn with_notes_as_results(&self) -> Console {
        Console { notes_are_results: true, ..self.clone() }
    }

    /// Whether a progress display can be drawn.
    pub fn is_terminal(&self) -> bool {
        supports_escapes(std::io::stderr())
    }

    /// The terminal's columns and rows.
    pub fn size(&self) -> (usize, usize) {
        match rustix::termios::tcgetwinsize(std::io::stderr()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
                (size.ws_col.into(), size.ws_row.into())
            }
            _ => (80, 24),
        }
    }

    /// Prints lines on stdout.
    pub fn result(&self, lines: &str) {
        self.verbatim(&with_newline(for_terminal(lines, self.shared.stdout_colours)));
    }

    /// Prints lines on stderr.
    pub fn note(&self, lines: &str) {
        if self.notes_are_results {
            return self.result(lines);
        }
        let lines = with_newline(for_terminal(lines, self.shared.stderr_colours));
        lock(&self.shared.screen).write_above(|screen| screen.stderr.write(&lines));
    }

    /// Like [`Console::note`], unless `-q` was given.
    pub fn remark(&self, lines: &str) {
        if self.verbosity > Verbosity::Quiet {
            self.note(lines);
        }
    }

    /// Prints trusted text on stdout, with nothing escaped.
    pub fn verbatim(&self, text: &str) {
        lock(&self.shared.screen).write_above(|screen| screen.stdout.write(text));
    }

    /// Prints a JSON document on stdout.
    pub fn document(&self, document: &impl Serialize) {
        match serde_json::to_string_pretty(document) {
            Ok(json) => self.verbatim(&terminal_safe_json(json)),
            Err(error) => self.note(&format!("cannot write the document: {error}")),
        }
    }

    /// Replaces the progress display. The cursor rests on a blank line above it, so that an echoed
    /// key, a resized window or another program's output can't make us erase the wrong lines.
    pub fn draw(&self, frame: &[String]) {
        let mut screen = lock(&self.shared.screen);
        if frame.is_empty() || screen.prompt.is_some() || !is_foreground(std::io::stderr()) {
            return screen.erase_frame();
        }
        let (columns, rows) = self.size();
        let frame = &frame[..frame.len().min(rows - 1)];
        let mut drawing = String::from("\r\x1b[K");
        for line in frame {
            let line = for_terminal(line, self.shared.stderr_colours);
            drawing.push_str(&format!("\r\n{}\x1b[K", fit(&line, columns - 1)));
        }
        drawing.push_str(&format!("\x1b[J\x1b[{}A\r", frame.len()));
        screen.stderr.write(&drawing);
        screen.has_frame = true;
    }

    /// Turns echo back on, if a prompt turned it off.
    pub fn restore_terminal(&self) {
        if let Some((terminal, mode)) = lock(&self.shared.saved_mode).take() {
            // This fails only if the terminal has been closed.
            let _ = rustix::termios::tcsetattr(terminal, OptionalActions::Now, &mode);
        }
    }

    /// Restores the terminal and ends the process, without waiting for any thread.
    pub fn exit(&self, mut exit: Exit) -> ! {
        self.restore_terminal();
        let mut screen = lock(&self.shared.screen);
        screen.erase_frame();
        if let Some((terminal, _)) = &mut screen.prompt {
            terminal.write(ERASE_BELOW);
        }
        if let Some(error) = screen.stdout.lost_output() {
            screen.stderr.write(&format!("cannot write to stdout: {error}\n"));
            if exit == Exit::Ok {
                exit = Exit::Failed;
            }
        }
        std::process::exit(exit as i32)
    }
}

fn with_newline(mut lines: String) -> String {
    if !lines.ends_with('\n') {
        lines.push('\n');
    }
    lines
}
