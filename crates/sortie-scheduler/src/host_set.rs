//! A set of hosts that takes one bit per host.

use fixedbitset::FixedBitSet;
use sortie_plan::HostId;

#[derive(Clone, Debug, Default)]
pub(crate) struct HostSet(FixedBitSet);

impl HostSet {
    pub fn contains(&self, host: HostId) -> bool {
        self.0.contains(host.index())
    }

    /// Returns whether the host was not in the set before.
    pub fn insert(&mut self, host: HostId) -> bool {
        self.0.grow(host.index() + 1);
        !self.0.put(host.index())
    }

    pub fn iter(&self) -> impl Iterator<Item = HostId> {
        self.0.ones().map(|index| HostId(index as u32))
    }
}

impl Extend<HostId> for HostSet {
    fn extend<I: IntoIterator<Item = HostId>>(&mut self, hosts: I) {
        for host in hosts {
            self.insert(host);
        }
    }
}
