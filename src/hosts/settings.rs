//! Adds the hook to a host's settings, and keeps everything else in them.

use serde::Serialize;
use serde_json::{Map, Value, json, ser::PrettyFormatter};

use super::HostProtocol;
use crate::{Code, Error, Result};

const DEFAULT_INDENT: &str = "  ";

/// Returns the `text` of a settings file with the hook added, or `None` if the hook is already there.
pub(super) fn add_hook(host: &dyn HostProtocol, text: &str) -> Result<Option<String>> {
    let event = host.hook_event();
    let entry = host.hook_entry();
    let malformed = |cause: String| {
        let hint = format!("Correct the file, or add this to its list hooks.{event} by hand: {entry}");
        Error::new(Code::BadInput, cause, hint)
    };

    let mut settings: Map<String, Value> = if text.trim().is_empty() {
        Map::new()
    } else {
        serde_json::from_str(text).map_err(|error| malformed(error.to_string()))?
    };
    host.add_required_keys(&mut settings);
    let Value::Object(events) = settings.entry("hooks").or_insert(json!({})) else {
        return Err(malformed("`hooks` is not an object".to_owned()));
    };
    let Value::Array(entries) = events.entry(event).or_insert(json!([])) else {
        return Err(malformed(format!("`hooks.{event}` is not a list")));
    };
    if entries.iter().any(runs_our_hook) {
        return Ok(None);
    }
    entries.push(entry);
    Ok(Some(to_pretty_json(&settings, detect_indent(text))))
}

/// Whether an entry, or one nested in it, runs our hook. The user may have added a path or flags to the command.
fn runs_our_hook(entry: &Value) -> bool {
    let words = entry["command"].as_str().and_then(shlex::split).unwrap_or_default();
    let mut from_program = words.iter().skip_while(|word| word.rsplit('/').next() != Some("work-package"));
    if from_program.any(|word| word == "hook") {
        return true;
    }
    entry["hooks"].as_array().is_some_and(|nested| nested.iter().any(runs_our_hook))
}

/// Returns the indentation of the first indented line that is not blank.
fn detect_indent(text: &str) -> &str {
    for line in text.lines() {
        match line.find(|c| c != ' ' && c != '\t') {
            None | Some(0) => {}
            Some(width) => return &line[..width],
        }
    }
    DEFAULT_INDENT
}

fn to_pretty_json(settings: &Map<String, Value>, indent: &str) -> String {
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    settings
        .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))
        .expect("JSON that was read can be written to memory");
    String::from_utf8_lossy(&bytes).into_owned() + "\n"
}
