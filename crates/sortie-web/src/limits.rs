//! How much the server does for one client, and for all of them at once.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultKeyedRateLimiter, Quota};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::Problem;

pub(crate) const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_STREAMS: usize = 1000;

pub(crate) struct Limits {
    strangers: DefaultKeyedRateLimiter<IpAddr>,
    reads: DefaultKeyedRateLimiter<String>,
    writes: DefaultKeyedRateLimiter<String>,
    streams: Arc<Semaphore>,
    /// Each handler has a thread and a connection to the journal. Those that wait for a program or a host are apart.
    quick_work: Arc<Semaphore>,
    slow_work: Arc<Semaphore>,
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
            quick_work: Semaphore::new(8).into(),
            slow_work: Semaphore::new(32).into(),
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

    pub fn open_stream(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.streams.clone().try_acquire_owned().map_err(|_| too_many("streams of events"))
    }

    /// Runs blocking work to its end, even if its client leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        is_slow: bool,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turns = if is_slow { &self.slow_work } else { &self.quick_work };
        let turn = turns.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        done.map_err(|_| {
            Problem::new("serve::internal", "the request crashed", "the server's log has the cause")
        })?
    }

    pub fn forget_idle_clients(&self) {
        self.strangers.retain_recent();
        self.reads.retain_recent();
        self.writes.retain_recent();
    }
}
