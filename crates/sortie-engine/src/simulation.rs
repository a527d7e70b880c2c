//! Hosts that exist only in a test. They stand in wherever a run would reach for a real one.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value as Json};
use sortie_journal::event::{Failure, FailureKind, TaskRef};
use sortie_plan::test_file::Attempt;

/// What a test says about its hosts.
pub trait Scenario: Send + Sync {
    /// Called once for each attempt at a step, and each time that a group checks its guards.
    fn attempt(&self, task: &TaskRef) -> Attempt;
    /// Whether the host is out of reach from the start.
    fn is_unreachable(&self, host: &str) -> bool;
    /// Called when a template first reads the host's facts.
    fn facts(&self, host: &str) -> Map<String, Json>;
    /// What stands in for the secret with this name.
    fn secret(&self, name: &str) -> String;
}

pub(crate) struct Simulation {
    pub scenario: Arc<dyn Scenario>,
    /// The hosts that have gone away during the run.
    pub lost: Mutex<HashSet<Arc<str>>>,
    /// The locks that are held, each after its host.
    pub locks: Mutex<HashSet<(Arc<str>, String)>>,
    /// The command or the file of each attempt, not masked.
    pub rendered: Mutex<Vec<(TaskRef, String)>>,
}

impl Simulation {
    pub(crate) fn new(scenario: Arc<dyn Scenario>) -> Self {
        let (lost, locks, rendered) = Default::default();
        Self { scenario, lost, locks, rendered }
    }

    pub(crate) fn reach(&self, host: &str) -> Result<(), Failure> {
        if self.lost.lock().contains(host) || self.scenario.is_unreachable(host) {
            return Err(Failure::new(FailureKind::Connection, format!("{host} is unreachable")));
        }
        Ok(())
    }
}
