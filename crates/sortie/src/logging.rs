//! The debug log, which `SORTIE_LOG` turns on.

use std::io;

use sortie_syntax::Diagnostic;
use sortie_syntax::mask::mask_for_log;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::console::Console;

/// Sends the log to stderr, if `SORTIE_LOG` names a level.
pub fn init(console: &Console) -> Result<(), Diagnostic> {
    let Some(value) = std::env::var_os("SORTIE_LOG").filter(|value| !value.is_empty()) else {
        return Ok(());
    };
    let level: LevelFilter = value.to_string_lossy().parse().map_err(|_| {
        Diagnostic::error("usage::log", format!("SORTIE_LOG is {value:?}, which is not a level"))
            .help("set it to `debug`, `trace` or `off`")
    })?;
    let console = console.clone();
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(move || LogWriter(console.clone()));
    // A dependency may log what it sends, so only sortie's own crates are let through.
    let own_crates = Targets::new().with_target("sortie", level);
    tracing_subscriber::registry().with(own_crates).with(lines).init();
    Ok(())
}

/// Prints above the progress display. Each write is one event, and becomes one line with no control characters.
struct LogWriter(Console);

impl io::Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // An included plan's inventory may take a user or an address from a secret.
        let line = mask_for_log(String::from_utf8_lossy(event).into_owned());
        self.0.note(&sortie_text::one_line(&line));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
