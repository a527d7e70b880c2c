//! Makes the hosts refuse a controller that has lost its run, and may only be frozen.

use futures_util::{StreamExt, stream};
use sortie_journal::event::{Event, EventKind};
use sortie_plan::HostId;
use sortie_remote::Fences;

use super::Connections;

/// The fences of the session that follows `events`. Only in a shared journal can a live process lose its run.
pub(crate) fn after(events: &[Event], is_shared: bool) -> Fences {
    let mut sessions = Vec::new();
    for event in events {
        match &event.kind {
            EventKind::RunStarted(info) => {
                sessions.push(info.baseline.as_ref().and_then(|it| it.fence.clone()))
            }
            EventKind::RunFinished { .. } => _ = sessions.pop(),
            _ => {}
        }
    }
    let own = is_shared.then(|| format!("{:016x}", fastrand::u64(..)));
    Fences { own, earlier: sessions.into_iter().flatten().collect() }
}

impl Connections {
    /// Every shell raises the fences as it opens. This does so at once on hosts that may have commands queued.
    pub(crate) async fn raise_fences(&self, hosts: impl IntoIterator<Item = HostId>) {
        if self.access.fences.earlier.is_empty() {
            return;
        }
        let hosts: Vec<_> =
            hosts.into_iter().filter(|&host| !self.inventory.has_departed(host)).collect();
        let raise = |host| async move {
            // A host that is down fails its own step.
            if let Ok(handle) = self.session_handle(host).await {
                _ = handle.session.raise_fences().await;
            }
        };
        stream::iter(hosts).for_each_concurrent(self.parallelism(), raise).await;
    }
}
