//! Typed arguments, and the conversions that give them their types.

use std::time::Duration;

use std::sync::Arc;

use sortie_inventory::{HostId, Inventory};
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::template::Dialect;
use sortie_syntax::{Data, Diagnostic, Span, Text, Value, suggest, value};

use crate::shape::{FLAG, Shape, TEXTS, TIME};
use crate::units::{parse_duration, parse_size};
use crate::{Amount, Jitter};

/// A typed argument. A literal is checked when the plan is read, and a template when it is evaluated.
#[derive(Clone, Debug)]
pub struct Arg<T> {
    pub(crate) data: Data,
    fixed: Option<T>,
    /// The template must not give none, although the same key is optional elsewhere.
    required: bool,
}

impl<T: FromValue> Arg<T> {
    pub(crate) fn new(data: Data) -> Result<Arg<T>, Diagnostic> {
        let fixed = data.as_literal().map(|value| convert(value, data.span())).transpose()?;
        Ok(Arg { data, fixed, required: false })
    }

    pub(crate) fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub fn get(&self, context: &Value) -> Result<T, Diagnostic> {
        self.get_unless_none(context)?.ok_or_else(|| Text::none_error(self.span()))
    }

    pub(crate) fn get_unless_none(&self, context: &Value) -> Result<Option<T>, Diagnostic> {
        if let Some(fixed) = &self.fixed {
            return Ok(Some(fixed.clone()));
        }
        match self.data.evaluate(context)? {
            value if !value.is_none() => convert(&value, self.span()).map(Some),
            _ if self.required => Err(Text::none_error(self.span())),
            _ => Ok(None),
        }
    }

    pub fn span(&self) -> &Span {
        self.data.span()
    }

    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The value, if no template decides it.
    pub fn fixed(&self) -> Option<&T> {
        self.fixed.as_ref()
    }
}

fn convert<T: FromValue>(value: &Value, span: &Span) -> Result<T, Diagnostic> {
    T::from_value(value).map_err(|problem| problem.at(span, ""))
}

/// A [`FromValue`] type that a state action can declare as an argument.
pub trait ValueType: FromValue {
    /// What the parser and the schema accept for it.
    const SHAPE: Shape;
}

impl ValueType for bool {
    const SHAPE: Shape = FLAG;
}

impl ValueType for Vec<String> {
    const SHAPE: Shape = TEXTS;
}

impl ValueType for u32 {
    const SHAPE: Shape = Shape::Templated(&Shape::Int(0, u32::MAX));
}

impl ValueType for Vec<u16> {
    const SHAPE: Shape = Shape::Several(&Shape::Templated(&Shape::Int(1, 65535)));
}

impl ValueType for Duration {
    const SHAPE: Shape = TIME;
}

/// A type that a template's value can be converted to.
pub trait FromValue: Clone + std::fmt::Debug + Send + Sync + 'static {
    /// The error has no label yet.
    fn from_value(value: &Value) -> Result<Self, Diagnostic>;
}

/// The error for a value that a key does not accept.
pub fn invalid(message: impl ToString) -> Diagnostic {
    Diagnostic::error("plan::invalid_value", message.to_string())
}

/// An error such as "expected a list, found `5`".
pub fn expected(what: &str, found: &Value) -> Diagnostic {
    let found = match found.kind() {
        ValueKind::Seq | ValueKind::Iterable => "a list".to_owned(),
        ValueKind::Map => "a map".to_owned(),
        ValueKind::None | ValueKind::Undefined => "nothing".to_owned(),
        _ => format!("`{}`", value::display(found)),
    };
    invalid(format!("expected {what}, found {found}"))
}

/// The spelling of a string, a number or a boolean.
pub fn scalar(value: &Value, what: &str) -> Result<String, Diagnostic> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => Err(expected(what, value)),
        ValueKind::None | ValueKind::Undefined => Err(expected(what, value)),
        _ => Ok(value::display(value)),
    }
}

