//! Removes output that holds a secret from its host's spool, as soon as the journal has the result.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use sortie_scheduler::TaskId;

use super::Execution;
use crate::host_state::Sent;
use crate::spool_record::to_spool;

/// An erasure in progress, which the host's next step waits for.
pub(super) type Erasure = Shared<BoxFuture<'static, ()>>;

/// Returns the erasure that the task's attempt needs, if any. It must not be polled before the attempt's end is
/// emitted.
pub(super) fn prepare(execution: &Arc<Execution>, task_id: &TaskId) -> Option<Erasure> {
    let Sent { on, receipt } = {
        let state = execution.state(task_id.host);
        let result = state.pending.get(task_id)?;
        let has_secret = |text: &String| execution.run.masker.mask(text) != text.as_str();
        let is_secret =
            result.sensitive || has_secret(&result.stdout) || has_secret(&result.stderr);
        state.sent.get(task_id).filter(|_| is_secret)?.clone()
    };
    let (execution, task_id, spool) =
        (execution.clone(), task_id.clone(), to_spool(&receipt.spool?));
    let erase = async move {
        // While the outcome is unknown or unrecorded, a resume needs the output.
        let is_awaited = execution.state(task_id.host).sent.contains_key(&task_id);
        if is_awaited || execution.run.recorder.commit().await.is_err() {
            return;
        }
        // If this fails, the output is removed with the spool when the run finishes with the host.
        if let Ok(handle) = execution.connections.session_handle(on).await {
            _ = handle.session.erase_output(&spool, &receipt.id).await;
        }
    };
    Some(erase.boxed().shared())
}
