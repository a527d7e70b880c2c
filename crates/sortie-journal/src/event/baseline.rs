//! What a session records for the resumes that follow it. None of this is part of the public API.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::TaskRef;

/// Enough to notice an edit, and too little to recover a long secret from.
pub type ShortHash = u32;

/// What one session of a plan starts from. It is stored along with the plan's steps, so that a crash can't keep an
/// accepted edit and lose the decision that went with it. Format 1 has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub keys: KeyChanges,
    pub decision: RecordedDecision,
    /// For each step, in order, the parts of the plan outside the step that decide what it does.
    pub inputs: Vec<BTreeMap<String, ShortHash>>,
    /// For each variable of the inventory that a step reads, its value on each of the plan's hosts, in order.
    pub variables: BTreeMap<String, Vec<Option<ShortHash>>>,
    /// What the local files that earlier sessions sent hold now.
    pub sources: Vec<(LocalSource, ShortHash)>,
    /// The name by which a later session can have the hosts refuse this one. Only a session in a shared journal has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence: Option<String>,
}

/// How a resume departed from what the events before it say. Tasks are named by this session's keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedDecision {
    /// The hosts that start from the top.
    pub restarted: Vec<Arc<str>>,
    /// The tasks that run again, with everything inside them. With too few items, a task stands for all the items.
    pub redone: Vec<TaskRef>,
    /// The tasks that go back into the plan that they include, where some work runs again.
    pub reopened: Vec<TaskRef>,
    pub pending: PendingFlags,
    /// The finished tasks that the scheduler will start once more, and that then only repeat their result.
    pub kept: Vec<TaskRef>,
    /// The ids of the commands that are no longer in flight.
    pub dropped: Vec<String>,
}

/// The flags that hold for the plan of each reopened task, until a session reaches that plan and decides about it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingFlags {
    pub redo: Vec<String>,
    pub restart: Vec<String>,
}

/// Maps the keys of the previous session to this session's, where they differ.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyChanges {
    pub steps: BTreeMap<Arc<str>, Arc<str>>,
    /// The same for the steps that include a plan with its own inventory. That plan's keys start with theirs.
    pub includers: BTreeMap<Arc<str>, Arc<str>>,
}

impl KeyChanges {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn of_step(&self, key: &Arc<str>) -> Arc<str> {
        let mut prefixes = key.match_indices('/').map(|(end, _)| key.split_at(end));
        let included = prefixes.find_map(|(start, rest)| Some((self.includers.get(start)?, rest)));
        let included = || included.map(|(start, rest)| format!("{start}{rest}").into());
        self.steps.get(key).cloned().or_else(included).unwrap_or_else(|| key.clone())
    }

    /// These changes are those of the plan that `caller` included, so they leave the tasks of other callers alone.
    pub fn of_task(&self, caller: Option<&TaskRef>, task: &TaskRef) -> TaskRef {
        if task.ancestor_in(caller).is_none() {
            return task.clone();
        }
        let outer = task.caller.as_ref().map(|outer| Arc::new(self.of_task(caller, outer)));
        TaskRef::new(task.host.clone(), self.of_step(&task.step), task.items.clone(), outer)
    }
}

/// A file or folder of the controller that a step sends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LocalSource {
    pub path: PathBuf,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_template: bool,
}

/// The machine that a host's name led to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    pub address: String,
    /// The fingerprint of its host key. The controller has none.
    pub key: Option<String>,
}
