//! `ledger.json` in the run directory. It is a cache for scripts: no answer of ours comes from it.
//!
//! Each goal has a line of its own, so that a change can replace that line without parsing the rest.

use bstr::ByteSlice;
use indexmap::IndexMap;
use serde::Deserialize;

use super::layout::FORMAT_MARKER_VERSION;
use crate::{
    Code, Error, Result,
    model::{
        ids::{GoalId, RunId},
        journal::check_version,
        ledger::{Ledger, Summary},
    },
};

/// The version of the file. Versions 1 and 2 are the Node script's.
pub const VERSION: u64 = 3;
const SCHEMA: &str = "work_package_ledger_v";
const FOOTER: &str = "\n}}\n";

pub fn whole(run: &RunId, ledger: &Ledger) -> Vec<u8> {
    let lines: Vec<_> = ledger.goals.iter().map(|(goal, summary)| line(goal, summary)).collect();
    assemble(run, lines.iter().map(Vec::as_slice))
}

/// `old` with the lines of the `changed` goals replaced, or added if they are new. Returns `None` unless
/// `old` is as we write it, with `old_count` goals.
pub fn updated(run: &RunId, old: &[u8], old_count: usize, changed: &Ledger) -> Option<Vec<u8>> {
    let body = old.strip_prefix(header(run).as_bytes())?.strip_suffix(FOOTER.as_bytes())?;
    let mut lines: Vec<&[u8]> =
        body.split_str("\n").skip(1).map(|line| line.strip_suffix(b",").unwrap_or(line)).collect();
    if lines.len() != old_count {
        return None;
    }
    let new_lines: Vec<_> = changed.goals.iter().map(|(goal, summary)| line(goal, summary)).collect();
    let mut unplaced: IndexMap<_, _> = new_lines.iter().map(|line| (key_of(line), line.as_slice())).collect();
    for line in &mut lines {
        if let Some(new) = unplaced.shift_remove(key_of(line)) {
            *line = new;
        }
    }
    Some(assemble(run, lines.into_iter().chain(unplaced.into_values())))
}

fn header(run: &RunId) -> String {
    format!(r#"{{"schema":"{SCHEMA}{VERSION}","runId":"{run}","goals":{{"#)
}

fn line(goal: &GoalId, summary: &Summary) -> Vec<u8> {
    let mut line = format!("\"{goal}\":").into_bytes();
    serde_json::to_writer(&mut line, summary).expect("the keys of a summary are text");
    line
}

fn key_of(line: &[u8]) -> &[u8] {
    line.split_once_str(":").map_or(line, |(key, _)| key)
}

fn assemble<'a>(run: &RunId, lines: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut file = header(run).into_bytes();
    for (number, line) in lines.enumerate() {
        file.extend_from_slice(if number == 0 { b"\n" } else { b",\n" });
        file.extend_from_slice(line);
    }
    file.extend_from_slice(FOOTER.as_bytes());
    file
}

/// The goals in a ledger, in the order of their creation.
pub fn goal_ids(ledger: &[u8]) -> Result<Vec<GoalId>> {
    #[derive(Deserialize)]
    struct OnlyIds {
        goals: IndexMap<GoalId, serde::de::IgnoredAny>,
    }
    let OnlyIds { goals } = serde_json::from_slice(ledger)
        .map_err(|error| Error::tampered(format!("the ledger cannot be read: {error}")).with_source(error))?;
    Ok(goals.into_keys().collect())
}

/// The version that a ledger states, if it states one. The Node script's and a later release's are refused.
pub fn schema_version(ledger: &[u8]) -> Result<Option<u64>> {
    #[derive(Deserialize)]
    struct OnlySchema {
        schema: String,
    }
    let Ok(OnlySchema { schema }) = serde_json::from_slice(ledger) else { return Ok(None) };
    let Some(Ok(version)) = schema.strip_prefix(SCHEMA).map(str::parse) else { return Ok(None) };
    if matches!(version, 1 | 2) {
        return Err(Error::new(
            Code::ForeignRun,
            format!("the run directory was written by the Node script ({schema})"),
            "Use another run id. That directory is left as it is.",
        ));
    }
    check_version("ledger", version, FORMAT_MARKER_VERSION)?;
    Ok(Some(version))
}
