//! The types that YAML 1.1 gives unquoted scalars. Ansible reads and writes that version.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

pub enum Plain {
    Null,
    Bool(bool),
    /// This is `None` for infinities and NaN.
    Number(Option<Number>),
}

/// The numbers of YAML 1.1, as PyYAML recognises them.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^(?:
        [-+]? (?: 0b[01_]+ | 0x[0-9a-fA-F_]+ | 0[0-7_]* | [1-9][0-9_]* (?: :[0-5]?[0-9] )*
                | [0-9][0-9_]* \.[0-9_]* (?: [eE][-+][0-9]+ )?
                | [0-9][0-9_]* (?: :[0-5]?[0-9] )+ \.[0-9_]*
                | \.(?:inf|Inf|INF) )
        | \.[0-9][0-9_]* (?: [eE][-+][0-9]+ )? | \.(?:nan|NaN|NAN) )$";
    Regex::new(pattern).expect("a valid regex")
});

/// The type of an unquoted scalar, or `None` if it is text.
pub fn resolve(text: &str) -> Option<Plain> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Plain::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Plain::Bool(true))
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Plain::Bool(false))
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            NUMBER.is_match(text).then(|| Plain::Number(number(text)))
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Number> {
    let negative = text.starts_with('-');
    let digits = text.trim_start_matches(['-', '+']).replace('_', "");
    if digits.contains(['.', ':']) {
        let mut parts = digits.split(':').map(|part| part.parse::<f64>().ok());
        let value = parts.try_fold(0.0, |total, part| Some(total * 60.0 + part?))?;
        return match digits.contains('.') {
            true => float(negative, value),
            false => integer(negative, &value.to_string(), 10),
        };
    }
    match digits.split_at_checked(2) {
        Some(("0b", digits)) => integer(negative, digits, 2),
        Some(("0x", digits)) => integer(negative, digits, 16),
        _ => integer(negative, &digits, if digits.starts_with('0') { 8 } else { 10 }),
    }
}

pub fn float(negative: bool, magnitude: f64) -> Option<Number> {
    Number::from_f64(if negative { -magnitude } else { magnitude })
}

/// An integer, or the nearest float if it needs more than 64 bits.
pub fn integer(negative: bool, digits: &str, radix: u32) -> Option<Number> {
    let exact = i128::from_str_radix(digits, radix).ok();
    exact.and_then(|value| Number::from_i128(if negative { -value } else { value })).or_else(|| {
        let shift = |total: f64, digit: char| {
            Some(total * f64::from(radix) + f64::from(digit.to_digit(radix)?))
        };
        float(negative, digits.chars().try_fold(0.0, shift)?)
    })
}
