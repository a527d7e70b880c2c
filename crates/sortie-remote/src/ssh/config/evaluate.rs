//! Finds the lines that apply to one host. The first value of a keyword wins.

use std::collections::HashMap;
use std::net::IpAddr;
use std::process::{Command, Stdio};

use super::parse::{Block, Condition, Criterion, Item};
use super::tokens::{Remote, Tokens};
use super::{Config, Line, keywords};
use crate::ssh::account::Account;
use crate::ssh::{pattern, user_shell};
use crate::{ConnectError, Stage};

/// What `ssh` would have on its command line.
#[derive(Clone, Copy)]
pub(in crate::ssh) struct Query<'a> {
    pub alias: &'a str,
    pub user: Option<&'a str>,
    pub port: Option<u16>,
    pub options: &'a [Line],
}

/// The lines chosen so far.
pub(super) struct ChosenLines<'a> {
    pub account: &'a Account,
    pub query: Query<'a>,
    first: HashMap<&'a str, &'a Line>,
    /// The lines of the keywords that may be given more than once.
    repeated: Vec<&'a Line>,
    /// Set between the passes; later `HostName` lines no longer count.
    final_host: Option<String>,
}

impl Config {
    pub(super) fn evaluate<'a>(
        &'a self,
        account: &'a Account,
        query: Query<'a>,
    ) -> Result<ChosenLines<'a>, ConnectError> {
        let mut chosen = ChosenLines {
            account,
            query,
            first: HashMap::new(),
            repeated: Vec::new(),
            final_host: None,
        };
        query.options.iter().try_for_each(|line| chosen.set(line))?;
        chosen.apply(&self.blocks)?;
        let canonical = chosen.canonical_host(self.resolves)?;
        let again = canonical.is_some() || self.wants_final_pass;
        chosen.final_host = Some(canonical.map_or_else(|| chosen.lower_case_host(), Ok)?);
        if again {
            chosen.apply(&self.blocks)?;
        }
        Ok(chosen)
    }
}

