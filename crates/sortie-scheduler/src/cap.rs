//! The cap on how many hosts have work outstanding, and who goes next.

use std::collections::{BTreeSet, VecDeque};

use sortie_plan::HostId;

use crate::backlog::Work;
use crate::hosts::HostStates;

#[derive(Debug, Default)]
pub(crate) struct Cap {
    max: usize,
    working: usize,
    /// Hosts that have a place or had one a moment ago. Letting them go on keeps few connections open.
    hot: VecDeque<HostId>,
    /// Hosts in the middle of something. First come, first served, so that polls starve nobody.
    warm: VecDeque<HostId>,
    /// Hosts at a gate, then hosts that have done nothing yet, each in inventory order.
    cold: BTreeSet<(bool, HostId)>,
}

impl Cap {
    pub fn new(max: usize) -> Self {
        Self { max: max.max(1), ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.working == 0
    }

    pub fn push(&mut self, hosts: &mut HostStates, host: HostId, work: Work) {
        let backlog = &mut hosts[host].backlog;
        let at_gate = matches!(work, Work::Turn(_));
        backlog.queue.push_back(work);
        if backlog.hot || backlog.outstanding > 0 {
            self.favour(hosts, host);
        } else if at_gate || !backlog.has_worked {
            self.cold.insert((!backlog.has_worked, host));
        } else if !std::mem::replace(&mut backlog.warm, true) {
            self.warm.push_back(host);
        }
    }

    /// Puts a host ahead of all that wait.
    pub fn favour(&mut self, hosts: &mut HostStates, host: HostId) {
        let backlog = &mut hosts[host].backlog;
        backlog.has_worked = true;
        if !std::mem::replace(&mut backlog.hot, true) {
            self.hot.push_back(host);
        }
    }

    /// The next piece of work that there is room for.
    pub fn pop(&mut self, hosts: &mut HostStates) -> Option<(HostId, Work)> {
        loop {
            let room = self.working < self.max;
            if let Some(&host) = self.hot.front() {
                let backlog = &mut hosts[host].backlog;
                if (room || backlog.outstanding > 0)
                    && let Some(work) = backlog.queue.pop_front()
                {
                    return Some((host, work));
                }
                self.hot.pop_front();
                backlog.hot = false;
                if !backlog.queue.is_empty() && !std::mem::replace(&mut backlog.warm, true) {
                    self.warm.push_back(host);
                }
            } else if !room {
                return None;
            } else if let Some(host) = self.warm.pop_front() {
                hosts[host].backlog.warm = false;
                self.favour(hosts, host);
            } else {
                let (_, host) = self.cold.pop_first()?;
                self.favour(hosts, host);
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
        self.favour(hosts, host);
    }
}
