//! Gives variables their values.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use serde_json::Value as Json;
use sortie_syntax::template::{SHORTEST_PART, is_omit};
use sortie_syntax::{Diagnostic, DiagnosticKind, Value, data, value};

use super::chain;
use super::views::View;
use crate::vars::{LazyTemplate, Typed, Var, hide_passwords};
use crate::{Defaults, HostId, Inventory};

/// What variables can ask of a run. Each answer may be a [`value::failed`].
pub trait RunView: Send + Sync {
    /// The host's facts under Ansible's names.
    fn facts(&self, host: HostId) -> Value;
    fn is_dry_run(&self) -> Value;
    /// The names of the run's hosts.
    fn hosts(&self) -> Value;
    fn has_batches(&self) -> bool;
}

/// What variables see besides the inventory.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub defaults: Defaults,
    pub plan_folder: Option<Arc<std::path::Path>>,
    /// Where lookups look for files.
    pub folders: Arc<[PathBuf]>,
    /// The items of the enclosing loops by name, outermost first.
    pub items: Vec<(String, Value)>,
    /// The pointer is weak, since a run keeps values that hold this.
    pub run: Option<Weak<dyn RunView>>,
    pub file: Option<AnsibleFile>,
}

/// The template in Ansible's dialect that is being rendered.
#[derive(Clone, Debug)]
pub struct AnsibleFile {
    /// This is `None` for a template that is written in the plan.
    pub path: Option<PathBuf>,
    /// Maps whose names override all variables. The first wins.
    pub overrides: Vec<Value>,
}

/// Reads one host's variables.
#[derive(Clone)]
pub(crate) struct Reader {
    pub inventory: Arc<Inventory>,
    pub around: Arc<Surroundings>,
    pub host: HostId,
    /// This is false for `hostvars`, which has only what the inventory and the facts give.
    pub is_own: bool,
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.host).finish()
    }
}

/// Who reads a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// A plan, as `host.vars.NAME`. The keys of maps are text.
    Direct,
    /// A template in Ansible's dialect.
    Bare,
}

impl Inventory {
    /// A variable's value, with its templates evaluated.
    pub fn var(self: &Arc<Self>, host: HostId, name: &str) -> Result<Option<Value>, Diagnostic> {
        self.reader(host).var(name, Reading::Direct)
    }

    /// What a plan's templates see as `host`. Its variables are evaluated when read.
    pub fn host_value(self: &Arc<Self>, host: HostId, around: &Arc<Surroundings>) -> Value {
        View::Host.of(Reader {
            inventory: self.clone(),
            around: around.clone(),
            host,
            is_own: true,
        })
    }

    /// The context of a template in Ansible's dialect.
    pub fn ansible_context(self: &Arc<Self>, host: HostId, around: Surroundings) -> Value {
        View::Context.of(Reader {
            inventory: self.clone(),
            around: Arc::new(around),
            host,
            is_own: true,
        })
    }

    /// A reader that sees only the inventory.
    pub(crate) fn reader(self: &Arc<Self>, host: HostId) -> Reader {
        static NOTHING: std::sync::LazyLock<Arc<Surroundings>> =
            std::sync::LazyLock::new(Arc::default);
        Reader { inventory: self.clone(), around: NOTHING.clone(), host, is_own: true }
    }
}

impl Reader {
    pub fn defaults(&self) -> Defaults {
        if self.is_own { self.around.defaults.clone() } else { Defaults::default() }
    }

    pub fn var(&self, name: &str, reading: Reading) -> Result<Option<Value>, Diagnostic> {
        let defaults = self.defaults();
        let assignments = self.inventory.assignments(self.host, name, &defaults)?;
        let values = assignments.iter().rev().map(|var| self.evaluate(var, var.typed(), reading));
        values.reduce(|lower, higher| Ok(merged(&lower?, higher?))).transpose()
    }

    /// The value of one assignment, for a plan.
    pub fn value_of(&self, var: &Var, part: &Typed) -> Result<Value, Diagnostic> {
        self.evaluate(var, part, Reading::Direct)
    }

