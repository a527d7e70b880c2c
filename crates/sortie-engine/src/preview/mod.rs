//! Reviewing a plan without connecting: what it would do, how that differs from a git revision,
//! and saved plans, which run only while nothing has changed.

mod arguments;
mod compare;
mod field;
mod files;
mod limits;
mod model;
mod places;
mod saved;
mod walk;

use std::path::Path;

use sortie_syntax::Diagnostics;

pub use compare::{Base, Change, ChangeKind, Comparison, Difference};
pub use field::Field;
pub use model::{Hosts, Review, StepReview, Task, Variant};
pub(crate) use saved::SavedPlan;

use crate::error::Error;
use crate::job::Job;
use places::Places;

/// What a job would do, as far as that is known before it runs.
pub fn review(job: &Job) -> Review {
    walk::review(job.compiled(), &Places::of(job), &job.compiled().masker())
}

/// Writes a saved plan, and gives a warning for each thing that it can't hold to.
pub fn save(job: &Job, review: &Review, path: &Path) -> Result<Diagnostics, Error> {
    let (saved, warnings) = SavedPlan::new(job, review, path)?;
    saved.write(path)?;
    Ok(warnings)
}

/// How a job differs from the same one at a git revision.
pub fn compare(job: &Job, review: &Review, revision: &str) -> Result<Comparison, Error> {
    compare::against(job, review, revision)
}

/// Whether a file is a saved plan that can be read.
pub fn is_saved(path: &Path) -> bool {
    matches!(SavedPlan::read(path), Ok(Some(_)))
}
