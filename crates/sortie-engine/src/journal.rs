//! The public API for past and present runs.

use std::path::Path;
use std::slice;

use sortie_journal::event::Event;
use sortie_journal::report::RunReport;
use sortie_journal::state::Question;
use sortie_journal::{JournalError, RunQuery, RunSummary, Store};
use sortie_project::{Options, journal};

use crate::error::Error;

/// Past and present runs. A run is named by its id, or by the start of its id.
#[derive(Debug)]
pub struct Journal(Store);

impl Journal {
    /// Opens or creates the journal in `state_dir`; by default the one that a job with default options uses.
    pub fn open(state_dir: Option<&Path>) -> Result<Self, Error> {
        let mut options = Options::default();
        options.state_dir = state_dir.map(Path::to_owned);
        Self::of(&options)
    }

    /// Opens or creates the journal that a job with these options uses.
    pub fn of(options: &Options) -> Result<Self, Error> {
        Ok(Self(journal::open(options, None)?))
    }

    /// The latest runs, newest first.
    pub fn runs(&self, limit: usize) -> Result<Vec<RunSummary>, Error> {
        Ok(self.0.runs(RunQuery::Latest { limit })?)
    }

    /// The run whose id starts with `prefix`.
    pub fn find(&self, prefix: &str) -> Result<RunSummary, Error> {
        Ok(self.0.find(prefix)?)
    }

    /// Calls `observer` with each of a run's events so far, in order.
    pub fn replay(&self, run: &str, mut observer: impl FnMut(Event)) -> Result<(), Error> {
        Ok(self.0.replay(&self.find(run)?.id, &mut observer)?)
    }

    /// A run's results so far.
    pub fn report(&self, run: &str) -> Result<RunReport, Error> {
        Ok(self.0.report(run)?)
    }

    /// Stops a run as Ctrl-C would: a second call, or `kill`, kills its running steps. A run whose
    /// controller died is only marked, so that no daemon resumes it.
    pub fn cancel(&self, run: &str, kill: bool) -> Result<(), Error> {
        Ok(self.0.cancel(&self.find(run)?, kill)?)
    }

    /// The questions that a live run waits for, oldest first.
    pub fn open_questions(&self, run: &str) -> Result<Vec<Question>, Error> {
        Ok(self.0.open_questions(run)?)
    }

    /// The step and the text of each of [`Journal::open_questions`].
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
                self.answer_questions(&run, slice::from_ref(question), approved)
            }
            Some(_) => Err(JournalError::SeveralQuestions { run, step }.into()),
            None => Err(JournalError::NotAsked { run, step }.into()),
        }
    }

    /// Answers some of [`Journal::open_questions`]. If one of them is not open, it answers none.
    pub fn answer_questions(
        &self,
        run: &str,
        questions: &[Question],
        approved: bool,
    ) -> Result<(), Error> {
        Ok(self.0.answer(&self.find(run)?.id, questions, approved)?)
    }
}