    /// Evaluates `typed`, which is the value of `var` or a part of it.
    fn evaluate(&self, var: &Var, typed: &Typed, reading: Reading) -> Result<Value, Diagnostic> {
        // A part that fails affects only the templates that read that part. One that lacks facts must not be kept.
        let part = |typed| match self.evaluate(var, typed, reading) {
            Err(error) if !matches!(error.kind, DiagnosticKind::NeedsFacts { .. }) => {
                Ok(value::failed(error))
            }
            result => result,
        };
        let result = match typed {
            Typed::Null => Ok(Value::from(())),
            Typed::Bool(value) => Ok(Value::from(*value)),
            Typed::Number { spelling, value } => Ok(self.number(spelling, value.as_ref())),
            Typed::Text(text) => Ok(Value::from(&**text)),
            Typed::List(items) => items.iter().map(part).collect(),
            Typed::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    let typed = (key.is_plain && reading == Reading::Bare)
                        .then(|| data::plain_1_1(&key.text));
                    Ok((typed.flatten().unwrap_or_else(|| Value::from(&*key.text)), part(value)?))
                });
                entries.collect::<Result<Vec<_>, _>>().map(Value::from_pairs)
            }
            Typed::Template(template) => {
                chain::follow(self, var, template, || self.render(var, template))
            }
            Typed::Vault(text, span) => self.inventory.decrypt(var, text, span).map(Value::from),
            Typed::Unevaluated(_, span) => {
                let message = format!(
                    "`{}` holds a template, and those of a program or a pipe are not evaluated",
                    var.name
                );
                Err(Diagnostic::error("inventory::unevaluated", message).at(span, "this value").help(
                    "give `-i` the inventory's own file, or set the variable in `group_vars/`; to keep the braces, \
                     have the program print {\"__ansible_unsafe\": TEXT}",
                ))
            }
            Typed::Unsupported(node) => {
                let tag = node.tag.as_deref().unwrap_or_default();
                let message = format!("`{}` cannot be read with the tag `{tag}`", var.name);
                Err(Diagnostic::error("inventory::bad_tag", message).at(&node.span, "this value"))
            }
        };
        result.map_err(hide_passwords)
    }

    fn render(&self, var: &Var, template: &LazyTemplate) -> Result<Value, Diagnostic> {
        let result =
            template.compiled()?.evaluate_unless_silent(&View::Context.of(self.clone()))?;
        // What the template's own text adds to the result was encrypted too.
        let is_reference = |text: &str| {
            text.starts_with("{{") && text.ends_with("}}") && !text[2..].contains(['{', '\'', '"'])
        };
        if var.is_secret() && !is_reference(template.written()) {
            let text = result.as_ref().and_then(Value::as_str);
            self.inventory.vault().hide(text.filter(|text| text.trim().len() >= SHORTEST_PART));
        }
        // A plan would print none as `null`, and has none where Ansible has `omit`.
        Ok(match (result, self.around.file.is_some()) {
            (Some(omitted), false) if is_omit(&omitted) => Value::from(()),
            (None, false) => Value::from(""),
            (result, _) => result.into(),
        })
    }

    /// For a plan, a number that would print differently from how it was written stays text.
    fn number(&self, spelling: &str, number: Option<&serde_json::Number>) -> Value {
        let number = number.map(|number| value::from_json(&Json::Number(number.clone())));
        let is_kept =
            |number: &Value| self.around.file.is_some() || value::display(number) == spelling;
        number.filter(is_kept).unwrap_or_else(|| spelling.into())
    }
}

/// `higher`, with what only `lower` has if both are maps.
pub(super) fn merged(lower: &Value, higher: Value) -> Value {
    type Map = IndexMap<Value, Value>;
    let Some((lower, own)) =
        lower.downcast_object_ref::<Map>().zip(higher.downcast_object_ref::<Map>())
    else {
        return higher;
    };
    let mut all = lower.clone();
    for (key, item) in own {
        all.insert(
            key.clone(),
            lower.get(key).map_or(item.clone(), |old| merged(old, item.clone())),
        );
    }
    Value::from_pairs(all)
}
