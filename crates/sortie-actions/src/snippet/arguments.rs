//! The declaration of `snippet`.

use sortie_plan::{Arguments as _, Checks, Content, Declaration, Effect, GuardedPath, arguments};

use crate::arguments::{Presence, Writing};
use crate::edit::Position;

pub fn declaration() -> Declaration {
    Declaration {
        name: "snippet",
        help: "Keep a marked block of lines in a file, or out of it.",
        known_as: &["blockinfile"],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The file on the host.
        #[argument(known_as(&["dest"]))]
        path: GuardedPath,
        /// What the block is called in its two marker lines.
        name: String,
        /// The lines between the markers.
        #[argument(known_as(&["block"]))]
        content: Option<Content>,
        /// How a comment starts in this file, or a whole comment with `%s` for its text. The default is `#`.
        #[argument(known_as(&["marker"]))]
        comment: String = "#".to_owned(),
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
        position: Position,
        writing: Writing,
    }
}

fn check(step: &mut Checks) {
    Presence::require_if_present(step, &["content"]);
    Position::check(step);
    Writing::check(step);
}
