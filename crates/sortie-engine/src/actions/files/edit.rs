//! Changes some lines of a file, and keeps every other byte.

use super::apply::{Wanted, converge};
use super::changes::{Attributes, Changes, Safeguards};
use super::diff::Secrecy;
use super::local::Content;
use super::look::{Asked, Found, Kind};
use crate::actions::remedy::no_effect;
use crate::event::Failure;
use crate::executor::{Halt, Task};

const LONGEST_EDITED: u64 = 16 << 20;

/// A change to the lines of one file.
pub(crate) trait Edit: Sync {
    /// Calls of look.sh that set `path`.
    fn locate(&self) -> Result<String, Failure>;

    /// A file that is missing has no lines, and is made if it gets some.
    fn apply(&self, found: &Found, lines: &mut Lines) -> Result<(), Failure>;

    /// The attributes of a folder and a file that have to be made.
    fn new_attributes(&self, _found: &Found) -> (Attributes, Attributes) {
        Default::default()
    }
}

pub(crate) async fn edit(task: &mut Task, edit: &impl Edit, secrecy: Secrecy) -> Result<(), Halt> {
    // The host would catch this run's own edits overlapping too, at the price of doing them again.
    let turns = task
        .run()
        .files
        .editing
        .lock()
        .entry(task.execution.hosts.name(task.on))
        .or_default()
        .clone();
    let _turn = task.bounded("another step was still editing a file", turns.lock()).await?;
    let editing = Editing { edit, secrecy };
    converge(task, &editing).await?;
    if !task.result.changed {
        return Ok(());
    }
    let left = editing.compare(task).await?;
    // The kernel need not show a setting as it was written.
    if left.notes.is_empty() || left.is_for_kernel {
        Ok(())
    } else {
        Err(no_effect(&left.summary()).into())
    }
}

struct Editing<'a, E> {
    edit: &'a E,
    secrecy: Secrecy,
}

impl<E: Edit> Wanted for Editing<'_, E> {
    async fn compare(&self, task: &Task) -> Result<Changes, Halt> {
        let calls = format!("{}describe\ninspect '' '' {LONGEST_EDITED}", self.edit.locate()?);
        let found = Found::by(task, &Asked::default(), &calls).await?;
        let old = found.answer.content.as_deref();
        if found.meta.is_some() && old.is_none() {
            found.expect(Kind::File)?;
            return Err(Failure::action(format!(
                "{} is too large to edit: the limit is 16 MiB",
                found.path.display()
            ))
            .into());
        }
        let mut lines = Lines::new(old.unwrap_or_default());
        self.edit.apply(&found, &mut lines)?;
        let (mut new, mut changes) = (lines.0.concat(), Changes::at(&found, Safeguards::default()));
        let before = old.unwrap_or_default();
        // The kernel reads a setting from the start of what is written, so an added line goes alone.
        if found.is_kernel_file() && new.len() > before.len() && new.starts_with(before) {
            new.drain(..before.len());
        }
        if new == before || found.is_set_to(&new) {
            return Ok(changes);
        }
        let (folder, file) = match found.expect(Kind::File)? {
            Some(_) => Default::default(),
            None => self.edit.new_attributes(&found),
        };
        changes.make_parents(&found, folder);
        changes.write_found(&found, new.clone().into(), file, 0o644);
        // No context: the rest of the file is not the plan's, and may hold secrets that it knows nothing of.
        changes.show_lines(task, &found, &new, self.secrecy, 0);
        let digest = match old {
            Some(old) => Some(Content::from(old.to_vec()).digest().await?),
            None => None,
        };
        changes.expect(&found, digest);
        Ok(changes)
    }
}

/// A file's lines, each with its own ending.
pub(crate) struct Lines(Vec<Vec<u8>>);

fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

impl Lines {
    fn new(bytes: &[u8]) -> Self {
        Self(bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect())
    }

    /// The indexes of the lines that pass `test`, which sees them without their endings.
    pub fn find(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        let lines = self.0.iter().map(|line| String::from_utf8_lossy(without_ending(line)));
        lines.enumerate().filter(|(_, line)| test(line)).map(|(index, _)| index).collect()
    }

    /// Replaces the line at `index`, or else adds one that ends as the others do.
    pub fn put(&mut self, index: Option<usize>, text: &str) {
        if let Some(line) = index.and_then(|index| self.0.get_mut(index)) {
            line.splice(..without_ending(line).len(), text.bytes());
            return;
        }
        let ended = self.0.iter().rfind(|line| line.ends_with(b"\n"));
        let ending = if ended.is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
        if let Some(last) = self.0.last_mut().filter(|last| !last.ends_with(b"\n")) {
            last.extend(ending.bytes());
        }
        self.0.push([text, ending].concat().into_bytes());
    }

    /// `indexes` are in order.
    pub fn remove(&mut self, indexes: &[usize]) {
        let mut all = 0..;
        self.0.retain(|_| all.next().is_some_and(|index| indexes.binary_search(&index).is_err()));
    }
}
