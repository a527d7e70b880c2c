//! Avoids `PerSourcePenalties`, with which OpenSSH 9.8 and later block an address.
//!
//! sshd adds some seconds to an address's penalty for each connection that ends without a login,
//! and the penalty runs down in real time. Past 15 seconds it refuses every connection until the
//! penalty is over. We keep the same count, with sshd's default figures, and wait while it is high.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::MutexGuard;
use tokio::time::Instant;
use tracing::debug;

use super::lock;
use super::route::Route;

/// sshd's `authfail`.
pub(super) const FAILED_LOGIN: Duration = Duration::from_secs(5);
/// sshd's `noauth`.
pub(super) const NO_LOGIN: Duration = Duration::from_secs(1);
/// After this much penalty and one more failure, another program at our address can still fail once.
const ALLOWANCE: Duration = Duration::from_secs(4);
const FIRST_VERSION: (u32, u32) = (9, 8);

/// A host, a port, and the jump host that we reach it from.
type Endpoint = (String, u16, Option<Arc<Route>>);

#[derive(Default)]
pub(super) struct Servers(Mutex<HashMap<Endpoint, Arc<Server>>>);

impl Servers {
    pub fn get(&self, route: &Route) -> Arc<Server> {
        let endpoint = (route.settings.host.clone(), route.settings.port, route.via.clone());
        Arc::clone(lock(&self.0).entry(endpoint).or_default())
    }
}

/// Our count of logins and penalties at one sshd.
#[derive(Default)]
pub(super) struct Server {
    penalty_ends: Mutex<Option<Instant>>,
    turn: tokio::sync::Mutex<()>,
    logins: AtomicU64,
}

impl Server {
    /// Waits until one more failure would do no harm. During a penalty, attempts go one at a time: the caller holds the
    /// guard until its attempt is over.
    pub async fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        if self.penalty().is_zero() {
            return None;
        }
        debug!(penalty = ?self.penalty(), "waiting, to stay below sshd's PerSourcePenalties");
        let turn = self.turn.lock().await;
        let penalty = self.penalty();
        tokio::time::sleep(penalty.saturating_sub(ALLOWANCE)).await;
        (!penalty.is_zero()).then_some(turn)
    }

    /// Adds `cost` to the penalty, if `greeting` shows a version of OpenSSH that has penalties.
    pub fn charge(&self, greeting: &str, cost: Duration) {
        if openssh_version(greeting).is_some_and(|version| version >= FIRST_VERSION) {
            let (mut ends, now) = (lock(&self.penalty_ends), Instant::now());
            // Beyond this, sshd has already blocked us, and says so itself.
            let most = now + ALLOWANCE + FAILED_LOGIN * 2;
            *ends = Some((ends.map_or(now, |ends| ends.max(now)) + cost).min(most));
        }
    }

    pub fn count_login(&self) {
        self.logins.fetch_add(1, Ordering::Relaxed);
    }

    pub fn logins(&self) -> u64 {
        self.logins.load(Ordering::Relaxed)
    }

    fn penalty(&self) -> Duration {
        lock(&self.penalty_ends).map_or(Duration::ZERO, |ends| ends - Instant::now())
    }
}

/// Reads `SSH-2.0-OpenSSH_10.0p2 Debian-7`.
fn openssh_version(greeting: &str) -> Option<(u32, u32)> {
    let version = greeting.split_once("-OpenSSH_")?.1;
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_has_penalties_is_waited_for() {
        for (greeting, has_them) in [
            ("SSH-2.0-OpenSSH_9.7p1 Ubuntu-7", false),
            ("SSH-2.0-OpenSSH_9.8", true),
            ("SSH-2.0-OpenSSH_10.0p2 Debian-7", true),
            ("SSH-2.0-dropbear_2025.88", false),
            ("", false),
        ] {
            let server = Server::default();
            server.charge(greeting, FAILED_LOGIN);
            assert_eq!(lock(&server.penalty_ends).is_some(), has_them, "{greeting}");
        }
    }
}
