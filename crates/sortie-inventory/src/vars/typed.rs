//! Gives values the types that Ansible gives them.

use std::sync::{Arc, OnceLock};

use serde_json::{Number, Value as Json, json};
use sortie_syntax::yaml::v1_1::{self, Plain};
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

/// What a value with `{{` in it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Templates {
    /// A template. That is allowed only in files that people write.
    Evaluated,
    /// Perhaps a template that Ansible would evaluate, from a source that sortie does not trust.
    Refused,
    Data,
}

/// The rules by which a source's values are read.
#[derive(Clone, Copy)]
pub(crate) struct ValueRules {
    pub syntax: Syntax,
    pub templates: Templates,
}

impl ValueRules {
    pub(crate) const YAML: ValueRules =
        ValueRules { syntax: Syntax::Yaml, templates: Templates::Evaluated };
    pub(crate) const PROGRAM: ValueRules =
        ValueRules { syntax: Syntax::Json, templates: Templates::Refused };
    /// The rules for data from a service or a step.
    pub(crate) const DATA: ValueRules =
        ValueRules { syntax: Syntax::Json, templates: Templates::Data };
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
    /// Text that reads a variable, from a source whose templates are not evaluated.
    Unevaluated(Arc<str>, Span),
    /// The cipher text of a `!vault` value, and where it starts.
    Vault(Arc<str>, Span),
    /// A value with a tag that sortie does not support.
    Unsupported(Node),
    List(Vec<Typed>),
    Map(Vec<(Key, Typed)>),
}

pub(crate) struct Key {
    pub text: Arc<str>,
    /// The key is not quoted, so Ansible may read it as a number or a boolean.
    pub is_plain: bool,
}

/// A template that is compiled when first evaluated.
pub(crate) struct LazyTemplate {
    node: Node,
    compiled: OnceLock<Result<Text, Diagnostics>>,
}

impl LazyTemplate {
    pub(crate) fn written(&self) -> &str {
        self.node.as_str().unwrap_or_default()
    }

    /// Whether this is meant for Ansible, unlike a format such as `{{.Names}}`.
    fn reads_something(&self) -> bool {
        self.written().contains("lookup(")
            || match self.compiled() {
                Ok(text) => !text.references().is_empty() || text.unnamed().names,
                Err(problem) => !matches!(&*problem.code, "template::syntax" | "template::foreign"),
            }
    }

    pub(crate) fn compiled(&self) -> Result<&Text, Diagnostic> {
        self.compiled
            .get_or_init(|| Text::variable(&self.node))
            .as_ref()
            .map_err(|it| it.clone().into_first())
    }
}

impl Typed {
    pub(super) fn new(node: &Node, rules: ValueRules) -> Typed {
        Typed::read(node, rules.syntax, rules.templates)
    }

    /// A password is text as written, whatever it looks like. Only YAML's and JSON's null unsets it.
    pub(super) fn password(node: &Node, rules: ValueRules) -> Typed {
        let (Kind::Scalar(Scalar { text, style }), None) = (&node.kind, &node.tag) else {
            return Typed::new(node, rules);
        };
        let text = match rules.syntax {
            Syntax::Ini => unquoted(text, true),
            Syntax::IniHostLine => unquoted(text, false),
            Syntax::Yaml | Syntax::Json if node.is_null() => return Typed::Null,
            Syntax::Yaml | Syntax::Json => None,
        }
        .unwrap_or_else(|| text.clone());
        let exact_span =
            node.span.text().find(&*text).map(|at| node.span.slice(at..at + text.len()));
        Typed::text(text, *style, exact_span.as_ref().unwrap_or(&node.span), rules.templates)
    }

    fn read(node: &Node, syntax: Syntax, templates: Templates) -> Typed {
        let tag = node.tag.as_deref();
        let templates =
            if matches!(tag, Some("!unsafe" | "!raw")) { Templates::Data } else { templates };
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

    fn map(entries: &[(Node, Node)], syntax: Syntax, templates: Templates) -> Typed {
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
            let Scalar { text, style } = key.as_scalar()?;
            let key =
                Key { text: text.clone(), is_plain: *style == Style::Plain && key.tag.is_none() };
            Some((key, Typed::read(value, syntax, templates)))
        };
        Typed::Map(entries.iter().filter_map(entry).collect())
    }

    fn vault(scalar: &Scalar, node: &Node) -> Typed {
        let header = scalar.text.lines().next().unwrap_or_default();
        Typed::Vault(scalar.text.clone(), node.span_of(0..header.len()))
    }

    pub(super) fn text(text: Arc<str>, style: Style, span: &Span, templates: Templates) -> Typed {
        if templates == Templates::Data || !(text.contains("{{") || text.contains("{%")) {
            return Typed::Text(text);
        }
        let node = Node::scalar(text.clone(), style, span.clone());
        let template = LazyTemplate { node, compiled: OnceLock::new() };
        match templates {
            Templates::Evaluated => Typed::Template(Box::new(template)),
            _ if template.reads_something() => Typed::Unevaluated(text, span.clone()),
            _ => Typed::Text(text),
        }
    }

    /// The value and all of its parts.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Typed> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            match next {
                Typed::List(items) => pending.extend(items),
                Typed::Map(entries) => pending.extend(entries.iter().map(|(_, value)| value)),
                _ => {}
            }
            Some(next)
        })
    }

    /// The value as written: templates are text, and vault values are as Ansible lists them.
    pub(crate) fn to_json(&self, spell_numbers: bool) -> Json {
        match self {
            Typed::Null => Json::Null,
            Typed::Bool(value) => Json::Bool(*value),
            Typed::Number { spelling, .. } if spell_numbers => json!({"number": &**spelling}),
            Typed::Number { value: Some(number), .. } => Json::Number(number.clone()),
            Typed::Number { spelling: text, .. }
            | Typed::Text(text)
            | Typed::Unevaluated(text, _) => Json::from(&**text),
            Typed::Template(template) => Json::from(template.node.as_str()),
            Typed::Vault(text, _) => json!({"__ansible_vault": &**text}),
            Typed::Unsupported(node) => Json::from(node.span.text()),
            Typed::List(items) => items.iter().map(|item| item.to_json(spell_numbers)).collect(),
            Typed::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.text.to_string(), value.to_json(spell_numbers)))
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

fn yaml_scalar(text: &Arc<str>) -> Option<Typed> {
    Some(match v1_1::resolve(text)? {
        Plain::Null => Typed::Null,
        Plain::Bool(value) => Typed::Bool(value),
        Plain::Number(value) => Typed::Number { spelling: text.clone(), value },
    })
}
