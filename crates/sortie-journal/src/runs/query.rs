//! Lists runs, and reads what they have stored.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::{ExpiredRun, Retention, RunSummary, UnfinishedRun, terms};
use crate::database::{Connection, Value, values};
use crate::encoding::decode_event;
use crate::error::JournalError;
use crate::event::{EventKind, HostStatus, RunInfo, RunStatus};

/// Which runs to list. The newest comes first.
#[derive(Clone, Copy, Debug)]
pub enum RunQuery<'a> {
    Id(&'a str),
    /// The runs whose ids start with `prefix`. An empty prefix matches none.
    IdPrefix {
        prefix: &'a str,
        limit: usize,
    },
    Latest {
        limit: usize,
    },
    Matching {
        filter: &'a RunFilter,
        limit: usize,
    },
    /// The plans and commands that were started by hand in `folder` and have not succeeded.
    /// Dry runs are left out.
    Resumable {
        folder: &'a Path,
    },
    /// The runs of the same plan that were started or resumed after `run` last was. Dry runs are left out.
    Later {
        run: &'a str,
    },
    /// The real runs that such a server began, that nobody has cancelled, and that are running or interrupted.
    OfServer {
        server: &'a str,
        active_since: Timestamp,
    },
}

/// A run must match each part that is set.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub host: Option<String>,
    /// The role, account or `account@machine` of anybody who started or resumed it.
    pub user: Option<String>,
    /// The [names](super::Session::plan_names) of its plan.
    pub plan: Vec<String>,
    pub status: Option<RunStatus>,
    pub drift: bool,
    /// It changed `host`, or without one any host.
    pub changed: bool,
    /// It was started or resumed, or ended, at this time or later.
    pub since: Option<Timestamp>,
    /// It was first started before this time.
    pub until: Option<Timestamp>,
    /// It was first started before the run with this id.
    pub before: Option<String>,
    /// It belongs to one of these projects. An empty name stands for no project.
    pub projects: Option<Vec<String>>,
}

impl RunFilter {
    /// The words that [`Self::with_status`] takes.
    pub const STATUSES: [&str; 5] = ["ok", "drift", "failed", "interrupted", "running"];

    /// Returns None for an unknown word.
    pub fn with_status(self, word: &str) -> Option<Self> {
        let status = match word {
            "ok" | "drift" => RunStatus::Ok,
            "failed" => RunStatus::Failed,
            "interrupted" => RunStatus::Interrupted,
            "running" => RunStatus::Running,
            _ => return None,
        };
        Some(Self { status: Some(status), drift: word == "drift", ..self })
    }
}

/// A query on `runs`, as it is put together.
#[derive(Default)]
struct Select {
    /// The terms of which a run must have one. Their index gives the order.
    leading: Vec<String>,
    conditions: Vec<String>,
    values: Vec<Value>,
}

impl Select {
    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    /// Each `?` in the condition stands for the value.
    fn and(mut self, condition: &str, value: impl Into<Value>) -> Self {
        let place = self.bind(value);
        self.conditions.push(condition.replace('?', &place));
        self
    }

