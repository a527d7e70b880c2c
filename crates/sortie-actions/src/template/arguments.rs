//! The declaration of `template`.

use sortie_plan::{Arguments as _, Declaration, Effect, LocalTemplate, arguments};
use sortie_syntax::template::Dialect;

use crate::arguments::{Upload, Writing};

pub fn declaration() -> Declaration {
    Declaration {
        name: "template",
        help: "Render a file and put it on the host, if it differs.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: Writing::check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The local path, relative to this file.
        #[argument(alternative)]
        src: Option<LocalTemplate>,
        upload: Upload,
        /// `ansible` renders the template as Ansible does, with its names for variables and facts.
        #[argument(dialect, previewed_last)]
        dialect: Dialect = Dialect::Sortie,
    }
}
