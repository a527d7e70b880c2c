//! Decrypts Ansible Vault, and sees to it that what was decrypted is masked.

mod envelope;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use self::envelope::Envelope;
pub use self::envelope::{Damage, MAGIC};
use crate::{Diagnostic, DiagnosticKind, Source};

/// The size limit of an encrypted file, which is about four times as large as its content.
const MAX_BYTES: u64 = 64 << 20;

/// A shorter piece of a line would mask unrelated text.
const SHORTEST_PIECE: usize = 12;

/// As YAML it is an empty file.
const STAND_IN: &str = "#encrypted";

const HOW_TO_GIVE: &str =
    "give the password with --vault-password-file, --vault-id or --ask-vault-pass";

pub fn is_encrypted(start: &[u8]) -> bool {
    start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).starts_with(MAGIC.as_bytes())
}

/// A file that can't be read counts as not encrypted, and fails when it is read in full.
pub fn is_encrypted_file(path: &Path) -> bool {
    let mut start = [0; 32];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && is_encrypted(&start)
}

/// Reads a file that is encrypted.
pub fn read(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let here = std::env::current_dir().unwrap_or_default();
    Source::read(path.strip_prefix(here).unwrap_or(path), MAX_BYTES)
}

#[derive(Clone, Default)]
pub struct Keyring {
    /// Each password, after its vault id if it has one.
    pub passwords: Vec<(Option<String>, Vec<u8>)>,
    /// Why a password that is configured was not read.
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum VaultError {
    #[error("is encrypted with Ansible Vault, and there is no password for it{0}")]
    Locked(String),
    #[error("can't be decrypted: the Vault password is wrong, or the text was altered")]
    WrongPassword,
    #[error("is a damaged vault: {0}")]
    Damaged(#[from] Damage),
    #[error("can't be decrypted: {0}")]
    NoKeyring(String),
}

/// What reading something that has no password leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenLocked {
    #[default]
    Refuse,
    /// No step will run, so the value counts as decided at run time.
    Defer,
    /// In a test, each encrypted text opens as [`STAND_IN`].
    StandIn,
}

type Listener = Box<dyn Fn(&[&str]) + Send>;
type Opened = Result<Arc<[u8]>, VaultError>;
type ReadKeyring = Box<dyn FnOnce() -> Result<Keyring, String> + Send>;

pub struct Vault {
    /// It is read only once something is encrypted, since that may run a program.
    keyring: LazyLock<Result<Keyring, String>, ReadKeyring>,
    pub when_locked: WhenLocked,
    /// Deriving a key is slow on purpose, so results are kept by the hash of the encrypted text.
    opened: Mutex<HashMap<[u8; 32], Opened>>,
    secrets: Mutex<Secrets>,
}

#[derive(Default)]
struct Secrets {
    texts: HashSet<String>,
    listeners: Vec<Listener>,
}

impl Default for Vault {
    fn default() -> Self {
        Self::new(WhenLocked::default(), || Ok(Keyring::default()))
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vault").finish_non_exhaustive()
    }
}

impl Vault {
    pub fn new(
        when_locked: WhenLocked,
        read: impl FnOnce() -> Result<Keyring, String> + Send + 'static,
    ) -> Self {
        let (opened, secrets) = Default::default();
        Self { keyring: LazyLock::new(Box::new(read)), when_locked, opened, secrets }
    }

    /// Decrypts, and has all of the result masked if it is text.
    pub fn open(&self, encrypted: &str) -> Opened {
        let bytes = self.open_unmasked(encrypted)?;
        self.hide(str::from_utf8(&bytes).ok());
        Ok(bytes)
    }

    /// Like [`Self::open`], with an error that names the file.
    pub fn open_file(&self, file: &Source) -> Result<Arc<[u8]>, Diagnostic> {
        self.open(file.text()).map_err(|error| self.explain(file.name(), &error))
    }

