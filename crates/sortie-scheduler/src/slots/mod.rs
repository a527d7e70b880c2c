//! One step's `concurrency`: its windows, and the line of hosts that wait for them.

mod claims;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use sortie_plan::{Amount, HostId, Node};

use self::claims::Claim;
pub(crate) use self::claims::Standing;
use crate::frame_id::FrameId;
use crate::protocol::Key;
use crate::shape::plain_window;
use crate::watch::Watch;

/// A place in line.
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
    /// The size of the window over all hosts.
    max: usize,
    used: usize,
    per: Vec<Amount>,
    pools: BTreeMap<(usize, Key), Pool>,
    /// Hosts whose `if` is being evaluated. A slot is held back for each that is ahead of a waiter.
    undecided: BTreeSet<Ticket>,
    waiters: BTreeMap<Ticket, Waiter>,
    /// The waiters that aren't parked.
    line: BTreeSet<Ticket>,
    claims: BTreeMap<HostId, Vec<Claim>>,
    /// How many claims' keys are not known yet. Until all are, no slot is granted.
    unkeyed: usize,
}

/// The slots of one key of one `per` window.
#[derive(Debug, Default)]
struct Pool {
    used: usize,
    /// Of those, how many failed hosts keep for good.
    lost: usize,
    /// For a percentage: the hosts that have come with this key, which it is a share of.
    seen: BTreeSet<HostId>,
    /// Waiters that are out of the line until it has room, so that no grant scans past them.
    parked: BTreeSet<Ticket>,
}

#[derive(Debug)]
struct Waiter {
    keys: Vec<Key>,
    parked: Option<(usize, Key)>,
    /// It was at work here before, so `busy` would only see our own work.
    exempt: bool,
    stuck_since: Option<Duration>,
    told: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Served {
    pub granted: Vec<FrameId>,
    /// Their slots are all kept by failed hosts.
    pub hopeless: Vec<FrameId>,
    /// Someone could start, if fresh answers about `busy` allow.
    pub wants_poll: bool,
    /// Someone could start but for others' work.
    pub held_up: bool,
}

/// A waiter that only others' work keeps out.
pub(crate) struct Stuck {
    pub frame: FrameId,
    pub since: Duration,
    pub is_news: bool,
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
            line: BTreeSet::new(),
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

    /// Keeps a host's place while its `if` is evaluated.
    pub fn expect(&mut self, host: HostId, frame: FrameId) -> Ticket {
        let ticket = Ticket { precedence: Precedence::New, host, frame };
        self.undecided.insert(ticket);
        ticket
    }

    /// Joins the line. A host whose task is running gets no ticket but its slots, at once.
    pub fn join(
        &mut self,
        host: HostId,
        frame: FrameId,
        items: &[u32],
        keys: &[Key],
    ) -> Option<Ticket> {
        self.see(host, keys);
        let (precedence, exempt) = match self.link_claim(host, frame, items, keys) {
            Some((Standing::Running, _)) => {
                self.take(host, frame, keys);
                return None;
            }
            Some((_, true)) => (Precedence::Reserved, true),
            Some((standing, false)) => (Precedence::Returning, standing.was_inside()),
            None => (Precedence::New, false),
        };
        let ticket = Ticket { precedence, host, frame };
        let waiter =
            Waiter { keys: keys.to_vec(), parked: None, exempt, stuck_since: None, told: false };
        self.waiters.insert(ticket, waiter);
        self.line.insert(ticket);
        Some(ticket)
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.undecided.remove(&ticket);
        self.line.remove(&ticket);
        let Some(waiter) = self.waiters.remove(&ticket) else { return };
        if let Some(pool) = waiter.parked.and_then(|pool| self.pools.get_mut(&pool)) {
            pool.parked.remove(&ticket);
        }
        self.unlink_claim(ticket.host, ticket.frame);
        self.unpark_next(&waiter.keys);
    }

