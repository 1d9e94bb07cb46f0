//! What a host sends to a hook before a tool runs.

use std::{io::BufRead, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::{Code, Error, Result, model::limits::Limit};

/// The most bytes in a payload. It holds the whole of a file that is about to be written.
pub const PAYLOAD: Limit = Limit { what: "bytes in a hook's payload", most: 64 << 20 };

/// Tools that name no file to edit, for a matcher that is wider than ours. What a shell writes
/// cannot be told from its command line, and is left to `review`.
const NOT_EDITORS: &[&str] = &[
    "Agent",
    "Bash",
    "Glob",
    "Grep",
    "LS",
    "NotebookRead",
    "Read",
    "Shell",
    "Skill",
    "Task",
    "TodoWrite",
    "WebFetch",
    "WebSearch",
    "grep_search",
    "google_web_search",
    "list_directory",
    "read_file",
    "read_many_files",
    "run_shell_command",
    "search_file_content",
    "update_plan",
    "web_fetch",
    "write_todos",
];

/// The keys under which a tool's input names its file.
const PATH_KEYS: [&str; 3] = ["file_path", "notebook_path", "path"];

/// The headers of a Codex patch, and whether each removes its file.
const PATCH_HEADERS: [(&str, bool); 4] = [
    ("*** Add File:", false),
    ("*** Update File:", false),
    ("*** Move to:", false),
    ("*** Delete File:", true),
];

/// One file that a tool is about to change.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    /// The file as the host names it, perhaps relative to the agent's directory.
    pub path: PathBuf,
    /// Whether it is removed. That changes a link itself, where a write changes its target.
    pub removes: bool,
}

/// A host's question: may this tool run?
#[derive(Debug, Clone)]
pub struct Payload {
    /// Whether the host is Cursor, which wants its answer printed.
    pub from_cursor: bool,
    /// Where the agent stands, if the host says.
    pub cwd: Option<PathBuf>,
    /// What the tool changes, or why that cannot be told. The fault matters only inside a goal.
    pub edits: Result<Vec<Edit>>,
}

impl Payload {
    /// Reads one JSON value and nothing after it: some hosts keep the stream open.
    pub fn read(input: impl BufRead) -> Self {
        let value = match first_value(input, PAYLOAD) {
            Ok(value) => value,
            Err(error) => return Self { from_cursor: false, cwd: None, edits: Err(error) },
        };
        let directories = [&value["cwd"], &value["workspace_roots"][0]];
        let cursors_own = ["cursor_version", "workspace_roots"];
        Self {
            from_cursor: value["hook_event_name"] == "preToolUse"
                || cursors_own.iter().any(|key| !value[key].is_null()),
            cwd: directories
                .into_iter()
                .filter_map(Value::as_str)
                .find(|dir| !dir.is_empty())
                .map(PathBuf::from),
            edits: edits_in(&value),
        }
    }
}

fn first_value(input: impl BufRead, limit: Limit) -> Result<Value> {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    let mut input = input.take(limit.most);
    for byte in MARK {
        if input.fill_buf().is_ok_and(|ahead| ahead.first() == Some(byte)) {
            input.consume(1);
        }
    }
    let value = Value::deserialize(&mut serde_json::Deserializer::from_reader(&mut input));
    if value.is_err() && input.limit() == 0 {
        limit.check(usize::MAX)?;
    }
    value.map_err(|error| unreadable(format!("the hook's input is not JSON: {error}")))
}

fn edits_in(payload: &Value) -> Result<Vec<Edit>> {
    let tool = payload["tool_name"].as_str().unwrap_or("the tool");
    if NOT_EDITORS.iter().any(|name| name.eq_ignore_ascii_case(tool)) {
        return Ok(Vec::new());
    }
    let input = &payload["tool_input"];
    let mut files = Vec::new();
    for value in PATH_KEYS.iter().map(|key| &input[key]).filter(|value| !value.is_null()) {
        files.push((value.as_str().unwrap_or_default(), tool == "Delete"));
    }
    let command = &input["command"];
    let patches = command.as_array().map_or(std::slice::from_ref(command), Vec::as_slice);
    files.extend(patches.iter().filter_map(Value::as_str).flat_map(str::lines).filter_map(patch_header));
    if files.is_empty() || files.iter().any(|(path, _)| path.is_empty() || path.contains('\0')) {
        return Err(unreadable(format!("the hook cannot tell which file {tool} changes")));
    }
    Ok(files.into_iter().map(|(path, removes)| Edit { path: path.into(), removes }).collect())
}