    fn with_any(self, terms: Vec<String>) -> Self {
        let has_term = "EXISTS (SELECT 1 FROM sortie.run_terms WHERE run = runs.key
            AND term IN (SELECT value FROM unnest(?) AS value))";
        self.and(has_term, terms)
    }

    fn of_filter(db: &dyn Connection, filter: &RunFilter) -> Result<Self, JournalError> {
        let RunFilter { host, user, plan, status, drift, changed, since, until, before, projects } =
            filter;
        let host = host.as_ref().map(|name| terms::host(name, *changed));
        let groups = [
            host.or(changed.then(|| terms::CHANGED.to_owned())).into_iter().collect(),
            plan.iter().map(|name| terms::plan(name)).collect(),
            drift.then(|| terms::DRIFT.to_owned()).into_iter().collect(),
            user.iter().map(|name| terms::user(name)).collect(),
        ];
        let mut groups = groups.into_iter().filter(|group: &Vec<_>| !group.is_empty());
        // Few runs are running, so their own index is the quickest.
        let leading = if *status == Some(RunStatus::Running) { None } else { groups.next() };
        let mut select = groups
            .fold(Self { leading: leading.unwrap_or_default(), ..Self::default() }, Self::with_any);
        if let Some(until) = until {
            select = select.and("started_at < ?", until.as_second());
        }
        if let Some(run) = before {
            select = select
                .and("runs.sort_key < (SELECT sort_key FROM sortie.runs WHERE id = ?)", &**run);
        }
        if let Some(names) = projects {
            select = select.and("project IN (SELECT value FROM unnest(?) AS value)", names.clone());
        }
        if let Some(since) = since {
            // A live run is in progress however long ago its last event was.
            let running = "SELECT id FROM sortie.runs WHERE status = 'running'";
            let live = if *since <= Timestamp::now() {
                db.held(db.texts(running, values![])?)?
            } else {
                Vec::new()
            };
            let live = select.bind(live);
            let condition = format!(
                "key IN (SELECT key FROM sortie.runs WHERE active_at >= ?
                 UNION ALL SELECT key FROM sortie.runs WHERE id IN (SELECT value FROM unnest({live}) AS value))"
            );
            select = select.and(&condition, since.as_second());
        }
        Ok(match status {
            Some(RunStatus::Interrupted) => select.and("status IN (?, 'running')", "interrupted"),
            Some(status) => select.and("status = ?", status.as_str()),
            None => select,
        })
    }

    /// Lists runs as they are stored, where one whose controller died is still `Running`.
    fn fetch(mut self, db: &dyn Connection, limit: usize) -> Result<Vec<RunSummary>, JournalError> {
        let leading = std::mem::take(&mut self.leading);
        // A run is listed once for each leading term that it has.
        let most = self.bind(limit.saturating_mul(leading.len().max(1)));
        let places: Vec<_> = leading.into_iter().map(|term| self.bind(term)).collect();
        let (tables, order) = if places.is_empty() {
            ("sortie.runs", "sort_key DESC, key DESC")
        } else {
            self.conditions
                .push(format!("found.run = runs.key AND found.term IN ({})", places.join(", ")));
            (
                "sortie.run_terms AS found CROSS JOIN sortie.runs",
                "found.sort_key DESC, found.run DESC",
            )
        };
        let conditions =
            self.conditions.iter().fold("TRUE".to_owned(), |all, it| format!("{all} AND {it}"));
        let sql = format!(
            "SELECT summary, cancelled FROM {tables} WHERE {conditions} ORDER BY {order} LIMIT {most}"
        );
        let mut runs = Vec::new();
        db.for_each(&sql, self.values, &mut |row| {
            runs.push(RunSummary { cancelled: row.flag(1)?, ..row.json(0)? });
            Ok(())
        })?;
        runs.dedup_by(|a, b| a.id == b.id);
        runs.truncate(limit);
        Ok(runs)
    }
}

/// A run that never finished, and whose lease nobody holds, is `Interrupted`.
pub(crate) fn list(db: &dyn Connection, query: RunQuery) -> Result<Vec<RunSummary>, JournalError> {
    let all = Select::default();
    let (select, limit) = match query {
        RunQuery::Id(id) => (all.and("id = ?", id), 1),
        RunQuery::IdPrefix { prefix: "", .. } => return Ok(Vec::new()),
        RunQuery::IdPrefix { prefix, limit } => {
            (all.and("id >= ? AND id < ? || '~'", prefix), limit)
        }
        RunQuery::Latest { limit } => (all, limit),
        RunQuery::Matching { filter, limit } => {
            // Only the leases tell these two apart.
            let is_open =
                matches!(filter.status, Some(RunStatus::Running | RunStatus::Interrupted));
            let mut runs = Select::of_filter(db, filter)?
                .fetch(db, if is_open { usize::MAX } else { limit })?;
            mark_interrupted(db, &mut runs)?;
            runs.retain(|run| filter.status.is_none_or(|status| status == run.status));
            runs.truncate(limit);
            return Ok(runs);
        }
        RunQuery::Resumable { folder } => (
            Select { leading: vec![terms::resumable_in(folder)], ..all }.and("status != ?", "ok"),
            usize::MAX,
        ),
        RunQuery::OfServer { server, active_since } => {
            let condition = "server = ? AND status IN ('running', 'interrupted') AND cancelled = 0 AND dry_run = 0";
            (all.and(condition, server).and("active_at >= ?", active_since.as_second()), usize::MAX)
        }
        RunQuery::Later { run } => {
            let condition = format!(
                "dry_run = 0 AND key IN (SELECT key FROM sortie.runs WHERE session_at > (SELECT session_at FROM sortie.runs WHERE id = ?))
                 AND EXISTS (SELECT 1 FROM sortie.run_terms WHERE run = runs.key AND term IN
                   (SELECT term FROM sortie.run_terms WHERE run = (SELECT key FROM sortie.runs WHERE id = ?) AND {}))",
                terms::IS_PLAN
            );
            (all.and(&condition, run), usize::MAX)
        }
    };
    let mut runs = select.fetch(db, limit)?;
    mark_interrupted(db, &mut runs)?;
    Ok(runs)
}

