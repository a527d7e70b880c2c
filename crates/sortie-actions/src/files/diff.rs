//! Unified diffs that give no secret away.

use std::path::Path;

use similar::TextDiff;

use crate::context::CompareContext;
use crate::line_counts::{DIFF_TIMEOUT, LineCounts};
use crate::privacy::holds_private_key;

pub(crate) enum Diff {
    Shown(String),
    /// Only the counts are shown, for the reason given.
    Counted(LineCounts, &'static str),
    NotText,
}

/// A file on a host, before and after.
pub(crate) struct DiffInput<'a> {
    pub path: &'a Path,
    /// None for a new file.
    pub old: Option<&'a [u8]>,
    pub new: &'a [u8],
    /// Other users can't read it, before or after.
    pub is_private: bool,
    /// The new content was made from a secret, which a filter may have changed beyond what masking finds.
    pub is_secret: bool,
}

/// `radius` is how many unchanged lines are shown around a change.
pub(crate) fn diff(context: &CompareContext, file: DiffInput<'_>, radius: usize) -> Diff {
    let (Some(before), Some(after)) = (text(file.old.unwrap_or_default()), text(file.new)) else {
        return Diff::NotText;
    };
    let masker = &context.masker;
    let is_private = || file.is_private || holds_private_key(before) || holds_private_key(after);
    let reason = match context.diff {
        // The old version could show the secret's old value, which the masker does not know.
        _ if file.is_secret || masker.mask(after) != after || masker.mask(before) != before => {
            Some("the diff of a file that holds a secret is left out")
        }
        Some(false) => Some("`diff` is false"),
        None if is_private() || context.pending_modes.make_private(file.path) => {
            Some("the diff of a private file takes `diff: true`")
        }
        _ => None,
    };
    if let Some(reason) = reason {
        return Diff::Counted(LineCounts::between(before, after), reason);
    }
    let name = file.path.to_string_lossy().replace('\n', "\\n");
    let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(before, after);
    let old_name = if file.old.is_some() { &name } else { "/dev/null" };
    Diff::Shown(lines.unified_diff().context_radius(radius).header(old_name, &name).to_string())
}

fn text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}
