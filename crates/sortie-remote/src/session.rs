//! One host: its connections, and the lanes on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::lane::shell::{self, Recipe, Shell};
use crate::lane::sudo::{self, SudoError};
use crate::lane::{call, digest};
use crate::{
    ConnectError, Connection, Connector, Lane, OpenError, Password, Pipe, SessionError, Spool,
    Stage, Target,
};

/// A channel may close unused: its connection was already dead, or another command ended just
/// then, which makes Dropbear close new channels too.
const OPENING_TRIES: u32 = 4;

#[derive(Clone, Debug)]
pub struct SessionOptions {
    /// The run's id.
    pub run: String,
    pub sudo_password: Option<Password>,
    /// Where spools and locks go: the first of these that can be written.
    /// Runs exclude each other only if they look in the same folders.
    pub folders: Vec<String>,
    /// Whether a spool may go in the user's home when none of `folders` will do.
    pub spool_in_home: bool,
    /// How long a lane may be silent before its host is asked why, and then again if there is no reason.
    pub patience: Duration,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            run: String::new(),
            sudo_password: None,
            folders: ["/var/tmp", "/tmp", "/dev/shm"].map(str::to_owned).into(),
            spool_in_home: true,
            patience: Duration::from_secs(60),
        }
    }
}

/// A run's dealings with one host. It connects when first needed, and again after a loss.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    connector: Arc<Connector>,
    target: Target,
    options: SessionOptions,
    /// Held while connecting, so that lanes opened together share a connection.
    connections: tokio::sync::Mutex<Vec<Connection>>,
    /// Held while a password is being tried, so that a wrong one is sent once.
    sudo_turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Shell>,
    /// Counts disconnections. A shell from before the last is not used again.
    epoch: u64,
    /// How the paths start of the spools made so far, by user.
    spools: Families,
    /// The users for whom sudo wants a terminal.
    need_terminal: BTreeSet<String>,
    /// The users for whom sudo asked for the password and then failed, with how.
    refusals: BTreeMap<String, ConnectError>,
}

type Families = BTreeMap<Option<String>, BTreeSet<String>>;

fn add_family(families: &mut Families, spool: &Spool) {
    families.entry(spool.sudo().map(str::to_owned)).or_default().insert(spool.family().to_owned());
}

impl Session {
    pub fn new(connector: Arc<Connector>, target: Target, options: SessionOptions) -> Self {
        Self(Arc::new(Shared {
            connector,
            target,
            options,
            connections: tokio::sync::Mutex::default(),
            sudo_turn: tokio::sync::Mutex::default(),
            state: Mutex::default(),
        }))
    }

    /// An idle lane of the login user or, through sudo, of another; or else a new one.
    pub async fn lane(&self, sudo: Option<&str>) -> Result<Lane, ConnectError> {
        let shell = match self.take_idle(sudo, true) {
            Some(shell) => shell,
            None => Box::pin(self.open(sudo, true)).await?,
        };
        Ok(Lane::new(self.clone(), shell))
    }

    /// Removes the spools that this session made, `spools`, and all others of the same runs,
    /// host and users. Call it when no step runs here and every result is in the journal.
    pub async fn remove_spools(&self, spools: &[Spool]) -> Result<(), SessionError> {
        let mut families = self.state().spools.clone();
        spools.iter().for_each(|spool| add_family(&mut families, spool));
        let mut result = Ok(());
        for (sudo, prefixes) in families {
            result = result.and(self.remove_families(sudo, &prefixes).await);
        }
        result
    }

    /// Closes the connections. The next lane logs in afresh, and locks must be taken again.
    pub async fn disconnect(&self) {
        let mut connections = self.0.connections.lock().await;
        {
            let mut state = self.state();
            state.epoch += 1;
            state.idle = Vec::new();
        }
        for connection in std::mem::take(&mut *connections) {
            connection.close().await;
        }
    }

    async fn remove_families(
        &self,
        sudo: Option<String>,
        prefixes: &BTreeSet<String>,
    ) -> Result<(), SessionError> {
        let mut shell = self.helper(sudo.as_deref()).await?;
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
        self.keep(shell);
        Ok(())
    }

