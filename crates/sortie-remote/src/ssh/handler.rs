//! Answers what a host asks of us: to trust its key, and to lend it the agent.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use russh::client::{self, ChannelOpenHandle, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::agent::AgentSessionBinding;
use russh::{Channel, ChannelOpenFailure};

use super::route::Route;
use super::trust::Trust;
use super::{agent, blocking};
use crate::ConnectError;

pub(super) struct Handler {
    /// Taken at the first key exchange, so that an open connection does not keep it.
    pub check: Option<HostCheck>,
    pub forward_agent: Option<PathBuf>,
    /// Set once the key exchange is over.
    pub binding: Arc<OnceLock<AgentSessionBinding>>,
}

pub(super) struct HostCheck {
    pub trust: Arc<Trust>,
    pub route: Arc<Route>,
    pub peer: Option<IpAddr>,
    pub target: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error(transparent)]
    Protocol(#[from] russh::Error),
    #[error(transparent)]
    HostKey(ConnectError),
}

impl client::Handler for Handler {
    type Error = HandshakeError;

    async fn check_server_key(
        &mut self,
        presented: &PublicKeyOrCertificate,
    ) -> Result<bool, HandshakeError> {
        let Some(HostCheck { trust, route, peer, target }) = self.check.take() else {
            return Ok(false);
        };
        let (key, certificate) = (presented.public_key(), presented.certificate().cloned());
        let verdict = blocking(move || {
            trust.verify(&route.settings, key, certificate.as_ref(), peer, &target)
        })
        .await;
        verdict.map(|()| true).map_err(HandshakeError::HostKey)
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), HandshakeError> {
        match &self.forward_agent {
            Some(socket) => {
                reply.accept().await;
                tokio::spawn(agent::forward(channel, socket.clone(), self.binding.get().cloned()));
            }
            None => reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await,
        }
        Ok(())
    }
}
