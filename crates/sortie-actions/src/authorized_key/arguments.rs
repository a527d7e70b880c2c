//! The declaration of `authorized_key`.

use sortie_plan::{Arguments as _, Content, Declaration, Effect, arguments};

use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "authorized_key",
        help: "Let an SSH key log in, or stop it.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: |step| {
            if step.fixed("state") == Some(Presence::Absent) {
                step.refuse(&["exclusive"], "with `state: absent`", "remove it");
            }
        },
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The account. The default is the one that the step runs as.
        user: Option<String>,
        /// The public key, as a line of `authorized_keys`.
        #[argument(not_empty)]
        key: Content,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
        /// Remove every other key.
        exclusive: bool = false,
    }
}
