//! Keeps track of which machine each host's name leads to, so that a resume does not go on with another.

use sortie_journal::event::{Failure, FailureKind, Machine};
use sortie_plan::HostId;
use sortie_remote::{HostSession, Peer};

use super::Connections;

#[derive(Default)]
pub(super) struct KnownMachine {
    recorded: Option<Machine>,
    /// The host did not answer when the resume began, and must be this machine when it does.
    expected: Option<Machine>,
}

fn machine_of(session: &HostSession) -> Option<Machine> {
    session.peer().map(|Peer { address, key }| Machine { address, key })
}

impl Connections {
    /// Tries once to log in.
    pub(crate) async fn identify(&self, host: HostId) -> Option<Machine> {
        let handle = self.session_handle(host).await.ok()?;
        handle.session.log_in().await.ok()?;
        machine_of(&handle.session)
    }

    pub(crate) fn expect_machine(&self, host: HostId, machine: Machine) {
        self.get(host).machine.lock().expected = Some(machine);
    }

    pub(crate) fn restore_machine(&self, host: HostId, machine: Machine) {
        self.get(host).machine.lock().recorded = Some(machine);
    }

    /// Fails if the session has logged in to another machine than the one that is expected.
    pub(super) fn check_machine(&self, host: HostId, session: &HostSession) -> Result<(), Failure> {
        let mut known = self.get(host).machine.lock();
        known.expected.take_if(|expected| machine_of(session).as_ref() == Some(expected));
        if known.expected.is_none() {
            return Ok(());
        }
        let message = "it is not the machine that the finished steps ran on";
        Err(Failure::new(FailureKind::Connection, message)
            .help("`sortie resume` says how to go on"))
    }

    /// Returns the host's machine if the journal does not have it yet. The caller must record it.
    pub(crate) fn take_new_machine(&self, host: HostId) -> Option<Machine> {
        let entry = self.get(host);
        let machine = machine_of(entry.session.get()?.as_ref().ok()?)?;
        let mut known = entry.machine.lock();
        let is_new = known.expected.is_none() && known.recorded.as_ref() != Some(&machine);
        is_new.then(|| known.recorded.insert(machine).clone())
    }
}
