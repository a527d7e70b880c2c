//! The entry point of a process that a daemon starts.

use sortie_engine::Error;
use sortie_syntax::Diagnostic;

use crate::log::Log;
use crate::spec::{Completion, Spec};
use crate::{child, runner, worker};

/// Does what standard input describes.
pub async fn fire(log: Log) -> Result<Completion, Error> {
    let stops = child::listen_for_signals()?;
    let spec = serde_json::from_reader(std::io::stdin().lock()).map_err(|error| {
        let message = format!("this command is for `sortie schedule run` alone: {error}");
        Diagnostic::error("schedule::order", message)
    })?;
    match spec {
        Spec::Firing(spec) => runner::run(*spec, stops, log).await,
        Spec::Order(spec) => Ok(worker::run(*spec, stops, log).await),
    }
}
