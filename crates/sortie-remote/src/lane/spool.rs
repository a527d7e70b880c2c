//! Where a lane records its steps.

use serde::{Deserialize, Serialize};

use super::reply::Process;
use super::script::digest;

/// One lane's folder on a host. Journal it with an attempt's id before sending the attempt.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spool {
    pub(super) sudo: Option<String>,
    pub(super) path: String,
    pub(super) boot_id: String,
    pub(super) lane: Process,
}

impl Spool {
    /// The user that owns it, if that is not the one who logs in.
    pub fn sudo(&self) -> Option<&str> {
        self.sudo.as_deref()
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// How the paths start of all spools of this run, host and user in the same folder.
    pub(crate) fn family(&self) -> &str {
        self.path.rfind('-').map_or(&self.path, |dash| &self.path[..=dash])
    }

    pub(super) fn step(&self, id: &str) -> StepName {
        StepName::new(&self.path, id)
    }
}

/// What a step is called on the host.
#[derive(Clone)]
pub(super) struct StepName {
    /// Its record in the spool.
    pub file: String,
    /// The value of `SORTIE_STEP` in its processes, which no other step has.
    pub tag: String,
}

impl StepName {
    pub fn new(scope: &str, id: &str) -> Self {
        Self { file: digest(&[id]), tag: digest(&[scope, id]) }
    }
}
