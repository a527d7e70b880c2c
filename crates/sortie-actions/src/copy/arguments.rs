//! The declaration of `copy`.

use sortie_plan::{Arguments as _, Checks, Declaration, Effect, LocalSource, arguments};

use crate::arguments::Upload;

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
    Upload::check(step);
    step.only_with(&["exclude", "delete", "decrypt"], "src");
    if step.fixed("delete") == Some(true) {
        step.deletes();
    }
}
