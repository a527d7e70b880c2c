//! ssh-agent: listing its keys, signing with them, and forwarding it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use russh::keys::{self, HashAlg};
use russh::{Channel, SendError, Signer, client};
use tokio::net::UnixStream;
use tokio::sync::{OnceCell, Semaphore};

use super::lock;

/// An agent signs one request at a time, and its socket refuses a long queue.
const MAX_REQUESTS: usize = 8;

#[derive(Default)]
pub(super) struct Agents(Mutex<HashMap<PathBuf, Arc<Agent>>>);

impl Agents {
    pub fn at(&self, socket: &Path) -> Arc<Agent> {
        let new = || Agent {
            socket: socket.to_owned(),
            keys: OnceCell::new(),
            requests: Semaphore::new(MAX_REQUESTS),
        };
        Arc::clone(lock(&self.0).entry(socket.to_owned()).or_insert_with(|| Arc::new(new())))
    }
}

pub(super) struct Agent {
    socket: PathBuf,
    keys: OnceCell<Vec<AgentIdentity>>,
    requests: Semaphore,
}

impl Agent {
    /// The agent's keys. They are requested once in a run.
    pub async fn keys(&self) -> io::Result<&[AgentIdentity]> {
        let list = || async {
            let stream = UnixStream::connect(&self.socket).await?;
            AgentClient::connect(stream).request_identities().await.map_err(into_io)
        };
        self.keys.get_or_try_init(list).await.map(Vec::as_slice)
    }
}

/// Tells the agent which host it is speaking to, so that keys limited by `ssh-add -h` stay limited.
async fn connect(
    socket: &Path,
    binding: Option<&AgentSessionBinding>,
    forwarding: bool,
) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(socket).await?;
    if let Some(binding) = binding {
        // Agents that don't know the extension have no such limits.
        if let Err(keys::Error::IO(_)) =
            AgentClient::connect(&mut stream).bind_session(binding, forwarding).await
        {
            return UnixStream::connect(socket).await;
        }
    }
    Ok(stream)
}

fn into_io(error: keys::Error) -> io::Error {
    match error {
        keys::Error::IO(error) => error,
        other => io::Error::other(other),
    }
}

/// Serves a host's request to use the agent.
pub(super) async fn forward(
    channel: Channel<client::Msg>,
    socket: PathBuf,
    binding: Option<AgentSessionBinding>,
) {
    let mut channel = channel.into_stream();
    if let Ok(mut agent) = connect(&socket, binding.as_ref(), true).await {
        let _ = tokio::io::copy_bidirectional(&mut channel, &mut agent).await;
    }
}

/// Why no signature was sent for a key that the host would accept.
#[derive(Debug, thiserror::Error)]
pub(super) enum SignError {
    #[error("the connection was lost")]
    Lost(#[from] SendError),
    #[error("the agent did not sign: {0}")]
    Agent(#[from] io::Error),
    #[error("the key is locked")]
    Locked,
}

/// Signs one login with the agent. Without an agent, it only learns whether the host would accept the key.
pub(super) struct AgentSigner<'a> {
    /// The agent, and the entry under which it holds the key.
    pub agent: Option<(&'a Agent, &'a AgentIdentity)>,
    pub binding: Option<AgentSessionBinding>,
}

impl Signer for AgentSigner<'_> {
    type Error = SignError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, SignError> {
        let (agent, key) = self.agent.ok_or(SignError::Locked)?;
        let _turn = agent.requests.acquire().await;
        let stream = connect(&agent.socket, self.binding.as_ref(), false).await?;
        Ok(AgentClient::connect(stream).sign_request(key, hash, data).await.map_err(into_io)?)
    }
}
