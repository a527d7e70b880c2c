//! The typed settings for one host.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::algorithms::Algorithms;
use super::evaluate::ChosenLines;
use super::tokens::Tokens;
use super::{Config, Line, Query, line};
use crate::ssh::account::Account;
use crate::{ConnectError, Stage};

/// OpenSSH has neither limit by default, but a run must not hang on one host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const ALIVE_INTERVAL: Duration = Duration::from_secs(15);

const DEFAULT_KEYS: [&str; 5] =
    ["id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ssh) struct Settings {
    pub host: String,
    pub port: u16,
    pub proxy: Proxy,
    /// `Some(true)` for IPv6 only, `Some(false)` for IPv4 only.
    pub ipv6: Option<bool>,
    pub bind_address: Option<IpAddr>,
    pub connect_timeout: Duration,
    pub connection_attempts: u32,
    pub alive_interval: Option<Duration>,
    pub alive_count: u32,
    pub compression: bool,
    pub rekey_bytes: Option<u64>,
    pub rekey_time: Option<Duration>,
    pub algorithms: Algorithms,
    pub min_rsa_bits: u32,
    pub host_keys: HostKeySettings,
    pub login: LoginSettings,
    /// The socket of the agent to forward.
    pub forward_agent: Option<PathBuf>,
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ssh) enum Proxy {
    None,
    /// Hops with commas between them, the nearest first.
    Jump(String),
    Command(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ssh) struct HostKeySettings {
    pub alias: Option<String>,
    pub new_keys: NewKeys,
    pub user_files: Vec<PathBuf>,
    pub global_files: Vec<PathBuf>,
    pub revoked_file: Option<PathBuf>,
    pub hash: bool,
    pub check_ip: bool,
    pub trust_loopback: bool,
}

/// What to do with a host that has no recorded key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::ssh) enum NewKeys {
    Refuse,
    Record,
    /// Go on even if the key can't be recorded.
    Trust,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ssh) struct LoginSettings {
    pub user: String,
    /// The methods to try, in order.
    pub methods: Vec<&'static str>,
    /// Keys that were asked for, to be tried before the agent's.
    pub keys: Vec<PathBuf>,
    /// Keys to try after the agent's, if they exist.
    pub default_keys: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent: Option<PathBuf>,
    /// How often a person may be asked for one secret.
    pub prompts: u32,
}

impl Config {
    /// Blocks if the configuration runs commands or looks names up.
    pub fn settings(&self, account: &Account, query: Query<'_>) -> Result<Settings, ConnectError> {
        Settings::from_chosen(&self.evaluate(account, query)?)
    }
}

impl Settings {
    fn from_chosen(chosen: &ChosenLines<'_>) -> Result<Self, ConnectError> {
        refuse_unsupported(chosen)?;
        let host = chosen.host()?;
        let tokens = chosen.tokens(&host)?;
        let proxy = match (chosen.unless_none("proxyjump"), chosen.unless_none("proxycommand")) {
            (Some(line), _) => Proxy::Jump(tokens.text(line, line.word()?)?),
            (None, Some(line)) => Proxy::Command(tokens.command(line, &line.rest)?),
            (None, None) => Proxy::None,
        };
        check_host_name(&host)?;
        let login = login(chosen, &tokens)?;
        let (rekey_bytes, rekey_time) =
            chosen.get("rekeylimit").map_or(Ok((None, None)), rekey_limit)?;
        let bind_address =
            |line: &Line| line.word()?.parse().map_err(|_| line.expected("an IP address"));
        Ok(Self {
            port: chosen.port()?,
            proxy,
            ipv6: chosen.get("addressfamily").map_or(Ok(None), address_family)?,
            bind_address: chosen.get("bindaddress").map(bind_address).transpose()?,
            connect_timeout: chosen
                .get("connecttimeout")
                .map_or(Ok(None), Line::duration)?
                .unwrap_or(CONNECT_TIMEOUT),
            connection_attempts: chosen.number("connectionattempts", 1)?,
            alive_interval: chosen
                .get("serveraliveinterval")
                .map_or(Ok(Some(ALIVE_INTERVAL)), Line::duration)?,
            alive_count: chosen.number("serveralivecountmax", 3)?,
            compression: chosen.flag("compression", false)?,
            rekey_bytes,
            rekey_time,
            algorithms: Algorithms::configured(|keyword| chosen.get(keyword))?,
            min_rsa_bits: chosen.number("requiredrsasize", 1024)?,
            host_keys: host_keys(chosen, &tokens)?,
            forward_agent: match chosen.get("forwardagent").map(|line| (line, line.flag())) {
                None | Some((_, Ok(false))) => None,
                Some((_, Ok(true))) => login.agent.clone(),
                Some((line, Err(_))) => agent_socket(line, &tokens)?,
            },
            login,
            env: chosen.get("setenv").map_or(Ok(Vec::new()), environment)?,
            host: host.clone(),
        })
    }
}