fn patch_header(line: &str) -> Option<(&str, bool)> {
    let line = line.trim();
    PATCH_HEADERS.iter().find_map(|(header, removes)| Some((line.strip_prefix(header)?.trim(), *removes)))
}

fn unreadable(cause: String) -> Error {
    let hint = "Make the edit with a tool that names its file. `work-package init` writes the matcher that each host needs.";
    Error::new(Code::BadInput, cause, hint)
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader};

    use super::*;

    const SAMPLES: [&str; 3] = [
        r#"{"cwd":"/w","hook_event_name":"PreToolUse","tool_name":"Edit","tool_input":{"file_path":"/w/a","x":[1]}}"#,
        r#"{"tool_name":"apply_patch","tool_input":{"command":"*** Begin Patch\n  *** Update File: a b \r\n*** Move to: c\n+*** Add File: text\n*** Delete File: d"}}"#,
        "\u{feff}{\"cwd\":\"\",\"workspace_roots\":[\"/w\"],\"tool_name\":\"Delete\",\"tool_input\":{\"file_path\":\"é\"}}",
    ];

    fn files(payload: &Payload) -> Vec<(&str, bool)> {
        payload.edits.iter().flatten().map(|edit| (edit.path.to_str().unwrap(), edit.removes)).collect()
    }

    #[test]
    fn a_patch_gives_each_file_and_no_added_line() {
        assert_eq!(files(&Payload::read(SAMPLES[1].as_bytes())), [("a b", false), ("c", false), ("d", true)]);
    }

    #[test]
    fn a_marked_payload_may_come_a_byte_at_a_time() {
        let payload = Payload::read(BufReader::with_capacity(1, SAMPLES[2].as_bytes()));
        assert_eq!(files(&payload), [("é", true)]);
        assert_eq!((payload.from_cursor, payload.cwd), (true, Some("/w".into())));
    }

    #[test]
    fn endless_input_stops_at_the_limit() {
        let value = first_value(BufReader::new(io::repeat(b' ')), Limit { most: 10_000, ..PAYLOAD });
        assert_eq!(value.unwrap_err().code(), Code::TooLarge);
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(Payload::read(BufReader::new(io::repeat(b'['))).edits.is_err());
    }

    #[test]
    fn a_mutated_payload_gives_usable_paths_or_a_reason() {
        let long = std::env::var_os("WORK_PACKAGE_LONG").is_some();
        let mut random = fastrand::Rng::with_seed(6);
        let (mut read, mut refused) = (0, 0);
        for _ in 0..if long { 2_000_000 } else { 5_000 } {
            let mut bytes = SAMPLES[random.usize(..SAMPLES.len())].as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..=bytes.len());
                let end = (start + random.usize(..6)).min(bytes.len());
                let pieces = ["", "\\u0000", "\\ud800", "\\n", "\"", "null", "[", "{}", "*** Move to:"];
                let piece = match random.bool() {
                    true => pieces[random.usize(..pieces.len())].as_bytes().to_vec(),
                    false => vec![random.u8(..)],
                };
                bytes.splice(start..end, piece);
            }
            let (payload, shown) = (Payload::read(&bytes[..]), String::from_utf8_lossy(&bytes));
            match &payload.edits {
                Ok(edits) => {
                    read += 1;
                    assert!(!edits.is_empty(), "an edit passes unjudged: {shown}");
                    assert!(
                        files(&payload).iter().all(|(path, _)| !path.is_empty() && !path.contains('\0')),
                        "{shown}"
                    );
                }
                Err(error) => {
                    refused += 1;
                    assert_eq!(error.code(), Code::BadInput, "{shown}");
                }
            }
        }
        assert!(read > 100 && refused > 100, "{read} read, {refused} refused");
    }
}
