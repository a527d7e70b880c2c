//! What each export format is given, and what it returns.

use std::time::Duration;

use sortie_plan::{Given, Schedule, format_duration};
use sortie_project::Options;
use sortie_syntax::value;

/// The `sortie run` command for one entry of one plan.
pub(super) struct Invocation<'a> {
    /// A unique name that is valid for a file, a unit or a Kubernetes object.
    pub name: &'a str,
    pub plan: &'a str,
    pub entry: &'a Schedule,
    pub program: &'a str,
    pub arguments: Vec<String>,
    pub folder: &'a str,
    pub has_shared_journal: bool,
}

pub(super) struct Rendered {
    /// Each file's extension and text.
    pub files: Vec<(&'static str, String)>,
    /// What the format does differently from the daemon.
    pub notes: Vec<String>,
}

/// A part of an entry that a format can't express.
#[derive(Debug, thiserror::Error)]
pub(super) enum Inexpressible {
    #[error("`every: {}`", format_duration(*.0))]
    Period(Duration),
    #[error("`L`, `W` or `#` in a day")]
    DayModifier,
    #[error("times between whole minutes")]
    Seconds,
    #[error("a day of the month and a weekday that must both match")]
    DayAndWeekday,
    #[error("a line break or a control character in a param or a path")]
    ControlCharacter,
}

pub(super) fn arguments(plan: &str, entry: &Schedule, options: &Options) -> Vec<String> {
    let plan = if plan.starts_with('-') { format!("./{plan}") } else { plan.to_owned() };
    let params = entry.params.iter().filter_map(|(name, given)| match given {
        Given::Text(text) => Some(format!("{name}={text}")),
        // Only a param whose default is null can be given as null.
        Given::Typed(typed) if typed.is_none() => None,
        Given::Typed(typed) | Given::Stored(typed) => Some(format!(
            "{name}={}",
            typed.as_str().map_or_else(|| value::to_json(typed).to_string(), str::to_owned)
        )),
    });
    let mut arguments: Vec<_> = ["run".to_owned(), plan].into_iter().chain(params).collect();
    arguments.extend(options.inventories.iter().map(|source| format!("--inventory={source}")));
    arguments.extend(options.hosts.iter().map(|list| format!("--hosts={list}")));
    arguments.extend(
        ["--dry-run", "--fail-on-change"].into_iter().filter(|_| entry.dry_run).map(str::to_owned),
    );
    arguments
}

/// Whether a word needs no quoting in any format.
pub(super) fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_./=:,".contains(character))
}
