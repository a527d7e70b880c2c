//! Rewrites a script so that a failure in any stage of a pipeline fails the pipeline.
//!
//! `set -o pipefail` is not enough: dash lacks it, and it fails a stage merely because the next stage stopped reading.

use std::sync::LazyLock;

use super::fill::apply;
use super::layout::{Pipeline, TextEdit};
use super::scan;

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
    /// The status says whether the work was done.
    Command,
    /// The status answers a question. A command that cannot be run must not count as an answer.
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
    #[error("a pipeline can't be checked for failures between backticks that hold escaped quotes")]
    Backticks,
}

impl PipefailError {
    pub const HELP: &str =
        "rewrite that part, use `shell: bash`, or move the script to a `script` file";
}

/// The script to give to the program named `shell`. It is rewritten only for `sh`, dash, ash and bash.
pub fn with_pipefail(script: &str, shell: &str, purpose: Purpose) -> Result<String, PipefailError> {
    let (is_bash, is_guard) = (shell == "bash", purpose == Purpose::Guard);
    if !["sh", "dash", "ash", "bash"].contains(&shell) || !(is_guard || script.contains('|')) {
        return Ok(script.to_owned());
    }
    match rewrite(script, is_guard, is_bash) {
        // bash is started with `pipefail`, which may report too many failures but misses none.
        Err(_) if is_bash => Ok(script.to_owned()),
        rewritten => rewritten,
    }
}

fn rewrite(script: &str, is_guard: bool, is_bash: bool) -> Result<String, PipefailError> {
    let mut layout = scan(script);
    // Like a later stage, a negation hides that its command could not be run.
    layout.pipelines.retain(|it| it.stages.len() > 1 || (is_guard && it.negated));
    if !is_guard {
        (layout.substitutions, layout.lookups) = Default::default();
    }
    if layout.has_unread_pipeline {
        return Err(PipefailError::Backticks);
    }
    if let Some((from, what)) = layout.unclear {
        if layout.pipelines.iter().flat_map(|it| &it.stages).any(|stage| stage.end > from) {
            return Err(PipefailError::Unclear(what));
        }
        layout.substitutions.retain(|&offset| offset < from);
        layout.lookups.retain(|&offset| offset < from);
    }
    let has_nothing =
        layout.pipelines.is_empty() && layout.substitutions.is_empty() && layout.lookups.is_empty();
    if has_nothing || layout.needs_own_pipelines {
        return Ok(script.to_owned());
    }
    let mut free = DESCRIPTORS.into_iter().filter(|digit| !layout.descriptors.contains(digit));
    let (reports, output) = free.next().zip(free.next()).ok_or(PipefailError::NoDescriptors)?;
    let check = |&offset: &usize| TextEdit::insert(offset, "trap '_sortie_require $?' EXIT; ");
    let mut edits: Vec<_> = layout.substitutions.iter().map(check).collect();
    let line_ends: Vec<_> = script.match_indices('\n').map(|(offset, _)| offset).collect();
    for pipeline in layout.pipelines {
        let start = pipeline.stages.first().map_or(0, |stage| stage.start);
        let line = line_ends.partition_point(|&end| end < start) + 1;
        let rule = rule(&pipeline, is_guard, is_bash);
        edits.extend(wrap(script, pipeline, rule, line, (reports, output)));
    }
    edits.extend(layout.lookups.iter().map(|&offset| TextEdit::insert(offset, "_sortie_look_up ")));
    let functions = FUNCTIONS.chars().map(|character| match character {
        '8' => reports,
        '9' => output,
        other => other,
    });
    let setup = if is_guard { "_sortie_begin_guard; " } else { "_sortie_guard=no; " };
    Ok(apply(functions.chain(setup.chars()).collect(), script, edits))
}

/// The name of the rule by which `_sortie_status` decides the pipeline's status.
fn rule(pipeline: &Pipeline, is_guard: bool, is_bash: bool) -> &'static str {
    // A match by grep is valid however the earlier stages end. Many commands that report a state exit non-zero, as
    // `systemctl is-enabled` does.
    match (is_guard, pipeline.ends_in_search) {
        (false, false) => "all",
        (false, true) => "last_if_tested",
        (true, true) => "last",
        // A guard's "no" is not an error, so a failed stage must not reverse the answer that `sh` would give.
        (true, false) if is_bash => "all",
        (true, false) if pipeline.is_substituted => "last",
        (true, false) => "all_must_agree",
    }
}

fn wrap(
    script: &str,
    Pipeline { stages, rewrites, .. }: Pipeline,
    rule: &str,
    line: usize,
    (reports, output): (char, char),
) -> Vec<TextEdit> {
    let (Some(first), Some(last)) = (stages.first(), stages.last()) else { return Vec::new() };
    // These builtins describe the shell that runs them, which would be the wrapper.
    if matches!(script[first.clone()].split_whitespace().next(), Some("jobs" | "trap")) {
        return Vec::new();
    }
    let count = stages.len();
    let mut edits = vec![TextEdit::insert(first.start, " { { { ")];
    for (number, stage) in (1..).zip(&stages) {
        // The redirections keep the wrapper out of a trace by `set -x`.
        let begin = format!(
            " {{ {{ _sortie_begin {number} {count}; }} 2>/dev/null; ( {{ _sortie_enter && :; }} 2>/dev/null && :; "
        );
        edits.push(TextEdit::insert(stage.start, &begin));
    }
    edits.extend(rewrites);
    edits.extend(stages.iter().map(|stage| TextEdit::insert(stage.end, " ); _sortie_end; } ")));
    let status =
        format!("{{ {{ _sortie_quieten; }} 2>/dev/null; _sortie_status {count} {rule} {line}; }}");
    edits.push(TextEdit::insert(
        last.end,
        &format!("; }} {reports}>&1 | {status}; }} {output}>&1; }} "),
    ));
    edits
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_digits_that_are_replaced_are_only_descriptors() {
        let uses = ["&8", "8>", "&9", "9>", "9<", "fd/9"];
        let rest = uses.iter().fold(super::FUNCTIONS.clone(), |code, it| code.replace(it, ""));
        assert!(!rest.contains(['8', '9']), "{rest}");
    }
}
