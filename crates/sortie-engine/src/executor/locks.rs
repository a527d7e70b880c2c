//! `lock`: taken when the scheduler asks, and taken again before a task if a cut or a reboot has dropped it.

use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{HostId, Optional};
use sortie_remote::{Lock, LockClaim, LockHolder, Locking, Previous, SessionError};
use sortie_scheduler::TaskId;

use super::{Execution, Halt, Task};
use crate::connections::is_transient;
use crate::event::{Failure, new};
use crate::host_state::HeldLock;
use crate::identity;
use crate::task_ids::{items_label, outwards};

/// A host that does not answer frees the name by itself, once it notices.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

impl Task {
    /// One try. False if another holds it.
    pub(super) async fn try_lock(&self) -> Result<bool, Halt> {
        let Some(lock) = &self.step().lock else { return Ok(true) };
        let execution = &self.execution;
        let Some(name) = self.eval(|context| lock.name_if_set(context)).await? else {
            return Ok(true);
        };
        let on = match (self.eval(|context| lock.host.if_set(context)).await?, &lock.host) {
            (Some(selector), Some(host)) => execution.contexts.delegate(&selector, host.span())?,
            _ => self.place.host,
        };
        if let Some(outer) = self.held_locks().into_iter().next() {
            if (&outer.name, outer.on) == (&name, on) {
                return Ok(true);
            }
            let message = format!("the lock `{name}` is wanted inside the lock `{}`", outer.name);
            return Err(Failure::action(message)
                .help("locks don't nest, as two runs could then wait for each other")
                .into());
        }
        if on != self.place.host {
            execution.hosts.note_delegate(on);
        }
        let lock = match self.take(&name, on).await? {
            Locking::Held(lock) => Some(lock),
            Locking::Taken { holder } => {
                execution
                    .state(self.place.host)
                    .lock_holders
                    .insert(self.place.clone(), format!("the lock `{name}`, held by {holder}"));
                None
            }
        };
        let inherited = execution.state(self.place.host).inherited_locks.remove(&self.place);
        if inherited && let Some(other) = self.usurper(lock.as_ref()) {
            execution.emit(new::LockReleased { task: execution.task_ref(&self.place) });
            return Err(usurped(&name, &other).into());
        }
        let Some(lock) = lock else { return Ok(false) };
        let task = execution.task_ref(&self.place);
        execution.emit(new::LockTaken { task, name: name.clone(), on: execution.hosts.name(on) });
        let held = HeldLock {
            name,
            on,
            claim: lock.claim(),
            lock: Some(lock).into(),
            _lease: execution.hosts.lease(on).await?,
        };
        execution.state(self.place.host).locks.insert(self.place.clone(), Arc::new(held));
        Ok(true)
    }

    /// Who has had the lock since this run last held it.
    fn usurper(&self, lock: Option<&Lock>) -> Option<String> {
        match lock.map(Lock::previous) {
            Some(Previous::Nobody | Previous::Same) => None,
            Some(Previous::Other { holder }) => Some(holder.clone()),
            None => Some("another run".to_owned()),
        }
    }

    async fn take(&self, name: &str, on: HostId) -> Result<Locking, Failure> {
        let hosts = &self.execution.hosts;
        let (run, host) = (&self.run().id, hosts.name(self.place.host));
        let place = self.lock_place();
        let holder = LockHolder {
            // Two steps of one host exclude each other as two hosts do.
            id: format!("{host} {} {}", self.execution.key(place.step), items_label(&place.items)),
            description: format!("run {run} of {}, for {host}", identity::operator()),
        };
        let mut tries = hosts.tries(&self.control);
        loop {
            match hosts.lease(on).await?.session.lock(name, &holder).await {
                Ok(locking) => {
                    hosts.note_contact(on);
                    return Ok(locking);
                }
                Err(SessionError::Connect(error)) if is_transient(&error) => {
                    hosts
                        .wait_to_connect(on, &mut tries, crate::connections::connect_failure(error))
                        .await?;
                }
                Err(error) => tries.after(error).await?,
            }
        }
    }

    /// The step that holds the lock round this task, or else this one, which is about to.
    fn lock_place(&self) -> TaskId {
        let state = self.execution.state(self.place.host);
        outwards(&self.execution.graph, &self.place)
            .find(|place| state.locks.contains_key(place))
            .unwrap_or_else(|| self.place.clone())
    }

    fn held_locks(&self) -> Vec<Arc<HeldLock>> {
        let state = self.execution.state(self.place.host);
        if state.locks.is_empty() {
            return Vec::new();
        }
        outwards(&self.execution.graph, &self.place)
            .filter_map(|place| state.locks.get(&place).cloned())
            .collect()
    }

    /// What lets a command keep the lock on its own host while it runs, whatever becomes of the controller.
    pub(super) fn lock_claims(&self) -> Vec<LockClaim> {
        self.held_locks()
            .iter()
            .filter(|held| held.on == self.on)
            .map(|held| held.claim.clone())
            .collect()
    }

    /// Makes sure of the lock round this task, if there is one.
    pub async fn hold_locks(&self) -> Result<(), Halt> {
        for held in self.held_locks() {
            let mut slot = held.lock.lock().await;
            // Once another run has had it, not even the handlers may go on as if it were ours.
            let Some(lock) = &*slot else { return Err(usurped(&held.name, "another run").into()) };
            if lock.is_held() {
                continue;
            }
            *slot = match self.take(&held.name, held.on).await? {
                Locking::Held(lock) => Some(lock),
                Locking::Taken { .. } => None,
            };
            if let Some(other) = self.usurper(slot.as_ref()) {
                *slot = None;
                return Err(usurped(&held.name, &other).into());
            }
        }
        Ok(())
    }
}

fn usurped(name: &str, other: &str) -> Failure {
    Failure::action(format!("the lock `{name}` was lost, and {other} has held it since"))
        .help("look at what that run did to the host; `sortie resume` then takes the lock afresh")
}

impl Execution {
    /// Forgets the lock at once, and returns the work of telling its host.
    pub(super) fn unlock(&self, place: &TaskId) -> Option<impl Future<Output = ()> + use<>> {
        let held = self.state(place.host).locks.remove(place)?;
        self.emit(new::LockReleased { task: self.task_ref(place) });
        Some(async move {
            if let Some(lock) = held.lock.lock().await.take().filter(Lock::is_held) {
                _ = tokio::time::timeout(RELEASE_TIMEOUT, lock.release()).await;
            }
        })
    }
}
