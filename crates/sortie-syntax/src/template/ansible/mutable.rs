//! Lists and maps that a template can change, as with `list.append` and `dict.update`.
//!
//! A change can only be seen through a name, so values are thawed when they get one.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, Tuple, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value};
use parking_lot::RwLock;

use super::context::Tolerant;
use super::python;
use crate::template::filters::{invalid, items_of};
use crate::value;

type Map = IndexMap<Value, Value>;

#[derive(Debug)]
struct MutableList(RwLock<Vec<Value>>);

#[derive(Debug)]
struct MutableMap(RwLock<Map>);

/// An item of `groupby`: a pair whose parts also have names.
#[derive(Debug)]
pub(super) struct Group(pub [Value; 2]);

impl Object for Group {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let named = ["grouper", "list"].iter().position(|&name| key.as_str() == Some(name));
        self.0.get(named.or(key.as_usize())?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(2)
    }
}

/// Tells one changeable list or map from all others.
pub(super) fn identity(value: &Value) -> Option<usize> {
    let list = value.downcast_object_ref::<MutableList>().map(|it| std::ptr::from_ref(it).addr());
    list.or_else(|| Some(std::ptr::from_ref(value.downcast_object_ref::<MutableMap>()?).addr()))
}

/// Whether this is a map that holds its values, unlike `hostvars`, a macro or a namespace.
fn is_plain_map(value: &Value) -> bool {
    let inner = value.downcast_object_ref::<Tolerant>().map_or(value, |tolerant| &tolerant.0);
    inner.downcast_object_ref::<Map>().is_some()
}

pub(super) fn thaw(value: &Value) -> Result<Value, Error> {
    thaw_at(value, 0)
}

fn thaw_at(value: &Value, depth: usize) -> Result<Value, Error> {
    value::check_depth(depth)?;
    if identity(value).is_some() || value.downcast_object_ref::<Group>().is_some() {
        return Ok(value.clone());
    }
    if value::is_list(value) {
        let items =
            value.try_iter()?.map(|item| thaw_at(&item, depth + 1)).collect::<Result<_, _>>()?;
        return Ok(match value.is_tuple() {
            true => Tuple::new(items).into(),
            false => Value::from_object(MutableList(RwLock::new(items))),
        });
    }
    if !is_plain_map(value) {
        return Ok(value.clone());
    }
    let entries = value::entries(value).map(|(key, item)| Ok((key, thaw_at(&item, depth + 1)?)));
    Ok(Value::from_object(MutableMap(RwLock::new(entries.collect::<Result<_, Error>>()?))))
}

/// Copies a value that leaves its render. A part that is undefined stays so, until something reads it.
pub(super) fn freeze(value: &Value) -> Result<Value, Error> {
    freeze_at(value, 0)
}

fn freeze_at(value: &Value, depth: usize) -> Result<Value, Error> {
    value::check_depth(depth)?;
    let inner = |item: &Value| freeze_at(item, depth + 1);
    match value.downcast_object_ref::<Tolerant>() {
        Some(Tolerant(original)) => Ok(original.clone()),
        None if value::is_list(value) => python::items(value)?.iter().map(inner).collect(),
        None if is_plain_map(value) || identity(value).is_some() => {
            let entries = python::entries(value, false).into_iter();
            let entries: Result<Map, Error> =
                entries.map(|(key, it)| Ok((key, inner(&it)?))).collect();
            Ok(Value::from_pairs(entries?))
        }
        None => Ok(value.clone()),
    }
}

/// Thaws a value that is put into the container at `address`. Nothing could print a container that held itself.
fn admit<T>(item: &Value, container: &Arc<T>) -> Result<Value, Error> {
    fn holds(value: &Value, address: usize, depth: usize) -> Result<bool, Error> {
        value::check_depth(depth)?;
        let parts: Vec<Value> = match value.kind() {
            _ if identity(value) == Some(address) => return Ok(true),
            ValueKind::Seq => value.try_iter()?.collect(),
            _ if identity(value).is_some() => value::entries(value).map(|(_, it)| it).collect(),
            _ => Vec::new(),
        };
        parts.iter().try_fold(false, |found, part| Ok(found || holds(part, address, depth + 1)?))
    }
    let item = value::require(item).and_then(|()| thaw(item))?;
    match holds(&item, Arc::as_ptr(container).addr(), 0)? {
        true => Err(invalid("a list or a map can't contain itself")),
        false => Ok(item),
    }
}

