//! Opens connections and keeps the idle ones. A thread of its own drives them, so that any caller can block on one.

use std::error::Error;
use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::PostgresSettings;
use crate::database::FORMAT;
use crate::error::{JournalError, is_about_password};

/// A second connection is closed after this long without use, since a server has room for few.
const LONGEST_IDLE: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    /// The URL, without its password.
    server: String,
    password_note: Option<String>,
    runtime: Handle,
    idle: Mutex<Vec<(Link, Instant)>>,
    _running: oneshot::Sender<()>,
}

pub(super) struct Link {
    pub client: Client,
    driver: AbortHandle,
}

impl Link {
    /// Closes the socket even if the server still owes an answer.
    pub(super) fn abandon(self) {
        self.driver.abort();
    }
}

impl Pool {
    pub(super) fn new(settings: &PostgresSettings) -> Result<Self, JournalError> {
        let server = settings.to_string();
        let unusable = |error: &dyn Error| JournalError::Unreachable {
            server: server.clone(),
            reason: error.to_string(),
        };
        let tls = MakeRustlsConnect::new(settings.tls.config().map_err(|error| unusable(&error))?);
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|error| unusable(&error))?;
        let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(stopped))
            .map_err(|error| unusable(&error))?;
        let (config, password_note) = (settings.config.clone(), settings.password_note.clone());
        let idle = Mutex::default();
        Ok(Self { config, tls, server, password_note, runtime: handle, idle, _running: running })
    }

    pub(super) fn take(&self) -> Result<Link, JournalError> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.retain(|(link, _)| !link.client.is_closed());
            let latest = idle.pop();
            idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
            latest
        };
        idle.map_or_else(|| self.connect(), |(link, _)| Ok(link))
    }

    pub(super) fn give_back(&self, link: Link) {
        self.idle.lock().push((link, Instant::now()));
    }

    fn connect(&self) -> Result<Link, JournalError> {
        tracing::debug!(server = self.server, "connecting to the journal");
        let each = self.config.get_connect_timeout().copied().unwrap_or(Duration::MAX);
        // The driver's own timeout ends once TCP has connected.
        let patience = each.saturating_mul(self.config.get_hosts().len() as u32);
        let connected = self.wait(patience, self.config.connect(self.tls.clone()))?;
        let (client, connection) = connected.map_err(|error| {
            let reason = describe(&error);
            self.unreachable(match &self.password_note {
                Some(note) if is_about_password(&reason) => format!("{reason}; {note}"),
                _ => reason,
            })
        })?;
        Ok(Link { client, driver: self.runtime.spawn(connection).abort_handle() })
    }

    /// Blocks until `work` is done.
    pub(super) fn wait<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, JournalError> {
        let _context = self.runtime.enter();
        // The caller may be a tokio task whose budget is spent, and that can't yield while it blocks here.
        let work = tokio::task::unconstrained(tokio::time::timeout(patience, work));
        futures_executor::block_on(work).map_err(|_| JournalError::silent(&self.server, patience))
    }

    fn unreachable(&self, reason: String) -> JournalError {
        JournalError::Unreachable { server: self.server.clone(), reason }
    }

    /// The codes that begin with `SJ` are raised by the schema's own functions.
    pub(super) fn explain(&self, error: &tokio_postgres::Error) -> JournalError {
        let reason = describe(error);
        match error.code().map(|code| (code.code(), &code.code()[..2])) {
            Some(("SJ001", _)) => {
                JournalError::TooNew { found: reason.parse().unwrap_or(u32::MAX), known: FORMAT }
            }
            Some(("SJ002", _)) => JournalError::LeaseLost,
            Some(("42P01", _)) => JournalError::NoJournal(self.server.clone()),
            // The server is away, a standby, short of room or busy, or has ended the transaction.
            None | Some((_, "08" | "25" | "40" | "53" | "55" | "57")) => self.unreachable(reason),
            Some(_) => JournalError::Rejected { server: self.server.clone(), reason },
        }
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.server)
    }
}
