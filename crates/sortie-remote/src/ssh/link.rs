//! A logged-in SSH connection, and the channels opened on it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use russh::client::{Handle, Msg};
use russh::{Channel, ChannelOpenFailure, Disconnect};
use tokio::sync::watch;
use tracing::debug;

use super::handler::Handler;
use super::joined;
use super::pipe::{self, Purpose, Waiting};
use super::proxy_command::ProxyCommand;
use super::wire::{Stream, WireHandle};
use crate::{OpenError, Pipe};

const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// The machine at the other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The name and port that ssh_config leads to, or `local`.
    pub address: String,
    /// The fingerprint of the host key. This machine has none.
    pub key: Option<String>,
}

/// Lives until it is closed, or until it and all of its pipes are dropped.
pub(crate) struct Link {
    pub peer: Peer,
    pub(super) handle: Handle<Handler>,
    pub(super) wire_handle: WireHandle,
    pub(super) _proxy: Option<ProxyCommand>,
    pub(super) env: Vec<(String, String)>,
    pub(super) forward_agent: bool,
    pub(super) stall_timeout: Duration,
    /// How many readers, writers and openers are waiting for the host.
    pub(super) waiting: Arc<AtomicUsize>,
    pub(super) closing: watch::Sender<bool>,
}

impl Link {
    /// Starts `command` in one round trip, without waiting for the host to confirm the start.
    pub async fn exec(self: &Arc<Self>, command: &str, pty: bool) -> Result<Pipe, OpenError> {
        let (link, command) = (Arc::clone(self), command.to_owned());
        // This runs in its own task, so that a cancelled caller leaves no channel open on the host.
        let opening = tokio::spawn(async move {
            let channel = link.start(command, pty).await?;
            Ok(pipe::attach(channel, link, Purpose::Command))
        });
        joined(opening).await.map_err(|error| match error {
            russh::Error::ChannelOpenFailure(_) => OpenError::Refused,
            _ => OpenError::Lost,
        })
    }

    async fn start(&self, command: String, pty: bool) -> Result<Channel<Msg>, russh::Error> {
        let _waiting = Waiting::on(&self.waiting);
        let channel = self.handle.channel_open_session().await?;
        if self.forward_agent {
            channel.agent_forward(false).await?;
        }
        for (name, value) in &self.env {
            channel.set_env(false, name, value).await?;
        }
        if pty {
            channel.request_pty(false, "dumb", 80, 24, 0, 0, &[]).await?;
        }
        channel.exec(true, command).await?;
        Ok(channel)
    }

    /// Asks this host to connect to another host. The error is its reason for refusing, or `None` if the connection was
    /// lost.
    pub(super) async fn tunnel(
        self: &Arc<Self>,
        host: &str,
        port: u16,
    ) -> Result<Box<dyn Stream>, Option<ChannelOpenFailure>> {
        let (link, host) = (Arc::clone(self), host.to_owned());
        let opening = tokio::spawn(async move {
            let _waiting = Waiting::on(&link.waiting);
            let channel = link
                .handle
                .channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 65535)
                .await?;
            Ok(pipe::attach(channel, link, Purpose::Tunnel))
        });
        match joined(opening).await {
            Ok(Pipe { stdin, stdout, .. }) => Ok(Box::new(tokio::io::join(stdout, stdin))),
            Err(russh::Error::ChannelOpenFailure(reason)) => {
                debug!(?reason, "the jump host refused the tunnel");
                Err(Some(reason))
            }
            Err(_) => Err(None),
        }
    }

    pub fn is_closed(&self) -> bool {
        *self.closing.borrow() || self.handle.is_closed()
    }

    /// Ends every pipe, and returns once the descriptors are free.
    pub async fn close(&self) {
        self.closing.send_replace(true);
        let disconnect = async {
            let _ = self.handle.disconnect(Disconnect::ByApplication, "", "").await;
            self.wire_handle.released().await;
        };
        let _ = tokio::time::timeout(DISCONNECT_TIMEOUT, disconnect).await;
        self.wire_handle.close();
    }
}
