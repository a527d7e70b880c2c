//! Copies scheduled plans, their cursors, their firings and their verdicts. What the target knows better stays.

use std::path::Path;

use super::ProjectOf;
use crate::database::{Connection, Value, values};
use crate::error::JournalError;
use crate::schedules::{FiringQuery, Schedules};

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
        // A firing that a daemon is at work on would be run again from its copy.
        let open = from.firings(FiringQuery::Open { plan: &plan })?;
        let abandoned = from.abandoned(&open)?;
        count += copy_firings(&*source, &*target, (&plan, &id), &abandoned)?;
        target.commit(None)?;
    }
    Ok(count)
}

fn copy_firings(
    source: &dyn Connection,
    target: &dyn Connection,
    (plan, id): (&str, &str),
    abandoned: &[i64],
) -> Result<usize, JournalError> {
    let first = "SELECT due FROM sortie.firings WHERE plan = $1 ORDER BY key LIMIT 1";
    let first = target.integer(first, values![id])?.unwrap_or(i64::MIN);
    let (mut older, mut newer) = (Vec::new(), Vec::new());
    let select = format!("SELECT {FIRING}, key FROM sortie.firings WHERE plan = $1 ORDER BY key");
    for mut row in source.rows(&select, values![plan])? {
        if row.text(5)? != "running" || abandoned.contains(&row.integer(8)?) {
            let list = if row.integer(2)? < first { &mut older } else { &mut newer };
            row.0.truncate(8);
            row.0[0] = Value::from(id);
            list.push(row.0);
        }
    }
    // Firings are listed by their keys, so those from before the target's first get lower ones.
    let lower = ("key, ", "(SELECT min(key) - 1 FROM sortie.firings), ");
    let mut count = 0;
    for (values, (column, key)) in older
        .into_iter()
        .rev()
        .map(|it| (it, lower))
        .chain(newer.into_iter().map(|it| (it, ("", ""))))
    {
        let insert = format!(
            "INSERT INTO sortie.firings ({column}{FIRING}) VALUES ({key}$1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (plan, series, due) DO UPDATE SET status = $6, record = $7
             WHERE firings.status IN ('waiting', 'queued', 'running') AND $6 NOT IN ('waiting', 'queued', firings.status)
             RETURNING key"
        );
        count += target.rows(&insert, values)?.len();
    }
    Ok(count)
}
