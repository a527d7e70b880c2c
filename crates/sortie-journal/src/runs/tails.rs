//! The last lines that each running task has printed. They are no part of the record, and go when their task ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::database::{Connection, values};
use crate::error::JournalError;
use crate::event::{EventKind, TaskRef};

const MAX_TASKS: usize = 50;
const MAX_BYTES: usize = 4 << 10;
/// A change is stored after this long, so a run of quick tasks stores nothing.
const DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tail {
    pub host: Arc<str>,
    pub step: Arc<str>,
    /// Both streams, in the order that their lines arrived.
    pub text: String,
}

#[derive(Default)]
pub(crate) struct Tails {
    texts: HashMap<TaskRef, String>,
    stored: Vec<Tail>,
    changed_at: Option<Instant>,
}

impl Tails {
    pub(crate) fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::TaskPrinted { task, text, .. }
                if self.texts.len() < MAX_TASKS || self.texts.contains_key(task) =>
            {
                let end =
                    |text: &str| text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES));
                let tail = self.texts.entry(task.clone()).or_default();
                tail.push_str(&text[end(text)..]);
                tail.drain(..end(tail));
            }
            EventKind::TaskFinished { task, .. } | EventKind::TaskRetrying { task, .. }
                if self.texts.remove(task).is_some() => {}
            _ => return,
        }
        self.changed_at.get_or_insert_with(Instant::now);
    }

    /// Returns the tails if it is time to store them.
    pub(crate) fn take_due(&mut self) -> Option<&[Tail]> {
        self.changed_at.take_if(|at| at.elapsed() >= DELAY)?;
        let tail = |(task, text): (&TaskRef, &String)| Tail {
            host: task.host.clone(),
            step: task.step.clone(),
            text: text.clone(),
        };
        let mut tails: Vec<_> = self.texts.iter().map(tail).collect();
        tails.sort_by(|a, b| (&a.host, &a.step).cmp(&(&b.host, &b.step)));
        (tails != std::mem::replace(&mut self.stored, tails.clone())).then_some(&self.stored)
    }
}

pub(super) fn clear(db: &dyn Connection, run: i64) -> Result<(), JournalError> {
    db.execute("DELETE FROM sortie.tails WHERE run = $1", values![run])
}

pub(crate) fn read(db: &dyn Connection, run: &str) -> Result<Vec<Tail>, JournalError> {
    let sql = "SELECT tails FROM sortie.tails JOIN sortie.runs ON run = runs.key WHERE id = $1";
    db.row(sql, values![run])?.map_or(Ok(Vec::new()), |row| row.json(0))
}
