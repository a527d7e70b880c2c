//! Quotes, and everything that starts with `$`.

use super::{HOLE_BYTE, ShellScanner};
use crate::shell::is_name_byte;
use crate::shell::layout::{FillError, Quoting, TextEdit};

impl ShellScanner<'_> {
    /// Reads a backslash and what it escapes. A backslash before a value is a literal backslash.
    pub(super) fn backslash(&mut self) {
        self.at += 1;
        match self.byte_at(self.at) {
            Some(HOLE_BYTE) => self.layout.repairs.push(TextEdit::insert(self.at, "\\")),
            Some(_) => self.at += 1,
            None => {}
        }
    }

    pub(super) fn single_quotes(&mut self, indices: &mut Vec<usize>) {
        self.at += 1;
        while let Some(byte) = self.byte_at(self.at) {
            match byte {
                b'\'' => return self.at += 1,
                HOLE_BYTE => indices.push(self.layout.holes.len()),
                _ => {}
            }
            self.step(Quoting::Single);
        }
        self.unclosed();
    }

    pub(super) fn double_quotes(&mut self, indices: &mut Vec<usize>) {
        self.at += 1;
        while let Some(byte) = self.peek() {
            match byte {
                b'"' => return self.at += 1,
                HOLE_BYTE => indices.push(self.layout.holes.len()),
                _ => {}
            }
            self.expanding_step(Quoting::Double);
        }
        self.unclosed();
    }

    /// Steps over one byte or construct, in text where only `\`, `$` and backticks are special.
    pub(super) fn expanding_step(&mut self, quoting: Quoting) {
        match self.peek() {
            Some(b'\\') => self.backslash(),
            Some(b'`') => self.backticks(),
            Some(b'$') => self.dollar(true),
            _ => self.step(quoting),
        }
    }

    pub(super) fn backticks(&mut self) {
        let start = self.at + 1;
        self.refuse_until(b'`', FillError::Backticks);
        let Some(text) = self.text(start, self.at).strip_suffix('`') else { return };
        // The shell undoes these escapes before it reads the commands.
        let escapes = ["\\`", "\\\"", "\\$(", "\\\\'", "\\\\ ", "\\\\;", "\\\\|", "\0"];
        if escapes.iter().any(|escape| text.contains(escape)) {
            self.layout.has_unread_pipeline |= text.replace("||", "").contains('|');
            return;
        }
        let outer = (self.at, self.end, std::mem::take(&mut self.pending), self.layout.unclear);
        (self.at, self.end) = (start, self.at - 1);
        self.record_substitution();
        self.substitutions += 1;
        self.descend(|scanner| _ = scanner.commands());
        self.substitutions -= 1;
        (self.at, self.end, self.pending, self.layout.unclear) = outer;
    }

    /// Records where a substitution's commands begin. bash's `$(<FILE)` is left out, because nothing may be added to
    /// it.
    fn record_substitution(&mut self) {
        if !self.text(self.at, self.end).trim_start().starts_with('<') {
            self.layout.substitutions.push(self.at);
        }
    }

    /// Reads from an opening quote to its unescaped closing quote, and refuses any hole between them.
    fn refuse_until(&mut self, closing: u8, refusal: FillError) {
        self.at += 1;
        while let Some(byte) = self.byte_at(self.at) {
            if byte == closing {
                return self.at += 1;
            }
            if byte == b'\\' {
                self.at += 1;
            }
            self.step(Quoting::Refused(refusal));
        }
        self.unclosed();
    }

    pub(super) fn dollar(&mut self, quoted: bool) {
        let dollar = self.at;
        self.at += 1;
        let name = self.text(self.at, self.end).trim_start_matches(['{', '#']);
        self.layout.needs_own_pipelines |= name.starts_with("PIPESTATUS");
        match self.peek() {
            Some(HOLE_BYTE) => self.layout.repairs.push(TextEdit::insert(dollar, "\\")),
            Some(b'(') => {
                self.at += 1;
                if self.peek() == Some(b'(') {
                    self.descend(|scanner| scanner.arithmetic(b'(', b')'));
                } else {
                    self.record_substitution();
                    self.substitution();
                }
            }
            Some(b'[') => {
                self.at += 1;
                self.descend(|scanner| scanner.bash_arithmetic(b'[', b']'));
            }
            Some(b'{') => self.descend(|scanner| scanner.parameter(quoted)),
            Some(b'\'') if !quoted => {
                let opening = self.at;
                self.refuse_until(b'\'', FillError::DollarQuotes);
                if self.text(opening, self.at).matches('\'').count() > 2 {
                    self.mark_unclear(r"a `\'` inside `$'…'`");
                }
            }
            Some(byte) if byte.is_ascii_digit() || b"$#?!*@-".contains(&byte) => self.at += 1,
            Some(byte) if is_name_byte(byte) => self.variable(dollar),
            _ => {}
        }
    }

    /// Reads `$name`, and adds braces if a value follows that would lengthen the name.
    fn variable(&mut self, dollar: usize) {
        while self.peek().is_some_and(is_name_byte) {
            self.at += 1;
        }
        if self.peek() == Some(HOLE_BYTE) {
            self.layout
                .repairs
                .extend([TextEdit::insert(dollar + 1, "{"), TextEdit::insert(self.at, "}")]);
        }
    }

    /// Reads the commands of `$( )` or `<( )`, after the `(`.
    pub(super) fn substitution(&mut self) {
        let outer = std::mem::take(&mut self.pending);
        self.substitutions += 1;
        self.descend(|scanner| {
            if !scanner.commands() {
                scanner.unclosed();
            }
        });
        self.substitutions -= 1;
        if !std::mem::replace(&mut self.pending, outer).is_empty() {
            self.mark_unclear("a here-document whose body is outside its `$( )`");
        }
    }

    /// Reads `(( ))` or `$[ ]`, which other shells read as commands and words.
    pub(super) fn bash_arithmetic(&mut self, opening: u8, closing: u8) {
        let start = self.at;
        self.arithmetic(opening, closing);
        let inside = self.text(start, self.at);
        if inside.contains("<<")
            || inside.contains(" #")
            || (inside.contains('\n') && !self.pending.is_empty())
        {
            self.mark_unclear("a `<<` or `#` in arithmetic outside `$(( ))`");
        }
    }

    /// Reads arithmetic, up to and including the bracket that closes the one already read.
    fn arithmetic(&mut self, opening: u8, closing: u8) {
        let start = self.at;
        let mut indices = Vec::new();
        let mut open = 1_usize;
        while open > 0 {
            let Some(byte) = self.peek() else {
                self.unclosed();
                break;
            };
            open = open + usize::from(byte == opening) - usize::from(byte == closing);
            match byte {
                b'\'' => self.single_quotes(&mut indices),
                b'"' => self.double_quotes(&mut indices),
                HOLE_BYTE => {
                    indices.push(self.layout.holes.len());
                    self.record_hole(Quoting::Double);
                }
                _ => self.expanding_step(Quoting::Double),
            }
        }
        for index in indices {
            if let Some(hole) = self.layout.holes.get_mut(index) {
                hole.integer_only = true;
            }
        }
        if opening == b'(' && !self.text(start, self.at).ends_with("))") {
            self.mark_unclear("a `((` that isn't closed by `))`");
        }
    }

    /// Reads `${…}`, from the `{`.
    fn parameter(&mut self, quoted: bool) {
        let refused = Quoting::Refused(FillError::Parameter);
        self.at += 1;
        while self.peek().is_some_and(is_name_byte) {
            self.at += 1;
        }
        // Inside double quotes, shells agree that single quotes are quotes only in a pattern.
        let has_quotes = !quoted || matches!(self.peek(), Some(b'#' | b'%' | b'/'));
        let mut indices = Vec::new();
        loop {
            match self.peek() {
                None => break self.unclosed(),
                Some(b'}') => break self.at += 1,
                Some(b'"') => self.double_quotes(&mut indices),
                Some(b'$') => self.dollar(!has_quotes),
                Some(b'\'') => {
                    let opening = self.at;
                    self.single_quotes(&mut indices);
                    if !has_quotes
                        && self.text(opening, self.at).contains(['}', '"', '`', '\\', '(', '{'])
                    {
                        self.mark_unclear("a single quote inside `\"${…}\"`");
                    }
                }
                Some(_) => self.expanding_step(refused),
            }
        }
        for index in indices {
            if let Some(hole) = self.layout.holes.get_mut(index) {
                hole.quoting = refused;
            }
        }
    }
}
