//! The declaration of `stat`.

use sortie_plan::{Arguments as _, Declaration, Effect, GuardedPath, arguments};

pub fn declaration() -> Declaration {
    Declaration {
        name: "stat",
        help: "Tell what is at a path on the host.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: |_| {},
        effect: |_| Effect::ReadOnly,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The path on the host.
        #[argument(shorthand)]
        path: GuardedPath,
        /// Tell about what a link leads to, and not about the link.
        follow: bool = false,
        /// Also give the SHA-256 of a file.
        #[argument(known_as(&["get_checksum", "checksum_algorithm"]))]
        checksum: bool = false,
    }
}
