//! Lists and maps.

use indexmap::{IndexMap, IndexSet};
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, Value};

use super::{argument, expected, invalid, items_of};
use crate::template::environment::Library;
use crate::value::{self, Forcing};

type Map = IndexMap<Value, Value>;
type Set = IndexSet<Value>;

pub(super) fn register(library: &mut Library) {
    library.filter("combine", combine);
    library.filter("dict2items", dict_to_items);
    library.filter("items2dict", items_to_dict);
    library.filter("flatten", flatten);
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
    library.test("contains", |list: &Value, item: &Value| match (list.as_str(), item.as_str()) {
        (Some(text), Some(part)) => Ok(text.contains(part)),
        _ => items_of(list).map(|items| items.contains(item)),
    });
}

fn map_of(map: &Value) -> Result<Map, Error> {
    if map.kind() == ValueKind::Map {
        Ok(value::entries(map).collect())
    } else {
        Err(expected("a map", map))
    }
}

fn combine(arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments: Vec<Value> = arguments.0.into_iter().map(Value::from).collect();
    let (inputs, options): (&[Value], Kwargs) = from_args(&arguments)?;
    let recursive = options.get::<Option<bool>>("recursive")?.unwrap_or(false);
    options.assert_all_used()?;
    let mut combined = Map::new();
    for input in inputs {
        for map in if value::is_list(input) { items_of(input)? } else { vec![input.clone()] } {
            // Forcing the value limits the depth of the merge.
            let map = if recursive { value::force(&map, Forcing::All)? } else { map };
            merge(&mut combined, &map, recursive)?;
        }
    }
    Ok(Value::from_pairs(combined))
}

fn merge(into: &mut Map, from: &Value, recursive: bool) -> Result<(), Error> {
    for (key, mut item) in map_of(from)? {
        let both_maps = |old: &&Value| {
            recursive && old.kind() == ValueKind::Map && item.kind() == ValueKind::Map
        };
        if let Some(old) = into.get(&key).filter(both_maps) {
            let mut inner = map_of(old)?;
            merge(&mut inner, &item, recursive)?;
            item = Value::from_pairs(inner);
        }
        into.insert(key, item);
    }
    Ok(())
}

fn field_names(options: &Kwargs) -> Result<(&str, &str), Error> {
    let key = options.get::<Option<&str>>("key_name")?.unwrap_or("key");
    let value = options.get::<Option<&str>>("value_name")?.unwrap_or("value");
    options.assert_all_used()?;
    Ok((key, value))
}

fn dict_to_items(input: &Value, options: Kwargs) -> Result<Value, Error> {
    let (key_name, value_name) = field_names(&options)?;
    Ok(map_of(input)?
        .into_iter()
        .map(|(key, item)| Value::from_pairs([(key_name, key), (value_name, item)]))
        .collect())
}

fn items_to_dict(input: &Value, options: Kwargs) -> Result<Value, Error> {
    let (key_name, value_name) = field_names(&options)?;
    let field = |item: &Value, name: &str| match item.get_attr(name)? {
        found if found.is_undefined() => Err(invalid(format!("an item has no `{name}`"))),
        found => value::check(&found).map(|()| found),
    };
    let items = items_of(input)?;
    let pairs = items.iter().map(|item| Ok((field(item, key_name)?, field(item, value_name)?)));
    Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, Error>>()?))
}

fn flatten(input: &Value, levels: Option<usize>, options: Kwargs) -> Result<Value, Error> {
    let levels = argument(levels, &options, "levels")?.unwrap_or(usize::MAX);
    options.assert_all_used()?;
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
    Ok(items.into_iter().filter(|item| !item.is_none()).collect())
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
    let (left, right) = (Set::from_iter(items_of(left)?), Set::from_iter(items_of(right)?));
    Ok(pick(&left, &right).into_iter().collect())
}
