//! What a plan would do. Its JSON is what `sortie plan --format json` prints.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use super::Field;
use super::files::Upload;

/// Host names, in inventory order.
pub type HostNames = Vec<Arc<str>>;

/// A plan with its params and hosts. Passwords are masked in all of it.
#[derive(Debug, Default, Serialize)]
pub struct Review {
    /// The document's version, 1.
    pub format: u32,
    /// The plan's file, from the top of its repository.
    pub plan: String,
    pub description: Option<String>,
    /// The params, with defaults filled in.
    pub params: serde_json::Map<String, serde_json::Value>,
    /// Every host of any step.
    pub hosts: HostNames,
    /// The members of `hosts` that a run may leave out once it has their facts.
    pub undecided_hosts: HostNames,
    /// The plan itself and then its steps. A group comes before its members.
    pub steps: Vec<StepReview>,
    /// The files that templates include or look up.
    #[serde(skip)]
    pub(super) read_files: Vec<(std::path::PathBuf, Arc<sortie_syntax::Source>)>,
}

/// One step, on all of its hosts.
#[derive(Debug, Default, Serialize)]
pub struct StepReview {
    /// The step's key, as in a run's result. It is empty for the plan itself.
    pub key: String,
    /// The step's name, its id or a short form of its action.
    pub title: String,
    /// The action's name.
    pub action: &'static str,
    /// The key of the enclosing group.
    pub parent: Option<String>,
    pub section: Section,
    pub file: String,
    pub line: usize,
    /// The steps that a host must finish before it starts this step.
    pub needs: Vec<String>,
    /// The steps that all hosts must finish before any host starts this step.
    pub barriers: Vec<String>,
    /// Whether all hosts must reach the step before any host starts it.
    pub barrier: bool,
    /// Whether a step filter leaves the step out.
    pub excluded: bool,
    /// The step's own selector.
    pub targets: Option<String>,
    /// Whether `targets` reads facts, in which case `hosts` are only candidates.
    pub targets_read_facts: bool,
    /// The `if` key, as written.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    /// The `foreach` key, as written.
    pub foreach: Option<String>,
    /// The step's limits and failure handling.
    pub limits: IndexMap<&'static str, String>,
    pub hosts: HostNames,
    /// Whether the step is in an included plan that gets its inventory during the run. If so, `hosts` are the hosts
    /// that include that plan.
    pub hosts_decided_at_run_time: bool,
    /// The hosts that skip the step because of its `if` or an empty list.
    pub skipped: HostNames,
    /// How `hosts` are split into batches, if no host fails earlier.
    pub batches: Vec<HostNames>,
    /// `hosts`, grouped by what the step does on them.
    pub variants: Vec<StepVariant>,
    /// The enclosing group's position in [`Review::steps`].
    #[serde(skip)]
    pub parent_index: Option<usize>,
    /// The positions of `needs` and `barriers`, and whether each is a barrier.
    #[serde(skip)]
    pub waits: Vec<(usize, bool)>,
    #[serde(skip)]
    pub is_group: bool,
}

/// The list that holds a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    #[default]
    Steps,
    OnFailure,
    Always,
    Finally,
}

impl Section {
    /// Returns the list's key, if the list is one of a group's handlers.
    pub fn handler(self) -> Option<&'static str> {
        match self {
            Self::OnFailure => Some("on_failure"),
            Self::Always => Some("always"),
            Self::Steps | Self::Finally => None,
        }
    }
}

/// The hosts on which a step does the same thing.
#[derive(Debug, Serialize)]
pub struct StepVariant {
    /// This list is never empty.
    pub hosts: HostNames,
    /// A loop has one task for each item. Any other step has one task.
    pub tasks: Vec<TaskReview>,
}

/// A step on one host, for one item.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct TaskReview {
    /// The items of the enclosing loops, outermost first, and then the step's own item.
    pub items: Vec<String>,
    /// The keys that are written on the step. Inherited keys are listed on its groups.
    pub fields: Vec<Arc<Field>>,
    #[serde(skip)]
    pub(super) upload: Option<Upload>,
    /// Its template may include or look up files that were not reached.
    #[serde(skip)]
    pub(super) has_unknown_lookups: bool,
    /// Whether the content of the task's files is shown. With None, only private files are hidden.
    #[serde(skip)]
    pub(super) diff: Option<bool>,
}

impl TaskReview {
    pub(super) fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }
}

impl StepReview {
    pub(super) fn has_unknown_lookups(&self) -> bool {
        self.variants.iter().flat_map(|variant| &variant.tasks).any(|task| task.has_unknown_lookups)
    }

    /// Whether the step has an id that the author wrote.
    pub fn has_id(&self) -> bool {
        !self.id().is_empty() && !self.id().contains('-')
    }

    /// The step's key within its own file.
    pub fn id(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }
}
