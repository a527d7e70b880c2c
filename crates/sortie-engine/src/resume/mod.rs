//! Works out what a resume does with each step on each host, before anything runs.
//!
//! 1. `versions` numbers the steps that earlier sessions ran, and `matching` finds them in today's plan.
//! 2. `pins` compiles that plan with the hosts and filters that its steps had.
//! 3. `past` replays each session on the plan as it was then.
//! 4. `decision` gives all the recorded work a fate, or refuses. The journal records what it decided.
//! 5. `state` turns the result into what the executor starts from.

mod choices;
mod decision;
mod fingerprints;
mod matching;
mod past;
mod pins;
mod preview;
mod state;
mod versions;

pub(crate) use choices::Choices;
pub(crate) use decision::{Decision, Session, decide};
pub(crate) use fingerprints::{of_rewritten, short_hash};
pub(crate) use pins::{Earlier, compile_resumed, pin_included};
pub use preview::{ResumePreview, StepPreview, Verdict, VerdictOnHosts};
pub(crate) use state::ResumeState;
