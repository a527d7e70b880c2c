//! The questions that the `approve` steps of a live run ask, and their answers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sortie_journal::state::{Approval, QuestionKey, Questions};

#[derive(Default)]
pub(crate) struct Approvals {
    /// Each question's number. The key holds the unmasked text.
    numbers: HashMap<QuestionKey, u32>,
    by_step: HashMap<Arc<str>, Vec<u32>>,
    /// Every question that was asked, with its answer if it has one.
    answers: HashMap<u32, Option<Approval>>,
    /// Answers that came before their step asked anything. Each goes to the step's first question.
    in_advance: HashMap<Arc<str>, Approval>,
    /// The steps that got an answer which did not say which of their questions it was for.
    unclear: HashSet<Arc<str>>,
    /// The questions whose answer is in the journal.
    recorded: HashSet<u32>,
    last_number: u32,
}

impl Approvals {
    pub(crate) fn restore(&mut self, questions: &Questions) {
        self.last_number = questions.last_number;
    }

    /// Returns the question's number, and whether the question is new.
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

    /// Only the first answer counts. An answer to a question that has not been asked is ignored.
    pub(crate) fn answer(&mut self, number: u32, approval: Approval) {
        if let Some(answer) = self.answers.get_mut(&number) {
            answer.get_or_insert(approval);
        }
    }

    /// Answers the step's only question. If the step has several, it answers the question being `shown`.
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

    /// Returns true once for each answer, which the caller then journals.
    pub(crate) fn mark_recorded(&mut self, number: u32) -> bool {
        self.recorded.insert(number)
    }

    /// Returns true once after the step got an answer that was ignored.
    pub(crate) fn take_unclear(&mut self, step: &str) -> bool {
        self.unclear.remove(step)
    }
}