pub(crate) fn parsed<T>(
    value: &Value,
    what: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, Diagnostic> {
    parse(scalar(value, what)?.trim()).ok_or_else(|| expected(what, value))
}

pub(crate) fn list_items(value: &Value) -> Option<Vec<Value>> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    Some(value.try_iter().ok().filter(|_| is_list)?.collect())
}

pub(crate) fn map_entries(value: &Value) -> Option<Vec<(Value, Value)>> {
    let keys = value.try_iter().ok().filter(|_| value.kind() == ValueKind::Map)?;
    Some(keys.map(|key| (key.clone(), value.get_item(&key).unwrap_or_default())).collect())
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_identifier_char)
}

pub(crate) fn is_identifier_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Names in backticks, with commas between them.
pub(crate) fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// Adds a "did you mean" help, or lists the known names if there are few.
pub(crate) fn with_suggestions<'a>(
    problem: Diagnostic,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    // A generated plan may repeat one mistake in very many steps, so the work for each is limited.
    const MOST_COMPARED: usize = 500;
    let known: Vec<&str> = known.into_iter().take(MOST_COMPARED).collect();
    match suggest(typed, known.iter().copied()) {
        Some(name) => problem.help(format!("did you mean `{name}`?")),
        None if known.is_empty() || known.len() > 16 => problem,
        None => problem.help(format!("known here: {}", quoted_list(known))),
    }
}

/// One value stands for a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        match list_items(value) {
            Some(items) => items.iter().map(T::from_value).collect(),
            None => Ok(vec![T::from_value(value)?]),
        }
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        scalar(value, "text")
    }
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "true or false", value::parse_bool)
    }
}

impl FromValue for u16 {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "a number from 1 to 65535", |text| text.parse().ok().filter(|&n| n > 0))
    }
}

impl FromValue for u32 {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "a whole number", |text| text.parse().ok())
    }
}

impl FromValue for Duration {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parse_duration(&scalar(value, "a duration")?).map_err(invalid)
    }
}

impl FromValue for Amount {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        scalar(value, "a number of hosts")?.parse().map_err(invalid)
    }
}

impl FromValue for Jitter {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "true, false, a percentage or a duration", |text| {
            if let Ok(Amount::Percent(percent)) = text.parse() {
                return Some(Jitter::Share(percent / 100.0));
            }
            let switch = || value::parse_bool(text).map(|on| if on { 0.5 } else { 0.0 });
            parse_duration(text).ok().map(Jitter::Time).or_else(|| switch().map(Jitter::Share))
        })
    }
}

/// Declares a wrapper whose value is read from one piece of text.
macro_rules! parsed_from_text {
    ($(#[$doc:meta])* $vis:vis $name:ident($inner:ty), $what:literal, $parse:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        $vis struct $name(pub $inner);

        impl FromValue for $name {
            fn from_value(value: &Value) -> Result<Self, Diagnostic> {
                parsed(value, $what, $parse).map($name)
            }
        }
    };
}

parsed_from_text!(pub(crate) Count(u32), "a whole number from 1 up", |text| {
    text.parse().ok().filter(|&count| count > 0)
});
parsed_from_text!(pub(crate) Factor(f64), "a number from 1 up", |text| {
    text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor >= 1.0)
});
parsed_from_text!(pub(crate) ExitCode(i32), "an exit code from 0 to 255", |text| {
    text.parse::<u8>().ok().map(i32::from)
});
parsed_from_text!(pub(crate) Size(usize), "a size up to 512MiB, such as 64KiB or 8MiB", |text| {
    parse_size(text).ok().filter(|size| (1..=512 << 20).contains(size))
});
parsed_from_text!(pub(crate) Period(Duration), "a duration above 0, such as 30s or 1h30m", |text| {
    parse_duration(text).ok().filter(|period| !period.is_zero())
});
parsed_from_text!(pub(crate) Share(Amount), "a number of hosts above 0, such as 5 or 25%", |text| {
    text.parse().ok().filter(|&amount| amount != Amount::Count(0) && amount != Amount::Percent(0.0))
});

