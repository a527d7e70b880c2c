//! Gives values the types that Ansible gives them.

use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;
use serde_json::{Number, Value as Json, json};
use sortie_syntax::yaml::{Kind, Node, Scalar, Style};
use sortie_syntax::{Diagnostic, Diagnostics, Span, Text};

use super::python;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// Values are typed as in YAML 1.1.
    Yaml,
    Json,
    /// Values are typed as Python literals.
    Ini,
    /// Like `Ini`, but on a host's line, whose comment has already been removed.
    IniHostLine,
}

/// The rules by which a source's values are read.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub syntax: Syntax,
    /// Whether values may be templates. That is allowed only in files that people write.
    pub templates: bool,
}

impl Dialect {
    pub(crate) const YAML: Dialect = Dialect { syntax: Syntax::Yaml, templates: true };
    /// The dialect of data from a program or a service.
    pub(crate) const DATA: Dialect = Dialect { syntax: Syntax::Json, templates: false };
}

pub(crate) enum Typed {
    Null,
    Bool(bool),
    /// `value` is `None` for infinities and NaN.
    Number {
        spelling: Arc<str>,
        value: Option<Number>,
    },
    Text(Arc<str>),
    Template(Box<LazyTemplate>),
    /// The cipher text of a `!vault` value, and where it starts.
    Vault(Arc<str>, Span),
    /// A value with a tag that sortie does not support.
    Unsupported(Node),
    List(Vec<Typed>),
    Map(Vec<(Arc<str>, Typed)>),
}

/// A template that is compiled when first evaluated.
pub(crate) struct LazyTemplate {
    node: Node,
    compiled: OnceLock<Result<Text, Diagnostics>>,
}

impl LazyTemplate {
    pub(crate) fn compiled(&self) -> Result<&Text, Diagnostic> {
        self.compiled.get_or_init(|| Text::parse(&self.node)).as_ref().map_err(|errors| {
            let fallback = || Diagnostic::error("inventory::bad_template", "invalid template");
            errors.iter().find(|error| error.is_error()).cloned().unwrap_or_else(fallback)
        })
    }
}

impl Typed {
    pub(super) fn new(node: &Node, dialect: Dialect) -> Typed {
        Typed::read(node, dialect.syntax, dialect.templates)
    }

    /// A password is text as written, whatever it looks like. Only YAML's and JSON's null unsets it.
    pub(super) fn password(node: &Node, dialect: Dialect) -> Typed {
        let (Kind::Scalar(Scalar { text, style }), None) = (&node.kind, &node.tag) else {
            return Typed::new(node, dialect);
        };
        let text = match dialect.syntax {
            Syntax::Ini => unquoted(text, true),
            Syntax::IniHostLine => unquoted(text, false),
            Syntax::Yaml | Syntax::Json if node.is_null() => return Typed::Null,
            Syntax::Yaml | Syntax::Json => None,
        }
        .unwrap_or_else(|| text.clone());
        let exact_span =
            node.span.text().find(&*text).map(|at| node.span.slice(at..at + text.len()));
        Typed::text(text, *style, exact_span.as_ref().unwrap_or(&node.span), dialect.templates)
    }

    fn read(node: &Node, syntax: Syntax, templates: bool) -> Typed {
        let tag = node.tag.as_deref();
        let templates = templates && !matches!(tag, Some("!unsafe" | "!raw"));
        match (&node.kind, tag) {
            (Kind::Scalar(scalar), Some("!vault" | "!vault-encrypted")) => {
                Typed::vault(scalar, node)
            }
            (Kind::Scalar(scalar), Some("!!str" | "!" | "!unsafe" | "!raw")) => {
                Typed::text(scalar.text.clone(), scalar.style, &node.span, templates)
            }
            (Kind::Scalar(scalar), Some("!!int" | "!!float" | "!!bool" | "!!null")) => {
                yaml_scalar(&scalar.text).unwrap_or_else(|| Typed::Unsupported(node.clone()))
            }
            (Kind::Scalar(Scalar { text, style }), None) => {
                let typed = match (syntax, style) {
                    (Syntax::Ini | Syntax::IniHostLine, _) => {
                        python::literal(text, &node.span, templates, syntax == Syntax::Ini)
                    }
                    (Syntax::Yaml, Style::Plain) => yaml_scalar(text),
                    (Syntax::Json, Style::Plain) => json_scalar(text),
                    _ => None,
                };
                typed.unwrap_or_else(|| Typed::text(text.clone(), *style, &node.span, templates))
            }
            (Kind::List(items), None | Some("!!seq" | "!unsafe" | "!raw")) => {
                Typed::List(items.iter().map(|item| Typed::read(item, syntax, templates)).collect())
            }
            (Kind::Map(entries), None | Some("!!map" | "!unsafe" | "!raw")) => {
                Typed::map(entries, syntax, templates)
            }
            _ => Typed::Unsupported(node.clone()),
        }
    }

    fn map(entries: &[(Node, Node)], syntax: Syntax, templates: bool) -> Typed {
        // These two keys are how Ansible writes its tags in JSON.
        if let [(key, value)] = entries {
            match (key.as_str(), value.as_scalar()) {
                (Some("__ansible_vault"), Some(scalar)) => return Typed::vault(scalar, value),
                (Some("__ansible_unsafe"), Some(scalar)) => {
                    return Typed::Text(scalar.text.clone());
                }
                _ => {}
            }
        }
        let entry = |(key, value): &(Node, Node)| {
            Some((key.as_scalar()?.text.clone(), Typed::read(value, syntax, templates)))
        };
        Typed::Map(entries.iter().filter_map(entry).collect())
    }

