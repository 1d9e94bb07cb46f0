//! Turns JSON or YAML into one tree of values, within the limits.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Parser, ScalarStyle};

use crate::{Code, Error, Result, model::limits};

/// The language that a plan is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// JSON.
    Json,
    /// YAML 1.2, with anchors and merge keys.
    Yaml,
}

/// The fields of the object that `text` holds. `shape` says what it should look like.
pub(super) fn fields(text: &str, syntax: Syntax, shape: &str) -> Result<Map<String, Value>> {
    let Unique(document) = match syntax {
        Syntax::Json => serde_json::from_str(text).map_err(malformed)?,
        Syntax::Yaml => {
            let document = serde_saphyr::from_str_with_options(text, yaml_options()).map_err(yaml_error)?;
            refuse_losses(text).map(|()| document)?
        }
    };
    match document {
        Value::Object(fields) => Ok(fields),
        _ => Err(malformed(shape)),
    }
}

fn malformed(cause: impl ToString) -> Error {
    Error::new(Code::BadPlan, cause.to_string(), "Correct the file and repeat the command.")
}

/// YAML drops the `!` of `! grep TODO` or `!src/gen` as a tag, which turns the meaning round, and
/// the end of `Fix issue #12 first` as a comment.
fn refuse_losses(text: &str) -> Result<()> {
    let events = text.contains(['!', '#']).then(|| Parser::new_from_str(text)).into_iter().flatten();
    for (event, span) in events.map_while(Result::ok) {
        let is_plain = event.scalar().is_some_and(|(_, style)| matches!(style, ScalarStyle::Plain { .. }));
        let comment = span.end.byte_offset().and_then(|end| text.get(end..)?.strip_prefix(" #"));
        let lost = if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            "the `!` that a value starts with"
        } else if is_plain && comment.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            "the end of a value, from its `#`"
        } else {
            continue;
        };
        let cause = format!("at line {}, YAML would drop {lost}", span.start.line());
        return Err(malformed(cause).with_hint("Put that value in quotes."));
    }
    Ok(())
}

fn yaml_options() -> serde_saphyr::Options {
    let repeats = limits::ALIAS_NODES.most as usize;
    let mut options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_depth: limits::NESTING.most as usize,
            max_nodes: 4 * repeats,
            max_events: 8 * repeats,
            max_aliases: repeats,
            max_merge_keys: repeats,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = repeats;
    options
}

fn yaml_error(error: serde_saphyr::Error) -> Error {
    let cause = error.without_snippet();
    if is_past_a_limit(cause) {
        let hint = "Nest it less deeply, repeat less through aliases, or split the plan.";
        return Error::new(Code::TooLarge, cause.to_string(), hint);
    }
    malformed(cause)
}

fn is_past_a_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::*;
    match error {
        AliasError { error, .. } => is_past_a_limit(error),
        Budget { .. } | AliasReplayLimitExceeded { .. } | AliasReplayStackDepthExceeded { .. } => true,
        _ => false,
    }
}

/// A document in which no object repeats a key: the first `after` must not be dropped for a second.
struct Unique(Value);

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(UniqueVisitor).map(Self)
    }
}

struct UniqueVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })+
    };
}

impl<'de> Visitor<'de> for UniqueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or an object")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Unique(value)| value))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Unique(value))) = entries.next_entry::<String, _>()? {
            if fields.insert(key.clone(), value).is_some() {
                return Err(de::Error::custom(format!("`{key}` is given twice")));
            }
        }
        Ok(fields.into())
    }
}
