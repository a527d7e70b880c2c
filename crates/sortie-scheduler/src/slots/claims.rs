//! Slots set aside for hosts that will come back: after a resume, or when a group is retried.

use sortie_plan::HostId;

use super::{Slots, pools_of};
use crate::frame_id::FrameId;
use crate::protocol::Key;

/// Why a host has a claim, the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Running,
    Unknown,
    Inside,
    Failed,
    /// It was stopped half-way, or failed before it had done anything.
    Unfinished,
}

impl Standing {
    pub fn was_inside(self) -> bool {
        self <= Self::Inside
    }
}

#[derive(Debug)]
pub(super) struct Claim {
    standing: Standing,
    items: Vec<u32>,
    keys: Option<Vec<Key>>,
    /// The keys are being asked for, so they come even if the host doesn't.
    asked: bool,
    has_plain: bool,
    has_keys: bool,
    /// The host won't come back, and keeps its `per` slots.
    lost: bool,
    /// The waiter that will redeem it.
    frame: Option<FrameId>,
}

impl Claim {
    fn new(standing: Standing, items: Vec<u32>, keys: Option<Vec<Key>>) -> Self {
        let has_keys = keys.is_some();
        Self {
            standing,
            items,
            keys,
            asked: false,
            has_plain: false,
            has_keys,
            lost: false,
            frame: None,
        }
    }
}

impl Slots {
    /// Sets slots aside at the start of a resume. Call it for the strongest claims first, and ask for the keys of each.
    pub fn reserve(&mut self, host: HostId, items: Vec<u32>, standing: Standing) {
        let has_plain =
            standing == Standing::Running || (standing.was_inside() && self.used < self.max);
        let keys = (!self.has_keys()).then(Vec::new);
        self.used += usize::from(has_plain);
        self.unkeyed += usize::from(keys.is_none());
        self.claims.entry(host).or_default().push(Claim {
            asked: keys.is_none(),
            has_plain,
            ..Claim::new(standing, items, keys)
        });
    }

    pub fn has_claim(&self, host: HostId) -> bool {
        self.claims_of(host).next().is_some()
    }

    pub fn is_reserved(&self, host: HostId) -> bool {
        self.claims_of(host).any(|claim| claim.has_plain)
    }

    /// Takes in the keys that were asked for a host's claim, or that they can't be had.
    pub fn learn_keys(&mut self, host: HostId, keys: Option<Vec<Key>>) {
        let Some(mut claim) = self.extract(host, |claim| claim.asked && claim.keys.is_none())
        else {
            return;
        };
        claim.asked = false;
        match keys {
            Some(keys) => {
                self.see(host, &keys);
                claim.keys = Some(keys);
                self.claims.entry(host).or_default().push(claim);
                self.one_keyed();
            }
            None if claim.lost => self.one_keyed(),
            // The host brings them itself, if it gets here.
            None => self.claims.entry(host).or_default().push(claim),
        }
    }

    /// The host won't come to the step again. Unless it `passed`, it keeps its `per` slots.
    pub fn close_claims(&mut self, host: HostId, passed: bool) {
        while let Some(mut claim) = self.extract(host, |claim| !claim.lost) {
            self.used -= usize::from(std::mem::take(&mut claim.has_plain));
            match &claim.keys {
                Some(keys) if claim.has_keys && passed => self.vacate(keys),
                Some(keys) if claim.has_keys => self.lose(keys),
                keys if !passed && self.unkeyed > 0 && (claim.asked || keys.is_some()) => {
                    claim.lost = true;
                    self.claims.entry(host).or_default().push(claim);
                }
                Some(_) => {}
                None => self.one_keyed(),
            }
        }
    }

    /// When nothing can move: gives up what is held for hosts that aren't here, but for known `per`
    /// slots. Returns whether there was any.
    pub fn abandon_claims(&mut self) -> bool {
        let (used, unkeyed) = (self.used, self.unkeyed);
        for claims in self.claims.values_mut() {
            for claim in claims.iter_mut().filter(|claim| claim.frame.is_none()) {
                self.used -= usize::from(std::mem::take(&mut claim.has_plain));
            }
            claims.retain(|claim| claim.keys.is_some());
        }
        if std::mem::take(&mut self.unkeyed) > 0 {
            self.set_keys_aside();
        }
        self.used < used || unkeyed > 0
    }

