//! Durations, sizes and numbers of hosts, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::Amount;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UnitError {
    #[error("`{0}` is not a duration, such as 30s, 500ms, 5m or 1h30m")]
    Duration(String),
    #[error("`{0}` is longer than the limit of 100 years")]
    TooLong(String),
    #[error("`{0}` is not a size, such as 4096, 64KiB or 8MiB")]
    Size(String),
    #[error("`{0}` is not a number of hosts or a percentage up to 100, such as 5 or 25%")]
    Amount(String),
}

const MILLISECONDS: [(&str, u64); 6] = [
    ("w", 604_800_000),
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];

/// This is short enough that adding a few such durations to the current time cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Splits `1.5h30m` into 1.5, `h` and `30m`.
fn number_and_unit(text: &str) -> Option<(f64, &str, &str)> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, rest) = text.split_at(digits);
    let rest = rest.trim_start();
    let letters = rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len());
    let (unit, rest) = rest.split_at(letters);
    Some((number.parse().ok()?, unit, rest.trim_start()))
}

/// Reads `30s`, `500ms`, `1h30m` or `1.5d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let invalid = || UnitError::Duration(text.to_owned());
    let mut rest = text.trim();
    let mut milliseconds = 0.0;
    loop {
        let (number, unit, after) = number_and_unit(rest).ok_or_else(invalid)?;
        let unit = match unit {
            "" if rest == text.trim() && after.is_empty() => "s",
            "sec" | "secs" | "second" | "seconds" => "s",
            "min" | "mins" | "minute" | "minutes" => "m",
            "hour" | "hours" => "h",
            "day" | "days" => "d",
            "week" | "weeks" => "w",
            other => other,
        };
        let (_, scale) = MILLISECONDS.iter().find(|(name, _)| *name == unit).ok_or_else(invalid)?;
        milliseconds += number * *scale as f64;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    if milliseconds > LONGEST.as_millis() as f64 {
        return Err(UnitError::TooLong(text.to_owned()));
    }
    Ok(Duration::from_micros((milliseconds * 1000.0).round() as u64))
}

/// The shortest exact spelling, to the millisecond: `1h30m`, `1s500ms`.
pub fn format_duration(duration: Duration) -> String {
    let mut left = duration.as_millis();
    let mut text = String::new();
    for &(unit, scale) in &MILLISECONDS[1..] {
        let count = left / u128::from(scale);
        left %= u128::from(scale);
        if count > 0 {
            text += &format!("{count}{unit}");
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

pub(crate) fn parse_size(text: &str) -> Result<usize, UnitError> {
    let invalid = || UnitError::Size(text.to_owned());
    let Some((number, unit, "")) = number_and_unit(text.trim()) else { return Err(invalid()) };
    let scale: u32 = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        _ => return Err(invalid()),
    };
    Ok((number * f64::from(scale)) as usize)
}

impl FromStr for Amount {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Amount, UnitError> {
        let is_plain =
            text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || ".%".contains(c));
        let amount = match text.trim().strip_suffix('%') {
            _ if !is_plain => None,
            Some(percent) => (percent.trim_end().parse().ok())
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(Amount::Percent),
            None => text.trim().parse().ok().map(Amount::Count),
        };
        amount.ok_or_else(|| UnitError::Amount(text.to_owned()))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Amount::Count(count) => write!(f, "{count}"),
            Amount::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
