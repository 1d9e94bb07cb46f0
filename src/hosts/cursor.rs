//! Cursor. Its settings have a shape of their own, and it expects the hook to print its answer.

use serde_json::{Map, Value, json};

use super::{HOOK_COMMAND, HostProtocol};
use crate::Error;

/// No other host spells the event with a lower-case `p`.
const HOOK_EVENT: &str = "preToolUse";

/// Keys that only Cursor's payloads have.
const IDENTIFYING_KEYS: [&str; 2] = ["cursor_version", "workspace_roots"];

pub(super) struct CursorAgent;

impl HostProtocol for CursorAgent {
    fn settings_file(&self) -> &'static str {
        ".cursor/hooks.json"
    }

    fn hook_event(&self) -> &'static str {
        HOOK_EVENT
    }

    fn hook_matcher(&self) -> &'static str {
        "Write|Delete"
    }

    fn hook_entry(&self) -> Value {
        json!({"matcher": self.hook_matcher(), "command": HOOK_COMMAND})
    }

    fn add_required_keys(&self, settings: &mut Map<String, Value>) {
        settings.entry("version").or_insert(json!(1));
    }

    fn non_editing_tools(&self) -> &'static [&'static str] {
        &["Grep", "Read", "Shell", "Task"]
    }

    fn is_delete_tool(&self, tool: &str) -> bool {
        tool == "Delete"
    }

    fn fallback_directory<'p>(&self, payload: &'p Value) -> Option<&'p str> {
        payload["workspace_roots"][0].as_str()
    }
}

/// Whether Cursor sent this payload.
pub(super) fn is_sender_of(payload: &Value) -> bool {
    payload["hook_event_name"] == HOOK_EVENT || IDENTIFYING_KEYS.iter().any(|key| !payload[key].is_null())
}

pub(super) fn permission() -> Value {
    json!({"permission": "allow"})
}

pub(super) fn denial(error: &Error) -> Value {
    let advice = format!("{error}. {}", error.hint());
    json!({"permission": "deny", "user_message": error.message(), "agent_message": advice})
}
