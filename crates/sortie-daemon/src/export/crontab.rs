//! Exports an entry as a line for a user's crontab.

use sortie_plan::{CatchUp, Overlap};

use super::calendar::Calendar;
use super::invocation::{Inexpressible, Invocation, Rendered, is_plain};

pub(super) fn render(invocation: &Invocation) -> Result<Rendered, Inexpressible> {
    let entry = invocation.entry;
    let calendar = Calendar::of(entry)?;
    let times = calendar.crontab()?;
    if invocation.arguments.iter().any(|word| word.contains(char::is_control)) {
        return Err(Inexpressible::ControlCharacter);
    }
    let zone = calendar.zone_name();
    let notes = [
        Some(format!(
            "`timezone`: a cron that ignores CRON_TZ, as Debian's does, uses the machine's zone and not {zone}"
        )),
        calendar
            .has_clock_changes()
            .then(|| "on the days that clocks change, each cron has its own rules".to_owned()),
        (entry.overlap == Overlap::Queue)
            .then(|| "`overlap: queue`: any number of firings may wait, not only one".to_owned()),
        (entry.overlap == Overlap::Replace)
            .then(|| "`overlap: replace`: cron can't replace a run, so it skips".to_owned()),
        (entry.catch_up == CatchUp::Last)
            .then(|| "`catch_up`: cron makes up for no missed firing".to_owned()),
        (!entry.jitter.is_zero()).then(|| "`jitter`: cron starts on the minute".to_owned()),
    ];
    // With `-o`, a process that a local step leaves running does not inherit the lock.
    let flock = if entry.overlap == Overlap::Queue { "flock -o" } else { "flock -o -n" };
    let command: Vec<_> = std::iter::once(invocation.program)
        .chain(invocation.arguments.iter().map(String::as_str))
        .map(quote)
        .collect();
    let (folder, name) = (quote(invocation.folder), invocation.name);
    let text = format!(
        "CRON_TZ={zone}\n{times} cd {folder} && {flock} \"$HOME/.{name}.lock\" {}\n",
        command.join(" ")
    );
    Ok(Rendered { files: vec![("cron", text)], notes: notes.into_iter().flatten().collect() })
}

/// Quotes a word for cron and then for `sh`. Cron ends the command at a bare `%`, and some crons halve two backslashes.
fn quote(word: &str) -> String {
    if is_plain(word) {
        return word.to_owned();
    }
    let escaped = word.chars().map(|character| match character {
        '\'' | '%' => format!("'\\{character}'"),
        '\\' => "\\''".to_owned(),
        _ => character.to_string(),
    });
    format!("'{}'", escaped.collect::<String>())
}
