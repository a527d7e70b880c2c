//! Exports an entry as a service and a timer.

use sortie_plan::{CatchUp, Overlap, When};
use sortie_text::one_line;

use super::calendar::{Calendar, Field};
use super::invocation::{Inexpressible, Invocation, Rendered, is_plain};

const WEEKDAYS: [&str; 7] = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];

pub(super) fn render(invocation: &Invocation) -> Result<Rendered, Inexpressible> {
    let entry = invocation.entry;
    let mut notes = Vec::new();
    let mut timer = match (Calendar::of(entry), &entry.when) {
        (Ok(calendar), _) => {
            if calendar.has_clock_changes() {
                notes.push(
                    "on the days that clocks change, systemd leaves out a time that does not exist, where sortie runs it \
                     right after the gap; and it runs a repeated hour once, where sortie runs a wildcard hour twice"
                        .to_owned(),
                );
            }
            let mut lines = on_calendar(&calendar);
            lines.extend((entry.catch_up == CatchUp::Last).then(|| "Persistent=true".to_owned()));
            lines
        }
        (Err(what), When::Every(period)) => {
            notes.push(format!("{what} fits no calendar, so it counts from the timer's start, and `catch_up` does nothing"));
            ["OnActiveSec", "OnUnitActiveSec"]
                .map(|key| format!("{key}={}ms", period.as_millis()))
                .to_vec()
        }
        (Err(what), When::Cron { .. }) => return Err(what),
    };
    timer.push("AccuracySec=1s".to_owned());
    timer.extend(
        (!entry.jitter.is_zero())
            .then(|| format!("RandomizedDelaySec={}ms", entry.jitter.as_millis())),
    );
    if entry.overlap != Overlap::Queue {
        notes.push(format!(
            "`overlap: {}`: systemd lets a run finish, and then starts one that fell due meanwhile",
            entry.overlap
        ));
    }

    // A backslash at a line's end would join the next line to it.
    let unit = format!(
        "[Unit]\nDescription=sortie run {}\n",
        one_line(invocation.plan).replace('%', "%%").replace('\\', "/")
    );
    let arguments = invocation.arguments.iter().map(|word| quote(&word.replace('$', "$$")));
    let command: Vec<_> = std::iter::once(quote(invocation.program)).chain(arguments).collect();
    let user = std::env::var("USER").ok().filter(|user| is_plain(user));
    let service = format!(
        "{unit}Wants=network-online.target\nAfter=network-online.target\n\n\
         [Service]\nType=oneshot\n{}WorkingDirectory={}/\nExecStart={}\nKillMode=mixed\nTimeoutStopSec=15min\n",
        user.map(|user| format!("User={user}\n")).unwrap_or_default(),
        invocation.folder.trim_end_matches('/').replace('%', "%%"),
        command.join(" "),
    );
    let timer =
        format!("{unit}\n[Timer]\n{}\n\n[Install]\nWantedBy=timers.target\n", timer.join("\n"));
    Ok(Rendered { files: vec![("service", service), ("timer", timer)], notes })
}

/// An `OnCalendar` line needs both its day and its weekday to match, so `either_day` takes two lines.
fn on_calendar(calendar: &Calendar) -> Vec<String> {
    let numbers = |field: &Field| {
        if field.is_full {
            "*".to_owned()
        } else {
            field.listed("..", |value| format!("{value:02}"))
        }
    };
    // The days are listed one by one, since systemd's week starts on Monday and its ranges can't wrap around.
    let names = calendar.weekdays.values.iter().map(|&day| WEEKDAYS[usize::from(day) % 7]);
    let weekdays = if calendar.weekdays.is_full {
        String::new()
    } else {
        names.collect::<Vec<_>>().join(",") + " "
    };
    let time = [&calendar.hours, &calendar.minutes, &calendar.seconds].map(numbers).join(":");
    let line = |weekdays: &str, days: &str| {
        format!(
            "OnCalendar={weekdays}*-{}-{days} {time} {}",
            numbers(&calendar.months),
            calendar.zone_name()
        )
    };
    let days = numbers(&calendar.days);
    if calendar.either_day {
        vec![line("", &days), line(&weekdays, "*")]
    } else {
        vec![line(&weekdays, &days)]
    }
}

fn quote(word: &str) -> String {
    if is_plain(word) {
        return word.to_owned();
    }
    let escaped = word.chars().map(|character| match character {
        '%' => "%%".to_owned(),
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
