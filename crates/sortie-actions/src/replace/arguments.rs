//! The declaration of `replace`.

use sortie_plan::{Arguments as _, Content, Declaration, Effect, GuardedPath, arguments};

use crate::arguments::Writing;
use crate::edit::TextPattern;

pub fn declaration() -> Declaration {
    Declaration {
        name: "replace",
        help: "Replace each match of a regular expression in a file.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: Writing::check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The file on the host.
        #[argument(known_as(&["dest", "name"]))]
        path: GuardedPath,
        /// A regular expression, in which `^` and `$` match at each line.
        #[argument(known_as(&["regexp", "regex"]))]
        r#match: TextPattern,
        /// The new text. It may hold groups of `match`, as `\1` or `\g<name>`.
        #[argument(known_as(&["replace"]))]
        with: Content,
        writing: Writing,
    }
}
