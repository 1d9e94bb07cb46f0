//! A field of a plan that holds text.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// A string or a list of strings. YAML reads an unquoted `1` or `true` as a number or a boolean, so those
/// are accepted too, and turned back into text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prose(pub Vec<String>);

impl Prose {
    /// The items, trimmed. Blank items are skipped.
    pub(super) fn items(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|item| item.trim()).filter(|item| !item.is_empty())
    }

    /// Whether there is an item that is not blank.
    pub(super) fn is_set(&self) -> bool {
        self.items().next().is_some()
    }
}

/// Converts one item to text, or says why that is not possible.
pub(super) fn text_of(value: &Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // The parser has already turned `1.10` into `1.1`, so the original text cannot be recovered.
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
        let texts = items.iter().map(text_of).collect::<Result<_, _>>().map_err(de::Error::custom)?;
        Ok(Self(texts))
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
