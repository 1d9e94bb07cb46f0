//! Adds the hook to a host's settings, and keeps the rest of them.

use serde::Serialize;
use serde_json::{Map, Value, json, ser::PrettyFormatter};

use super::Host;
use crate::{Code, Error, Result};

/// What a host runs before an edit. It names no directory, because the settings are shared.
pub const HOOK_COMMAND: &str = "work-package hook";

impl Host {
    /// The text of its `settings` with the hook in them, or `None` if they have it already.
    pub fn with_hook(self, settings: &str) -> Result<Option<String>> {
        let (event, matcher) = self.event_and_matcher();
        let entry = match self {
            Self::Cursor => json!({"matcher": matcher, "command": HOOK_COMMAND}),
            _ => json!({"matcher": matcher, "hooks": [{"type": "command", "command": HOOK_COMMAND}]}),
        };
        let refuse = |cause: String| {
            let hint = format!("Correct the file, or add this to its list hooks.{event} by hand: {entry}");
            Error::new(Code::BadInput, cause, hint)
        };
        let mut root: Map<String, Value> = match settings.trim() {
            "" => Map::new(),
            _ => serde_json::from_str(settings).map_err(|error| refuse(error.to_string()))?,
        };
        if self == Self::Cursor {
            root.entry("version").or_insert(json!(1));
        }
        let events = root.entry("hooks").or_insert(json!({})).as_object_mut();
        let events = events.ok_or_else(|| refuse("`hooks` is not an object".to_owned()))?;
        let entries = events.entry(event).or_insert(json!([])).as_array_mut();
        let entries = entries.ok_or_else(|| refuse(format!("`hooks.{event}` is not a list")))?;
        if entries.iter().any(runs_hook) {
            return Ok(None);
        }
        entries.push(entry);
        Ok(Some(indented_like(settings, &root)))
    }
}

/// Whether an entry runs the hook, perhaps by a path or with flags that the user added.
fn runs_hook(entry: &Value) -> bool {
    let words = entry["command"].as_str().and_then(shlex::split).unwrap_or_default();
    let mut from_program = words.iter().skip_while(|word| word.rsplit('/').next() != Some("work-package"));
    from_program.any(|word| word == "hook")
        || entry["hooks"].as_array().is_some_and(|inner| inner.iter().any(runs_hook))
}

fn indented_like(original: &str, settings: &Map<String, Value>) -> String {
    let indents = original.lines().filter_map(|line| Some(&line[..line.find(|c| c != ' ' && c != '\t')?]));
    let indent = indents.into_iter().find(|indent| !indent.is_empty()).unwrap_or("  ");
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    settings
        .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))
        .expect("JSON that was read can be written to memory");
    String::from_utf8_lossy(&bytes).into_owned() + "\n"
}
