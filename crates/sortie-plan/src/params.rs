//! A plan's params: their types, and the values given for them.

use indexmap::IndexMap;
use sortie_inventory::Selector;
use sortie_syntax::yaml::{self, Kind, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Source, Span, Value, value};

use crate::arg::{
    expected, invalid, list_items, map_entries, quoted_list, scalar, with_suggestions,
};
use crate::{FromValue, parse_duration, words};

pub type Params = IndexMap<String, Value>;

#[derive(Clone, Debug)]
pub enum Given {
    /// A value from `name=value`. The param's type says how to read it.
    Text(String),
    Typed(Value),
    /// A value from a stored run or a saved plan. It was accepted when it was stored.
    Stored(Value),
}

words!(pub ParamKind {
    String = "string",
    Int = "int",
    Number = "number",
    Bool = "bool",
    List = "list",
    Map = "map",
    Duration = "duration",
    Selector = "selector",
});

#[derive(Clone, Debug)]
pub struct Param {
    pub kind: ParamKind,
    /// A param without a default is required.
    pub default: Option<Value>,
    pub description: Option<String>,
    pub choices: Vec<Value>,
    pub span: Span,
    pub(crate) usage: Usage,
    /// A default such as `2.5`, which looks like a number but made the param text.
    pub(crate) numeric_text: Option<Span>,
}

/// What the plan's templates do with a numeric param.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// The param may be turned into text.
    pub printed: bool,
    /// The param may have to be a number.
    pub computed: bool,
}

impl ParamKind {
    pub(crate) fn convert(self, given: &Value) -> Result<Value, Diagnostic> {
        match self {
            Self::String => scalar(given, "text").map(Value::from),
            Self::Int => {
                let text = scalar(given, "a whole number")?;
                let number = text.trim().parse::<i64>();
                number.map(Value::from).map_err(|_| expected("a whole number", given))
            }
            Self::Number => Self::Int.convert(given).or_else(|_| {
                let number = scalar(given, "a number")?.trim().parse::<f64>().ok();
                let finite = number.filter(|number| number.is_finite());
                finite.map(Value::from).ok_or_else(|| expected("a number", given))
            }),
            Self::Bool => bool::from_value(given).map(Value::from),
            Self::List => to_list(given),
            Self::Map => {
                let map = given.as_str().map_or_else(|| Some(given.clone()), read_yaml);
                map.filter(|map| map_entries(map).is_some())
                    .ok_or_else(|| expected("a map, such as {a: 1}", given))
            }
            Self::Duration => {
                let text = scalar(given, "a duration")?;
                parse_duration(&text).map_err(invalid)?;
                Ok(Value::from(text))
            }
            Self::Selector => {
                let text = Vec::<String>::from_value(given)?.join(", ");
                Selector::parse_leniently(&text, None)?;
                Ok(Value::from(text))
            }
        }
    }
}

fn to_list(given: &Value) -> Result<Value, Diagnostic> {
    let wrong = || expected("a list, such as a,b or [a, b]", given);
    let items = match given.as_str().map(str::trim) {
        Some("") => Vec::new(),
        Some(text) if text.starts_with('[') => {
            read_yaml(text).as_ref().and_then(list_items).ok_or_else(wrong)?
        }
        Some(text) => text.split(',').map(|item| Value::from(item.trim())).collect(),
        None => match list_items(given) {
            Some(items) => items,
            None => scalar(given, "").map(|_| vec![given.clone()]).map_err(|_| wrong())?,
        },
    };
    Ok(Value::from(items))
}

fn read_yaml(text: &str) -> Option<Value> {
    let mut problems = Diagnostics::new();
    let node = yaml::parse(&Source::new("a param", text), &mut problems)?;
    (!problems.has_errors()).then(|| untemplated(&node))
}

/// A node's value, in which `{{ }}` is only text.
fn untemplated(node: &Node) -> Value {
    match &node.kind {
        Kind::Scalar(_) => value::from_scalar(node),
        Kind::List(items) => items.iter().map(untemplated).collect(),
        Kind::Map(entries) => Value::from_pairs(
            entries.iter().map(|(key, item)| (key.as_str().unwrap_or_default(), untemplated(item))),
        ),
    }
}

impl Param {
    /// Converts a value to the param's type, and checks it against the choices. The error has no label yet.
    pub(crate) fn accept(&self, name: &str, given: &Value) -> Result<Value, Diagnostic> {
        match &self.default {
            Some(default) if given.is_none() => return Ok(default.clone()),
            Some(_) => {}
            None => self.refuse_empty(name, given)?,
        }
        self.convert(name, given)
    }

    /// Like `accept`, for `name=value`, where an unset shell variable leaves the value or an item empty.
    fn accept_text(&self, name: &str, text: &str) -> Result<Value, Diagnostic> {
        let given = Value::from(text);
        self.refuse_empty(name, &given)?;
        let is_split = self.kind == ParamKind::List && !text.trim_start().starts_with('[');
        if is_split && text.contains(',') && text.split(',').any(|item| item.trim().is_empty()) {
            let message = format!("param `{name}`: an item of `{text}` is empty");
            return Err(Diagnostic::error("plan::empty_param", message)
                .help(format!("if that is meant, write a list such as `{name}=[a, \"\"]`")));
        }
        self.convert(name, &given)
    }

