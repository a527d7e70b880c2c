//! What differs in one step on one host.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use similar::TextDiff;
use sortie_actions::{LineCounts, holds_private_key};
use sortie_syntax::Diagnostic;
use sortie_syntax::mask::{MASK, Masker};

use crate::files::{Content, File, Uploads, is_private};
use crate::project_paths::ProjectPaths;
use crate::{Field, TaskReview};

/// After this many files of one step, the rest are listed without a diff.
const MAX_DIFFED_FILES: usize = 50;
const MAX_DIFFED_BYTES: u64 = 256 << 10;
/// After this time a diff is still correct, but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// One key or one file that differs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Difference {
    /// The key's name, or `file` for a local file that the step sends.
    pub name: String,
    /// The loop items that the difference applies to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<String>,
    /// The old value, or None if it was added. A file's value is its name and size.
    pub before: Option<String>,
    /// The new value, or None if it was removed.
    pub after: Option<String>,
    /// A unified diff, for a file or a text of several lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Whether the value is shown as written, because it reads something that only a run can know.
    pub decided_at_run_time: bool,
}

impl Difference {
    pub(super) fn of(name: &str, before: Option<String>, after: Option<String>) -> Option<Self> {
        if before == after {
            return None;
        }
        let is_long =
            [&before, &after].into_iter().flatten().any(|text| text.trim_end().contains('\n'));
        let differs_at_end =
            before.as_deref().map(str::trim_end) == after.as_deref().map(str::trim_end);
        let (old, new) =
            (before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
        let diff = (is_long || differs_at_end).then(|| unified(old, new));
        Some(Self { name: name.to_owned(), before, after, diff, ..Self::default() })
    }
}

fn unified(old: &str, new: &str) -> String {
    TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new).unified_diff().to_string()
}

/// The local files of one revision.
pub(super) struct Side<'a> {
    pub uploads: Uploads,
    pub paths: &'a ProjectPaths,
}

pub(super) struct Differ<'a> {
    pub old: Side<'a>,
    pub new: Side<'a>,
    pub masker: &'a Masker,
}

impl Differ<'_> {
    pub fn tasks(
        &mut self,
        old: &[TaskReview],
        new: &[TaskReview],
    ) -> Result<Vec<Difference>, Diagnostic> {
        let (old_tasks, new_tasks) =
            (numbered(old, |task| &task.items), numbered(new, |task| &task.items));
        let mut differences = Vec::new();
        for (key, was, is) in union(&old_tasks, &new_tasks) {
            let mut found = fields(was, is);
            // The files of a removed task are not read.
            if let Some(is) = is {
                found.extend(self.files(was, is)?);
            }
            if found.is_empty() && was.is_some() != is.is_some() && !key.0.is_empty() {
                let label = |task: Option<&TaskReview>| task.map(|task| task.items.join(", "));
                differences.extend(Difference::of("item", label(was), label(is)));
            }
            differences.extend(
                found
                    .into_iter()
                    .map(|difference| Difference { items: key.0.clone(), ..difference }),
            );
        }
        let order = |own: &IndexMap<(&Vec<String>, usize), _>, other: &IndexMap<_, _>| {
            let shared = own.keys().filter(|key| other.contains_key(*key));
            Some(shared.map(|(items, _)| items.join("/")).collect::<Vec<_>>().join(", "))
        };
        differences.extend(Difference::of(
            "items",
            order(&old_tasks, &new_tasks),
            order(&new_tasks, &old_tasks),
        ));
        Ok(differences)
    }

    fn files(
        &mut self,
        was: Option<&TaskReview>,
        is: &TaskReview,
    ) -> Result<Vec<Difference>, Diagnostic> {
        // A template is compared by its rendered content, which may be unchanged on this host.
        let Some(upload) = is.upload.as_ref().filter(|_| !is.has("content")) else {
            return Ok(Vec::new());
        };
        let is_sensitive = was.into_iter().chain([is]).any(|task| task.has("sensitive"));
        // Content that was hidden at the old revision stays hidden, unless the step now asks for a diff.
        let diff = is.diff.or(was.and_then(|task| task.diff).filter(|diff| !diff));
        let old = was
            .and_then(|task| task.upload.as_ref())
            .map(|upload| self.old.uploads.files(upload))
            .transpose()?;
        let (old, new) = (old.unwrap_or_default(), self.new.uploads.files(upload)?);
        let mut differences = Vec::new();
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (was, is) = (old.get(name), new.get(name));
            let is_secret =
                [was, is].into_iter().flatten().any(|file| file.content == Content::Secret);
            if is_secret || was.map(|file| &file.content) == is.map(|file| &file.content) {
                continue;
            }
            let describe = |side: &Side, file: &File| {
                format!("{} ({})", side.paths.name(&file.path), file.content)
            };
            let texts = (!is_sensitive && differences.len() < MAX_DIFFED_FILES)
                .then(|| self.text(was).zip(self.text(is)))
                .flatten();
            let mut difference = Difference {
                name: "file".to_owned(),
                before: was.map(|file| describe(&self.old, file)),
                after: is.map(|file| describe(&self.new, file)),
                ..Difference::default()
            };
            if let Some((old, new)) = texts.filter(|(old, new)| old != new) {
                let is_private = || {
                    is.zip(upload.path()).is_some_and(|(file, top)| is_private(&file.path, top))
                        || holds_private_key(&old)
                        || holds_private_key(&new)
                };
                if diff.unwrap_or_else(|| !is_private()) {
                    difference.diff = Some(unified(&old, &new));
                } else if let Some(after) = &mut difference.after {
                    *after += &format!(": {}", LineCounts::between(&old, &new));
                }
            }
            differences.push(difference);
        }
        Ok(differences)
    }

    /// Returns the file's masked text, or None if it is large or binary.
    fn text(&self, file: Option<&File>) -> Option<String> {
        let Some(file) = file else { return Some(String::new()) };
        let is_small =
            matches!(file.content, Content::Bytes { size, .. } if size <= MAX_DIFFED_BYTES);
        let text = std::fs::read_to_string(is_small.then_some(&file.path)?)
            .ok()
            .filter(|text| !text.contains('\0'))?;
        Some(self.masker.mask(&text).into_owned())
    }
}

