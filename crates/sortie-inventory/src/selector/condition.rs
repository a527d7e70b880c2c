//! The terms of a selector that compare a variable or a fact.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use regex::Regex;
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::{Diagnostic, DiagnosticKind, Span, Value, suggest, value};

use super::hosts::listing;
use crate::vars::{Typed, Var};
use crate::{Defaults, HostId, Inventory};

const FACTS: [&str; 14] = [
    "hostname",
    "fqdn",
    "ip",
    "os.id",
    "os.family",
    "os.version",
    "os.codename",
    "kernel",
    "arch",
    "cpus",
    "memory_mb",
    "uptime_s",
    "classes",
    "facter.NAME",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Variable,
    Fact,
}

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    /// The condition is true for the orderings that the function accepts.
    Order(fn(Ordering) -> bool),
}

impl Operator {
    /// The longest spellings come first, so that `>=` is not read as `>`.
    pub(super) const SPELLINGS: [(&str, Operator); 7] = [
        ("==", Operator::Equal),
        ("!=", Operator::NotEqual),
        (">=", Operator::Order(Ordering::is_ge)),
        ("<=", Operator::Order(Ordering::is_le)),
        ("=", Operator::Equal),
        (">", Operator::Order(Ordering::is_gt)),
        ("<", Operator::Order(Ordering::is_lt)),
    ];
}

pub(super) enum Wanted {
    Text(String),
    Regex(Regex),
}

pub(super) struct Condition {
    pub subject: Subject,
    pub path: Vec<String>,
    pub span: Span,
    /// The path as written.
    name: String,
    operator: Operator,
    wanted: Wanted,
    wanted_number: Option<Numeric>,
}

/// A number. Integers are kept exact, since ids can be too long for a float.
#[derive(Clone, Copy)]
struct Numeric {
    whole: Option<i128>,
    float: f64,
}

impl Numeric {
    fn parse(text: &str) -> Option<Numeric> {
        let float = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
        Some(Numeric { whole: text.parse().ok(), float })
    }

    fn compare(self, other: Numeric) -> Option<Ordering> {
        match self.whole.zip(other.whole) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => self.float.partial_cmp(&other.float),
        }
    }
}

/// One scalar in a host's variable or fact.
struct HostValue {
    text: String,
    /// This is set if the value is typed as a number.
    number: Option<Numeric>,
    boolean: Option<bool>,
}

impl HostValue {
    fn from_value(value: &Value, found: &mut Vec<HostValue>) {
        let kind = value.kind();
        if matches!(kind, ValueKind::Seq | ValueKind::Iterable) {
            value
                .try_iter()
                .into_iter()
                .flatten()
                .for_each(|item| HostValue::from_value(&item, found));
        } else if matches!(kind, ValueKind::String | ValueKind::Number | ValueKind::Bool) {
            let text = value::display(value);
            let number = Numeric::parse(&text).filter(|_| kind == ValueKind::Number);
            found.push(HostValue {
                text,
                number,
                boolean: (kind == ValueKind::Bool).then(|| value.is_true()),
            });
        }
    }
}

impl Condition {
    pub(super) fn new(
        name: &str,
        operator: Operator,
        wanted: Wanted,
        span: Span,
    ) -> Result<Condition, Diagnostic> {
        let (subject, path) = match name.strip_prefix("facts.") {
            _ if name == "class" => (Subject::Fact, "classes"),
            Some(fact) if FACTS.contains(&fact) || fact.starts_with("facter.") => {
                (Subject::Fact, fact)
            }
            Some(fact) => {
                return Err(Diagnostic::error(
                    "selector::unknown_fact",
                    format!("there is no fact `{fact}`"),
                )
                .at(&span.slice(0..name.len()), "unknown")
                .help(format!("the facts are {}", FACTS.join(", ")))
                .suggesting(fact, FACTS));
            }
            None => (Subject::Variable, name),
        };
        let wanted_number = match &wanted {
            Wanted::Text(text) => Numeric::parse(text),
            Wanted::Regex(_) => None,
        };
        if matches!(operator, Operator::Order(_)) && wanted_number.is_none() {
            return Err(Diagnostic::error(
                "selector::syntax",
                "invalid selector: `<` and `>` compare numbers",
            )
            .at(&span, "the right side is not a number"));
        }
        let path = path.split('.').map(str::to_owned).collect();
        Ok(Condition {
            subject,
            path,
            span,
            name: name.to_owned(),
            operator,
            wanted,
            wanted_number,
        })
    }

    pub(super) fn holds_for_facts(&self, facts: &Value) -> Result<bool, Diagnostic> {
        Ok(self.holds(descend(facts, &self.path)?.as_deref()))
    }

    pub(super) fn holds_for_variable(
        &self,
        inventory: &Arc<Inventory>,
        host: HostId,
    ) -> Result<bool, Diagnostic> {
        let found = self.variable(inventory, host)?;
        if found.iter().flatten().any(|it| inventory.is_guarded_secret(&it.text)) {
            let message =
                format!("`{}` holds a secret, which a server does not compare", self.name);
            return Err(Diagnostic::error("selector::secret", message).at(&self.span, "here"));
        }
        Ok(self.holds(found.as_deref()))
    }

