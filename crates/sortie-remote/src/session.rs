//! The connections to one host, and the pool of idle shells on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tracing::{Instrument, debug, debug_span};

use crate::protocol::script::{call, digest, random};
use crate::protocol::shell::{self, Shell, ShellSpec};
use crate::protocol::sudo::{self, SudoError};
use crate::{
    ConnectError, Connection, Connector, OpenError, Peer, Pipe, SessionError, SessionOptions,
    Spool, Stage, Target,
};

/// A new channel may close before it is used. Its connection may already have been dead, and Dropbear closes new
/// channels when another command ends at the same moment.
const OPENING_TRIES: u32 = 4;

/// A run's access to one host. It connects when first needed, and again after a lost connection.
#[derive(Clone)]
pub struct HostSession(Arc<Shared>);

struct Shared {
    connector: Arc<Connector>,
    target: Target,
    options: SessionOptions,
    /// Held while connecting, so that lanes opened together share a connection.
    connections: tokio::sync::Mutex<Vec<Connection>>,
    /// Held while a password is being tried, so that a wrong password is sent only once.
    sudo_lock: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Shell>,
    /// The machine of the latest connection.
    peer: Option<Peer>,
    /// It starts at random, and grows when the session disconnects or loses a lane. A shell of an earlier one is not reused.
    epoch: u64,
    /// The path prefixes of the spools made so far, by user.
    spools: SpoolPrefixes,
    /// The users for whom sudo wants a terminal.
    need_terminal: BTreeSet<String>,
    /// The error for each user for whom sudo asked for the password and then failed.
    refusals: BTreeMap<String, ConnectError>,
}

type SpoolPrefixes = BTreeMap<Option<String>, BTreeSet<String>>;

fn add_prefix(spool_prefixes: &mut SpoolPrefixes, spool: &Spool) {
    spool_prefixes
        .entry(spool.sudo().map(str::to_owned))
        .or_default()
        .insert(spool.prefix().to_owned());
}

impl HostSession {
    pub fn new(connector: Arc<Connector>, target: Target, options: SessionOptions) -> Self {
        Self(Arc::new(Shared {
            connector,
            target,
            options,
            connections: tokio::sync::Mutex::default(),
            sudo_lock: tokio::sync::Mutex::default(),
            state: Mutex::new(State { epoch: random() >> 1, ..State::default() }),
        }))
    }

    /// The machine that the session last logged in to.
    pub fn peer(&self) -> Option<Peer> {
        self.state().peer.clone()
    }

    /// Logs in, unless the session is connected.
    pub async fn log_in(&self) -> Result<(), ConnectError> {
        let mut connections = self.0.connections.lock().await;
        if connections.iter().all(Connection::is_closed) {
            connections.push(self.connect().await?);
        }
        Ok(())
    }

    /// Makes sure that the host has fenced the earlier sessions.
    pub async fn raise_fences(&self) -> Result<(), ConnectError> {
        self.helper_shell(None).await.map(|shell| self.return_shell(shell))
    }

    async fn connect(&self) -> Result<Connection, ConnectError> {
        let connection = self.0.connector.connect(&self.0.target).await?;
        self.state().peer = Some(connection.peer());
        Ok(connection)
    }

    /// Removes `spools`, the spools that this session made, and all other spools of the same runs, host and users. Call
    /// it when no step runs on the host and every result is in the journal.
    pub async fn remove_spools(&self, spools: &[Spool]) -> Result<(), SessionError> {
        let mut spool_prefixes = self.state().spools.clone();
        spools.iter().for_each(|spool| add_prefix(&mut spool_prefixes, spool));
        let removals = spool_prefixes
            .into_iter()
            .map(async |(sudo, prefixes)| self.remove_prefixes(sudo, &prefixes).await);
        join_all(removals).await.into_iter().collect()
    }

    /// Closes the connections. The next lane logs in again, and locks must be taken again.
    pub async fn disconnect(&self) {
        let mut connections = self.0.connections.lock().await;
        self.begin_epoch();
        for connection in std::mem::take(&mut *connections) {
            debug!(host = %self.host(), "disconnecting");
            connection.close().await;
        }
    }

    /// Closes the idle shells. The next lane that opens makes the host refuse subshells on all earlier ones.
    pub(crate) fn begin_epoch(&self) {
        let mut state = self.state();
        (state.epoch, state.idle) = (state.epoch + 1, Vec::new());
        // An emptied map keeps its memory, which adds up over many finished hosts.
        state.spools = std::mem::take(&mut state.spools).into_iter().collect();
    }

    async fn remove_prefixes(
        &self,
        sudo: Option<String>,
        prefixes: &BTreeSet<String>,
    ) -> Result<(), SessionError> {
        debug!(host = %self.host(), "removing spools");
        let mut shell = self.helper_shell(sudo.as_deref()).await?;
        {
            let mut state = self.state();
            state.idle.retain(|idle| idle.sudo != sudo || idle.spool.is_none());
        }
        let prefixes: Vec<_> = prefixes.iter().map(String::as_str).collect();
        if shell.ask(call("_remove", &prefixes)).await?.split().0 != "idle" {
            let message = format!("could not remove {}* from the host", prefixes.join("*, "));
            return Err(SessionError::Failed(message));
        }
        self.state().spools.remove(&sudo);
        (shell.spool, shell.for_steps) = (None, false);
        self.return_shell(shell);
        Ok(())
    }

    /// The host's name in the inventory.
    pub(crate) fn host(&self) -> &str {
        &self.0.target.name
    }

    pub(crate) fn run(&self) -> &str {
        &self.0.options.run
    }

    pub(crate) fn silence_limit(&self) -> Duration {
        self.0.options.silence_limit
    }

