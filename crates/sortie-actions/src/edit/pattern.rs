//! The regular expressions that actions take.

use regex_syntax::hir::{Class, Hir, HirKind, Look};
use sortie_plan::{FromValue, Shape, ValueType, invalid, scalar};
use sortie_syntax::template::Regex;
use sortie_syntax::{Diagnostic, Value};

/// A regular expression for a whole text, in which `^` and `$` match at each line.
#[derive(Clone, Debug)]
pub struct TextPattern(pub Regex);

impl ValueType for TextPattern {
    const SHAPE: Shape = Shape::Text;
}

impl FromValue for TextPattern {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        compile(&scalar(value, "a regular expression")?, true).map(Self)
    }
}

fn compile(text: &str, is_multiline: bool) -> Result<Regex, Diagnostic> {
    if text.is_empty() {
        return Err(invalid("the pattern is empty, so it would match every line"));
    }
    if text.contains('\u{8}') {
        return Err(invalid("the pattern holds a backspace")
            .help("that is what `\\b` is in YAML's double quotes: use single quotes"));
    }
    Regex::new(text, is_multiline).map_err(|error| {
        let report = error.to_string();
        let cause =
            report.lines().last().unwrap_or_default().rsplit(": ").next().unwrap_or_default();
        invalid(format!("`{text}` is not a regular expression: {cause}"))
    })
}

/// A regular expression that some line can match.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub regex: Regex,
    pub text: String,
}

impl ValueType for Pattern {
    const SHAPE: Shape = Shape::Text;
}

impl FromValue for Pattern {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        let text = scalar(value, "a regular expression")?;
        let regex = compile(&text, false)?;
        let parse = |text| regex_syntax::parse(text).ok();
        let tree = parse(&text);
        // In `a|b` only the last branch gets the newline, and `(?x)` ignores it.
        if text.ends_with('\n') && tree != parse(text.trim_end_matches('\n')) {
            return Err(invalid("the pattern ends in a newline, which no line can match")
                .help("YAML ends a `>` or `|` block with one: write `>-`, or use quotes"));
        }
        if tree.as_ref().is_some_and(ends_in_carriage_return) {
            return Err(invalid("the pattern ends in a carriage return, which no line can match")
                .help("a line is matched without its ending, so leave the `\\r` out"));
        }
        if tree.is_some_and(|tree| advance(&tree, START) == 0) {
            return Err(invalid(format!("no line can match `{text}`")).help(
                "a line holds no newline, nothing before `^` and nothing after `$`; \
                 `\\$` is a dollar sign",
            ));
        }
        Ok(Self { regex, text })
    }
}

fn ends_in_carriage_return(tree: &Hir) -> bool {
    let HirKind::Concat(parts) = tree.kind() else { return false };
    let [.., text, end] = &parts[..] else { return false };
    matches!(end.kind(), HirKind::Look(Look::End | Look::EndLF))
        && matches!(text.kind(), HirKind::Literal(literal) if literal.0.ends_with(b"\r"))
}

/// A set of the positions in a line that a match may have reached.
type Positions = u8;
const START: Positions = 1;
const INSIDE: Positions = 2;
const END: Positions = 4;
const EMPTY_LINE: Positions = 8;

/// The positions that a match may have reached after `tree`. The set may be too large, but never too small.
fn advance(tree: &Hir, from: Positions) -> Positions {
    let step = |before: Positions, after: Positions| if from & before == 0 { 0 } else { after };
    let character = |fits: bool| if fits { step(START | INSIDE, INSIDE) } else { 0 };
    match tree.kind() {
        HirKind::Literal(literal) => character(!literal.0.contains(&b'\n')),
        HirKind::Class(Class::Unicode(class)) => {
            character(class.iter().any(|range| (range.start(), range.end()) != ('\n', '\n')))
        }
        HirKind::Class(Class::Bytes(class)) => {
            character(class.iter().any(|range| (range.start(), range.end()) != (b'\n', b'\n')))
        }
        HirKind::Look(Look::Start | Look::StartLF) => from & (START | EMPTY_LINE),
        HirKind::Look(Look::End | Look::EndLF) => {
            step(START | EMPTY_LINE, EMPTY_LINE) | step(INSIDE | END, END)
        }
        HirKind::Empty | HirKind::Look(_) => from,
        HirKind::Capture(group) => advance(&group.sub, from),
        // A further repetition only moves forward, and so reaches no position from which more can match.
        HirKind::Repetition(repeated) => {
            advance(&repeated.sub, from) | if repeated.min == 0 { from } else { 0 }
        }
        HirKind::Concat(parts) => parts.iter().fold(from, |from, part| advance(part, from)),
        HirKind::Alternation(branches) => {
            branches.iter().fold(0, |positions, branch| positions | advance(branch, from))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(text: &str) -> bool {
        Pattern::from_value(&Value::from(text)).is_ok()
    }

    #[test]
    fn a_pattern_that_no_line_can_match_is_refused() {
        for text in ["^a\n", "^a|^b\n", r"a\nb", r"a[\n]", "PATH=$PATH", "^a ^b", r"a$\s", r"(\n)+"]
        {
            assert!(!is_accepted(text), "{text:?}");
        }
        for text in ["^$", "$^", r"a\n?", r"a(\n|$)", "(?x) ^a \n", r"^\s*$", r"\$HOME", "(^|,)a"] {
            assert!(is_accepted(text), "{text:?}");
        }
    }

    #[test]
    fn no_pattern_that_matches_a_line_is_refused() {
        let pieces = ["a", "^", "$", r"\n", "|", "(", ")", "*", "+", r"\b"];
        for number in 0..10_000_usize {
            let text: String = [1, 10, 100, 1000].map(|unit| pieces[number / unit % 10]).concat();
            let Ok(tree) = regex_syntax::parse(&text) else { continue };
            if advance(&tree, START) == 0 {
                let Ok(regex) = Regex::new(&text, false) else { continue };
                assert!(
                    !["", "a", "aaaa", " a "].iter().any(|line| regex.is_match(line).unwrap()),
                    "{text}"
                );
            }
        }
    }
}
