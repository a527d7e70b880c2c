//! A line for a user's crontab.

use sortie_plan::{CatchUp, Overlap};

use super::calendar::Calendar;
use super::{Export, Task, is_plain};

pub fn export(task: &Task) -> Result<Export, String> {
    let entry = task.entry;
    let refuse = |what: String| format!("a crontab can't express {what}");
    let calendar = Calendar::of(entry).map_err(refuse)?;
    let times = calendar.crontab().map_err(refuse)?;
    if task.arguments.iter().any(|word| word.contains(char::is_control)) {
        return Err(refuse("a line break or a control character in a param or a path".to_owned()));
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
    // `-o` keeps the lock from whatever a step leaves running here.
    let flock = if entry.overlap == Overlap::Queue { "flock -o" } else { "flock -o -n" };
    let command: Vec<_> = std::iter::once(task.program)
        .chain(task.arguments.iter().map(String::as_str))
        .map(quote)
        .collect();
    let (folder, name) = (quote(task.folder), &task.name);
    let text = format!(
        "CRON_TZ={zone}\n{times} cd {folder} && {flock} \"$HOME/.{name}.lock\" {}\n",
        command.join(" ")
    );
    Ok(Export { files: vec![("cron", text)], notes: notes.into_iter().flatten().collect() })
}

/// For cron and then `sh`. Cron ends the command at a bare `%`, and some crons halve two backslashes.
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
