//! The JSON Schemas of plans and test files, made from the tables that the parser reads.

use serde_json::{Map, Value, json};

use crate::Actions;
use crate::keys::header::{EXTENSION_PREFIX, PLAN};
use crate::keys::step::{COMMAND, HANDLERS, INCLUDE};
use crate::shape::{Shape, Table};

const BOOL_WORDS: &str =
    "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$";

/// The schema lets editors complete and check plans. It knows less than `sortie check`, and accepts more.
pub fn schema(actions: &Actions) -> Value {
    let mut step = object(actions.step);
    step["oneOf"] = any_of_keys(actions.keys.iter().map(|key| key.name));
    let companions: [(_, &[&str]); 3] =
        [(COMMAND, &["run", "script"]), (INCLUDE, &["plan"]), (HANDLERS, &["steps", "plan"])];
    for (keys, actions) in companions {
        for key in keys.iter().filter(|key| key.name != "on_change") {
            step["dependencies"][key.name] = json!({"anyOf": any_of_keys(actions.iter().copied())});
        }
    }

    let mut plan = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sortie plan",
        "description": "Steps to run on a fleet of hosts.",
        "patternProperties": {format!("^{EXTENSION_PREFIX}"): {"description": "Ignored. It may hold YAML anchors."}},
    });
    merge(&mut plan, object(&PLAN));
    plan["definitions"] = json!({"step": step});
    merge(&mut plan["definitions"], definitions());
    plan
}

/// The schema of a `*.test.yaml` file.
pub fn test_schema() -> Value {
    let mut file = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sortie test file",
        "description": "Cases that `sortie test` runs on simulated hosts.",
    });
    merge(&mut file, object(&crate::test_file::FILE));
    file["definitions"] = definitions();
    file
}

fn definitions() -> Value {
    json!({
        "text": {"type": ["string", "number", "boolean"]},
        "template": {"type": "string", "pattern": "\\{[{%]"},
        "bool": {"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": BOOL_WORDS}]},
        "duration": {
            "type": ["string", "number"],
            "minimum": 0,
            "pattern": "^([0-9.]+ *[a-z]* *)+$",
            "examples": ["30s", "5m", "1h30m"],
        },
        "amount": {
            "type": ["string", "integer"],
            "minimum": 0,
            "pattern": "^([0-9]+|[0-9.]+ *%)$",
            "examples": [5, "25%"],
        },
    })
}

fn merge(into: &mut Value, from: Value) {
    if let (Some(into), Value::Object(from)) = (into.as_object_mut(), from) {
        into.extend(from);
    }
}

fn any_of_keys<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    names.map(|name| json!({"required": [name]})).collect()
}

fn object(table: &Table) -> Value {
    let mut properties = Map::new();
    for key in table.keys() {
        let mut property = json!({"description": key.about});
        // In draft 7 of JSON Schema, a `$ref` hides the keys beside it.
        match shape(&key.shape) {
            reference if reference.get("$ref").is_some() => property["allOf"] = json!([reference]),
            other => merge(&mut property, other),
        }
        properties.insert(key.name.to_owned(), property);
    }
    let mut object =
        json!({"type": "object", "additionalProperties": false, "properties": properties});
    let required: Vec<_> = table.keys().filter(|key| key.required).map(|key| key.name).collect();
    if !required.is_empty() {
        object["required"] = json!(required);
    }
    if !table.one_of.is_empty() {
        object["oneOf"] = any_of_keys(table.one_of.iter().copied());
    }
    object
}

fn definition(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn shape(of: &Shape) -> Value {
    match of {
        Shape::Any => json!({}),
        Shape::Text | Shape::Expression => definition("text"),
        Shape::Identifier => json!({"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}),
        Shape::Bool => definition("bool"),
        Shape::Switch => json!({"enum": [true, "true", "yes", "on"]}),
        Shape::Int(least, most) => json!({
            "type": ["integer", "string"], "minimum": least, "maximum": most, "pattern": "^[0-9]+$",
        }),
        Shape::Number => json!({"type": ["number", "string"], "pattern": "^[0-9.]+$"}),
        Shape::Duration => definition("duration"),
        Shape::Amount => definition("amount"),
        Shape::Word(words) => json!({"enum": words}),
        Shape::Steps => json!({"type": "array", "items": definition("step")}),
        Shape::Map(table) => object(table),
        Shape::Names(Shape::Any) => json!({"type": ["object", "null"]}),
        Shape::Names(value) => json!({
            "type": ["object", "null"],
            "additionalProperties": {"anyOf": [shape(value), {"type": "null"}]},
        }),
        Shape::List(item) => json!({"type": "array", "items": shape(item)}),
        Shape::Several(item) => json!({"anyOf": [shape(item), shape(&Shape::List(item))]}),
        Shape::Either(shapes) => json!({"anyOf": shapes.iter().map(shape).collect::<Vec<_>>()}),
        Shape::Templated(inner) => json!({"anyOf": [shape(inner), definition("template")]}),
    }
}
