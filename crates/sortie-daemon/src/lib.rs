//! Internal to sortie: runs plans on their schedules, lists those schedules, and exports them.
//!
//! A thread in `watch` follows a folder or a repository, and sends each `Catalog` of valid plans to [`run`].
//! At every tick, `admission` records the firings that are due and decides which may start. The `supervisor` starts a
//! child process for each of those, and the child calls [`fire`]. Every decision is committed to the store before it
//! takes effect, so neither a restart nor a second daemon repeats a firing.
//!
//! A site gives the `launcher` an [`Order`] through a [`Handle`], and a `worker` process carries it out.

mod admission;
mod alert;
mod catalog;
mod child;
mod daemon;
mod discover;
pub mod export;
mod fire;
mod handle;
mod http;
mod launcher;
mod listing;
mod log;
mod metrics;
mod order;
mod peers;
mod remote;
mod runner;
mod settings;
mod spec;
mod supervisor;
mod system;
mod takeover;
mod times;
mod watch;
mod worker;

pub use daemon::{StartSite, run};
pub use fire::fire;
pub use handle::{Handle, InForce};
pub use listing::{PlanSummary, ScheduledPlan, describe_entry, list, list_in_force};
pub use log::{Level, Log, LogLine};
pub use order::{Input, Order, ResumeRequest, Work, given};
pub use remote::Remote;
pub use settings::{Origin, Settings};
pub use spec::Completion;
