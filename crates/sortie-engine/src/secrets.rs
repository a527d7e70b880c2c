//! Reads a plan's secrets on the controller, before any step runs.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sortie_plan::{Program, Secret, SecretSource};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::environment::path_in;
use crate::mask::Masker;

/// By scope, then by name.
pub(crate) struct Secrets(Vec<HashMap<String, String>>);

#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error("the variable `{0}` is not set")]
    Unset(String),
    #[error("can't read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("can't start its command: {0}")]
    Spawn(std::io::Error),
    #[error("its command failed ({status}): {stderr}")]
    Command { status: std::process::ExitStatus, stderr: String },
    #[error("there is no age identity: set SORTIE_AGE_IDENTITY to a file that holds one")]
    NoIdentity,
    #[error("can't decrypt {}: {source}", path.display())]
    Decrypt { path: PathBuf, source: age::DecryptError },
    #[error("it is not UTF-8 text; encode it, with base64 for instance")]
    NotText,
}

impl Secrets {
    /// Reads them all, and has `masker` hide them.
    pub(crate) fn read(program: &Program, masker: &Masker) -> Result<Self, Diagnostics> {
        let (secrets, errors) = Self::read_each(program, masker);
        if errors.is_empty() { Ok(secrets) } else { Err(errors) }
    }

    /// Those that can be read, and what is wrong with the others.
    pub(crate) fn read_each(program: &Program, masker: &Masker) -> (Self, Diagnostics) {
        let mut faults = Vec::new();
        let scopes = program.scopes.iter().map(|scope| {
            let read = scope.secrets.iter().filter_map(|(name, secret)| {
                let value =
                    read(secret).map_err(|error| faults.push((name, secret, error))).ok()?;
                masker.add(&value);
                Some((name.clone(), value))
            });
            read.collect()
        });
        let secrets = Self(scopes.collect());
        let mut errors = Diagnostics::new();
        for (name, secret, error) in faults {
            let diagnostic = Diagnostic::error(
                "secret::unreadable",
                format!("can't get the secret `{name}`: {error}"),
            );
            errors.push(
                diagnostic
                    .at(&secret.span, "declared here")
                    .map_text(|text| masker.mask(text).into_owned()),
            );
        }
        (secrets, errors)
    }

    pub(crate) fn get(&self, scope: usize, name: &str) -> Option<&str> {
        self.0.get(scope)?.get(name).map(String::as_str)
    }
}

fn read(secret: &Secret) -> Result<String, SecretError> {
    let bytes = match &secret.from {
        SecretSource::Env(name) => {
            let value = std::env::var_os(name).ok_or_else(|| SecretError::Unset(name.clone()))?;
            return value.into_string().map_err(|_| SecretError::NotText);
        }
        SecretSource::File(path) => std::fs::read(path).map_err(unreadable(path))?,
        SecretSource::Command(command) => run(command, &secret.folder)?,
        SecretSource::Age(path) => decrypt(path)?,
    };
    let text = String::from_utf8(bytes).map_err(|_| SecretError::NotText)?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> SecretError {
    move |source| SecretError::Read { path: path.to_owned(), source }
}

fn run(command: &str, folder: &Path) -> Result<Vec<u8>, SecretError> {
    // Through the environment, since the command may hold a token and an argv is public.
    let output = Command::new("sh")
        .args(["-ec", r#"eval "unset SORTIE_SECRET_COMMAND; $SORTIE_SECRET_COMMAND""#])
        .env("SORTIE_SECRET_COMMAND", command)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(SecretError::Spawn)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    // What it printed before failing may be the secret, and may be repeated in its complaint.
    let masker = Masker::default();
    masker.add(&String::from_utf8_lossy(&output.stdout));
    let stderr = masker.mask(String::from_utf8_lossy(&output.stderr).trim()).into_owned();
    Err(SecretError::Command { status: output.status, stderr })
}

fn decrypt(path: &Path) -> Result<Vec<u8>, SecretError> {
    let undecryptable = |source| SecretError::Decrypt { path: path.to_owned(), source };
    let key_path = identity_file().ok_or(SecretError::NoIdentity)?;
    let keys =
        std::fs::read(&key_path).and_then(|text| age::IdentityFile::from_buffer(text.as_slice()));
    let identities =
        keys.map_err(unreadable(&key_path))?.into_identities().map_err(undecryptable)?;
    let file = std::fs::File::open(path).map_err(unreadable(path))?;
    let decryptor =
        age::Decryptor::new_buffered(age::armor::ArmoredReader::new(BufReader::new(file)));
    let identities = identities.iter().map(|identity| identity.as_ref() as &dyn age::Identity);
    let mut plain =
        decryptor.and_then(|decryptor| decryptor.decrypt(identities)).map_err(undecryptable)?;
    let mut bytes = Vec::new();
    plain.read_to_end(&mut bytes).map_err(unreadable(path))?;
    Ok(bytes)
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
