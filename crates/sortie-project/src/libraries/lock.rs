//! `sortie.lock`, which pins each library from git to a commit.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sortie_syntax::{Diagnostic, Source, Span};
use sortie_system::git::without_credentials;

use crate::config::Config;
use crate::library_settings::Remote;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;
const HEADER: &str = "# `sortie library update` writes this file. Commit it.\n";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lock {
    format: u32,
    #[serde(default)]
    pub libraries: BTreeMap<String, Pin>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub git: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
}

impl Pin {
    pub(super) fn new(remote: &Remote, commit: String) -> Self {
        Self { git: without_credentials(&remote.url), reference: remote.reference.clone(), commit }
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Lock {
    pub fn path(config: &Config) -> PathBuf {
        config.folder.join("sortie.lock")
    }

    pub fn read(config: &Config) -> Result<Self, Diagnostic> {
        if config.path().is_none() || !Self::path(config).exists() {
            return Ok(Self::default());
        }
        let source = Source::read(Self::path(config), MAX_BYTES)?;
        let invalid = |why: &str| {
            Diagnostic::error("library::lock", format!("{} is damaged: {why}", source.name())).help(
                "restore it from git, or pin every library afresh with `sortie library update`",
            )
        };
        let lock: Self = toml::from_str(source.text()).map_err(|error| {
            invalid(error.message().trim())
                .at(&Span::new(&source, error.span().unwrap_or_default()), "here")
        })?;
        if lock.format > FORMAT {
            let message = format!(
                "sortie.lock has format {}, and this sortie reads up to {FORMAT}",
                lock.format
            );
            return Err(Diagnostic::error("library::newer_format", message).help("upgrade sortie"));
        }
        match lock.libraries.iter().find(|(_, pin)| !is_commit(&pin.commit)) {
            Some((name, _)) => {
                Err(invalid(&format!("the `commit` of `{name}` is not a commit's full id")))
            }
            None => Ok(lock),
        }
    }

    pub fn pin(&self, name: &str, remote: &Remote) -> Result<Pin, Diagnostic> {
        let why = match self.libraries.get(name) {
            Some(pin) if *pin == Pin::new(remote, pin.commit.clone()) => return Ok(pin.clone()),
            Some(_) => "has another `git` or `ref` than sortie.lock has pinned",
            None => "is not pinned in sortie.lock",
        };
        Err(Diagnostic::error("library::not_pinned", format!("the library `{name}` {why}"))
            .help(format!("run `sortie library update {name}`, and commit sortie.lock")))
    }

    pub fn write(mut self, config: &Config) -> Result<(), Diagnostic> {
        self.format = FORMAT;
        let write = || {
            let text = toml::to_string(&self).map_err(std::io::Error::other)?;
            let mut file = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(&config.folder)?;
            write!(file, "{HEADER}{text}")?;
            Ok(file.persist(Self::path(config)).map(drop)?)
        };
        write().map_err(|error: std::io::Error| {
            Diagnostic::error(
                "library::unwritable",
                format!("can't write {}: {}", Self::path(config).display(), error.kind()),
            )
        })
    }
}
