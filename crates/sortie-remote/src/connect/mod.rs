//! Connections to hosts, over SSH or to this machine, and the commands started on them.

mod local;
mod terminal;

use std::sync::Arc;

use crate::{ConnectError, ConnectOptions, OpenError, Peer, Pipe, Target, ssh};

/// Makes a run's connections, and holds what they share: settings, keys, known hosts and jump hosts.
pub struct Connector {
    ssh: ssh::Client,
}

impl Connector {
    /// Fails if the key or the ssh_config that `options` names is missing. Files are read at the first connection.
    pub fn new(options: ConnectOptions) -> Result<Arc<Self>, ConnectError> {
        Ok(Arc::new(Self { ssh: ssh::Client::new(options)? }))
    }

    /// Reaches `target` and logs in.
    pub async fn connect(&self, target: &Target) -> Result<Connection, ConnectError> {
        let link =
            if target.local { None } else { Some(Arc::new(self.ssh.connect(target).await?)) };
        Ok(Connection { link })
    }
}

/// A logged-in connection to one host. When dropped, it stays open until its pipes are dropped too.
pub struct Connection {
    /// `None` if the host is this machine.
    link: Option<Arc<ssh::Link>>,
}

impl Connection {
    /// Starts `command` under the login shell, on a terminal if `pty`.
    pub async fn open(&self, command: &str, pty: bool) -> Result<Pipe, OpenError> {
        match &self.link {
            Some(link) => link.exec(command, pty).await,
            None if pty => terminal::open(command).map_err(|_| OpenError::Lost),
            None => local::open(command).map_err(|_| OpenError::Lost),
        }
    }

    pub fn peer(&self) -> Peer {
        let local = || Peer { address: "local".to_owned(), key: None };
        self.link.as_ref().map_or_else(local, |link| link.peer.clone())
    }

    pub fn is_closed(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_closed())
    }

    /// Logs out, which over SSH ends every pipe.
    pub async fn close(self) {
        if let Some(link) = self.link {
            link.close().await;
        }
    }
}
