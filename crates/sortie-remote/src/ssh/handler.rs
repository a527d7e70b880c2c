//! Handles the host's side of a connection: its key, its messages, and its requests for channels.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use russh::client::{self, ChannelOpenHandle, DisconnectReason, Msg, Session};
use russh::keys::agent::AgentSessionBinding;
use russh::keys::{HashAlg, PublicKeyOrCertificate};
use russh::{Channel, ChannelOpenFailure, Names};
use tokio::sync::Semaphore;
use tracing::{Instrument, Span, debug};

use super::route::Route;
use super::trust::Trust;
use super::{agent, blocking};
use crate::ConnectError;

/// Each agent channel uses a file descriptor, and all hosts share the limit on those.
pub(super) const MAX_AGENT_CHANNELS: usize = 32;
/// The log shows this many characters of a message from the server.
pub(super) const MAX_LOGGED_TEXT: usize = 300;

pub(super) struct Handler {
    /// russh calls the handler from its own task, which is in no span.
    pub span: Span,
    /// Taken at the first key exchange, so that an open connection does not keep it.
    pub check: Option<HostCheck>,
    pub forward_agent: Option<PathBuf>,
    /// Set once the key exchange is over.
    pub binding: Arc<OnceLock<AgentSessionBinding>>,
    pub agent_channels: Arc<Semaphore>,
}

pub(super) struct HostCheck {
    pub trust: Arc<Trust>,
    pub route: Arc<Route>,
    pub peer: Option<IpAddr>,
    pub target: String,
    /// This gets the fingerprint of the key that the host presents.
    pub presented: Arc<OnceLock<String>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error(transparent)]
    Protocol(#[from] russh::Error),
    #[error(transparent)]
    HostKey(ConnectError),
}

/// Refuses kinds of channel that we never ask for. russh would accept and remember any number of them.
macro_rules! refuse {
    ($($opening:ident($($detail:ty),*);)+) => {$(
        async fn $opening(
            &mut self,
            _: Channel<Msg>,
            $(_: $detail,)*
            reply: ChannelOpenHandle,
            _: &mut Session,
        ) -> Result<(), HandshakeError> {
            reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await;
            Ok(())
        }
    )+};
}

impl client::Handler for Handler {
    type Error = HandshakeError;

    refuse! {
        server_channel_open_session();
        server_channel_open_x11(&str, u32);
        server_channel_open_direct_tcpip(&str, u32, &str, u32);
        server_channel_open_forwarded_tcpip(&str, u32, &str, u32);
        server_channel_open_direct_streamlocal(&str);
        server_channel_open_forwarded_streamlocal(&str);
    }

    async fn check_server_key(
        &mut self,
        presented: &PublicKeyOrCertificate,
    ) -> Result<bool, HandshakeError> {
        let Some(HostCheck { trust, route, peer, target, presented: fingerprint }) =
            self.check.take()
        else {
            return Ok(false);
        };
        let (key, certificate) = (presented.public_key(), presented.certificate().cloned());
        _ = fingerprint.set(key.fingerprint(HashAlg::Sha256).to_string());
        let verdict = blocking(move || {
            trust.verify(&route.settings, key, certificate.as_ref(), peer, &target)
        })
        .instrument(self.span.clone())
        .await;
        if let Err(error) = &verdict {
            debug!(parent: &self.span, reason = error.message, "the host key is refused");
        }
        verdict.map(|()| true).map_err(HandshakeError::HostKey)
    }

    async fn kex_done(
        &mut self,
        _: Option<&[u8]>,
        names: &Names,
        _: &mut Session,
    ) -> Result<(), HandshakeError> {
        debug!(
            parent: &self.span,
            kex = names.kex.as_ref(),
            host_key = %names.key,
            cipher = names.client_cipher.as_ref(),
            mac = names.client_mac.as_ref(),
            "agreed on algorithms"
        );
        Ok(())
    }

    async fn auth_banner(&mut self, banner: &str, _: &mut Session) -> Result<(), HandshakeError> {
        debug!(parent: &self.span, "the server's banner: {banner:.MAX_LOGGED_TEXT$}");
        Ok(())
    }

    async fn disconnected(
        &mut self,
        reason: DisconnectReason<HandshakeError>,
    ) -> Result<(), HandshakeError> {
        match reason {
            DisconnectReason::ReceivedDisconnect(info) => {
                debug!(parent: &self.span, "the connection was closed: {:.MAX_LOGGED_TEXT$}", info.message);
                Ok(())
            }
            DisconnectReason::Error(error) => {
                debug!(parent: &self.span, %error, "the connection ended");
                Err(error)
            }
        }
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), HandshakeError> {
        match (&self.forward_agent, Arc::clone(&self.agent_channels).try_acquire_owned()) {
            (Some(socket), Ok(permit)) => {
                reply.accept().await;
                let serving = agent::forward(channel, socket.clone(), self.binding.get().cloned());
                tokio::spawn(async move {
                    serving.await;
                    drop(permit);
                });
            }
            _ => reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await,
        }
        Ok(())
    }
}
