//! A plan, its steps and their actions. These types hold each other, since a step can include a plan.

pub(crate) mod action;
mod bare_names;
pub(crate) mod plan;
pub(crate) mod step;
pub(crate) mod vars;
pub(crate) mod written;
