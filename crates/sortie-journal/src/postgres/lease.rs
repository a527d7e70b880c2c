//! Leases as rows that expire on the server's clock. One thread renews all those of a process.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::Stdio;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::connection::Session;
use super::pool::Pool;
use crate::database::{Connection, Lease, values};
use crate::error::JournalError;

const EXPIRY: &str = "clock_timestamp() + $1 * interval '1 millisecond'";
/// After an outage a lease must be renewed before anybody takes it for dead.
const RETRY: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Leases {
    pool: Arc<Pool>,
    time: Duration,
    /// The tokens of the leases that this process holds, as far as it knows.
    held: Mutex<HashSet<String>>,
    renewing: Once,
}

impl Leases {
    pub(super) fn new(pool: Arc<Pool>, time: Duration) -> Arc<Self> {
        Arc::new(Self { pool, time, held: Mutex::default(), renewing: Once::new() })
    }

    pub(super) fn take(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<Option<Box<dyn Lease>>, JournalError> {
        // A counter could repeat itself after a failover or a restore.
        let token = format!("{:032x}", fastrand::u128(..));
        let sql = format!(
            "INSERT INTO sortie.leases (expires_at, name, token) VALUES ({EXPIRY}, $2, $3)
             ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at, token = $3
             WHERE leases.expires_at <= clock_timestamp() RETURNING token"
        );
        let db: &dyn Connection = &Session::new(&self.pool)?;
        if db.row(&sql, values![self.milliseconds(), name, &*token])?.is_none() {
            return Ok(None);
        }
        self.held.lock().insert(token.clone());
        let (leases, period) = (Arc::downgrade(self), self.time / 4);
        self.renewing.call_once(|| _ = std::thread::spawn(move || keep_renewing(&leases, period)));
        Ok(Some(Box::new(RowLease { leases: self.clone(), token })))
    }

    fn milliseconds(&self) -> i64 {
        self.time.as_millis() as i64
    }

    /// A lease that has expired is renewed too, unless somebody has taken it since.
    fn renew(&self) -> Result<(), JournalError> {
        let tokens: Vec<_> = self.held.lock().iter().cloned().collect();
        if tokens.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "UPDATE sortie.leases SET expires_at = {EXPIRY} WHERE token = ANY($2) RETURNING token"
        );
        let db: &dyn Connection = &Session::new(&self.pool)?.with_patience(PATIENCE);
        let renewed: HashSet<_> =
            db.texts(&sql, values![self.milliseconds(), tokens.clone()])?.into_iter().collect();
        let mut held = self.held.lock();
        tokens
            .iter()
            .filter(|token| !renewed.contains(*token))
            .for_each(|lost| _ = held.remove(lost));
        Ok(())
    }
}

fn keep_renewing(leases: &Weak<Leases>, period: Duration) {
    let mut pause = period;
    loop {
        std::thread::sleep(pause);
        let Some(leases) = leases.upgrade() else { return };
        pause = if leases.renew().is_ok() { period } else { period.min(RETRY) };
    }
}

struct RowLease {
    leases: Arc<Leases>,
    token: String,
}

impl Lease for RowLease {
    fn token(&self) -> Option<&str> {
        Some(&self.token)
    }

    fn check(&self) -> Result<(), JournalError> {
        if self.leases.held.lock().contains(&self.token) {
            Ok(())
        } else {
            Err(JournalError::LeaseLost)
        }
    }

    /// The input may hold the journal's password, so it never reaches a disk.
    fn share(&self, input: Vec<u8>) -> io::Result<Stdio> {
        let (reader, mut writer) = io::pipe()?;
        std::thread::Builder::new().spawn(move || writer.write_all(&input))?;
        Ok(reader.into())
    }

    fn remove(self: Box<Self>) {}
}

impl Drop for RowLease {
    fn drop(&mut self) {
        self.leases.held.lock().remove(&self.token);
        // If this fails, the lease expires.
        _ = Session::new(&self.leases.pool).and_then(|db| {
            db.with_patience(PATIENCE)
                .execute("DELETE FROM sortie.leases WHERE token = $1", values![&*self.token])
        });
    }
}
