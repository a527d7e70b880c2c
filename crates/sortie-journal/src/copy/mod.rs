//! Copies one journal into another. It only adds, so it can be repeated, and can merge several journals.

mod runs;
mod schedules;

use std::path::Path;

use serde::Serialize;

use crate::error::JournalError;
use crate::event::Project;
use crate::store::Store;

/// Finds the project that holds a path on this machine.
pub type ProjectOf<'a> = &'a dyn Fn(&Path) -> Option<Project>;

#[derive(Debug, Default, Serialize)]
pub struct Copied {
    /// The runs that were added, or that got further events.
    pub runs: usize,
    /// The runs that were already there.
    pub unchanged: usize,
    pub firings: usize,
    /// The runs that were left out because they are going.
    pub running: Vec<String>,
    /// The runs that were left out because they were resumed in both journals.
    pub diverged: Vec<String>,
    /// How many of the runs of plans that were copied belong to no project.
    pub without_project: usize,
}

/// What was recorded without a project gets the project that holds its plan today.
pub fn copy(from: &Store, to: &Store, project_of: ProjectOf) -> Result<Copied, JournalError> {
    let mut copied = Copied::default();
    runs::copy_all(&*from.database, &*to.database, project_of, &mut copied)?;
    copied.firings = schedules::copy_all(from.schedules(), to.schedules(), project_of)?;
    crate::audit::copy_all(&*from.database, &*to.database)?;
    Ok(copied)
}
