//! A first pass over a template's tokens: where its tags are, and which `${#` belong to the shell.

use std::ops::Range;

use minijinja::machinery::{self, Token};
use minijinja::{Error, ErrorKind};

use super::environment::syntax;
use super::rewrite::Rewrite;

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
    /// The text with each `${#` replaced by `${_`, so that it does not open a comment.
    pub masked: String,
    /// The ranges of literal text and strings, each with whether a `${#` there needs protecting.
    kept: Vec<(Range<usize>, bool)>,
    /// The start of a tag that is never closed.
    pub unclosed: Option<usize>,
    /// Why tokenizing stopped early. The parser can mistake that for the end of the text.
    pub unreadable: Option<Error>,
}

pub(super) fn range_of(span: machinery::Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

impl Tags {
    /// Reads as far as the tokens are valid. `bare` is for an expression with no tags.
    pub fn read(text: &str, bare: bool) -> Result<Self, Error> {
        let masked = if bare { text.to_owned() } else { text.replace("${#", "${_") };
        let (mut tags, mut kept) = (Vec::new(), Vec::new());
        let mut open: Option<Tag> = None;
        let mut operators = 0;
        let mut unreadable = None;
        let tokens = machinery::tokenize(&masked, bare, syntax());
        for (token, span) in tokens.map_while(|next| next.map_err(|e| unreadable = Some(e)).ok()) {
            let range = range_of(span);
            match token {
                Token::TemplateData(_) => {
                    kept.push((range.clone(), !opens_raw_block(&text[..range.start])))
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
                        kept.push((range, false));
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

    /// The text to compile. `${#` is restored wherever it will be printed, and is kept from opening a comment.
    pub fn unmask(&self, text: &str, rewrite: &mut Rewrite) -> String {
        let mut source = self.masked.clone();
        for (range, protect) in &self.kept {
            for (offset, _) in text[range.clone()].match_indices("${#") {
                let brace = range.start + offset + 1;
                source.replace_range(brace..brace + 2, "{#");
                if *protect {
                    rewrite.insert(brace, "{% raw %}");
                    rewrite.insert(brace + 2, "{% endraw %}");
                }
            }
        }
        source
    }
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

/// Whether `before` ends in `{% raw %}`.
fn opens_raw_block(before: &str) -> bool {
    let padding = |character: char| character.is_whitespace() || matches!(character, '-' | '+');
    let inside = before.trim_end().strip_suffix("%}").map(|rest| rest.trim_end_matches(padding));
    inside
        .and_then(|rest| rest.strip_suffix("raw"))
        .is_some_and(|rest| rest.trim_end_matches(padding).ends_with("{%"))
}
