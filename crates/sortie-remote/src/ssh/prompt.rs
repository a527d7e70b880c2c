//! Asks the user, one question at a time.

use std::sync::Arc;

use tokio::sync::{Mutex, oneshot};
use tracing::debug;

use crate::Prompter;

pub(super) struct PromptQueue {
    prompter: Arc<dyn Prompter>,
    turn: Arc<Mutex<()>>,
}

impl PromptQueue {
    pub fn new(prompter: Arc<dyn Prompter>) -> Self {
        Self { prompter, turn: Arc::default() }
    }

    pub async fn ask(&self, question: String) -> Option<String> {
        debug!("waiting for the user to answer a prompt");
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let prompter = Arc::clone(&self.prompter);
        let (answer, answered) = oneshot::channel();
        // This is not on the runtime's blocking pool, where an unanswered question would block the shutdown.
        let asking = std::thread::Builder::new().spawn(move || {
            let _ = answer.send(prompter.ask_secret(&question));
            drop(turn);
        });
        asking.ok()?;
        answered.await.ok().flatten()
    }
}
