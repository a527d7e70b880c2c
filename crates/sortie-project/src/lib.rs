//! Internal to sortie: turns what a user asks for into a compiled program, without connecting to a host.
//!
//! A [`Recipe`] says what was asked for. With `sortie.toml` and the inventory it gives [`Inputs`], and those
//! compile to [`Compiled`].

mod ansible_cfg;
mod compiled;
pub mod config;
mod host_query;
pub mod inputs;
pub mod journal;
pub mod libraries;
mod library_settings;
mod one_step;
pub mod options;
mod overlap_info;
pub mod paths;
mod plans;
mod recipe;
mod relocation;
pub mod secrets;
pub mod serve;
pub mod starter;
pub mod times;
mod variable_warnings;
mod vault_passwords;

pub use compiled::{Compiled, Inputs, Pinned};
pub use host_query::{HostQuery, select_names};
pub use journal::PlanName;
pub use one_step::STEP_SOURCE;
pub use options::{Exec, Options, Password, ResumeOptions};
pub use overlap_info::OverlapInfo;
pub use plans::load_plan;
pub use recipe::{Launch, Recipe, Work};
pub use relocation::{Relocation, follow_libraries};
