//! `ansible.cfg`, and the environment variables that override it.

mod file;
mod ssh_arguments;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sortie_inventory::AnsibleSettings;
use sortie_syntax::{Diagnostic, Source, Span};

use self::file::File;
use self::ssh_arguments::ssh_arguments;
use crate::paths::resolve;

const FILE_NAME: &str = "ansible.cfg";
const MAX_BYTES: u64 = 1 << 20;

/// A section, a key, and the environment variable that overrides it.
type Key = (&'static str, &'static str, &'static str);

const INVENTORY: Key = ("defaults", "inventory", "ANSIBLE_INVENTORY");
const USER: Key = ("defaults", "remote_user", "ANSIBLE_REMOTE_USER");
const KEY_FILE: Key = ("defaults", "private_key_file", "ANSIBLE_PRIVATE_KEY_FILE");
const HASH_BEHAVIOUR: Key = ("defaults", "hash_behaviour", "ANSIBLE_HASH_BEHAVIOUR");
const MANAGED: Key = ("defaults", "ansible_managed", "");
const HOST_KEY_CHECKING: [Key; 2] = [
    ("ssh_connection", "host_key_checking", "ANSIBLE_SSH_HOST_KEY_CHECKING"),
    ("defaults", "host_key_checking", "ANSIBLE_HOST_KEY_CHECKING"),
];
pub(crate) const PASSWORD_FILE: Key =
    ("defaults", "vault_password_file", "ANSIBLE_VAULT_PASSWORD_FILE");
pub(crate) const IDENTITY_LIST: Key =
    ("defaults", "vault_identity_list", "ANSIBLE_VAULT_IDENTITY_LIST");
/// Each of these stands for the inventory variable after it, on the hosts that don't set that.
const AS_VARIABLES: [(Key, &str); 5] = [
    (
        ("defaults", "interpreter_python", "ANSIBLE_PYTHON_INTERPRETER"),
        "ansible_python_interpreter",
    ),
    (("defaults", "remote_port", "ANSIBLE_REMOTE_PORT"), "ansible_port"),
    (("privilege_escalation", "become", "ANSIBLE_BECOME"), "ansible_become"),
    (("privilege_escalation", "become_user", "ANSIBLE_BECOME_USER"), "ansible_become_user"),
    (("privilege_escalation", "become_method", "ANSIBLE_BECOME_METHOD"), "ansible_become_method"),
];
const SSH_ARGUMENTS: [(Key, &str); 3] = [
    (("ssh_connection", "ssh_args", "ANSIBLE_SSH_ARGS"), "ansible_ssh_args"),
    (("ssh_connection", "ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS"), "ansible_ssh_common_args"),
    (("ssh_connection", "ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS"), "ansible_ssh_extra_args"),
];

#[derive(Debug, Default)]
pub struct AnsibleCfg {
    file: Option<File>,
    /// The working folder, which the paths in environment variables are relative to.
    here: PathBuf,
}

/// A value that is set.
pub(crate) struct Setting {
    pub text: String,
    span: Span,
    /// The folder that a path in it is relative to.
    pub folder: PathBuf,
}

impl Setting {
    /// The items of a list.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.text
            .split(',')
            .map(|item| item.trim().trim_matches(['"', '\'']))
            .filter(|item| !item.is_empty())
    }

    fn invalid(&self, message: &str) -> Diagnostic {
        Diagnostic::error("config::invalid", message).at(&self.span, "here")
    }
}

/// Resolves a path, in which Ansible also expands `$HOME`.
pub(crate) fn path_in(folder: &Path, written: &str) -> PathBuf {
    let in_home = ["$HOME/", "${HOME}/"].iter().find_map(|home| written.strip_prefix(home));
    resolve(folder, &in_home.map_or_else(|| written.into(), |rest| Path::new("~").join(rest)))
}

