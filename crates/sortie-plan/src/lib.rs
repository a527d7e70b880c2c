//! Internal to sortie: the plan's types, checks and schema.
//!
//! A file becomes a [`Plan`] in two passes that need neither params nor hosts: `parse` reads its
//! keys, and `resolve` checks the names in its templates and orders its steps. [`compile`] joins
//! it with params and an inventory into a [`Program`], which is what runs.

mod action;
mod arg;
mod compile;
mod context;
mod effects;
mod graph;
mod keys;
mod optional;
mod params;
mod parse;
mod path_guard;
mod pattern;
mod plan;
mod program;
mod resolve;
mod schedule;
mod schema;
mod step;
mod units;
mod written;

pub use action::{
    Action, Attributes, AuthorizedKey, Body, Command, CopyFile, Fetch, File, Line, Origin, Package,
    Service, User, WaitFor,
};
pub use arg::{
    Arg, Env, FileState, FromValue, Mode, PackageState, Parse, Presence, ServiceState, Sudo,
};
pub use compile::{CompileOptions, check, compile, compile_hostless};
pub use context::{Contexts, DECIDED_AT_RUN_TIME, Decision, Item, Live, Offline, Site, decide};
pub use graph::{Amount, Graph, Group, Jitter, Limits, Node, Retry, Section, StepId, Wait, Window};
pub use optional::{Optional, required_script};
pub use params::{Given, Param, ParamKind, Params};
pub use parse::read_template;
pub use path_guard::{MarkedValues, PathGuard};
pub use pattern::Pattern;
pub use plan::{Plan, ReadPlan, ReadTemplate, absolute, local_path, template_on_disk};
pub use program::{OutputReader, Program, Scope, ScopeId, Secret, SecretSource};
pub use schedule::{CatchUp, ChatFormat, Notify, Occasion, Overlap, Recipient, Schedule, When};
pub use schema::schema;
pub use sortie_inventory::HostId;
pub use step::{Foreach, Guards, Lock, Settings, Step};
pub use units::{UnitError, format_duration, parse_duration};