fn refuse_unsupported(chosen: &ChosenLines<'_>) -> Result<(), ConnectError> {
    if let Some(line) = chosen.get("refuseconnection") {
        return Err(line.error(format_args!("says {}", line.rest)));
    }
    let mut refused = vec!["bindinterface", "knownhostscommand", "remotecommand"];
    if chosen.flag("proxyusefdpass", false)? && chosen.unless_none("proxycommand").is_some() {
        refused.push("proxyusefdpass");
    }
    // Forwarded ports are ignored, as scp ignores them, unless the configuration requires them.
    if chosen.flag("exitonforwardfailure", false)? && !chosen.flag("clearallforwardings", false)? {
        refused.extend(["localforward", "remoteforward", "dynamicforward", "tunnel"]);
    }
    let mut lines = refused.into_iter().filter_map(|keyword| chosen.unless_none(keyword));
    match lines.find(|line| line.flag() != Ok(false)) {
        Some(line) => Err(line
            .error("is not supported, and going on without it would not be safe")
            .with_help(
                "keep it away from this host, or give sortie a configuration of its own with -F",
            )),
        None => Ok(()),
    }
}

/// A name is written to known_hosts, where these characters would make it stand for other hosts.
fn check_host_name(name: &str) -> Result<(), ConnectError> {
    let special = |c: char| c.is_whitespace() || c.is_control() || ",*?!|#".contains(c);
    if name.is_empty() || name.starts_with(['-', '@']) || name.contains(special) {
        return Err(ConnectError::new(
            Stage::Name,
            format!("{name:?} is not a host name or an address"),
        ));
    }
    Ok(())
}

fn address_family(line: &Line) -> Result<Option<bool>, ConnectError> {
    match line.word()?.to_ascii_lowercase().as_str() {
        "any" => Ok(None),
        "inet" => Ok(Some(false)),
        "inet6" => Ok(Some(true)),
        _ => Err(line.expected("any, inet or inet6")),
    }
}

