//! Words, and what the rest of a word means for an unquoted hole in it.

use std::borrow::Cow;

use super::{HOLE_BYTE, Scanner};
use crate::shell::HOLE;
use crate::shell::layout::{Bare, Caution, Quoting};

pub(super) struct Word<'a> {
    /// As written, less line continuations.
    pub text: Cow<'a, str>,
    /// The word's own places, quoted or not, but none inside a substitution.
    pub holes: Vec<usize>,
    /// Directly before `<`, `>` or `(`, which would take a number or a name for part of themselves.
    pub before_operator: bool,
    pub start: usize,
    /// Has an unquoted `[`, `{` or pattern group.
    has_brackets: bool,
    /// Has an unquoted `~` whose user name a value could complete.
    has_tilde: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Command,
    Argument,
    /// Exactly one word, taken as text: an assignment, or a file to redirect to.
    Operand,
    /// Exactly one word, where a keyword would count.
    Syntax,
    /// Inside `[[ ]]`, where a plain word may be an operator or a regular expression.
    Test,
}

impl<'a> Scanner<'a> {
    pub(super) fn word(&mut self) -> Word<'a> {
        let start = self.at;
        let mut holes = Vec::new();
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
                b'\'' => self.single_quotes(&mut holes),
                b'"' => self.double_quotes(&mut holes),
                b'`' => self.backticks(),
                b'$' => self.dollar(false),
                HOLE_BYTE => {
                    holes.push(self.layout.places.len());
                    self.hole(Quoting::Bare(Bare {
                        caution: Caution::All,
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
        Word { text, holes, before_operator, start, has_brackets, has_tilde }
    }

    /// The `( … )` of bash's `name=( … )`.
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
                    return self.unsure("an operator inside an array");
                }
                Some(_) => {
                    let word = self.word();
                    let has_subscript = word.text.starts_with('[');
                    if has_subscript {
                        self.require_integer_subscript(&word);
                    }
                    self.force(&word, if has_subscript { Role::Operand } else { Role::Argument });
                }
            }
        }
    }

    /// Decides how the word's unquoted holes are to be filled, now that its role is known.
    pub(super) fn force(&mut self, word: &Word, role: Role) {
        let alone = word.text.strip_prefix(HOLE) == Some("");
        let caution = match role {
            _ if word.before_operator || word.has_tilde => Caution::All,
            Role::Test => Caution::All,
            Role::Command | Role::Syntax if alone => Caution::KeywordsAndAssignments,
            // Only a word that starts as a path can't grow into a keyword or an assignment.
            Role::Command | Role::Syntax
                if !word.text.split(HOLE).next().is_some_and(|head| head.contains('/')) =>
            {
                Caution::All
            }
            _ if word.has_brackets => Caution::AllButNumbers,
            _ => Caution::None,
        };
        let one_word = !matches!(role, Role::Command | Role::Argument);
        for &index in &word.holes {
            if let Some(Quoting::Bare(bare)) =
                self.layout.places.get_mut(index).map(|place| &mut place.quoting)
            {
                *bare = Bare { alone, one_word, caution };
            }
        }
    }

    pub(super) fn require_integers(&mut self, word: &Word) {
        self.require_integers_before(word, usize::MAX);
    }

    /// Bash evaluates the subscript in `name[…]=value`, and lets it run on past blanks.
    pub(super) fn require_integer_subscript(&mut self, word: &Word) {
        let written = self.text(word.start, self.at);
        if written.matches('[').count() > written.matches(']').count() && !written.contains('=') {
            self.unsure("an array subscript with blanks in it");
        }
        let end = written.rfind("]=").or_else(|| written.rfind("]+="));
        self.require_integers_before(word, end.map_or(usize::MAX, |end| word.start + end));
    }

    fn require_integers_before(&mut self, word: &Word, end: usize) {
        for &index in &word.holes {
            if let Some(place) = self.layout.places.get_mut(index) {
                place.integer_only |= place.offset < end;
            }
        }
    }
}
