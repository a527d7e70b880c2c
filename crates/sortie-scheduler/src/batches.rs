//! One step's batches.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sortie_plan::{Amount, HostId};

use crate::frame_id::FrameId;
use crate::host_set::HostSet;
use crate::protocol::Key;

#[derive(Debug)]
pub(crate) struct Batches {
    sizes: Vec<Amount>,
    pause: Duration,
    /// The hosts that have reached the step or never will. Batches are formed once no host is missing.
    accounted: HostSet,
    missing: usize,
    waiting: BTreeMap<HostId, FrameId>,
    /// The value of `per` on each host that has joined.
    keys: BTreeMap<HostId, Key>,
    batches: Vec<Batch>,
    batch_of: BTreeMap<HostId, usize>,
    is_formed: bool,
    next: usize,
    /// The most recent batch that had hosts in it.
    latest: Option<usize>,
    active: usize,
    paused_until: Option<Duration>,
    /// How many hosts of the first batch can get no slot. It is not counted once an earlier session has got further.
    starved: Option<usize>,
}

#[derive(Debug)]
struct Batch {
    hosts: Vec<HostId>,
    failed: usize,
}

pub(crate) enum BatchEvent {
    Pause { until: Duration },
    Start { number: u32, of: u32, members: Vec<(HostId, FrameId)> },
}

impl Batches {
    /// `earlier` holds the batches that earlier sessions started. Those batches keep their hosts.
    pub fn new(
        sizes: &[Amount],
        pause: Duration,
        hosts: usize,
        earlier: &[BTreeSet<HostId>],
    ) -> Self {
        let mut batches = Self {
            sizes: sizes.to_vec(),
            pause,
            accounted: HostSet::default(),
            missing: hosts,
            waiting: BTreeMap::new(),
            keys: BTreeMap::new(),
            batches: Vec::new(),
            batch_of: BTreeMap::new(),
            is_formed: false,
            next: 0,
            latest: None,
            active: 0,
            paused_until: None,
            starved: (earlier.len() <= 1).then_some(0),
        };
        for hosts in earlier {
            batches.push(hosts.iter().copied().collect());
        }
        batches
    }

    fn push(&mut self, hosts: Vec<HostId>) {
        self.batch_of.extend(hosts.iter().map(|&host| (host, self.batches.len())));
        self.batches.push(Batch { hosts, failed: 0 });
    }

    fn account_for(&mut self, host: HostId) {
        self.missing -= usize::from(self.accounted.insert(host));
    }

    pub fn join(&mut self, host: HostId, frame: FrameId, key: Option<Key>) {
        self.account_for(host);
        self.keys.extend(key.map(|key| (host, key)));
        self.waiting.insert(host, frame);
    }

    /// Admits a host that was inside the step when the last session ended. No batch starts until the host has left.
    pub fn readmit(&mut self, host: HostId) {
        self.account_for(host);
        self.active += 1;
        self.latest = self.batch_of.get(&host).copied().or(self.latest);
    }

    pub fn withdraw(&mut self, host: HostId) {
        self.waiting.remove(&host);
    }

    /// Records that a host can get no slot. A first batch of only such hosts has tried nothing, so it is formed again.
    pub fn starve(&mut self, host: HostId) {
        let is_first = self.batch_of.get(&host) == Some(&0);
        let Some(starved) = self.starved.as_mut().filter(|_| is_first) else { return };
        *starved += 1;
        if *starved == self.batches[0].hosts.len() {
            (*starved, self.next, self.latest, self.is_formed) = (0, 0, None, false);
            self.batches.clear();
            self.batch_of.clear();
        }
    }

    pub fn leave(&mut self) {
        self.active -= 1;
    }

    /// Records that a host is done with the step. Returns its batch's number if every host in the batch has now failed.
    pub fn mark_done(&mut self, host: HostId, failed: bool) -> Option<u32> {
        self.account_for(host);
        let index = *self.batch_of.get(&host).filter(|_| failed)?;
        let batch = &mut self.batches[index];
        batch.failed += 1;
        (batch.failed == batch.hosts.len()).then_some(index as u32 + 1)
    }

    pub fn advance(&mut self, now: Duration) -> Option<BatchEvent> {
        if self.missing > 0 || self.active > 0 || self.waiting.is_empty() {
            return None;
        }
        if !std::mem::replace(&mut self.is_formed, true) {
            self.form_batches();
        }
        while !self.batches.get(self.next)?.hosts.iter().any(|host| self.waiting.contains_key(host))
        {
            self.next += 1;
        }
        if !self.pause.is_zero() && self.latest.is_some_and(|latest| latest != self.next) {
            match self.paused_until {
                None => {
                    return Some(BatchEvent::Pause {
                        until: *self.paused_until.insert(now.saturating_add(self.pause)),
                    });
                }
                Some(until) if now < until => return None,
                Some(_) => {}
            }
        }
        let hosts = &self.batches[self.next].hosts;
        let members: Vec<_> =
            hosts.iter().filter_map(|host| self.waiting.remove_entry(host)).collect();
        self.active = members.len();
        self.paused_until = None;
        self.latest = Some(self.next);
        self.next += 1;
        Some(BatchEvent::Start { number: self.next as u32, of: self.batches.len() as u32, members })
    }

    fn form_batches(&mut self) {
        let new: Vec<HostId> =
            self.waiting.keys().copied().filter(|host| !self.batch_of.contains_key(host)).collect();
        let total = self.batch_of.len() + new.len();
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        new.into_iter().for_each(|host| by_key.entry(self.keys.get(&host)).or_default().push(host));
        let mut alike: Vec<_> = by_key.into_values().collect();
        alike.sort_unstable();
        for mut rest in alike.iter().map(Vec::as_slice) {
            while !rest.is_empty() {
                let size = self.sizes.get(self.batches.len()).or(self.sizes.last());
                let size = size.map_or(total, |size| size.of(total));
                let (batch, later) = rest.split_at(size.clamp(1, rest.len()));
                self.push(batch.to_vec());
                rest = later;
            }
        }
    }
}
