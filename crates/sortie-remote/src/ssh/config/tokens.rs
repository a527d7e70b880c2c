//! Expands tokens such as `%h`, as well as `${VARIABLE}` and `~`.

use std::env;
use std::path::PathBuf;

use sha1::{Digest, Sha1};

use super::Line;
use crate::ConnectError;
use crate::ssh::account::Account;

/// A `ProxyJump` that repeats `%h` multiplies its length at each hop.
const LONGEST_EXPANSION: usize = 64 << 10;

pub(super) struct Tokens<'a> {
    pub account: &'a Account,
    pub remote: Option<Remote<'a>>,
}

pub(super) struct Remote<'a> {
    /// The name as it was given.
    pub alias: &'a str,
    pub host: &'a str,
    pub port: u16,
    pub user: &'a str,
    pub key_alias: Option<&'a str>,
    pub jump: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Text,
    Path,
    Command,
}

impl<'a> Tokens<'a> {
    /// The tokens that are known before there is a host.
    pub fn local(account: &'a Account) -> Self {
        Self { account, remote: None }
    }

    pub fn text(&self, line: &Line, text: &str) -> Result<String, ConnectError> {
        self.expand(line, text, Usage::Text)
    }

    pub fn path(&self, line: &Line, text: &str) -> Result<PathBuf, ConnectError> {
        Ok(self.account.expand_tilde(&self.expand(line, text, Usage::Path)?))
    }

    /// A token may be inside any kind of quotes, so a value that a shell would interpret is refused instead of quoted.
    pub fn command(&self, line: &Line, text: &str) -> Result<String, ConnectError> {
        self.expand(line, text, Usage::Command)
    }

    fn expand(&self, line: &Line, text: &str, usage: Usage) -> Result<String, ConnectError> {
        let mut expanded = String::new();
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            if c == '%' {
                let token = chars
                    .next()
                    .ok_or_else(|| line.error("ends in %; write %% for a per cent sign"))?;
                let value = self
                    .value(token)
                    .ok_or_else(|| line.error(format_args!("can't expand %{token}")))?;
                if usage == Usage::Command && "hknr".contains(token) && !is_shell_safe(&value) {
                    return Err(line.error(format_args!("would hand {value:?} to a shell as %{token}")).with_help(
                        "a host or user name in a command may hold letters, digits and . _ - : @ + / %, and not start with -",
                    ));
                }
                expanded.push_str(&value);
            } else if c == '$' && usage == Usage::Path && chars.next_if_eq(&'{').is_some() {
                let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
                let value = env::var(&name)
                    .map_err(|_| line.error(format_args!("reads ${{{name}}}, which is not set")))?;
                expanded.push_str(&value);
            } else {
                expanded.push(c);
            }
            if expanded.len() > LONGEST_EXPANSION {
                return Err(line.error("expands to more than 64 KiB"));
            }
        }
        Ok(expanded)
    }

    fn value(&self, token: char) -> Option<String> {
        let (account, remote) = (self.account, self.remote.as_ref());
        Some(match token {
            '%' => "%".to_owned(),
            'd' => account.home.to_string_lossy().into_owned(),
            'i' => account.uid.to_string(),
            'L' => account.machine.split('.').next()?.to_owned(),
            'l' => account.machine.clone(),
            'u' => account.name.clone(),
            'h' => remote?.host.to_owned(),
            'j' => remote?.jump.to_owned(),
            'k' => remote?.key_alias.unwrap_or(remote?.alias).to_owned(),
            'n' => remote?.alias.to_owned(),
            'p' => remote?.port.to_string(),
            'r' => remote?.user.to_owned(),
            'C' => {
                let Remote { host, port, user, jump, .. } = remote?;
                let digest = Sha1::digest(format!("{}{host}{port}{user}{jump}", account.machine));
                hex::encode(digest)
            }
            _ => return None,
        })
    }
}

fn is_shell_safe(value: &str) -> bool {
    !value.starts_with('-') && value.chars().all(|c| c.is_alphanumeric() || "._-:@+/%".contains(c))
}
