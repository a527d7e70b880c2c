//! The declaration of `line`.

use sortie_plan::{
    Arguments as _, Checks, Content, Declaration, Effect, GuardedPath, arguments, invalid,
};

use crate::arguments::{Presence, Writing};
use crate::edit::{Pattern, Position};

pub fn declaration() -> Declaration {
    Declaration {
        name: "line",
        help: "Keep a line in a file, or out of it.",
        known_as: &["lineinfile"],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The file on the host.
        #[argument(known_as(&["dest", "name"]))]
        path: GuardedPath,
        /// The whole line.
        line: Option<Content>,
        /// A regular expression for the line to replace or remove.
        #[argument(known_as(&["regexp", "regex"]))]
        r#match: Option<Pattern>,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
        position: Position,
        /// `line` may hold groups of `match`, as `\1` or `\g<name>`. Without a match, nothing changes.
        backrefs: bool = false,
        writing: Writing,
    }
}

fn check(step: &mut Checks) {
    if !step.has("state") || step.fixed("state") == Some(Presence::Present) {
        step.require_any(&["line"]);
        step.needs_value("line");
    } else {
        step.require_any(&["line", "match"]);
    }
    if step.fixed("state") == Some(Presence::Absent) {
        step.refuse(&["after", "before", "backrefs"], "with `state: absent`", "remove it");
    } else if step.fixed("backrefs") == Some(true) {
        step.require_any(&["match"]);
        step.refuse(&["after", "before"], "with `backrefs`", "no line is added: remove it");
    }
    Position::check(step);
    Writing::check(step);
    if step.literal("line").is_some_and(|line| line.trim_end_matches(['\r', '\n']).contains('\n')) {
        let help = "give each its own step, or use `foreach`";
        step.report("line", invalid("`line` holds several lines").help(help));
    }
}
