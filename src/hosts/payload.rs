//! Reads what a host sends to the hook before a tool runs.
//!
//! Every host runs the same command, and most payloads do not say which host sent them. So each
//! payload is read by the rules of all the hosts together.

use std::{io::BufRead, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{all_protocols, copilot, cursor};
use crate::{Code, Error, Result, model::limits::Limit};

/// The limit is high because a payload holds the whole of the file that is about to be written.
const PAYLOAD_LIMIT: Limit = Limit { what: "bytes in a hook's payload", max: 64 << 20 };

/// The keys under which a tool's input may name its file.
const PATH_KEYS: [&str; 3] = ["file_path", "notebook_path", "path"];

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// One file that a tool is about to change.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    /// The path as the host sent it, which may be relative to the agent's working directory.
    pub path: PathBuf,
    /// Whether the tool removes the file. This matters for a symbolic link: removing changes the
    /// link itself, while writing changes the file that the link points to.
    pub removes: bool,
}

impl Edit {
    fn has_valid_path(&self) -> bool {
        let bytes = self.path.as_os_str().as_encoded_bytes();
        !bytes.is_empty() && !bytes.contains(&0)
    }
}

/// A host's request for permission to run a tool.
#[derive(Debug, Clone)]
pub struct Payload {
    /// The host, as far as that decides how the hook has to answer.
    pub sender: Sender,
    /// The agent's working directory, if the host sent one.
    pub cwd: Option<PathBuf>,
    /// The files that the tool changes, or the reason why the payload does not show them. The error
    /// is kept rather than returned, because it matters only if the agent is working on a goal.
    pub edits: Result<Vec<Edit>>,
}

/// The hosts that expect different answers from the hook.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Sender {
    /// Cursor.
    Cursor,
    /// Copilot CLI.
    Copilot,
    /// Any other host.
    Other,
}

/// How the hook tells its host of a decision.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HookAnswer {
    /// What to print on stdout.
    pub json: Option<Value>,
    /// The status to exit with.
    pub exit: u8,
}

impl HookAnswer {
    /// The only exit status that every host reads as a denial.
    pub const DENY: u8 = 2;
}

impl Sender {
    fn of(payload: &Value) -> Self {
        if cursor::is_sender_of(payload) {
            Self::Cursor
        } else if copilot::is_sender_of(payload) {
            Self::Copilot
        } else {
            Self::Other
        }
    }

    /// The answer to an edit that is denied with this error, or else allowed.
    ///
    /// Only Cursor is told that an edit is allowed. The others would take that to mean that they need not ask the user.
    pub fn answer(self, denial: Option<&Error>) -> HookAnswer {
        let (json, exit) = match (self, denial) {
            (Self::Cursor, None) => (Some(cursor::permission()), 0),
            (_, None) => (None, 0),
            (Self::Cursor, Some(error)) => (Some(cursor::denial(error)), HookAnswer::DENY),
            (Self::Copilot, Some(error)) => (Some(copilot::denial(error)), 0),
            (Self::Other, Some(_)) => (None, HookAnswer::DENY),
        };
        HookAnswer { json, exit }
    }
}

impl Payload {
    /// Reads one JSON value. It does not wait for the end of the input, because some hosts keep the stream open.
    pub fn read(input: impl BufRead) -> Self {
        match read_first_value(input, PAYLOAD_LIMIT) {
            Ok(payload) => Self {
                sender: Sender::of(&payload),
                cwd: working_directory(&payload),
                edits: find_edits(&payload),
            },
            Err(error) => Self { sender: Sender::Other, cwd: None, edits: Err(error) },
        }
    }
}

fn read_first_value(input: impl BufRead, limit: Limit) -> Result<Value> {
    let mut input = input.take(limit.max);
    skip_byte_order_mark(&mut input);
    let value = Value::deserialize(&mut serde_json::Deserializer::from_reader(&mut input));
    if value.is_err() && input.limit() == 0 {
        // The limit cut the value short, so report its size rather than its syntax.
        limit.check(usize::MAX)?;
    }
    value.map_err(|error| unreadable_payload(format!("the hook's input is not JSON: {error}")))
}

