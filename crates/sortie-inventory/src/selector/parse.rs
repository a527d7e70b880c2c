//! The grammar of selectors, lowest precedence first:
//!
//! ```text
//! list = item { ("," | ":") item }      item = "&" or | "!" atom | or
//! or   = and { "or" and }               and  = not { "and" not }
//! not  = ("not" | "!") not | atom       atom = "(" list ")" | hosts | path operator value
//! ```

use std::ops::Range;
use std::sync::Arc;

use regex::Regex;
use sortie_syntax::yaml::MAX_DEPTH;
use sortie_syntax::{Diagnostic, Span};

use super::condition::{Condition, Operator, Wanted};
use super::hosts::{HostTerm, Naming, Position};
use super::scanner::Scanner;
use super::{ItemRole, Term};

type Items = Vec<(ItemRole, Term)>;

struct SelectorParser<'a> {
    scanner: Scanner<'a>,
    span_of: &'a dyn Fn(Range<usize>) -> Span,
    depth: usize,
    /// Whether to refuse selectors that are valid but probably mean something other than what was intended.
    is_strict: bool,
}

pub(super) fn parse(
    text: &str,
    span_of: &dyn Fn(Range<usize>) -> Span,
    is_strict: bool,
) -> Result<Items, Diagnostic> {
    if text.trim().is_empty() {
        return Err(Diagnostic::error("selector::empty", "the selector is empty")
            .at(&span_of(0..text.len()), "here")
            .help("name a group or a host; `all` is every host"));
    }
    let mut parser = SelectorParser { scanner: Scanner::new(text), span_of, depth: 0, is_strict };
    let items = parser.list()?;
    match parser.scanner.rest().chars().next() {
        None => Ok(items),
        Some(')') => Err(parser.unexpected("this `)` closes nothing")),
        Some(_) => Err(parser.unexpected("expected `and`, `or` or a comma")),
    }
}

/// People read the comma before a negation as "and", but it means "or", which would add nearly every host.
fn ambiguous(others: &[&str], negation: &str) -> Diagnostic {
    let others = match others {
        [only] if !only.contains(" or ") => (*only).to_owned(),
        _ => format!("({})", others.join(" or ")),
    };
    Diagnostic::error("selector::ambiguous", format!("`{negation}` is ambiguous in a list")).help(
        format!(
            "write `{others} and {negation}` to leave hosts out, or `{others} or {negation}` to add all the others"
        ),
    )
}

