//! Codex. It edits with one tool, `apply_patch`, whose input is a patch that may change several files.

use std::slice;

use serde_json::Value;

use super::{Edit, HostProtocol};

/// The patch headers that name a file to write.
const WRITE_HEADERS: [&str; 3] = ["*** Add File:", "*** Update File:", "*** Move to:"];
const DELETE_HEADER: &str = "*** Delete File:";

pub(super) struct Codex;

impl HostProtocol for Codex {
    fn settings_file(&self) -> &'static str {
        ".codex/hooks.json"
    }

    fn hook_event(&self) -> &'static str {
        "PreToolUse"
    }

    fn hook_matcher(&self) -> &'static str {
        "apply_patch"
    }

    fn non_editing_tools(&self) -> &'static [&'static str] {
        &["Bash", "update_plan"]
    }

    /// The patch is in `command`, which is either one string or a list of arguments.
    fn edits_in_patch(&self, tool_input: &Value) -> Vec<Edit> {
        let arguments = match &tool_input["command"] {
            Value::Array(arguments) => arguments.as_slice(),
            command => slice::from_ref(command),
        };
        arguments.iter().filter_map(Value::as_str).flat_map(str::lines).filter_map(parse_header).collect()
    }
}

/// Returns the edit that a line of a patch announces, if the line is a header.
fn parse_header(line: &str) -> Option<Edit> {
    let line = line.trim();
    if let Some(path) = line.strip_prefix(DELETE_HEADER) {
        return Some(Edit { path: path.trim().into(), removes: true });
    }
    let path = WRITE_HEADERS.iter().find_map(|header| line.strip_prefix(header))?;
    Some(Edit { path: path.trim().into(), removes: false })
}
