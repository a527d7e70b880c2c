//! Internal to sortie: SSH and local connections, and the shell protocol.
//!
//! This crate's `tracing` events must never hold a secret, so they leave out three kinds of text:
//! passwords and answers to prompts; anything from a request or from a command's streams; and
//! the commands and variables in ssh_config. An error's message may quote any of those, so it is
//! left out too, unless it is about a host key.

mod connect;
mod error;
mod lane;
mod options;
mod pipe;
mod protocol;
mod session;
mod ssh;
mod text;

pub use connect::{Connection, Connector};
pub use error::{ConnectError, OpenError, Stage};
pub use lane::{Activity, Attached, Lane, Lock, LockHolder, Locking, Previous, until_set};
pub use options::{ConnectOptions, Fences, Password, Prompter, SessionOptions, Target};
pub use pipe::Pipe;
pub use protocol::reply::Process;
pub use protocol::request::{Control, Executable, LockClaim, OutputSink, Request};
pub use protocol::result::{CommandResult, Cut, Exit, Lost, Output, Reply, SessionError, Stream};
pub use protocol::script::path_word;
pub use protocol::spool::Spool;
pub use session::HostSession;
pub use ssh::Peer;

/// The parsers alone, for fuzzing. They run no command and contact no server.
#[doc(hidden)]
pub mod offline {
    pub use crate::protocol::offline::{MARKER, Reading, TAG, read_reply};
    pub use crate::ssh::offline::{Hop, KnownLines, find_known_host, find_route};
}
