//! The variables that say how to reach a host.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use sortie_syntax::{Diagnostic, Value, value};

use crate::pattern::parse_port;
use crate::vars::{BECOME_PASSWORD, PASSWORD, Var, hide_passwords};
use crate::{Defaults, HostId, Inventory};

/// The names of one setting, highest precedence first. Ansible prefers its older `ansible_ssh_` spellings.
type VarNames = &'static [&'static str];

const ADDRESS: VarNames = &["sortie_host", "ansible_ssh_host", "ansible_host"];
const PORT: VarNames = &["sortie_port", "ansible_ssh_port", "ansible_port"];
const USER: VarNames = &["sortie_user", "ansible_ssh_user", "ansible_user"];
const KEY: VarNames =
    &["sortie_ssh_private_key_file", "ansible_ssh_private_key_file", "ansible_private_key_file"];
const CONNECTION: VarNames = &["sortie_connection", "ansible_connection"];
/// These are in the order in which Ansible passes them to `ssh`, where the first value of an option wins.
const SSH_ARGUMENTS: [VarNames; 3] = [
    &["sortie_ssh_args", "ansible_ssh_args"],
    &["sortie_ssh_common_args", "ansible_ssh_common_args"],
    &["sortie_ssh_extra_args", "ansible_ssh_extra_args"],
];
const BECOME: VarNames = &["ansible_become", "ansible_sudo"];
const BECOME_USER: VarNames = &["sortie_become_user", "ansible_sudo_user", "ansible_become_user"];
const BECOME_METHOD: VarNames = &["sortie_become_method", "ansible_become_method"];
const VIA: VarNames = &["sortie_via"];
const ACCEPT_NEW: VarNames = &["sortie_accept_new"];

/// The inventory's settings for reaching a host.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionVars {
    /// This is `None` if the host's name is its address.
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    /// The path as written. A leading `~` is not expanded.
    pub key: Option<PathBuf>,
    pub local: bool,
    pub password: Option<String>,
    pub become_password: Option<String>,
    pub proxy_jump: Option<String>,
    pub proxy_command: Option<String>,
    /// Other `ssh -o` options, in order.
    pub options: Vec<(String, String)>,
    /// The host to jump through. These jumps never form a cycle.
    pub via: Option<HostId>,
    pub accept_new: bool,
}

impl fmt::Debug for ConnectionVars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionVars")
            .field("address", &self.address)
            .field("port", &self.port)
            .field("user", &self.user)
            .field("local", &self.local)
            .finish_non_exhaustive()
    }
}

/// A variable that is set, and its value as text.
struct Setting<'a> {
    var: &'a Var,
    host: &'a str,
    text: String,
}

impl Setting<'_> {
    fn invalid(&self, why: impl fmt::Display) -> Diagnostic {
        let message = format!("`{}` of {}: {why}", self.var.name, self.host);
        hide_passwords(
            Diagnostic::error("inventory::bad_connection", message).at(self.var.span(), "set here"),
        )
    }

    /// The text, if it is safe to use as a host or a user on a command line.
    fn word(self) -> Result<String, Diagnostic> {
        if self.text.starts_with('-')
            || self.text.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err(self.invalid("it cannot start with `-` or contain spaces"));
        }
        Ok(self.text)
    }
}

impl Inventory {
    /// Evaluates a host's connection variables.
    ///
    /// A sudo password that cannot be evaluated is left out, since many runs never need it.
    /// [`Inventory::become_password`] returns the error.
    pub fn connection(self: &Arc<Self>, host: HostId) -> Result<ConnectionVars, Diagnostic> {
        if self.has_departed(host) {
            // The host's name may now resolve to a different machine.
            let message = format!("the inventory no longer has {}", self.name(host));
            return Err(Diagnostic::error("resume::host_gone", message));
        }
        let setting = |names| self.setting(host, names);
        let mut vars = ConnectionVars {
            become_password: self.become_password(host).unwrap_or_default(),
            local: host == self.controller || setting(CONNECTION)?.map_or(Ok(false), is_local)?,
            ..ConnectionVars::default()
        };
        if vars.local {
            return Ok(vars);
        }
        vars.address = setting(ADDRESS)?.map(Setting::word).transpose()?;
        vars.user = setting(USER)?.map(Setting::word).transpose()?;
        // Ansible accepts `ops@web1` as an address, because it passes the text to `ssh` unchanged.
        if let Some((user, address)) = self.address(host)?.rsplit_once('@') {
            if [user, address].iter().any(|part| part.is_empty() || part.starts_with('-')) {
                let message = format!("`{user}@{address}` is not a user and an address");
                return Err(Diagnostic::error("inventory::bad_connection", message));
            }
            vars.user.get_or_insert_with(|| user.to_owned());
            vars.address = Some(address.to_owned());
        }
        if let Some(port) = setting(PORT)? {
            vars.port = Some(parse_port(&port.text).map_err(|why| port.invalid(why))?);
        }
        vars.key = setting(KEY)?.map(|key| key.text.into());
        vars.password = setting(PASSWORD)?.map(|password| password.text);
        if let Some(accept) = setting(ACCEPT_NEW)? {
            vars.accept_new = value::parse_bool(&accept.text)
                .ok_or_else(|| accept.invalid("it must be true or false"))?;
        }
        for names in SSH_ARGUMENTS {
            if let Some(arguments) = setting(names)? {
                vars.add_arguments(&arguments.text).map_err(|why| arguments.invalid(why))?;
            }
        }
        vars.via = self.checked_via(host)?;
        if vars.via.is_some() {
            (vars.proxy_jump, vars.proxy_command) = (None, None);
        }
        Ok(vars)
    }

