//! Reads a plan's secrets on the controller, before any step runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sortie_plan::{Program, Scope, ScopeId, Secret, SecretSource};
use sortie_syntax::mask::Masker;
use sortie_syntax::shell::{PipefailError, Purpose, with_pipefail};
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_system::environment::path_in;
use sortie_system::process::{self, Limits, Mode, ProcessError};

pub(crate) const MAX_BYTES: u64 = 16 << 20;
/// This is long enough to type a passphrase. Without a limit, a vault that hangs would silently stop a schedule.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(5);

/// The values of a program's secrets, by scope and then by name.
pub struct Secrets(Vec<HashMap<String, String>>);

#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error("the variable `{0}` is not set")]
    Unset(String),
    #[error("can't read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("can't start its command: {0}")]
    Spawn(std::io::Error),
    #[error(transparent)]
    Pipeline(#[from] PipefailError),
    #[error("its command failed ({status}): {stderr}")]
    Command { status: std::process::ExitStatus, stderr: String },
    #[error("its command did not end within {}", sortie_plan::format_duration(*.0))]
    Timeout(Duration),
    #[error("it is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("there is no age identity: set SORTIE_AGE_IDENTITY to a file that holds one")]
    NoIdentity,
    #[error("can't decrypt {}: {source}", path.display())]
    Decrypt { path: PathBuf, source: age::DecryptError },
    #[error("it is not UTF-8 text; encode it, with base64 for instance")]
    NotText,
}

impl Secrets {
    /// Reads the secrets that the run's steps may need, and adds them to `masker`.
    pub fn read(program: &Program, masker: &Masker) -> Result<Self, Diagnostics> {
        let mut errors = Vec::new();
        let filtered = program.filtered_secrets();
        let scopes = (0..).map(ScopeId).zip(&program.scopes).map(|(id, scope)| {
            let read = scope.secrets.iter().filter_map(|(name, secret)| {
                // A secret of a step that was filtered out is optional. It is still masked if it can be read, because
                // another step may print it.
                let is_needed = !filtered.contains(&(id, name.as_str()));
                let read = read_one(name, secret, masker);
                let value = read.map_err(|error| errors.extend(is_needed.then_some(error))).ok();
                Some((name.clone(), value?))
            });
            read.collect()
        });
        let secrets = Self(scopes.collect());
        if errors.is_empty() {
            return Ok(secrets);
        }
        // Errors are masked last, because an error may quote a secret that was read after it.
        let masked = |error: Diagnostic| error.map_text(|text| masker.mask(text).into_owned());
        Err(errors.into_iter().map(masked).collect())
    }

    /// Reads nothing. The values are no real secrets, so they are not masked.
    pub fn made_up(program: &Program, value: impl Fn(&str) -> String) -> Self {
        let of = |scope: &Scope| scope.secrets.keys().map(|it| (it.clone(), value(it))).collect();
        Self(program.scopes.iter().map(of).collect())
    }

    pub fn get(&self, scope: usize, name: &str) -> Option<&str> {
        self.0.get(scope)?.get(name).map(String::as_str)
    }
}

/// Reads one secret, and adds it to `masker`. The error is not masked.
pub fn read_one(name: &str, secret: &Secret, masker: &Masker) -> Result<String, Diagnostic> {
    read(secret).inspect(|value| masker.add(value)).map_err(|error| {
        Diagnostic::error("secret::unreadable", format!("can't get the secret `{name}`: {error}"))
            .at(&secret.span, "declared here")
    })
}

fn read(secret: &Secret) -> Result<String, SecretError> {
    let bytes = match &secret.from {
        SecretSource::Env(name) => {
            let value = std::env::var_os(name).ok_or_else(|| SecretError::Unset(name.clone()))?;
            return value.into_string().map_err(|_| SecretError::NotText);
        }
        SecretSource::File(path) => {
            File::open(path).and_then(read_limited).map_err(unreadable(path))?
        }
        SecretSource::Command(command) => run(command, &secret.folder, COMMAND_TIMEOUT)?,
        SecretSource::Age(path) => decrypt(path)?,
    };
    if bytes.len() as u64 > MAX_BYTES {
        return Err(SecretError::TooLarge);
    }
    let text = String::from_utf8(bytes).map_err(|_| SecretError::NotText)?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> SecretError {
    move |source| SecretError::Read { path: path.to_owned(), source }
}

/// Runs the command in the foreground, so that it can prompt for a password and its output reaches no file.
fn run(command: &str, folder: &Path, timeout: Duration) -> Result<Vec<u8>, SecretError> {
    let mut sh = process::shell(&with_pipefail(command, "sh", Purpose::Command)?);
    let limits = Limits { timeout, output: MAX_BYTES };
    process::run(sh.current_dir(folder), Mode::Foreground, limits).map_err(|error| match error {
        ProcessError::Io(error) => SecretError::Spawn(error),
        ProcessError::Timeout(timeout) => SecretError::Timeout(timeout),
        ProcessError::TooLarge(_) => SecretError::TooLarge,
        ProcessError::Failed { status, stdout, stderr } => {
            // The command may have printed the secret before it failed, and repeated it on stderr.
            let masker = Masker::default();
            masker.add(&String::from_utf8_lossy(&stdout));
            SecretError::Command { status, stderr: masker.mask(&stderr).into_owned() }
        }
    })
}

/// Reads at most one byte more than a secret may have.
pub(crate) fn read_limited(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn decrypt(path: &Path) -> Result<Vec<u8>, SecretError> {
    let undecryptable = |source| SecretError::Decrypt { path: path.to_owned(), source };
    let key_path = identity_file().ok_or(SecretError::NoIdentity)?;
    let keys =
        std::fs::read(&key_path).and_then(|text| age::IdentityFile::from_buffer(text.as_slice()));
    let identities =
        keys.map_err(unreadable(&key_path))?.into_identities().map_err(undecryptable)?;
    let file = File::open(path).map_err(unreadable(path))?;
    let decryptor =
        age::Decryptor::new_buffered(age::armor::ArmoredReader::new(BufReader::new(file)));
    let identities = identities.iter().map(|identity| identity.as_ref() as &dyn age::Identity);
    let plain =
        decryptor.and_then(|decryptor| decryptor.decrypt(identities)).map_err(undecryptable)?;
    read_limited(plain).map_err(unreadable(path))
}

fn identity_file() -> Option<PathBuf> {
    path_in("SORTIE_AGE_IDENTITY").or_else(|| path_in("SOPS_AGE_KEY_FILE")).or_else(|| {
        let config =
            path_in("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")))?;
        ["sortie/age.txt", "sops/age/keys.txt"]
            .map(|name| config.join(name))
            .into_iter()
            .find(|path| path.is_file())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_held_to_its_limits() {
        let (long, short) = (Duration::from_secs(120), Duration::from_millis(20));
        let run = |command, timeout| run(command, Path::new("/"), timeout);
        assert!(matches!(run("exec yes", long), Err(SecretError::TooLarge)));
        for silent in ["exec sleep 600", "exec sleep 600 >&-"] {
            assert!(matches!(run(silent, short), Err(SecretError::Timeout(_))), "{silent}");
        }
    }
}
