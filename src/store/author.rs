//! Makes journal entries, and keeps secrets out of them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::{
    Code, Error, Result,
    formats::secret,
    model::{ids::Actor, journal::Entry},
};

/// The keys of an event whose values a person or an agent has typed.
const FREE_TEXT: [&str; 6] = ["text", "title", "reason", "next", "verification", "verify"];

/// Who makes a change, and the clock that dates it.
#[derive(Clone)]
pub struct Author {
    pub actor: Option<Actor>,
    pub clock: fn() -> Timestamp,
}

impl Author {
    /// The journal entry for `event`. Nothing can be taken out of a journal, so a secret is refused.
    pub fn entry<E: Serialize>(&self, event: E) -> Result<Entry<E>> {
        let entry = Entry::new((self.clock)(), self.actor.clone(), event);
        let json = serde_json::json!(entry);
        // A value from an included file may also be a path or a name, so only free text is searched for those.
        if secret::contains_key_or_token(json.to_string().as_bytes()) || has_secret_in_free_text(&json, false)
        {
            return Err(Error::new(
                Code::Secret,
                "the text given holds a secret, and would be on the record for good",
                "Leave the value out. A command can read it from the environment.",
            ));
        }
        Ok(entry)
    }
}

/// `is_free_text` says whether `value` is below one of the keys in [`FREE_TEXT`].
fn has_secret_in_free_text(value: &Value, is_free_text: bool) -> bool {
    match value {
        Value::String(text) => is_free_text && secret::contains_secret(text.as_bytes()),
        Value::Array(items) => items.iter().any(|item| has_secret_in_free_text(item, is_free_text)),
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            has_secret_in_free_text(value, is_free_text || FREE_TEXT.contains(&key.as_str()))
        }),
        _ => false,
    }
}