/// Looks at one byte at a time, because a pipe may deliver the mark in pieces.
fn skip_byte_order_mark(input: &mut impl BufRead) {
    for byte in BYTE_ORDER_MARK {
        if input.fill_buf().is_ok_and(|buffered| buffered.first() == Some(byte)) {
            input.consume(1);
        }
    }
}

fn working_directory(payload: &Value) -> Option<PathBuf> {
    let fallbacks = all_protocols().filter_map(|host| host.fallback_directory(payload));
    let mut candidates = payload["cwd"].as_str().into_iter().chain(fallbacks);
    candidates.find(|dir| !dir.is_empty()).map(PathBuf::from)
}

/// Lists the files that the tool changes. A tool that we do not know has to name at least one.
fn find_edits(payload: &Value) -> Result<Vec<Edit>> {
    let tool = payload["tool_name"].as_str().unwrap_or("the tool");
    if is_non_editing_tool(tool) {
        return Ok(Vec::new());
    }
    let tool_input = &payload["tool_input"];
    let removes = all_protocols().any(|host| host.is_delete_tool(tool));
    let mut edits = Vec::new();
    for key in PATH_KEYS {
        let value = &tool_input[key];
        if !value.is_null() {
            // A value that is not a string becomes an empty path, which is refused below.
            edits.push(Edit { path: value.as_str().unwrap_or_default().into(), removes });
        }
    }
    edits.extend(all_protocols().flat_map(|host| host.edits_in_patch(tool_input)));
    if edits.is_empty() || !edits.iter().all(Edit::has_valid_path) {
        return Err(unreadable_payload(format!("the hook cannot tell which file {tool} changes")));
    }
    Ok(edits)
}

fn is_non_editing_tool(tool: &str) -> bool {
    all_protocols().flat_map(|host| host.non_editing_tools()).any(|name| name.eq_ignore_ascii_case(tool))
}

fn unreadable_payload(cause: String) -> Error {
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
    fn each_header_of_a_patch_is_an_edit_and_an_added_line_is_not() {
        assert_eq!(files(&Payload::read(SAMPLES[1].as_bytes())), [("a b", false), ("c", false), ("d", true)]);
    }

    #[test]
    fn a_payload_with_a_byte_order_mark_may_arrive_one_byte_at_a_time() {
        let payload = Payload::read(BufReader::with_capacity(1, SAMPLES[2].as_bytes()));
        assert_eq!(files(&payload), [("é", true)]);
        assert_eq!(payload.sender, Sender::Cursor);
        assert_eq!(payload.cwd, Some("/w".into()));
    }

    #[test]
    fn endless_input_stops_at_the_limit() {
        let value =
            read_first_value(BufReader::new(io::repeat(b' ')), Limit { max: 10_000, ..PAYLOAD_LIMIT });
        assert_eq!(value.unwrap_err().code(), Code::TooLarge);
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(Payload::read(BufReader::new(io::repeat(b'['))).edits.is_err());
    }

    /// Replaces a few bytes with a random byte, or with a piece that means something in JSON or in a patch.
    fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
        let pieces = ["", "\\u0000", "\\ud800", "\\n", "\"", "null", "[", "{}", "*** Move to:"];
        let start = random.usize(..=bytes.len());
        let end = (start + random.usize(..6)).min(bytes.len());
        let replacement = if random.bool() {
            pieces[random.usize(..pieces.len())].as_bytes().to_vec()
        } else {
            vec![random.u8(..)]
        };
        bytes.splice(start..end, replacement);
    }

    #[test]
    fn a_mutated_payload_has_valid_paths_or_is_refused() {
        let trials = if std::env::var_os("WORK_PACKAGE_LONG").is_some() { 2_000_000 } else { 5_000 };
        let mut random = fastrand::Rng::with_seed(6);
        let mut read = 0;
        let mut refused = 0;
        for _ in 0..trials {
            let mut bytes = SAMPLES[random.usize(..SAMPLES.len())].as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                mutate(&mut bytes, &mut random);
            }
            let payload = Payload::read(&bytes[..]);
            let shown = String::from_utf8_lossy(&bytes);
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
