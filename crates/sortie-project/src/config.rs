//! A project's defaults: `sortie.toml`, over `ansible.cfg`.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use sortie_inventory::LoadOptions;
use sortie_journal::Retention;
use sortie_journal::event::Project;
use sortie_syntax::{Diagnostic, Source, Span};

use crate::ansible_cfg::{AnsibleCfg, IDENTITY_LIST, PASSWORD_FILE, path_in};
use crate::library_settings::{self, Library};
use crate::options::Options;
use crate::paths::{resolve, resolve_ssh_config};
use crate::serve::Team;
use crate::vault_passwords::{self, PasswordFile};

const FILE_NAME: &str = "sortie.toml";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "project_name")]
    project: Option<String>,
    #[serde(deserialize_with = "non_empty_text")]
    pub(crate) journal: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub inventory: Vec<String>,
    #[serde(deserialize_with = "non_empty_text")]
    user: Option<String>,
    #[serde(deserialize_with = "non_empty_text")]
    key: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty_text")]
    ssh_config: Option<PathBuf>,
    accept_new: bool,
    #[serde(deserialize_with = "duration_above_zero")]
    connect_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    reconnect_timeout: Option<Duration>,
    concurrency: Option<std::num::NonZeroUsize>,
    #[serde(deserialize_with = "non_empty_text")]
    vault_password_file: Option<PathBuf>,
    #[serde(deserialize_with = "one_or_many")]
    vault_id: Vec<String>,
    keep_days: Option<u32>,
    keep_runs: Option<usize>,
    pub serve: Option<Team>,
    pub(crate) libraries: BTreeMap<library_settings::Name, Library>,
    /// The folder that the file's paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub ansible: AnsibleCfg,
}

impl Config {
    /// Reads the nearest file in or above the working folder, or else in or above the plan's folder.
    pub fn find(options: &Options, plan: Option<&Path>) -> Result<Self, Diagnostic> {
        let folders = searched_folders([Some(options.folder()), plan.and_then(Path::parent)]);
        let config = Self::first_in(&folders)?;
        Ok(Self { ansible: AnsibleCfg::find(options.folder(), folders.into_iter())?, ..config })
    }

    /// Reads the nearest file in or above the first of `starts` that has one, and no `ansible.cfg`.
    pub fn nearest(starts: [Option<&Path>; 2]) -> Result<Self, Diagnostic> {
        Self::first_in(&searched_folders(starts))
    }

    fn first_in(folders: &[PathBuf]) -> Result<Self, Diagnostic> {
        let own = folders.iter().find(|folder| folder.join(FILE_NAME).is_file());
        own.map_or_else(|| Ok(Self::default()), |folder| Self::read(folder))
    }

    fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let source = Source::read(folder.join(FILE_NAME), MAX_BYTES)?;
        let config: Self = toml::from_str(source.text()).map_err(|error| {
            let shown = Source::new(source.name(), without_passwords(source.text()));
            let span =
                error.span().map_or_else(|| Span::whole(&shown), |range| Span::new(&shown, range));
            Diagnostic::error("config::invalid", error.message().trim()).at(&span, "here")
        })?;
        Ok(Self { folder: folder.to_owned(), ..config })
    }

    /// A copy of `options` with unset fields filled in from this file, and with its paths resolved.
    pub fn complete(&self, options: &Options) -> Options {
        let path = |given: &Option<PathBuf>,
                    own: &Option<PathBuf>,
                    resolve: fn(&Path, &Path) -> _| match given {
            Some(path) => Some(resolve(options.folder(), path)),
            None => own.as_deref().map(|path| resolve(&self.folder, path)),
        };
        let from_environment =
            std::env::var("SORTIE_SUDO_PASSWORD").ok().filter(|password| !password.is_empty());
        Options {
            user: options.user.clone().or(self.user.clone()),
            key: path(&options.key, &self.key, resolve),
            ssh_config: path(&options.ssh_config, &self.ssh_config, resolve_ssh_config)
                .or_else(|| self.ansible.ssh_config()),
            accept_new: options.accept_new || self.accept_new,
            connect_timeout: options.connect_timeout.or(self.connect_timeout),
            reconnect_timeout: options.reconnect_timeout.or(self.reconnect_timeout),
            concurrency: options.concurrency.or(self.concurrency.map(usize::from)),
            sudo_password: options.sudo_password.clone().or(from_environment.map(Into::into)),
            ..options.clone()
        }
    }

    /// How to read an inventory.
    pub fn load_options(&self, options: &Options) -> Result<LoadOptions, Diagnostic> {
        let (user, key) = (
            options.user.as_ref().or(self.user.as_ref()),
            options.key.as_ref().or(self.key.as_ref()),
        );
        Ok(LoadOptions {
            folder: options.folder.clone(),
            settings: Arc::new(self.ansible.settings(user.map(String::as_str), key.is_some())?),
            vault: Arc::new(vault_passwords::vault(options, self.password_files(options))?),
            guards_secrets: options.guards_secrets,
            ..LoadOptions::default()
        })
    }

    /// Those of the flags come first.
    fn password_files(&self, options: &Options) -> Vec<PasswordFile> {
        let here = options.folder();
        let ids = options.vault_ids.iter().map(|id| PasswordFile::of_id(id, here));
        let given = ids.chain(
            options.vault_password_files.iter().map(|path| PasswordFile::at(resolve(here, path))),
        );
        let mut files: Vec<_> = given.map(PasswordFile::given).collect();
        files.extend(
            self.vault_password_file
                .iter()
                .map(|path| PasswordFile::at(resolve(&self.folder, path))),
        );
        files.extend(self.vault_id.iter().map(|id| PasswordFile::of_id(id, &self.folder)));
        files.extend(
            self.ansible
                .get(PASSWORD_FILE)
                .map(|it| PasswordFile::at(path_in(&it.folder, &it.text))),
        );
        if let Some(list) = self.ansible.get(IDENTITY_LIST) {
            files.extend(list.items().map(|id| PasswordFile::of_id(id, &list.folder)));
        }
        files
    }

    /// The file's path, or `None` if no file was found.
    pub fn path(&self) -> Option<PathBuf> {
        self.folder.is_absolute().then(|| self.folder.join(FILE_NAME))
    }

    pub fn retention(&self) -> Retention {
        let default = Retention::default();
        Retention {
            older_than: self
                .keep_days
                .map_or(default.older_than, |days| Duration::from_hours(u64::from(days) * 24)),
            keep: self.keep_runs.unwrap_or(default.keep),
            project: self.project.clone(),
        }
    }

    pub fn project(&self) -> Option<Project> {
        Some(Project::new(self.project.clone()?, self.folder.clone()))
    }
}

