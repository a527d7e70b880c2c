//! Finds and reads the passwords of Ansible Vault.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use sortie_syntax::vault::{Keyring, Vault, WhenLocked};
use sortie_syntax::{Diagnostic, DiagnosticKind};
use sortie_system::process::{self, Limits, Mode, ProcessError};

use crate::ansible_cfg::path_in;
use crate::options::{Options, split_vault_id};
use crate::secrets::{MAX_BYTES, read_limited};

/// The program may ask for a passphrase.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A file that holds a password, or a program that prints one.
pub(crate) struct PasswordFile {
    label: Option<String>,
    path: PathBuf,
    /// A flag names it. A file that is only configured is often missing on purpose, as in CI.
    is_given: bool,
}

#[derive(Debug, thiserror::Error)]
enum PasswordError {
    #[error("can't be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("is executable, so it was run, and it failed: {0}")]
    Program(#[from] ProcessError),
    #[error("gives an empty password")]
    Empty,
}

/// No password is read until something is encrypted.
pub(crate) fn vault(options: &Options, files: Vec<PasswordFile>) -> Result<Vault, Diagnostic> {
    if let Some(missing) = files.iter().find(|file| file.is_given && !file.path.exists()) {
        let message = format!("the Vault password file {} does not exist", missing.path.display());
        return Err(Diagnostic::error("vault::password", message).of_kind(DiagnosticKind::Vault));
    }
    let typed = options
        .vault_passwords
        .iter()
        .map(|(label, it)| (label.clone(), it.0.clone().into_bytes()));
    let mut keyring = Keyring { passwords: typed.collect(), skipped: Vec::new() };
    let (folder, runs_no_step) = (options.folder().to_owned(), options.runs_no_step);
    Ok(Vault::new(if runs_no_step { WhenLocked::Defer } else { WhenLocked::Refuse }, move || {
        for file in files {
            let name = file.path.display();
            match file.path.metadata() {
                Err(_) if file.path.ends_with("prompt") => {
                    keyring
                        .skipped
                        .push("a password is asked for only if a flag says so".to_owned());
                }
                Err(_) if !file.is_given => keyring.skipped.push(format!("{name} does not exist")),
                Ok(found) if !file.is_given && is_program(&found) && runs_no_step => {
                    keyring.skipped.push(format!("{name} is a program, and was not run"));
                }
                _ => {
                    let password = file
                        .read(&folder)
                        .map_err(|why| format!("the Vault password file {name} {why}"))?;
                    // An editor may have added a byte-order mark before the password was first used, or after.
                    let bare = password.strip_prefix("\u{feff}".as_bytes()).map(<[u8]>::to_vec);
                    keyring.passwords.extend(
                        bare.into_iter().chain([password]).map(|it| (file.label.clone(), it)),
                    );
                }
            }
        }
        Ok(keyring)
    }))
}

fn is_program(file: &std::fs::Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}

impl PasswordFile {
    pub fn at(path: PathBuf) -> Self {
        Self { label: None, path, is_given: false }
    }

    pub fn of_id(id: &str, folder: &Path) -> Self {
        let (label, source) = split_vault_id(id);
        Self { label: label.map(str::to_owned), ..Self::at(path_in(folder, source)) }
    }

    pub fn given(self) -> Self {
        Self { is_given: true, ..self }
    }

    fn read(&self, folder: &Path) -> Result<Vec<u8>, PasswordError> {
        let password = if is_program(&self.path.metadata()?) {
            let mut command = Command::new(std::path::absolute(&self.path)?);
            // Ansible tells a program with such a name which password it wants.
            if self.path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client"))
            {
                command.args(["--vault-id", self.label.as_deref().unwrap_or("default")]);
            }
            let mut printed = process::run(
                command.current_dir(folder),
                Mode::Foreground,
                Limits { timeout: TIMEOUT, output: MAX_BYTES },
            )?;
            while printed.pop_if(|last| b"\r\n".contains(last)).is_some() {}
            printed
        } else {
            read_limited(std::fs::File::open(&self.path)?)?.trim_ascii().to_vec()
        };
        if password.is_empty() { Err(PasswordError::Empty) } else { Ok(password) }
    }
}
