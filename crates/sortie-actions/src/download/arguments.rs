//! The declaration of `download`.

use sortie_plan::{Arguments as _, Content, Declaration, Effect, GuardedPath, arguments};

use super::checksum::Checksum;
use crate::arguments::Attributes;
use crate::web::Client;

pub fn declaration() -> Declaration {
    Declaration {
        name: "download",
        help: "Have the host download a file, if its own differs.",
        known_as: &["get_url"],
        arguments: Arguments::declare(),
        check: |step| step.only_with(&["password"], "user"),
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// An http or https URL.
        url: Content,
        /// The path on the host.
        dest: GuardedPath,
        /// What the file must have, as `sha256:HEX`, or with sha512, sha384, sha1 or md5.
        #[argument(known_as(&["sha256sum"]))]
        checksum: Option<Checksum>,
        /// With `false`, a file that is there keeps its content.
        #[argument(known_as(&["force"]))]
        overwrite: bool = true,
        attributes: Attributes,
        client: Client,
    }
}
