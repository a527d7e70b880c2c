//! One step's `concurrency`: its windows, and the queue of hosts that wait for a slot.

mod claims;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use sortie_plan::{Amount, HostId, Node};

use self::claims::Claim;
pub(crate) use self::claims::ClaimReason;
use crate::busy_monitor::BusyMonitor;
use crate::frame_id::FrameId;
use crate::graph_info::plain_window;
use crate::protocol::Key;

/// A position in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    precedence: Precedence,
    host: HostId,
    frame: FrameId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Reserved,
    Returning,
    New,
}

#[derive(Debug)]
pub(crate) struct Slots {
    /// The size of the plain window.
    max: usize,
    used: usize,
    per: Vec<Amount>,
    pools: BTreeMap<(usize, Key), Pool>,
    /// Hosts whose `if` is being evaluated. A slot is held back for each of them that is ahead of a waiter.
    undecided: BTreeSet<Ticket>,
    waiters: BTreeMap<Ticket, Waiter>,
    /// The waiters that are not parked.
    queue: BTreeSet<Ticket>,
    claims: BTreeMap<HostId, Vec<Claim>>,
    /// How many claims have keys that are not known yet. No slot is granted until this is zero.
    unkeyed: usize,
}

/// The slots of one key of one `per` window.
#[derive(Debug, Default)]
struct Pool {
    used: usize,
    /// How many of the used slots failed hosts will never release.
    lost: usize,
    /// The hosts that have arrived with this key. A window given as a percentage is a share of these.
    seen: BTreeSet<HostId>,
    /// Waiters that are kept out of the queue until this pool has room, so that granting does not scan past them.
    parked: BTreeSet<Ticket>,
}

