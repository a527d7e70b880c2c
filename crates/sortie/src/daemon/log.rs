//! Prints the daemon's log.

use std::sync::Arc;

use clap::ValueEnum;
use sortie_daemon::{Level, Log, LogLine};
use sortie_text::{one_line, terminal_safe_json};

use crate::console::{Console, Verbosity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn to_stderr(format: LogFormat, console: &Console) -> Log {
    let threshold = match console.verbosity {
        Verbosity::Quiet => Level::Warning,
        Verbosity::Normal => Level::Info,
        Verbosity::Verbose => Level::Debug,
    };
    let (console, is_journald) = (console.clone(), is_journald());
    Arc::new(move |line: LogLine| {
        if line.level < threshold {
            return;
        }
        let (priority, level) = match line.level {
            Level::Debug => (7, "debug"),
            Level::Info => (6, "info"),
            Level::Warning => (4, "warning"),
            Level::Error => (3, "error"),
        };
        let text = || {
            one_line(
                &line
                    .plan
                    .as_ref()
                    .map_or(line.message.clone(), |plan| format!("{plan}: {}", line.message)),
            )
        };
        let entry = match format {
            LogFormat::Json => terminal_safe_json(serde_json::to_string(&line).unwrap_or_default()),
            LogFormat::Text if is_journald => text(),
            LogFormat::Text => format!("{:.0} {level:<7} {}", line.at, text()),
        };
        console.note(&if is_journald { format!("<{priority}>{entry}") } else { entry });
    })
}

/// systemd names the stream that it reads. A shell in a service inherits the variable, but not the stream.
fn is_journald() -> bool {
    let stream =
        rustix::fs::fstat(std::io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM").is_ok_and(|named| named == stream))
}
