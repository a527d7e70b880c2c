//! Dates and durations. A time is RFC 3339 text or seconds since 1970, and is shown in UTC unless asked otherwise.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use minijinja::value::Kwargs;
use minijinja::{Error, State, Value};

use super::{argument, expected, invalid};
use crate::template::environment::Library;
use crate::template::{CLOCK, Globals};
use crate::value;

const UNITS: [(&str, u64); 4] = [("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1)];

pub(super) fn register(library: &mut Library) {
    library.filter("strftime", strftime);
    library.filter("timestamp", |input: &Value| time_of(input).map(|time| time.as_second()));
    library.filter("duration", duration);
}

pub(in crate::template) fn now(state: &mut State, options: Kwargs) -> Result<String, Error> {
    let pattern = options.get::<Option<&str>>("fmt")?.unwrap_or("%Y-%m-%dT%H:%M:%S%:z");
    format(read_clock(state)?, pattern, &options)
}

fn read_clock(state: &mut State) -> Result<Timestamp, Error> {
    match state.lookup(CLOCK).filter(|clock| clock.as_object().is_some()) {
        Some(clock) => time_of(&clock.call(state, &[])?),
        None => Ok(Globals::current().and_then(|run| run.time).unwrap_or_else(Timestamp::now)),
    }
}

/// Accepts both `time | strftime(format)` and Ansible's `format | strftime(time)`.
fn strftime(
    state: &mut State,
    input: &Value,
    other: Option<Value>,
    options: Kwargs,
) -> Result<String, Error> {
    let other = argument(other, &options, "second")?;
    match (input.as_str().filter(|text| text.contains('%')), &other) {
        (Some(pattern), Some(time)) => format(time_of(time)?, pattern, &options),
        (Some(pattern), None) => format(read_clock(state)?, pattern, &options),
        (None, Some(pattern)) => format(time_of(input)?, &value::print(pattern)?, &options),
        (None, None) => Err(invalid("`strftime` needs a format, such as '%Y-%m-%d'")),
    }
}

fn format(time: Timestamp, pattern: &str, options: &Kwargs) -> Result<String, Error> {
    let zone = options.get::<Option<&str>>("timezone")?;
    let zone = match (options.get::<Option<bool>>("utc")?, zone) {
        (Some(true), _) | (None, None) => jiff::tz::TimeZone::UTC,
        (Some(false), None) => jiff::tz::TimeZone::system(),
        (_, Some(name)) => jiff::tz::TimeZone::get(name)
            .map_err(|_| invalid(format!("there is no time zone `{name}`")))?,
    };
    options.assert_all_used()?;
    strtime::format(pattern, &time.to_zoned_datetime(zone))
        .map_err(|error| invalid(format!("bad time format: {error}")))
}

fn seconds_of(input: &Value) -> Option<f64> {
    let text = (input.is_number() || input.as_str().is_some()).then(|| input.to_string())?;
    text.trim().parse::<f64>().ok().filter(|seconds| seconds.is_finite())
}

fn time_of(input: &Value) -> Result<Timestamp, Error> {
    if let Some(seconds) = seconds_of(input) {
        return Timestamp::from_second(seconds.floor() as i64)
            .map_err(|_| invalid("this time is out of range"));
    }
    let text = input.as_str().ok_or_else(|| expected("a time", input))?.trim();
    let in_utc = || {
        Some(
            text.parse::<DateTime>()
                .ok()?
                .to_zoned_datetime(jiff::tz::TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    };
    let time = text.parse().ok().or_else(in_utc);
    time.ok_or_else(|| {
        invalid("a time looks like 2030-01-31T12:00:00Z or 2030-01-31, or is seconds since 1970")
    })
}

/// Formats seconds as `1h 2m 3s`.
fn duration(input: &Value) -> Result<String, Error> {
    let seconds = seconds_of(input).ok_or_else(|| expected("a number of seconds", input))?.round();
    let mut rest = seconds.abs() as u64;
    let mut parts = Vec::new();
    for (unit, length) in UNITS {
        if rest >= length {
            parts.push(format!("{}{unit}", rest / length));
            rest %= length;
        }
    }
    let sign = if seconds < 0.0 { "-" } else { "" };
    Ok(if parts.is_empty() { "0s".to_owned() } else { format!("{sign}{}", parts.join(" ")) })
}