/// A tag. It can't hold a comma, since `--tags` splits its list at commas.
#[derive(Clone, Debug)]
pub(crate) struct Tag(pub String);

impl FromValue for Tag {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "a tag, or a list such as `[a, b]`", |text| {
            (!text.is_empty() && !text.contains(',')).then(|| Tag(text.to_owned()))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sudo {
    No,
    /// The host's `ansible_become_user`, or else root.
    Yes,
    User(String),
}

impl Sudo {
    /// Whom commands on `host` run as, unless that is the user who logs in.
    pub fn user(
        &self,
        inventory: &Arc<Inventory>,
        host: HostId,
    ) -> Result<Option<String>, Diagnostic> {
        let user = match self {
            Sudo::No => return Ok(None),
            Sudo::Yes => inventory.become_user(host)?,
            Sudo::User(user) => user.clone(),
        };
        inventory.require_sudo(host).map(|()| Some(user))
    }
}

impl FromValue for Sudo {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "true, false or a user's name", |text| match value::parse_bool(text) {
            Some(true) => Some(Sudo::Yes),
            Some(false) => Some(Sudo::No),
            None if text.is_empty() || text.starts_with('-') => None,
            None => Some(Sudo::User(text.to_owned())),
        })
    }
}

impl ValueType for Dialect {
    const SHAPE: Shape = Shape::Word(&["sortie", "ansible"]);
}

impl FromValue for Dialect {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "sortie or ansible", |text| match text {
            "sortie" => Some(Dialect::Sortie),
            "ansible" => Some(Dialect::Ansible),
            _ => None,
        })
    }
}

/// Environment variables, whose names any shell accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Env(pub Vec<(String, String)>);

impl Env {
    pub(crate) fn check_name(name: &str) -> Result<(), Diagnostic> {
        if is_identifier(name) {
            return Ok(());
        }
        Err(invalid(format!("`{name}` can't name an environment variable"))
            .help("use letters, digits and `_`, and don't begin with a digit"))
    }
}

impl FromValue for Env {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        let entries = map_entries(value).ok_or_else(|| expected("a map of variables", value))?;
        let variable = |(name, value): &(Value, Value)| {
            let name = value::display(name);
            Env::check_name(&name)?;
            let text = scalar(value, &format!("text for `{name}`"))?;
            Ok((name, text))
        };
        let set = entries.iter().filter(|(_, value)| !value.is_none());
        set.map(variable).collect::<Result<_, _>>().map(Env)
    }
}

/// Declares an enum whose variants are written as words. `NAMES` feeds the schema.
#[macro_export]
macro_rules! words {
    ($(#[$doc:meta])* $vis:vis $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name { $($variant),+ }

        impl $name {
            pub const NAMES: &'static [&'static str] = &[$($word),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word),+ })
            }
        }

        impl $crate::ValueType for $name {
            const SHAPE: $crate::Shape = $crate::Shape::Templated(&$crate::Shape::Word(Self::NAMES));
        }

        impl $crate::FromValue for $name {
            fn from_value(
                value: &sortie_syntax::Value,
            ) -> Result<Self, sortie_syntax::Diagnostic> {
                let what = format!("one of {}", Self::NAMES.join(", "));
                match $crate::scalar(value, &what)?.as_str() {
                    $($word => Ok(Self::$variant),)+
                    typed => Err($crate::expected(&what, value)
                        .suggesting(typed, Self::NAMES.iter().copied())),
                }
            }
        }
    };
}

words!(pub Parse { Json = "json", Yaml = "yaml", Lines = "lines" });
words!(pub(crate) Unreachable { Fail = "fail", Skip = "skip" });
