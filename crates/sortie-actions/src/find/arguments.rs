//! The declaration of `find`.

use sortie_plan::{Arguments as _, Declaration, Effect, arguments, words};

use std::time::Duration;

use crate::edit::Pattern;

pub fn declaration() -> Declaration {
    Declaration {
        name: "find",
        help: "List what folders on the host hold.",
        known_as: &[],
        arguments: Arguments::declare(),
        check: |_| {},
        effect: |_| Effect::ReadOnly,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// A folder on the host, or a list of them.
        #[argument(shorthand, not_empty, known_as(&["paths"]))]
        path: Vec<String>,
        /// Globs, of which the name must match one.
        #[argument(not_empty, known_as(&["patterns", "pattern"]))]
        name: Option<Vec<String>>,
        /// A regular expression that the name must match.
        #[argument(known_as(&["use_regex"]))]
        r#match: Option<Pattern>,
        /// The default is `file`.
        #[argument(known_as(&["file_type"]))]
        kind: Wanted = Wanted::File,
        /// Only what was last modified longer ago than this.
        #[argument(known_as(&["age"]))]
        older_than: Option<Duration>,
        /// Look in the folders inside too.
        recurse: bool = false,
        /// Also list names that start with a dot, and look in such folders.
        hidden: bool = false,
    }
}

words!(pub Wanted { File = "file", Directory = "directory", Link = "link", Any = "any" });
