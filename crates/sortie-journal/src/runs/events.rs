//! Reads a run's events.

use crate::database::{Connection, values};
use crate::encoding::{decode_event, encode};
use crate::error::JournalError;
use crate::event::Event;

const OF_RUN: &str =
    "SELECT key, event FROM sortie.events WHERE run = (SELECT key FROM sortie.runs WHERE id = $1)";

/// Where a reader has got to in a run's events. It grows with each event, but not always by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub i64);

pub(crate) fn read(
    db: &dyn Connection,
    run: &str,
    position: &mut Position,
    observer: &mut dyn FnMut(Event),
) -> Result<(), JournalError> {
    db.for_each(
        &format!("{OF_RUN} AND key > $2 ORDER BY key"),
        values![run, position.0],
        &mut |row| {
            observer(decode_event(row.text(1)?)?);
            position.0 = row.integer(0)?;
            Ok(())
        },
    )
}

/// The next events: at most a thousand, and beyond the first only as many as fit in `bytes`.
pub(crate) fn page(
    db: &dyn Connection,
    run: &str,
    after: Position,
    bytes: usize,
) -> Result<Vec<(Position, Event)>, JournalError> {
    let sql = format!(
        "{OF_RUN} AND key IN (SELECT key FROM (
           SELECT key, sum(size) OVER (ORDER BY key) - size AS before FROM (
             SELECT key, octet_length(event) AS size FROM sortie.events
             WHERE run = (SELECT key FROM sortie.runs WHERE id = $1) AND key > $2 ORDER BY key LIMIT 1000) AS sizes
         ) AS sums WHERE before < CAST($3 AS bigint)) ORDER BY key"
    );
    let rows = db.rows(&sql, values![run, after.0, bytes])?;
    rows.iter().map(|row| Ok((Position(row.integer(0)?), decode_event(row.text(1)?)?))).collect()
}

/// The events that tell what ran for a host or on it. The database leaves out the others, so that they need no decoding.
pub(crate) fn of_host(
    db: &dyn Connection,
    run: &str,
    host: &str,
    observer: &mut dyn FnMut(Event),
) -> Result<(), JournalError> {
    let sql = format!(
        r#"{OF_RUN} AND (replace(event, $2, '') != event
           OR substr(event, 1, 80) LIKE '%"event":"run%' OR substr(event, 1, 80) LIKE '%"event":"steps%') ORDER BY key"#
    );
    db.for_each(&sql, values![run, encode(&host)?], &mut |row| {
        observer(decode_event(row.text(1)?)?);
        Ok(())
    })
}
