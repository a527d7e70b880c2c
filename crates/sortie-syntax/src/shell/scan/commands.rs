//! Lists of commands: operators, keywords and comments.

use super::ShellScanner;
use super::pipelines::Pipelines;
use super::simple_command::SimpleCommand;
use super::words::{Word, WordRole};
use crate::shell::layout::Quoting;

/// The operators of `[[ ]]` that make bash evaluate their operands.
const EVALUATING_TESTS: &[&str] = &["-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"];

/// What the next word is expected to be.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expect {
    /// The start of a command, where keywords are recognized.
    #[default]
    Command,
    /// More of a simple command.
    Rest,
    FunctionName,
    LoopName,
    LoopIn,
    LoopWords,
    CaseSubject,
    CaseIn,
    FirstPattern,
    Pattern,
    /// The inside of bash's `[[ ]]`.
    Test,
}

#[derive(Default)]
struct CommandList<'a> {
    expect: Expect,
    command: SimpleCommand<'a>,
    pipelines: Pipelines,
    /// The previous word, inside `[[ ]]`.
    operand: Option<Word<'a>>,
}

impl CommandList<'_> {
    fn start(&mut self, expect: Expect) {
        self.expect = expect;
        self.command = SimpleCommand::default();
    }
}

impl<'a> ShellScanner<'a> {
    /// Reads commands up to and including an unmatched `)`. Returns whether there was such a `)`.
    pub(super) fn commands(&mut self) -> bool {
        let mut list = CommandList::default();
        let is_closed = self.list(&mut list);
        self.layout.pipelines.extend(list.pipelines.finish(self.substitutions > 0));
        is_closed
    }

    fn list(&mut self, list: &mut CommandList<'a>) -> bool {
        loop {
            self.skip_blanks();
            let Some(byte) = self.peek() else { return false };
            let start = self.at;
            let in_pattern = matches!(list.expect, Expect::FirstPattern | Expect::Pattern);
            let in_test = list.expect == Expect::Test;
            match byte {
                b'\n' => {
                    self.line_break();
                    if !in_test {
                        list.pipelines.line_break();
                    }
                    if matches!(list.expect, Expect::Rest | Expect::LoopWords) {
                        list.start(Expect::Command);
                    }
                }
                b'#' => {
                    if in_test {
                        self.mark_unclear("a `#` inside `[[ ]]`");
                    }
                    self.comment();
                }
                b';' => {
                    self.at += 1;
                    list.pipelines.end();
                    let ends_branch = self.eat(b';') | self.eat(b'&');
                    list.start(if ends_branch { Expect::FirstPattern } else { Expect::Command });
                }
                b'<' if in_test && self.second_is(b'<') => {
                    self.mark_unclear("a `<<` inside `[[ ]]`");
                    self.at += 1;
                }
                b'(' | b')' | b'|' | b'&' | b'<' | b'>' if in_test => self.at += 1,
                b'(' | b'|' if in_pattern => {
                    self.at += 1;
                    list.expect = Expect::Pattern;
                }
                b')' => {
                    self.at += 1;
                    if !in_pattern {
                        return true;
                    }
                    list.pipelines.end();
                    list.start(Expect::Command);
                }
                b'(' => {
                    self.at += 1;
                    self.parentheses();
                    list.pipelines.extend(start..self.at);
                    list.start(Expect::Command);
                }
                b'|' => self.bar(list),
                b'&' => self.ampersand(list),
                b'<' | b'>' if !self.second_is(b'(') => {
                    self.redirection();
                    list.pipelines.redirection(self.text(start, self.at), start..self.at);
                    if list.expect == Expect::Command {
                        list.expect = Expect::Rest;
                    }
                }
                _ => {
                    let word = self.word();
                    match (list.expect, word.text.as_ref()) {
                        (Expect::Command, text)
                        | (Expect::LoopIn, text @ "do")
                        | (Expect::FirstPattern, text @ "esac") => {
                            list.pipelines.command_start(text, start..self.at);
                        }
                        (Expect::Rest, text) => list.pipelines.word(text, start..self.at),
                        _ => list.pipelines.extend(start..self.at),
                    }
                    self.take_word(word, list);
                }
            }
        }
    }