    pub(crate) fn run(&self) -> &str {
        &self.0.options.run
    }

    pub(crate) fn patience(&self) -> Duration {
        self.0.options.patience
    }

    /// A shell for work that needs no spool of its own.
    pub(crate) async fn helper(&self, sudo: Option<&str>) -> Result<Shell, ConnectError> {
        match self.take_idle(sudo, false).or_else(|| self.take_idle(sudo, true)) {
            Some(shell) => Ok(shell),
            None => Box::pin(self.open(sudo, false)).await,
        }
    }

    /// Takes back a shell that has nothing under way.
    pub(crate) fn keep(&self, shell: Shell) {
        let mut state = self.state();
        if shell.epoch == state.epoch {
            state.idle.push(shell);
        }
    }

    fn take_idle(&self, sudo: Option<&str>, for_steps: bool) -> Option<Shell> {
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
        let spool_prefix = for_steps.then(|| format!("sortie-{key}-"));
        let epoch = self.state().epoch;
        let recipe = Recipe { options, sudo, spool_prefix, epoch };
        let mut tries = 0;
        let shell = loop {
            let opened = match sudo {
                None => self.open_plain(&recipe).await,
                Some(user) => self.open_as(user, &recipe).await,
            };
            tries += 1;
            match opened {
                Err(error) if error == shell::hung_up() && tries < OPENING_TRIES => {}
                opened => break opened?,
            }
        };
        if let Some(spool) = &shell.spool {
            add_family(&mut self.state().spools, spool);
        }
        Ok(shell)
    }

    async fn open_plain(&self, recipe: &Recipe<'_>) -> Result<Shell, ConnectError> {
        Shell::start(self.pipe(shell::BOOTSTRAP, false).await?, recipe).await
    }

    async fn open_as(&self, user: &str, recipe: &Recipe<'_>) -> Result<Shell, ConnectError> {
        let password = recipe.options.sudo_password.as_ref();
        if user.is_empty() || user.contains(char::is_control) {
            return Err(ConnectError::new(Stage::Sudo, format!("{user:?} is not a user's name")));
        }
        if password.is_some_and(|password| password.expose().contains(['\n', '\r'])) {
            return Err(ConnectError::new(Stage::Sudo, "the sudo password holds a line break"));
        }
        let _turn = match password {
            Some(_) => Some(self.0.sudo_turn.lock().await),
            None => None,
        };
        if let Some(error) = self.state().refusals.get(user) {
            return Err(error.clone());
        }
        let on_terminal = self.state().need_terminal.contains(user);
        let mut entered = self.enter(user, on_terminal, recipe).await;
        // Its words depend on the host's language, so any refusal may be `requiretty`.
        if !on_terminal && matches!(entered, Err(SudoError::Refused(_))) {
            match self.enter(user, true, recipe).await {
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
        recipe: &Recipe<'_>,
    ) -> Result<Shell, SudoError> {
        let bootstrap = if on_terminal { sudo::TERMINAL_BOOTSTRAP } else { sudo::BOOTSTRAP };
        let pipe = self.pipe(bootstrap, on_terminal).await.map_err(SudoError::Other)?;
        sudo::enter(pipe, user, on_terminal, recipe).await
    }

    /// Starts `command` on a connection that has room for it, or on a new one.
    async fn pipe(&self, command: &str, terminal: bool) -> Result<Pipe, ConnectError> {
        let mut connections = self.0.connections.lock().await;
        connections.retain(|connection| !connection.is_closed());
        let open = async |connection: &Connection| {
            let opened = tokio::time::timeout(self.patience(), connection.open(command, terminal));
            opened.await.unwrap_or(Err(OpenError::Unanswered))
        };
        for connection in connections.iter().rev() {
            if let Ok(pipe) = open(connection).await {
                return Ok(pipe);
            }
        }
        let connection = self.0.connector.connect(&self.0.target).await?;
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
