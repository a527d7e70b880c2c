//! YAML that is only data, such as a command's output. Plans and inventories go through [`crate::yaml`].

use minijinja::Value;
use serde_yaml::Value as Yaml;

use crate::{Source, value, yaml};

/// serde_yaml's time grows with the square of the depth of brackets; this many do no harm.
const FEW_BRACKETS: usize = 500;
/// What aliases may add to a document, which may come from each of thousands of hosts.
const MAX_ADDED_NODES: u64 = 1_000_000;
const MAX_ADDED_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("{0}")]
    Yaml(#[from] serde_yaml::Error),
    #[error("{0}")]
    Unmeasurable(String),
    #[error("its aliases expand to more than a million values or 16 MiB")]
    TooLarge,
}

/// Parses one YAML document. Merge keys are applied and tags are dropped.
pub fn from_yaml(text: &str) -> Result<Value, DataError> {
    refuse_costly(text)?;
    let mut yaml: Yaml = serde_yaml::from_str(text)?;
    yaml.apply_merge()?;
    Ok(convert(&yaml))
}

/// Our own parser takes linear time and copies nothing, so it goes first wherever serde_yaml might not.
fn refuse_costly(text: &str) -> Result<(), DataError> {
    let may_have_aliases = text.contains('&') && text.contains('*');
    if !may_have_aliases && text.matches(['[', '{']).nth(FEW_BRACKETS).is_none() {
        return Ok(());
    }
    let size = yaml::measure(&Source::new("data", text.replace('\0', " "))).map_err(|error| {
        let line = error.labels.first().map_or(1, |label| label.line);
        let cause = error.message.trim_start_matches("invalid YAML: ");
        DataError::Unmeasurable(format!("{cause} at line {line}"))
    })?;
    let written = text.len() as u64;
    match size.nodes > written + MAX_ADDED_NODES || size.bytes > written + MAX_ADDED_BYTES {
        true => Err(DataError::TooLarge),
        false => Ok(()),
    }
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
