//! What the scanner learns about a script.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::{Diagnostic, Span};

#[derive(Debug, Default)]
pub(crate) struct ScriptLayout {
    /// Every hole, in order.
    pub holes: Vec<Hole>,
    /// The pipelines that have several stages or a `!`, except those that run in the background.
    pub(super) pipelines: Vec<Pipeline>,
    /// The script has a pipeline between backticks whose escapes prevent scanning it.
    pub(super) has_unread_pipeline: bool,
    /// The script uses a bash feature that looks inside a pipeline, or runs a function in another shell.
    pub(super) needs_own_pipelines: bool,
    /// The one-digit descriptors that redirections name.
    pub(super) descriptors: BTreeSet<char>,
    /// Where the commands of each `$( )` begin.
    pub(super) substitutions: Vec<usize>,
    /// Where each `command -v` and `type` begins.
    pub(super) lookups: Vec<usize>,
    /// Where the scanner stopped being sure, and why.
    pub(super) unclear: Option<(usize, &'static str)>,
    pub(super) here_documents: Vec<HereDocument>,
    /// Edits that keep the code before a hole from changing the meaning of the value.
    pub(super) repairs: Vec<TextEdit>,
}

#[derive(Debug, Default)]
pub(super) struct Pipeline {
    pub stages: Vec<Range<usize>>,
    pub negated: bool,
    /// The pipeline is inside `$( )` or backticks.
    pub is_substituted: bool,
    /// The last stage is a `grep` that writes to no file.
    pub ends_in_search: bool,
    /// Edits that rewrite bash's `|&` and `&>` so that they work inside a wrapped stage.
    pub rewrites: Vec<TextEdit>,
}

/// A position in a script where a value goes, and how the shell reads that position.
#[derive(Debug, Clone)]
pub(crate) struct Hole {
    pub offset: usize,
    pub quoting: Quoting,
    /// The hole is in an argument of a program, so `ps` shows it.
    pub argument: bool,
    /// The hole is a part, but not the whole, of the code that `eval` or `sh -c` runs.
    pub(super) evaluated: bool,
    /// The shell evaluates the value as a number or a variable, even when it is quoted.
    pub(super) integer_only: bool,
    /// The hole is inside both a `$( )` and a here-document, in either order.
    pub(super) nested: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    Bare(Bare),
    Single,
    Double,
    HereDocument { expands: bool },
    Comment,
    Refused(FillError),
}

/// The word around an unquoted hole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Bare {
    /// The hole is the whole word.
    pub(super) alone: bool,
    /// A second word here would be taken for something else, such as the command.
    pub(super) one_word: bool,
    pub(super) extra_quoting: ExtraQuoting,
}

/// Which plain words must still be quoted, because the surrounding text would give them a special meaning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ExtraQuoting {
    #[default]
    None,
    KeywordsAndAssignments,
    AllButNumbers,
    All,
}

#[derive(Debug, Clone)]
pub(super) struct HereDocument {
    pub delimiter: String,
    /// The word after `<<`, with its quotes.
    pub opening: Range<usize>,
    pub body: Range<usize>,
    /// The delimiter on the last line, if the script has that line.
    pub closing: Option<Range<usize>>,
    pub expands: bool,
    pub strips_tabs: bool,
}

#[derive(Debug, Clone)]
pub(super) struct TextEdit {
    pub range: Range<usize>,
    pub text: String,
}

impl TextEdit {
    pub fn insert(offset: usize, text: &str) -> Self {
        Self { range: offset..offset, text: text.to_owned() }
    }
}

/// Why a value cannot be put into its hole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FillError {
    #[error("a value can't be quoted safely between backticks")]
    Backticks,
    #[error("a value can't be quoted safely inside `${{…}}`")]
    Parameter,
    #[error("a value can't be quoted safely inside `$'…'`")]
    DollarQuotes,
    #[error("a value can't be part of a here-document's delimiter")]
    Delimiter,
    #[error("a value can't be quoted safely after {0}, which shells read in different ways")]
    Unclear(&'static str),
    #[error("the shell evaluates this place, so the value must be an integer")]
    NotAnInteger,
    #[error("a value with a line break can't stand in a comment")]
    LineBreakInComment,
    #[error("this list gives several words where the shell takes one")]
    SeveralWords,
    #[error("a second shell would read this value as code")]
    Evaluated,
    #[error("a script can't hold a NUL character")]
    Nul,
}

impl FillError {
    pub fn diagnostic(self, span: &Span) -> Diagnostic {
        let (code, help) = match self {
            Self::Backticks => ("template::unsafe_place", "write `$( … )` instead of backticks"),
            Self::Parameter => (
                "template::unsafe_place",
                "put it in a shell variable first: `fallback={{ x }}`, then `${name:-$fallback}`",
            ),
            Self::DollarQuotes => {
                ("template::unsafe_place", "close the quotes first: `$'\\t'{{ x }}`")
            }
            Self::Delimiter => (
                "template::unsafe_place",
                "use a fixed delimiter; the values in the body can't end it",
            ),
            Self::Unclear(_) => (
                "template::unsafe_place",
                "put it in a shell variable at the top of the script: `name={{ x }}`",
            ),
            Self::NotAnInteger => (
                "template::unsafe_value",
                "arithmetic, array subscripts and `>&` take only integers; try `| int`",
            ),
            Self::LineBreakInComment => (
                "template::unsafe_value",
                "remove the value, or write a template comment: `{# … #}`",
            ),
            Self::SeveralWords => {
                ("template::unsafe_value", "make one word of it with `| join(' ')` or `| to_json`")
            }
            Self::Evaluated => (
                "template::unsafe_value",
                "add `| quote` inside quotes, or pass it as an argument: `sh -c 'echo \"$1\"' sh {{ x }}`",
            ),
            Self::Nul => (
                "template::unsafe_value",
                "send binary data through `stdin`, or encode it with `| b64encode`",
            ),
        };
        Diagnostic::error(code, self.to_string()).at(span, "here").help(help)
    }
}