impl SelectorParser<'_> {
    fn since(&self, start: usize) -> Span {
        (self.span_of)(start..self.scanner.at)
    }

    fn error(&self, why: impl std::fmt::Display, range: Range<usize>) -> Diagnostic {
        Diagnostic::error("selector::syntax", format!("invalid selector: {why}"))
            .at(&(self.span_of)(range), "here")
    }

    fn unexpected(&mut self, why: &str) -> Diagnostic {
        let length = self.scanner.rest().split_whitespace().next().unwrap_or_default().len();
        self.error(why, self.scanner.at..self.scanner.at + length)
    }

    fn list(&mut self) -> Result<Items, Diagnostic> {
        let mut items = Vec::new();
        // These hold the text of each item that adds hosts, and the first such item that begins with a negation.
        let (mut adding, mut negated) = (Vec::new(), None);
        loop {
            let (rest, start) = (self.scanner.rest(), self.scanner.at);
            let (role, term) = self.item()?;
            if role == ItemRole::Add {
                let text = rest[..self.scanner.at - start].trim_end();
                if text.starts_with('!') || Scanner::new(text).eat_keyword("not") {
                    negated.get_or_insert((adding.len(), start..start + text.len()));
                }
                adding.push(text);
            }
            items.push((role, term));
            if !self.scanner.eat(",") && !self.scanner.eat(":") {
                break;
            }
        }
        match negated {
            Some((index, range)) if self.is_strict && adding.len() > 1 => {
                let negation = adding.remove(index);
                Err(ambiguous(&adding, negation).at(&(self.span_of)(range), "here"))
            }
            _ => Ok(items),
        }
    }

    fn item(&mut self) -> Result<(ItemRole, Term), Diagnostic> {
        if self.scanner.eat("&") {
            return Ok((ItemRole::Intersect, self.or()?));
        }
        let excludes = self.scanner.rest().starts_with('!');
        Ok(match self.or()? {
            Term::Not(term) if excludes => (ItemRole::Exclude, *term),
            term => (ItemRole::Add, term),
        })
    }

    fn or(&mut self) -> Result<Term, Diagnostic> {
        self.joined("or", SelectorParser::and, Term::Or)
    }

    fn and(&mut self) -> Result<Term, Diagnostic> {
        self.joined("and", SelectorParser::not, Term::And)
    }

    fn joined(
        &mut self,
        keyword: &str,
        operand: fn(&mut Self) -> Result<Term, Diagnostic>,
        join: fn(Vec<Term>) -> Term,
    ) -> Result<Term, Diagnostic> {
        let mut terms = vec![operand(self)?];
        while self.scanner.eat_keyword(keyword) {
            terms.push(operand(self)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { join(terms) })
    }

    fn not(&mut self) -> Result<Term, Diagnostic> {
        if self.depth > MAX_DEPTH {
            return Err(self.unexpected(&format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let term = if self.scanner.eat_keyword("not") || self.scanner.eat("!") {
            Term::Not(Box::new(self.not()?))
        } else {
            self.atom()?
        };
        self.depth -= 1;
        Ok(term)
    }

    fn atom(&mut self) -> Result<Term, Diagnostic> {
        let rest = self.scanner.rest();
        let start = self.scanner.at;
        if self.scanner.eat("(") {
            let items = self.list()?;
            return match self.scanner.eat(")") {
                true => Ok(Term::from_items(items)),
                false => Err(self.unexpected("expected `)`")),
            };
        }
        let (naming, subscript) = if rest.starts_with('/') {
            let pattern =
                self.scanner.regex().ok_or_else(|| self.unexpected("a regex must end with `/`"))?;
            (Naming::Regex(self.regex(pattern, start)?), self.scanner.subscript())
        } else if self.scanner.eat("~") {
            // Ansible matches from the start of the name.
            let pattern = self.scanner.tilde_regex();
            self.regex(pattern, start)?;
            (Naming::Regex(self.regex(&format!("^(?:{pattern})"), start)?), "")
        } else if rest.starts_with(['"', '\'']) {
            (Naming::Exact(self.quoted()?.to_owned()), self.scanner.subscript())
        } else {
            let word = self.scanner.word();
            let end = self.scanner.at;
            if matches!(word, "" | "and" | "or") {
                self.scanner.at = start;
                return Err(self.unexpected("expected a host, a group or a condition"));
            }
            if let Some(operator) = self.operator() {
                return self.condition(word, operator, start);
            }
            self.scanner.at = end;
            let (name, subscript) = Position::split_off(word);
            (Naming::Word(name.to_owned()), subscript)
        };
        let position = Position::parse(subscript);
        if position.is_none() && !subscript.is_empty() {
            return Err(
                self.error("expected a position such as [0] or [1:3]", start..self.scanner.at)
            );
        }
        // A padded number is part of a name, and as a position it would pick other hosts.
        let is_padded = |number: &str| number.len() > 1 && number.starts_with('0');
        if self.is_strict && subscript.split(|c: char| !c.is_ascii_digit()).any(is_padded) {
            return Err(self.error("a position has no leading zero", start..self.scanner.at).help(
                "write a range of names as web[01-20]; `[1:3]` picks from a group by position",
            ));
        }
        if position.is_some_and(Position::is_backwards) {
            return Err(self.error("the slice ends before it starts", start..self.scanner.at));
        }
        Ok(Term::Hosts(Arc::new(HostTerm { naming, position, span: self.since(start) })))
    }

    fn operator(&mut self) -> Option<Operator> {
        let mut operators = Operator::SPELLINGS.into_iter();
        operators.find(|(spelling, _)| self.scanner.eat(spelling)).map(|(_, operator)| operator)
    }

    fn condition(
        &mut self,
        path: &str,
        operator: Operator,
        start: usize,
    ) -> Result<Term, Diagnostic> {
        let wanted = if self.scanner.rest().starts_with(['"', '\'']) {
            Wanted::Text(self.quoted()?.to_owned())
        } else if let Some(pattern) = self.scanner.regex() {
            Wanted::Regex(self.regex(pattern, start)?)
        } else {
            match self.scanner.value() {
                "" | "and" | "or" => {
                    let error = self.error("the condition has no value", start..self.scanner.at);
                    return Err(error.help("write \"\" for empty text"));
                }
                text => Wanted::Text(text.to_owned()),
            }
        };
        Ok(Term::Condition(Arc::new(Condition::new(path, operator, wanted, self.since(start))?)))
    }

    fn quoted(&mut self) -> Result<&str, Diagnostic> {
        self.scanner.quoted().ok_or_else(|| self.unexpected("a quote is not closed"))
    }

    fn regex(&self, pattern: &str, start: usize) -> Result<Regex, Diagnostic> {
        let range = start..self.scanner.at;
        if pattern.is_empty() {
            return Err(self.error("the regex is empty", range));
        }
        Regex::new(pattern).map_err(|error| {
            // The message shows the pattern first, and ends with the cause.
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            self.error(format!("bad regex: {cause}"), range)
        })
    }
}
