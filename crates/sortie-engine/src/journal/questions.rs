//! Reads and answers the questions of a run that another process may have going.

use super::writer::Request;
use super::{Journal, JournalError};
use crate::approvals::{Question, Record};
use crate::error::Error;
use crate::event::RunStatus;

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
    /// [`Journal::answer_question`].
    pub fn answer(&self, run: &str, step: &str, approved: bool) -> Result<(), Error> {
        let (run, step) = (self.find(run)?.id, step.to_owned());
        match self.open_questions(&run)?.iter().find(|question| *question.step == step) {
            Some(question) if question.is_only => self.send_answer(&run, question, approved),
            Some(_) => Err(JournalError::SeveralQuestions { run, step }.into()),
            None => Err(JournalError::NotAsked { run, step }.into()),
        }
    }

    /// Answers one of [`Journal::open_questions`], if it is still open.
    pub fn answer_question(
        &self,
        run: &str,
        question: &Question,
        approved: bool,
    ) -> Result<(), Error> {
        let run = self.find(run)?.id;
        let is_it =
            |open: &Question| (open.number, &open.text) == (question.number, &question.text);
        if !self.open_questions(&run)?.iter().any(is_it) {
            return Err(JournalError::NotAsked { run, step: question.step.to_string() }.into());
        }
        self.send_answer(&run, question, approved)
    }

    fn send_answer(&self, run: &str, question: &Question, approved: bool) -> Result<(), Error> {
        let (number, by) = (question.number, crate::identity::operator());
        Ok(self.request(run, &Request::Answer { number, approved, by })?)
    }
}
