//! What the daemon tells a run's process, and how that process ends.

use serde::{Deserialize, Serialize};
use sortie_journal::{FiringRow, Sources};
use sortie_project::{Options, PlanName};
use sortie_syntax::Diagnostic;

use crate::order::Order;
use sortie_system::git::Repository;

/// The exit code of a process that ended as [`Completion::Interrupted`].
pub(crate) const INTERRUPTED: i32 = 130;

/// The standard input of a run's process.
#[derive(Serialize, Deserialize)]
pub(crate) enum Spec {
    Firing(Box<FiringSpec>),
    Order(Box<OrderSpec>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OrderSpec {
    pub order: Order,
    /// Its folder is the one in force.
    pub options: Options,
    /// The journal's path or URL, with its password.
    pub journal: String,
    /// What the server watches.
    pub server: String,
    /// The repository, and the commit that is in force.
    pub git: Option<(Repository, String)>,
}

/// The line that an order's process writes to its standard output.
#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Started,
    /// The document of `sortie resume --dry-run --json`.
    Decision(serde_json::Value),
    Refused(Vec<Diagnostic>),
}

/// If the firing is running, its process starts or resumes its run. For any other status, it only sends notifications.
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

/// How the daemon, or a run's process, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Finished,
    /// A signal stopped it early, and the next daemon resumes the unfinished runs.
    Interrupted,
}
