//! Answers `approve` steps from the terminal, while the run goes on.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sortie_engine::{Controls, Event, EventKind, StopReason};

use crate::console::text::{fit, one_line};
use crate::console::{Console, lock};

#[derive(Clone)]
pub struct Approvals {
    controls: Controls,
    console: Console,
    /// The steps that still want an answer.
    open: Arc<Mutex<HashSet<Arc<str>>>>,
}

impl Approvals {
    pub fn new(controls: Controls, console: Console) -> Approvals {
        Approvals { controls, console, open: Arc::default() }
    }

    /// `report` shows the event, which must come after old typing is dropped and before the prompt.
    pub fn observe(&self, event: &Event, report: impl FnOnce()) {
        match &event.kind {
            EventKind::ApprovalRequested { step, question, .. } if self.console.can_ask() => {
                self.console.discard_typing();
                report();
                lock(&self.open).insert(step.clone());
                let (approvals, step, question) = (self.clone(), step.clone(), question.clone());
                std::thread::spawn(move || approvals.ask(&step, &question));
                return;
            }
            EventKind::ApprovalAnswered { step, .. } => {
                lock(&self.open).remove(step);
            }
            EventKind::RunStopping { reason: StopReason::Killed, .. }
            | EventKind::RunFinished { .. } => lock(&self.open).clear(),
            _ => {}
        }
        report();
    }

    fn ask(&self, step: &str, question: &str) {
        let room = self.console.size().0.saturating_sub(16);
        let prompt = format!("{} [y/n] ", fit(&one_line(question), room));
        // A bare Enter decides nothing: either answer has consequences.
        while let Some(answer) = self.console.ask(&prompt, &|| lock(&self.open).contains(step)) {
            match answer.to_lowercase().as_str() {
                "y" | "yes" => return self.controls.answer(step, true),
                "n" | "no" => return self.controls.answer(step, false),
                _ => {}
            }
        }
    }
}
