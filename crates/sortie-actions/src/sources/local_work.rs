//! Records when the run worked on the controller, to tell its own changes to a file from anyone else's.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// The kernel stamps files from a clock that is up to one tick behind.
const TICK: SignedDuration = SignedDuration::from_millis(20);

pub(super) struct Periods {
    began: Timestamp,
    all: Mutex<Vec<Period>>,
}

impl Default for Periods {
    fn default() -> Self {
        Self { began: Timestamp::now(), all: Mutex::default() }
    }
}

struct Period {
    start: Timestamp,
    end: Timestamp,
    /// How many tasks are running. The period ends when this reaches zero.
    tasks: usize,
    /// This is false while all the period's tasks are `read_only`.
    may_write: bool,
}

impl Periods {
    /// Whether the file was last changed while the run was at work.
    pub fn has_written(&self, file: &Path) -> bool {
        file.metadata().is_ok_and(|meta| self.covers(&meta))
    }

    pub fn may_have_written(&self) -> bool {
        self.all.lock().iter().any(|period| period.may_write)
    }

    /// Whether the run may have written, removed or moved what is at `path`.
    pub fn may_explain(&self, path: &Path) -> bool {
        let mut entries = path.ancestors().filter_map(|path| path.symlink_metadata().ok());
        let Ok(file) = path.metadata() else {
            // Removing a file changes its folder.
            return entries.next().is_some_and(|nearest| self.covers(&nearest));
        };
        // An older file can reach this path through a new link, or in a folder that was moved.
        let is_older = changed_at(&file) < Some(self.began - TICK);
        let was_moved = |above: Metadata| self.covers(&above) && (is_older || above.is_symlink());
        self.covers(&file) || entries.any(was_moved)
    }

    fn covers(&self, meta: &Metadata) -> bool {
        let Some(time) = changed_at(meta) else { return false };
        let covers = |period: &Period| {
            let has_ended = period.tasks == 0 && period.end < time;
            period.may_write && period.start - TICK <= time && !has_ended
        };
        self.all.lock().iter().rev().any(covers)
    }
}

fn changed_at(meta: &Metadata) -> Option<Timestamp> {
    Timestamp::new(meta.ctime(), meta.ctime_nsec().try_into().ok()?).ok()
}

/// A task holds this for as long as it works on the controller.
pub struct LocalWork(Arc<Periods>);

impl LocalWork {
    pub(super) fn begin(history: &Arc<Periods>, may_write: bool, was_sent: bool) -> Self {
        let now = Timestamp::now();
        let mut periods = history.all.lock();
        match periods.last_mut() {
            Some(last) if last.tasks > 0 || was_sent => {
                last.tasks += 1;
                last.may_write |= may_write;
            }
            _ => periods.push(Period { start: now, end: now, tasks: 1, may_write }),
        }
        Self(history.clone())
    }
}

impl Drop for LocalWork {
    fn drop(&mut self) {
        if let Some(last) = self.0.all.lock().last_mut() {
            (last.end, last.tasks) = (Timestamp::now(), last.tasks - 1);
        }
    }
}
