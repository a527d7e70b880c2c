//! ssh_config: parsed once, then evaluated for each host.

mod algorithms;
mod evaluate;
mod keywords;
mod line;
mod parse;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;

pub(super) use evaluate::Query;
pub(super) use line::Line;
pub(super) use parse::Config;
pub(super) use settings::{HostKeySettings, LoginSettings, NewKeys, Proxy, Settings};
