//! What one step's `busy` command last said about each host.
//!
//! A slot is granted only on fresh answers. So hosts are polled whenever a slot could be granted, and then once a
//! second while busy hosts prevent the grant.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sortie_plan::HostId;

use crate::protocol::Key;

/// The time between rounds of polls, which is also how long a round's answers stay valid.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Answers that are older than this at the end of a round are requested once more.
const MAX_AGE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct BusyMonitor {
    busy: BTreeMap<HostId, Vec<Key>>,
    /// How many hosts are busy, by `per` window and key.
    busy_per: BTreeMap<(usize, Key), usize>,
    /// Hosts that have yet to reach the step and could not answer. Nothing starts until they can.
    unready: BTreeSet<HostId>,
    /// Hosts whose poll failed while they were not at the step. They are polled again when they reach it.
    failed: BTreeSet<HostId>,
    /// The hosts in `failed` that are not polled at all until they reach the step.
    unreachable: BTreeSet<HostId>,
    /// Hosts that must answer before the next grant, however recent the last round was.
    stale: BTreeSet<HostId>,
    round: Option<Round>,
    asked: BTreeSet<HostId>,
    valid_until: Duration,
}

#[derive(Debug, Default)]
struct Round {
    of_all: bool,
    consecutive: bool,
    repeated: bool,
    cancelled: bool,
    answered: Vec<(Duration, HostId)>,
}

pub(crate) enum PollResult {
    Idle,
    Busy(Vec<Key>),
    Unready,
    Error,
    Unreachable,
    /// The poll was not sent, because no host waits any more.
    Dropped,
}

pub(crate) enum RoundProgress {
    Waiting,
    AskAgain(Vec<HostId>),
    /// `consecutive` means that the round directly followed the previous one, so a wait seen in both was continuous.
    AllAnswered {
        consecutive: bool,
    },
    Over,
}

impl BusyMonitor {
    pub fn is_fresh(&self, now: Duration) -> bool {
        self.round.is_none() && self.stale.is_empty() && now < self.valid_until
    }

    pub fn valid_until(&self) -> Duration {
        self.valid_until
    }

    pub fn is_conclusive(&self) -> bool {
        self.unready.is_empty()
    }

    pub fn is_busy(&self, host: HostId) -> bool {
        self.busy.contains_key(&host)
    }

    pub fn total(&self) -> usize {
        self.busy.len()
    }

    pub fn count(&self, window: usize, key: Key) -> usize {
        self.busy_per.get(&(window, key)).copied().unwrap_or(0)
    }

    /// Requires a new answer from a host, for example because it has just released its slot.
    pub fn mark_stale(&mut self, host: HostId) {
        self.stale.insert(host);
    }

    pub fn arrived(&mut self, host: HostId) {
        self.unreachable.remove(&host);
        if self.failed.remove(&host) {
            self.stale.insert(host);
        }
    }

    /// Begins a round unless one is in progress, and returns the hosts to poll. Call `progress` afterwards.
    pub fn begin(
        &mut self,
        now: Duration,
        all: &[HostId],
        polled: impl Fn(HostId) -> bool,
    ) -> Option<Vec<HostId>> {
        if self.round.is_some() {
            return None;
        }
        let of_all = now >= self.valid_until;
        let mut hosts: Vec<HostId> = std::mem::take(&mut self.stale).into_iter().collect();
        if of_all {
            hosts = all.to_vec();
            self.busy.clear();
            self.busy_per.clear();
            self.unready.clear();
        }
        hosts.retain(|&host| polled(host) && !self.unreachable.contains(&host));
        self.asked.extend(&hosts);
        self.round = Some(Round {
            of_all,
            consecutive: now <= self.valid_until + POLL_INTERVAL,
            ..Round::default()
        });
        Some(hosts)
    }

    pub fn record_poll(&mut self, now: Duration, host: HostId, result: PollResult) {
        let Some(round) = &mut self.round else { return };
        self.asked.remove(&host);
        self.unready.remove(&host);
        for pool in self.busy.remove(&host).into_iter().flatten().enumerate() {
            self.busy_per.entry(pool).and_modify(|count| *count -= 1);
        }
        match result {
            PollResult::Idle => round.answered.push((now, host)),
            PollResult::Busy(keys) => {
                round.answered.push((now, host));
                for pool in keys.iter().copied().enumerate() {
                    *self.busy_per.entry(pool).or_default() += 1;
                }
                self.busy.insert(host, keys);
            }
            PollResult::Unready => {
                self.unready.insert(host);
                self.failed.insert(host);
            }
            PollResult::Error => drop(self.failed.insert(host)),
            PollResult::Unreachable => {
                self.unreachable.insert(host);
                self.failed.insert(host);
            }
            PollResult::Dropped => round.cancelled = true,
        }
    }

    pub fn progress(&mut self, now: Duration, polled: impl Fn(HostId) -> bool) -> RoundProgress {
        let Some(round) = self.round.take_if(|_| self.asked.is_empty()) else {
            return RoundProgress::Waiting;
        };
        if round.cancelled {
            self.valid_until = Duration::ZERO;
            return RoundProgress::Over;
        }
        if !round.of_all {
            // The answers count as valid at this instant, however long the round took.
            self.valid_until = self.valid_until.max(now + Duration::from_nanos(1));
            return RoundProgress::Over;
        }
        let old = round.answered.iter().filter(|&&(at, host)| now - at > MAX_AGE && polled(host));
        let old: Vec<HostId> = old.map(|&(_, host)| host).collect();
        if !round.repeated && !old.is_empty() {
            self.asked.extend(&old);
            self.round = Some(Round { repeated: true, ..round });
            return RoundProgress::AskAgain(old);
        }
        self.valid_until = now + POLL_INTERVAL;
        RoundProgress::AllAnswered { consecutive: round.consecutive }
    }
}
