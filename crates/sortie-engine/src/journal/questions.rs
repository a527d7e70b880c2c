//! Reads and answers the questions of a run that another process may have going.

use std::collections::HashSet;
use std::slice;

use super::writer::Request;
use super::{Journal, JournalError};
use crate::error::Error;
use crate::event::RunStatus;
use sortie_journal::questions::{Question, Record};

impl Journal {
    /// The questions that a live run waits for, oldest first.
    pub fn open_questions(&self, run: &str) -> Result<Vec<Question>, Error> {
        let run = self.find(run)?;
        if run.status != RunStatus::Running {
            return Err(JournalError::Over(run.id).into());
        }
        let mut record = Record::default();
        self.replay(&run.id, |event| record.read(&event.kind))?;
        Ok(record.into_open())
    }

    /// The same, as each one's step and text.
    pub fn questions(&self, run: &str) -> Result<Vec<(String, String)>, Error> {
        let open = self.open_questions(run)?.into_iter();
        Ok(open.map(|question| (question.step.to_string(), question.text)).collect())
    }

    /// Answers the only question of a step. It is an error if the step has asked several: use
    /// [`Journal::answer_questions`].
    pub fn answer(&self, run: &str, step: &str, approved: bool) -> Result<(), Error> {
        let (run, step) = (self.find(run)?.id, step.to_owned());
        match self.open_questions(&run)?.iter().find(|question| *question.step == step) {
            Some(question) if question.is_only => {
                self.send_answers(&run, slice::from_ref(question), approved)
            }
            Some(_) => Err(JournalError::SeveralQuestions { run, step }.into()),
            None => Err(JournalError::NotAsked { run, step }.into()),
        }
    }

    /// Answers some of [`Journal::open_questions`]: all of them, or none if one is not open.
    pub fn answer_questions(
        &self,
        run: &str,
        questions: &[Question],
        approved: bool,
    ) -> Result<(), Error> {
        let run = self.find(run)?.id;
        let open = self.open_questions(&run)?;
        let open: HashSet<_> = open.iter().map(|it| (it.number, &it.text)).collect();
        match questions.iter().find(|it| !open.contains(&(it.number, &it.text))) {
            Some(closed) => {
                Err(JournalError::NotAsked { run, step: closed.step.to_string() }.into())
            }
            None => self.send_answers(&run, questions, approved),
        }
    }

    fn send_answers(&self, run: &str, questions: &[Question], approved: bool) -> Result<(), Error> {
        let by = crate::identity::operator();
        let answer =
            |it: &Question| Request::Answer { number: it.number, approved, by: by.clone() };
        Ok(self.request(run, questions.iter().map(answer))?)
    }
}
