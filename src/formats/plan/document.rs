//! Parses JSON or YAML into `serde_json` values. It enforces the size limits, and refuses input of which
//! a part would be lost silently.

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
    /// Strict JSON, with no comments.
    Json,
    /// YAML 1.2, with anchors and merge keys.
    Yaml,
}

/// Parses `text`, which must hold one object. If it holds anything else, the error message is `expected`.
pub(super) fn parse_object(text: &str, syntax: Syntax, expected: &str) -> Result<Map<String, Value>> {
    let UniqueKeys(document) = match syntax {
        Syntax::Json => serde_json::from_str(text).map_err(malformed)?,
        Syntax::Yaml => {
            let document = serde_saphyr::from_str_with_options(text, yaml_options()).map_err(yaml_error)?;
            refuse_dropped_text(text)?;
            document
        }
    };
    match document {
        Value::Object(fields) => Ok(fields),
        _ => Err(malformed(expected)),
    }
}

fn malformed(cause: impl ToString) -> Error {
    Error::new(Code::BadPlan, cause.to_string(), "Correct the file and repeat the command.")
}

/// Refuses two kinds of unquoted value that YAML would change silently:
///
/// - The `!` in `! grep TODO` or `!src/gen` is read as a tag and dropped, which reverses the meaning.
/// - In `Fix issue #12 first`, everything from the `#` is read as a comment.
fn refuse_dropped_text(text: &str) -> Result<()> {
    if !text.contains(['!', '#']) {
        return Ok(());
    }
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let is_unquoted = event.scalar().is_some_and(|(_, style)| matches!(style, ScalarStyle::Plain { .. }));
        let comment = span.end.byte_offset().and_then(|end| text.get(end..)?.strip_prefix(" #"));
        let comment_starts_with_digit =
            comment.is_some_and(|comment| comment.starts_with(|c: char| c.is_ascii_digit()));
        let lost = if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            "the `!` that a value starts with"
        } else if is_unquoted && comment_starts_with_digit {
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
    let max_repeated = limits::ALIAS_NODES.max as usize;
    let mut options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_depth: limits::NESTING.max as usize,
            max_nodes: 4 * max_repeated,
            max_events: 8 * max_repeated,
            max_aliases: max_repeated,
            max_merge_keys: max_repeated,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = max_repeated;
    options
}

fn yaml_error(error: serde_saphyr::Error) -> Error {
    let cause = error.without_snippet();
    if exceeds_limit(cause) {
        let hint = "Nest it less deeply, repeat less through aliases, or split the plan.";
        return Error::new(Code::TooLarge, cause.to_string(), hint);
    }
    malformed(cause)
}

fn exceeds_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::*;
    match error {
        AliasError { error, .. } => exceeds_limit(error),
        Budget { .. } | AliasReplayLimitExceeded { .. } | AliasReplayStackDepthExceeded { .. } => true,
        _ => false,
    }
}

/// A value in which no object repeats a key. A plain `Value` keeps only the last of two `after` keys,
/// which would silently drop dependencies.
struct UniqueKeys(Value);

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(UniqueKeysVisitor).map(Self)
    }
}

struct UniqueKeysVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })+
    };
}

impl<'de> Visitor<'de> for UniqueKeysVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or an object")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(UniqueKeys(value)) = items.next_element()? {
            values.push(value);
        }
        Ok(values.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, UniqueKeys(value))) = entries.next_entry::<String, _>()? {
            if fields.insert(key.clone(), value).is_some() {
                return Err(de::Error::custom(format!("`{key}` is given twice")));
            }
        }
        Ok(fields.into())
    }
}
