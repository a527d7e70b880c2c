//! The handle to the journal.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::audit::{self, Action, Audit, AuditEntry};
use crate::credentials::Credentials;
use crate::database::{Database, values};
use crate::error::JournalError;
use crate::event::{Event, Operator, RunInfo, RunStatus};
use crate::location::Location;
use crate::postgres::Postgres;
use crate::report::RunReport;
use crate::runs::{
    self, ExpiredRun, Position, Request, Retention, RunLease, RunQuery, RunSummary, Tail,
    UnfinishedRun, events, tails,
};
use crate::schedules::Schedules;
use crate::sqlite::{DATABASE, Sqlite};
use crate::state::{Part, Question, RunState};

/// After an outage, live runs have this long to renew their leases before any is taken for dead.
pub const RECOVERY_TIME: Duration = Duration::from_secs(3);

/// An open journal. A process opens one, and its threads share clones of it. Every method blocks.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) database: Arc<dyn Database>,
    location: Location,
    /// The person that a server acts for.
    on_behalf_of: Option<Operator>,
}

impl Store {
    /// Opens the journal, and creates or migrates it if necessary.
    pub fn open(location: &Location) -> Result<Self, JournalError> {
        let database: Arc<dyn Database> = match location {
            Location::Folder(folder) => Arc::new(Sqlite::open(folder)?),
            Location::Postgres(settings) => Arc::new(Postgres::open(settings)?),
        };
        Ok(Self { database, location: location.clone(), on_behalf_of: None })
    }

    /// The same, but it creates nothing.
    pub fn open_existing(location: &Location) -> Result<Self, JournalError> {
        match location {
            Location::Folder(folder) if folder.join(DATABASE).exists() => {}
            Location::Folder(_) => return Err(JournalError::NoJournal(location.to_string())),
            Location::Postgres(settings) => Postgres::exists(settings)?,
        }
        Self::open(location)
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Who this process is, or acts for.
    pub fn operator(&self) -> Operator {
        self.on_behalf_of.clone().unwrap_or_else(|| Operator {
            user: sortie_system::identity::operator(),
            role: self.database.role().map(str::to_owned),
        })
    }

    /// A handle that records its runs and requests in another's name.
    pub fn on_behalf_of(&self, operator: Operator) -> Self {
        Self { on_behalf_of: Some(operator), ..self.clone() }
    }

    pub fn audit(&self) -> Audit<'_> {
        Audit(&*self.database)
    }

