//! The declaration of `git`.

use sortie_plan::{Arguments as _, Checks, Content, Declaration, Effect, GuardedPath, arguments};

pub fn declaration() -> Declaration {
    Declaration {
        name: "git",
        help: "Keep a checkout of a git repository at a ref.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The repository's URL, or its path on the host.
        #[argument(not_empty)]
        repo: Content,
        /// The folder on the host.
        dest: GuardedPath,
        /// A branch, a tag, a commit or a full ref. The default is the repository's default branch.
        #[argument(known_as(&["version", "branch", "refspec"]))]
        r#ref: Option<String>,
        /// Discard local changes and local commits.
        force: bool = false,
        /// With `false`, a checkout that is there stays as it is.
        update: bool = true,
        /// Fetch only this many commits.
        depth: Option<u32>,
        /// Check out the submodules too. The default is true.
        #[argument(known_as(&["recursive"]))]
        submodules: bool = true,
        /// Keep a bare copy of all the branches and tags.
        bare: bool = false,
        /// Trust the key of an SSH server that the host has not met yet.
        #[argument(known_as(&["accept_hostkey", "accept_newhostkey"]))]
        accept_host_key: bool = false,
    }
}

fn check(step: &mut Checks) {
    if step.fixed("bare") == Some(true) {
        step.refuse(
            &["ref", "submodules"],
            "with `bare`",
            "a bare copy has every branch, and no files",
        );
    }
}