    /// Refuses empty text, unless the default is empty or none, or one of the choices is empty.
    fn refuse_empty(&self, name: &str, given: &Value) -> Result<(), Diagnostic> {
        let is_empty = |value: &Value| match (value.as_str(), self.kind) {
            (Some(text), ParamKind::List) => text.trim().is_empty(),
            (text, _) => text == Some(""),
        };
        let is_empty_list = |value: &Value| list_items(value).is_some_and(|items| items.is_empty());
        let mut declared = self.default.iter().chain(&self.choices);
        let allows = |value: &Value| value.is_none() || is_empty(value) || is_empty_list(value);
        if !is_empty(given) || declared.any(allows) {
            return Ok(());
        }
        let other_way = match self.kind {
            ParamKind::String if self.default.is_some() => format!(
                "; a plan that allows an empty one declares `{{type: string, default: null}}`, and \
                 reads `{{{{ 'DEFAULT' if params.{name} is none else params.{name} }}}}`"
            ),
            ParamKind::String => {
                "; a plan that allows an empty one declares `default: \"\"`".into()
            }
            ParamKind::List => "; an empty list is written `[]`".into(),
            _ => String::new(),
        };
        let omit = if self.default.is_some() { ", or leave it out for its default" } else { "" };
        Err(Diagnostic::error("plan::empty_param", format!("param `{name}` is empty"))
            .help(format!("give it a value{omit}{other_way}")))
    }

    fn convert(&self, name: &str, given: &Value) -> Result<Value, Diagnostic> {
        if given.is_none() && self.default.as_ref().is_some_and(Value::is_none) {
            return Ok(given.clone());
        }
        let about_param = |mut problem: Diagnostic| {
            problem.code = "plan::invalid_param".to_owned();
            problem.message = format!("param `{name}`: {}", problem.message);
            problem
        };
        let value = self.kind.convert(given).map_err(about_param)?;
        let choices: Vec<String> = self.choices.iter().map(value::display).collect();
        let chosen = list_items(&value).unwrap_or_else(|| vec![value.clone()]);
        let refused = |item: &&Value| !choices.contains(&value::display(item));
        match chosen.iter().find(refused).filter(|_| !choices.is_empty()) {
            None => self.keep_spelling(value, given).map_err(about_param),
            Some(item) => {
                let choices = || choices.iter().map(String::as_str);
                let problem = expected(&format!("one of {}", quoted_list(choices())), item);
                Err(about_param(problem.suggesting(&value::display(item), choices())))
            }
        }
    }

    /// A number can't print as `1.10` or `007`, and text can't be compared with a number, so what
    /// the plan does with the param decides which it is.
    fn keep_spelling(&self, value: Value, given: &Value) -> Result<Value, Diagnostic> {
        if !self.usage.printed || !matches!(self.kind, ParamKind::Int | ParamKind::Number) {
            return Ok(value);
        }
        let (written, printed) = (value::display(given), value::display(&value));
        match written.trim() {
            written if written == printed => Ok(value),
            written if !self.usage.computed => Ok(Value::from(written)),
            written => Err(invalid(format!(
                "the plan needs it as a number, so `{written}` could reach a command as `{printed}`"
            ))
            .help(format!(
                "write `{printed}`; or, if it is a version or a name, declare `type: string`"
            ))),
        }
    }

    pub(crate) fn missing(&self, name: &str) -> Diagnostic {
        let about = self.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        Diagnostic::error("plan::missing_param", format!("param `{name}` is required{about}"))
    }
}

pub(crate) fn unknown(name: &str, declared: &IndexMap<String, Param>) -> Diagnostic {
    let problem =
        Diagnostic::error("plan::unknown_param", format!("the plan has no param `{name}`"));
    if declared.is_empty() {
        return problem.help("it declares no `params`");
    }
    with_suggestions(problem, name, declared.keys().map(String::as_str))
}

/// Converts the given values and fills in defaults. Params that are missing or wrong are left out.
pub(crate) fn bind_given(
    declared: &IndexMap<String, Param>,
    given: &[(String, Given)],
    problems: &mut Diagnostics,
) -> Params {
    let strangers = given.iter().filter(|(name, _)| !declared.contains_key(name));
    problems.extend(strangers.map(|(name, _)| unknown(name, declared)));
    let mut params = Params::new();
    for (name, param) in declared {
        let mut values = given.iter().filter(|(given, _)| given == name);
        let value = match values.next() {
            Some(_) if values.next().is_some() => Err(Diagnostic::error(
                "plan::duplicate_param",
                format!("the param `{name}` is given twice"),
            )
            .help(match param.kind {
                ParamKind::List => format!("give all of its items at once: `{name}=a,b`"),
                _ => "give it once".to_owned(),
            })),
            Some((_, Given::Text(text))) => param.accept_text(name, text).map(Some),
            Some((_, Given::Stored(value))) => param.convert(name, value).map(Some),
            Some((_, Given::Typed(value))) => param.accept(name, value).map(Some),
            None => Ok(param.default.clone()),
        };
        match value {
            Ok(value) => params.extend(value.map(|value| (name.clone(), value))),
            Err(problem) => problems.push(problem.at(&param.span, "declared here")),
        }
    }
    params
}
