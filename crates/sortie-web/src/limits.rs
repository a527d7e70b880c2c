//! How much the server does for one client, and for all of them at once.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::Problem;

pub(crate) const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_STREAMS: usize = 1000;
const MAX_STREAMS_PER_USER: usize = 250;

pub(crate) struct Limits {
    strangers: DefaultKeyedRateLimiter<IpAddr>,
    reads: DefaultKeyedRateLimiter<String>,
    writes: DefaultKeyedRateLimiter<String>,
    streams: Arc<Semaphore>,
    streams_by_user: Mutex<HashMap<String, Arc<Semaphore>>>,
    /// Indexed by [`Pool`].
    pools: [Arc<Semaphore>; 4],
}

/// Each handler has a thread and a connection to the journal. Work that may wait is kept from holding up other work.
#[derive(Clone, Copy)]
pub(crate) enum Pool {
    Quick,
    /// It may wait for a program or a host.
    Slow,
    /// It answers or stops a run.
    Urgent,
    /// Strangers may ask for it, and it waits for the provider.
    SignIn,
}

fn rate<K: Clone + Eq + std::hash::Hash>(
    per_second: u32,
    burst: u32,
) -> DefaultKeyedRateLimiter<K> {
    let positive = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
    DefaultKeyedRateLimiter::keyed(
        Quota::per_second(positive(per_second)).allow_burst(positive(burst)),
    )
}

fn too_many(what: &str) -> Problem {
    Problem::new("serve::busy", format!("there are too many {what}"), "try again in a while")
}

impl Limits {
    pub fn new() -> Self {
        Self {
            strangers: rate(2, 100),
            reads: rate(200, 1000),
            writes: rate(2, 100),
            streams: Semaphore::new(MAX_STREAMS).into(),
            streams_by_user: Mutex::default(),
            pools: [8, 32, 8, 8].map(|size| Semaphore::new(size).into()),
        }
    }

    /// Counts a request of somebody who has not signed in.
    pub fn count_stranger(&self, client: IpAddr) -> Result<(), Problem> {
        self.strangers.check_key(&client).map_err(|_| too_many("requests from this address"))
    }

    /// `writes` says that the request leaves a record in the journal.
    pub fn count(&self, user: &String, writes: bool) -> Result<(), Problem> {
        let limiter = if writes { &self.writes } else { &self.reads };
        limiter.check_key(user).map_err(|_| too_many(&format!("requests from {user}")))
    }

    pub fn open_stream(&self, user: &str) -> Result<[OwnedSemaphorePermit; 2], Problem> {
        let mut by_user = self.streams_by_user.lock();
        let own = by_user.entry(user.to_owned());
        let own = own.or_insert_with(|| Semaphore::new(MAX_STREAMS_PER_USER).into());
        let take = |slots: &Arc<Semaphore>| {
            slots.clone().try_acquire_owned().map_err(|_| too_many("streams of events"))
        };
        Ok([take(own)?, take(&self.streams)?])
    }

    /// Runs blocking work to its end, even if its client leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        pool: Pool,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = self.pools[pool as usize].clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        done.map_err(|_| {
            Problem::new("serve::internal", "the request crashed", "the server's log has the cause")
        })?
    }

    pub fn forget_idle_clients(&self) {
        self.strangers.retain_recent();
        self.reads.retain_recent();
        self.writes.retain_recent();
        self.streams_by_user.lock().retain(|_, slots| Arc::strong_count(slots) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_person_can_not_take_every_stream() {
        let limits = Limits::new();
        let held = Vec::from_iter(std::iter::from_fn(|| limits.open_stream("ann").ok()));
        limits.forget_idle_clients();
        assert_eq!(held.len(), MAX_STREAMS_PER_USER);
        assert!(limits.open_stream("ann").is_err() && limits.open_stream("bob").is_ok());
        drop(held);
        assert!(limits.open_stream("ann").is_ok());
    }
}
