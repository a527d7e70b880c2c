//! The `params` of a request.

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A number keeps its spelling, as in `version=1.10`, and a name may come only once.
#[derive(Default)]
pub(super) struct Params(pub Map<String, Value>);

impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Params {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a map of params")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, written)) = map.next_entry::<String, Box<RawValue>>()? {
            let value = match serde_json::from_str(written.get()).map_err(Error::custom)? {
                Value::Number(_) => written.get().into(),
                value => value,
            };
            if self.0.insert(name.clone(), value).is_some() {
                return Err(Error::custom(format!("the param `{name}` is given twice")));
            }
        }
        Ok(self)
    }
}
