//! Runs sortie plans on fleets of servers.
//!
//! Compile a [`Job`], run it, and read its [`RunReport`]:
//!
//! ```no_run
//! use sortie_engine::{Job, Options};
//!
//! # async fn example() -> Result<(), sortie_engine::Error> {
//! let mut options = Options::default();
//! options.inventories.push("inventory.ini".into());
//! let report = Job::exec("web*", "uptime", &options)?.run().await?;
//! for (name, host) in &report.hosts {
//!     println!("{name}: {}", host.steps["exec"].result.stdout);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! [`Job::on_event`] follows a run as it goes, [`Controls`] stops it, and [`Journal`] reads past runs.
//!
//! What these pages show works in every later release. Structs and enums may grow, so match them with `..` and `_`.
//! The only other crates in the API are `serde`, `serde_json` and `jiff`, each at version 1.

#![warn(missing_docs)]

mod approvals;
mod connections;
mod controls;
mod error;
mod executor;
mod host_state;
mod items_label;
mod job;
mod journal;
mod outline;
mod prepare;
mod recorder;
mod resume;
mod simulation;
mod spool_record;
mod translation;

pub use controls::Controls;
pub use error::{Diagnostic, Error};
pub use executor::LiveOutput;
#[doc(no_inline)]
pub use jiff::Timestamp;
pub use job::Job;
#[doc(hidden)]
pub use job::abandoned::{kill_abandoned, prune};
#[doc(hidden)]
pub use job::simulate::Simulated;
#[doc(hidden)]
pub use job::superseded::last_resumable;
pub use journal::Journal;
pub use resume::{ResumePreview, StepPreview, Verdict, VerdictOnHosts};
#[doc(hidden)]
pub use simulation::Scenario;
pub use sortie_journal::RunSummary;
pub use sortie_journal::event::{
    Event, EventKind, Failure, FailureKind, GitState, HostStatus, Loss, Preview, Project, RunInfo,
    RunKind, RunStatus, Section, StepInfo, StopReason, Stream, TaskRef, TaskResult, TaskStatus,
};
pub use sortie_journal::report::{HostReport, NameMap, RunReport, StepReport};
pub use sortie_journal::state::Question;
pub use sortie_project::{Exec, Options, Password, ResumeOptions};

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
