//! Lists firings.

use jiff::Timestamp;

use super::{FiringRow, FiringStatus};
use crate::database::{Connection, Value, values};
use crate::error::JournalError;

pub(crate) const IS_OPEN: &str = "status IN ('waiting', 'queued', 'running')";
const HAS_RESULT: &str = "status IN ('ok', 'failed', 'interrupted', 'drift', 'invalid')";
/// A copied firing may be older than those with lower keys.
pub(super) const NEWEST_FIRST: &str = "ORDER BY due DESC, key DESC";

/// Selects the key of the newest firing with a result in each group.
pub(super) fn last_results(condition: &str, group: &str) -> String {
    format!(
        "SELECT key FROM (SELECT key, row_number() OVER (PARTITION BY {group} {NEWEST_FIRST}) AS place
           FROM sortie.firings WHERE {condition} AND {HAS_RESULT}) AS ranked WHERE place = 1"
    )
}

/// Which firings to list. A firing is open while it is waiting, queued or running.
#[derive(Clone, Copy, Debug)]
pub enum FiringQuery<'a> {
    Key(i64),
    /// The open firings of every plan, oldest first, except those that wait until after `now`.
    Pending {
        now: Timestamp,
    },
    /// A plan's open firings, oldest first.
    Open {
        plan: &'a str,
    },
    /// A plan's firings, newest first.
    Latest {
        plan: &'a str,
        limit: u32,
    },
    /// Any one firing of the same plan and series that is scheduled later.
    After(&'a FiringRow),
    /// The latest firing that has a result, or that has this result. Skipped and missed firings have none.
    LastResult {
        plan: &'a str,
        dry_run: bool,
        status: Option<FiringStatus>,
    },
    /// The firings of this commit that are running, or that are their plan's last and can be resumed.
    NeedingCommit(&'a str),
}

pub(super) fn list(
    db: &dyn Connection,
    query: FiringQuery,
) -> Result<Vec<FiringRow>, JournalError> {
    // `key + 0` keeps the database from reading every firing in the order of its key.
    let (clauses, values) = match query {
        FiringQuery::Key(key) => ("key = $1".to_owned(), values![key]),
        FiringQuery::Pending { now } => (
            format!("{IS_OPEN} AND (status != 'waiting' OR start_at <= $1) ORDER BY key + 0"),
            values![now.as_millisecond()],
        ),
        FiringQuery::Open { plan } => {
            (format!("plan = $1 AND {IS_OPEN} ORDER BY key + 0"), values![plan])
        }
        FiringQuery::Latest { plan, limit } => {
            (format!("plan = $1 {NEWEST_FIRST} LIMIT $2"), values![plan, i64::from(limit)])
        }
        FiringQuery::After(row) => (
            "plan = $1 AND series = $2 AND due > $3 LIMIT 1".to_owned(),
            values![&*row.plan, &*row.series, row.firing.scheduled_at.as_millisecond()],
        ),
        FiringQuery::LastResult { plan, dry_run, status } => (
            format!(
                "plan = $1 AND dry_run = $2 AND {HAS_RESULT} AND status = coalesce($3, status) {NEWEST_FIRST} LIMIT 1"
            ),
            values![plan, dry_run, status.map_or(Value::Null, |it| it.to_string().into())],
        ),
        FiringQuery::NeedingCommit(_) => (
            format!(
                "status = 'running' OR (status IN ('failed', 'interrupted') AND key IN ({}))",
                last_results("dry_run = 0", "plan")
            ),
            values![],
        ),
    };
    let sql = format!(
        "SELECT key, plan, series, timetable, start_at, record FROM sortie.firings WHERE {clauses}"
    );
    let mut rows = Vec::new();
    db.for_each(&sql, values, &mut |row| {
        let [plan, series, timetable] = [1, 2, 3].map(|column| row.text(column).map(str::to_owned));
        rows.push(FiringRow {
            key: row.integer(0)?,
            plan: plan?,
            series: series?,
            timetable: timetable?,
            start_at: timestamp(row.integer(4)?)?,
            firing: row.json(5)?,
        });
        Ok(())
    })?;
    if let FiringQuery::NeedingCommit(commit) = query {
        rows.retain(|row| row.firing.commit.as_deref() == Some(commit));
    }
    Ok(rows)
}

pub(super) fn timestamp(milliseconds: i64) -> Result<Timestamp, JournalError> {
    Timestamp::from_millisecond(milliseconds)
        .map_err(|error| JournalError::Damaged(error.to_string()))
}
