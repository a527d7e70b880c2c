//! The shell protocol: how a shell is started, how requests are encoded, and how replies are parsed.
//!
//! `sh/` holds the host's side, and `docs/hosts.md` says what it guarantees.

pub(crate) mod capture;
pub(crate) mod channel;
pub(crate) mod offline;
pub(crate) mod reply;
pub(crate) mod request;
pub(crate) mod result;
pub(crate) mod script;
pub(crate) mod shell;
pub(crate) mod spool;
pub(crate) mod sudo;
#[cfg(test)]
mod tests;
pub(crate) mod wire;
