//! Runs queries on one connection. Statements are sent together where they can be, so most writes take one round trip.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use tokio_postgres::RowStream;
use tokio_postgres::types::{ToSql, Type};

use super::pool::{Link, Pool};
use crate::database::{Connection, Encoded, Row, Value, Visit, values};
use crate::error::JournalError;

/// How long the server may stay silent. It is longer than a frozen process can keep a lock.
const PATIENCE: Duration = Duration::from_secs(30);
/// A statement gets another second for each this many bytes.
const SLOWEST_LINK: usize = 100 << 10;
/// Statements are sent once they have this many bytes, or are this many.
const MOST_WAITING: (usize, usize) = (4 << 20, 16);

type Statement = (String, Vec<Value>);

pub(super) struct Session<'a> {
    pool: &'a Pool,
    link: Option<Link>,
    patience: Duration,
    waiting: RefCell<Vec<Statement>>,
    is_in_transaction: bool,
    /// A call was cut short, so the state of the connection is not known.
    is_broken: Cell<bool>,
}

impl<'a> Session<'a> {
    pub(super) fn new(pool: &'a Pool) -> Result<Self, JournalError> {
        let (link, (waiting, is_in_transaction, is_broken)) =
            (Some(pool.take()?), Default::default());
        Ok(Self { pool, link, patience: PATIENCE, waiting, is_in_transaction, is_broken })
    }

    pub(super) fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    pub(super) fn transaction(pool: &'a Pool) -> Result<Self, JournalError> {
        let mut session = Self::new(pool)?;
        session.is_in_transaction = true;
        // Each statement must see what was committed while an earlier one waited for a lock.
        session.execute("BEGIN ISOLATION LEVEL READ COMMITTED", values![])?;
        Ok(session)
    }

    fn waiting_bytes(&self) -> usize {
        let size = |value: &Value| match value {
            Value::Text(text) => text.len(),
            Value::List(list) => list.iter().map(String::len).sum(),
            Value::Null | Value::Integer(_) => 0,
        };
        self.waiting.borrow().iter().flat_map(|(_, values)| values).map(size).sum()
    }

    /// Sends the statements that wait, and visits the rows of the last.
    fn send(&self, visit: Visit) -> Result<(), JournalError> {
        let patience =
            self.patience + Duration::from_secs((self.waiting_bytes() / SLOWEST_LINK) as u64);
        let statements = self.waiting.take();
        let Some((last, earlier)) = statements.split_last() else { return Ok(()) };
        let finished = earlier.iter().map(async |statement| {
            self.start(statement).await?.try_for_each(async |_| Ok(())).await
        });
        self.is_broken.set(true);
        // Each future sends its statement when it is first polled, which is in this order.
        let both = futures_util::future::try_join(try_join_all(finished), self.start(last));
        let explain = |error| self.pool.explain(&error);
        let mut rows = pin!(self.pool.wait(patience, both)?.map_err(explain)?.1);
        while let Some(row) = self.pool.wait(patience, rows.try_next())?.map_err(explain)? {
            let columns = row.columns().iter().enumerate();
            let values = columns.map(|(index, column)| match *column.type_() {
                Type::VOID => Ok(None),
                Type::INT8 => row.try_get(index).map(|it: Option<_>| it.map(Value::Integer)),
                _ => row.try_get(index).map(|it: Option<_>| it.map(Value::Text)),
            });
            let values = values.map(|value| value.map(|it| it.unwrap_or(Value::Null)));
            let values = values.collect::<Result<_, _>>();
            visit(Row(values.map_err(|error| JournalError::Damaged(error.to_string()))?))?;
        }
        self.is_broken.set(false);
        Ok(())
    }

    async fn start(&self, (sql, values): &Statement) -> Result<RowStream, tokio_postgres::Error> {
        let typed = values.iter().map(|value| -> (&dyn ToSql, Type) {
            match value {
                Value::Null => (&None::<&str>, Type::TEXT),
                Value::Integer(number) => (number, Type::INT8),
                Value::Text(text) => (text, Type::TEXT),
                Value::List(list) => (list, Type::TEXT_ARRAY),
            }
        });
        let link = self.link.as_ref().expect("only `drop` takes the link");
        link.client.query_typed_raw(sql, typed).await
    }

    fn finish(&mut self, verb: &str) -> Result<(), JournalError> {
        self.is_in_transaction = false;
        self.for_each(verb, values![], &mut |_| Ok(()))
    }
}

impl Connection for Session<'_> {
    fn for_each(&self, sql: &str, values: Vec<Value>, visit: Visit) -> Result<(), JournalError> {
        self.waiting.borrow_mut().push((sql.to_owned(), values));
        self.send(visit)
    }

    fn execute(&self, sql: &str, values: Vec<Value>) -> Result<(), JournalError> {
        self.waiting.borrow_mut().push((sql.to_owned(), values));
        let is_full =
            self.waiting_bytes() >= MOST_WAITING.0 || self.waiting.borrow().len() >= MOST_WAITING.1;
        if is_full || !self.is_in_transaction { self.send(&mut |_| Ok(())) } else { Ok(()) }
    }

    fn add_events(&self, run: i64, mut stored: i64, events: Encoded) -> Result<(), JournalError> {
        let (mut events, mut part, mut bytes) = (events.peekable(), Vec::new(), 0);
        while let Some(event) = events.next().transpose()? {
            bytes += event.len();
            part.push(event);
            if bytes >= MOST_WAITING.0 || events.peek().is_none() {
                let (count, part) = (part.len() as i64, std::mem::take(&mut part));
                self.execute("SELECT sortie.add_events($1, $2, $3)", values![run, stored, part])?;
                (stored, bytes) = (stored + count, 0);
            }
        }
        Ok(())
    }

    fn held(&self, leases: Vec<String>) -> Result<Vec<String>, JournalError> {
        if leases.is_empty() {
            return Ok(leases);
        }
        let sql = "SELECT name FROM sortie.leases WHERE name = ANY($1) AND expires_at > clock_timestamp()";
        (self as &dyn Connection).texts(sql, values![leases])
    }

    fn commit(mut self: Box<Self>, token: Option<&str>) -> Result<(), JournalError> {
        if let Some(token) = token {
            self.execute("SELECT sortie.require_lease($1)", values![token])?;
        }
        self.finish("COMMIT")
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.is_in_transaction && !self.is_broken.get() {
            // A failure marks the connection as broken, and closing it rolls back too.
            _ = self.finish("ROLLBACK");
        }
        match self.link.take() {
            Some(link) if self.is_broken.get() => link.abandon(),
            link => link.into_iter().for_each(|link| self.pool.give_back(link)),
        }
    }
}
