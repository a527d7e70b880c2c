//! The questions that the `approve` steps of a live run ask, and their answers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sortie_journal::event::Operator;
use sortie_journal::state::{Approval, QuestionKey, Questions};

#[derive(Default)]
pub(crate) struct Approvals {
    /// Each question's number. The key holds the unmasked text.
    numbers: HashMap<QuestionKey, u32>,
    by_step: HashMap<Arc<str>, Vec<u32>>,
    /// Every question that was asked, with its answer if it has one.
    answers: HashMap<u32, Option<Approval>>,
    /// Answers that came before their step asked anything. Each goes to the step's first question.
    in_advance: HashMap<Arc<str>, bool>,
    /// Why an answer to each of these steps was ignored.
    ignored: HashMap<Arc<str>, &'static str>,
    /// The step of each question that only others may answer.
    for_others: HashMap<u32, Arc<str>>,
    /// Everybody who has started or resumed the run.
    starters: Vec<Operator>,
    /// Who runs this session.
    pub operator: Operator,
    /// The questions whose answer is in the journal.
    recorded: HashSet<u32>,
    last_number: u32,
}

impl Approvals {
    pub(crate) fn restore(&mut self, questions: &Questions, operator: Operator) {
        self.last_number = questions.last_number;
        self.starters = questions.starters.iter().chain([&operator]).cloned().collect();
        self.operator = operator;
    }

    /// Returns the question's number, and whether the question is new.
    pub(crate) fn ask(&mut self, step: &Arc<str>, text: &str, by_others: bool) -> (u32, bool) {
        let next = self.last_number.saturating_add(1);
        let number = *self.numbers.entry((step.clone(), text.to_owned())).or_insert(next);
        let is_new = !self.answers.contains_key(&number);
        if is_new {
            self.last_number = number;
            self.by_step.entry(step.clone()).or_default().push(number);
            self.for_others.extend(by_others.then(|| (number, step.clone())));
            self.answers.insert(number, None);
            if let Some(approved) = self.in_advance.remove(step) {
                self.answer(number, approved, None);
            }
        }
        (number, is_new)
    }

    /// Only the first answer counts. An answer to a question that has not been asked is ignored. Without `by`, it is
    /// from this session's operator.
    pub(crate) fn answer(&mut self, number: u32, approved: bool, by: Option<&Operator>) {
        let by = by.unwrap_or(&self.operator);
        let is_starter = self.starters.iter().any(|starter| starter.is_same_person(by));
        if let Some(step) = self.for_others.get(&number).filter(|_| is_starter) {
            self.ignored
                .insert(step.clone(), "it must come from somebody who did not start the run");
        } else if let Some(answer) = self.answers.get_mut(&number) {
            answer.get_or_insert(Approval { approved, by: by.to_string() });
        }
    }

    /// Answers the step's only question. If the step has several, it answers the question being `shown`.
    pub(crate) fn answer_step(&mut self, step: &str, shown: Option<u32>, approved: bool) {
        let numbers = self.by_step.get(step).map_or(&[][..], Vec::as_slice);
        match (numbers, shown.filter(|shown| numbers.binary_search(shown).is_ok())) {
            (&[number], _) | (_, Some(number)) => self.answer(number, approved, None),
            ([], None) => _ = self.in_advance.entry(step.into()).or_insert(approved),
            (_, None) => {
                self.ignored.insert(
                    step.into(),
                    "the step has several questions, so give the question's number",
                );
            }
        }
    }

    pub(crate) fn answer_to(&self, number: u32) -> Option<Approval> {
        self.answers.get(&number).cloned().flatten()
    }

    /// Returns true once for each answer, which the caller then journals.
    pub(crate) fn mark_recorded(&mut self, number: u32) -> bool {
        self.recorded.insert(number)
    }

    /// Says once why an answer to the step was ignored.
    pub(crate) fn take_ignored(&mut self, step: &str) -> Option<&'static str> {
        self.ignored.remove(step)
    }
}
