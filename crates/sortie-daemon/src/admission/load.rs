//! How many runs a daemon has, and whether it should take another or leave it to its peers.

use std::time::Duration;

use jiff::Timestamp;
use sortie_journal::FiringRow;

use super::due::time_between;

/// A daemon that has its share waits this long for another to take a firing. The others may be dead or full.
const HEAD_START: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub running: usize,
    pub max_runs: Option<usize>,
}

impl Load {
    pub(super) fn has_room(self) -> bool {
        self.max_runs.is_none_or(|most| self.running < most)
    }

    /// `daemons` share `open` firings, of which `row` is one.
    pub(super) fn leaves_to_peers(
        self,
        row: &FiringRow,
        open: usize,
        daemons: usize,
        now: Timestamp,
    ) -> bool {
        let has_its_share = || !self.has_room() || self.running >= open.div_ceil(daemons);
        daemons > 1 && has_its_share() && time_between(row.start_at, now) < HEAD_START
    }
}