    /// A host's sudo password, or why it cannot be evaluated.
    pub fn become_password(self: &Arc<Self>, host: HostId) -> Result<Option<String>, Diagnostic> {
        Ok(self.setting(host, BECOME_PASSWORD)?.map(|password| password.text))
    }

    /// Whom `sudo: true` becomes on a host.
    pub fn become_user(self: &Arc<Self>, host: HostId) -> Result<String, Diagnostic> {
        self.require_not_locked(host, BECOME_USER).map_err(|error| {
            error.help(
                "give the Vault password, or name the user, as in `sudo: root` or `--sudo=root`",
            )
        })?;
        let user = self.setting(host, BECOME_USER)?.map(Setting::word).transpose()?;
        Ok(user.unwrap_or_else(|| "root".to_owned()))
    }

    /// Fails if the host is set to gain privileges in a way other than sudo.
    pub fn require_sudo(self: &Arc<Self>, host: HostId) -> Result<(), Diagnostic> {
        match self.setting(host, BECOME_METHOD)? {
            Some(method) if short_plugin_name(&method.text) != "sudo" => {
                Err(method.invalid(format!("`{}` is not supported", method.text)).help(
                    "sortie only has sudo; set `sortie_become_method=sudo` if the host has it too",
                ))
            }
            _ => Ok(()),
        }
    }

    /// The command of the host's Python, unless Ansible would search for it.
    pub fn python_interpreter(
        self: &Arc<Self>,
        host: HostId,
    ) -> Result<Option<String>, Diagnostic> {
        let setting = self.setting(host, &["ansible_python_interpreter"])?;
        Ok(setting.map(|it| it.text).filter(|text| !text.starts_with("auto")))
    }

    /// Whether Ansible would gain privileges on the host without being asked to.
    pub fn becomes_unasked(self: &Arc<Self>, host: HostId) -> bool {
        let is_true = |it: Setting| it.text == "1" || value::parse_bool(&it.text) == Some(true);
        self.setting(host, BECOME).ok().flatten().is_some_and(is_true)
    }

    /// The value that Ansible gives a connection variable which is set under another name, or not at all.
    pub(crate) fn connection_fallback(self: &Arc<Self>, host: HostId, name: &str) -> Option<Value> {
        let find = || {
            let text = |names| Ok::<_, Diagnostic>(self.setting(host, names)?.map(|it| it.text));
            Ok(match name {
                "ansible_host" | "ansible_ssh_host" => {
                    Some(self.address_for_template(host)?.into())
                }
                "ansible_user" | "ansible_ssh_user" => {
                    text(USER)?.or(self.settings.user.clone()).map(Value::from)
                }
                "ansible_port" | "ansible_ssh_port" => {
                    text(PORT)?.and_then(|it| it.parse::<u16>().ok()).map(Value::from)
                }
                "ansible_connection" => {
                    Some(if self.connection(host)?.local { "local" } else { "ssh" }.into())
                }
                _ => None,
            })
        };
        find().unwrap_or_else(|error| Some(value::failed(error)))
    }

    /// A host's `ansible_host`, or else its name.
    pub fn address(self: &Arc<Self>, host: HostId) -> Result<String, Diagnostic> {
        let address = if self.is_listed(host) { self.setting(host, ADDRESS)? } else { None };
        Ok(address.map_or_else(|| self.name(host).to_owned(), |address| address.text))
    }

    /// Like [`Self::address`], but fails if a locked file could give another.
    pub(crate) fn address_for_template(
        self: &Arc<Self>,
        host: HostId,
    ) -> Result<String, Diagnostic> {
        self.require_not_locked(host, ADDRESS)?;
        self.address(host)
    }

    /// Fails if a locked file could override the first of `names` that is set, or else set the usual one, which is last.
    fn require_not_locked(&self, host: HostId, names: VarNames) -> Result<(), Diagnostic> {
        let name = names.iter().find(|name| self.has_var(host, name)).or(names.last());
        name.map_or(Ok(()), |name| self.assignments(host, name, &Defaults::default()).map(drop))
    }

    /// Whether a listed `localhost` is a server to log in to, rather than the controller.
    pub(crate) fn asks_for_ssh(&self, host: HostId) -> bool {
        if let Some(connection) = CONNECTION.iter().find_map(|name| self.lookup(host, name)) {
            return connection.literal_text().is_none_or(|kind| short_plugin_name(kind) != "local");
        }
        let is_own =
            |name: &&str| self.host(host).layers.iter().any(|layer| layer.get(name).is_some());
        [ADDRESS, PORT, USER, VIA].into_iter().flatten().any(is_own)
    }

