//! Works out what earlier sessions of a run have done, and whether today's plan can go on from there.

mod edits;
mod past;
mod pins;
pub(crate) mod removed_hosts;
mod step_matching;

pub(crate) use edits::{Reconciled, RefusedEdits, reconcile};
pub(crate) use past::ResumeState;
pub(crate) use pins::{compile_resumed, pin_included};
