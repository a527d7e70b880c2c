//! The questions of `approve` steps. Each different text of a step is one question, with its own number.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::event::EventKind;

/// A question that a run has asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// Names it within its run, resumes included.
    pub number: u32,
    /// The key of its `approve` step.
    pub step: Arc<str>,
    /// What it asks, with secrets masked.
    pub text: String,
    /// Its step has asked nothing else since the run last started, so the step is enough to name it.
    pub is_only: bool,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub approved: bool,
    pub by: String,
}

/// A step's key and a text.
pub type Wording = (Arc<str>, String);

/// The questions in a run's events.
#[derive(Default)]
pub struct Record {
    /// By number and step, since format 1 has one question for each step, and numbers none.
    open: BTreeMap<(u32, Arc<str>), String>,
    /// How many each step has asked since the run last started.
    asked: HashMap<Arc<str>, usize>,
    pub approved: HashMap<Wording, Approval>,
    pub last_number: u32,
}

impl Record {
    pub fn read(&mut self, event: &EventKind) {
        match event {
            EventKind::RunStarted(_) => (self.open, self.asked) = Default::default(),
            EventKind::ApprovalRequested { step, question, number } => {
                self.open.insert((*number, step.clone()), question.clone());
                *self.asked.entry(step.clone()).or_default() += 1;
                self.last_number = self.last_number.max(*number);
            }
            EventKind::ApprovalAnswered { step, approved, by, number } => {
                if let Some(text) = self.open.remove(&(*number, step.clone()))
                    && *approved
                {
                    let approval = Approval { approved: true, by: by.clone() };
                    self.approved.insert((step.clone(), text), approval);
                }
            }
            _ => {}
        }
    }

    /// Those that have no answer, oldest first.
    pub fn into_open(self) -> Vec<Question> {
        let question = |((number, step), text)| Question {
            number,
            is_only: self.asked.get(&step) == Some(&1),
            step,
            text,
        };
        self.open.into_iter().map(question).collect()
    }
}
