//! Reads ssh_config and known_hosts from text in memory.

use super::account::Account;
use super::config::Config;
use super::known_hosts::{Entry, KnownHosts};
use super::route::Router;
use crate::text::decode;
use crate::{ConnectError, ConnectOptions, Target};

/// A host on the way to a target, or the target.
#[derive(Debug, PartialEq, Eq)]
pub struct Hop {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// All of the hop's settings as text, for comparison.
    pub settings: String,
}

/// The hops to `name`, last hop first, with `text` as the file `config`. `None` if the text would read other files or
/// run a command.
pub fn find_route(text: &str, name: &str) -> Option<Result<Vec<Hop>, ConnectError>> {
    let account = Account {
        name: "me".into(),
        uid: 1000,
        home: "/home/me".into(),
        machine: "desk.test".into(),
        system_dir: "/etc/ssh".into(),
        agent_socket: None,
    };
    Some(Config::without_side_effects(&account, &decode(text.as_bytes()))?.and_then(|config| {
        let router =
            Router { options: &ConnectOptions::default(), account: &account, config: &config };
        let route = router.route(&Target::named(name))?;
        let hops =
            std::iter::successors(Some(&route), |route| route.via.as_ref()).map(|route| Hop {
                host: route.settings.host.clone(),
                port: route.settings.port,
                user: route.settings.login.user.clone(),
                settings: format!("{:?}", route.settings),
            });
        Ok(hops.collect())
    }))
}

/// Line numbers, in order.
#[derive(Debug, PartialEq, Eq)]
pub struct KnownLines {
    pub for_host: Vec<usize>,
    pub with_key: Vec<usize>,
}

/// The lines of known_hosts that are about `name`, and which of those lines have `key`.
pub fn find_known_host(text: &str, name: &str, key: &[u8]) -> KnownLines {
    let mut file = KnownHosts::default();
    file.add_lines(&decode(text.as_bytes()));
    KnownLines {
        for_host: numbers(file.for_host(name, true)),
        with_key: numbers(file.with_key(name, key)),
    }
}

fn numbers<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<usize> {
    let mut lines: Vec<_> = entries.map(|entry| entry.line).collect();
    lines.sort_unstable();
    lines.dedup();
    lines
}
