//! `ansible.cfg`, and the environment variables that override it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use configparser::ini::{Ini, IniDefault};
use sortie_inventory::AnsibleSettings;
use sortie_syntax::{Diagnostic, Source, Span};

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

#[derive(Debug)]
struct File {
    path: PathBuf,
    source: Arc<Source>,
    ini: Ini,
    /// It is the user's or the machine's, and not the project's.
    is_global: bool,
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

/// The `ssh` arguments of one setting.
#[derive(Default)]
struct SshArguments {
    kept: Vec<String>,
    config: Option<PathBuf>,
    skips_host_keys: bool,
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

impl File {
    fn new(source: Arc<Source>, path: PathBuf, is_global: bool) -> Result<Self, Diagnostic> {
        let mut rules = IniDefault::default();
        (rules.multiline, rules.enable_inline_comments) = (true, false);
        let mut ini = Ini::new_from_defaults(rules);
        // Unlike Python's parser, this one takes every indented line as the rest of a value.
        let mut indent = usize::MAX;
        let lines = source.text().lines().map(|line| {
            let (text, own) = (line.trim_start(), line.len() - line.trim_start().len());
            match text.chars().next() {
                None | Some('#' | ';') => return "",
                _ if own > indent => return line,
                first => indent = if first == Some('[') { usize::MAX } else { own },
            }
            text
        });
        ini.read(Vec::from_iter(lines).join("\n")).map_err(|why| {
            Diagnostic::error("config::invalid", format!("cannot read {}: {why}", source.name()))
        })?;
        Ok(Self { path, source, ini, is_global })
    }

    fn get(&self, section: &str, key: &str) -> Option<Setting> {
        let written = self.ini.get(section, key)?;
        // Only a `;` after white space starts a comment.
        let lines = written.lines().map(|line| {
            line.split(" ;").flat_map(|it| it.split("\t;")).next().unwrap_or_default().trim()
        });
        let text = Vec::from_iter(lines).join("\n");
        let unquoted =
            ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
        let mut start = 0;
        let line = self.source.text().split_inclusive('\n').find_map(|line| {
            start += line.len();
            let is_it = line.split(['=', ':']).next()?.trim().eq_ignore_ascii_case(key);
            is_it.then(|| start - line.len()..start - line.len() + line.trim_end().len())
        });
        Some(Setting {
            text: unquoted.unwrap_or(&text).to_owned(),
            span: Span::new(&self.source, line.unwrap_or_default()),
            folder: self.path.parent()?.to_owned(),
        })
    }
}

/// Takes out `-F`, and the options that would turn off the check of host keys.
fn ssh_arguments(setting: &Setting) -> Result<SshArguments, Diagnostic> {
    let mut words = shlex::split(&setting.text)
        .ok_or_else(|| setting.invalid("a quote is not closed"))?
        .into_iter();
    let mut arguments = SshArguments::default();
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_at_checked(2).unwrap_or((&word, ""));
        if flag != "-F" && flag != "-o" {
            arguments.kept.push(word);
            continue;
        }
        let value = if attached.is_empty() {
            words.next().unwrap_or_default()
        } else {
            attached.to_owned()
        };
        let lower = value.to_lowercase();
        match lower.split(['=', ' ']).filter(|part| !part.is_empty()).collect::<Vec<_>>()[..] {
            ["none" | "/dev/null"] if flag == "-F" => arguments.config = Some("none".into()),
            _ if flag == "-F" => arguments.config = Some(path_in(&setting.folder, &value)),
            ["stricthostkeychecking", "no" | "off" | "false"]
            | ["userknownhostsfile", "/dev/null"] => arguments.skips_host_keys = true,
            _ => arguments.kept.extend([flag.to_owned(), value]),
        }
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> Result<File, Diagnostic> {
        File::new(Source::new(FILE_NAME, text), "/project/ansible.cfg".into(), false)
    }

    #[test]
    fn values_are_read_as_python_reads_them() {
        let text = "[defaults]\n  a = one ; a comment\n  # b = no\n  B: x#y;z\n  c = first\n     second\n  d = \"quoted\"\n";
        let values =
            ["a", "b", "c", "d"].map(|key| file(text).unwrap().get("defaults", key).unwrap().text);
        assert_eq!(values, ["one", "x#y;z", "first\nsecond", "quoted"]);
    }

    #[test]
    fn any_text_is_read_or_refused() {
        let pieces = [
            "[defaults]",
            "[",
            "]",
            "\n",
            "\n ",
            "=",
            ":",
            ";",
            " ;",
            "#",
            "a",
            "é",
            "\"",
            "'",
            "-o",
            "-F",
            " ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut values = 0;
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let Some(setting) =
                file(&format!("[defaults]\na{text}")).ok().and_then(|it| it.get("defaults", "a"))
            else {
                continue;
            };
            assert!(setting.span.text().trim_start().starts_with('a'), "{text:?}");
            values += usize::from(ssh_arguments(&setting).is_ok());
        }
        assert!(values > 100);
    }
}
