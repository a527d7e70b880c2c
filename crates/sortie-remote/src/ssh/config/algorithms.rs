//! The algorithms that we offer, and ssh_config's ways to change the lists.

use std::borrow::Cow;

use russh::keys::Algorithm;
use russh::{Preferred, cipher, compression, kex, mac};

use super::Line;
use crate::ConnectError;
use crate::ssh::known_hosts::Expectation;
use crate::ssh::pattern;

/// One kind of algorithm: the names that are offered by default, and the names that the user may add.
struct AlgorithmList {
    default: &'static [&'static str],
    legacy: &'static [&'static str],
}

/// ML-KEM comes first, as in OpenSSH 10: a session recorded today must stay secret from a quantum computer.
const KEX: AlgorithmList = AlgorithmList {
    default: &[
        "mlkem768x25519-sha256",
        "curve25519-sha256",
        "curve25519-sha256@libssh.org",
        "ecdh-sha2-nistp256",
        "ecdh-sha2-nistp384",
        "ecdh-sha2-nistp521",
        "diffie-hellman-group-exchange-sha256",
        "diffie-hellman-group16-sha512",
        "diffie-hellman-group18-sha512",
        "diffie-hellman-group14-sha256",
    ],
    legacy: &[
        "diffie-hellman-group14-sha1",
        "diffie-hellman-group-exchange-sha1",
        "diffie-hellman-group1-sha1",
    ],
};

const CIPHERS: AlgorithmList = AlgorithmList {
    default: &[
        "aes128-gcm@openssh.com",
        "aes256-gcm@openssh.com",
        "chacha20-poly1305@openssh.com",
        "aes128-ctr",
        "aes192-ctr",
        "aes256-ctr",
    ],
    legacy: &["aes128-cbc", "aes192-cbc", "aes256-cbc"],
};

const MACS: AlgorithmList = AlgorithmList {
    default: &[
        "hmac-sha2-256-etm@openssh.com",
        "hmac-sha2-512-etm@openssh.com",
        "hmac-sha1-etm@openssh.com",
        "hmac-sha2-256",
        "hmac-sha2-512",
        "hmac-sha1",
    ],
    legacy: &[],
};

const SIGNATURES: AlgorithmList = AlgorithmList {
    default: &[
        "ssh-ed25519-cert-v01@openssh.com",
        "ecdsa-sha2-nistp256-cert-v01@openssh.com",
        "ecdsa-sha2-nistp384-cert-v01@openssh.com",
        "ecdsa-sha2-nistp521-cert-v01@openssh.com",
        "sk-ssh-ed25519-cert-v01@openssh.com",
        "sk-ecdsa-sha2-nistp256-cert-v01@openssh.com",
        "rsa-sha2-512-cert-v01@openssh.com",
        "rsa-sha2-256-cert-v01@openssh.com",
        "ssh-ed25519",
        "ecdsa-sha2-nistp256",
        "ecdsa-sha2-nistp384",
        "ecdsa-sha2-nistp521",
        "sk-ssh-ed25519@openssh.com",
        "sk-ecdsa-sha2-nistp256@openssh.com",
        "rsa-sha2-512",
        "rsa-sha2-256",
    ],
    legacy: &["ssh-rsa-cert-v01@openssh.com", "ssh-rsa"],
};

const CERTIFICATE_SUFFIX: &str = "-cert-v01@openssh.com";

type List = Cow<'static, [&'static str]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ssh) struct Algorithms {
    pub kex: List,
    pub ciphers: List,
    pub macs: List,
    pub host_keys: List,
    pub user_keys: List,
    pub authorities: List,
}

impl Algorithms {
    pub fn configured<'a>(line: impl Fn(&str) -> Option<&'a Line>) -> Result<Self, ConnectError> {
        Ok(Self {
            kex: KEX.edited(line("kexalgorithms"))?,
            ciphers: CIPHERS.edited(line("ciphers"))?,
            macs: MACS.edited(line("macs"))?,
            host_keys: SIGNATURES.edited(line("hostkeyalgorithms"))?,
            user_keys: SIGNATURES.edited(line("pubkeyacceptedalgorithms"))?,
            authorities: SIGNATURES.edited(line("casignaturealgorithms"))?,
        })
    }

    /// The algorithms to offer one host. The key types that known_hosts has for the host come first.
    pub fn offer(&self, expected: &Expectation, compress: bool) -> Preferred {
        let (certificates, mut plain): (Vec<&str>, Vec<&str>) = self
            .host_keys
            .iter()
            .filter(|name| !name.starts_with("sk-"))
            .partition(|name| name.ends_with(CERTIFICATE_SUFFIX));
        plain.sort_by_key(|name| !expected.key_types.iter().any(|known| known == key_type(name)));
        let certificates =
            if expected.authority || plain.is_empty() { certificates } else { Vec::new() };
        let extensions =
            [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];
        Preferred {
            kex: self
                .kex
                .iter()
                .filter_map(|name| kex::Name::try_from(*name).ok())
                .chain(extensions)
                .collect(),
            key: plain.into_iter().filter_map(|name| Algorithm::new(name).ok()).collect(),
            host_key_certificates: certificates
                .into_iter()
                .filter_map(|name| Algorithm::new(name.strip_suffix(CERTIFICATE_SUFFIX)?).ok())
                .collect(),
            cipher: self
                .ciphers
                .iter()
                .filter_map(|name| cipher::Name::try_from(*name).ok())
                .collect(),
            mac: self.macs.iter().filter_map(|name| mac::Name::try_from(*name).ok()).collect(),
            compression: Cow::Borrowed(if compress {
                &[compression::ZLIB_LEGACY, compression::NONE]
            } else {
                &[compression::NONE]
            }),
        }
    }
}

/// The type of key that makes a kind of signature.
fn key_type(signature: &str) -> &str {
    if signature.starts_with("rsa-sha2-") { "ssh-rsa" } else { signature }
}

impl AlgorithmList {
    /// Applies a list that replaces the default, or that starts with `+`, `-` or `^`. Unsupported names are left out.
    fn edited(&self, line: Option<&Line>) -> Result<List, ConnectError> {
        let Some(line) = line else { return Ok(Cow::Borrowed(self.default)) };
        let text = line.word()?;
        let patterns = text.trim_start_matches(['+', '-', '^']).split(',');
        let supported = self.default.iter().chain(self.legacy);
        let named = patterns.clone().flat_map(|wanted| {
            supported.clone().filter(move |name| pattern::matches(wanted, name))
        });
        let names: Vec<&&str> = match text.chars().next() {
            Some('+') => self.default.iter().chain(named).collect(),
            Some('^') => named.chain(self.default).collect(),
            Some('-') => self
                .default
                .iter()
                .filter(|name| !pattern::list_matches(patterns.clone(), name))
                .collect(),
            _ => named.collect(),
        };
        let mut list = Vec::new();
        for name in names {
            if !list.contains(name) {
                list.push(*name);
            }
        }
        if list.is_empty() {
            let supported: Vec<&str> = supported.copied().collect();
            return Err(line
                .error("leaves no algorithm that sortie has")
                .with_help(format!("it has {}", supported.join(", "))));
        }
        Ok(list.into())
    }
}
