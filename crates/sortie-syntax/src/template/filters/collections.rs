//! Lists and maps.

use indexmap::{IndexMap, IndexSet};
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, Value};

use super::{Given, expected, invalid, items_of};
use crate::template::Dialect;
use crate::template::environment::Library;
use crate::value::{self, Forcing};

type Map = IndexMap<Value, Value>;
type Set = IndexSet<Value>;

const FIELD_NAMES: [&str; 2] = ["key_name", "value_name"];

pub(super) fn register(library: &mut Library) {
    library.filter("combine", combine);
    library.filter_with("dict2items", FIELD_NAMES, |_, input, names| dict_to_items(input, &names));
    library.filter_with("items2dict", FIELD_NAMES, |_, input, names| items_to_dict(input, &names));
    let dialect = library.dialect;
    library.filter_with("flatten", ["levels", "skip_nulls"], move |_, input, [levels, skips]| {
        // Ansible also drops the texts that spell a none.
        let is_null = |item: &Value| {
            item.is_none()
                || dialect == Dialect::Ansible && matches!(item.as_str(), Some("None" | "null"))
        };
        let items = flatten(input, levels.integer()?.unwrap_or(i64::MAX))?.into_iter();
        Ok(items.filter(|item| !(skips.is_true_or(true) && is_null(item))).collect::<Value>())
    });
    library.filter("extract", extract);
    library.filter("union", |left: &Value, right: &Value| {
        sets(left, right, |a, b| a.union(b).collect())
    });
    library.filter("intersect", |left: &Value, right: &Value| {
        sets(left, right, |a, b| a.intersection(b).collect())
    });
    library.filter("difference", |left: &Value, right: &Value| {
        sets(left, right, |a, b| a.difference(b).collect())
    });
    library.filter("symmetric_difference", |left: &Value, right: &Value| {
        sets(left, right, |a, b| a.symmetric_difference(b).collect())
    });
    library.test("subset", |left: &Value, right: &Value| is_subset(left, right));
    library.test("superset", |left: &Value, right: &Value| is_subset(right, left));
    library.test("all", |list: &Value| items_of(list).map(|it| it.iter().all(Value::is_true)));
    library.test("any", |list: &Value| items_of(list).map(|it| it.iter().any(Value::is_true)));
    library.test("contains", |list: &Value, item: &Value| match (list.as_str(), item.as_str()) {
        (Some(text), Some(part)) => Ok(text.contains(part)),
        _ => members(list).map(|items| items.contains(item)),
    });
}

fn map_of(map: &Value) -> Result<Map, Error> {
    if map.kind() == ValueKind::Map {
        Ok(value::entries(map).collect())
    } else {
        Err(expected("a map", map))
    }
}

/// How `combine` treats a key that two maps have.
struct Merging<'a> {
    recursive: bool,
    lists: &'a str,
}

fn combine(arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments: Vec<Value> = arguments.0.into_iter().map(Value::from).collect();
    let (inputs, options): (&[Value], Kwargs) = from_args(&arguments)?;
    let merging = Merging {
        recursive: options.get::<Option<bool>>("recursive")?.unwrap_or(false),
        lists: options.get::<Option<&str>>("list_merge")?.unwrap_or("replace"),
    };
    options.assert_all_used()?;
    merging.lists(Vec::new(), Vec::new())?;
    let mut combined = Map::new();
    for input in inputs {
        for map in if value::is_list(input) { items_of(input)? } else { vec![input.clone()] } {
            merging.merge(&mut combined, &map, 0)?;
        }
    }
    Ok(Value::from_pairs(combined))
}

