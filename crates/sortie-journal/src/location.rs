//! Where a journal is.

use std::fmt;
use std::path::{Path, PathBuf};

use sortie_system::environment::path_in;

use crate::error::JournalError;
use crate::postgres::PostgresSettings;
use crate::sqlite::DATABASE;

/// It prints without a password.
#[derive(Clone, Debug)]
pub enum Location {
    /// The folder of an SQLite file.
    Folder(PathBuf),
    Postgres(Box<PostgresSettings>),
}

impl Location {
    /// Reads a URL, a path or `local`. A relative path starts from `folder`, and `source` says where the text is from.
    pub fn parse(text: &str, folder: &Path, source: &str) -> Result<Self, JournalError> {
        let text = text.trim();
        if text == "local" {
            return Ok(Self::Folder(state_dir(None)?));
        }
        if Self::is_path(text) {
            let in_home = text.strip_prefix("~/").zip(std::env::home_dir());
            let mut path =
                in_home.map_or_else(|| folder.join(text), |(rest, home)| home.join(rest));
            if path.ends_with(DATABASE) {
                path.pop();
            }
            return Ok(Self::Folder(path.components().collect()));
        }
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        match PostgresSettings::new(text, folder, &variable) {
            Ok(settings) => Ok(Self::Postgres(settings.into())),
            Err(error) => {
                Err(JournalError::Url { origin: source.to_owned(), reason: error.to_string() })
            }
        }
    }

    /// A path must look like one, so that a mistyped URL does not begin a new journal.
    pub fn is_path(text: &str) -> bool {
        ["/", ".", "~/"].iter().any(|start| text.trim().starts_with(start))
    }

    /// Text that [`Location::parse`] turns back into this.
    pub fn text(&self, with_password: bool) -> String {
        match self {
            Self::Folder(path) => {
                std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string()
            }
            Self::Postgres(settings) => settings.url(with_password),
        }
    }

    /// Whether other machines may use the journal too.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub fn passwords(&self) -> &[String] {
        match self {
            Self::Folder(_) => &[],
            Self::Postgres(settings) => settings.passwords(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Postgres(settings) => settings.fmt(f),
        }
    }
}

/// The state folder: `given`, or else the one that the environment names.
pub fn state_dir(given: Option<&Path>) -> Result<PathBuf, JournalError> {
    given
        .map(Path::to_owned)
        .or_else(|| path_in("SORTIE_STATE_DIR"))
        .or_else(|| Some(path_in("XDG_STATE_HOME")?.join("sortie")))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state/sortie")))
        .ok_or(JournalError::NoHome)
}
