//! The shared part of the actions that change some lines of a file, and keep every other byte.

mod lines;
mod pattern;
mod position;

pub(crate) use lines::Lines;
pub use pattern::{Pattern, TextPattern};
pub use position::Position;

use crate::action::{Change, StateAction, expect_no_change};
use crate::arguments::{Attributes, Writing};
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{FileChanges, Kind, PathState, Permissions, Safeguards, locate, probe_path};
use crate::probe::{Answer, Probe};
use crate::sources::FileContent;

pub(crate) const LONGEST_EDITED: u64 = 16 << 20;

/// A change to the lines of one file.
pub(crate) trait Edit: Send + Sync {
    /// A missing file has no lines, and is created if the edit adds some.
    fn apply(&self, host: &PathState, lines: &mut Lines) -> Result<(), ActionError>;

    /// The permissions of the folder and of the file, if they have to be created.
    fn new_permissions(&self, host: &PathState) -> (Permissions, Permissions) {
        (Permissions::default(), host.wanted(Kind::File, None, 0o644))
    }
}

/// The action that makes an [`Edit`].
pub(crate) struct EditFile<E> {
    pub edit: E,
    /// The path, unless the host has to work it out.
    pub path: Option<String>,
    /// Shell code that sets `path` for the functions of path_state.sh.
    pub locate: String,
    /// The new lines were made from a secret.
    pub is_secret: bool,
    pub attributes: Attributes,
    pub safeguards: Safeguards,
}

impl<E> EditFile<E> {
    pub fn new(
        edit: E,
        path: &str,
        writing: Writing,
        is_secret: bool,
    ) -> Result<Self, ActionError> {
        let (locate, safeguards) = (locate(path)? + "follow\n", Safeguards::of(&writing)?);
        Ok(Self {
            edit,
            path: Some(path.to_owned()),
            locate,
            is_secret,
            attributes: writing.attributes,
            safeguards,
        })
    }
}

impl<E: Edit> StateAction for EditFile<E> {
    fn edits_file(&self) -> bool {
        true
    }

    fn probe(&self) -> Option<Probe> {
        let calls = format!("{}describe\ninspect '' '' {LONGEST_EDITED}", self.locate);
        Some(
            self.path
                .iter()
                .fold(probe_path(&self.attributes, &calls), |probe, it| probe.about(it)),
        )
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        let host = PathState::new(answer, &self.attributes);
        let old = answer.content.as_deref();
        if host.stat.is_some() && old.is_none() {
            host.expect(Kind::File)?;
            let path = host.path.display();
            return Err(ActionError::new(format!(
                "{path} is too large to edit: the limit is 16 MiB"
            )));
        }
        let before = old.unwrap_or_default();
        let mut lines = Lines::new(before);
        self.edit.apply(&host, &mut lines)?;
        let mut new = lines.to_bytes();
        if new != before {
            self.edit.apply(&host, &mut lines)?;
            if lines.to_bytes() != new {
                let message = format!("each run would change {} again", host.path.display());
                return Err(ActionError::new(message).help(
                    "`match` also finds the new text: anchor it with `^` and `$`, or rule the new text out with `(?!…)`",
                ));
            }
        }
        // The kernel reads a setting from the start of what is written, so an added line is written alone.
        if host.is_kernel_file() && new.len() > before.len() && new.starts_with(before) {
            new.drain(..before.len());
        }
        let mut changes = FileChanges::at(&host, self.safeguards.clone());
        if new == before || host.is_set_to(&new) {
            host.stat.inspect(|old| changes.set_permissions(&host.path, old, host.wanted_of(old)));
            return Ok(Change::of_files(changes));
        }
        let (folder, file) = match host.expect(Kind::File)? {
            Some(old) => (Permissions::default(), host.wanted_of(&old)),
            None => self.edit.new_permissions(&host),
        };
        changes.make_parents(&host, folder);
        changes.write_probed(&host, new.clone().into(), file, 0o644);
        // No unchanged line is shown, since the rest of the file may hold secrets that the plan does not know.
        changes.show_lines(context, &host, &new, self.is_secret, 0);
        changes.expect(&host, old.map(|old| FileContent::from(old.to_vec()).digest()).transpose()?);
        Ok(Change::of_files(changes))
    }

    fn check(&self, answer: &Answer, context: &CompareContext) -> Result<(), ActionError> {
        let left = self.compare(answer, context)?;
        // The kernel need not show a setting as it was written.
        let is_kernel_file = PathState::new(answer, &Attributes::default()).is_kernel_file();
        expect_no_change(left.filter(|_| !is_kernel_file))
    }
}
