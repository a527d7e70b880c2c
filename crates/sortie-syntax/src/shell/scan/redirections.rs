//! Redirections and here-documents.

use super::ShellScanner;
use super::words::WordRole;
use crate::shell::layout::{FillError, HereDocument, Quoting};

impl ShellScanner<'_> {
    pub(super) fn redirection(&mut self) {
        let reads = self.peek() == Some(b'<');
        self.at += 1;
        if reads && self.eat(b'<') && !self.eat(b'<') {
            return self.here_document_opening();
        }
        let duplicates = self.eat(b'&');
        if !duplicates && !self.eat(b'>') {
            self.eat(b'|');
        }
        self.skip_blanks();
        if self.peek() == Some(b'#') {
            return;
        }
        let target = self.word();
        self.assign_role(&target, WordRole::Operand);
        if duplicates {
            // Bash expands the word after `>&` twice unless it is a number.
            self.require_integers(&target);
            self.layout.descriptors.extend(target.text.parse::<char>());
        }
    }

    fn here_document_opening(&mut self) {
        let strips_tabs = self.eat(b'-');
        self.skip_blanks();
        let (start, first_hole) = (self.at, self.layout.holes.len());
        let word = self.word();
        let (delimiter, expands) = unquote(&word.text);
        if word.text.contains("$'")
            || word.text.contains("$\"")
            || delimiter.contains(['\n', '`', '('])
        {
            self.mark_unclear("this here-document's delimiter");
        }
        for hole in self.holes_from(first_hole) {
            hole.quoting = Quoting::Refused(FillError::Delimiter);
        }
        let opening = start..self.at;
        self.pending.push(HereDocument {
            delimiter,
            opening,
            body: 0..0,
            closing: None,
            expands,
            strips_tabs,
        });
    }

    /// Steps over a line break, and over the bodies of the here-documents opened before it.
    pub(super) fn line_break(&mut self) {
        self.at += 1;
        for mut document in std::mem::take(&mut self.pending) {
            let start = self.at;
            let after = self.find_closing(&mut document);
            document.body = start..self.at;

            let outer = (self.end, self.in_here_document);
            (self.at, self.end, self.in_here_document) = (start, document.body.end, true);
            self.descend(|scanner| scanner.here_document_body(document.expands));
            (self.end, self.in_here_document) = outer;
            self.at = after;
            self.layout.here_documents.push(document);
        }
    }

    fn here_document_body(&mut self, expands: bool) {
        while self.at < self.end {
            if expands {
                self.expanding_step(Quoting::HereDocument { expands });
            } else {
                self.step(Quoting::HereDocument { expands });
            }
        }
    }

    /// Moves to the start of the line that ends the body, and returns the offset at which the script continues.
    fn find_closing(&mut self, document: &mut HereDocument) -> usize {
        while self.at < self.end {
            let line = logical_line(self.text(self.at, self.end), document.expands);
            let line_end = self.at + line.len();
            let next = self.end.min(line_end + 1);
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == document.delimiter {
                document.closing = Some(line_end - line.len()..line_end);
                return next;
            }
            if line.contains('\n')
                && line.replace("\\\n", "").trim_start_matches('\t') == document.delimiter
            {
                self.mark_unclear("a here-document's delimiter that is split over lines");
            }
            if self.substitutions > 0 && line.starts_with(&document.delimiter) && line.contains(')')
            {
                self.mark_unclear("a `)` on the line that ends a here-document");
            }
            self.at = next;
        }
        self.unclosed();
        self.end
    }
}

/// The first line of `text`. With `joins`, the line continues past each escaped line break.
fn logical_line(text: &str, joins: bool) -> &str {
    let mut escaped = false;
    for (offset, byte) in text.bytes().enumerate() {
        if byte == b'\n' && !escaped {
            return &text[..offset];
        }
        escaped = joins && byte == b'\\' && !escaped;
    }
    text
}

/// A delimiter without its quotes, and whether it had none.
fn unquote(word: &str) -> (String, bool) {
    let mut delimiter = String::new();
    let mut open = None;
    let mut characters = word.chars().peekable();
    while let Some(character) = characters.next() {
        match (open, character) {
            (None, '\'' | '"') => open = Some(character),
            (Some(quote), _) if quote == character => open = None,
            (None, '\\') => delimiter.extend(characters.next()),
            (Some('"'), '\\') => {
                delimiter.push(characters.next_if(|next| "\\\"$`".contains(*next)).unwrap_or('\\'))
            }
            _ => delimiter.push(character),
        }
    }
    let expands = delimiter == word;
    (delimiter, expands)
}