fn mark_interrupted(db: &dyn Connection, runs: &mut [RunSummary]) -> Result<(), JournalError> {
    let mut running: Vec<_> =
        runs.iter_mut().filter(|run| run.status == RunStatus::Running).collect();
    let live: HashSet<_> =
        db.held(running.iter().map(|run| run.id.clone()).collect())?.into_iter().collect();
    running.retain(|run| !live.contains(&run.id));
    if running.is_empty() {
        return Ok(());
    }
    // A run may have finished between reading its row and testing its lease.
    let ids: Vec<_> = running.iter().map(|run| run.id.clone()).collect();
    let ended = Select::default()
        .and("id IN (SELECT value FROM unnest(?) AS value) AND status != 'running'", ids);
    let ended = ended.fetch(db, usize::MAX)?;
    for run in running {
        match ended.iter().find(|it| it.id == run.id) {
            Some(ended) => *run = ended.clone(),
            None => run.status = RunStatus::Interrupted,
        }
    }
    Ok(())
}

pub(crate) fn recipe(db: &dyn Connection, run: &str) -> Result<serde_json::Value, JournalError> {
    let row = db.row("SELECT recipe FROM sortie.runs WHERE id = $1", values![run])?;
    row.ok_or_else(|| JournalError::NoSuchRun(run.to_owned()))?.json(0)
}

pub(crate) fn latest_start(db: &dyn Connection, run: &str) -> Result<Arc<RunInfo>, JournalError> {
    let sql = "SELECT event FROM sortie.runs JOIN sortie.events ON run = runs.key AND events.key = start_event WHERE id = $1";
    match db
        .texts(sql, values![run])?
        .first()
        .map(|json| decode_event(json))
        .transpose()?
        .map(|it| it.kind)
    {
        Some(EventKind::RunStarted(info)) => Ok(info),
        _ => Err(JournalError::no_start(run)),
    }
}

pub(crate) fn unfinished(
    db: &dyn Connection,
    plan_names: &[String],
) -> Result<Vec<UnfinishedRun>, JournalError> {
    let sql = "SELECT id FROM sortie.runs WHERE has_spools = 1 AND is_idle = 0 AND dry_run = 0
        AND EXISTS (SELECT 1 FROM sortie.run_terms WHERE run = runs.key AND term IN (SELECT value FROM unnest($1) AS value))
        ORDER BY key";
    let names: Vec<_> = plan_names.iter().map(|name| terms::plan(name)).collect();
    let mut runs = Vec::new();
    for id in db.texts(sql, values![names])? {
        match if_unfinished(db, &id) {
            // One damaged or newly pruned run must not keep its plan from running.
            Err(JournalError::Damaged(_) | JournalError::NoSuchRun(_)) => {}
            found => runs.extend(found?),
        }
    }
    Ok(runs)
}

fn if_unfinished(db: &dyn Connection, run: &str) -> Result<Option<UnfinishedRun>, JournalError> {
    let Some(summary) = list(db, RunQuery::Id(run))?.pop() else { return Ok(None) };
    let has_ended = summary.status != RunStatus::Running && summary.finished_at.is_some();
    if has_ended && !summary.hosts.contains_key(&HostStatus::Unknown) {
        return Ok(None);
    }
    Ok(Some(UnfinishedRun { summary, recipe: recipe(db, run)?, info: latest_start(db, run)? }))
}

/// With `project`, only that project's runs count.
pub(crate) fn expired(
    db: &dyn Connection,
    retention: &Retention,
    project: Option<&str>,
    limit: usize,
) -> Result<Vec<ExpiredRun>, JournalError> {
    let age = retention.older_than.as_secs().try_into().unwrap_or(i64::MAX);
    let mut values =
        values![Timestamp::now().as_second().saturating_sub(age), retention.keep, limit];
    values.extend(project.map(Value::from));
    let counts = if project.is_some() { "project = $4" } else { "TRUE" };
    let sql = format!(
        "SELECT id, has_spools FROM sortie.runs WHERE started_at <= $1 AND {counts}
           AND sort_key + 0 <= (SELECT sort_key FROM sortie.runs WHERE {counts} ORDER BY sort_key DESC LIMIT 1 OFFSET $2)
         ORDER BY has_spools, sort_key LIMIT $3"
    );
    let rows = db.rows(&sql, values)?;
    rows.iter()
        .map(|row| Ok(ExpiredRun { id: row.text(0)?.to_owned(), has_spools: row.flag(1)? }))
        .collect()
}
