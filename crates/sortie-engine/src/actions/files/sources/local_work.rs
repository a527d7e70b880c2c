//! When the run was at work on the controller, which tells its own changes to a file from others'.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sortie_plan::Action;

use crate::actions::works_on_the_host;
use crate::executor::{Run, Task};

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
    /// While any task is at work, the period has not ended.
    tasks: usize,
    /// False while all its tasks are `read_only`.
    may_write: bool,
}

impl Periods {
    /// Whether the file was last changed while the run was at work.
    pub fn has_written(&self, file: &Path) -> bool {
        file.metadata().is_ok_and(|meta| self.hold(&meta))
    }

    /// Whether the run may have written, removed or moved what is at `path`.
    pub fn may_explain(&self, path: &Path) -> bool {
        let mut entries = path.ancestors().filter_map(|path| path.symlink_metadata().ok());
        let Ok(file) = path.metadata() else {
            // Removing a file changes its folder.
            return entries.next().is_some_and(|nearest| self.hold(&nearest));
        };
        // An older file can come by a new link, or with a folder that was moved.
        let is_older = changed_at(&file) < Some(self.began - TICK);
        let was_moved = |above: Metadata| self.hold(&above) && (is_older || above.is_symlink());
        self.hold(&file) || entries.any(was_moved)
    }

    fn hold(&self, meta: &Metadata) -> bool {
        let Some(time) = changed_at(meta) else { return false };
        let holds = |period: &Period| {
            let has_ended = period.tasks == 0 && period.end < time;
            period.may_write && period.start - TICK <= time && !has_ended
        };
        self.all.lock().iter().rev().any(holds)
    }
}

fn changed_at(meta: &Metadata) -> Option<Timestamp> {
    Timestamp::new(meta.ctime(), meta.ctime_nsec().try_into().ok()?).ok()
}

/// Lasts as long as a task that works on the controller.
pub(crate) struct LocalWork(Arc<Run>);

impl LocalWork {
    pub fn begin(task: &Task) -> Option<Self> {
        let action = &task.step().action;
        let is_local = works_on_the_host(action) && task.execution.hosts.is_local(task.on);
        if !is_local && !matches!(action, Action::State(call) if call.writes_local_files()) {
            return None;
        }
        let now = Timestamp::now();
        let mut periods = task.run().files.sources.local_work.all.lock();
        // A command that was sent ahead began as soon as the one before it ended.
        let was_sent = task.recovered.is_some();
        let may_write = !matches!(action, Action::Command(command) if command.read_only);
        match periods.last_mut() {
            Some(last) if last.tasks > 0 || was_sent => {
                last.tasks += 1;
                last.may_write |= may_write;
            }
            _ => periods.push(Period { start: now, end: now, tasks: 1, may_write }),
        }
        Some(Self(task.run().clone()))
    }
}

impl Drop for LocalWork {
    fn drop(&mut self) {
        if let Some(last) = self.0.files.sources.local_work.all.lock().last_mut() {
            (last.end, last.tasks) = (Timestamp::now(), last.tasks - 1);
        }
    }
}
