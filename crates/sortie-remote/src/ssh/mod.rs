//! An SSH client that behaves as OpenSSH's does, built on russh.

mod account;
mod agent;
mod clock;
mod config;
mod handler;
mod handshake;
mod identities;
mod jump;
mod key_file;
mod known_hosts;
mod link;
mod login;
pub(crate) mod offline;
mod pattern;
mod penalty;
mod pipe;
mod prompt;
mod proxy_command;
mod route;
mod tcp;
mod trust;
mod wire;

use std::ffi::OsString;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use russh::keys::ssh_key::public::KeyData;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span, debug, debug_span};

pub use self::link::Peer;

use self::account::Account;
use self::config::Config;
pub(crate) use self::link::Link;
use self::route::Router;
use crate::{ConnectError, ConnectOptions, Stage, Target};

/// How much a host may send on a channel before it must wait for us. OpenSSH uses the same size.
const WINDOW: u32 = 2 << 20;

/// What a run's SSH connections share.
pub(crate) struct Client {
    options: Arc<ConnectOptions>,
    /// The account and its ssh_config, which are read at the first connection.
    setup: OnceCell<Arc<(Account, Config)>>,
    trust: Arc<trust::Trust>,
    key_files: key_file::KeyFiles,
    agents: agent::Agents,
    prompter: Option<prompt::PromptQueue>,
    jumps: jump::Jumps,
    servers: penalty::Servers,
    /// The key that the latest host accepted.
    last_key: Mutex<Option<KeyData>>,
    /// How many logins have succeeded.
    logins: AtomicU64,
}

impl Client {
    /// Fails if a file that the user named is not there.
    pub fn new(options: ConnectOptions) -> Result<Self, ConnectError> {
        let key = options.key.as_ref().filter(|path| !path.to_string_lossy().starts_with('~'));
        let config = options.ssh_config.as_ref().filter(|path| path.as_os_str() != "none");
        for path in key.into_iter().chain(config) {
            std::fs::metadata(path).map_err(|error| {
                ConnectError::from_io(
                    Stage::Config,
                    format_args!("can't read {}", path.display()),
                    &error,
                )
            })?;
        }
        Ok(Self {
            prompter: options.prompter.clone().map(prompt::PromptQueue::new),
            options: Arc::new(options),
            setup: OnceCell::new(),
            trust: Arc::default(),
            key_files: key_file::KeyFiles::default(),
            agents: agent::Agents::default(),
            jumps: jump::Jumps::default(),
            servers: penalty::Servers::default(),
            last_key: Mutex::default(),
            logins: AtomicU64::default(),
        })
    }

    pub async fn connect(&self, target: &Target) -> Result<Link, ConnectError> {
        // The span has no parent, because the connection outlives the task that first needs it.
        let span = debug_span!(parent: None, "ssh", host = %target.name);
        let link = self.route_and_establish(target).instrument(span.clone()).await;
        link.inspect_err(|ConnectError { stage, transient, .. }| {
            debug!(parent: &span, ?stage, transient, "the connection failed");
        })
    }

    async fn route_and_establish(&self, target: &Target) -> Result<Link, ConnectError> {
        let read_setup = || {
            let options = Arc::clone(&self.options);
            blocking(move || {
                let account = Account::current(&options);
                let config = Config::load(&account, options.ssh_config.as_deref())?;
                Ok::<_, ConnectError>(Arc::new((account, config)))
            })
        };
        let setup = Arc::clone(self.setup.get_or_try_init(read_setup).await?);
        let (options, wanted) = (Arc::clone(&self.options), target.clone());
        let route = blocking(move || {
            Router { options: &options, account: &setup.0, config: &setup.1 }.route(&wanted)
        })
        .await?;
        self.establish(&route, &target.name).await
    }
}

/// Ignores poisoning, because a panic leaves none of the guarded values half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = Span::current();
    joined(tokio::task::spawn_blocking(move || span.in_scope(work))).await
}

async fn joined<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels the task, and it is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The shell for the commands in ssh_config.
fn user_shell() -> OsString {
    std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into())
}

fn rsa_bits(key: &KeyData) -> Option<u32> {
    key.rsa().map(|key| key.key_size())
}
