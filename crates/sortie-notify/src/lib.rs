//! Internal to sortie: a plan's `notify`, which tells people how a run ended, or why it did not start.

mod chat;
mod delivery;
mod message;
mod no_run;
mod send;

pub use delivery::{Delivery, Notified};
pub use message::{Message, Verdict, brief, host_counts};
pub use no_run::{notify_of_refusal, without_run};
