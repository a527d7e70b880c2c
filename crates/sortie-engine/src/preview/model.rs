//! What a plan would do. Its JSON is what `sortie plan --format json` prints.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use super::Field;
use super::files::Upload;

/// Host names, in inventory order.
pub type Hosts = Vec<Arc<str>>;

/// A plan with its params and hosts. Passwords are masked in all of it.
#[derive(Debug, Default, Serialize)]
pub struct Review {
    /// The document's version, 1.
    pub format: u32,
    /// The plan's file, from the top of its repository.
    pub plan: String,
    /// The plan's own.
    pub description: Option<String>,
    /// With the defaults filled in.
    pub params: serde_json::Map<String, serde_json::Value>,
    /// Every host of any step.
    pub hosts: Hosts,
    /// Those of `hosts` that their facts may yet rule out.
    pub undecided_hosts: Hosts,
    /// The plan itself, and then its steps: a group before what it holds.
    pub steps: Vec<StepReview>,
}

/// One step, on all of its hosts.
#[derive(Debug, Default, Serialize)]
pub struct StepReview {
    /// As in a run's result. It is empty for the plan itself.
    pub key: String,
    /// Its name, its id or a short form of its action.
    pub title: String,
    /// The key that its action is written with.
    pub action: &'static str,
    /// The key of its group.
    pub parent: Option<String>,
    /// The list that holds it: `steps`, `on_failure`, `always` or `finally`.
    pub section: &'static str,
    /// Where it is written.
    pub file: String,
    /// Its first line there.
    pub line: usize,
    /// The steps that each host finishes first.
    pub needs: Vec<String>,
    /// The steps that every host finishes first.
    pub barriers: Vec<String>,
    /// Every host arrives before any starts it.
    pub barrier: bool,
    /// A step filter leaves it out.
    pub excluded: bool,
    /// Its own selector.
    pub targets: Option<String>,
    /// That selector reads facts, so `hosts` are only its candidates.
    pub targets_read_facts: bool,
    /// Its `if`, as written.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    /// Its list, as written.
    pub foreach: Option<String>,
    /// Its limits, and how it takes failure.
    pub limits: IndexMap<&'static str, String>,
    /// The hosts that it runs on.
    pub hosts: Hosts,
    /// It is in a plan that gets its inventory during the run. `hosts` are those that include that plan.
    pub hosts_decided_at_run_time: bool,
    /// The hosts that reach it, and that its `if` or an empty list rules out.
    pub skipped: Hosts,
    /// How `hosts` are cut, if none fails before.
    pub batches: Vec<Hosts>,
    /// `hosts`, by what it comes to on them.
    pub variants: Vec<Variant>,
    /// Its group's position in [`Review::steps`].
    #[serde(skip)]
    pub parent_index: Option<usize>,
    /// The positions of `needs` and `barriers`, and whether each is a barrier.
    #[serde(skip)]
    pub waits: Vec<(usize, bool)>,
    /// It holds other steps.
    #[serde(skip)]
    pub is_group: bool,
}

/// The hosts on which a step comes out alike.
#[derive(Debug, Serialize)]
pub struct Variant {
    /// Never empty.
    pub hosts: Hosts,
    /// One, or one for each item.
    pub tasks: Vec<Task>,
}

/// A step on one host, for one item.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Task {
    /// The item of each loop round it, outermost first, and then its own.
    pub items: Vec<String>,
    /// What is written on the step. What it inherits is on its groups.
    pub fields: Vec<Arc<Field>>,
    #[serde(skip)]
    pub(super) upload: Option<Upload>,
    /// Whether its files are shown. None leaves that to each file.
    #[serde(skip)]
    pub(super) diff: Option<bool>,
}

impl Task {
    pub(super) fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }
}

impl StepReview {
    /// Whether its key is one that the author wrote.
    pub fn has_id(&self) -> bool {
        !self.id().is_empty() && !self.id().contains('-')
    }

    /// Its key in its own file.
    pub fn id(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }
}
