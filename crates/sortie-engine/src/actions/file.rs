//! `file`: a folder, an empty file, a link or nothing, and its attributes.

use std::path::Path;

use sortie_actions::file::arguments::{Arguments, FileState};

use super::files::{
    Asked, Attributes, Changes, Found, Kind, Safeguards, Wanted, check_host_path, converge, locate,
};
use crate::event::Failure;
use crate::executor::{Halt, Task};

struct Entry {
    path: String,
    shape: Shape,
    asked: Asked,
}

enum Shape {
    /// Whatever is there.
    Existing,
    Folder,
    File,
    Link(String),
    Absent,
}

pub(super) async fn perform(task: &mut Task, file: Arguments) -> Result<(), Halt> {
    let path = file.path.text;
    let asked = Asked::new(file.attributes)?;
    let refuse = |message: &str| Err(Failure::action(message).into());
    let shape = match (file.state, file.target) {
        (Some(FileState::Link) | None, Some(_)) if asked.mode.is_some() => {
            return refuse("a link has no mode");
        }
        (Some(FileState::Link) | None, Some(target)) if !target.is_empty() => Shape::Link(target),
        (Some(FileState::Link), _) | (None, Some(_)) => return refuse("a link needs a `target`"),
        (Some(FileState::Directory), _) => Shape::Folder,
        (Some(FileState::File), _) => Shape::File,
        (Some(FileState::Absent), _) => Shape::Absent,
        (None, None) => Shape::Existing,
    };
    if matches!(shape, Shape::Absent) {
        check_host_path(task, "path", &file.path.template, &path, true)?;
        let trimmed = path.trim_end_matches('/');
        if trimmed == "~" || matches!(trimmed.rsplit('/').next(), Some("" | "." | "..")) {
            let message = format!("`{path}` is not removed: give the full name of what should go");
            return refuse(&message);
        }
    } else if !asked.is_empty() {
        task.path_guard(task.place.step).check_last("path", &file.path.template, &path)?;
    }
    converge(task, &Entry { path, shape, asked }).await
}

impl Wanted for Entry {
    async fn compare(&self, task: &Task) -> Result<Changes, Halt> {
        let follow =
            if matches!(self.shape, Shape::Link(_) | Shape::Absent) { "" } else { "follow\n" };
        let found =
            Found::by(task, &self.asked, &format!("{}{follow}describe", locate(&self.path)?))
                .await?;
        let (path, mut changes) = (&found.path, Changes::at(&found, Safeguards::default()));
        let old = match self.shape {
            Shape::Folder => found.expect(Kind::Folder)?,
            Shape::File => found.expect(Kind::File)?,
            Shape::Link(_) => found
                .expect(Kind::Link)
                .map_err(|failure| failure.help("remove it first, with `state: absent`"))?,
            Shape::Existing | Shape::Absent => found.meta,
        };
        match (&self.shape, old) {
            (Shape::Absent, None) => {}
            (Shape::Absent, Some(old)) => changes.remove(path, old.kind),
            (Shape::Link(target), _)
                if found.target().is_none_or(|old| old.as_os_str() != target.as_str()) =>
            {
                changes.make_parents(&found, Attributes::default());
                changes.link((path, &found.base), old.as_ref(), Path::new(target), found.asked);
            }
            (_, Some(old)) => changes.set_attributes(path, &old, found.asked),
            (Shape::Folder, None) => changes.make_folder(path, found.asked),
            (Shape::File, None) => {
                changes.make_parents(&found, Attributes::default());
                changes.write_found(&found, Vec::new().into(), found.asked, 0o644);
                changes.expect(&found, None);
            }
            (Shape::Existing | Shape::Link(_), None) => {
                let failure = Failure::action(format!("{} does not exist", path.display()));
                return Err(failure.help("`state: file` or `state: directory` makes it").into());
            }
        }
        Ok(changes)
    }
}
