//! Presents the excerpts of a diagnostic's labels to miette as one source.
//!
//! Each run of adjacent lines is a snippet with its own file name and line number. The snippets follow one another in
//! one range of offsets.

use miette::{LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

use crate::{Label, printable};

pub(crate) struct Snippets {
    snippets: Vec<Snippet>,
    labels: Vec<LabeledSpan>,
}

struct Snippet {
    file: String,
    /// Where `text` starts in the shared range of offsets.
    base: usize,
    first_line: usize,
    /// How many characters are left out of the first line.
    skipped: usize,
    /// Whole lines, each with its newline.
    text: String,
}

impl Snippet {
    fn line_count(&self) -> usize {
        self.text.matches('\n').count()
    }

    /// Adds the label's lines if they continue or overlap this snippet. Returns whether they do.
    fn absorb(&mut self, label: &Label, excerpt: &str) -> bool {
        let Some(index) = label.line.checked_sub(self.first_line) else { return false };
        let held: Vec<&str> = self.text.split_terminator('\n').skip(index).collect();
        let fits = self.file == printable(&label.file)
            && index <= self.line_count()
            && (self.skipped, label.excerpt_offset) == (0, 0)
            && held.iter().zip(excerpt.split('\n')).all(|(old, new)| *old == new);
        if fits {
            for line in excerpt.split('\n').skip(held.len()) {
                self.text.push_str(line);
                self.text.push('\n');
            }
        }
        fits
    }

    /// The offset of a position, or of the nearest position inside the snippet.
    fn offset(&self, line: usize, column: usize) -> usize {
        let index = line.saturating_sub(self.first_line);
        let skipped = if index == 0 { self.skipped } else { 0 };
        let start: usize = self.text.split_inclusive('\n').take(index).map(str::len).sum();
        let characters = self.text[start..].chars().take_while(|&character| character != '\n');
        let within: usize =
            characters.take(column.saturating_sub(1 + skipped)).map(char::len_utf8).sum();
        self.base + (start + within).min(self.text.len() - 1)
    }
}

impl Snippets {
    pub(crate) fn new(labels: &[Label]) -> Snippets {
        let mut ordered: Vec<(usize, &Label)> = labels.iter().enumerate().collect();
        ordered.sort_by_key(|(_, label)| {
            (labels.iter().position(|other| other.file == label.file), label.line)
        });
        let mut result = Snippets { snippets: Vec::new(), labels: Vec::new() };
        for (index, label) in ordered {
            let excerpt = printable(&label.excerpt);
            if !result.snippets.last_mut().is_some_and(|last| last.absorb(label, &excerpt)) {
                result.snippets.push(Snippet {
                    file: printable(&label.file).into_owned(),
                    base: result.snippets.last().map_or(0, |last| last.base + last.text.len() + 1),
                    first_line: label.line.max(1),
                    skipped: label.excerpt_offset,
                    text: format!("{excerpt}\n"),
                });
            }
            let Some(snippet) = result.snippets.last() else { continue };
            let start = snippet.offset(label.line, label.column);
            let span = start..snippet.offset(label.end_line, label.end_column).max(start);
            let text = (!label.label.is_empty()).then(|| printable(&label.label).into_owned());
            result.labels.push(match index {
                0 => LabeledSpan::new_primary_with_span(text, span),
                _ => LabeledSpan::new_with_span(text, span),
            });
        }
        result
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = LabeledSpan> + '_ {
        self.labels.iter().cloned()
    }
}

impl SourceCode for Snippets {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        lines_before: usize,
        lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let holds = |snippet: &&Snippet| {
            snippet.base <= span.offset()
                && span.offset() + span.len() <= snippet.base + snippet.text.len()
        };
        let snippet = self.snippets.iter().find(holds).ok_or(MietteError::OutOfBounds)?;
        // With no context, miette is asking for the position to put in the heading.
        let start = if lines_before + lines_after == 0 { span.offset() - snippet.base } else { 0 };
        let (before, data) =
            snippet.text.split_at_checked(start).ok_or(MietteError::OutOfBounds)?;
        let (line, column) = match before.rsplit_once('\n') {
            Some((_, last)) => (before.matches('\n').count(), last.chars().count()),
            None if start == 0 => (0, 0),
            None => (0, snippet.skipped + before.chars().count()),
        };
        Ok(Box::new(MietteSpanContents::new_named(
            snippet.file.clone(),
            data.as_bytes(),
            (snippet.base + start, data.len()).into(),
            snippet.first_line - 1 + line,
            column,
            snippet.line_count() - line,
        )))
    }
}
