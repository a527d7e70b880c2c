//! The declaration of `sysctl`.

use sortie_plan::{Arguments as _, Checks, Content, Declaration, Effect, arguments};

use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "sysctl",
        help: "Set a kernel parameter, now and at boot.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The parameter, such as `net.ipv4.ip_forward`.
        name: String,
        /// Its value.
        value: Option<Content>,
        /// The file that sets it at boot. The default is the one in /etc that sets it now, or one of sortie's own.
        #[argument(path, known_as(&["sysctl_file"]))]
        file: Option<String>,
        /// With `false`, it is set only at boot.
        #[argument(known_as(&["reload", "sysctl_set"]))]
        live: bool = true,
        /// With `true`, it is no error if the running kernel lacks it.
        #[argument(known_as(&["ignoreerrors"]))]
        optional: bool = false,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
    }
}

fn check(step: &mut Checks) {
    Presence::require_if_present(step, &["value"]);
    if step.fixed("state") == Some(Presence::Absent) {
        step.refuse(
            &["live", "optional"],
            "with `state: absent`",
            "the running kernel keeps its value",
        );
    }
}
