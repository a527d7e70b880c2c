//! The declaration of `file`.

use sortie_plan::{Arguments as _, Checks, Declaration, Effect, GuardedPath, arguments, words};

use crate::arguments::Attributes;

pub fn declaration() -> Declaration {
    Declaration {
        name: "file",
        help: "Make or remove a folder, a file or a link, and set its attributes.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// The path on the host.
        #[argument(known_as(&["dest", "name"]))]
        path: GuardedPath,
        /// What should be there.
        state: Option<FileState>,
        /// What a link points to.
        #[argument(path, known_as(&["src"]))]
        target: Option<String>,
        attributes: Attributes,
        /// Give the attributes to everything in the folder too.
        recurse: bool = false,
        /// Replace a file, a link or an empty folder that is of another kind than `state`.
        force: bool = false,
    }
}

words!(pub FileState { Directory = "directory", File = "file", Link = "link", Touch = "touch", Absent = "absent" });

fn check(step: &mut Checks) {
    let state = step.fixed("state");
    match state {
        Some(FileState::Link) => step.require_any(&["target"]),
        Some(other) => {
            step.refuse(&["target"], &format!("with `state: {other}`"), "only a link has a target");
        }
        None => step.require_any(&["state", "target", "mode", "owner", "group"]),
    }
    if let Some(other @ (FileState::File | FileState::Link | FileState::Touch)) = state {
        step.refuse(&["recurse"], &format!("with `state: {other}`"), "only a folder has it");
    } else if state != Some(FileState::Absent) && step.fixed("recurse") == Some(true) {
        step.require_any(&["mode", "owner", "group"]);
    }
    if !step.has("target") {
        step.only_with(&["force"], "state");
    }
    if state == Some(FileState::Absent) {
        step.refuse(
            &["mode", "owner", "group", "recurse", "force"],
            "with `state: absent`",
            "remove it",
        );
        step.deletes();
    }
}
