//! Finds where each pipeline and each of its stages begins and ends.

use std::ops::Range;

use crate::shell::layout::{Pipeline, TextEdit};

/// The unfinished pipelines in one list of commands: the list's own, and one in each open compound command.
#[derive(Default)]
pub(super) struct Pipelines {
    current: OpenPipeline,
    /// The enclosing pipelines, each with the keyword that returns to it.
    outer: Vec<(OpenPipeline, &'static str)>,
    finished: Vec<Pipeline>,
}

#[derive(Default)]
struct OpenPipeline {
    pipeline: Pipeline,
    /// This is `None` until the stage has a word, for example just after a `|`.
    stage: Option<Range<usize>>,
    /// Where the last word ends, if it may be the number of a redirection's descriptor.
    descriptor_end: Option<usize>,
}

impl Pipelines {
    /// Adds a word, a redirection or a subshell to the current stage.
    pub fn extend(&mut self, part: Range<usize>) {
        self.current.stage.get_or_insert(part.clone()).end = part.end;
    }

    /// Adds a word of a simple command to the current stage.
    pub fn word(&mut self, word: &str, range: Range<usize>) {
        let is_grep = matches!(word.rsplit('/').next(), Some("grep" | "egrep" | "fgrep"));
        self.current.pipeline.ends_in_search |= is_grep;
        self.current.descriptor_end =
            word.ends_with(|it: char| it.is_ascii_digit()).then_some(range.end);
        self.extend(range);
    }

    /// Adds a redirection, given as written, to the current stage.
    pub fn redirection(&mut self, text: &str, range: Range<usize>) {
        let is_of_stdout =
            text.starts_with('>') && self.current.descriptor_end != Some(range.start);
        self.current.pipeline.ends_in_search &= !is_of_stdout || text.ends_with("/dev/null");
        self.extend(range);
    }

    /// Handles a word in a position where keywords are recognized.
    pub fn command_start(&mut self, word: &str, range: Range<usize>) {
        let closing = match word {
            "!" if self.current.stage.is_none() => return self.current.pipeline.negated = true,
            "then" | "do" | "else" | "elif" => return self.end(),
            "}" | "fi" | "done" | "esac" => return self.close(word, range),
            "{" => "}",
            "if" => "fi",
            "while" | "until" | "for" | "select" => "done",
            "case" => "esac",
            _ => return self.word(word, range),
        };
        self.extend(range);
        self.outer.push((std::mem::take(&mut self.current), closing));
    }

    fn close(&mut self, keyword: &str, range: Range<usize>) {
        self.end();
        if let Some((outer, _)) = self.outer.pop_if(|(_, closing)| *closing == keyword) {
            self.current = outer;
            self.extend(range);
        }
    }

    /// Handles a `|`. For bash's `|&`, `ampersand` is the offset of the `&`.
    pub fn pipe(&mut self, ampersand: Option<usize>) {
        let Some(stage) = self.current.stage.take() else { return };
        if let Some(offset) = ampersand {
            let rewrites = &mut self.current.pipeline.rewrites;
            rewrites.push(TextEdit::insert(stage.start, "exec 2>&1; "));
            rewrites.push(TextEdit { range: offset..offset + 1, text: " ".to_owned() });
        }
        self.current.pipeline.stages.push(stage);
        self.current.pipeline.ends_in_search = false;
    }

    /// Handles bash's `&>FILE`. dash reads it as `&`, which would cut the stage off from its input.
    pub fn redirect_both(&mut self, range: Range<usize>) {
        let ampersand = TextEdit { range: range.start..range.start + 1, text: " ".to_owned() };
        self.current.pipeline.rewrites.extend([ampersand, TextEdit::insert(range.end, " 2>&1")]);
        self.extend(range);
    }

    /// A line break ends a pipeline unless a stage is still to come.
    pub fn line_break(&mut self) {
        if self.current.stage.is_some() {
            self.end();
        }
    }

    pub fn end(&mut self) {
        let OpenPipeline { mut pipeline, stage, .. } = std::mem::take(&mut self.current);
        let Some(stage) = stage else { return };
        if pipeline.negated || !pipeline.stages.is_empty() {
            pipeline.stages.push(stage);
            self.finished.push(pipeline);
        }
    }

    /// Drops a pipeline that runs in the background, because `$!` must remain the pid of its last stage.
    pub fn background(&mut self) {
        self.current = OpenPipeline::default();
    }

    pub fn finish(mut self, is_substituted: bool) -> impl Iterator<Item = Pipeline> {
        self.end();
        self.finished.into_iter().map(move |pipeline| Pipeline { is_substituted, ..pipeline })
    }
}
