//! `file`: makes a path a folder, an empty file, a link or absent, and sets its attributes.

pub mod arguments;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{
    FileChanges, Kind, PathState, Permissions, Safeguards, check_attributes, locate, probe_path,
};
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::{Arguments, FileState};

struct File {
    /// Shell code that sets `path`.
    locate: String,
    state: DesiredState,
    attributes: Attributes,
}

enum DesiredState {
    /// The path must exist, and may be of any kind.
    Existing,
    Folder,
    File,
    Link(String),
    Absent,
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { path, state, target, attributes } = arguments;
    check_attributes(&attributes)?;
    let refuse = |message: &str| Err(ActionError::new(message));
    let state = match (state, target) {
        (Some(FileState::Link) | None, Some(_)) if attributes.mode.is_some() => {
            return refuse("a link has no mode");
        }
        (Some(FileState::Link) | None, Some(target)) if !target.is_empty() => {
            DesiredState::Link(target)
        }
        (Some(FileState::Link), _) | (None, Some(_)) => return refuse("a link needs a `target`"),
        (Some(FileState::Directory), _) => DesiredState::Folder,
        (Some(FileState::File), _) => DesiredState::File,
        (Some(FileState::Absent), _) => DesiredState::Absent,
        (None, None) => DesiredState::Existing,
    };
    if matches!(state, DesiredState::Absent) {
        step.check_host_path(&path, true)?;
        let (text, trimmed) = (&path.text, path.text.trim_end_matches('/'));
        if trimmed == "~" || matches!(trimmed.rsplit('/').next(), Some("" | "." | "..")) {
            return refuse(&format!(
                "`{text}` is not removed: give the full name of what should go"
            ));
        }
    } else if attributes.mode.is_some() || attributes.owner.is_some() || attributes.group.is_some()
    {
        step.check_last_component(&path)?;
    }
    Ok(Box::new(File { locate: locate(&path.text)?, state, attributes }))
}

impl StateAction for File {
    fn probe(&self) -> Option<Probe> {
        let follow = if matches!(self.state, DesiredState::Link(_) | DesiredState::Absent) {
            ""
        } else {
            "follow\n"
        };
        Some(probe_path(&self.attributes, &format!("{}{follow}describe", self.locate)))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let host = PathState::new(answer, &self.attributes);
        let (path, mut changes) = (&host.path, FileChanges::at(&host, Safeguards::default()));
        let old = match self.state {
            DesiredState::Folder => host.expect(Kind::Folder)?,
            DesiredState::File => host.expect(Kind::File)?,
            DesiredState::Link(_) => host
                .expect(Kind::Link)
                .map_err(|error| error.help("remove it first, with `state: absent`"))?,
            DesiredState::Existing | DesiredState::Absent => host.stat,
        };
        match (&self.state, old) {
            (DesiredState::Absent, None) => {}
            (DesiredState::Absent, Some(old)) => changes.remove(path, old.kind),
            (DesiredState::Link(target), _)
                if host.target().is_none_or(|old| old.as_os_str() != target.as_str()) =>
            {
                changes.make_parents(&host, Permissions::default());
                changes.link((path, &host.base), old.as_ref(), Path::new(target), host.requested);
            }
            (_, Some(old)) => changes.set_permissions(path, &old, host.requested),
            (DesiredState::Folder, None) => changes.make_folder(path, host.requested),
            (DesiredState::File, None) => {
                changes.make_parents(&host, Permissions::default());
                changes.write_probed(&host, Vec::new().into(), host.requested, 0o644);
                changes.expect(&host, None);
            }
            (DesiredState::Existing | DesiredState::Link(_), None) => {
                let error = ActionError::new(format!("{} does not exist", path.display()));
                return Err(error.help("`state: file` or `state: directory` makes it"));
            }
        }
        Ok(Change::of_files(changes))
    }
}
