//! Internal to sortie: SSH and local connections, and the shell protocol.

mod connect;
mod heard;
mod lane;
mod session;
mod ssh;

pub use connect::{
    ConnectError, ConnectOptions, Connection, Connector, OpenError, Password, Pipe, Prompter,
    Stage, Target,
};
pub use lane::{
    Attached, CommandResult, Control, Cut, Exit, Lane, Lock, LockClaim, LockHolder, Locking, Lost,
    Output, OutputSink, Previous, Program, Reply, Request, SessionError, Spool, Stream, path_word,
    raised,
};
pub use session::{Session, SessionOptions};

/// The parsers by themselves, for fuzzing. They run nothing and ask no server.
#[doc(hidden)]
pub mod offline {
    pub use crate::lane::offline::{MARKER, Reading, TAG, read_reply};
    pub use crate::ssh::offline::{Hop, KnownLines, find_known_host, find_route};
}
