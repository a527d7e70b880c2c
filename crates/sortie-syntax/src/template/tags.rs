//! A first pass over a template's tokens: where its tags are, and which `${#` belong to the shell.

use std::ops::Range;

use minijinja::machinery::{self, Token};
use minijinja::{Error, ErrorKind};

use super::ansible;
use super::rewrite::Rewrite;
use super::rules::{Kind, Rules};

/// Compiling recurses once per operator in a chain, so the number of operators in a tag is limited.
const MAX_OPERATORS: usize = 400;

/// A `{{ }}` or `{% %}`.
#[derive(Debug, Clone)]
pub(super) struct Tag {
    pub outer: Range<usize>,
    /// The range from the first token inside the tag to the last.
    pub inner: Range<usize>,
    pub prints: bool,
}

pub(super) struct Tags {
    tags: Vec<Tag>,
    /// The text, at its own length, without what minijinja would misread: `${#` is `${_`, so that it does not open a
    /// comment.
    pub masked: String,
    kept: Vec<(Range<usize>, Literal)>,
    /// The start of a tag that is never closed.
    pub unclosed: Option<usize>,
    /// Why tokenizing stopped early. The parser can mistake that for the end of the text.
    pub unreadable: Option<Error>,
}

/// A part of a template that stands for itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Literal {
    Text,
    /// The text of a `raw` block, with the offset of the delimiter that ends the opening tag.
    Raw(usize),
    String {
        is_printed: bool,
    },
}

pub(super) fn range_of(span: machinery::Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

impl Tags {
    /// Reads as far as the tokens are valid. `bare` is for an expression with no tags.
    pub fn read(text: &str, bare: bool, rules: &Rules) -> Result<Self, Error> {
        let masked = if bare { text.to_owned() } else { mask(text, rules) };
        let (mut tags, mut kept) = (Vec::new(), Vec::new());
        let mut open: Option<Tag> = None;
        let mut operators = 0;
        let mut unreadable = None;
        let tokens = machinery::tokenize(&masked, bare, rules.syntax.clone());
        for (token, span) in tokens.map_while(|next| next.map_err(|e| unreadable = Some(e)).ok()) {
            let range = range_of(span);
            match token {
                Token::TemplateData(_) => {
                    let raw = raw_tag_end(&text[..range.start], rules);
                    kept.push((range, raw.map_or(Literal::Text, Literal::Raw)));
                }
                Token::VariableStart | Token::BlockStart => {
                    let prints = matches!(token, Token::VariableStart);
                    open = Some(Tag { inner: range.end..range.end, outer: range, prints });
                    operators = 0;
                }
                Token::VariableEnd | Token::BlockEnd => {
                    tags.extend(
                        open.take().map(|tag| Tag { outer: tag.outer.start..range.end, ..tag }),
                    );
                }
                _ => {
                    if let Some(tag) = &mut open {
                        tag.inner = if tag.inner.is_empty() { range.start } else { tag.inner.start }
                            ..range.end;
                    }
                    if matches!(token, Token::Str(_) | Token::String(_)) {
                        let is_printed = open.as_ref().is_some_and(|tag| tag.prints);
                        kept.push((range, Literal::String { is_printed }));
                    }
                    operators += usize::from(is_operator(&token));
                }
            }
            if operators > MAX_OPERATORS {
                let message = format!("an expression can have at most {MAX_OPERATORS} operators");
                return Err(Error::new(ErrorKind::SyntaxError, message));
            }
        }
        Ok(Self { tags, masked, kept, unclosed: open.map(|tag| tag.outer.start), unreadable })
    }

    /// The `{{ }}` that is the whole text, if there is one.
    pub fn only_expression(&self) -> Option<&Tag> {
        self.tags.first().filter(|tag| tag.prints && tag.outer == (0..self.masked.len()))
    }

    /// Like [`Self::only_expression`], but ignores surrounding blanks.
    pub fn only_expression_trimmed(&self) -> Option<&Tag> {
        self.tags.first().filter(|tag| tag.prints && tag.outer.len() == self.masked.trim().len())
    }

    pub fn around(&self, offset: usize) -> Option<&Tag> {
        self.tags
            .get(self.tags.partition_point(|tag| tag.outer.end <= offset))
            .filter(|tag| tag.outer.start <= offset)
    }

    /// The text to compile. What was masked is restored wherever it will be printed.
    pub fn unmask(&self, text: &str, rules: &Rules, rewrite: &mut Rewrite) -> String {
        let mut source = self.masked.clone();
        for (range, literal) in self.kept.iter().filter(|(range, _)| range.end > rules.header) {
            let range = range.start.max(rules.header)..range.end;
            let written = &text[range.clone()];
            source.replace_range(range.clone(), written);
            let offsets =
                |part| written.match_indices(part).map(|(offset, _)| range.start + offset);
            match *literal {
                Literal::String { is_printed } if rules.is_ansible() && written.contains('\\') => {
                    let is_raw = is_printed && rules.kind == Kind::Variable;
                    rewrite.replace(range, ansible::python::respell_string(written, is_raw));
                    continue;
                }
                Literal::String { .. } => continue,
                Literal::Text if self.masked[range.clone()].contains("${_") => {
                    for dollar in offsets("${#") {
                        rewrite.insert(dollar + 1, "{% raw %}");
                        rewrite.insert(dollar + 3, "{% endraw +%}");
                    }
                }
                // Jinja keeps the newline after `{% raw %}`, even with `trim_blocks`.
                Literal::Raw(end) if !text[..end].ends_with(['-', '+']) => rewrite.insert(end, "+"),
                Literal::Text | Literal::Raw(_) => {}
            }
            if rules.newline != "\n" {
                offsets("\n").for_each(|at| rewrite.replace(at..at + 1, rules.newline));
            }
        }
        source
    }
}

fn mask(text: &str, rules: &Rules) -> String {
    if !rules.is_ansible() {
        return text.replace("${#", "${_");
    }
    // These escapes may be incomplete, since Python does not always read them.
    let body = text[rules.header..].replace("\\x", "\\_").replace("\\u", "\\_");
    // In Ansible `${#` does open a comment. If nothing closes it, the shell's meaning is the only one left.
    let is_shell = rules.syntax.comment_delimiters().0 == "{#" && !text.contains("#}");
    "\n".repeat(rules.header) + &if is_shell { body.replace("${#", "${_") } else { body }
}

fn is_operator(token: &Token) -> bool {
    match token {
        Token::Ident(word) => matches!(*word, "and" | "or" | "not" | "if" | "is" | "in"),
        Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_) | Token::Float(_) => {
            false
        }
        Token::Comma
        | Token::Colon
        | Token::BracketClose
        | Token::ParenClose
        | Token::BraceClose => false,
        _ => true,
    }
}

/// If `before` ends in `{% raw %}`, the offset of its `%}`.
fn raw_tag_end(before: &str, rules: &Rules) -> Option<usize> {
    let padding = |character: char| character.is_whitespace() || matches!(character, '-' | '+');
    let (start, end) = rules.syntax.block_delimiters();
    let open = before.trim_end().strip_suffix(end)?;
    let rest = open.trim_end_matches(padding).strip_suffix("raw")?;
    rest.trim_end_matches(padding).ends_with(start).then_some(open.len())
}