    /// A shell for work that needs no spool of its own.
    pub(crate) async fn helper_shell(&self, sudo: Option<&str>) -> Result<Shell, ConnectError> {
        match self.take_idle(sudo, false).or_else(|| self.take_idle(sudo, true)) {
            Some(shell) => Ok(shell),
            None => Box::pin(self.open(sudo, false)).await,
        }
    }

    /// Keeps an idle shell for reuse.
    pub(crate) fn return_shell(&self, shell: Shell) {
        let mut state = self.state();
        if shell.epoch == state.epoch {
            state.idle.push(shell);
        }
    }

    pub(crate) fn take_idle(&self, sudo: Option<&str>, for_steps: bool) -> Option<Shell> {
        let mut state = self.state();
        state.idle.retain_mut(Shell::is_alive);
        let suits = |idle: &Shell| idle.sudo.as_deref() == sudo && idle.for_steps == for_steps;
        let index = state.idle.iter().position(suits)?;
        Some(state.idle.remove(index))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a shell, with a spool if it is `for_steps`.
    pub(crate) async fn open(
        &self,
        sudo: Option<&str>,
        for_steps: bool,
    ) -> Result<Shell, ConnectError> {
        let Shared { options, target, .. } = &*self.0;
        let key = digest(&[&options.run, &target.name, sudo.unwrap_or_default()]);
        let epoch = self.state().epoch;
        let spool_prefix = for_steps.then(|| format!("sortie-{key}-{epoch:x}"));
        let spec = ShellSpec { options, sudo, spool_prefix, epoch };
        let span = debug_span!("shell", host = %target.name);
        let mut tries = 0;
        let shell = loop {
            debug!(parent: &span, sudo = sudo.is_some(), for_steps, "opening a shell");
            let opened = match sudo {
                None => self.open_plain(&spec).instrument(span.clone()).await,
                Some(user) => self.open_as(user, &spec).instrument(span.clone()).await,
            };
            if let Err(ConnectError { stage, transient, .. }) = &opened {
                debug!(parent: &span, ?stage, transient, "the shell did not open");
            }
            tries += 1;
            match opened {
                Err(error) if error == shell::hung_up() && tries < OPENING_TRIES => {}
                opened => break opened?,
            }
        };
        if let Some(spool) = &shell.spool {
            add_prefix(&mut self.state().spools, spool);
        }
        Ok(shell)
    }

    async fn open_plain(&self, spec: &ShellSpec<'_>) -> Result<Shell, ConnectError> {
        Shell::start(self.pipe(shell::BOOTSTRAP, false).await?, spec).await
    }

    async fn open_as(&self, user: &str, spec: &ShellSpec<'_>) -> Result<Shell, ConnectError> {
        let password = spec.options.sudo_password.as_ref();
        if user.is_empty() || user.contains(char::is_control) {
            return Err(ConnectError::new(Stage::Sudo, format!("{user:?} is not a user's name")));
        }
        if password.is_some_and(|password| password.expose().contains(['\n', '\r'])) {
            return Err(ConnectError::new(Stage::Sudo, "the sudo password holds a line break"));
        }
        let _turn = match password {
            Some(_) => Some(self.0.sudo_lock.lock().await),
            None => None,
        };
        if let Some(error) = self.state().refusals.get(user) {
            return Err(error.clone());
        }
        let on_terminal = self.state().need_terminal.contains(user);
        let mut entered = self.enter(user, on_terminal, spec).await;
        // sudo's messages depend on the host's language, so any refusal may be due to `requiretty`.
        if !on_terminal && matches!(entered, Err(SudoError::Refused(_))) {
            match self.enter(user, true, spec).await {
                Err(SudoError::Other(error)) if error.stage == Stage::Shell => {}
                Ok(shell) => {
                    self.state().need_terminal.insert(user.to_owned());
                    return Ok(shell);
                }
                failed => entered = failed,
            }
        }
        if let Err(SudoError::WrongPassword(error)) = &entered {
            self.state().refusals.insert(user.to_owned(), error.clone());
        }
        entered.map_err(SudoError::into_inner)
    }

    async fn enter(
        &self,
        user: &str,
        on_terminal: bool,
        spec: &ShellSpec<'_>,
    ) -> Result<Shell, SudoError> {
        let bootstrap = if on_terminal { sudo::TERMINAL_BOOTSTRAP } else { sudo::BOOTSTRAP };
        let pipe = self.pipe(bootstrap, on_terminal).await.map_err(SudoError::Other)?;
        sudo::enter(pipe, user, on_terminal, spec).await
    }

    /// Starts `command` on a connection that has room for another channel, or on a new connection.
    async fn pipe(&self, command: &str, terminal: bool) -> Result<Pipe, ConnectError> {
        let mut connections = self.0.connections.lock().await;
        connections.retain(|connection| !connection.is_closed());
        let open = async |connection: &Connection| {
            let opened =
                tokio::time::timeout(self.silence_limit(), connection.open(command, terminal));
            opened.await.unwrap_or(Err(OpenError::Unanswered))
        };
        for connection in connections.iter().rev() {
            match open(connection).await {
                Ok(pipe) => return Ok(pipe),
                Err(error) => debug!(%error, "an open connection gave no channel"),
            }
        }
        let connection = self.connect().await?;
        let pipe = open(&connection).await.map_err(|error| match error {
            OpenError::Lost | OpenError::Unanswered => {
                ConnectError::transient(Stage::Shell, error.to_string())
            }
            OpenError::Refused => {
                ConnectError::new(Stage::Shell, "the host refuses to run commands")
                    .with_help("check `MaxSessions` and `PermitTTY` in the host's sshd_config")
            }
        })?;
        connections.push(connection);
        Ok(pipe)
    }
}