fn environment(line: &Line) -> Result<Vec<(String, String)>, ConnectError> {
    let pair = |word: &String| {
        word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    line.arguments
        .iter()
        .map(|word| pair(word).ok_or_else(|| line.expected("NAME=VALUE")))
        .collect()
}

fn rekey_limit(line: &Line) -> Result<(Option<u64>, Option<Duration>), ConnectError> {
    let bad = || line.expected("a size such as 512M, and perhaps a time");
    let mut words = line.arguments.iter().map(|word| word.to_ascii_lowercase());
    let bytes = match words.next().filter(|size| size != "default") {
        None => 0,
        Some(size) => {
            let units = [('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30)];
            let scaled = units
                .into_iter()
                .find_map(|(suffix, unit)| Some((size.strip_suffix(suffix)?, unit)));
            let (number, unit) = scaled.unwrap_or((&size, 1));
            (number.parse::<f64>().map_err(|_| bad())? * f64::from(unit)) as u64
        }
    };
    let seconds = words
        .next()
        .filter(|time| time != "none")
        .map_or(Some(0), |time| line::seconds(&time))
        .ok_or_else(bad)?;
    Ok(((bytes > 0).then_some(bytes), (seconds > 0).then(|| Duration::from_secs(seconds.into()))))
}

fn host_keys(
    chosen: &ChosenLines<'_>,
    tokens: &Tokens<'_>,
) -> Result<HostKeySettings, ConnectError> {
    let files = |keyword, defaults: [PathBuf; 2]| match chosen.get(keyword) {
        None => Ok(defaults.to_vec()),
        Some(line) if line.is("none") => Ok(Vec::new()),
        Some(line) => line.arguments.iter().map(|path| tokens.path(line, path)).collect(),
    };
    let new_keys = match chosen.get("stricthostkeychecking") {
        None => NewKeys::Refuse,
        Some(line) => match line.word()?.to_ascii_lowercase().as_str() {
            "yes" | "true" | "ask" => NewKeys::Refuse,
            "accept-new" => NewKeys::Record,
            "no" | "false" | "off" => NewKeys::Trust,
            _ => return Err(line.expected("yes, ask, accept-new or no")),
        },
    };
    let alias =
        chosen.get("hostkeyalias").map(Line::word).transpose()?.map(str::to_ascii_lowercase);
    alias.as_deref().map(check_host_name).transpose()?;
    let Account { home, system_dir, .. } = chosen.account;
    Ok(HostKeySettings {
        alias,
        new_keys,
        user_files: files(
            "userknownhostsfile",
            [".ssh/known_hosts", ".ssh/known_hosts2"].map(|name| home.join(name)),
        )?,
        global_files: files(
            "globalknownhostsfile",
            ["ssh_known_hosts", "ssh_known_hosts2"].map(|name| system_dir.join(name)),
        )?,
        revoked_file: chosen
            .unless_none("revokedhostkeys")
            .map(|line| tokens.path(line, line.word()?))
            .transpose()?,
        hash: chosen.flag("hashknownhosts", false)?,
        check_ip: chosen.flag("checkhostip", false)?,
        trust_loopback: chosen.flag("nohostauthenticationforlocalhost", false)?,
    })
}

fn login(chosen: &ChosenLines<'_>, tokens: &Tokens<'_>) -> Result<LoginSettings, ConnectError> {
    let paths = |keyword| -> Result<Vec<PathBuf>, ConnectError> {
        let mut paths = Vec::new();
        for line in chosen.all(keyword).filter(|line| !line.is("none")) {
            let path = tokens.path(line, line.word()?)?;
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        Ok(paths)
    };
    let default_keys = match chosen.all("identityfile").next() {
        Some(_) => Vec::new(),
        None => {
            DEFAULT_KEYS.iter().map(|name| chosen.account.home.join(".ssh").join(name)).collect()
        }
    };
    Ok(LoginSettings {
        user: chosen.user()?.to_owned(),
        methods: methods(chosen)?,
        keys: paths("identityfile")?,
        default_keys,
        certificates: paths("certificatefile")?,
        identities_only: chosen.flag("identitiesonly", false)?,
        agent: match chosen.get("identityagent") {
            Some(line) => agent_socket(line, tokens)?,
            None => chosen.account.agent_socket.clone(),
        },
        prompts: if chosen.flag("batchmode", false)? {
            0
        } else {
            chosen.number("numberofpasswordprompts", 3)?
        },
    })
}

fn methods(chosen: &ChosenLines<'_>) -> Result<Vec<&'static str>, ConnectError> {
    let keys = chosen
        .get("pubkeyauthentication")
        .is_some_and(|line| line.is("unbound") || line.is("host-bound"))
        || chosen.flag("pubkeyauthentication", true)?;
    let known = [
        ("publickey", keys),
        ("password", chosen.flag("passwordauthentication", true)?),
        ("keyboard-interactive", chosen.flag("kbdinteractiveauthentication", true)?),
    ];
    let enabled = known.into_iter().filter_map(|(method, enabled)| enabled.then_some(method));
    Ok(match chosen.get("preferredauthentications") {
        Some(line) => line
            .word()?
            .split(',')
            .filter_map(|name| enabled.clone().find(|method| *method == name))
            .collect(),
        None => enabled.collect(),
    })
}

fn agent_socket(line: &Line, tokens: &Tokens<'_>) -> Result<Option<PathBuf>, ConnectError> {
    Ok(match line.word()? {
        "none" => None,
        "SSH_AUTH_SOCK" | "$SSH_AUTH_SOCK" => tokens.account.agent_socket.clone(),
        word => match word.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(variable) => std::env::var_os(variable).map(PathBuf::from),
            None => Some(tokens.path(line, word)?),
        },
    })
}
