//! Internal to sortie: runs the cases of `*.test.yaml` files.
//!
//! [`Suite::load`] joins a file with its plan and finds its mistakes. [`Case::run`] has the engine run the plan on
//! simulated hosts, and holds the run's events against what the case expects.

mod case;
mod judge;
mod junit;
mod names;
mod places;
mod scenario;
mod suite;
mod trace;

pub use case::{Case, Verdict};
pub use junit::junit;
pub use suite::Suite;
