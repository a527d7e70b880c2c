//! Words, and what the rest of a word means for an unquoted hole in it.

use std::borrow::Cow;

use super::{HOLE_BYTE, ShellScanner};
use crate::shell::HOLE;
use crate::shell::layout::{Bare, ExtraQuoting, Quoting};

pub(super) struct Word<'a> {
    /// The word as written, without line continuations.
    pub text: Cow<'a, str>,
    /// The indices of the word's own holes, quoted or not. Holes inside a substitution are left out.
    pub hole_indices: Vec<usize>,
    /// The word comes directly before `<`, `>` or `(`, which would treat a number or a name as part of the operator.
    pub before_operator: bool,
    pub start: usize,
    /// The word has an unquoted `[`, `{` or pattern group.
    has_brackets: bool,
    /// The word has an unquoted `~` whose user name a value could complete.
    has_tilde: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WordRole {
    Command,
    Argument,
    /// Exactly one word, taken as text: an assignment, or a file to redirect to.
    Operand,
    /// Exactly one word, where a keyword would be recognized.
    Syntax,
    /// Inside `[[ ]]`, where a plain word may be an operator or a regular expression.
    Test,
}

impl<'a> ShellScanner<'a> {
    pub(super) fn word(&mut self) -> Word<'a> {
        let start = self.at;
        let mut indices = Vec::new();
        let (mut has_brackets, mut has_tilde) = (false, false);
        let mut groups = 0_usize;
        let mut previous = b' ';
        while let Some(byte) = self.peek() {
            match byte {
                b'<' | b'>' if self.second_is(b'(') => {
                    self.at += 1;
                    self.eat(b'(');
                    self.substitution();
                }
                b'(' if previous == b'=' && groups == 0 => self.descend(Self::array),
                b'(' if groups > 0
                    || (b"?*+@!".contains(&previous) && self.text(start, self.at) != "!") =>
                {
                    groups += 1;
                    has_brackets = true;
                    self.at += 1;
                }
                b')' if groups > 0 => {
                    groups -= 1;
                    self.at += 1;
                }
                b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')'
                    if groups == 0 =>
                {
                    break;
                }
                b'\\' => self.backslash(),
                b'\'' => self.single_quotes(&mut indices),
                b'"' => self.double_quotes(&mut indices),
                b'`' => self.backticks(),
                b'$' => self.dollar(false),
                HOLE_BYTE => {
                    indices.push(self.layout.holes.len());
                    self.record_hole(Quoting::Bare(Bare {
                        extra_quoting: ExtraQuoting::All,
                        one_word: true,
                        alone: false,
                    }));
                }
                _ => {
                    has_brackets |= matches!(byte, b'[' | b'{');
                    has_tilde |= byte == b'~' && !(self.at == start && self.second_is(b'/'));
                    self.at += 1;
                }
            }
            previous = byte;
        }
        let written = self.text(start, self.at);
        let text = if written.contains("\\\n") {
            written.replace("\\\n", "").into()
        } else {
            written.into()
        };
        let before_operator = matches!(self.peek(), Some(b'<' | b'>' | b'('));
        Word { text, hole_indices: indices, before_operator, start, has_brackets, has_tilde }
    }

    /// Reads the `( … )` of bash's `name=( … )`.
    fn array(&mut self) {
        self.at += 1;
        loop {
            self.skip_blanks();
            match self.peek() {
                None => return self.unclosed(),
                Some(b')') => return self.at += 1,
                Some(b'\n') => self.line_break(),
                Some(b'#') => self.comment(),
                Some(b';' | b'&' | b'|' | b'<' | b'>' | b'(') => {
                    return self.mark_unclear("an operator inside an array");
                }
                Some(_) => {
                    let word = self.word();
                    let has_subscript = word.text.starts_with('[');
                    if has_subscript {
                        self.require_integer_subscript(&word);
                    }
                    self.assign_role(
                        &word,
                        if has_subscript { WordRole::Operand } else { WordRole::Argument },
                    );
                }
            }
        }
    }

    /// Decides how the word's unquoted holes are to be filled, now that its role is known.
    pub(super) fn assign_role(&mut self, word: &Word, role: WordRole) {
        let alone = word.text.strip_prefix(HOLE) == Some("");
        let extra_quoting = match role {
            _ if word.before_operator || word.has_tilde => ExtraQuoting::All,
            WordRole::Test => ExtraQuoting::All,
            WordRole::Command | WordRole::Syntax if alone => ExtraQuoting::KeywordsAndAssignments,
            // Unless the word starts as a path, a value could turn it into a keyword or an assignment.
            WordRole::Command | WordRole::Syntax
                if !word.text.split(HOLE).next().is_some_and(|head| head.contains('/')) =>
            {
                ExtraQuoting::All
            }
            _ if word.has_brackets => ExtraQuoting::AllButNumbers,
            _ => ExtraQuoting::None,
        };
        let one_word = !matches!(role, WordRole::Command | WordRole::Argument);
        for &index in &word.hole_indices {
            if let Some(Quoting::Bare(bare)) =
                self.layout.holes.get_mut(index).map(|hole| &mut hole.quoting)
            {
                *bare = Bare { alone, one_word, extra_quoting };
            }
        }
    }

    pub(super) fn require_integers(&mut self, word: &Word) {
        self.require_integers_before(word, usize::MAX);
    }

    /// Bash evaluates the subscript in `name[…]=value`, and allows blanks in it.
    pub(super) fn require_integer_subscript(&mut self, word: &Word) {
        let written = self.text(word.start, self.at);
        if written.matches('[').count() > written.matches(']').count() && !written.contains('=') {
            self.mark_unclear("an array subscript with blanks in it");
        }
        let end = written.rfind("]=").or_else(|| written.rfind("]+="));
        self.require_integers_before(word, end.map_or(usize::MAX, |end| word.start + end));
    }

    fn require_integers_before(&mut self, word: &Word, end: usize) {
        for &index in &word.hole_indices {
            if let Some(hole) = self.layout.holes.get_mut(index) {
                hole.integer_only |= hole.offset < end;
            }
        }
    }
}
