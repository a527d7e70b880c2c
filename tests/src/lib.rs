//! Runs the real `sortie` binary in a folder of its own, for the end-to-end tests.
//!
//! ```no_run
//! use sortie_fleet::Fleet;
//! use sortie_tests::Project;
//!
//! let fleet = Fleet::any(2);
//! let project = Project::new().fleet(&fleet).plan(
//!     "
//!     targets: all
//!     steps:
//!       - {id: greet, run: echo hello}
//!     ",
//! );
//! let result = project.run(["run", "plan.yaml", "--json"]).success().json();
//! assert_eq!(result["hosts"]["host2"]["steps"]["greet"]["stdout"], "hello");
//!
//! project.run(["run", "nope.yaml"]).code(2).stdout_is("").stderr_has("nope.yaml");
//! ```
//!
//! A [`Project`] makes an [`Invocation`], which gives an [`Finished`], or a [`Running`] process to
//! signal, type at and wait for. Every wait fails after [`DEADLINE`] rather than hang.

mod browser;
#[cfg(test)]
mod cycles;
mod finished;
mod invocation;
mod project;
mod running;
mod text;

pub use browser::Browser;
pub use finished::Finished;
pub use invocation::Invocation;
pub use project::{Project, binary, repository};
pub use running::Running;
pub use rustix::process::Signal;
pub use sortie_fleet::{DEADLINE, wait_for, wait_until};
pub use text::unindent;
