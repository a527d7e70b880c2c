//! The `checksum` of a download.

use sortie_plan::{FromValue, Shape, ValueType, expected, scalar};
use sortie_syntax::{Diagnostic, Value};

/// Each algorithm, with the number of hexadecimal digits that it gives.
const ALGORITHMS: [(&str, usize); 5] =
    [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha384", 96), ("sha512", 128)];

#[derive(Clone, Debug)]
pub struct Checksum {
    pub algorithm: &'static str,
    pub digits: String,
}

impl ValueType for Checksum {
    const SHAPE: Shape = Shape::Text;
}

impl FromValue for Checksum {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        let text = scalar(value, "a checksum")?.trim().to_ascii_lowercase();
        let (name, digits) =
            text.split_once(':').map_or((None, &*text), |(name, rest)| (Some(name), rest.trim()));
        let fits = |&(algorithm, length): &(&str, usize)| {
            digits.len() == length && name.is_none_or(|name| name == algorithm)
        };
        match ALGORITHMS.into_iter().find(fits) {
            Some((algorithm, _)) if digits.chars().all(|c| c.is_ascii_hexdigit()) => {
                Ok(Self { algorithm, digits: digits.to_owned() })
            }
            _ => Err(expected("a checksum, such as `sha256:` and 64 hexadecimal digits", value)),
        }
    }
}
