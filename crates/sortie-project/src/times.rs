//! Reads the times that people type.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// Parses a date or a time. Without an offset it is this machine's.
pub fn time(text: &str) -> Result<Timestamp, String> {
    let local = || text.parse::<DateTime>().and_then(|time| TimeZone::system().to_timestamp(time));
    text.parse()
        .or_else(|_| local())
        .map_err(|_| "it must be a time such as 2030-03-30T12:00:00Z, or a date".to_owned())
}

/// Reads an age or a [`time`].
pub fn past(text: &str) -> Result<Timestamp, &'static str> {
    // A bare number could be days, seconds or a year.
    let age =
        sortie_plan::parse_duration(text).ok().filter(|_| text.ends_with(char::is_alphabetic));
    let then = age.map(|age| Timestamp::now().saturating_sub(age).unwrap_or(Timestamp::MIN));
    then.or_else(|| time(text).ok()).ok_or(
        "it must be an age such as 7d or 12h, a date, or a time such as 2030-03-30T12:00:00Z",
    )
}
