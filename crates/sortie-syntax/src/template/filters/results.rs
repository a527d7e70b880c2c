//! Tests on a step's result, as Ansible has them for a registered one.

use minijinja::Value;

use super::expected;
use crate::template::environment::Library;
use crate::value;

pub(super) fn register(library: &mut Library) {
    // A skipped step has not failed, so it has succeeded.
    for (name, field, wanted) in [
        ("changed", "changed", true),
        ("skipped", "skipped", true),
        ("failed", "failed", true),
        ("succeeded", "failed", false),
        ("success", "failed", false),
    ] {
        library.test(name, move |result: &Value| {
            if result.as_object().is_none() || value::is_list(result) {
                return Err(expected("a step's result", result));
            }
            let found = result.get_attr(field)?;
            value::check(&found).map(|()| found.is_true() == wanted)
        });
    }
}