/// Stars out what follows `://` on each line, which may be a journal's password. Every position stays as it is.
fn without_passwords(text: &str) -> String {
    let hide = |line: &str| match line.split_once("://") {
        Some((start, url)) => {
            let end = &url[url.trim_end().len()..];
            format!("{start}://{}{end}", "*".repeat(url.len() - end.len()))
        }
        None => line.to_owned(),
    };
    text.split_inclusive('\n').map(hide).collect()
}

fn searched_folders(starts: [Option<&Path>; 2]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for start in starts.into_iter().flatten().filter_map(|start| start.canonicalize().ok()) {
        // Anyone can leave a file in a folder like /tmp, and `sortie.toml` can name a program to run.
        let trusted = |folder: &&Path| {
            *folder == start || folder.metadata().is_ok_and(|it| it.mode() & 0o002 == 0)
        };
        folders.extend(start.ancestors().take_while(trusted).map(Path::to_owned));
    }
    folders
}

/// The retention that `sortie.toml` sets.
pub fn retention(options: &Options) -> Result<Retention, Diagnostic> {
    Ok(Config::find(options, None)?.retention())
}

/// An empty path would mean the project's folder, and loading that as an inventory would run the programs in it.
fn not_empty<E: de::Error>(text: String) -> Result<String, E> {
    match text.trim() {
        "" => Err(E::custom("this is empty; give it a value, or leave the key out")),
        _ => Ok(text),
    }
}

fn non_empty_text<'de, D: Deserializer<'de>, T: From<String>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(not_empty::<D::Error>(String::deserialize(deserializer)?)?.into()))
}

/// The name begins the names of plans, before a colon.
fn project_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = not_empty::<D::Error>(String::deserialize(deserializer)?)?;
    let is_plain = |character: char| character.is_alphanumeric() || "-_./".contains(character);
    if name.starts_with(char::is_alphanumeric) && name.len() <= 100 && name.chars().all(is_plain) {
        return Ok(Some(name));
    }
    Err(de::Error::custom(
        "a project's name has up to 100 letters, digits and `-_./`, and begins with a letter or a digit",
    ))
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a list of paths")]
    enum Paths {
        One(String),
        Many(Vec<String>),
    }
    let paths = match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    };
    paths.into_iter().map(not_empty).collect()
}

fn duration_above_zero<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    match duration(deserializer)? {
        Some(Duration::ZERO) => Err(de::Error::custom("this must be more than zero")),
        duration => Ok(duration),
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a duration, such as \"30s\"")]
    enum WrittenDuration {
        Seconds(u32),
        Text(String),
    }
    match WrittenDuration::deserialize(deserializer)? {
        WrittenDuration::Seconds(seconds) => Ok(Some(Duration::from_secs(seconds.into()))),
        WrittenDuration::Text(text) => {
            sortie_plan::parse_duration(&text).map(Some).map_err(de::Error::custom)
        }
    }
}
