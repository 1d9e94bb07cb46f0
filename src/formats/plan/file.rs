//! Reads a plan file field by field, so that one fault does not hide the next.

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
    pub schema: Option<String>,
    /// Overrides the configuration's policy.
    #[serde(default)]
    pub policy: PolicyKeys,
    /// The goals. Where nothing else orders two, the earlier comes first.
    pub goals: Vec<Packet>,
}

impl Plan {
    /// Reads what it can of a plan in JSON or YAML, and adds to `faults` what it cannot.
    pub fn parse(text: &str, syntax: Syntax, faults: &mut Vec<Fault>) -> Result<Self> {
        let mut plan = Self::default();
        for (name, value) in document::fields(text, syntax, "a plan is an object with a list of `goals`")? {
            match (name.as_str(), value) {
                ("$schema", _) | ("policy" | "goals", Value::Null) => {}
                ("policy", Value::Object(keys)) => plan.policy = policy(keys, faults),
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

fn policy(keys: Map<String, Value>, faults: &mut Vec<Fault>) -> PolicyKeys {
    let (mut policy, unread) = readable::<PolicyKeys>(keys);
    for field in unread {
        // A budget that cannot be read is one fault, and is not also missing.
        if field.meant == "maxRounds" {
            policy.max_rounds = Some(Budget::Unlimited);
        }
        faults.push(Fault::general(&format!("policy.{}", field.name), field.cause));
    }
    policy
}

fn packet(position: usize, goal: Value, faults: &mut Vec<Fault>) -> Option<Packet> {
    let Value::Object(fields) = goal else {
        let name = text_of(&goal).unwrap_or_else(|_| format!("#{position}"));
        faults.push(Fault::new(name, "goals", "a goal must be an object"));
        return None;
    };
    let (mut packet, unread) = readable::<Packet>(fields);
    packet.position = position;
    for field in unread {
        faults.push(Fault::new(packet.name(), &field.name, field.cause));
        packet.faulty.push(field.meant);
    }
    Some(packet)
}

/// A field that could not be read.
struct Unread {
    /// Its name as written.
    name: String,
    /// That, or the known name that it is a slip for.
    meant: String,
    cause: String,
}

/// The value that the readable fields give, and the other fields.
fn readable<T: DeserializeOwned + Default>(fields: Map<String, Value>) -> (T, Vec<Unread>) {
    if let Ok(whole) = T::deserialize(&fields) {
        return (whole, Vec::new());
    }
    let (mut good, mut unread) = (Map::new(), Vec::new());
    for (name, value) in fields {
        // Each is tried alone first, so that the good ones are not read again for every bad one.
        let alone = Map::from_iter([(name.clone(), value)]);
        let tried = T::deserialize(&alone).and_then(|_| {
            good.extend(alone);
            T::deserialize(&good)
        });
        if let Err(error) = tried {
            good.shift_remove(&name);
            unread.push(Unread::new(name, error.to_string()));
        }
    }
    (T::deserialize(good).unwrap_or_default(), unread)
}

impl Unread {
    /// Cuts serde's list of every known field down to the nearest one.
    fn new(name: String, error: String) -> Self {
        let known = error.strip_prefix("unknown field").and_then(|rest| rest.rsplit_once("`, expected "));
        let Some((_, known)) = known else { return Self { meant: name.clone(), name, cause: error } };
        match nearest(&name, known.split('`').skip(1).step_by(2)) {
            Some(meant) => {
                Self { cause: format!("unknown field; did you mean `{meant}`?"), meant: meant.into(), name }
            }
            None => Self { cause: "unknown field".into(), meant: name.clone(), name },
        }
    }
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = known.map(|field| (strsim::jaro_winkler(&field.to_lowercase(), &name), field));
    scored.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, field)| field)
}
