//! Reads enough of the shell's grammar to know the quoting at every hole, and to find pipelines.
//!
//! The scanner follows POSIX and the syntax that bash adds. Where dash, bash and BusyBox would disagree, it refuses
//! every later hole rather than guess.

mod commands;
mod expansions;
mod pipelines;
mod redirections;
mod simple_command;
mod words;

use super::HOLE;
use super::layout::{FillError, HereDocument, Hole, Quoting, ScriptLayout};

const HOLE_BYTE: u8 = HOLE as u8;
const MAX_DEPTH: usize = 64;

pub(crate) fn scan(code: &str) -> ScriptLayout {
    let mut scanner = ShellScanner {
        code,
        at: 0,
        end: code.len(),
        depth: 0,
        substitutions: 0,
        in_here_document: false,
        pending: Vec::new(),
        layout: ScriptLayout::default(),
    };
    while scanner.at < scanner.end {
        scanner.commands();
    }
    scanner.finish()
}

struct ShellScanner<'a> {
    code: &'a str,
    at: usize,
    /// The end of the script, or of the here-document being read.
    end: usize,
    depth: usize,
    /// How many `$( )` are open.
    substitutions: usize,
    in_here_document: bool,
    /// Here-documents whose bodies start after the next line break.
    pending: Vec<HereDocument>,
    layout: ScriptLayout,
}

impl<'a> ShellScanner<'a> {
    fn finish(mut self) -> ScriptLayout {
        // A hole that the scan did not record is refused, never passed through.
        let mut found = std::mem::take(&mut self.layout.holes).into_iter().peekable();
        for (offset, _) in self.code.match_indices(HOLE) {
            let refused = |what| Hole::new(offset, Quoting::Refused(FillError::Unclear(what)));
            let hole = found.next_if(|hole| hole.offset == offset);
            self.layout.holes.push(match self.layout.unclear {
                Some((from, what)) if from <= offset => refused(what),
                _ => hole.unwrap_or_else(|| refused("this syntax")),
            });
        }
        self.layout
    }

    fn byte_at(&self, offset: usize) -> Option<u8> {
        self.code.as_bytes().get(offset).copied().filter(|_| offset < self.end)
    }

    /// The next byte that the shell sees. The shell removes a backslash and line break before anything else.
    fn peek(&mut self) -> Option<u8> {
        while self.byte_at(self.at) == Some(b'\\') && self.byte_at(self.at + 1) == Some(b'\n') {
            self.at += 2;
        }
        self.byte_at(self.at)
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Whether `byte` comes after the next byte.
    fn second_is(&mut self, byte: u8) -> bool {
        let start = self.at;
        self.at += 1;
        let found = self.peek() == Some(byte);
        self.at = start;
        found
    }

    fn skip_blanks(&mut self) {
        while self.eat(b' ') || self.eat(b'\t') {}
    }

    fn text(&self, start: usize, end: usize) -> &'a str {
        self.code.get(start..end).unwrap_or_default()
    }

    /// Records the hole at the cursor, and steps over it.
    fn record_hole(&mut self, quoting: Quoting) {
        let nested = self.in_here_document && self.substitutions > 0;
        self.layout.holes.push(Hole { nested, ..Hole::new(self.at, quoting) });
        self.at += 1;
    }

    /// Steps over one byte of text in which nothing but a hole is special.
    fn step(&mut self, quoting: Quoting) {
        match self.byte_at(self.at) {
            Some(HOLE_BYTE) => self.record_hole(quoting),
            Some(_) => self.at += 1,
            None => {}
        }
    }

    fn holes_from(&mut self, first: usize) -> &mut [Hole] {
        self.layout.holes.get_mut(first..).unwrap_or_default()
    }

    fn mark_unclear(&mut self, what: &'static str) {
        self.layout.unclear.get_or_insert((self.at, what));
    }

    /// Records that the text ended inside a construct. In a here-document, shells disagree on which of the two ends
    /// first.
    fn unclosed(&mut self) {
        if self.in_here_document {
            self.mark_unclear("a here-document with an unclosed quote or substitution");
        }
    }

    fn descend(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            self.mark_unclear("nesting this deep");
            self.at = self.end;
            return;
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }
}

impl Hole {
    fn new(offset: usize, quoting: Quoting) -> Self {
        Self {
            offset,
            quoting,
            argument: false,
            evaluated: false,
            integer_only: false,
            nested: false,
        }
    }
}
