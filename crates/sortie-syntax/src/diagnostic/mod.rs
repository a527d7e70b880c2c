//! Errors and warnings that point into source files. Each carries the excerpts that are needed to show it.

mod snippets;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::Span;
use snippets::Snippets;

/// An excerpt keeps this many lines of a longer span.
const MAX_EXCERPT_LINES: usize = 40;
/// An excerpt keeps this many bytes on each side of a span, which matters in minified JSON.
const MAX_EXCERPT_MARGIN: usize = 1000;
/// miette can't draw a line wider than 65,535 columns, and a tab takes four.
const MAX_EXCERPT_SPAN: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// A range in a file. Lines and columns count from 1, and the end is exclusive.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Label {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    pub end_column: usize,
    pub label: String,
    /// The lines that the label touches.
    pub excerpt: String,
    /// How many characters of a very long first line the excerpt leaves out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub excerpt_offset: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Label {
    pub fn new(span: &Span, label: impl Into<String>) -> Label {
        let (source, text) = (&span.source, span.source.text());
        let mut start = span.valid_range().start;
        let mut end = start + span.text().trim_end_matches('\n').len();
        if start == text.len() {
            // The end of a file is shown on its last line of text.
            start = text.trim_end_matches('\n').len();
            end = start;
        }
        let shown_end = text.floor_char_boundary(end.min(start + MAX_EXCERPT_SPAN));
        let before =
            &text[text.ceil_char_boundary(start.saturating_sub(MAX_EXCERPT_MARGIN))..start];
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = &text[shown_end..text.floor_char_boundary(shown_end + MAX_EXCERPT_MARGIN)];
        let after = after.split('\n').next().unwrap_or_default();
        let touched = &text[start - before.len()..shown_end + after.len()];
        let shown = |line: &str| match source.is_secret() {
            true => "*".repeat(line.chars().count()),
            false => line.to_owned(),
        };
        let lines: Vec<_> = touched.split('\n').take(MAX_EXCERPT_LINES).map(shown).collect();
        let (line, column) = source.position(start);
        let (end_line, end_column) = source.position(end);
        Label {
            file: source.name().to_owned(),
            line,
            column,
            end_line,
            end_column,
            label: label.into(),
            excerpt: lines.join("\n"),
            excerpt_offset: column - 1 - before.chars().count(),
        }
    }
}

/// One error or warning. Its fields hold users' text unchanged; `Display` and miette show that text with control
/// characters made visible.
#[derive(Clone, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: String,
    pub message: String,
    pub help: Option<String>,
    /// The first label is the primary one.
    pub labels: Vec<Label>,
    #[serde(skip)]
    pub kind: DiagnosticKind,
    #[serde(skip)]
    snippets: LazySnippets,
}

/// Snippets that are built when first rendered. A clone builds its own, because the clone may be edited.
#[derive(Default)]
struct LazySnippets(OnceLock<Box<Snippets>>);

impl Clone for LazySnippets {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Marks the diagnostics that a caller handles instead of reporting them. The code is only for users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiagnosticKind {
    #[default]
    Other,
    /// A template reads something that only a real run knows.
    DecidedAtRunTime,
    /// A template reads something that differs from host to host.
    NotConstant,
    /// A template reads facts that have not been gathered. Bytes need no padding, which keeps every error small.
    NeedsFacts {
        /// The number of the host that has them.
        host: [u8; 4],
        /// The parts of them that are missing, as a set of bits.
        parts: [u8; 2],
    },
    /// A template reads a name that is not set.
    Undefined,
    /// Something could not be decrypted.
    Vault,
    MissingFile,
    DuplicateKey,
}

impl Diagnostic {
    pub fn error(code: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            code: code.to_owned(),
            message: message.into(),
            help: None,
            labels: Vec::new(),
            kind: DiagnosticKind::Other,
            snippets: LazySnippets::default(),
        }
    }

