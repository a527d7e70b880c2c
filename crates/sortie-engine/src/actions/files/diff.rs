//! Unified diffs that give no secret away.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use sortie_actions::{LineCounts, holds_private_key, is_private_mode};
use sortie_syntax::Text;

use crate::executor::Task;

/// Larger files get no diff.
pub(crate) const LONGEST_COMPARED: u64 = 256 << 10;
/// After this long a diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

/// Whether content was made from a secret, which a filter may have changed past masking.
#[derive(Clone, Copy, Default)]
pub(crate) struct Secrecy(pub bool);

impl Secrecy {
    pub fn of(task: &Task, text: &Text) -> Self {
        Self(task.execution.program.reads_secret(task.place.step, text.references()))
    }
}

pub(super) enum Diff {
    Shown(String),
    /// Only this is told, and the text says why.
    Counted(LineCounts, &'static str),
    NotText,
}

/// A file on a host, before and after.
pub(super) struct Comparand<'a> {
    pub path: &'a Path,
    /// None for a new file.
    pub old: Option<&'a [u8]>,
    pub new: &'a [u8],
    /// Other users can't read it, before or after.
    pub is_private: bool,
}

/// `context` is how many unchanged lines stand round a change.
pub(super) fn diff(task: &Task, file: Comparand<'_>, secrecy: Secrecy, context: usize) -> Diff {
    let (Some(before), Some(after)) = (text(file.old.unwrap_or_default()), text(file.new)) else {
        return Diff::NotText;
    };
    let masker = &task.run().masker;
    let is_private = || file.is_private || holds_private_key(before) || holds_private_key(after);
    let reason = match task.settings.diff {
        // The old file would show the secret's old value, which nothing masks.
        _ if secrecy.0 || masker.mask(after) != after || masker.mask(before) != before => {
            Some("the diff of a file that holds a secret is left out")
        }
        Some(false) => Some("`diff` is false"),
        None if is_private() || would_be_private(task, file.path) => {
            Some("the diff of a private file takes `diff: true`")
        }
        _ => None,
    };
    if let Some(reason) = reason {
        return Diff::Counted(LineCounts::between(before, after), reason);
    }
    let name = file.path.to_string_lossy().replace('\n', "\\n");
    let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
    let old_name = if file.old.is_some() { &name } else { "/dev/null" };
    Diff::Shown(lines.unified_diff().context_radius(context).header(old_name, &name).to_string())
}

/// Whether an earlier step of a dry run would have made the file, or a folder above it, private.
fn would_be_private(task: &Task, file: &Path) -> bool {
    let withheld = task.run().files.withheld_modes.lock();
    let Some(modes) = withheld.get(&task.execution.hosts.name(task.on)) else { return false };
    file.ancestors()
        .any(|path| modes.get(path).is_some_and(|&it| is_private_mode(it, path != file)))
}

fn text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}
