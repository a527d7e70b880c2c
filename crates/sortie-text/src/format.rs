//! Colours, widths and short phrases.
//!
//! Text carries its colours as SGR sequences, which are dropped where they are not wanted. Text from a host or a user
//! must go through [`clean`] first.

use std::fmt::Display;

use sortie_syntax::printable;
use unicode_width::UnicodeWidthChar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Style {
    pub fn paint(self, text: impl Display) -> String {
        format!("\x1b[{}m{text}\x1b[0m", self as u8)
    }

    /// Whether a line begins in this style.
    pub fn starts(self, line: &str) -> bool {
        line.starts_with(&format!("\x1b[{}m", self as u8))
    }
}

/// Splits text into pieces, each paired with the colour sequence that follows it, if any.
fn pieces(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let colour = text.match_indices("\x1b[").find_map(|(start, _)| {
            let after =
                text[start + 2..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
            after.strip_prefix('m').map(|rest| (start, text.len() - rest.len()))
        });
        let (start, end) = colour.unwrap_or((text.len(), text.len()));
        let piece = (&text[..start], &text[start..end]);
        text = &text[end..];
        Some(piece)
    })
}

/// Makes every control character visible, except newlines, tabs and, if wanted, colours.
pub fn for_terminal(text: &str, colours: bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for (piece, colour) in pieces(text) {
        safe.push_str(&printable(piece));
        if colours {
            safe.push_str(colour);
        }
    }
    safe
}

/// Makes untrusted text safe to show. Colours are dropped, a carriage return ends a line, and other control characters
/// are made visible.
pub fn clean(text: &str) -> String {
    if text.contains('\r') {
        for_terminal(&text.replace("\r\n", "\n").replace('\r', "\n"), false)
    } else {
        for_terminal(text, false)
    }
}

/// Ends JSON with a newline, and escapes the control characters that JSON allows but terminals obey.
pub fn terminal_safe_json(json: String) -> String {
    let is_control = |character: char| character.is_control() && character != '\n';
    if !json.contains(is_control) {
        return json + "\n";
    }
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if is_control(character) {
            safe.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            safe.push(character);
        }
    }
    safe + "\n"
}

/// Like [`clean`], on one line.
pub fn one_line(text: &str) -> String {
    clean(text).trim().replace(['\n', '\t'], " ")
}

/// The last line that is not blank, cleaned.
pub fn last_line(text: &str) -> Option<String> {
    text.rsplit(['\n', '\r']).map(one_line).find(|line| !line.is_empty())
}

/// How many columns a line takes.
pub fn width(line: &str) -> usize {
    pieces(line).flat_map(|(piece, _)| piece.chars()).map(|c| c.width().unwrap_or(1)).sum()
}

/// Cuts a line to at most `columns`, with an ellipsis.
pub fn fit(line: &str, columns: usize) -> String {
    if width(line) <= columns {
        return line.to_owned();
    }
    let mut fitted = String::new();
    let mut used = 0;
    for (piece, colour) in pieces(line) {
        for character in piece.chars() {
            if used < columns {
                used += character.width().unwrap_or(1);
                fitted.push(if used < columns { character } else { '…' });
            }
        }
        fitted.push_str(colour);
    }
    fitted
}

/// Fills a line with spaces up to `columns`.
pub fn pad(line: &str, columns: usize) -> String {
    format!("{line}{}", " ".repeat(columns.saturating_sub(width(line))))
}

/// Puts `prefix` before each line.
pub fn indent(prefix: &str, text: &str) -> String {
    let lines = text.lines().map(|line| format!("{prefix}{line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// Lines up cells in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut widths: Vec<usize> = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (widest, cell) in widths.iter_mut().zip(row) {
            *widest = width(cell).max(*widest);
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, columns)| **columns > 0);
        let cells: Vec<String> = cells.map(|(cell, columns)| pad(cell, *columns)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `1 host`, `2 hosts`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A time, to about two figures: `40ms`, `1.5s`, `30s`, `2m 5s`, `1h 10m`.
pub fn seconds(time: f64) -> String {
    let time = time.max(0.0);
    let tenths = |number: f64| (number * 10.0).round() / 10.0;
    let pair = |big: u64, big_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{big}{big_unit}"),
        _ => format!("{big}{big_unit} {small}{small_unit}"),
    };
    match time.round() as u64 {
        _ if time < 0.00995 => format!("{}ms", tenths(time * 1000.0)),
        _ if time < 0.9995 => format!("{}ms", (time * 1000.0).round()),
        ..10 => format!("{}s", tenths(time)),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => pair(whole / 60, "m", whole % 60, "s"),
        whole => pair(whole / 3600, "h", whole % 3600 / 60, "m"),
    }
}

/// Formats a time in this machine's time zone.
pub fn local_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_leaves_no_control_character() {
        assert_eq!(clean("\x1b[1;31mred\x1b[0m\r\nnext\rover"), "red\nnext\nover");
        assert_eq!(clean("\x1b]0;title\x07\x1b[2J\u{9b}"), "␛]0;title␇␛[2J\u{FFFD}");
        // Dropping one sequence must not join the halves of another.
        assert_eq!(for_terminal(&clean("\x1b[\x1b[0m31m"), true), "␛[31m");
    }

    #[test]
    fn fitting_counts_columns_and_keeps_colours() {
        assert_eq!(fit("abcdef", 6), "abcdef");
        assert_eq!(fit(&Style::Red.paint("abcdef"), 4), Style::Red.paint("abc…"));
        assert_eq!(fit("日本語です", 6), "日本…");
        assert_eq!(fit("abc", 0), "");
    }

    #[test]
    fn times_are_short() {
        let times = [0.00034, 0.04, 0.9999, 1.54, 30.0, 59.7, 125.0, 4200.0];
        let expected = ["0.3ms", "40ms", "1s", "1.5s", "30s", "1m", "2m 5s", "1h 10m"];
        assert_eq!(times.map(seconds), expected);
    }
}
