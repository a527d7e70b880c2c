//! The format of Ansible Vault, in versions 1.1 and 1.2.

use aes::Aes256;
use aes::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub const MAGIC: &str = "$ANSIBLE_VAULT;";
const ROUNDS: u32 = 10_000;
const BLOCK: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("its first line is not that of format 1.1 or 1.2 with AES256")]
    Header,
    #[error("it is cut short, or has something other than hex digits after its first line")]
    Body,
}

pub(super) struct Envelope {
    /// The vault id, which only format 1.2 has.
    pub label: Option<String>,
    salt: Vec<u8>,
    signature: Vec<u8>,
    cipher_text: Vec<u8>,
}

impl Envelope {
    pub fn parse(text: &str) -> Result<Self, Damage> {
        let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
        let header = lines.next().and_then(|line| line.strip_prefix(MAGIC)).unwrap_or_default();
        let label = match header.split(';').map(str::trim).collect::<Vec<_>>()[..] {
            ["1.1" | "1.2", "AES256"] => None,
            ["1.1" | "1.2", "AES256", label] => Some(label.to_owned()),
            _ => return Err(Damage::Header),
        };
        // The body is hex twice over: once as a whole, and once for each of its three lines.
        let body =
            hex::decode(lines.map(str::trim).collect::<String>()).map_err(|_| Damage::Body)?;
        let parts: Result<Vec<_>, _> = body.split(|&byte| byte == b'\n').map(hex::decode).collect();
        let parts = parts.ok().and_then(|parts| <[Vec<u8>; 3]>::try_from(parts).ok());
        let [salt, signature, cipher_text] = parts.ok_or(Damage::Body)?;
        if cipher_text.is_empty() || cipher_text.len() % BLOCK != 0 {
            return Err(Damage::Body);
        }
        Ok(Self { label, salt, signature, cipher_text })
    }

    /// Returns `None` if the password is wrong or the text was altered. The format can't tell these apart.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let mut keys = [0; 80];
        pbkdf2::pbkdf2_hmac::<Sha256>(password, &self.salt, ROUNDS, &mut keys);
        let (cipher_key, signing_key, counter) = (&keys[..32], &keys[32..64], &keys[64..]);
        let signer = Hmac::<Sha256>::new_from_slice(signing_key).ok()?;
        signer.chain_update(&self.cipher_text).verify_slice(&self.signature).ok()?;
        let mut text = self.cipher_text.clone();
        ctr::Ctr128BE::<Aes256>::new_from_slices(cipher_key, counter)
            .ok()?
            .apply_keystream(&mut text);
        // The last byte says how many bytes are padding.
        text.truncate(text.len().checked_sub(usize::from(*text.last()?))?);
        Some(text)
    }
}
