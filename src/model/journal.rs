//! The append-only journals of goals and runs, which have one JSON object a line.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{
    Deserialize, Serialize,
    de::{self, DeserializeOwned, value::MapDeserializer},
};

use super::ids::{Actor, Digest};
use crate::{Code, Error, Result};

/// The version of the journal's format.
pub(crate) const VERSION: u32 = 2;

/// One line of a journal. `E` is a goal's kind of event, or a run's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry<E> {
    /// The version of the line's format.
    pub v: u32,
    /// When the event happened.
    pub at: Timestamp,
    /// Who ran the command.
    pub actor: Option<Actor>,
    /// What happened.
    #[serde(flatten)]
    pub event: E,
    /// The digest of each file that the event added or replaced, by its path in the package.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
    /// The digest of the event's local facts, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<Digest>,
}

impl<E: Serialize> Entry<E> {
    pub(crate) fn new(at: Timestamp, actor: Option<Actor>, event: E) -> Self {
        Self { v: VERSION, at, actor, event, files: BTreeMap::new(), local: None }
    }

    /// The entry's line, with the line ending.
    pub(crate) fn to_line(&self) -> String {
        format!("{}\n", serde_json::json!(self))
    }
}

/// Reads a whole journal.
pub(crate) fn parse<E: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<Entry<E>>> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    (1..).zip(lines).map(|(number, line)| parse_line(number, line)).collect()
}

fn parse_line<E: DeserializeOwned>(number: usize, line: &[u8]) -> Result<Entry<E>> {
    let damaged = |fault: &str| Error::tampered(format!("line {number} of the journal {fault}"));
    let line = line.strip_suffix(b"\n").ok_or_else(|| damaged("is cut short"))?;
    let entry = match serde_json::from_slice::<Entry<E>>(line) {
        Ok(entry) if entry.v == VERSION => entry,
        other => {
            refuse_if_newer::<E>(line)?;
            let entry = other.map_err(|error| damaged(&format!("cannot be read: {error}")))?;
            return Err(damaged(&format!("has the old format version {}", entry.v)));
        }
    };
    let leaves_package = |name: &&String| name.split('/').any(|part| matches!(part, "" | "." | ".."));
    match entry.files.keys().find(leaves_package) {
        Some(name) => Err(damaged(&format!("names {name:?}, which is outside the package"))),
        None => Ok(entry),
    }
}

/// Refuses a line that a later release wrote: it has a higher version, or an event that we do not know.
fn refuse_if_newer<E: DeserializeOwned>(line: &[u8]) -> Result<()> {
    let Ok(line) = serde_json::from_slice::<serde_json::Value>(line) else { return Ok(()) };
    check_version("journal", line["v"].as_u64().unwrap_or(0), VERSION)?;
    match line["event"].as_str() {
        Some(name) if !is_known_event::<E>(name) => {
            Err(newer_format(format!("the journal has the event {name:?}, which this program does not know")))
        }
        _ => Ok(()),
    }
}

/// Asks serde whether `E` has a variant of this name, so that no second list of the names is needed.
fn is_known_event<E: DeserializeOwned>(name: &str) -> bool {
    #[derive(Debug, PartialEq)]
    enum Failure {
        UnknownVariant,
        Other,
    }
    impl de::Error for Failure {
        fn custom<T>(_: T) -> Self {
            Self::Other
        }
        fn unknown_variant(_: &str, _: &[&str]) -> Self {
            Self::UnknownVariant
        }
    }
    impl fmt::Display for Failure {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            fmt::Debug::fmt(self, f)
        }
    }
    impl std::error::Error for Failure {}

    let only_the_name = MapDeserializer::new([("event", name)].into_iter());
    E::deserialize(only_the_name).err() != Some(Failure::UnknownVariant)
}

/// Refuses a stored format that a later release wrote.
pub(crate) fn check_version(format: &str, found: u64, known: u32) -> Result<()> {
    if found <= known.into() {
        return Ok(());
    }
    Err(newer_format(format!(
        "the {format} has format version {found}, and this program reads up to {known}"
    )))
}

fn newer_format(message: String) -> Error {
    Error::new(Code::NewerFormat, message, "Upgrade work-package.")
}