    pub fn credentials(&self) -> Credentials<'_> {
        Credentials { database: &*self.database, user: self.operator().to_string() }
    }

    /// Fails if the journal can't be used, as when a newer release has migrated it.
    pub fn check(&self) -> Result<(), JournalError> {
        self.database.check()
    }

    pub fn schedules(&self) -> Schedules<'_> {
        Schedules(&*self.database)
    }

    /// Takes the lease on a run, which need not exist yet. The error is `Alive` if the lease is held.
    pub fn acquire(&self, run: &str) -> Result<RunLease, JournalError> {
        RunLease::take(&self.database, run)
    }

    /// Lists runs. A run that never finished, and whose lease nobody holds, is `Interrupted`.
    pub fn runs(&self, query: RunQuery) -> Result<Vec<RunSummary>, JournalError> {
        runs::list(&*self.database.read()?, query)
    }

    /// The runs of a plan that may be at work on their hosts, oldest first: each is live, lost its
    /// controller, or lost touch with a command. Dry runs, idle runs and damaged runs are left out.
    pub fn unfinished(&self, plan_names: &[String]) -> Result<Vec<UnfinishedRun>, JournalError> {
        runs::unfinished(&*self.database.read()?, plan_names)
    }

    /// The runs that `retention` does not keep, oldest first. Runs that left spools come last.
    pub fn expired(
        &self,
        retention: &Retention,
        limit: usize,
    ) -> Result<Vec<ExpiredRun>, JournalError> {
        let project =
            self.location.is_shared().then(|| retention.project.as_deref().unwrap_or_default());
        runs::expired(&*self.database.read()?, retention, project, limit)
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

    /// Calls `observer` with each of a run's events so far that comes after `position`, and moves that on.
    pub fn read_events(
        &self,
        run: &str,
        position: &mut Position,
        observer: &mut dyn FnMut(Event),
    ) -> Result<(), JournalError> {
        events::read(&*self.database.read()?, run, position, observer)
    }

    /// Some of the events that come after a position. As they are stored, they take about `bytes` or less.
    pub fn event_page(
        &self,
        run: &str,
        after: Position,
        bytes: usize,
    ) -> Result<Vec<(Position, Event)>, JournalError> {
        events::page(&*self.database.read()?, run, after, bytes)
    }

    /// A report that is right only about the tasks that ran for a host or on it.
    pub fn host_report(&self, run: &RunSummary, host: &str) -> Result<RunReport, JournalError> {
        let mut state = RunState::new(Part::Report);
        events::of_host(&*self.database.read()?, &run.id, host, &mut |it| _ = state.apply(&it))?;
        let report = state.into_report(run.status == RunStatus::Running);
        report.ok_or_else(|| JournalError::no_start(&run.id))
    }

    /// What some of a live run's tasks have printed lately, if the run follows their output.
    pub fn tails(&self, run: &str) -> Result<Vec<Tail>, JournalError> {
        tails::read(&*self.database.read()?, run)
    }

    /// Leaves a run for a person to resume, and not for a server.
    pub fn release(&self, run: &str) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        db.execute("UPDATE sortie.runs SET server = '' WHERE id = $1", values![run])?;
        db.commit(None)
    }

    /// Calls `observer` with each of a run's events so far, in order.
    pub fn replay(&self, run: &str, observer: &mut dyn FnMut(Event)) -> Result<(), JournalError> {
        self.read_events(run, &mut Position::default(), observer)
    }

    pub fn events(&self, run: &str) -> Result<Vec<Event>, JournalError> {
        let mut events = Vec::new();
        self.replay(run, &mut |event| events.push(event))?;
        Ok(events)
    }

    /// The recipe of a run's latest session.
    pub fn recipe<T: DeserializeOwned>(&self, run: &str) -> Result<T, JournalError> {
        Ok(serde_json::from_value(runs::recipe(&*self.database.read()?, run)?)?)
    }

    /// How a run's latest session started.
    pub fn latest_start(&self, run: &str) -> Result<Arc<RunInfo>, JournalError> {
        runs::latest_start(&*self.database.read()?, run)
    }

    /// A run's results so far. `run` may be the start of an id.
    pub fn report(&self, run: &str) -> Result<RunReport, JournalError> {
        self.fold_report(run, Part::Report)
    }

    /// The same, without what its successful tasks printed.
    pub fn summary(&self, run: &str) -> Result<RunReport, JournalError> {
        self.fold_report(run, Part::Summary)
    }

    fn fold_report(&self, run: &str, part: Part) -> Result<RunReport, JournalError> {
        let run = self.find(run)?;
        let report = self.fold(&run.id, part)?.into_report(run.status == RunStatus::Running);
        report.ok_or_else(|| JournalError::no_start(&run.id))
    }

    fn fold(&self, run: &str, part: Part) -> Result<RunState, JournalError> {
        let mut state = RunState::new(part);
        self.replay(run, &mut |event| _ = state.apply(&event))?;
        Ok(state)
    }

    /// Queues requests for the holder of a run's lease. A `Cancel` also marks the run as cancelled.
    pub fn send(&self, run: &str, requests: &[Request]) -> Result<(), JournalError> {
        self.send_and_audit(run, requests, &[])
    }

    fn send_and_audit(
        &self,
        run: &str,
        requests: &[Request],
        entries: &[AuditEntry],
    ) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        requests.iter().try_for_each(|request| runs::add_request(&*db, run, request))?;
        entries.iter().try_for_each(|entry| audit::add(&*db, entry))?;
        db.commit(None)
    }

    fn audit_entry(&self, run: &RunSummary, action: Action) -> AuditEntry {
        let project = run.project.as_ref().map(|project| project.name.clone());
        AuditEntry {
            run: Some(run.id.clone()),
            project,
            ..AuditEntry::new(self.operator(), action)
        }
    }

    /// Asks a run to stop, and marks it so that no daemon resumes it.
    pub fn cancel(&self, run: &RunSummary, kill: bool) -> Result<(), JournalError> {
        if run.is_over() {
            return Err(JournalError::Over(run.id.clone()));
        }
        let entry = self.audit_entry(run, if kill { Action::Kill } else { Action::Cancel });
        let request = Request::Cancel { kill, by: Some(entry.user.clone()) };
        self.send_and_audit(&run.id, &[request], &[entry])
    }

    /// The questions that a live run waits for, oldest first. `run` may be the start of an id.
    pub fn open_questions(&self, run: &str) -> Result<Vec<Question>, JournalError> {
        Ok(self.fold_live(&self.find(run)?)?.questions().open())
    }

    fn fold_live(&self, run: &RunSummary) -> Result<RunState, JournalError> {
        if run.status != RunStatus::Running {
            return Err(JournalError::Over(run.id.clone()));
        }
        self.fold(&run.id, Part::Progress)
    }

    /// Answers all of `questions`, or none if one of them is not open, or not for this process to answer.
    pub fn answer(
        &self,
        run: &str,
        questions: &[Question],
        approved: bool,
    ) -> Result<(), JournalError> {
        let summary = self.find(run)?;
        let (state, operator) = (self.fold_live(&summary)?, self.operator());
        let open = state.questions().open();
        let open: HashSet<_> = open.iter().map(|it| (it.number, &it.text)).collect();
        if let Some(closed) = questions.iter().find(|it| !open.contains(&(it.number, &it.text))) {
            let (run, step) = (run.to_owned(), closed.step.to_string());
            return Err(JournalError::NotAsked { run, step });
        }
        let starter = state.questions().starters.iter().find(|it| it.is_same_person(&operator));
        if let Some((question, starter)) = questions.iter().find(|it| it.by_others).zip(starter) {
            let (run, step, starter) =
                (run.to_owned(), question.step.to_string(), starter.to_string());
            return Err(JournalError::OwnRun { run, step, starter });
        }
        let Operator { user, role } = operator;
        let answer = |it: &Question| Request::Answer {
            number: it.number,
            approved,
            by: user.clone(),
            role: role.clone(),
        };
        let entry =
            self.audit_entry(&summary, if approved { Action::Approve } else { Action::Deny });
        // The log is paged by time, so no two entries may share one.
        let entry = |it: &Question, index| AuditEntry {
            at: entry.at + jiff::SignedDuration::from_micros(index),
            detail: Some(it.text.clone()),
            ..entry.clone()
        };
        let (requests, entries): (Vec<_>, Vec<_>) =
            questions.iter().zip(0..).map(|(it, index)| (answer(it), entry(it, index))).unzip();
        self.send_and_audit(run, &requests, &entries)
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
}
