//! Answers `approve` steps from the terminal, one question at a time, while the run goes on.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use sortie_engine::{Controls, Event, EventKind, StopReason};
use sortie_text::{fit, one_line};

use crate::console::{Console, lock};

/// A user may keep typing for this long after a question has left the screen.
const REACTION_TIME: Duration = Duration::from_secs(1);

/// The numbers of the questions that still need an answer.
type Open = Arc<Mutex<HashSet<u32>>>;

pub struct Approvals {
    console: Console,
    open: Open,
    queue: mpsc::Sender<(u32, String)>,
}

struct Prompt {
    controls: Controls,
    console: Console,
    open: Open,
}

impl Approvals {
    pub fn new(controls: Controls, console: Console) -> Approvals {
        let (open, (queue, questions)) = (Open::default(), mpsc::channel::<(u32, String)>());
        let prompt = Prompt { controls, console: console.clone(), open: open.clone() };
        std::thread::spawn(move || prompt.serve(&questions));
        Approvals { console, open, queue }
    }

    /// `report` shows the event, and is called before the prompt appears.
    pub fn observe(&self, event: &Event, report: impl FnOnce()) {
        match &event.kind {
            EventKind::ApprovalRequested { number, question, by_others: false, .. }
                if self.console.can_ask() =>
            {
                report();
                lock(&self.open).insert(*number);
                _ = self.queue.send((*number, question.clone()));
                return;
            }
            EventKind::ApprovalAnswered { number, .. } => {
                lock(&self.open).remove(number);
            }
            EventKind::RunStopping { reason: StopReason::Killed, .. }
            | EventKind::RunFinished { .. } => lock(&self.open).clear(),
            _ => {}
        }
        report();
    }
}

impl Prompt {
    fn serve(&self, questions: &mpsc::Receiver<(u32, String)>) {
        for (number, question) in questions.iter().filter(|(number, _)| self.is_open(*number)) {
            self.console.discard_typing();
            match self.ask(number, &question) {
                Some(approved) => self.controls.answer_question(number, approved),
                None => std::thread::sleep(REACTION_TIME),
            }
        }
    }

    fn is_open(&self, number: u32) -> bool {
        lock(&self.open).contains(&number)
    }

    fn ask(&self, number: u32, question: &str) -> Option<bool> {
        let line = fit(&one_line(question), self.console.size().0.saturating_sub(24));
        let mut prompt = format!("({number}) {line} [y/n] ");
        // Two questions may differ only in what does not fit on the line.
        if line != question.trim() {
            prompt = format!("{}\n{prompt}", question.trim_end());
        }
        // A bare Enter decides nothing: either answer has consequences.
        loop {
            match self.console.ask(&prompt, &|| self.is_open(number))?.to_lowercase().as_str() {
                "y" | "yes" => return Some(true),
                "n" | "no" => return Some(false),
                _ => {}
            }
        }
    }
}