    /// The first of `names` that is set. Null and empty text count as not set.
    fn setting<'a>(
        self: &'a Arc<Self>,
        host: HostId,
        names: VarNames,
    ) -> Result<Option<Setting<'a>>, Diagnostic> {
        let fallback = || names.iter().find_map(|name| self.settings.fallbacks.as_ref()?.get(name));
        let Some(var) = names.iter().find_map(|name| self.lookup(host, name)).or_else(fallback)
        else {
            return Ok(None);
        };
        let mut setting = Setting { var, host: self.name(host), text: String::new() };
        if let Some(text) = var.literal_text() {
            setting.text = text.to_owned();
        } else {
            let value = self.reader(host).value_of(var, var.typed())?;
            if value.as_object().is_some() {
                return Err(setting.invalid("it must be text, not a list or a map"));
            } else if !value.is_none() {
                setting.text = value::display(&value);
            }
        }
        Ok(Some(setting).filter(|setting| !setting.text.is_empty()))
    }

    fn checked_via(self: &Arc<Self>, host: HostId) -> Result<Option<HostId>, Diagnostic> {
        let mut route = indexmap::IndexSet::from([host]);
        let mut current = host;
        while let Some(via) = self.setting(current, VIA)? {
            let next = self.find(&via.text).ok_or_else(|| {
                via.invalid(format!("there is no host `{}`", via.text))
                    .suggesting(&via.text, self.hosts.keys().map(|name| &**name))
            })?;
            // A jump host often inherits the variable that names it.
            if next == current || next == self.controller {
                break;
            }
            if !route.insert(next) {
                let names: Vec<&str> =
                    route.iter().chain([&next]).map(|&id| self.name(id)).collect();
                return Err(
                    via.invalid(format!("the jumps go in a circle: {}", names.join(" -> ")))
                );
            }
            current = next;
        }
        Ok(route.get_index(1).copied())
    }
}

fn short_plugin_name(name: &str) -> &str {
    name.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
}

fn is_local(connection: Setting<'_>) -> Result<bool, Diagnostic> {
    match short_plugin_name(&connection.text) {
        "local" => Ok(true),
        "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Ok(false),
        other => Err(connection
            .invalid(format!("`{other}` is not supported"))
            .help("use `ssh` or `local`")),
    }
}

#[derive(Debug, thiserror::Error)]
enum ArgumentError {
    #[error("a quote is not closed")]
    Quoting,
    #[error("`{0}` needs a value")]
    MissingValue(String),
    #[error("`{0}` is not supported here; write it as `-o Option=value`, or put it in ssh_config")]
    Unsupported(String),
    #[error("`-F` is not supported here; pass the file to sortie with `-F`")]
    ConfigFile,
}

impl ConnectionVars {
    /// Adds the settings in a string of `ssh` arguments.
    fn add_arguments(&mut self, arguments: &str) -> Result<(), ArgumentError> {
        let mut words = shlex::split(arguments).ok_or(ArgumentError::Quoting)?.into_iter();
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_at_checked(2).unwrap_or((&word, ""));
            let missing = || ArgumentError::MissingValue(flag.to_owned());
            let mut value = || match attached {
                "" => words.next().ok_or_else(missing),
                _ => Ok(attached.to_owned()),
            };
            match (flag, attached) {
                ("-o", _) => {
                    let option = value()?;
                    let (name, setting) = option
                        .trim()
                        .split_once(['=', ' ', '\t'])
                        .ok_or_else(|| ArgumentError::MissingValue(option.clone()))?;
                    self.add_option(name, setting.trim_start_matches(['=', ' ', '\t']));
                }
                ("-J", _) => self.add_option("ProxyJump", &value()?),
                ("-i", _) => self.add_option("IdentityFile", &value()?),
                ("-l", _) => self.add_option("User", &value()?),
                ("-p", _) => self.add_option("Port", &value()?),
                ("-F", _) => return Err(ArgumentError::ConfigFile),
                ("-A", "") => self.add_option("ForwardAgent", "yes"),
                ("-a", "") => self.add_option("ForwardAgent", "no"),
                ("-4", "") => self.add_option("AddressFamily", "inet"),
                ("-6", "") => self.add_option("AddressFamily", "inet6"),
                ("-C", "") => self.add_option("Compression", "yes"),
                // Flags for verbosity, terminals and X11 are ignored, because the inventory does not decide those.
                _ if word
                    .strip_prefix('-')
                    .is_some_and(|flags| flags.chars().all(|c| "qvtTx".contains(c))) => {}
                _ => return Err(ArgumentError::Unsupported(word)),
            }
        }
        Ok(())
    }

    fn add_option(&mut self, name: &str, value: &str) {
        let has_proxy = self.proxy_jump.is_some() || self.proxy_command.is_some();
        match name.to_ascii_lowercase().as_str() {
            "proxyjump" | "proxycommand" if has_proxy => {}
            "proxyjump" => self.proxy_jump = Some(value.to_owned()),
            "proxycommand" => self.proxy_command = Some(value.to_owned()),
            _ => self.options.push((name.to_owned(), value.to_owned())),
        }
    }
}
