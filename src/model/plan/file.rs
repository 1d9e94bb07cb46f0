//! Reads a plan file field by field, so that one fault does not hide the next.

use std::{borrow::Cow, fmt};

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{Fault, Packet};
use crate::{
    Code, Error, Result,
    model::{limits, policy::PolicyKeys},
};

/// A plan for work-package.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The schema that an editor checks this file against.
    #[serde(rename = "$schema", default)]
    pub schema: Option<String>,
    /// Overrides the configuration's policy.
    #[serde(default)]
    pub policy: PolicyKeys,
    /// The goals. Where nothing else orders two, the earlier comes first.
    pub goals: Vec<Packet>,
}

impl Plan {
    /// Reads what it can of a plan in JSON or YAML, and adds to `faults` what it cannot.
    pub fn parse(text: &str, json: bool, faults: &mut Vec<Fault>) -> Result<Self> {
        let syntax =
            |cause: String| Error::new(Code::BadPlan, cause, "Correct the file and repeat the command.");
        let Unique(document) = if json {
            serde_json::from_str(text).map_err(|error| syntax(error.to_string()))?
        } else {
            serde_saphyr::from_str_with_options(text, yaml_options())
                .map_err(|error| syntax(error.without_snippet().to_string()))?
        };
        let Value::Object(fields) = document else {
            return Err(syntax("a plan is an object with a list of `goals`".into()));
        };
        let mut plan = Self::default();
        for (name, value) in fields {
            match (name.as_str(), value) {
                ("$schema", _) | ("policy", Value::Null) => {}
                ("policy", Value::Object(keys)) => {
                    plan.policy = readable(keys, |key, cause| {
                        faults.push(Fault::general(&format!("policy.{key}"), cause))
                    });
                }
                ("goals", Value::Array(goals)) => {
                    limits::GOALS.check(goals.len())?;
                    plan.goals.extend((1..).zip(goals).filter_map(|(at, goal)| packet(at, goal, faults)));
                }
                ("policy", _) => faults.push(Fault::general("policy", "it must be an object")),
                ("goals", _) => faults.push(Fault::general("goals", "it must be a list")),
                _ => faults.push(Fault::general(&name, "unknown field; a plan has `policy` and `goals`")),
            }
        }
        Ok(plan)
    }
}

fn yaml_options() -> serde_saphyr::Options {
    let mut options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_depth: limits::NESTING.most as usize,
            max_nodes: 4_000_000,
            max_events: 8_000_000,
            max_aliases: limits::ALIAS_NODES.most as usize,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = limits::ALIAS_NODES.most as usize;
    options
}

fn packet(position: usize, goal: Value, faults: &mut Vec<Fault>) -> Option<Packet> {
    let id = ["id", "taskId"].iter().find_map(|key| goal.get(key)).and_then(scalar);
    let name = id.unwrap_or_else(|| format!("#{position}"));
    let Value::Object(fields) = goal else {
        faults.push(Fault::new(name, "goals", "a goal must be an object"));
        return None;
    };
    let mut faulty = Vec::new();
    let mut packet: Packet = readable(fields, |field, cause| {
        faults.push(Fault::new(&name, field, cause));
        faulty.push(field.to_owned());
    });
    (packet.position, packet.faulty) = (position, faulty);
    Some(packet)
}

/// The value that the readable fields give. Each other field is reported.
fn readable<T: DeserializeOwned + Default>(
    fields: Map<String, Value>,
    mut report: impl FnMut(&str, String),
) -> T {
    if let Ok(whole) = T::deserialize(&fields) {
        return whole;
    }
    let mut good = Map::new();
    for (name, value) in fields {
        good.insert(name.clone(), value);
        if let Err(error) = T::deserialize(&good) {
            good.shift_remove(&name);
            report(&name, suggestion(&name, &error.to_string()));
        }
    }
    T::deserialize(good).unwrap_or_default()
}

/// Cuts serde's list of every known field down to the nearest one.
fn suggestion(name: &str, error: &str) -> String {
    let Some((_, known)) = error.strip_prefix("unknown field").and_then(|rest| rest.rsplit_once("expected"))
    else {
        return error.to_owned();
    };
    let likeness =
        |field: &&str| (strsim::jaro_winkler(&field.to_lowercase(), &name.to_lowercase()) * 100.0) as u8;
    match known.split('`').skip(1).step_by(2).max_by_key(likeness).filter(|field| likeness(field) > 80) {
        Some(field) => format!("unknown field; did you mean `{field}`?"),
        None => "unknown field".to_owned(),
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// One text or a list of them. YAML reads a bare `1` or `true` as another type, and here it is text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prose(pub Vec<String>);

impl Prose {
    /// Its items that are not blank.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|item| item.trim()).filter(|item| !item.is_empty())
    }
}

impl<'de> Deserialize<'de> for Prose {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(input)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            one => vec![one],
        };
        let text = |item| {
            scalar(item).ok_or_else(|| {
                de::Error::custom(format!("{item} is not text; in YAML, quote text that holds `: `"))
            })
        };
        items.iter().map(text).collect::<Result<_, _>>().map(Self)
    }
}

impl JsonSchema for Prose {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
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
