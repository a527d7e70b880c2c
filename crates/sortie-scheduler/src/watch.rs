//! What one step's `busy` command last said about each host.
//!
//! A slot is granted only on answers just in, so hosts are polled whenever one could be granted, and
//! then once a second for as long as others' work is in the way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sortie_plan::HostId;

use crate::protocol::Key;

/// The time between polls, and so how long a round's answers serve.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// When a round takes longer, its early answers are asked for once more.
const MAX_AGE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Watch {
    busy: BTreeMap<HostId, Vec<Key>>,
    /// By `per` window and key: how many hosts are busy.
    busy_per: BTreeMap<(usize, Key), usize>,
    /// Hosts on their way to the step that could not say yet. Nothing starts until they can.
    unready: BTreeSet<HostId>,
    /// Hosts whose poll failed away from the step. They are asked again when they reach it.
    unheard: BTreeSet<HostId>,
    /// Of those, the ones that aren't asked until then.
    unreachable: BTreeSet<HostId>,
    /// Hosts that must answer before the next grant, however recent the last round.
    stale: BTreeSet<HostId>,
    round: Option<Round>,
    asked: BTreeSet<HostId>,
    valid_until: Duration,
}

#[derive(Debug, Default)]
struct Round {
    of_all: bool,
    unbroken: bool,
    repeated: bool,
    void: bool,
    heard: Vec<(Duration, HostId)>,
}

pub(crate) enum Heard {
    Idle,
    Busy(Vec<Key>),
    Unready,
    Error,
    Unreachable,
    /// The poll was dropped, since nobody waits any more.
    Nothing,
}

pub(crate) enum Progress {
    Waiting,
    AskAgain(Vec<HostId>),
    /// `unbroken`: it came straight after the round before, so a wait seen in both lasted between them.
    AllHeard {
        unbroken: bool,
    },
    Over,
}

impl Watch {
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

    /// Nothing is known of a host, as when it has just given up our slot.
    pub fn doubt(&mut self, host: HostId) {
        self.stale.insert(host);
    }

    pub fn arrived(&mut self, host: HostId) {
        self.unreachable.remove(&host);
        if self.unheard.remove(&host) {
            self.stale.insert(host);
        }
    }

    /// Begins a round unless one is under way, and returns whom to ask. Follow it with `progress`.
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
            unbroken: now <= self.valid_until + POLL_INTERVAL,
            ..Round::default()
        });
        Some(hosts)
    }

    pub fn hear(&mut self, now: Duration, host: HostId, heard: Heard) {
        let Some(round) = &mut self.round else { return };
        self.asked.remove(&host);
        self.unready.remove(&host);
        for pool in self.busy.remove(&host).into_iter().flatten().enumerate() {
            self.busy_per.entry(pool).and_modify(|count| *count -= 1);
        }
        match heard {
            Heard::Idle => round.heard.push((now, host)),
            Heard::Busy(keys) => {
                round.heard.push((now, host));
                for pool in keys.iter().copied().enumerate() {
                    *self.busy_per.entry(pool).or_default() += 1;
                }
                self.busy.insert(host, keys);
            }
            Heard::Unready => {
                self.unready.insert(host);
                self.unheard.insert(host);
            }
            Heard::Error => drop(self.unheard.insert(host)),
            Heard::Unreachable => {
                self.unreachable.insert(host);
                self.unheard.insert(host);
            }
            Heard::Nothing => round.void = true,
        }
    }

    pub fn progress(&mut self, now: Duration, polled: impl Fn(HostId) -> bool) -> Progress {
        let Some(round) = self.round.take_if(|_| self.asked.is_empty()) else {
            return Progress::Waiting;
        };
        if round.void {
            self.valid_until = Duration::ZERO;
            return Progress::Over;
        }
        if !round.of_all {
            // However long it took, what is known now serves for this instant.
            self.valid_until = self.valid_until.max(now + Duration::from_nanos(1));
            return Progress::Over;
        }
        let old = round.heard.iter().filter(|&&(at, host)| now - at > MAX_AGE && polled(host));
        let old: Vec<HostId> = old.map(|&(_, host)| host).collect();
        if !round.repeated && !old.is_empty() {
            self.asked.extend(&old);
            self.round = Some(Round { repeated: true, ..round });
            return Progress::AskAgain(old);
        }
        self.valid_until = now + POLL_INTERVAL;
        Progress::AllHeard { unbroken: round.unbroken }
    }
}
