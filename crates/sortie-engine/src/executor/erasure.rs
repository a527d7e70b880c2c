//! Removes output that holds a secret from its host's spool, as soon as the journal has the result.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use sortie_scheduler::TaskId;

use super::Execution;
use crate::host_state::Sent;
use crate::spool_record::to_spool;

/// An erasure under way, which the host's next step waits for.
pub(super) type Erasure = Shared<BoxFuture<'static, ()>>;

/// The erasure that the attempt at `place` calls for. It must not be polled before the attempt's end is emitted.
pub(super) fn prepare(execution: &Arc<Execution>, place: &TaskId) -> Option<Erasure> {
    let Sent { on, receipt } = {
        let state = execution.state(place.host);
        let result = state.pending.get(place)?;
        let has_secret = |text: &String| execution.run.masker.mask(text) != text.as_str();
        let is_secret =
            result.sensitive || has_secret(&result.stdout) || has_secret(&result.stderr);
        state.sent.get(place).filter(|_| is_secret)?.clone()
    };
    let (execution, place, spool) = (execution.clone(), place.clone(), to_spool(&receipt.spool?));
    let erase = async move {
        // While the outcome is unknown or unrecorded, a resume needs the output.
        let is_awaited = execution.state(place.host).sent.contains_key(&place);
        if is_awaited || execution.run.recorder.commit().await.is_err() {
            return;
        }
        // If this fails, the output goes with the spool when the run is done with the host.
        if let Ok(lease) = execution.hosts.lease(on).await {
            _ = lease.session.erase_output(&spool, &receipt.id).await;
        }
    };
    Some(erase.boxed().shared())
}
