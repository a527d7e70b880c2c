//! Copies scheduled plans, their cursors, their firings and their verdicts. What the target knows better stays.

use std::path::Path;

use super::ProjectOf;
use super::runs::count_events;
use crate::database::{Connection, Value, values};
use crate::error::JournalError;
use crate::schedules::{FiringQuery, FiringStatus, IS_OPEN, Schedules};

const FIRING: &str = "plan, series, due, start_at, dry_run, status, record, timetable";

/// Returns how many firings were added, or got further.
pub(super) fn copy_all(
    from: Schedules,
    to: Schedules,
    project_of: ProjectOf,
) -> Result<usize, JournalError> {
    let portable = |name: &str| {
        let project = Some(Path::new(name)).filter(|path| path.is_absolute()).and_then(project_of);
        project.map_or(name.to_owned(), |project| project.name_of(name.as_ref()))
    };
    let source = from.0.read()?;
    let plans = "SELECT id FROM sortie.scheduled_plans
        UNION SELECT plan FROM sortie.firings UNION SELECT plan FROM sortie.verdicts";
    let has_daemon =
        !source.held(source.texts("SELECT lease FROM sortie.daemons", values![])?)?.is_empty();
    let mut count = 0;
    for plan in source.texts(plans, values![])? {
        let id = portable(&plan);
        let target = to.0.write(&[&id])?;
        for row in source.rows(
            "SELECT owner, sources FROM sortie.scheduled_plans WHERE id = $1",
            values![&*plan],
        )? {
            let insert =
                "INSERT INTO sortie.scheduled_plans VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            target.execute(insert, values![&*id, portable(row.text(0)?), row.text(1)?])?;
        }
        for (columns, table, on_conflict) in [
            (
                "timetable, until",
                "timetables",
                "(plan, timetable) DO UPDATE SET until = $3 WHERE timetables.until < $3",
            ),
            ("dry_run, failed", "verdicts", "DO NOTHING"),
        ] {
            for row in source.rows(
                &format!("SELECT {columns} FROM sortie.{table} WHERE plan = $1"),
                values![&*plan],
            )? {
                let insert = format!(
                    "INSERT INTO sortie.{table} VALUES ($1, $2, $3) ON CONFLICT {on_conflict}"
                );
                target.execute(&insert, values![&*id].into_iter().chain(row.0).collect())?;
            }
        }
        // A firing that a daemon will act on would be run again from its copy, and so would one without its run.
        let open =
            if has_daemon { Vec::new() } else { from.firings(FiringQuery::Open { plan: &plan })? };
        let (abandoned, mut idle) = (from.abandoned(&open)?, Vec::new());
        for row in open {
            let run = row.firing.run.as_deref().unwrap_or_default();
            if (row.firing.status != FiringStatus::Running || abandoned.contains(&row.key))
                && count_events(&*source, run)? <= count_events(&*target, run)?
            {
                idle.push(row.key);
            }
        }
        count += copy_firings(&*source, &*target, (&plan, &id), &idle)?;
        target.commit(None)?;
    }
    Ok(count)
}

fn copy_firings(
    source: &dyn Connection,
    target: &dyn Connection,
    (plan, id): (&str, &str),
    idle: &[i64],
) -> Result<usize, JournalError> {
    let select = format!(
        "SELECT {FIRING}, CASE WHEN {IS_OPEN} THEN key END FROM sortie.firings WHERE plan = $1 ORDER BY key"
    );
    let insert = format!(
        "INSERT INTO sortie.firings ({FIRING}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (plan, series, due) DO UPDATE SET status = $6, record = $7
         WHERE firings.{IS_OPEN} AND $6 NOT IN ('waiting', 'queued', firings.status)
         RETURNING key"
    );
    let mut count = 0;
    for mut row in source.rows(&select, values![plan])? {
        let is_busy = matches!(row.0.pop(), Some(Value::Integer(open)) if !idle.contains(&open));
        if !is_busy {
            row.0[0] = Value::from(id);
            count += target.rows(&insert, row.0)?.len();
        }
    }
    Ok(count)
}
