//! A claim reserves slots for a host that will return to the step, after a resume or when a group is retried.

use sortie_plan::HostId;

use super::{Slots, pools_of};
use crate::frame_id::FrameId;
use crate::protocol::Key;

/// Why a host has a claim. The strongest reason comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ClaimReason {
    Running,
    Unknown,
    Inside,
    Failed,
    /// The host was stopped part-way, or failed before it had done anything.
    Unfinished,
}

impl ClaimReason {
    pub fn was_inside(self) -> bool {
        self <= Self::Inside
    }
}

#[derive(Debug)]
pub(super) struct Claim {
    reason: ClaimReason,
    items: Vec<u32>,
    keys: Option<Vec<Key>>,
    /// The keys have been requested, so they arrive even if the host never reaches the step.
    asked: bool,
    has_plain: bool,
    has_keys: bool,
    /// The host will not return, and keeps its `per` slots.
    lost: bool,
    /// The waiting frame that will use the claim.
    frame: Option<FrameId>,
}

impl Claim {
    fn new(reason: ClaimReason, items: Vec<u32>, keys: Option<Vec<Key>>) -> Self {
        let has_keys = keys.is_some();
        Self {
            reason,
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
    /// Reserves slots at the start of a resume. Call this for the strongest claims first, and request each claim's
    /// keys.
    pub fn reserve(&mut self, host: HostId, items: Vec<u32>, reason: ClaimReason) {
        let has_plain =
            reason == ClaimReason::Running || (reason.was_inside() && self.used < self.max);
        let keys = (!self.has_keys()).then(Vec::new);
        self.used += usize::from(has_plain);
        self.unkeyed += usize::from(keys.is_none());
        self.claims.entry(host).or_default().push(Claim {
            asked: keys.is_none(),
            has_plain,
            ..Claim::new(reason, items, keys)
        });
    }

    pub fn has_claim(&self, host: HostId) -> bool {
        self.claims_of(host).next().is_some()
    }

    pub fn is_reserved(&self, host: HostId) -> bool {
        self.claims_of(host).any(|claim| claim.has_plain)
    }

    /// Records the keys that were requested for a host's claim. `None` means that they could not be evaluated.
    pub fn learn_keys(&mut self, host: HostId, keys: Option<Vec<Key>>) {
        let Some(mut claim) = self.extract(host, |claim| claim.asked && claim.keys.is_none())
        else {
            return;
        };
        claim.asked = false;
        match keys {
            Some(keys) => {
                self.count_host(host, &keys);
                claim.keys = Some(keys);
                self.claims.entry(host).or_default().push(claim);
                self.resolve_keys();
            }
            None if claim.lost => self.resolve_keys(),
            // The host will supply its keys if it reaches the step.
            None => self.claims.entry(host).or_default().push(claim),
        }
    }

    /// Records that the host will not reach the step again. Unless it `passed`, it keeps its `per` slots.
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
                None => self.resolve_keys(),
            }
        }
    }

    /// Resolves a deadlock by releasing what is reserved for hosts that are not at the step, except `per` slots with
    /// known keys. Returns whether anything was released.
    pub fn abandon_claims(&mut self) -> bool {
        let (used, unkeyed) = (self.used, self.unkeyed);
        for claims in self.claims.values_mut() {
            for claim in claims.iter_mut().filter(|claim| claim.frame.is_none()) {
                self.used -= usize::from(std::mem::take(&mut claim.has_plain));
            }
            claims.retain(|claim| claim.keys.is_some());
        }
        if std::mem::take(&mut self.unkeyed) > 0 {
            self.reserve_key_slots();
        }
        self.used < used || unkeyed > 0
    }

    /// Leaves a failed host's `per` slots occupied.
    pub(super) fn keep(&mut self, host: HostId, keys: &[Key]) {
        self.claims.entry(host).or_default().push(Claim::new(
            ClaimReason::Failed,
            Vec::new(),
            Some(keys.to_vec()),
        ));
    }

    /// Links an arriving host to its claim. Returns the claim's reason, and whether it holds a plain slot.
    pub(super) fn link_claim(
        &mut self,
        host: HostId,
        frame: FrameId,
        items: &[u32],
        keys: &[Key],
    ) -> Option<(ClaimReason, bool)> {
        let fits = |claim: &&mut Claim| match claim.reason.was_inside() {
            _ if claim.lost || claim.frame.is_some() => false,
            true => claim.items == items,
            false => claim.keys.as_ref().is_none_or(|known| known == keys),
        };
        let claim =
            self.claims.get_mut(&host)?.iter_mut().filter(fits).min_by_key(|claim| claim.reason)?;
        claim.frame = Some(frame);
        let found = (claim.reason, claim.has_plain);
        match claim.keys.replace(keys.to_vec()) {
            None => self.resolve_keys(),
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

    /// Whether a waiter's claim holds a plain slot, and whether it holds its `per` slots.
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

    fn resolve_keys(&mut self) {
        self.unkeyed -= 1;
        if self.unkeyed == 0 {
            self.reserve_key_slots();
        }
    }

    /// Gives each claim its `per` slots, once all keys are known. There may be too few, because the plan may have
    /// changed.
    fn reserve_key_slots(&mut self) {
        let mut claims = std::mem::take(&mut self.claims);
        let mut wanting: Vec<&mut Claim> =
            claims.values_mut().flatten().filter(|claim| !claim.has_keys).collect();
        wanting.sort_by_key(|claim| claim.reason);
        for claim in wanting {
            let Some(keys) = &claim.keys else { continue };
            let fits = pools_of(keys).all(|pool| self.room(pool) > 0);
            claim.has_keys = fits || claim.reason == ClaimReason::Running;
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
