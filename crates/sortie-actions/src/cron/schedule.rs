//! The times of a cron job. Only what every cron accepts is allowed, since one bad line makes it ignore a whole file.

use sortie_plan::{FromValue, Shape, ValueType, invalid, scalar};
use sortie_syntax::{Diagnostic, Value};

const WORDS: [&str; 8] =
    ["@reboot", "@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/// What each field is called, its lowest and highest number, and the names for its numbers.
const FIELDS: [(&str, u32, u32, &str); 5] = [
    ("a minute", 0, 59, ""),
    ("an hour", 0, 23, ""),
    ("a day of the month", 1, 31, ""),
    ("a month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("a day of the week", 0, 7, "sun mon tue wed thu fri sat"),
];

/// It has one space between its fields.
#[derive(Clone, Debug)]
pub struct Schedule(pub String);

impl ValueType for Schedule {
    const SHAPE: Shape = Shape::Text;
}

impl FromValue for Schedule {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        let text = scalar(value, "a schedule")?;
        let fields: Vec<_> = text.split_whitespace().collect();
        let is_word = matches!(fields[..], [word] if WORDS.contains(&word));
        if !is_word && fields.len() != FIELDS.len() {
            return Err(invalid(format!("`{text}` is not a schedule")).help(
                "write the minute, hour, day, month and weekday, as in `30 2 * * *`, or `@daily`",
            ));
        }
        for (field, (noun, lowest, highest, names)) in
            fields.iter().zip(FIELDS).filter(|_| !is_word)
        {
            let digits = |text: &str| text.parse::<u32>().ok().filter(|_| !text.starts_with('+'));
            let number = |text: &str| {
                let named = (lowest..)
                    .zip(names.split_whitespace())
                    .find(|(_, name)| name.eq_ignore_ascii_case(text));
                digits(text)
                    .or(named.map(|(number, _)| number))
                    .filter(|it| (lowest..=highest).contains(it))
            };
            let is_range = |text: &str| {
                let ends = text.split_once('-').and_then(|(from, to)| number(from).zip(number(to)));
                text == "*" || ends.is_some_and(|(from, to)| from <= to)
            };
            let is_valid = |item: &str| match item.split_once('/') {
                Some((range, step)) => is_range(range) && digits(step).is_some_and(|step| step > 0),
                None => is_range(item) || number(item).is_some(),
            };
            if !field.split(',').all(is_valid) {
                return Err(invalid(format!("`{field}` is not {noun} for cron")));
            }
        }
        Ok(Self(fields.join(" ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cron_reads_is_a_schedule() {
        let is_accepted = |text| Schedule::from_value(&Value::from(text)).is_ok();
        for text in ["@reboot", "*/5 0-23/2 1,15 Jan-mar mon-fri", " 0  0 * * 7\n"] {
            assert!(is_accepted(text), "{text}");
        }
        for text in [
            "",
            "daily",
            "* * * *",
            "60 * * * *",
            "5/2 * * * *",
            "*/0 * * * *",
            "0 0 L * *",
            "0 0 * * fri-mon",
        ] {
            assert!(!is_accepted(text), "{text}");
        }
    }
}
