//! The paths of whatever deletes or recurses, in which no value may leave a gap.

use sortie_plan::Optional;
use sortie_syntax::template::gaps::Allowed;
use sortie_syntax::{Diagnostic, Text};

use crate::executor::Task;

/// Checks a path on the host, and the `cwd` that it is relative to.
pub(crate) fn check_host_path(
    task: &Task,
    key: &str,
    written: &Text,
    path: &str,
    deletes: bool,
) -> Result<(), Diagnostic> {
    task.path_guard(task.place.step).check(key, written, path, Allowed::on_host(deletes))?;
    let is_relative = !path.starts_with('/') && path.split('/').next() != Some("~");
    let Some((written, guard)) = task.settings.cwd_template.as_deref().filter(|_| is_relative)
    else {
        return Ok(());
    };
    // One that is none would leave the path in another folder, as an empty one does.
    let cwd = written.if_set(&guard.contexts.at(guard.site.clone()))?.unwrap_or_default();
    // The path follows it, so a last slash is a gap in the middle, whatever the step does.
    guard.check("cwd", written, &cwd, Allowed::on_host(true))
}

/// Checks the `src` of a folder.
pub(crate) fn check_source_path(
    task: &Task,
    written: &Text,
    src: &str,
    deletes: bool,
) -> Result<(), Diagnostic> {
    task.path_guard(task.place.step).check("src", written, src, Allowed::in_source(deletes))
}
