//! The declaration of `ensure`.

use sortie_plan::{
    ArgumentKind, ArgumentType, Arguments as _, Content, Declaration, Effect, Evaluated,
    Evaluation, Optional, WrittenArgument, arguments,
};

pub fn declaration() -> Declaration {
    Declaration {
        name: "ensure",
        help: "Run a command only if another shows that the host differs.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: |_| {},
        effect: |_| Effect::NotIdempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// A script that prints the state of the host, and changes nothing.
        current: PlanScript,
        /// What `current` should print.
        wanted: Content,
        /// A script that makes `current` print `wanted`.
        apply: PlanScript,
    }
}

/// A rendered script.
#[derive(Clone, Debug)]
pub struct PlanScript(pub String);

impl ArgumentType for PlanScript {
    const KIND: ArgumentKind = ArgumentKind::Script;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        Ok(written.script().map_or(Ok(None), |script| script.if_set(&task.context))?.map(Self))
    }
}
