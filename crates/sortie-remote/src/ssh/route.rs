//! Works out how a host is reached: its settings, and those of each jump host before it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::account::Account;
use super::config::{Config, Line, NewKeys, Proxy, Query, Settings};
use crate::{ConnectError, ConnectOptions, Password, Stage, Target};

const MAX_HOPS: usize = 16;

/// Hosts whose routes to a jump host are equal share one connection to it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub settings: Settings,
    pub password: Option<Password>,
    /// Whether this host only leads to others.
    pub is_jump: bool,
    pub via: Option<Arc<Route>>,
}

pub(super) struct Router<'a> {
    pub options: &'a ConnectOptions,
    pub account: &'a Account,
    pub config: &'a Config,
}

impl Router<'_> {
    pub fn route(&self, target: &Target) -> Result<Arc<Route>, ConnectError> {
        self.inventory_host(target, false)
    }

    fn inventory_host(&self, target: &Target, is_jump: bool) -> Result<Arc<Route>, ConnectError> {
        let options = target.options.iter().map(|(keyword, value)| Line::option(keyword, value));
        let mut options = options.collect::<Result<Vec<_>, _>>()?;
        if target.via.is_some() {
            options.insert(0, Line::option("ProxyJump", "none")?);
        }
        let run_user = self
            .options
            .user
            .as_deref()
            .filter(|_| options.iter().all(|line| line.keyword != "user"));
        let alias = target.address.as_deref().unwrap_or(&target.name);
        let query = Query {
            alias,
            user: target.user.as_deref().or(run_user),
            port: target.port,
            options: &options,
        };
        let mut settings = self.settings(query, target.accept_new)?;
        if let Some(key) = target.key.as_ref().or(self.options.key.as_ref()) {
            settings.login.keys.insert(0, self.key_path(key));
            settings.login.default_keys.clear();
        }
        let via = match target.via.as_deref() {
            Some(via) if via.local => None,
            Some(via) => Some(self.inventory_host(via, true)?),
            None => self.configured_jump(&settings, &mut vec![alias.to_owned()])?,
        };
        let password = target.password.as_ref().or(self.options.password.as_ref()).cloned();
        Ok(Arc::new(Route { settings, password, is_jump, via }))
    }

    fn settings(&self, query: Query<'_>, accept_new: bool) -> Result<Settings, ConnectError> {
        let mut settings = self.config.settings(self.account, query)?;
        if (accept_new || self.options.accept_new) && settings.host_keys.new_keys == NewKeys::Refuse
        {
            settings.host_keys.new_keys = NewKeys::Record;
        }
        settings.connect_timeout = self.options.connect_timeout.unwrap_or(settings.connect_timeout);
        Ok(settings)
    }

    fn key_path(&self, key: &Path) -> PathBuf {
        key.to_str().map_or_else(|| key.to_owned(), |key| self.account.expand_tilde(key))
    }

    /// The last hop of a `ProxyJump`. Only a list's first hop follows a `ProxyJump` of its own.
    fn configured_jump(
        &self,
        settings: &Settings,
        trail: &mut Vec<String>,
    ) -> Result<Option<Arc<Route>>, ConnectError> {
        let Proxy::Jump(hops) = &settings.proxy else { return Ok(None) };
        let (earlier, last) = hops
            .rsplit_once(',')
            .map_or((None, hops.as_str()), |(earlier, last)| (Some(earlier), last));
        let (user, alias, port) = parse_hop(last).ok_or_else(|| {
            ConnectError::new(
                Stage::Config,
                format!("the jump host {last:?} is not of the form [USER@]HOST[:PORT]"),
            )
        })?;
        trail.push(alias.to_owned());
        if trail.len() > MAX_HOPS {
            return Err(endless(trail));
        }
        let options: Vec<Line> = earlier
            .map(|hops| Line::option("ProxyJump", hops))
            .into_iter()
            .collect::<Result<_, _>>()?;
        let mut settings = self.settings(Query { alias, user, port, options: &options }, false)?;
        if let Some(key) = &self.options.key {
            settings.login.keys.push(self.key_path(key));
        }
        let via = self.configured_jump(&settings, trail)?;
        Ok(Some(Arc::new(Route { settings, password: None, is_jump: true, via })))
    }
}

/// A name may validly appear twice, with another port or user, so only a very long chain proves a cycle.
fn endless(trail: &[String]) -> ConnectError {
    let repeats =
        |index: &usize| trail.iter().take(*index).any(|earlier| Some(earlier) == trail.get(*index));
    let message = match (1..trail.len()).find(repeats).and_then(|index| trail.get(..=index)) {
        Some(cycle) => format!("the jump hosts form a cycle: {}", cycle.join(" -> ")),
        None => format!("there are over {MAX_HOPS} jump hosts in a row: {}", trail.join(" -> ")),
    };
    ConnectError::new(Stage::Config, message)
        .with_help("give the first jump host `ProxyJump none`, above any `Host *` that sets a jump")
}

/// Reads `[ssh://][USER@]HOST[:PORT]`, where an IPv6 address stands in brackets.
fn parse_hop(text: &str) -> Option<(Option<&str>, &str, Option<u16>)> {
    let text = text.strip_prefix("ssh://").map_or(text, |rest| rest.trim_end_matches('/'));
    let (user, endpoint) =
        text.rsplit_once('@').map_or((None, text), |(user, endpoint)| (Some(user), endpoint));
    let (host, port) = match endpoint.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => endpoint.split_at(endpoint.find(':').unwrap_or(endpoint.len())),
    };
    let port = if port.is_empty() { None } else { Some(port.strip_prefix(':')?.parse().ok()?) };
    (!host.is_empty() && user != Some("") && port != Some(0)).then_some((user, host, port))
}
