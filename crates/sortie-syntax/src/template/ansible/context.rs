//! The variables as a template in Ansible's dialect sees them. One that reads something undefined is undefined itself.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, State, Value};
use parking_lot::Mutex;

use super::mutable;
use crate::template::{CLOCK, Dialect, environment, hooks};
use crate::{DiagnosticKind, value};

/// The prefix of the names that a file without context reads from outside.
pub(in crate::template) const OUTSIDE: &str = "__outside__";
/// The name of the context itself, without the template's own names.
pub(super) const CONTEXT: &str = "__context";

/// The root of one render.
pub(in crate::template) fn root(context: &Value) -> Value {
    Value::from_object(Root { context: context.clone(), read: Mutex::default() })
}

#[derive(Debug)]
struct Root {
    context: Value,
    /// A variable is read once, so that a change to it lasts for the render.
    read: Mutex<HashMap<String, Option<Value>>>,
}

impl Object for Root {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let functions = &environment::library(Dialect::Ansible).functions;
        let is_function =
            name.strip_prefix(hooks::PREFIX).is_some_and(|it| functions.contains(&it));
        match name {
            CONTEXT => return Some(self.context.clone()),
            "vars" => return tolerant(self.context.clone()),
            "omit" => return Some(Value::from_object(Omit)),
            _ if is_function || name == CLOCK || name.starts_with(OUTSIDE) => return None,
            _ => {}
        }
        if let Some(known) = self.read.lock().get(name) {
            return known.clone();
        }
        let found = self.context.get_item(key).ok().and_then(tolerant);
        // Copying the list of all hosts for each host would take quadratic time.
        let lists_hosts = name.starts_with("ansible_play_") || name == "play_hosts";
        let found = found.map(|it| {
            if lists_hosts { it } else { mutable::thaw(&it).unwrap_or_else(Value::from) }
        });
        self.read.lock().entry(name.to_owned()).or_insert(found).clone()
    }
}

/// Returns `None` for a value that is undefined, or that failed because something is.
pub(super) fn tolerant(found: Value) -> Option<Value> {
    match found.kind() {
        ValueKind::Undefined => None,
        ValueKind::Invalid if value::failure(&found)?.kind == DiagnosticKind::Undefined => None,
        ValueKind::Seq | ValueKind::Map if !found.is_tuple() => {
            Some(Value::from_object(Tolerant(found)))
        }
        _ => Some(found),
    }
}

/// A list or a map whose parts are [`tolerant`].
#[derive(Debug)]
pub(super) struct Tolerant(pub Value);

impl Object for Tolerant {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if value::is_list(&self.0) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        tolerant(self.0.as_object()?.get_value(key)?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match value::is_list(&self.0) {
            true => Enumerator::Seq(self.0.len().unwrap_or(0)),
            // The map's own enumerator would hand out its values as they are.
            false => self
                .0
                .try_iter()
                .map_or(Enumerator::NonEnumerable, |keys| Enumerator::Values(keys.collect())),
        }
    }
}

/// The hook before an attribute, a subscript or a method. All of those are undefined on an undefined value.
pub(super) fn or_undefined(input: Value) -> Value {
    if input.is_undefined() { Value::from_object(Undefined(input)) } else { input }
}

/// It holds the undefined value, which remembers its name.
#[derive(Debug)]
struct Undefined(Value);

impl Object for Undefined {
    fn get_value(self: &Arc<Self>, _: &Value) -> Option<Value> {
        Some(self.0.clone())
    }

    fn call_method(self: &Arc<Self>, _: &mut State, _: &str, _: &[Value]) -> Result<Value, Error> {
        Ok(self.0.clone())
    }
}

#[derive(Debug)]
struct Omit;

impl Object for Omit {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// Whether this is Ansible's `omit`, which lists and maps leave out.
pub fn is_omit(value: &Value) -> bool {
    value.downcast_object_ref::<Omit>().is_some()
}

/// The name under which a step's context gives its [`BareNames`].
pub const BARE_NAMES: &str = "__bare_names";

/// Makes the context for the template at a path, or for one that is written in the plan.
pub struct BareNames(pub Box<MakeContext>);

type MakeContext =
    dyn Fn(Option<&std::path::Path>) -> Result<Value, crate::Diagnostic> + Send + Sync;

impl BareNames {
    /// Any context but a step's already has bare names.
    pub(in crate::template) fn of(
        context: &Value,
        file: Option<&std::path::Path>,
    ) -> Result<Value, crate::Diagnostic> {
        let found = context.get_attr(BARE_NAMES).unwrap_or_default();
        found.downcast_object_ref::<Self>().map_or(Ok(context.clone()), |make| make.0(file))
    }
}

impl std::fmt::Debug for BareNames {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BareNames").finish_non_exhaustive()
    }
}

impl Object for BareNames {}