fn render(value: Value, formatter: &mut fmt::Formatter) -> fmt::Result {
    formatter.write_str(&python::str(&value).unwrap_or_default())
}

impl Object for MutableList {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.read_recursive().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.read_recursive().len())
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter) -> fmt::Result {
        render(Value::from_dyn_object(self.clone()), formatter)
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let length = self.0.read().len();
        let from_start = |index: i64| if index < 0 { index + length as i64 } else { index };
        match (name, arguments) {
            ("append", [item]) => admit(item, self).map(|item| self.0.write().push(item))?,
            ("extend", [items]) => {
                let items: Result<Vec<_>, _> =
                    items.try_iter()?.map(|item| admit(&item, self)).collect();
                state.consume_fuel(items.as_ref().map_or(0, Vec::len) as u64)?;
                self.0.write().extend(items?);
            }
            ("insert", [index, item]) => {
                let index = from_start(index.clone().try_into()?).clamp(0, length as i64);
                admit(item, self).map(|item| self.0.write().insert(index as usize, item))?;
            }
            ("pop", _) => {
                let (index,): (Option<i64>,) = from_args(arguments)?;
                let index =
                    usize::try_from(from_start(index.unwrap_or(-1))).ok().filter(|&it| it < length);
                return Ok(self
                    .0
                    .write()
                    .remove(index.ok_or_else(|| invalid("`pop` finds no such item"))?));
            }
            ("remove", [item]) => {
                let index = self.0.read().iter().position(|own| own == item);
                self.0.write().remove(index.ok_or_else(|| invalid("`remove` finds no such item"))?);
            }
            ("reverse", []) => self.0.write().reverse(),
            ("clear", []) => self.0.write().clear(),
            ("sort", _) => {
                let (options,): (Kwargs,) = from_args(arguments)?;
                let reverse = options.get::<Option<bool>>("reverse")?.unwrap_or(false);
                options.assert_all_used()?;
                let list = Value::from_dyn_object(self.clone());
                let sorted = state.apply_filter("sort", &[list, reverse.into(), true.into()])?;
                *self.0.write() = items_of(&sorted)?;
            }
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(Value::from(()))
    }
}

impl Object for MutableMap {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.read_recursive().get(key).filter(|found| !found.is_undefined()).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.read_recursive().keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.read_recursive().len())
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter) -> fmt::Result {
        render(Value::from_dyn_object(self.clone()), formatter)
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        match (name, arguments) {
            ("update", _) => {
                for argument in arguments {
                    for (key, item) in pairs(argument)? {
                        state.consume_fuel(1)?;
                        self.insert(key, &item)?;
                    }
                }
            }
            ("setdefault", [key, fallback @ ..]) if fallback.len() < 2 => {
                let fallback = fallback.first().cloned().unwrap_or(Value::from(()));
                return self.get_value(key).map_or_else(|| self.insert(key.clone(), &fallback), Ok);
            }
            ("pop", [key, fallback @ ..]) if fallback.len() < 2 => {
                let removed = self.0.write().shift_remove(key).or(fallback.first().cloned());
                return removed.ok_or_else(|| invalid("`pop` finds no such key"));
            }
            ("clear", []) => self.0.write().clear(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(Value::from(()))
    }
}

impl MutableMap {
    fn insert(self: &Arc<Self>, key: Value, item: &Value) -> Result<Value, Error> {
        // A key that could change would be lost, as it would in Python.
        let (key, item) =
            (freeze(&key).map(|it| if key.is_tuple() { key } else { it })?, admit(item, self)?);
        self.0.write().insert(key, item.clone());
        Ok(item)
    }
}

/// The entries of a map, or of a list of pairs.
pub(super) fn pairs(input: &Value) -> Result<Vec<(Value, Value)>, Error> {
    if input.kind() == ValueKind::Map {
        return Ok(value::entries(input).collect());
    }
    let pair = |item: &Value| match <[Value; 2]>::try_from(items_of(item)?) {
        Ok([key, item]) => Ok((key, item)),
        Err(_) => Err(invalid("expected a map, or a list of pairs")),
    };
    items_of(input)?.iter().map(pair).collect()
}
