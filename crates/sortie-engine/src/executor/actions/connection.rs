//! `ping` and `reconnect`.

use serde_json::json;
use sortie_remote::Request;
use tokio::time::Instant;

use crate::connections::complaint;
use crate::event::{Failure, Preview};
use crate::executor::{Halt, Task};

pub(super) async fn ping(task: &mut Task) -> Result<(), Halt> {
    let began = Instant::now();
    task.bounded("the host had not answered", task.lane()).await??;
    let connected = Instant::now();
    let outcome =
        task.probe(&Request { timeout: task.time_left(), ..Request::script(":") }).await?;
    if outcome.exit.code() != Some(0) {
        return Err(Failure::action(format!(
            "the host can't run a command: {}",
            complaint(&outcome)
        ))
        .into());
    }
    let timings = json!({"connect_s": (connected - began).as_secs_f64(), "round_trip_s": connected.elapsed().as_secs_f64()});
    task.result.value = Some(Box::new(timings));
    Ok(())
}

pub(super) async fn reconnect(task: &mut Task) -> Result<(), Halt> {
    if task.is_undecided() {
        return Err(Halt::Withheld(Preview::DecidedAtRunTime));
    }
    task.execution.hosts.lease(task.on).await?.session.disconnect().await;
    task.bounded("the host had not answered", task.lane()).await??;
    task.hold_locks().await
}