    /// Decrypts a file that is text, and has all of it masked.
    pub fn open_source(&self, file: &Source) -> Result<Arc<Source>, Diagnostic> {
        let bytes = self.open_file(file)?;
        let text = str::from_utf8(&bytes).map_err(|_| {
            Diagnostic::error(
                "source::encoding",
                format!("{} is not UTF-8 text once decrypted", file.name()),
            )
        })?;
        // A line that holds a template is never printed as it is written, but the text around the template is.
        let around = text
            .split('{')
            .flat_map(|rest| rest.rsplit('}').next().unwrap_or_default().lines().map(str::trim));
        self.hide(around.filter(|piece| piece.len() >= SHORTEST_PIECE));
        Ok(Source::secret(file.name(), text))
    }

    /// Decrypts a file whose values are the secrets. The caller must pass those to [`Self::hide`].
    pub fn open_unmasked(&self, encrypted: &str) -> Opened {
        let (mut opened, key) = (self.opened.lock(), Sha256::digest(encrypted).into());
        opened.entry(key).or_insert_with(|| self.decrypt(encrypted)).clone()
    }

    fn decrypt(&self, encrypted: &str) -> Opened {
        if self.when_locked == WhenLocked::StandIn {
            return Ok(STAND_IN.as_bytes().into());
        }
        let keyring = self.keyring.as_ref().map_err(|why| VaultError::NoKeyring(why.clone()))?;
        let locked =
            || VaultError::Locked(keyring.skipped.iter().flat_map(|why| ["; ", why]).collect());
        if keyring.passwords.is_empty() {
            return Err(locked());
        }
        let envelope = Envelope::parse(encrypted)?;
        // As in Ansible, a vault id only says which password to try first.
        let is_for_another = |label: &Option<String>| {
            label.as_ref().zip(envelope.label.as_ref()).is_some_and(|(given, own)| given != own)
        };
        let (others, likely): (Vec<_>, Vec<_>) =
            keyring.passwords.iter().partition(|(label, _)| is_for_another(label));
        match likely.iter().chain(&others).find_map(|(_, password)| envelope.open(password)) {
            Some(text) => Ok(text.into()),
            None if likely.is_empty() => Err(locked()),
            None => Err(VaultError::WrongPassword),
        }
    }

    /// Whether something could not be decrypted.
    pub fn has_failed(&self) -> bool {
        self.opened.lock().values().any(Result::is_err)
    }

    /// `subject` is a clause's beginning that names the file.
    pub fn explain(&self, subject: &str, error: &VaultError) -> Diagnostic {
        let message = format!("{subject} {error}");
        let problem = match error {
            VaultError::Locked(_) => {
                Diagnostic::error("inventory::vault", message).help(HOW_TO_GIVE)
            }
            VaultError::WrongPassword => Diagnostic::error("vault::wrong_password", message)
                .help("check the password with `ansible-vault view`"),
            VaultError::Damaged(_) => Diagnostic::error("vault::damaged", message)
                .help("restore it from git; an editor or a merge may have changed it"),
            VaultError::NoKeyring(_) => Diagnostic::error("vault::password", message),
        };
        problem.of_kind(match (error, self.when_locked) {
            (VaultError::Locked(_), WhenLocked::Defer) => DiagnosticKind::DecidedAtRunTime,
            _ => DiagnosticKind::Vault,
        })
    }

    /// Has these texts masked from now on.
    pub fn hide<'a>(&self, texts: impl IntoIterator<Item = &'a str>) {
        let mut secrets = self.secrets.lock();
        let new: Vec<_> = texts
            .into_iter()
            .filter(|&it| it != STAND_IN && secrets.texts.insert(it.to_owned()))
            .collect();
        if !new.is_empty() {
            secrets.listeners.iter().for_each(|tell| tell(&new));
        }
    }

    /// Tells `listener` of all that has been decrypted, and of all that will be.
    pub(crate) fn listen(&self, listener: Listener) {
        let mut secrets = self.secrets.lock();
        listener(&secrets.texts.iter().map(|text| &**text).collect::<Vec<_>>());
        secrets.listeners.push(listener);
    }
}
