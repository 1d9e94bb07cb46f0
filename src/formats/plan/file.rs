//! Reads a plan file. Each field is read separately, so that one fault does not hide the next.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{Packet, Syntax, document, prose::text_of};
use crate::{
    Result,
    model::{
        limits,
        plan::Fault,
        policy::{Budget, PolicyKeys},
    },
};

/// A plan for work-package.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The schema that an editor checks this file against.
    #[serde(rename = "$schema", default)]
    #[expect(dead_code, reason = "the field only puts the key into the JSON Schema")]
    pub schema: Option<String>,
    /// Overrides the configuration's policy.
    #[serde(default)]
    pub policy: PolicyKeys,
    /// The goals. If dependencies do not decide the order of two goals, the one listed first comes first.
    pub goals: Vec<Packet>,
}

impl Plan {
    /// Reads a plan. A field that cannot be read is left out and added to `faults`. This fails only if the
    /// file as a whole is malformed or too large.
    pub fn parse(text: &str, syntax: Syntax, faults: &mut Vec<Fault>) -> Result<Self> {
        let mut plan = Self::default();
        for (name, value) in
            document::parse_object(text, syntax, "a plan is an object with a list of `goals`")?
        {
            match (name.as_str(), value) {
                ("$schema", _) | ("policy" | "goals", Value::Null) => {}
                ("policy", Value::Object(keys)) => plan.policy = read_policy(keys, faults),
                ("goals", Value::Array(goals)) => {
                    limits::GOALS.check(goals.len())?;
                    for (position, goal) in (1..).zip(goals) {
                        plan.goals.extend(read_packet(position, goal, faults));
                    }
                }
                ("policy", _) => faults.push(Fault::general("policy", "it must be an object")),
                ("goals", _) => faults.push(Fault::general("goals", "it must be a list")),
                _ => faults.push(Fault::general(&name, "unknown field; a plan has `policy` and `goals`")),
            }
        }
        Ok(plan)
    }
}

fn read_policy(keys: Map<String, Value>, faults: &mut Vec<Fault>) -> PolicyKeys {
    let (mut policy, unreadable) = deserialize_readable_fields::<PolicyKeys>(keys);
    for field in unreadable {
        // The clean-round preset requires `maxRounds`. Fill it in, so that an unreadable value is not
        // reported a second time as missing.
        if field.intended_name == "maxRounds" {
            policy.max_rounds = Some(Budget::Unlimited);
        }
        faults.push(Fault::general(&format!("policy.{}", field.name), field.cause));
    }
    policy
}

fn read_packet(position: usize, goal: Value, faults: &mut Vec<Fault>) -> Option<Packet> {
    let Value::Object(fields) = goal else {
        let name = text_of(&goal).unwrap_or_else(|_| format!("#{position}"));
        faults.push(Fault::new(name, "goals", "a goal must be an object"));
        return None;
    };
    let (mut packet, unreadable) = deserialize_readable_fields::<Packet>(fields);
    packet.position = position;
    for field in unreadable {
        faults.push(Fault::new(packet.name(), &field.name, field.cause));
        packet.unreadable_fields.push(field.intended_name);
    }
    Some(packet)
}

/// Builds a `T` from the fields that can be read, and also returns the fields that cannot.
fn deserialize_readable_fields<T: DeserializeOwned + Default>(
    fields: Map<String, Value>,
) -> (T, Vec<UnreadableField>) {
    if let Ok(whole) = T::deserialize(&fields) {
        return (whole, Vec::new());
    }
    let mut readable = Map::new();
    let mut unreadable = Vec::new();
    for (name, value) in fields {
        // Try the field alone first, so that a bad field does not cost a pass over all the good ones.
        let alone = Map::from_iter([(name.clone(), value)]);
        if let Err(error) = T::deserialize(&alone) {
            unreadable.push(UnreadableField::new(name, error.to_string()));
            continue;
        }
        // A field that is fine alone may still clash with another, as `id` does with its alias `taskId`.
        readable.extend(alone);
        if let Err(error) = T::deserialize(&readable) {
            readable.shift_remove(&name);
            unreadable.push(UnreadableField::new(name, error.to_string()));
        }
    }
    (T::deserialize(readable).unwrap_or_default(), unreadable)
}

struct UnreadableField {
    /// The name as it is written in the plan.
    name: String,
    /// The known name that `name` is a misspelling of, or else the same as `name`.
    intended_name: String,
    cause: String,
}

impl UnreadableField {
    /// For an unknown field, serde's `error` lists every known field. That list is replaced by the most
    /// similar name.
    fn new(name: String, error: String) -> Self {
        let unknown_field =
            error.strip_prefix("unknown field").and_then(|rest| rest.rsplit_once("`, expected "));
        let Some((_, expected)) = unknown_field else {
            return Self { intended_name: name.clone(), name, cause: error };
        };
        let names_in_backticks = expected.split('`').skip(1).step_by(2);
        match most_similar(&name, names_in_backticks) {
            Some(similar) => {
                let cause = format!("unknown field; did you mean `{similar}`?");
                Self { name, intended_name: similar.into(), cause }
            }
            None => Self { intended_name: name.clone(), name, cause: "unknown field".into() },
        }
    }
}

/// The known name that is most like `name`, if any is close enough to be a likely misspelling.
fn most_similar<'a>(name: &str, known_names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let (_, best) = known_names
        .map(|known| (strsim::jaro_winkler(&known.to_lowercase(), &name), known))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    Some(best)
}