    pub fn warning(code: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(code, message) }
    }

    /// Adds a label, whose text may be empty.
    #[must_use]
    pub fn at(mut self, span: &Span, label: impl Into<String>) -> Diagnostic {
        self.labels.push(Label::new(span, label));
        self.snippets = LazySnippets::default();
        self
    }

    #[must_use]
    pub fn help(mut self, text: impl Into<String>) -> Diagnostic {
        self.help = Some(text.into());
        self
    }

    /// Sets the help to "did you mean …?" if one of `known` is close to `typed`.
    #[must_use]
    pub fn suggesting<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match suggest(typed, known) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    #[must_use]
    pub fn of_kind(mut self, kind: DiagnosticKind) -> Diagnostic {
        self.kind = kind;
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Rewrites the message, the help, and each label's text and excerpt.
    #[must_use]
    pub fn map_text(mut self, mut rewrite: impl FnMut(&str) -> String) -> Diagnostic {
        self.message = rewrite(&self.message);
        self.help = self.help.as_deref().map(&mut rewrite);
        for label in &mut self.labels {
            label.label = rewrite(&label.label);
            label.excerpt = rewrite(&label.excerpt);
        }
        self.snippets = LazySnippets::default();
        self
    }

    fn snippets(&self) -> &Snippets {
        self.snippets.0.get_or_init(|| Box::new(Snippets::new(&self.labels)))
    }
}

impl PartialEq for Diagnostic {
    fn eq(&self, other: &Self) -> bool {
        (self.severity, &self.code, &self.message, &self.help, &self.labels)
            == (other.severity, &other.code, &other.message, &other.help, &other.labels)
    }
}

impl Eq for Diagnostic {}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diagnostic")
            .field("severity", &self.severity)
            .field("code", &self.code)
            .field("message", &self.message)
            .field("help", &self.help)
            .field("labels", &self.labels)
            .finish()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.message))
    }
}

impl std::error::Error for Diagnostic {}

impl miette::Diagnostic for Diagnostic {
    fn code<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        Some(Box::new(printable(&self.code)))
    }

    fn severity(&self) -> Option<miette::Severity> {
        Some(match self.severity {
            Severity::Error => miette::Severity::Error,
            Severity::Warning => miette::Severity::Warning,
        })
    }

    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        Some(Box::new(printable(self.help.as_deref()?)))
    }

    fn source_code(&self) -> Option<&dyn miette::SourceCode> {
        (!self.labels.is_empty()).then(|| self.snippets() as &dyn miette::SourceCode)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = miette::LabeledSpan> + '_>> {
        (!self.labels.is_empty()).then(|| Box::new(self.snippets().labels()) as Box<_>)
    }
}

/// All the diagnostics of one pass, in the order in which they were found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn new() -> Diagnostics {
        Diagnostics::default()
    }

    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// The first error, for a caller that reports only one. There must be one.
    pub fn into_first(self) -> Diagnostic {
        self.into_iter().find(Diagnostic::is_error).expect("a failure comes with an error")
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(Diagnostic::is_error)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Diagnostics(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        self.0.extend(diagnostics);
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        Diagnostics(diagnostics.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// Prints one line for each diagnostic: `file:line:column: message`.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.0.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            if let Some(label) = diagnostic.labels.first() {
                write!(f, "{}:{}:{}: ", printable(&label.file), label.line, label.column)?;
            }
            write!(f, "{diagnostic}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostics {}

/// Replaces each character that a terminal would interpret, except newline and tab, with one visible character, so that
/// columns do not shift.
pub fn printable(text: &str) -> Cow<'_, str> {
    const CONTROL_PICTURES: u32 = 0x2400;
    fn stand_in(character: char) -> Option<char> {
        match character {
            '\n' | '\t' => None,
            '\0'..='\x1F' => char::from_u32(CONTROL_PICTURES + u32::from(character)),
            // These are the C1 controls, and the marks that change the direction of text.
            '\x7F'..='\u{9F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
                Some(char::REPLACEMENT_CHARACTER)
            }
            _ => None,
        }
    }
    if text.chars().any(|character| stand_in(character).is_some()) {
        text.chars().map(|character| stand_in(character).unwrap_or(character)).collect()
    } else {
        Cow::Borrowed(text)
    }
}

/// The known name of which `typed` is most likely a misspelling. In a tie, the first name wins.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 256;
    if typed.is_empty() || typed.len() > LONGEST_NAME {
        return None;
    }
    let lowercase = typed.to_lowercase();
    let allowed = (typed.chars().count() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|name| *name != typed && name.len().abs_diff(typed.len()) <= 2 * allowed)
        .map(|name| (strsim::osa_distance(&lowercase, &name.to_lowercase()), name))
        .filter(|&(distance, name)| distance <= allowed && distance < name.len().max(typed.len()))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}