    pub(super) fn comment(&mut self) {
        while self.byte_at(self.at).is_some_and(|byte| byte != b'\n') {
            self.step(Quoting::Comment);
        }
        if self.in_here_document && self.text(0, self.at).ends_with('\\') {
            self.mark_unclear("a comment that ends in a backslash inside a here-document");
        }
    }

    /// Reads a subshell or bash's `(( ))`, after the first `(`.
    fn parentheses(&mut self) {
        self.descend(|scanner| {
            if scanner.peek() == Some(b'(') {
                scanner.bash_arithmetic(b'(', b')');
            } else {
                scanner.commands();
            }
        });
    }

    fn bar(&mut self, list: &mut CommandList<'a>) {
        self.at += 1;
        if self.eat(b'|') {
            list.pipelines.end();
        } else {
            list.pipelines.pipe(self.eat(b'&').then(|| self.at - 1));
        }
        list.start(Expect::Command);
    }

    fn ampersand(&mut self, list: &mut CommandList<'a>) {
        let start = self.at;
        self.at += 1;
        // After bash's `&>file` the same command continues.
        if self.peek() == Some(b'>') && !self.second_is(b'(') {
            self.redirection();
            list.pipelines.redirect_both(start..self.at);
            if list.expect == Expect::Command {
                list.expect = Expect::Rest;
            }
            return;
        }
        if self.eat(b'&') {
            list.pipelines.end()
        } else {
            list.pipelines.background()
        }
        list.start(Expect::Command);
    }

    fn take_word(&mut self, word: Word<'a>, list: &mut CommandList<'a>) {
        let (role, next) = match (list.expect, word.text.as_ref()) {
            (Expect::Command, "if" | "elif" | "while" | "until") => return,
            (Expect::Command | Expect::LoopIn, "then" | "do") => {
                return list.start(Expect::Command);
            }
            (
                Expect::Command,
                "else" | "fi" | "done" | "esac" | "{" | "}" | "!" | "time" | "coproc",
            ) => return,
            (Expect::Command, "case") => return list.start(Expect::CaseSubject),
            (Expect::Command, "for" | "select") => return list.start(Expect::LoopName),
            (Expect::Command, "function") => return list.start(Expect::FunctionName),
            (Expect::Command, "[[") => return list.start(Expect::Test),
            (Expect::FirstPattern, "esac") | (Expect::Test, "]]") => {
                list.operand = None;
                return list.start(Expect::Command);
            }
            (Expect::Command | Expect::Rest, _) => {
                list.expect = Expect::Rest;
                return self.command_word(&word, &mut list.command);
            }
            (Expect::Test, _) => return self.test_word(word, list),
            (Expect::FunctionName, _) => (WordRole::Syntax, Expect::Command),
            (Expect::LoopName, _) => (WordRole::Syntax, Expect::LoopIn),
            (Expect::LoopIn, _) => (WordRole::Syntax, Expect::LoopWords),
            (Expect::LoopWords, _) => (WordRole::Argument, Expect::LoopWords),
            (Expect::CaseSubject, _) => (WordRole::Operand, Expect::CaseIn),
            (Expect::CaseIn, _) => (WordRole::Syntax, Expect::FirstPattern),
            (Expect::FirstPattern | Expect::Pattern, _) => (WordRole::Syntax, Expect::Pattern),
        };
        self.assign_role(&word, role);
        list.expect = next;
    }

    fn test_word(&mut self, word: Word<'a>, list: &mut CommandList<'a>) {
        self.assign_role(&word, WordRole::Test);
        let evaluates = |word: &Word| EVALUATING_TESTS.contains(&word.text.as_ref());
        match &list.operand {
            Some(before) if evaluates(before) => self.require_integers(&word),
            Some(before) if evaluates(&word) => self.require_integers(before),
            _ => {}
        }
        list.operand = Some(word);
    }
}
