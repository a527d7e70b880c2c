//! Internal to sortie: SSH and local connections, and the shell protocol.

mod connect;
mod ssh;

pub use connect::{
    ConnectError, ConnectOptions, Connection, Connector, OpenError, Password, Pipe, Prompter,
    Stage, Target,
};
