//! Makes a job out of a firing.

use std::sync::Arc;

use jiff::Timestamp;
use sortie_journal::Store;
use sortie_plan::{Plan, Schedule};
use sortie_project::Options;
use sortie_project::PlanName;

use super::{Job, Recipe, Work};
use crate::error::Error;

impl Job {
    /// Makes a job with this id from `plan` as it was loaded, even if its files have changed since.
    #[doc(hidden)]
    pub fn scheduled(
        store: &Store,
        id: &str,
        (name, plan): (&PlanName, &Arc<Plan>),
        (entry, at): (&Schedule, Timestamp),
        options: &Options,
    ) -> Result<Self, Error> {
        let mut options = options.clone();
        options.dry_run = entry.dry_run;
        let mut recipe = Recipe::new(Work::Plan(plan.path.clone()), &options)?;
        recipe.scheduled_as = Some(name.clone());
        let compiled = recipe.inputs(plan.clone(), &entry.params)?.compile()?;
        Ok(Self {
            store: Some(store.clone()),
            scheduled_at: Some(at),
            ..Self::assemble(id.to_owned(), recipe, compiled)
        })
    }
}