    /// Frees a host's slots; with `failed`, all but those of `per` windows.
    pub fn release(&mut self, host: HostId, keys: &[Key], failed: bool) {
        self.used -= 1;
        if failed && self.has_keys() {
            self.keep(host, keys);
        } else {
            self.vacate(keys);
        }
    }

    /// Grants slots, in order, to all that can have them.
    pub fn serve(&mut self, now: Duration, watch: Option<&Watch>) -> Served {
        let mut served = Served::default();
        let mut after = Bound::Unbounded;
        while self.unkeyed == 0
            && let Some(&ticket) = self.line.range((after, Bound::Unbounded)).next()
        {
            after = Bound::Excluded(ticket);
            let waiter = &self.waiters[&ticket];
            let (keys, watch) = (waiter.keys.clone(), watch.filter(|_| !waiter.exempt));
            let (has_plain, has_keys) = self.claimed(ticket.host, ticket.frame);
            if !has_plain && self.used >= self.max {
                match ticket.precedence {
                    Precedence::Reserved => continue,
                    _ => break,
                }
            }
            if !has_keys && let Some(full) = pools_of(&keys).find(|&pool| self.room(pool) == 0) {
                if pools_of(&keys).any(|pool| self.is_lost(pool)) {
                    served.hopeless.push(ticket.frame);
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
            if let Some(watch) = watch {
                if !watch.is_fresh(now) {
                    served.wants_poll = true;
                    break;
                }
                if !watch.is_conclusive() || watch.total() + ahead >= plain_room {
                    served.held_up = true;
                    break;
                }
                let crowded =
                    |pool @ (window, key)| watch.count(window, key) + ahead >= room(pool).max(1);
                if watch.is_busy(ticket.host) || pools_of(&keys).any(crowded) {
                    served.held_up = true;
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

    /// After a round of polls: the waiters that are busy, or whose whole window others' work fills.
    pub fn stuck(&mut self, now: Duration, watch: &Watch, unbroken: bool) -> Vec<Stuck> {
        let verdicts: Vec<bool> = (self.waiters.iter())
            .map(|(ticket, waiter)| {
                let filled = |pool @ (window, key)| watch.count(window, key) >= self.size(pool);
                let full = watch.total() >= self.max || pools_of(&waiter.keys).any(filled);
                !waiter.exempt && (full || watch.is_busy(ticket.host))
            })
            .collect();
        let mut stuck = Vec::new();
        for ((ticket, waiter), is_stuck) in self.waiters.iter_mut().zip(verdicts) {
            waiter.stuck_since =
                is_stuck.then(|| waiter.stuck_since.filter(|_| unbroken).unwrap_or(now));
            if let Some(since) = waiter.stuck_since {
                stuck.push(Stuck { frame: ticket.frame, since, is_news: !waiter.told });
            }
            waiter.told = is_stuck;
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

    /// A percentage may yet grow, so those who wait for one are given up only once nothing else can move.
    fn is_lost(&self, pool: (usize, Key)) -> bool {
        matches!(self.per.get(pool.0), Some(Amount::Count(_)))
            && self.pools.get(&pool).is_some_and(|state| state.lost >= self.size(pool))
    }

    fn see(&mut self, host: HostId, keys: &[Key]) {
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

    /// Gives up occupied slots for good.
    fn lose(&mut self, keys: &[Key]) {
        for pool in pools_of(keys) {
            self.pools.entry(pool).or_default().lost += 1;
            while self.is_lost(pool) && self.unpark(pool) {}
        }
    }

    fn park(&mut self, ticket: Ticket, pool: (usize, Key)) {
        self.line.remove(&ticket);
        self.pools.entry(pool).or_default().parked.insert(ticket);
        self.waiters.entry(ticket).and_modify(|waiter| waiter.parked = Some(pool));
    }

    /// Puts the first waiter of each pool with room back in line. That one does the same when it leaves.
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
        self.line.insert(ticket)
    }
}
