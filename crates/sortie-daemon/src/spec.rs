//! What the daemon tells a firing's process, and how that process ends.

use serde::{Deserialize, Serialize};
use sortie_journal::{FiringRow, Sources};
use sortie_project::{Options, PlanName};

use crate::git::Repository;

/// The exit code of a process that ended as [`Completion::Interrupted`].
pub(crate) const INTERRUPTED: i32 = 130;

/// The standard input of a firing's process. If the firing is running, the process starts or resumes its run. For any
/// other status, the process only sends notifications.
#[derive(Serialize, Deserialize)]
pub(crate) struct FiringSpec {
    pub row: FiringRow,
    pub name: PlanName,
    pub sources: Sources,
    /// The index of the firing's entry in the plan's schedule, if the plan still has that entry.
    pub entry: Option<usize>,
    pub options: Options,
    /// The journal's path or URL, with its password.
    pub journal: String,
    /// The token of the daemon's lease on the firing.
    pub token: Option<String>,
    /// Set if the firing's run may have begun on another machine, from a commit that is not in force.
    pub repository: Option<Repository>,
    pub daemon_pid: u32,
}

/// How the daemon, or a firing's process, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Finished,
    /// A signal stopped it early, and the next daemon resumes the unfinished runs.
    Interrupted,
}
