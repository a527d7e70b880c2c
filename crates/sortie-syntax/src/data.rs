//! YAML that is only data, such as a command's output. Plans and inventories go through [`crate::yaml`].

use minijinja::Value;
use serde_yaml::Value as Yaml;

use crate::value;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DataError(#[from] serde_yaml::Error);

/// Parses one YAML document. Merge keys are applied and tags are dropped.
pub fn from_yaml(text: &str) -> Result<Value, DataError> {
    let mut yaml: Yaml = serde_yaml::from_str(text)?;
    yaml.apply_merge()?;
    Ok(convert(&yaml))
}

/// Writes a value as a YAML document in block style, ending in a line break.
pub fn to_yaml(value: &Value) -> Result<String, DataError> {
    Ok(serde_yaml::to_string(&value::to_json(value))?)
}

fn convert(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::Null => Value::from(()),
        Yaml::Bool(flag) => Value::from(*flag),
        Yaml::Number(number) => Value::from(minijinja::value::Serde(number)),
        Yaml::String(text) => Value::from(text),
        Yaml::Sequence(items) => items.iter().map(convert).collect(),
        Yaml::Mapping(entries) => {
            Value::from_pairs(entries.iter().map(|(key, item)| (convert(key), convert(item))))
        }
        Yaml::Tagged(tagged) => convert(&tagged.value),
    }
}
