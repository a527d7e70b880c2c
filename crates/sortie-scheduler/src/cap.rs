//! The cap on how many hosts have work with the engine at once, and the order in which hosts get room.

use std::collections::{BTreeSet, VecDeque};

use sortie_plan::HostId;

use crate::backlog::QueuedWork;
use crate::hosts::HostStates;

#[derive(Debug, Default)]
pub(crate) struct Cap {
    max: usize,
    working: usize,
    /// Hosts that are working or have just worked. Serving them first keeps few connections open.
    active: VecDeque<HostId>,
    /// Hosts that have more to do after a wait. They are served in order of arrival, so that polls starve no host.
    continuing: VecDeque<HostId>,
    /// Hosts at a gate, then hosts that have done nothing yet. Each of the two kinds is in inventory order.
    starting: BTreeSet<(bool, HostId)>,
}

impl Cap {
    pub fn new(max: usize) -> Self {
        Self { max: max.max(1), ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.working == 0
    }

    pub fn push(&mut self, hosts: &mut HostStates, host: HostId, work: QueuedWork) {
        let backlog = &mut hosts[host].backlog;
        let at_gate = matches!(work, QueuedWork::Turn(_));
        backlog.queue.push_back(work);
        if backlog.in_active || backlog.outstanding > 0 {
            self.prioritize(hosts, host);
        } else if at_gate || !backlog.has_worked {
            self.starting.insert((!backlog.has_worked, host));
        } else if !std::mem::replace(&mut backlog.in_continuing, true) {
            self.continuing.push_back(host);
        }
    }

    /// Puts a host ahead of all waiting hosts.
    pub fn prioritize(&mut self, hosts: &mut HostStates, host: HostId) {
        let backlog = &mut hosts[host].backlog;
        backlog.has_worked = true;
        if !std::mem::replace(&mut backlog.in_active, true) {
            self.active.push_back(host);
        }
    }

    /// Takes the next piece of work that fits under the cap.
    pub fn pop(&mut self, hosts: &mut HostStates) -> Option<(HostId, QueuedWork)> {
        loop {
            let room = self.working < self.max;
            if let Some(&host) = self.active.front() {
                let backlog = &mut hosts[host].backlog;
                if (room || backlog.outstanding > 0)
                    && let Some(work) = backlog.queue.pop_front()
                {
                    return Some((host, work));
                }
                self.active.pop_front();
                backlog.in_active = false;
                if !backlog.queue.is_empty() && !std::mem::replace(&mut backlog.in_continuing, true)
                {
                    self.continuing.push_back(host);
                }
            } else if !room {
                return None;
            } else if let Some(host) = self.continuing.pop_front() {
                hosts[host].backlog.in_continuing = false;
                self.prioritize(hosts, host);
            } else {
                let (_, host) = self.starting.pop_first()?;
                self.prioritize(hosts, host);
            }
        }
    }

    pub fn sent(&mut self, hosts: &mut HostStates, host: HostId) {
        let backlog = &mut hosts[host].backlog;
        self.working += usize::from(backlog.outstanding == 0);
        backlog.outstanding += 1;
    }

    pub fn answered(&mut self, hosts: &mut HostStates, host: HostId) {
        let backlog = &mut hosts[host].backlog;
        backlog.outstanding -= 1;
        self.working -= usize::from(backlog.outstanding == 0);
        self.prioritize(hosts, host);
    }
}