fn fields(was: Option<&TaskReview>, is: Option<&TaskReview>) -> Vec<Difference> {
    let is_asked_for = is.is_some_and(|task| task.diff == Some(true));
    let [old, new] = [was, is]
        .map(|task| numbered(task.map_or(&[][..], |task| &task.fields), |field| &field.name));
    let mut differences = Vec::new();
    for ((name, _), was, is) in union(&old, &new).filter(|(_, was, is)| was != is) {
        let (was, is) = (was.map(|field| &**field), is.map(|field| &**field));
        let value = |field: &Field| match &field.error {
            Some(error) => format!("{}\n(this would fail: {error})", field.value.trim_end()),
            None => field.value.clone(),
        };
        let decided_at_run_time = is.or(was).is_some_and(|field| field.decided_at_run_time);
        if [was, is].into_iter().flatten().any(|field| field.private.is_some()) {
            let own = private_content(name, was, is, is_asked_for);
            differences
                .extend(own.map(|difference| Difference { decided_at_run_time, ..difference }));
            continue;
        }
        let (before, mut after) = (was.map(value), is.map(value));
        if before.as_deref() == Some(MASK) && after == before {
            after = Some(format!("{MASK} (changed)"));
        }
        let own = Difference::of(name, before, after);
        differences.extend(own.map(|difference| Difference { decided_at_run_time, ..difference }));
        for (read, after) in is.iter().flat_map(|field| &field.reads) {
            let before = was.and_then(|field| field.reads.get(read)).cloned();
            differences.extend(Difference::of(
                &format!("{name} reads {read}"),
                before,
                Some(after.clone()),
            ));
        }
        let unset = was.zip(is).filter(|(was, is)| was.value == is.value).into_iter();
        for (read, before) in unset.flat_map(|(was, is)| {
            was.reads.iter().filter(|(read, _)| !is.reads.contains_key(*read))
        }) {
            differences.extend(Difference::of(
                &format!("{name} reads {read}"),
                Some(before.clone()),
                None,
            ));
        }
    }
    differences
}

/// Compares the content of a file that is private in either revision.
fn private_content(
    name: &str,
    was: Option<&Field>,
    is: Option<&Field>,
    is_asked_for: bool,
) -> Option<Difference> {
    if was.zip(is).is_some_and(|(was, is)| was.has_same_value(is)) {
        return None;
    }
    let [old, new] =
        [was, is].map(|side| side.map(|field| field.private.as_ref().unwrap_or(&field.value)));
    if is_asked_for && is.is_some_and(|field| field.value != MASK) {
        return Difference::of(name, old.cloned(), new.cloned());
    }
    let counts = LineCounts::between(old.map_or("", |text| text), new.map_or("", |text| text));
    let after = is.map(|field| match &field.error {
        Some(error) => format!("{MASK} (this would fail: {error})"),
        None => format!("{MASK} ({counts})"),
    });
    Difference::of(name, was.map(|_| MASK.to_owned()), after)
}

/// Keys each entry by its name and a count, so that entries with the same name stay apart.
fn numbered<'a, T, K: std::hash::Hash + Eq>(
    entries: &'a [T],
    name: impl Fn(&'a T) -> &'a K,
) -> IndexMap<(&'a K, usize), &'a T> {
    let mut counts: IndexMap<&K, usize> = IndexMap::new();
    let number = |entry| {
        let count = counts.entry(name(entry)).or_default();
        *count += 1;
        ((name(entry), *count), entry)
    };
    entries.iter().map(number).collect()
}

/// Lists the removed keys, and then the other keys in their new order.
fn union<'m, K: std::hash::Hash + Eq + Copy, V: Copy>(
    old: &'m IndexMap<K, V>,
    new: &'m IndexMap<K, V>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> + 'm {
    let keys = old.keys().filter(|key| !new.contains_key(*key)).chain(new.keys());
    keys.map(|key| (*key, old.get(key).copied(), new.get(key).copied()))
}
