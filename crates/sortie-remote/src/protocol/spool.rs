//! Where a lane records its steps.

use serde::{Deserialize, Serialize};

use super::reply::Process;
use super::script::digest;

/// One lane's folder on a host. Journal it with an attempt's id before sending the attempt.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spool {
    pub sudo: Option<String>,
    pub path: String,
    pub boot_id: String,
    pub lane: Process,
}

impl Spool {
    /// The user that owns the spool, unless that is the login user.
    pub fn sudo(&self) -> Option<&str> {
        self.sudo.as_deref()
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The path prefix that all spools of this run, host and user share in one folder.
    pub(crate) fn prefix(&self) -> &str {
        self.path.rfind('-').map_or(&self.path, |dash| &self.path[..=dash])
    }

    pub(crate) fn step(&self, id: &str) -> StepName {
        StepName::new(&self.path, id)
    }
}

/// What a step is called on the host.
#[derive(Clone)]
pub(crate) struct StepName {
    /// The name of the step's record in the spool.
    pub file: String,
    /// The value of `SORTIE_STEP` in the step's processes. It is unique to the step.
    pub tag: String,
}

impl StepName {
    pub fn new(scope: &str, id: &str) -> Self {
        Self { file: digest(&[id]), tag: digest(&[scope, id]) }
    }
}
