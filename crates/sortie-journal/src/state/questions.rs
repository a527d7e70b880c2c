//! The questions of `approve` steps. Each different text of a step is one question, with its own number.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::event::{KeyChanges, Operator};

/// A question that a run has asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// The number that names the question within its run, resumes included.
    pub number: u32,
    /// The key of its `approve` step.
    pub step: Arc<str>,
    /// What it asks, with secrets masked.
    pub text: String,
    /// Its step has asked nothing else since the run last started, so the step is enough to name it.
    pub is_only: bool,
    /// Nobody who has started or resumed the run may answer it.
    pub by_others: bool,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub approved: bool,
    pub by: String,
}

/// A step's key and a question's text.
pub type QuestionKey = (Arc<str>, String);

#[derive(Default)]
pub struct Questions {
    /// The step is part of the key because format 1 has one question for each step, and no numbers.
    open: BTreeMap<(u32, Arc<str>), (String, bool)>,
    /// How many questions each step has asked in this session.
    asked: HashMap<Arc<str>, usize>,
    /// The approvals of all sessions. A denial is not kept, so a resume asks again.
    pub approved: HashMap<QuestionKey, Approval>,
    pub last_number: u32,
    /// Everybody who has started or resumed the run.
    pub starters: Vec<Operator>,
}

impl Questions {
    /// The questions that have no answer, oldest first.
    pub fn open(&self) -> Vec<Question> {
        let questions = self.open.iter().map(|((number, step), (text, by_others))| Question {
            number: *number,
            step: step.clone(),
            text: text.clone(),
            is_only: self.asked.get(step) == Some(&1),
            by_others: *by_others,
        });
        questions.collect()
    }

    pub(super) fn rename(&mut self, keys: &KeyChanges) {
        let renamed = |((step, text), approval)| ((keys.of_step(&step), text), approval);
        self.approved = self.approved.drain().map(renamed).collect();
    }

    pub(super) fn start_session(&mut self, starter: Operator) {
        self.starters.push(starter);
        (self.open, self.asked) = Default::default();
    }

    pub(super) fn ask(&mut self, number: u32, step: &Arc<str>, text: &str, by_others: bool) {
        self.open.insert((number, step.clone()), (text.to_owned(), by_others));
        *self.asked.entry(step.clone()).or_default() += 1;
        self.last_number = self.last_number.max(number);
    }

    pub(super) fn answer(&mut self, number: u32, step: &Arc<str>, answer: Approval) {
        if let Some((text, _)) = self.open.remove(&(number, step.clone()))
            && answer.approved
        {
            self.approved.insert((step.clone(), text), answer);
        }
    }
}
