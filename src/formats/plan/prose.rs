//! A field of a plan that holds text.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// One text or a list of them. YAML reads a bare `1` or `true` as another type, and here it is text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prose(pub Vec<String>);

impl Prose {
    /// Its items that are not blank.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|item| item.trim()).filter(|item| !item.is_empty())
    }

    /// Whether it says anything.
    pub fn is_set(&self) -> bool {
        self.items().next().is_some()
    }
}

/// The text that a value stands for, or why it is none.
pub(super) fn text_of(value: &Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // By now `1.10` has become `1.1`, and what was written is lost.
        Value::Number(number) if number.is_f64() => Err("a decimal number is not text; put it in quotes"),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null => Err("an item is empty"),
        Value::Array(_) => Err("a list within a list is not text"),
        Value::Object(_) => Err("an object is not text; in YAML, quote text that holds `: `"),
    }
}

impl<'de> Deserialize<'de> for Prose {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(input)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            one => vec![one],
        };
        items.iter().map(text_of).collect::<Result<_, _>>().map(Self).map_err(de::Error::custom)
    }
}

impl JsonSchema for Prose {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": ["string", "integer", "boolean", "array", "null"],
            "items": {"type": ["string", "integer", "boolean"]},
        })
    }
}
