//! Rewrites a script so that a failure in any stage of a pipeline fails the pipeline.
//!
//! `set -o pipefail` won't do: dash lacks it, and it fails a writer that only lost its reader.

use std::sync::LazyLock;

use super::fill::apply;
use super::place::{Edit, Pipeline};
use super::scan;

/// A bash script that holds one of these looks inside its pipelines, or runs its functions in another shell.
const BASH_SEES_PIPELINES: [&str; 6] =
    ["PIPESTATUS", "lastpipe", "+o pipefail", "export -f", "declare -f", "typeset -f"];

/// The descriptors that every shell can name, the least used first.
const DESCRIPTORS: [char; 7] = ['8', '7', '6', '5', '9', '4', '3'];

static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("pipefail.sh").lines().map(str::trim);
    let code = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let is_open = |line: &str| {
        ["{", " do", "then", "else", " in", ";;", " &", "*)"].iter().any(|end| line.ends_with(end))
    };
    code.flat_map(|line| [line, if is_open(line) { " " } else { "; " }]).collect()
});

/// What a script's exit status is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It says whether the work was done.
    Command,
    /// It answers a question, which a command that can't be run must not do.
    Guard,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PipefailError {
    #[error(
        "a pipeline can't be checked for failures after {0}, which shells read in different ways"
    )]
    Unclear(&'static str),
    #[error(
        "a pipeline can't be checked for failures unless two of the descriptors 3 to 9 are free"
    )]
    NoDescriptors,
}

/// The script to give to the program named `shell`. Only `sh`, dash, ash and bash get another than `script`.
pub fn with_pipefail(script: &str, shell: &str, purpose: Purpose) -> Result<String, PipefailError> {
    let is_bash = shell == "bash";
    let is_guard = purpose == Purpose::Guard;
    let applies = ["sh", "dash", "ash", "bash"].contains(&shell)
        && !BASH_SEES_PIPELINES.iter().any(|feature| script.contains(feature));
    if !applies || !(is_guard || script.contains('|')) {
        return Ok(script.to_owned());
    }
    match rewrite(script, is_guard) {
        // bash is started with `pipefail`, which errs on the side of failing.
        Err(_) if is_bash => Ok(script.to_owned()),
        rewritten => rewritten,
    }
}

fn rewrite(script: &str, is_guard: bool) -> Result<String, PipefailError> {
    let mut layout = scan(script);
    // A negation hides that its command could not be run, as a later stage does.
    layout.pipelines.retain(|it| it.stages.len() > 1 || (is_guard && it.negated));
    if !is_guard {
        (layout.substitutions, layout.lookups) = Default::default();
    }
    if let Some((from, what)) = layout.unclear {
        if layout.pipelines.iter().flat_map(|it| &it.stages).any(|stage| stage.end > from) {
            return Err(PipefailError::Unclear(what));
        }
        layout.substitutions.retain(|&offset| offset < from);
        layout.lookups.retain(|&offset| offset < from);
    }
    if layout.pipelines.is_empty() && layout.substitutions.is_empty() && layout.lookups.is_empty() {
        return Ok(script.to_owned());
    }
    let (reports, output) = free_descriptors(script)?;
    let check = |&offset: &usize| Edit::insert(offset, "trap '_sortie_require $?' EXIT; ");
    let mut edits: Vec<_> = layout.substitutions.iter().map(check).collect();
    for pipeline in layout.pipelines {
        edits.extend(wrap(script, pipeline, is_guard, (reports, output)));
    }
    edits.extend(layout.lookups.iter().map(|&offset| Edit::insert(offset, "_sortie_look_up ")));
    let functions = FUNCTIONS.chars().map(|character| match character {
        '8' => reports,
        '9' => output,
        other => other,
    });
    let setup =
        if is_guard { "_sortie_guard=yes; trap 'exit 127' USR1; " } else { "_sortie_guard=no; " };
    Ok(apply(functions.chain(setup.chars()).collect(), script, edits))
}

fn free_descriptors(script: &str) -> Result<(char, char), PipefailError> {
    let is_free = |digit: &char| {
        let uses = [format!("{digit}<"), format!("{digit}>"), format!("&{digit}")];
        !uses.iter().any(|redirection| script.contains(redirection))
    };
    let mut free = DESCRIPTORS.into_iter().filter(is_free);
    free.next().zip(free.next()).ok_or(PipefailError::NoDescriptors)
}

fn wrap(
    script: &str,
    Pipeline { stages, respellings, .. }: Pipeline,
    is_guard: bool,
    (reports, output): (char, char),
) -> Vec<Edit> {
    let (Some(first), Some(last)) = (stages.first(), stages.last()) else { return Vec::new() };
    // These builtins describe the shell that runs them, which would be the wrapper.
    if matches!(script[first.clone()].split_whitespace().next(), Some("jobs" | "trap")) {
        return Vec::new();
    }
    let count = stages.len();
    let found = if only_searches(&script[last.clone()], is_guard) { " found" } else { "" };
    let mut edits = vec![Edit::insert(first.start, " { { { ")];
    for (number, stage) in (1..).zip(&stages) {
        // The redirections keep the wrapper out of a trace by `set -x`.
        let begin = format!(
            " {{ {{ _sortie_begin {number} {count}; }} 2>/dev/null; ( {{ _sortie_enter && :; }} 2>/dev/null && :; "
        );
        edits.push(Edit::insert(stage.start, &begin));
    }
    edits.extend(respellings);
    edits.extend(stages.iter().map(|stage| Edit::insert(stage.end, " ); _sortie_end; } ")));
    let status = format!("{{ _sortie_status {count}{found}; }} 2>/dev/null");
    edits.push(Edit::insert(
        last.end,
        &format!("; }} {reports}>&1 | {status}; }} {output}>&1; }} "),
    ));
    edits
}

/// Whether `stage` is a `grep` whose output goes unused. What it has found is true however its
/// writer ends, and many writers that report a state exit non-zero, as `systemctl is-enabled` does.
fn only_searches(stage: &str, is_guard: bool) -> bool {
    let mut words = stage.split_whitespace();
    let name = words.next().and_then(|program| program.rsplit('/').next());
    let is_quiet = |word: &str| match word.strip_prefix("--") {
        Some(option) => matches!(option, "quiet" | "silent"),
        None => word.starts_with('-') && word.contains('q'),
    };
    let is_discarded = [" >/dev/null", " > /dev/null", "&>"].iter().any(|it| stage.contains(it));
    matches!(name, Some("grep" | "egrep" | "fgrep"))
        && (is_guard || is_discarded || words.any(is_quiet))
}