    fn vault(scalar: &Scalar, node: &Node) -> Typed {
        let header = scalar.text.lines().next().unwrap_or_default();
        Typed::Vault(scalar.text.clone(), node.span_of(0..header.len()))
    }

    pub(super) fn text(text: Arc<str>, style: Style, span: &Span, templates: bool) -> Typed {
        if templates && (text.contains("{{") || text.contains("{%")) {
            let node = Node::scalar(text, style, span.clone());
            Typed::Template(Box::new(LazyTemplate { node, compiled: OnceLock::new() }))
        } else {
            Typed::Text(text)
        }
    }

    /// The value as written: templates are text, and vault values are as Ansible lists them.
    pub(crate) fn to_json(&self, spell_numbers: bool) -> Json {
        match self {
            Typed::Null => Json::Null,
            Typed::Bool(value) => Json::Bool(*value),
            Typed::Number { spelling, .. } if spell_numbers => json!({"number": &**spelling}),
            Typed::Number { value: Some(number), .. } => Json::Number(number.clone()),
            Typed::Number { spelling: text, .. } | Typed::Text(text) => Json::from(&**text),
            Typed::Template(template) => Json::from(template.node.as_str()),
            Typed::Vault(text, _) => json!({"__ansible_vault": &**text}),
            Typed::Unsupported(node) => Json::from(node.span.text()),
            Typed::List(items) => items.iter().map(|item| item.to_json(spell_numbers)).collect(),
            Typed::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_json(spell_numbers)))
                .collect(),
        }
    }
}

/// The text inside the quotes, if they enclose the whole value. A backslash escapes only the quote and itself.
fn unquoted(text: &str, may_have_comment: bool) -> Option<Arc<str>> {
    let mut characters = text.chars();
    let quote = characters.next().filter(|first| matches!(first, '"' | '\''))?;
    let mut inside = String::new();
    loop {
        match characters.next()? {
            '\\' if characters.as_str().starts_with([quote, '\\']) => {
                inside.extend(characters.next())
            }
            character if character == quote => break,
            character => inside.push(character),
        }
    }
    let rest = characters.as_str();
    (rest.is_empty() || may_have_comment && rest.trim_start().starts_with('#'))
        .then(|| inside.into())
}

fn json_scalar(text: &Arc<str>) -> Option<Typed> {
    match serde_json::from_str(text).ok()? {
        Json::Null => Some(Typed::Null),
        Json::Bool(value) => Some(Typed::Bool(value)),
        Json::Number(number) => Some(Typed::Number { spelling: text.clone(), value: Some(number) }),
        _ => None,
    }
}

/// The numbers of YAML 1.1, as PyYAML recognises them.
static YAML_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^(?:
        [-+]? (?: 0b[01_]+ | 0x[0-9a-fA-F_]+ | 0[0-7_]* | [1-9][0-9_]* (?: :[0-5]?[0-9] )*
                | [0-9][0-9_]* \.[0-9_]* (?: [eE][-+][0-9]+ )?
                | [0-9][0-9_]* (?: :[0-5]?[0-9] )+ \.[0-9_]*
                | \.(?:inf|Inf|INF) )
        | \.[0-9][0-9_]* (?: [eE][-+][0-9]+ )? | \.(?:nan|NaN|NAN) )$";
    Regex::new(pattern).expect("a valid regex")
});

fn yaml_scalar(text: &Arc<str>) -> Option<Typed> {
    match &**text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Typed::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Typed::Bool(true))
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Typed::Bool(false))
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => YAML_NUMBER
            .is_match(text)
            .then(|| Typed::Number { spelling: text.clone(), value: yaml_number(text) }),
        _ => None,
    }
}

fn yaml_number(text: &str) -> Option<Number> {
    let negative = text.starts_with('-');
    let digits = text.trim_start_matches(['-', '+']).replace('_', "");
    if digits.contains(['.', ':']) {
        let mut parts = digits.split(':').map(|part| part.parse::<f64>().ok());
        let value = parts.try_fold(0.0, |total, part| Some(total * 60.0 + part?))?;
        return match digits.contains('.') {
            true => float(negative, value),
            false => integer(negative, &value.to_string(), 10),
        };
    }
    match digits.split_at_checked(2) {
        Some(("0b", digits)) => integer(negative, digits, 2),
        Some(("0x", digits)) => integer(negative, digits, 16),
        _ => integer(negative, &digits, if digits.starts_with('0') { 8 } else { 10 }),
    }
}

pub(super) fn float(negative: bool, magnitude: f64) -> Option<Number> {
    Number::from_f64(if negative { -magnitude } else { magnitude })
}

/// An integer, or the nearest float if it needs more than 64 bits.
pub(super) fn integer(negative: bool, digits: &str, radix: u32) -> Option<Number> {
    let exact = i128::from_str_radix(digits, radix).ok();
    exact.and_then(|value| Number::from_i128(if negative { -value } else { value })).or_else(|| {
        let shift = |total: f64, digit: char| {
            Some(total * f64::from(radix) + f64::from(digit.to_digit(radix)?))
        };
        float(negative, digits.chars().try_fold(0.0, shift)?)
    })
}
