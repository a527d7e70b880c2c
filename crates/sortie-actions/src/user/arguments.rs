//! The declaration of `user`.

use sortie_plan::{Arguments as _, Checks, Declaration, Effect, arguments};

use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "user",
        help: "Make, change or remove an account.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The account.
        name: String,
        /// Groups that it belongs to.
        groups: Vec<String> = Vec::new(),
        /// Its login shell.
        shell: Option<String>,
        /// Its home folder.
        #[argument(path)]
        home: Option<String>,
        /// Create it as a system account.
        system: bool = false,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
    }
}

fn check(step: &mut Checks) {
    if step.fixed("state") == Some(Presence::Absent) {
        step.refuse(&["groups", "shell", "home", "system"], "with `state: absent`", "remove it");
    }
}