    /// Leaves a failed host's `per` slots occupied.
    pub(super) fn keep(&mut self, host: HostId, keys: &[Key]) {
        self.claims.entry(host).or_default().push(Claim::new(
            Standing::Failed,
            Vec::new(),
            Some(keys.to_vec()),
        ));
    }

    /// Finds the claim that an arriving host has. Returns its standing, and whether it holds a plain slot.
    pub(super) fn link_claim(
        &mut self,
        host: HostId,
        frame: FrameId,
        items: &[u32],
        keys: &[Key],
    ) -> Option<(Standing, bool)> {
        let fits = |claim: &&mut Claim| match claim.standing.was_inside() {
            _ if claim.lost || claim.frame.is_some() => false,
            true => claim.items == items,
            false => claim.keys.as_ref().is_none_or(|known| known == keys),
        };
        let claim = self
            .claims
            .get_mut(&host)?
            .iter_mut()
            .filter(fits)
            .min_by_key(|claim| claim.standing)?;
        claim.frame = Some(frame);
        let found = (claim.standing, claim.has_plain);
        match claim.keys.replace(keys.to_vec()) {
            None => self.one_keyed(),
            Some(earlier) if earlier != keys && std::mem::take(&mut claim.has_keys) => {
                self.vacate(&earlier)
            }
            Some(_) => {}
        }
        Some(found)
    }

    pub(super) fn unlink_claim(&mut self, host: HostId, frame: FrameId) {
        for claim in self.claims.get_mut(&host).into_iter().flatten() {
            claim.frame.take_if(|linked| *linked == frame);
        }
    }

    /// Whether a waiter's claim holds a plain slot, and its `per` slots.
    pub(super) fn claimed(&self, host: HostId, frame: FrameId) -> (bool, bool) {
        let claim = self.claims_of(host).find(|claim| claim.frame == Some(frame));
        claim.map_or((false, false), |claim| (claim.has_plain, claim.has_keys))
    }

    /// Drops the claim of a waiter that has taken its slots.
    pub(super) fn redeem_claim(&mut self, host: HostId, frame: FrameId) {
        let Some(claim) = self.extract(host, |claim| claim.frame == Some(frame)) else { return };
        self.used -= usize::from(claim.has_plain);
        if let Some(keys) = claim.keys.filter(|_| claim.has_keys) {
            self.vacate(&keys);
        }
    }

    fn claims_of(&self, host: HostId) -> impl Iterator<Item = &Claim> {
        self.claims.get(&host).into_iter().flatten()
    }

    fn extract(&mut self, host: HostId, test: impl Fn(&Claim) -> bool) -> Option<Claim> {
        let claims = self.claims.get_mut(&host)?;
        claims.iter().position(test).map(|at| claims.remove(at))
    }

    fn one_keyed(&mut self) {
        self.unkeyed -= 1;
        if self.unkeyed == 0 {
            self.set_keys_aside();
        }
    }

    /// With all keys known: gives each claim its `per` slots while they last, as the plan may have changed.
    fn set_keys_aside(&mut self) {
        let mut claims = std::mem::take(&mut self.claims);
        let mut wanting: Vec<&mut Claim> =
            claims.values_mut().flatten().filter(|claim| !claim.has_keys).collect();
        wanting.sort_by_key(|claim| claim.standing);
        for claim in wanting {
            let Some(keys) = &claim.keys else { continue };
            let fits = pools_of(keys).all(|pool| self.room(pool) > 0);
            claim.has_keys = fits || claim.standing == Standing::Running;
            if !claim.has_keys {
                self.used -= usize::from(std::mem::take(&mut claim.has_plain));
                continue;
            }
            self.occupy(keys);
            if claim.lost {
                self.lose(keys);
            }
        }
        self.claims = claims;
    }
}
