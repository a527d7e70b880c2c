//! A repository's signing key.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use sortie_plan::Content;
use sortie_syntax::shell::quote;

use crate::error::ActionError;
use crate::probe::Answer;
use crate::shell::SCRATCH;
use crate::web::{Client, Request};

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

pub(super) enum Key {
    Text(String),
    /// Shell code that prints it as an answer's content, from a URL or from a file of the host.
    Probed(String),
}

impl Key {
    pub fn new(key: Content, has_timeout: bool) -> Result<Self, ActionError> {
        let text = key.text.trim();
        if text.contains(BEGIN) {
            return Ok(Self::Text(key.text));
        }
        if text.starts_with('/') && !text.contains('\n') {
            return Ok(Self::Probed(format!("printf 'content\\0'\ncat {}", quote(text))));
        }
        // The error does not show the text, since it may be a private key.
        let request = Request::new(&key, &Client::default(), has_timeout).map_err(|_| {
            ActionError::new("`key` is not a URL, an armored public key or an absolute path")
        })?;
        if !request.is_authenticated() {
            return Err(ActionError::new(
                "anyone on the way could replace a key that comes over http",
            )
            .help("use https, or `download` it with a `checksum` and give its path"));
        }
        let print = "fetch \"$scratch/key\"\nprintf 'content\\0'\ncat \"$scratch/key\"";
        Ok(Self::Probed([SCRATCH, &request.functions(), print].concat()))
    }

    /// The text for sortie's own file. It is always armored, since apt goes by the file's name.
    pub fn text(&self, answer: &Answer) -> Result<Vec<u8>, ActionError> {
        let fetched = match self {
            Self::Text(text) => text.as_bytes(),
            Self::Probed(_) => answer.content.as_deref().unwrap_or_default(),
        };
        let text = String::from_utf8_lossy(fetched);
        if text.contains(BEGIN) {
            // apt finds no key behind a byte-order mark, or in lines that end in CRLF.
            return Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into_bytes());
        }
        // A public key's packet starts with one of these tags.
        if !matches!(fetched.first(), Some(0x98..=0x9a | 0xc6)) {
            return Err(ActionError::new("what `key` names is not a public key"));
        }
        let lines: String = fetched.chunks(48).map(|chunk| BASE64.encode(chunk) + "\n").collect();
        let checksum = BASE64.encode(&crc24(fetched).to_be_bytes()[1..]);
        let end = BEGIN.replace("BEGIN", "END");
        Ok(format!("{BEGIN}\n\n{lines}={checksum}\n{end}\n").into_bytes())
    }
}

/// The checksum of OpenPGP's armor, without which rpm refuses a key.
fn crc24(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| if crc & 0x80_0000 == 0 { crc << 1 } else { (crc << 1) ^ 0x186_4cfb };
    bytes.iter().fold(0xb7_04ce, |crc, &byte| (0..8).fold(crc ^ (u32::from(byte) << 16), shift))
}
