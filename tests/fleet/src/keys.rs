//! Fresh SSH keys.

use std::fs;
use std::path::{Path, PathBuf};

use crate::process::{clean_command, run};
use crate::tools::require;

/// An algorithm for keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyType {
    /// `ssh-ed25519`
    Ed25519,
    /// `ecdsa-sha2-nistp256`
    Ecdsa,
    /// `ssh-rsa`, 2,048 bits. Slow to make.
    Rsa,
}

impl KeyType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ed25519 => "ed25519",
            Self::Ecdsa => "ecdsa",
            Self::Rsa => "rsa",
        }
    }
}

/// A key pair on disk.
#[derive(Clone, Debug)]
pub struct Key {
    /// The private key's file. The public key's file has the same path with `.pub` added.
    pub path: PathBuf,
    /// The public key as `TYPE BASE64`.
    pub public: String,
}

impl Key {
    /// Makes a key at `path` with `ssh-keygen`. An empty `passphrase` leaves it unencrypted.
    pub fn generate(path: &Path, kind: KeyType, passphrase: &str) -> Self {
        let mut keygen = clean_command(require("ssh-keygen", "openssh-client"));
        keygen.args(["-q", "-C", "", "-a", "1", "-t", kind.name(), "-N", passphrase]);
        if kind == KeyType::Rsa {
            keygen.args(["-b", "2048"]);
        }
        run(keygen.arg("-f").arg(path), b"");
        let public = fs::read_to_string(path.with_added_extension("pub"))
            .expect("ssh-keygen writes a public key");
        Self { path: path.to_owned(), public: public.trim().to_owned() }
    }
}