    /// `found` is the scalar, or the items of a list, or `None` if the host lacks the variable or fact.
    fn holds(&self, found: Option<&[HostValue]>) -> bool {
        let Some(found) = found else { return false };
        match self.operator {
            Operator::Equal => found.iter().any(|item| self.equals(item)),
            Operator::NotEqual => !found.iter().any(|item| self.equals(item)),
            Operator::Order(accepts) => found.iter().any(|item| {
                self.compare(item.number.or_else(|| Numeric::parse(&item.text)))
                    .is_some_and(accepts)
            }),
        }
    }

    fn equals(&self, found: &HostValue) -> bool {
        match &self.wanted {
            Wanted::Regex(regex) => regex.is_match(&found.text),
            Wanted::Text(text) => {
                found.text == *text
                    || self.compare(found.number) == Some(Ordering::Equal)
                    || found.boolean.is_some_and(|boolean| value::parse_bool(text) == Some(boolean))
            }
        }
    }

    fn compare(&self, number: Option<Numeric>) -> Option<Ordering> {
        number?.compare(self.wanted_number?)
    }

    fn variable(
        &self,
        inventory: &Arc<Inventory>,
        host: HostId,
    ) -> Result<Option<Vec<HostValue>>, Diagnostic> {
        // A variable's own name may have dots.
        let (name, path) = match self.path.split_first() {
            Some((first, rest)) if !inventory.has_var(host, &self.name) => (first, rest),
            _ => (&self.name, &[][..]),
        };
        let defaults = Defaults::default();
        // A preview has no hosts to show unless it goes by the variables that it can see.
        let assignments =
            inventory.assignments(host, name, &defaults).or_else(|error| match error.kind {
                DiagnosticKind::DecidedAtRunTime => {
                    Ok(Vec::from_iter(inventory.lookup(host, name)))
                }
                _ => Err(error),
            })?;
        let reader = inventory.reader(host);
        let mut found =
            assignments.iter().map(|var| gather(var.typed(), path, &|it| reader.value_of(var, it)));
        found.find_map(Result::transpose).transpose().map_err(|error| match error.kind {
            DiagnosticKind::DecidedAtRunTime => error.of_kind(DiagnosticKind::Other),
            _ => error,
        })
    }

    /// A hint, if the condition is about a variable and no host satisfies it.
    pub(super) fn why_unmatched(&self, inventory: &Arc<Inventory>) -> Option<String> {
        let hosts = || inventory.all().iter().copied();
        let found: Vec<Vec<HostValue>> =
            hosts().filter_map(|host| self.variable(inventory, host).ok()?).collect();
        if self.subject == Subject::Fact || found.iter().any(|found| self.holds(Some(found))) {
            return None;
        }
        let name = &self.name;
        if found.is_empty() {
            let names: BTreeSet<&str> =
                hosts().flat_map(|host| inventory.var_names(host)).collect();
            return Some(
                match (suggest(name, names), hosts().find_map(|host| inventory.locked_file(host))) {
                    (Some(close), _) => format!("no host has `{name}`; did you mean `{close}`?"),
                    (None, Some(file)) => format!(
                        "no host has `{name}`, unless it is in {file}, which is encrypted with Ansible Vault"
                    ),
                    (None, None) => format!("no host has `{name}`"),
                },
            );
        }
        let is_secret = |host| {
            inventory.lookup(host, self.path.first().unwrap_or(name)).is_some_and(Var::is_secret)
        };
        if crate::vars::is_password(name) || hosts().any(is_secret) || inventory.guarded.is_some() {
            return None;
        }
        let values: BTreeSet<&str> =
            found.iter().flatten().map(|item| item.text.as_str()).collect();
        let close = match (&self.wanted, self.operator) {
            (Wanted::Text(text), Operator::Equal) => suggest(text, values.iter().copied()),
            _ => None,
        };
        Some(match close {
            Some(close) => format!("did you mean `{name}={close}`?"),
            None => format!("the values of `{name}` are {}", listing(&Vec::from_iter(values))),
        })
    }
}

/// The scalars at `path` in a variable. Only the part that is compared is evaluated.
fn gather(
    typed: &Typed,
    path: &[String],
    evaluate: &dyn Fn(&Typed) -> Result<Value, Diagnostic>,
) -> Result<Option<Vec<HostValue>>, Diagnostic> {
    match (typed, path.split_first()) {
        (Typed::Map(entries), Some((key, rest))) => {
            match entries.iter().find(|(name, _)| *name.text == **key) {
                Some((_, inner)) => gather(inner, rest, evaluate),
                None => Ok(None),
            }
        }
        (Typed::List(items), None) => {
            let items = items.iter().map(|item| gather(item, path, evaluate));
            Ok(Some(
                items.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().flatten().collect(),
            ))
        }
        (Typed::Number { spelling, value }, None) => {
            let number = value.as_ref().and_then(|number| Numeric::parse(&number.to_string()));
            Ok(Some(vec![HostValue { text: spelling.to_string(), number, boolean: None }]))
        }
        _ => descend(&evaluate(typed)?, path),
    }
}

fn descend(root: &Value, path: &[String]) -> Result<Option<Vec<HostValue>>, Diagnostic> {
    let mut reached = root.clone();
    for key in path {
        let inner = reached.as_object().and_then(|map| map.get_value(&Value::from(key)));
        let Some(inner) = inner else { return Ok(None) };
        reached = value::failure(&inner).map_or(Ok(inner), Err)?;
    }
    let mut found = Vec::new();
    HostValue::from_value(&reached, &mut found);
    Ok((!reached.is_undefined() && !reached.is_none()).then_some(found))
}
