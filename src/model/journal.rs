//! The append-only journals of goals and runs: one JSON object a line.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::ids::{Actor, Digest};
use crate::{Code, Error, Result};

/// The version of the journal's format.
pub const VERSION: u32 = 1;

/// One line of a journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry<E> {
    /// The version of its format.
    pub v: u32,
    /// When it happened.
    pub at: Timestamp,
    /// Who ran the command.
    pub actor: Option<Actor>,
    /// What happened.
    #[serde(flatten)]
    pub event: E,
    /// The files that it wrote or took in, by their path in the package.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
}

impl<E: Serialize> Entry<E> {
    /// Its line, with the line ending.
    pub fn to_line(&self) -> String {
        format!("{}\n", serde_json::json!(self))
    }
}

/// Reads a whole journal.
pub fn parse<E: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<Entry<E>>> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u64,
    }
    let entry = |(number, line): (usize, &[u8])| {
        let bad_line =
            |cause: &dyn std::fmt::Display| Error::tampered(format!("line {number} of the journal {cause}"));
        let line = line.strip_suffix(b"\n").ok_or_else(|| bad_line(&"is cut short"))?;
        let entry = serde_json::from_slice::<Entry<E>>(line);
        if !entry.as_ref().is_ok_and(|entry| entry.v == VERSION)
            && let Ok(Versioned { v }) = serde_json::from_slice(line)
        {
            check_version("journal", v, VERSION)?;
        }
        let entry = entry.map_err(|error| bad_line(&format_args!("cannot be read: {error}")))?;
        match entry.files.keys().find(|name| name.split('/').any(|part| matches!(part, "" | "." | ".."))) {
            Some(name) => Err(bad_line(&format_args!("names {name:?}, which is outside the package"))),
            None => Ok(entry),
        }
    };
    (1..).zip(bytes.split_inclusive(|&byte| byte == b'\n')).map(entry).collect()
}

/// Refuses a stored format that a later release wrote.
pub fn check_version(format: &str, found: u64, known: u32) -> Result<()> {
    if found <= known.into() {
        return Ok(());
    }
    let message = format!("the {format} has format version {found}, and this program reads up to {known}");
    Err(Error::new(Code::NewerFormat, message, "Upgrade work-package."))
}
