//! Internal to sortie: the plan's types, checks and schema.
//!
//! A file becomes a [`Plan`] in two passes that need neither params nor hosts: `parse` reads its
//! keys, and `resolve` checks the names in its templates and orders its steps. [`compile`] joins
//! it with params and an inventory into a [`Program`], which is what runs.
//!
//! A state action, such as `copy`, is known here only by its [`Declaration`].

mod approver;
mod arg;
mod compile;
mod context;
mod declaration;
mod effects;
mod evaluate;
mod graph;
mod inputs;
mod keys;
mod mode;
mod model;
mod on_change;
mod optional;
mod params;
mod parse;
mod path_guard;
mod program;
mod reader;
mod resolve;
mod result_reads;
mod schedule;
mod schema;
mod shape;
mod step_ids;
mod template_file;
pub mod test_file;
mod units;
mod uses;

pub use approver::Approver;
pub use arg::{Arg, Env, FromValue, Parse, Sudo, ValueType, expected, invalid, scalar};
pub use compile::{CompileOptions, check, compile, compile_hostless};
pub use context::{
    Contexts, Decision, Item, Live, Offline, PinKey, Site, decide, decided_at_run_time,
};
pub use declaration::{
    ActionCall, Actions, AnyArg, Argument, ArgumentKind, Checks, Declaration, Effect,
    WrittenArgument, WrittenValue,
};
pub use evaluate::{
    ArgumentField, ArgumentType, Arguments, Content, Evaluated, Evaluation, GuardedPath,
    LocalOutput, LocalSource, LocalTemplate,
};
pub use graph::{
    Amount, Graph, Group, Jitter, Limits, Node, Retry, ScopeId, Section, StepId, Wait, Window,
};
pub use inputs::{INCLUDED_STEPS, OWN_KEYS, StepInputs};
pub use mode::Mode;
pub use model::action::{Action, Body, Command, SourceKind, WaitFor};
pub use model::plan::{Plan, absolute, local_path};
pub use model::step::{Candidate, Foreach, Guards, Implied, Lock, Settings, Step};
pub use model::vars::Var;
pub use on_change::Subject;
pub use optional::{Optional, required_script};
pub use params::{Given, Param, ParamKind, Params};
pub use parse::{
    MAX_PLAN_BYTES, PlanFiles, in_library, is_library_name, list_among, list_on_disk, split_library,
};
pub use path_guard::{MarkedValues, PathGuard};
pub use program::{OutputReader, Program, Scope, Secret, SecretSource};
pub use schedule::{CatchUp, ChatFormat, Notify, Occasion, Overlap, Recipient, Schedule, When};
pub use schema::{schema, test_schema};
pub use shape::Shape;
pub use sortie_inventory::HostId;
pub use units::{UnitError, format_duration, parse_duration};
