//! Unified diffs that give no secret away.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use sortie_syntax::Text;

use crate::executor::Task;

/// Larger files get no diff.
pub(crate) const LONGEST_COMPARED: u64 = 256 << 10;
/// After this long a diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

/// Whether content was made from a secret, which a filter may have changed past masking.
#[derive(Clone, Copy, Default)]
pub(crate) struct Secrecy(bool);

impl Secrecy {
    pub fn of(task: &Task, text: &Text) -> Self {
        Self(task.execution.program.reads_secret(task.place.step, text.references()))
    }
}

pub(super) enum Diff {
    Shown(String),
    /// The old file would show the secret's old value, which nothing masks.
    Secret,
    NotText,
}

/// `old` is `None` for a new file. `context` is how many unchanged lines stand round a change.
pub(super) fn diff(
    task: &Task,
    path: &Path,
    old: Option<&[u8]>,
    new: &[u8],
    secrecy: Secrecy,
    context: usize,
) -> Diff {
    let (Some(before), Some(after)) = (text(old.unwrap_or_default()), text(new)) else {
        return Diff::NotText;
    };
    let masker = &task.run().masker;
    if secrecy.0 || masker.mask(after) != after || masker.mask(before) != before {
        return Diff::Secret;
    }
    let name = path.to_string_lossy().replace('\n', "\\n");
    let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
    let old_name = if old.is_some() { &name } else { "/dev/null" };
    Diff::Shown(lines.unified_diff().context_radius(context).header(old_name, &name).to_string())
}

fn text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}
