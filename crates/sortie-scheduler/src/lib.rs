//! Internal to sortie: the pure state machine that decides what starts next.
//!
//! Inputs and the time go in, and effects come out. A run, a dry run, a resume and the simulation
//! all drive the one [`Scheduler`]; a fresh run is a resume from an empty [`History`].
//!
//! The crate uses these terms:
//!
//! - A **frame** is a step in progress on one host. A host's frames form a tree, as its groups and loops do.
//! - A **gate** is a point before a step where a host may have to wait: the start of the plan, a barrier, a batch, a
//!   splay, a slot or a lock. A step with `batches`, `concurrency` or `lock` is **limited**.
//! - A **window** is one limit in a step's `concurrency`, and a **slot** is one host's share of a window. A plain
//!   window counts all hosts together. A `per` window counts the hosts of each key separately.
//! - The **cap** limits how many hosts have work with the engine at once, over the whole run.
//! - A host's first failure is **charged** to a **budget**, which is the nearest `max_failures`.
//! - A **wind-down** closes the gates, for example when a budget is exceeded. Hosts continue as far as their next gate,
//!   and finish any limited group or handler that they are in.
//! - A resume **keeps** a step that need not run again, and **reattaches** to a task that was left running.

mod backlog;
mod barriers;
mod batches;
mod busy_monitor;
mod cap;
mod frame;
mod frame_id;
mod graph_info;
mod history;
mod host_set;
mod hosts;
mod protocol;
mod scheduler;
mod slots;

pub use history::{History, Outlook};
pub use protocol::*;
pub use scheduler::Scheduler;