impl Merging<'_> {
    fn merge(&self, into: &mut Map, from: &Value, depth: usize) -> Result<(), Error> {
        value::check_depth(depth)?;
        for (key, item) in map_of(from)? {
            let old = into.get(&key).filter(|_| self.recursive || self.lists != "replace");
            old.into_iter().flat_map(|old| [old, &item]).try_for_each(value::check)?;
            let is_map = |it: &Value| it.kind() == ValueKind::Map;
            let merged = match old {
                Some(old) if self.recursive && is_map(old) && is_map(&item) => {
                    let mut inner = map_of(old)?;
                    self.merge(&mut inner, &item, depth + 1)?;
                    Value::from_pairs(inner)
                }
                Some(old) if value::is_list(old) && value::is_list(&item) => {
                    self.lists(items_of(old)?, items_of(&item)?)?.into()
                }
                _ => item,
            };
            into.insert(key, merged);
        }
        Ok(())
    }

    fn lists(&self, mut old: Vec<Value>, new: Vec<Value>) -> Result<Vec<Value>, Error> {
        if self.lists.ends_with("_rp") {
            let present: Set = new.iter().cloned().collect();
            old.retain(|item| !present.contains(item));
        }
        match self.lists {
            "replace" => Ok(new),
            "keep" => Ok(old),
            "append" | "append_rp" => Ok([old, new].concat()),
            "prepend" | "prepend_rp" => Ok([new, old].concat()),
            _ => Err(invalid(
                "`list_merge` takes replace, keep, append, prepend, append_rp or prepend_rp",
            )),
        }
    }
}

fn field_names([key, value]: &[Option<Value>; 2]) -> Result<(&str, &str), Error> {
    Ok((key.text()?.unwrap_or("key"), value.text()?.unwrap_or("value")))
}

fn dict_to_items(input: &Value, names: &[Option<Value>; 2]) -> Result<Value, Error> {
    let (key_name, value_name) = field_names(names)?;
    Ok(map_of(input)?
        .into_iter()
        .map(|(key, item)| Value::from_pairs([(key_name, key), (value_name, item)]))
        .collect())
}

fn items_to_dict(input: &Value, names: &[Option<Value>; 2]) -> Result<Value, Error> {
    let (key_name, value_name) = field_names(names)?;
    let field = |item: &Value, name: &str| match item.get_attr(name)? {
        found if found.is_undefined() => Err(invalid(format!("an item has no `{name}`"))),
        found => value::check(&found).map(|()| found),
    };
    let items = items_of(input)?;
    let pairs = items.iter().map(|item| Ok((field(item, key_name)?, field(item, value_name)?)));
    Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, Error>>()?))
}

fn flatten(input: &Value, levels: i64) -> Result<Vec<Value>, Error> {
    let mut items = items_of(&value::force(input, Forcing::PlainData)?)?;
    for _ in 0..levels {
        if !items.iter().any(value::is_list) {
            break;
        }
        let opened = items
            .into_iter()
            .map(|item| if value::is_list(&item) { items_of(&item) } else { Ok(vec![item]) });
        items = opened.collect::<Result<Vec<_>, _>>()?.concat();
    }
    Ok(items)
}

/// Looks up `container[key]` and then each key of `deeper`, as in `names | map('extract', hostvars, 'port')`.
fn extract(key: &Value, container: &Value, deeper: Option<Value>) -> Result<Value, Error> {
    let deeper = match deeper {
        Some(keys) if value::is_list(&keys) => items_of(&keys)?,
        key => key.into_iter().collect(),
    };
    std::iter::once(key).chain(&deeper).try_fold(container.clone(), |parent, key| {
        let child = parent.get_item(key)?;
        value::check(&child).map(|()| child)
    })
}

fn sets(
    left: &Value,
    right: &Value,
    pick: for<'a> fn(&'a Set, &'a Set) -> Vec<&'a Value>,
) -> Result<Value, Error> {
    let (left, right) = (Set::from_iter(members(left)?), Set::from_iter(members(right)?));
    Ok(pick(&left, &right).into_iter().collect())
}

fn is_subset(part: &Value, whole: &Value) -> Result<bool, Error> {
    let whole = Set::from_iter(members(whole)?);
    Ok(members(part)?.iter().all(|item| whole.contains(item)))
}

/// The items of a list, or the keys of a map.
fn members(input: &Value) -> Result<Vec<Value>, Error> {
    if input.kind() == ValueKind::Map { Ok(input.try_iter()?.collect()) } else { items_of(input) }
}
