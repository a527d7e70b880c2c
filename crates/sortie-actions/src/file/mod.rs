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
    FileChanges, Kind, PathState, Permissions, RemoteTree, Safeguards, Stat, TREE_FUNCTIONS,
    check_attributes, locate, probe_path,
};
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::{Arguments, FileState};

struct File {
    path: String,
    /// Shell code that sets `path`.
    locate: String,
    state: DesiredState,
    attributes: Attributes,
    recurse: bool,
    force: bool,
}

enum DesiredState {
    /// The path must exist, and may be of any kind.
    Existing,
    Folder,
    File,
    /// A file, whose time is set to now.
    Touched,
    Link(String),
    Absent,
}

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { path, state, target, attributes, recurse, force } = arguments;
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
        (Some(FileState::Touch), _) => DesiredState::Touched,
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
    } else if recurse {
        step.check_host_path(&path, false)?;
        step.check_last_component(&path)?;
    } else if force || !attributes.is_empty() {
        step.check_last_component(&path)?;
    }
    Ok(Box::new(File {
        locate: locate(&path.text)?,
        path: path.text,
        state,
        attributes,
        recurse,
        force,
    }))
}

/// The state in which nothing is at `path`.
pub(crate) fn absent(path: &str) -> Prepared {
    let (state, attributes) = (DesiredState::Absent, Attributes::default());
    Ok(Box::new(File {
        locate: locate(path)?,
        path: path.to_owned(),
        state,
        attributes,
        recurse: false,
        force: false,
    }))
}

impl DesiredState {
    fn kind(&self) -> Option<Kind> {
        match self {
            Self::Folder => Some(Kind::Folder),
            Self::File | Self::Touched => Some(Kind::File),
            Self::Link(_) => Some(Kind::Link),
            Self::Existing | Self::Absent => None,
        }
    }
}

impl File {
    /// Returns what is at the path and stays, after it has noted the removal of what `force` replaces.
    fn kept(
        &self,
        host: &PathState,
        changes: &mut FileChanges,
    ) -> Result<Option<Stat>, ActionError> {
        let Some(kind) = self.state.kind() else { return Ok(host.stat) };
        match host.stat.filter(|old| old.kind != kind) {
            None => host.expect(kind),
            Some(old) if self.force && !host.answer.has("filled") => {
                // A file and a link replace each other in one move.
                if kind == Kind::Folder || old.kind == Kind::Folder {
                    changes.remove_first(&host.path, old.kind);
                    return Ok(None);
                }
                Ok(Some(old))
            }
            Some(old) if matches!(self.state, DesiredState::Touched) && !self.force => {
                Ok(Some(old))
            }
            Some(old) => Err(old.kind.instead_of(kind, &host.path).help(match self.force {
                true => "it is not empty: remove it first, with `state: absent`",
                false => "`force: true` replaces it",
            })),
        }
    }
}

impl StateAction for File {
    fn probe(&self) -> Option<Probe> {
        let stays_at_link = matches!(self.state, DesiredState::Link(_) | DesiredState::Absent)
            || (self.force && self.state.kind().is_some());
        let mut calls =
            format!("{}{}describe\n", self.locate, if stays_at_link { "" } else { "follow\n" });
        if self.force || self.recurse {
            calls += &format!(
                "{TREE_FUNCTIONS}{}look_inside {}",
                include_str!("probe.sh"),
                self.recurse
            );
        }
        Some(probe_path(&self.attributes, &calls).about(&self.path))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let host = PathState::new(answer, &self.attributes);
        let (path, mut changes) = (&host.path, FileChanges::at(&host, Safeguards::default()));
        let old = self.kept(&host, &mut changes)?;
        let is_replaced = self.force && old.is_some_and(|old| old.kind != Kind::File);
        match (&self.state, old) {
            (DesiredState::Absent, None) => {}
            (DesiredState::Absent, Some(old)) => changes.remove(path, old.kind),
            (DesiredState::Link(target), _)
                if host.target().is_none_or(|old| old.as_os_str() != target.as_str()) =>
            {
                changes.make_parents(&host, Permissions::default());
                changes.link((path, &host.base), old.as_ref(), Path::new(target), host.requested);
            }
            (DesiredState::File | DesiredState::Touched, _) if old.is_none() || is_replaced => {
                changes.make_parents(&host, Permissions::default());
                let wanted = host.wanted(Kind::File, None, 0o644);
                changes.write(
                    &host,
                    (path, &host.base),
                    old.as_ref(),
                    Vec::new().into(),
                    wanted,
                    0o644,
                );
                if old.is_none() {
                    changes.expect(&host, None);
                }
            }
            (state, Some(old)) => {
                changes.set_permissions(path, &old, host.wanted_of(&old));
                for (name, old) in RemoteTree::read(answer).entries {
                    changes.set_permissions(&path.join(name), &old, host.wanted_of(&old));
                }
                if matches!(state, DesiredState::Touched) {
                    changes.touch(path);
                }
            }
            (DesiredState::Folder, None) => {
                changes.make_folder(path, host.wanted(Kind::Folder, None, 0o755));
            }
            (_, None) => {
                let error = ActionError::new(format!("{} does not exist", path.display()));
                return Err(error.help("`state: file` or `state: directory` makes it"));
            }
        }
        Ok(Change::of_files(changes))
    }
}