impl AnsibleCfg {
    /// `folders` are those that may hold the project's file, nearest first.
    pub(crate) fn find(
        here: &Path,
        mut folders: impl Iterator<Item = PathBuf>,
    ) -> Result<Self, Diagnostic> {
        let named = std::env::var_os("ANSIBLE_CONFIG")
            .filter(|name| !name.is_empty())
            .map(|name| resolve(here, name.as_ref()));
        let named = named
            .map(|path| if path.is_dir() { path.join(FILE_NAME) } else { path })
            .filter(|path| path.exists());
        // As in Ansible, a file that anyone could have left is ignored, since it can name programs to run.
        let is_trusted = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o002 == 0);
        let own = named.or_else(|| {
            Some(folders.find(|it| it.join(FILE_NAME).is_file() && is_trusted(it))?.join(FILE_NAME))
        });
        let is_global = own.is_none();
        let global =
            [resolve(here, "~/.ansible.cfg".as_ref()), Path::new("/etc/ansible").join(FILE_NAME)];
        let path =
            own.or_else(|| global.into_iter().find(|path| std::fs::File::open(path).is_ok()));
        let file = path.map(|path| {
            File::new(Source::read(&path, MAX_BYTES)?, sortie_plan::absolute(&path), is_global)
        });
        Ok(Self { file: file.transpose()?, here: here.to_owned() })
    }

    pub fn path(&self) -> Option<&Path> {
        Some(&self.file.as_ref()?.path)
    }

    /// The folder of the file, if that belongs to a project.
    pub(crate) fn project_folder(&self) -> Option<&Path> {
        self.file
            .as_ref()
            .filter(|file| !file.is_global && std::env::var_os("ANSIBLE_CONFIG").is_none())?
            .path
            .parent()
    }

    pub(crate) fn get(&self, (section, key, variable): Key) -> Option<Setting> {
        let of_environment = std::env::var(variable).ok().map(|text| {
            let span = Span::whole(&Source::new(format!("${variable}"), &*text));
            Setting { text, span, folder: self.here.clone() }
        });
        of_environment
            .or_else(|| self.file.as_ref()?.get(section, key))
            .filter(|setting| !setting.text.is_empty())
    }

    /// The paths of the inventory, and whether they were set for this project.
    pub(crate) fn inventory(&self) -> Option<(Vec<String>, bool)> {
        let setting = self.get(INVENTORY)?;
        let paths = setting.items().map(|item| path_in(&setting.folder, item));
        let is_global = std::env::var_os(INVENTORY.2).is_none() && self.file.as_ref()?.is_global;
        Some((
            paths.map(|path| sortie_plan::absolute(&path).to_string_lossy().into_owned()).collect(),
            !is_global,
        ))
    }

    /// The file that `-F` names in the `ssh` arguments.
    pub(crate) fn ssh_config(&self) -> Option<PathBuf> {
        SSH_ARGUMENTS.iter().find_map(|&(key, _)| ssh_arguments(&self.get(key)?).ok()?.config)
    }

    /// `user` and `has_key` are what the flags and `sortie.toml` give.
    pub(crate) fn settings(
        &self,
        user: Option<&str>,
        has_key: bool,
    ) -> Result<AnsibleSettings, Diagnostic> {
        let mut settings = AnsibleSettings::default();
        if let Some(behaviour) = self.get(HASH_BEHAVIOUR) {
            settings.merges_maps = behaviour.text == "merge";
            if !settings.merges_maps && behaviour.text != "replace" {
                return Err(behaviour.invalid("`hash_behaviour` must be `replace` or `merge`"));
            }
        }
        settings.managed = self.get(MANAGED).map(|setting| setting.text);
        settings.user = user.map(str::to_owned);
        let checking = HOST_KEY_CHECKING.into_iter().find_map(|key| self.get(key));
        let mut unchecked = checking
            .filter(|it| ["false", "no", "off", "n", "f", "0"].contains(&&*it.text.to_lowercase()));

        let mut variables: Vec<_> =
            AS_VARIABLES.iter().filter_map(|&(key, name)| Some((name, self.get(key)?))).collect();
        variables.extend(
            self.get(USER).filter(|_| user.is_none()).map(|setting| ("ansible_user", setting)),
        );
        variables.extend(self.get(KEY_FILE).filter(|_| !has_key).map(|setting| {
            let text = path_in(&setting.folder, &setting.text).to_string_lossy().into_owned();
            ("ansible_private_key_file", Setting { text, ..setting })
        }));
        for (name, setting) in
            SSH_ARGUMENTS.iter().filter_map(|&(key, name)| Some((name, self.get(key)?)))
        {
            let arguments = ssh_arguments(&setting)?;
            let text =
                Vec::from_iter(arguments.kept.iter().map(|word| sortie_syntax::shell::quote(word)))
                    .join(" ");
            variables
                .push((name, Setting { text, span: setting.span.clone(), folder: PathBuf::new() }));
            unchecked = unchecked.or(arguments.skips_host_keys.then_some(setting));
        }
        settings.set_fallbacks(
            variables.iter().map(|(name, setting)| (*name, &*setting.text, &setting.span)),
        );
        settings.unchecked_host_keys =
            unchecked.map(|setting| setting.span.source.name().to_owned());
        Ok(settings)
    }
}
