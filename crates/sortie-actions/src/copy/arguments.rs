//! The declaration of `copy`.

use sortie_plan::{
    Arguments as _, Checks, Declaration, Effect, GuardedPath, LocalSource, arguments,
};

use crate::arguments::{Upload, Writing};

pub fn declaration() -> Declaration {
    Declaration {
        name: "copy",
        help: "Put a file or a folder on the host, if it differs.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The local path, relative to this file.
        #[argument(alternative)]
        src: Option<LocalSource>,
        /// A path on the host to copy from.
        #[argument(alternative, known_as(&["remote_src"]))]
        host_src: Option<GuardedPath>,
        upload: Upload,
        /// Globs for the files of a folder to leave out.
        #[argument(exclusions, previewed_last)]
        exclude: Vec<String> = Vec::new(),
        /// Remove the files under `dest` that the folder lacks.
        #[argument(previewed_last)]
        delete: bool = false,
        /// Decrypt the files that are encrypted with Ansible Vault. The default is true.
        #[argument(decryption, previewed_last)]
        decrypt: bool = true,
    }
}

fn check(step: &mut Checks) {
    Writing::check(step);
    step.only_with(&["decrypt"], "src");
    if !step.has("host_src") {
        step.only_with(&["exclude", "delete"], "src");
    }
    if step.fixed("delete") == Some(true) {
        step.deletes();
    }
}
