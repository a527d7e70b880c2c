//! Joins an action's declaration to its code.

use sortie_plan::{ActionCall, Arguments, Declaration};

use crate::action::Prepared;
use crate::step::StepContext;

type Prepare = dyn Fn(&ActionCall, &StepContext) -> Prepared + Send + Sync;

pub(crate) struct Definition {
    pub name: &'static str,
    pub declare: fn() -> Declaration,
    /// Evaluates a step's arguments, and passes them to the action's own `prepare`.
    pub prepare: Box<Prepare>,
    pub can_look_ahead: bool,
}

impl Definition {
    pub fn new<A: Arguments + 'static>(
        declare: fn() -> Declaration,
        prepare: fn(A, &StepContext) -> Prepared,
    ) -> Self {
        Self {
            name: declare().name,
            declare,
            prepare: Box::new(move |call, step| prepare(call.evaluate(&step.guard)?, step)),
            can_look_ahead: true,
        }
    }

    /// Marks an action that uses the network, the plan's own commands or much disk before it has found a change.
    pub fn only_in_turn(self) -> Self {
        Self { can_look_ahead: false, ..self }
    }
}
