//! The handle to the journal, and the operations that are the same for every kind of store.

use std::collections::HashSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use sortie_system::environment::path_in;

use crate::backend::Backend;
use crate::error::JournalError;
use crate::event::{Event, RunStatus};
use crate::report::RunReport;
use crate::runs::{Request, Retention, RunQuery, RunSummary};
use crate::schedules::FiringRow;
use crate::sqlite::Sqlite;
use crate::state::{Part, Question, RunState};

/// The state folder: `given`, or else the one that the environment names.
pub fn state_dir(given: Option<&Path>) -> Result<PathBuf, JournalError> {
    given
        .map(Path::to_owned)
        .or_else(|| path_in("SORTIE_STATE_DIR"))
        .or_else(|| Some(path_in("XDG_STATE_HOME")?.join("sortie")))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state/sortie")))
        .ok_or(JournalError::NoHome)
}

/// An open journal. A process opens one, and its threads share clones of it.
#[derive(Clone, Debug)]
pub struct Store(Arc<dyn Backend>);

impl Deref for Store {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Store {
    /// Opens or creates the journal in the [state folder](state_dir).
    pub fn open(folder: Option<&Path>) -> Result<Self, JournalError> {
        Ok(Self(Arc::new(Sqlite::open(state_dir(folder)?)?)))
    }

    pub fn run(&self, id: &str) -> Result<Option<RunSummary>, JournalError> {
        Ok(self.runs(RunQuery::Id(id))?.pop())
    }

    /// The only run whose id starts with `prefix`.
    pub fn find(&self, prefix: &str) -> Result<RunSummary, JournalError> {
        let mut runs = self.runs(RunQuery::IdPrefix { prefix, limit: 5 })?;
        if runs.len() > 1 {
            let ids = runs.iter().rev().map(|run| run.id.as_str()).collect::<Vec<_>>().join(", ");
            return Err(JournalError::Ambiguous { prefix: prefix.to_owned(), ids });
        }
        runs.pop().ok_or_else(|| JournalError::NoSuchRun(prefix.to_owned()))
    }

    /// The run whose id starts with `prefix`, or the newest run if there is no prefix.
    pub fn find_or_last(&self, prefix: Option<&str>) -> Result<RunSummary, JournalError> {
        match prefix {
            Some(prefix) => self.find(prefix),
            None => self.runs(RunQuery::Latest { limit: 1 })?.pop().ok_or(JournalError::Empty),
        }
    }

    pub fn events(&self, run: &str) -> Result<Vec<Event>, JournalError> {
        let mut events = Vec::new();
        self.read_events(run, &mut |event| events.push(event))?;
        Ok(events)
    }

    pub fn recipe<T: DeserializeOwned>(&self, run: &str) -> Result<T, JournalError> {
        Ok(serde_json::from_value(self.recipe_json(run)?)?)
    }

    /// A run's results so far. `run` may be the start of an id.
    pub fn report(&self, run: &str) -> Result<RunReport, JournalError> {
        self.replay(run, Part::Report)
    }

    /// The same, without what its successful tasks printed.
    pub fn summary(&self, run: &str) -> Result<RunReport, JournalError> {
        self.replay(run, Part::Summary)
    }

    fn replay(&self, run: &str, part: Part) -> Result<RunReport, JournalError> {
        let run = self.find(run)?;
        let mut state = RunState::new(part);
        self.read_events(&run.id, &mut |event| _ = state.apply(&event))?;
        let report = state.into_report(run.status == RunStatus::Running);
        report.ok_or_else(|| JournalError::no_start(&run.id))
    }

    /// Asks a run to stop, and marks it so that no daemon resumes it.
    pub fn cancel(&self, run: &RunSummary, kill: bool) -> Result<(), JournalError> {
        if run.is_over() {
            return Err(JournalError::Over(run.id.clone()));
        }
        self.send(&run.id, &[Request::Cancel { kill }])
    }

    /// The questions that a live run waits for, oldest first. `run` may be the start of an id.
    pub fn open_questions(&self, run: &str) -> Result<Vec<Question>, JournalError> {
        let run = self.find(run)?;
        if run.status != RunStatus::Running {
            return Err(JournalError::Over(run.id));
        }
        let mut state = RunState::new(Part::Progress);
        self.read_events(&run.id, &mut |event| _ = state.apply(&event))?;
        Ok(state.questions().open())
    }

    /// Answers all of `questions` in the name of `by`, or none if one of them is not open.
    pub fn answer(
        &self,
        run: &str,
        questions: &[Question],
        approved: bool,
        by: &str,
    ) -> Result<(), JournalError> {
        let open = self.open_questions(run)?;
        let open: HashSet<_> = open.iter().map(|it| (it.number, &it.text)).collect();
        if let Some(closed) = questions.iter().find(|it| !open.contains(&(it.number, &it.text))) {
            let (run, step) = (run.to_owned(), closed.step.to_string());
            return Err(JournalError::NotAsked { run, step });
        }
        let answer =
            |it: &Question| Request::Answer { number: it.number, approved, by: by.to_owned() };
        self.send(run, &questions.iter().map(answer).collect::<Vec<_>>())
    }

    /// Deletes a few expired runs. A run that left spools stays, since removing those needs its hosts.
    pub(crate) fn prune_some(&self, retention: &Retention) -> Result<(), JournalError> {
        for run in self.expired(retention, 20)?.into_iter().filter(|run| !run.has_spools) {
            if let Ok(lease) = self.acquire(&run.id) {
                lease.delete()?;
            }
        }
        Ok(())
    }

    pub fn update_firing(&self, row: &FiringRow) -> Result<(), JournalError> {
        let lock = self.lock_plans(&[&row.plan])?;
        lock.update_firing(row)?;
        lock.commit()
    }
}
