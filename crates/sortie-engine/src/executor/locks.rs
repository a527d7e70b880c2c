//! Takes a `lock` when the scheduler asks, and again before a task if a lost connection or a reboot has released it.

use std::sync::Arc;
use std::time::Duration;

use sortie_journal::event::{Failure, new};
use sortie_plan::{HostId, Optional};
use sortie_remote::{Lock, LockClaim, LockHolder, Locking, Previous, SessionError};
use sortie_scheduler::TaskId;
use sortie_system::identity;

use super::{Execution, Halt, Task, TaskHost};
use crate::connections::is_transient;
use crate::host_state::{HeldLock, RemoteLock};
use crate::items_label::items_label;

/// A host that does not answer releases the lock by itself, once it notices the lost connection.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

/// Tries once to take the step's lock. Returns false if someone else holds it.
pub(super) async fn try_lock(task: &Task) -> Result<bool, Halt> {
    let Some(lock) = &task.step().lock else { return Ok(true) };
    let execution = &task.execution;
    let Some(name) = task.templates.eval(|context| lock.name_if_set(context)).await? else {
        return Ok(true);
    };
    let on = match (task.templates.eval(|context| lock.host.if_set(context)).await?, &lock.host) {
        (Some(selector), Some(host)) => execution.contexts.delegate(&selector, host.span())?,
        _ => task.id.host,
    };
    if let Some(outer) = held_locks(&task.host).into_iter().next() {
        if (&outer.name, outer.on) == (&name, on) {
            return Ok(true);
        }
        let message = format!("the lock `{name}` is wanted inside the lock `{}`", outer.name);
        return Err(Failure::action(message)
            .help("locks don't nest, as two runs could then wait for each other")
            .into());
    }
    if let Some(simulation) = task.run().access.simulation() {
        execution.connections.reach_simulated(simulation, on)?;
        let is_free =
            simulation.locks.lock().insert((execution.connections.name(on), name.clone()));
        let held = HeldLock { name, on, held_as: execution.key(task.id.step), remote: None };
        execution.state(task.id.host).locks.extend(is_free.then(|| (task.id.clone(), held.into())));
        return Ok(is_free);
    }
    if on != task.id.host {
        execution.connections.mark_delegate(on);
    }
    let (key, inherited) = (
        execution.key(task.id.step),
        execution.state(task.id.host).inherited_locks.get(&task.id).cloned(),
    );
    let held_as = inherited.unwrap_or_else(|| key.clone());
    let lock = match take(&task.host, &name, on, &held_as).await? {
        Locking::Held(lock) => Some(lock),
        Locking::Taken { holder } => {
            execution
                .state(task.id.host)
                .lock_holders
                .insert(task.id.clone(), format!("the lock `{name}`, held by {holder}"));
            None
        }
    };
    let inherited = execution.state(task.id.host).inherited_locks.remove(&task.id).is_some();
    if inherited && let Some(other) = other_holder(lock.as_ref()) {
        execution.emit(new::LockReleased { task: execution.task_ref(&task.id) });
        return Err(lock_lost(&name, &other).into());
    }
    let Some(lock) = lock else { return Ok(false) };
    let task_ref = execution.task_ref(&task.id);
    execution.emit(new::LockTaken {
        task: task_ref,
        name: name.clone(),
        on: execution.connections.name(on),
        held_as: (held_as != key).then(|| held_as.clone()),
    });
    let _session = execution.connections.session_handle(on).await?;
    let remote = Some(RemoteLock { claim: lock.claim(), lock: Some(lock).into(), _session });
    let held = HeldLock { name, on, held_as, remote };
    execution.state(task.id.host).locks.insert(task.id.clone(), Arc::new(held));
    Ok(true)
}

/// Returns who has held the lock since this run last held it, if anyone has.
fn other_holder(lock: Option<&Lock>) -> Option<String> {
    match lock.map(Lock::previous) {
        Some(Previous::Nobody | Previous::Same) => None,
        Some(Previous::Other { holder }) => Some(holder.clone()),
        None => Some("another run".to_owned()),
    }
}

async fn take(task: &TaskHost, name: &str, on: HostId, held_as: &str) -> Result<Locking, Failure> {
    let hosts = &task.execution.connections;
    let (run, host) = (&task.execution.run.id, hosts.name(task.id.host));
    let task_id = locking_task(task);
    let holder = LockHolder {
        // Two steps of one host exclude each other, just as two hosts do.
        id: format!("{host} {held_as} {}", items_label(&task_id.items)),
        description: format!("run {run} of {}, for {host}", identity::operator()),
    };
    let mut tries = hosts.tries(&task.control);
    loop {
        match hosts.session_handle(on).await?.session.lock(name, &holder).await {
            Ok(locking) => {
                hosts.mark_contacted(on);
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

/// Returns the enclosing task that holds the lock, or else this task, which is about to take it.
fn locking_task(task: &TaskHost) -> TaskId {
    let state = task.execution.state(task.id.host);
    task.id
        .outwards(&task.execution.graph)
        .find(|task_id| state.locks.contains_key(task_id))
        .unwrap_or_else(|| task.id.clone())
}

fn held_locks(task: &TaskHost) -> Vec<Arc<HeldLock>> {
    let state = task.execution.state(task.id.host);
    if state.locks.is_empty() {
        return Vec::new();
    }
    task.id
        .outwards(&task.execution.graph)
        .filter_map(|task_id| state.locks.get(&task_id).cloned())
        .collect()
}

/// A claim lets a command keep the lock on its host while it runs, even if the controller dies.
pub(super) fn claims(task: &TaskHost) -> Vec<LockClaim> {
    held_locks(task)
        .iter()
        .filter(|held| held.on == task.on)
        .filter_map(|held| Some(held.remote.as_ref()?.claim.clone()))
        .collect()
}

/// Takes the enclosing lock again if it was lost.
pub async fn ensure_held(task: &TaskHost) -> Result<(), Halt> {
    for held in held_locks(task) {
        let Some(remote) = &held.remote else { continue };
        let mut slot = remote.lock.lock().await;
        // Once another run has held the lock, not even the handlers may continue under it.
        let Some(lock) = &*slot else { return Err(lock_lost(&held.name, "another run").into()) };
        if lock.is_held() {
            continue;
        }
        *slot = match take(task, &held.name, held.on, &held.held_as).await? {
            Locking::Held(lock) => Some(lock),
            Locking::Taken { .. } => None,
        };
        if let Some(other) = other_holder(slot.as_ref()) {
            *slot = None;
            return Err(lock_lost(&held.name, &other).into());
        }
    }
    Ok(())
}

fn lock_lost(name: &str, other: &str) -> Failure {
    Failure::action(format!("the lock `{name}` was lost, and {other} has held it since"))
        .help("look at what that run did to the host; `sortie resume` then takes the lock afresh")
}

impl Execution {
    /// Forgets the lock at once, and returns a future that releases it on its host.
    pub(super) fn unlock(&self, task_id: &TaskId) -> Option<impl Future<Output = ()> + use<>> {
        let held = self.state(task_id.host).locks.remove(task_id)?;
        self.emit(new::LockReleased { task: self.task_ref(task_id) });
        if let Some(simulation) = self.run.access.simulation() {
            simulation.locks.lock().remove(&(self.connections.name(held.on), held.name.clone()));
        }
        Some(async move {
            let Some(remote) = &held.remote else { return };
            if let Some(lock) = remote.lock.lock().await.take().filter(Lock::is_held) {
                _ = tokio::time::timeout(RELEASE_TIMEOUT, lock.release()).await;
            }
        })
    }
}
