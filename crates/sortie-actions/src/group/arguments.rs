//! The declaration of `group`.

use sortie_plan::{Arguments as _, Checks, Declaration, Effect, arguments};

use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "group",
        help: "Make, change or remove a group of users.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The group.
        #[argument(shorthand)]
        name: String,
        /// Its number.
        gid: Option<u32>,
        /// Create it as a system group.
        system: bool = false,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
    }
}

fn check(step: &mut Checks) {
    if step.fixed("state") == Some(Presence::Absent) {
        step.refuse(&["gid", "system"], "with `state: absent`", "remove it");
    }
}
