//! Internal to sortie: runs plans on their schedules, lists those schedules, and exports them.
//!
//! A thread in `watch` follows a folder or a repository, and sends each `Catalog` of valid plans to [`run`].
//! At every tick, `admission` records the firings that are due and decides which may start. The `supervisor` starts a
//! child process for each of those, and the child calls [`fire`]. Every decision is committed to the store before it
//! takes effect, so neither a restart nor a second daemon repeats a firing.

mod admission;
mod alert;
mod catalog;
mod daemon;
mod discover;
pub mod export;
mod git;
mod http;
mod listing;
mod log;
mod metrics;
mod peers;
mod runner;
mod settings;
mod spec;
mod supervisor;
mod system;
mod times;
mod watch;

pub use daemon::run;
pub use git::Remote;
pub use listing::{PlanSummary, ScheduledPlan, list, list_in_force};
pub use log::{Level, Log, LogLine};
pub use runner::fire;
pub use settings::{Origin, Settings};
pub use spec::Completion;