impl<'a> ChosenLines<'a> {
    pub fn get(&self, keyword: &str) -> Option<&'a Line> {
        self.first.get(keyword).copied()
    }

    /// The keyword's line, unless it says `none`.
    pub fn unless_none(&self, keyword: &str) -> Option<&'a Line> {
        self.get(keyword).filter(|line| !line.is("none"))
    }

    pub fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Line> {
        self.repeated.iter().copied().filter(move |line| line.keyword == keyword)
    }

    pub fn flag(&self, keyword: &str, default: bool) -> Result<bool, ConnectError> {
        self.get(keyword).map_or(Ok(default), Line::flag)
    }

    pub fn number(&self, keyword: &str, default: u32) -> Result<u32, ConnectError> {
        self.get(keyword).map_or(Ok(default), Line::number)
    }

    pub fn host(&self) -> Result<String, ConnectError> {
        if let Some(host) = &self.final_host {
            return Ok(host.clone());
        }
        match self.get("hostname") {
            Some(line) => self.tokens(self.query.alias)?.text(line, line.word()?),
            None => Ok(self.query.alias.to_owned()),
        }
    }

    fn lower_case_host(&self) -> Result<String, ConnectError> {
        let host = self.host()?;
        // An IPv6 address may end in the name of an interface, whose case matters.
        Ok(if host.contains('%') { host } else { host.to_ascii_lowercase() })
    }

    pub fn user(&self) -> Result<&'a str, ConnectError> {
        match (self.query.user, self.get("user")) {
            (Some(user), _) => Ok(user),
            (None, Some(line)) => line.word(),
            (None, None) => Ok(&self.account.name),
        }
    }

    pub fn port(&self) -> Result<u16, ConnectError> {
        match (self.query.port, self.get("port")) {
            (Some(port), _) => Ok(port),
            (None, Some(line)) => line
                .word()?
                .parse()
                .ok()
                .filter(|port| *port != 0)
                .ok_or_else(|| line.expected("1 to 65535")),
            (None, None) => Ok(22),
        }
    }

    pub fn tokens<'b>(&'b self, host: &'b str) -> Result<Tokens<'b>, ConnectError> {
        let remote = Remote {
            alias: self.query.alias,
            host,
            port: self.port()?,
            user: self.user()?,
            key_alias: self.get("hostkeyalias").map(Line::word).transpose()?,
            jump: self.unless_none("proxyjump").map_or("", |line| &line.rest),
        };
        Ok(Tokens { account: self.account, remote: Some(remote) })
    }

    fn apply(&mut self, blocks: &'a [Block]) -> Result<(), ConnectError> {
        for block in blocks {
            if !self.holds(&block.condition)? {
                continue;
            }
            for item in &block.items {
                match item {
                    Item::Set(line) => self.set(line)?,
                    Item::Include(blocks) => self.apply(blocks)?,
                }
            }
        }
        Ok(())
    }

    fn set(&mut self, line: &'a Line) -> Result<(), ConnectError> {
        match line.keyword.as_str() {
            "identityfile" | "certificatefile" => {
                line.log_applied(self.query.alias);
                self.repeated.push(line);
            }
            // Only the first of these two keywords counts.
            "proxyjump" | "proxycommand"
                if self.get("proxyjump").or(self.get("proxycommand")).is_some() => {}
            keyword if keywords::is_known(keyword) => {
                self.first.entry(keyword).or_insert_with(|| {
                    line.log_applied(self.query.alias);
                    line
                });
            }
            keyword => {
                let ignored = self
                    .get("ignoreunknown")
                    .map(|line| line.arguments.join(",").to_ascii_lowercase());
                if !ignored
                    .is_some_and(|patterns| pattern::list_matches(patterns.split(','), keyword))
                {
                    return Err(line.error("is not a known option").with_help(
                        "check its spelling, or name it in an IgnoreUnknown line above it",
                    ));
                }
            }
        }
        Ok(())
    }

    fn holds(&self, condition: &Condition) -> Result<bool, ConnectError> {
        match condition {
            Condition::Always => Ok(true),
            Condition::Host(patterns) => {
                let name = self.final_host.as_deref().unwrap_or(self.query.alias);
                Ok(pattern::list_matches(patterns.iter().map(String::as_str), name))
            }
            Condition::Match(line, criteria) => {
                for criterion in criteria {
                    if self.meets(line, criterion)? == criterion.negated {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
        }
    }

    fn meets(&self, line: &Line, criterion: &Criterion) -> Result<bool, ConnectError> {
        let argument = criterion.argument.as_str();
        let listed = |text: &str| pattern::list_matches(argument.split(','), text);
        let host_listed = |host: &str| {
            pattern::list_matches(
                argument.to_ascii_lowercase().split(','),
                &host.to_ascii_lowercase(),
            )
        };
        Ok(match criterion.name.as_str() {
            "all" => true,
            "canonical" | "final" => self.final_host.is_some(),
            "host" => host_listed(&self.host()?),
            "originalhost" => host_listed(self.query.alias),
            "user" => listed(self.user()?),
            "localuser" => listed(&self.account.name),
            "tagged" => listed(self.get("tag").map_or(Ok(""), Line::word)?),
            "sessiontype" => listed("exec"),
            "command" => listed("sh"),
            "exec" => {
                let command = self.tokens(&self.host()?)?.command(line, argument)?;
                let status = Command::new(user_shell())
                    .args(["-c", &command])
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .status();
                status
                    .map_err(|error| {
                        ConnectError::from_io(Stage::Config, "can't run a Match exec", &error)
                    })?
                    .success()
            }
            "localnetwork" | "version" => ask_openssh(line, criterion)?,
            other => return Err(line.error(format_args!("can't test {other:?}"))),
        })
    }

    /// The host's name under `CanonicalizeHostname`, or `None` if that is off.
    fn canonical_host(&self, resolves: fn(&str) -> bool) -> Result<Option<String>, ConnectError> {
        let Some(line) = self.get("canonicalizehostname") else { return Ok(None) };
        let always = line.is("always");
        if !always && !line.flag()? {
            return Ok(None);
        }
        let host = self.lower_case_host()?;
        let proxied = self.unless_none("proxyjump").or(self.unless_none("proxycommand")).is_some();
        if (proxied && !always) || host.parse::<IpAddr>().is_ok() {
            return Ok(Some(host));
        }
        if let Some(line) = self.unless_none("canonicalizepermittedcnames") {
            return Err(line
                .error("is not supported")
                .with_help("give the host its real name in the inventory"));
        }
        let candidates = if let Some(anchored) = host.strip_suffix('.') {
            vec![anchored.to_owned()]
        } else if host.matches('.').count() > self.number("canonicalizemaxdots", 1)? as usize {
            return Ok(Some(host));
        } else {
            let domains =
                self.unless_none("canonicaldomains").map_or(&[][..], |line| &line.arguments);
            domains
                .iter()
                .map(|domain| {
                    format!("{host}.{}", domain.trim_end_matches('.').to_ascii_lowercase())
                })
                .collect()
        };
        match candidates.into_iter().find(|name| resolves(&format!("{name}."))) {
            Some(name) => Ok(Some(name)),
            None if self.flag("canonicalizefallbacklocal", true)? => Ok(Some(host)),
            None => Err(ConnectError::new(
                Stage::Name,
                format!("{host} is in none of the CanonicalDomains"),
            )),
        }
    }
}

/// Asks `ssh -G` to test a criterion that is about this machine and its OpenSSH, not about the host.
fn ask_openssh(line: &Line, criterion: &Criterion) -> Result<bool, ConnectError> {
    if let Some(answer) = criterion.answer.get() {
        return Ok(*answer);
    }
    const SCRIPT: &str = r#"printf 'Match %s "%s"\nPort 1\n' "$1" "$2" | ssh -G -F /dev/fd/0 host"#;
    let output = Command::new("/bin/sh")
        .args(["-c", SCRIPT, "sh", &criterion.name, &criterion.argument])
        .output()
        .map_err(|error| ConnectError::from_io(Stage::Config, "can't run `ssh -G`", &error))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(line.error(format_args!(
            "{} needs an `ssh` that knows it: {}",
            criterion.name,
            said.trim()
        )));
    }
    let matched = String::from_utf8_lossy(&output.stdout).lines().any(|line| line == "port 1");
    Ok(*criterion.answer.get_or_init(|| matched))
}