#[derive(Debug)]
struct Waiter {
    keys: Vec<Key>,
    parked: Option<(usize, Key)>,
    /// The host was already working in this step, so `busy` would only see this run's own work.
    exempt: bool,
    stuck_since: Option<Duration>,
    reported: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Served {
    pub granted: Vec<FrameId>,
    /// Waiters that can never start, because failed hosts keep all the slots that they need.
    pub starved: Vec<FrameId>,
    /// A waiter could start if fresh `busy` answers allow it.
    pub wants_poll: bool,
    /// A waiter could start if there were no work from outside this run.
    pub blocked_by_busy: bool,
}

/// A waiter that is blocked only by work from outside this run.
pub(crate) struct Stuck {
    pub frame: FrameId,
    pub since: Duration,
    pub is_new: bool,
}

fn pools_of(keys: &[Key]) -> impl Iterator<Item = (usize, Key)> {
    keys.iter().copied().enumerate()
}

impl Slots {
    pub fn new(node: &Node) -> Self {
        Self {
            max: plain_window(node).unwrap_or(usize::MAX),
            used: 0,
            per: node
                .limits
                .concurrency
                .iter()
                .filter(|window| window.per)
                .map(|window| window.max)
                .collect(),
            pools: BTreeMap::new(),
            undecided: BTreeSet::new(),
            waiters: BTreeMap::new(),
            queue: BTreeSet::new(),
            claims: BTreeMap::new(),
            unkeyed: 0,
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.per.is_empty()
    }

    pub fn last_waiter(&self) -> Option<FrameId> {
        self.waiters.last_key_value().map(|(ticket, _)| ticket.frame)
    }

    /// Keeps a host's position in the queue while its `if` is evaluated.
    pub fn hold_position(&mut self, host: HostId, frame: FrameId) -> Ticket {
        let ticket = Ticket { precedence: Precedence::New, host, frame };
        self.undecided.insert(ticket);
        ticket
    }

    /// Adds a host to the queue. A host whose task is already running gets its slots at once, and no ticket.
    pub fn join(
        &mut self,
        host: HostId,
        frame: FrameId,
        items: &[u32],
        keys: &[Key],
    ) -> Option<Ticket> {
        self.count_host(host, keys);
        let (precedence, exempt) = match self.link_claim(host, frame, items, keys) {
            Some((ClaimReason::Running, _)) => {
                self.take(host, frame, keys);
                return None;
            }
            Some((_, true)) => (Precedence::Reserved, true),
            Some((reason, false)) => (Precedence::Returning, reason.was_inside()),
            None => (Precedence::New, false),
        };
        let ticket = Ticket { precedence, host, frame };
        let waiter = Waiter {
            keys: keys.to_vec(),
            parked: None,
            exempt,
            stuck_since: None,
            reported: false,
        };
        self.waiters.insert(ticket, waiter);
        self.queue.insert(ticket);
        Some(ticket)
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.undecided.remove(&ticket);
        self.queue.remove(&ticket);
        let Some(waiter) = self.waiters.remove(&ticket) else { return };
        if let Some(pool) = waiter.parked.and_then(|pool| self.pools.get_mut(&pool)) {
            pool.parked.remove(&ticket);
        }
        self.unlink_claim(ticket.host, ticket.frame);
        self.unpark_next(&waiter.keys);
    }

    /// Frees a host's slots. A host that `failed` keeps its `per` slots.
    pub fn release(&mut self, host: HostId, keys: &[Key], failed: bool) {
        self.used -= 1;
        if failed && self.has_keys() {
            self.keep(host, keys);
        } else {
            self.vacate(keys);
        }
    }

    /// Grants slots, in queue order, to every waiter that can have them.
    pub fn serve(&mut self, now: Duration, monitor: Option<&BusyMonitor>) -> Served {
        let mut served = Served::default();
        let mut after = Bound::Unbounded;
        while self.unkeyed == 0
            && let Some(&ticket) = self.queue.range((after, Bound::Unbounded)).next()
        {
            after = Bound::Excluded(ticket);
            let waiter = &self.waiters[&ticket];
            let (keys, monitor) = (waiter.keys.clone(), monitor.filter(|_| !waiter.exempt));
            let (has_plain, has_keys) = self.claimed(ticket.host, ticket.frame);
            if !has_plain && self.used >= self.max {
                match ticket.precedence {
                    Precedence::Reserved => continue,
                    _ => break,
                }
            }
            if !has_keys && let Some(full) = pools_of(&keys).find(|&pool| self.room(pool) == 0) {
                if pools_of(&keys).any(|pool| self.is_lost(pool)) {
                    served.starved.push(ticket.frame);
                    self.leave(ticket);
                } else {
                    self.park(ticket, full);
                    self.unpark_next(&keys);
                }
                continue;
            }

            let plain_room = self.max.saturating_sub(self.used).max(usize::from(has_plain));
            let room = |pool| self.room(pool) + usize::from(has_keys);
            let narrowest = pools_of(&keys).map(room).fold(plain_room, usize::min).max(1);
            let ahead = self.undecided.range(..ticket).take(narrowest).count();
            if ahead == narrowest {
                break;
            }
            if let Some(monitor) = monitor {
                if !monitor.is_fresh(now) {
                    served.wants_poll = true;
                    break;
                }
                if !monitor.is_conclusive() || monitor.total() + ahead >= plain_room {
                    served.blocked_by_busy = true;
                    break;
                }
                let crowded =
                    |pool @ (window, key)| monitor.count(window, key) + ahead >= room(pool).max(1);
                if monitor.is_busy(ticket.host) || pools_of(&keys).any(crowded) {
                    served.blocked_by_busy = true;
                    self.unpark_next(&keys);
                    continue;
                }
            }
            self.take(ticket.host, ticket.frame, &keys);
            self.leave(ticket);
            served.granted.push(ticket.frame);
        }
        served
    }

    /// The waiters that the latest polls found busy, or whose whole window is filled by busy hosts.
    pub fn stuck(&mut self, now: Duration, monitor: &BusyMonitor, consecutive: bool) -> Vec<Stuck> {
        let verdicts: Vec<bool> = (self.waiters.iter())
            .map(|(ticket, waiter)| {
                let filled = |pool @ (window, key)| monitor.count(window, key) >= self.size(pool);
                let full = monitor.total() >= self.max || pools_of(&waiter.keys).any(filled);
                !waiter.exempt && (full || monitor.is_busy(ticket.host))
            })
            .collect();
        let mut stuck = Vec::new();
        for ((ticket, waiter), is_stuck) in self.waiters.iter_mut().zip(verdicts) {
            waiter.stuck_since =
                is_stuck.then(|| waiter.stuck_since.filter(|_| consecutive).unwrap_or(now));
            if let Some(since) = waiter.stuck_since {
                stuck.push(Stuck { frame: ticket.frame, since, is_new: !waiter.reported });
            }
            waiter.reported = is_stuck;
        }
        stuck
    }

    fn take(&mut self, host: HostId, frame: FrameId, keys: &[Key]) {
        self.used += 1;
        self.occupy(keys);
        self.redeem_claim(host, frame);
    }

    fn size(&self, pool: (usize, Key)) -> usize {
        let seen = self.pools.get(&pool).map_or(0, |pool| pool.seen.len());
        self.per.get(pool.0).map_or(usize::MAX, |max| max.of(seen).max(1))
    }

    fn room(&self, pool: (usize, Key)) -> usize {
        self.size(pool).saturating_sub(self.pools.get(&pool).map_or(0, |pool| pool.used))
    }

    /// Whether failed hosts keep the whole pool. A percentage may still grow, so its waiters are stopped only in a
    /// deadlock.
    fn is_lost(&self, pool: (usize, Key)) -> bool {
        matches!(self.per.get(pool.0), Some(Amount::Count(_)))
            && self.pools.get(&pool).is_some_and(|state| state.lost >= self.size(pool))
    }

    fn count_host(&mut self, host: HostId, keys: &[Key]) {
        for pool in pools_of(keys) {
            if let Some(Amount::Percent(_)) = self.per.get(pool.0) {
                self.pools.entry(pool).or_default().seen.insert(host);
            }
        }
        self.unpark_next(keys);
    }

    fn occupy(&mut self, keys: &[Key]) {
        for pool in pools_of(keys) {
            self.pools.entry(pool).or_default().used += 1;
        }
    }

    fn vacate(&mut self, keys: &[Key]) {
        for pool in pools_of(keys) {
            self.pools.entry(pool).or_default().used -= 1;
        }
        self.unpark_next(keys);
    }

    /// Marks occupied slots as never to be released.
    fn lose(&mut self, keys: &[Key]) {
        for pool in pools_of(keys) {
            self.pools.entry(pool).or_default().lost += 1;
            while self.is_lost(pool) && self.unpark(pool) {}
        }
    }

    fn park(&mut self, ticket: Ticket, pool: (usize, Key)) {
        self.queue.remove(&ticket);
        self.pools.entry(pool).or_default().parked.insert(ticket);
        self.waiters.entry(ticket).and_modify(|waiter| waiter.parked = Some(pool));
    }

    /// Returns the first parked waiter of each pool with room to the queue. When that waiter leaves, it unparks the
    /// next.
    fn unpark_next(&mut self, keys: &[Key]) {
        for pool in pools_of(keys) {
            if self.room(pool) > 0 {
                self.unpark(pool);
            }
        }
    }

    fn unpark(&mut self, pool: (usize, Key)) -> bool {
        let Some(ticket) = self.pools.get_mut(&pool).and_then(|pool| pool.parked.pop_first())
        else {
            return false;
        };
        self.waiters.entry(ticket).and_modify(|waiter| waiter.parked = None);
        self.queue.insert(ticket)
    }
}
