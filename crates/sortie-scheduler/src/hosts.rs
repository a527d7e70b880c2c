//! The state of each host of a run.

use std::ops::{Index, IndexMut};

use sortie_plan::HostId;

use crate::backlog::Backlog;
use crate::frame::Failure;
use crate::frame_id::FrameId;
use crate::host_set::HostSet;
use crate::protocol::{HostStatus, TaskId};

#[derive(Debug, Default)]
pub(crate) struct HostState {
    pub frames: Vec<FrameId>,
    pub backlog: Backlog,
    /// The tasks whose `per` keys were requested before the host reached them.
    pub early_keys: Vec<TaskId>,
    /// The `busy` polls that the engine has not answered yet.
    pub polls: Vec<TaskId>,
    /// The first failure that is neither allowed nor retried.
    pub failure: Option<Failure>,
    pub charged: bool,
    pub unknown: bool,
    pub skipped: bool,
    pub departed: bool,
    /// Whether the host got to the end of the plan. It is `None` while the host is still in the plan.
    pub finished: Option<bool>,
    /// How many steps may still poll the host for `busy`.
    pub polling_steps: u32,
    pub ended: bool,
}

impl HostState {
    pub fn status(&self) -> HostStatus {
        match &self.failure {
            _ if self.unknown => HostStatus::Unknown,
            Some(failure) if failure.unreachable => HostStatus::Unreachable,
            Some(_) => HostStatus::Failed,
            None if self.skipped => HostStatus::Skipped,
            None if self.finished == Some(true) => HostStatus::Ok,
            None => HostStatus::Stopped,
        }
    }

    pub fn is_out_of_reach(&self) -> bool {
        self.departed || matches!(self.status(), HostStatus::Unreachable | HostStatus::Skipped)
    }
}

#[derive(Debug)]
pub(crate) struct HostStates {
    ids: Vec<HostId>,
    /// Maps a host's index to its position in `states`. The inventory may be far larger than the run.
    positions: Vec<u32>,
    states: Vec<HostState>,
}

impl HostStates {
    pub fn new(set: &HostSet) -> Self {
        let ids: Vec<HostId> = set.iter().collect();
        let mut positions = vec![u32::MAX; ids.last().map_or(0, |last| last.index() + 1)];
        for (position, host) in ids.iter().enumerate() {
            positions[host.index()] = position as u32;
        }
        Self { states: ids.iter().map(|_| HostState::default()).collect(), ids, positions }
    }

    /// The run's hosts, in inventory order.
    pub fn ids(&self) -> &[HostId] {
        &self.ids
    }

    pub fn contains(&self, host: HostId) -> bool {
        self.positions.get(host.index()).is_some_and(|&position| position != u32::MAX)
    }
}

impl Index<HostId> for HostStates {
    type Output = HostState;

    fn index(&self, host: HostId) -> &HostState {
        &self.states[self.positions[host.index()] as usize]
    }
}

impl IndexMut<HostId> for HostStates {
    fn index_mut(&mut self, host: HostId) -> &mut HostState {
        &mut self.states[self.positions[host.index()] as usize]
    }
}
