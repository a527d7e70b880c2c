//! The declaration of `unpack`.

use sortie_plan::{Arguments as _, Declaration, Effect, GuardedPath, LocalSource, arguments};

use crate::arguments::Attributes;

pub fn declaration() -> Declaration {
    Declaration {
        name: "unpack",
        help: "Put what a tar or zip archive holds in a folder on the host, if it differs.",
        known_as: &["unarchive"],
        arguments: Arguments::declare(),
        check: |_| {},
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// A local archive, relative to this file.
        #[argument(alternative)]
        src: Option<LocalSource>,
        /// An archive on the host.
        #[argument(alternative, known_as(&["remote_src", "copy"]))]
        host_src: Option<GuardedPath>,
        /// The folder on the host.
        dest: GuardedPath,
        /// How many folders to drop from the start of each name.
        #[argument(known_as(&["extra_opts", "strip_components"]))]
        strip: u32 = 0,
        /// Allow links that lead out of `dest`.
        outside_links: bool = false,
        attributes: Attributes,
    }
}
