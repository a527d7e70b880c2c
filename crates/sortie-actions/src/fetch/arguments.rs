//! The declaration of `fetch`.

use sortie_plan::{Arguments as _, Declaration, Effect, GuardedPath, LocalOutput, arguments};

pub fn declaration() -> Declaration {
    Declaration {
        name: "fetch",
        help: "Bring a file from the host.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: |_| {},
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The path on the host.
        src: GuardedPath,
        /// The local folder. Each host's file goes under `dest/HOST/`.
        dest: LocalOutput,
    }
}
