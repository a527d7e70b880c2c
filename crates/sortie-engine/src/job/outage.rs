//! What a run does while its journal is away, and once another process has taken it over.

use sortie_journal::JournalError;
use sortie_scheduler::Stop;

use crate::executor::Run;

/// Does `work`, and tells of each outage. Returns None, with the work abandoned, if the run's lease is lost.
pub(super) async fn watch<T>(run: &Run, work: impl Future<Output = T>) -> Option<T> {
    let mut fault = run.recorder.writer().fault();
    let is_lost = |fault: &Option<JournalError>| matches!(fault, Some(JournalError::LeaseLost));
    tokio::select! {
        biased;
        true = async { fault.wait_for(is_lost).await.is_ok() } => None,
        done = work => Some(done),
        done = async { tell_of_outages(run).await; std::future::pending().await } => done,
    }
}

async fn tell_of_outages(run: &Run) -> Option<()> {
    let writer = run.recorder.writer();
    let mut outage = writer.outage();
    loop {
        let error = outage.wait_for(Option::is_some).await.ok()?.clone()?;
        run.recorder.warn(
            None,
            format!("{error}; running steps go on, and nothing new starts until it is back"),
        );
        // A kill from before the outage still has its handlers to run.
        let mut stops = run.controls.stops();
        let killed =
            async { while stops.changed().await.is_ok() && *stops.borrow() != Some(Stop::Kill) {} };
        tokio::select! {
            _ = async { outage.wait_for(Option::is_none).await.is_ok() } => {}
            () = killed => {
                writer.give_up();
                return None;
            }
        }
        if writer.fault().borrow().is_none() {
            run.recorder.warn(None, "the journal is back, and the run goes on");
        }
    }
}
