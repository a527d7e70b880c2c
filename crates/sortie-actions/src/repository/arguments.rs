//! The declaration of `repository`.

use sortie_plan::{Arguments as _, Checks, Content, Declaration, Effect, arguments};

use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "repository",
        help: "Keep a source of packages for apt or dnf, with its signing key.",
        known_as: &["apt_repository", "yum_repository", "deb822_repository", "apt_key", "rpm_key"],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// What its files are called.
        #[argument(known_as(&["filename"]))]
        name: String,
        /// Where it is.
        #[argument(not_empty, known_as(&["repo", "baseurl", "uris"]))]
        url: Option<Content>,
        /// Its public key: an https URL, the armored text, or the path of a file on the host.
        #[argument(not_empty, known_as(&["gpgkey", "signed_by"]))]
        key: Option<Content>,
        /// For apt, the release. The default is the host's own.
        #[argument(known_as(&["codename", "suites"]))]
        suite: Option<String>,
        /// For apt. The default is `main`.
        #[argument(not_empty)]
        components: Option<Vec<String>>,
        /// For apt. The default is all of the host's.
        #[argument(not_empty, known_as(&["arch"]))]
        architectures: Vec<String> = Vec::new(),
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
    }
}

fn check(step: &mut Checks) {
    Presence::require_if_present(step, &["url"]);
}
