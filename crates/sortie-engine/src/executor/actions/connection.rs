//! `ping` and `reconnect`.

use serde_json::json;
use sortie_journal::event::{Failure, Preview};
use sortie_remote::Request;
use tokio::time::Instant;

use crate::connections::last_error_line;
use crate::executor::locks;
use crate::executor::{Halt, Task};

pub(super) async fn ping(task: &mut Task) -> Result<(), Halt> {
    let began = Instant::now();
    task.host.bounded("the host had not answered", task.host.lane()).await??;
    let connected = Instant::now();
    let outcome = task
        .host
        .probe(&Request { timeout: task.host.time_left(), ..Request::script(":") })
        .await?;
    if outcome.exit.code() != Some(0) {
        return Err(Failure::action(format!(
            "the host can't run a command: {}",
            last_error_line(&outcome)
        ))
        .into());
    }
    let timings = json!({"connect_s": (connected - began).as_secs_f64(), "round_trip_s": connected.elapsed().as_secs_f64()});
    task.result.value = Some(Box::new(timings));
    Ok(())
}

pub(super) async fn reconnect(task: &mut Task) -> Result<(), Halt> {
    if task.is_decided_at_run_time() {
        return Err(Halt::Withheld(Preview::DecidedAtRunTime));
    }
    task.execution.connections.session_handle(task.host.on).await?.session.disconnect().await;
    task.host.bounded("the host had not answered", task.host.lane()).await??;
    locks::ensure_held(&task.host).await
}
