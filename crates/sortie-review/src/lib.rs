//! Internal to sortie: reviews a plan without connecting to a host.
//!
//! [`check`] finds a plan's mistakes, [`review`] says what it would do, and [`compare`] says how that differs from a
//! git revision. [`save`] writes a saved plan, which [`load()`] accepts only while none of its inputs has changed.

mod check;
mod compare;
mod field;
mod files;
mod known_reads;
mod limits;
mod load;
mod model;
mod project_paths;
mod saved;
mod task_fields;
mod walk;

pub use check::{Checked, SKIPPED_FOLDERS, check, find_plans, find_tests};
pub use compare::{Base, Change, ChangeKind, Comparison, Difference, compare};
pub use field::Field;
pub use load::load;
pub use model::{HostNames, Review, Section, StepReview, StepVariant, TaskReview};
pub use saved::{LoadedPlan, Seal, is_saved, save};
pub use walk::review;
