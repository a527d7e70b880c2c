//! Reads files as people save them: in UTF-8 or UTF-16, and with any line endings.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{Diagnostic, Source};

impl Source {
    /// Reads and decodes a file of at most `max_bytes`.
    pub fn read(path: impl AsRef<Path>, max_bytes: u64) -> Result<Arc<Source>, Diagnostic> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > max_bytes) {
            return Err(too_large(&name, max_bytes));
        }
        Source::read_from(name, file, max_bytes)
    }

    /// Reads and decodes a stream of at most `max_bytes`.
    pub fn read_from(
        name: impl Into<String>,
        reader: impl Read,
        max_bytes: u64,
    ) -> Result<Arc<Source>, Diagnostic> {
        let name = name.into();
        let mut bytes = Vec::new();
        let mut limited = reader.take(max_bytes.saturating_add(1));
        limited.read_to_end(&mut bytes).map_err(|error| unreadable(&name, &error))?;
        if bytes.len() as u64 > max_bytes {
            return Err(too_large(&name, max_bytes));
        }
        Source::decode(name, bytes)
    }

    /// Decodes UTF-8 or UTF-16, drops a byte-order mark, and makes every line end in `\n`.
    pub fn decode(
        name: impl Into<String>,
        bytes: impl Into<Vec<u8>>,
    ) -> Result<Arc<Source>, Diagnostic> {
        let name = name.into();
        let bytes = bytes.into();
        let mut text = text_of(&bytes).map_err(|cause| {
            Diagnostic::error("source::encoding", format!("cannot read {name}: {cause}"))
                .help("save the file as UTF-8 text")
        })?;
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Ok(Source::new(name, text))
    }
}

fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    Diagnostic::error("source::unreadable", format!("cannot read {name}: {error}"))
}

fn too_large(name: &str, max_bytes: u64) -> Diagnostic {
    const MIB: u64 = 1 << 20;
    let limit = if max_bytes.is_multiple_of(MIB) {
        format!("{} MiB", max_bytes / MIB)
    } else {
        format!("{max_bytes} bytes")
    };
    Diagnostic::error("source::too_large", format!("{name} is larger than the limit of {limit}"))
}

fn line_after(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count() + 1
}

fn text_of(bytes: &[u8]) -> Result<String, String> {
    // The manual promises UTF-16 without a byte-order mark too.
    let unmarked = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => return Err("it is UTF-32".to_owned()),
        [1..=0x7F, 0, _, 0, ..] => UTF_16LE,
        [0, 1..=0x7F, 0, _, ..] => UTF_16BE,
        _ => UTF_8,
    };
    match unmarked.decode(bytes) {
        (text, _, false) => match text.split_once('\0') {
            Some((before, _)) => {
                Err(format!("line {} has a NUL byte", line_after(before.as_bytes())))
            }
            // A tool that adds a byte-order mark may not notice that the file has one.
            None => Ok(text.trim_start_matches('\u{FEFF}').to_owned()),
        },
        (_, encoding, true) if encoding == UTF_8 => {
            let (valid, rest) = bytes.split_at(Encoding::utf8_valid_up_to(bytes));
            Err(format!("line {} is not valid UTF-8 (byte 0x{:02X})", line_after(valid), rest[0]))
        }
        _ => Err("it is damaged UTF-16".to_owned()),
    }
}
