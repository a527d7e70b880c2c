//! A time limit that is paused while the user is being asked a question.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Longer limits would overflow an `Instant`.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

pub(super) struct Clock {
    /// `None` while paused.
    deadline: watch::Sender<Option<Instant>>,
}

impl Clock {
    pub fn start(limit: Duration) -> Self {
        Self { deadline: watch::Sender::new(Some(Instant::now() + limit.min(LONGEST))) }
    }

    pub fn remaining(&self) -> Duration {
        self.deadline
            .borrow()
            .map_or(LONGEST, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Runs `work` with the clock paused.
    pub async fn paused<T>(&self, work: impl Future<Output = T>) -> T {
        let remaining = self.remaining();
        self.deadline.send_replace(None);
        let result = work.await;
        self.deadline.send_replace(Some(Instant::now() + remaining));
        result
    }

    /// Runs `work`. Returns `None` if the time runs out first.
    pub async fn limit<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut changes = self.deadline.subscribe();
        tokio::pin!(work);
        loop {
            let deadline = *changes.borrow_and_update();
            tokio::select! {
                biased;
                result = &mut work => return Some(result),
                _ = changes.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return None,
            }
        }
    }
}
