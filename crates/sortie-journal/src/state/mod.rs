//! The state of a run, folded from its events.

mod step_state;

pub use step_state::StepState;
