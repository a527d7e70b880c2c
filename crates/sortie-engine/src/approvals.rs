//! The questions of `approve` steps. Each different text of a step is one question, with its own number.

use std::collections::{BTreeMap, HashMap, HashSet};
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
pub(crate) struct Approval {
    pub approved: bool,
    pub by: String,
}

/// A step's key and a text.
type Wording = (Arc<str>, String);

/// The questions in a run's events.
#[derive(Default)]
pub(crate) struct Record {
    /// By number and step, since format 1 has one question for each step, and numbers none.
    open: BTreeMap<(u32, Arc<str>), String>,
    /// How many each step has asked since the run last started.
    asked: HashMap<Arc<str>, usize>,
    approved: HashMap<Wording, Approval>,
    last_number: u32,
}

impl Record {
    pub(crate) fn read(&mut self, event: &EventKind) {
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
    pub(crate) fn into_open(self) -> Vec<Question> {
        let question = |((number, step), text)| Question {
            number,
            is_only: self.asked.get(&step) == Some(&1),
            step,
            text,
        };
        self.open.into_iter().map(question).collect()
    }
}

/// The questions of a live run, and their answers.
#[derive(Default)]
pub(crate) struct Approvals {
    /// From before a resume. The texts are masked, so a question that holds a secret matches none.
    earlier: HashMap<Wording, Approval>,
    /// By the text before it is masked.
    numbers: HashMap<Wording, u32>,
    by_step: HashMap<Arc<str>, Vec<u32>>,
    /// Every question that was asked.
    answers: HashMap<u32, Option<Approval>>,
    /// For the first question of a step that has asked none.
    in_advance: HashMap<Arc<str>, Approval>,
    /// The steps that got an answer which did not say which of their questions it was for.
    unclear: HashSet<Arc<str>>,
    /// The questions whose answer is in the journal.
    recorded: HashSet<u32>,
    last_number: u32,
}

impl Approvals {
    pub(crate) fn restore(&mut self, record: Record) {
        (self.earlier, self.last_number) = (record.approved, record.last_number);
    }

    pub(crate) fn given_earlier(&self, step: &Arc<str>, text: &str) -> Option<Approval> {
        self.earlier.get(&(step.clone(), text.to_owned())).cloned()
    }

    /// The question's number, and whether it is new.
    pub(crate) fn ask(&mut self, step: &Arc<str>, text: &str) -> (u32, bool) {
        let next = self.last_number.saturating_add(1);
        let number = *self.numbers.entry((step.clone(), text.to_owned())).or_insert(next);
        let is_new = !self.answers.contains_key(&number);
        if is_new {
            self.last_number = number;
            self.by_step.entry(step.clone()).or_default().push(number);
            self.answers.insert(number, self.in_advance.remove(step));
        }
        (number, is_new)
    }

    /// Only the first answer counts, and none to a question that has not been asked.
    pub(crate) fn answer(&mut self, number: u32, approval: Approval) {
        if let Some(answer) = self.answers.get_mut(&number) {
            answer.get_or_insert(approval);
        }
    }

    /// Answers the step's only question, or else the one of its questions that is being `shown`.
    pub(crate) fn answer_step(&mut self, step: &str, shown: Option<u32>, approval: Approval) {
        let numbers = self.by_step.get(step).map_or(&[][..], Vec::as_slice);
        match (numbers, shown.filter(|shown| numbers.binary_search(shown).is_ok())) {
            (&[number], _) | (_, Some(number)) => self.answer(number, approval),
            ([], None) => _ = self.in_advance.entry(step.into()).or_insert(approval),
            (_, None) => _ = self.unclear.insert(step.into()),
        }
    }

    pub(crate) fn answer_to(&self, number: u32) -> Option<Approval> {
        self.answers.get(&number).cloned().flatten()
    }

    /// True once for each answer, which the caller then journals.
    pub(crate) fn mark_recorded(&mut self, number: u32) -> bool {
        self.recorded.insert(number)
    }

    /// True once after the step got an answer that was ignored.
    pub(crate) fn take_unclear(&mut self, step: &str) -> bool {
        self.unclear.remove(step)
    }
}
