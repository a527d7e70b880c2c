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
        done = tell_during(run, work) => Some(done),
    }
}

/// Does `work`, and tells of each outage.
pub(super) async fn tell_during<T>(run: &Run, work: impl Future<Output = T>) -> T {
    beside(work, tell_of_outages(run)).await
}

/// Waits for a write after the run's last event. A kill makes an outage a fault.
pub(super) async fn until_killed<T>(run: &Run, write: impl Future<Output = T>) -> T {
    beside(write, give_up_at_kill(run)).await
}

async fn beside<T>(work: impl Future<Output = T>, background: impl Future) -> T {
    tokio::select! {
        biased;
        done = work => done,
        done = async { background.await; std::future::pending().await } => done,
    }
}

/// A kill from before now still has its handlers to run, so it doesn't count.
async fn give_up_at_kill(run: &Run) {
    let mut stops = run.controls.stops();
    while stops.changed().await.is_ok() && *stops.borrow() != Some(Stop::Kill) {}
    run.recorder.writer().give_up();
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
        tokio::select! {
            _ = async { outage.wait_for(Option::is_none).await.is_ok() } => {}
            () = give_up_at_kill(run) => return None,
        }
        if writer.fault().borrow().is_none() {
            run.recorder.warn(None, "the journal is back, and the run goes on");
        }
    }
}
