//! Codex. It edits with one tool, `apply_patch`, whose input is a patch that may change several files.

use std::slice;

use serde_json::{Value, json};

use super::{
    ApiError, Edit, HostProtocol, Transcript,
    launch::{HostRunner, Launch, LaunchRequest},
    transcript::count,
};
use crate::{
    Result,
    formats::{
        pattern::pattern,
        verdict::answer::{self, Demand},
    },
    model::usage::Usage,
};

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

    /// The patch is in `command`, which is either one string or a list of arguments. Copilot has the same tool
    /// for OpenAI's models, and sends the patch as the whole input.
    fn edits_in_patch(&self, tool_input: &Value) -> Vec<Edit> {
        let patch = if tool_input.is_string() { tool_input } else { &tool_input["command"] };
        let arguments = match patch {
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

impl HostRunner for Codex {
    fn package(&self) -> &'static str {
        "@openai/codex"
    }

    fn how_to_log_in(&self) -> &'static str {
        "Run `codex login`, or set your provider's key."
    }

    /// Codex runs a new hook only if it is told to trust all hooks, and that includes any that a worker writes.
    fn takes_hook_unconfined(&self) -> bool {
        false
    }

    fn prepare(&self, request: &LaunchRequest, launch: &mut Launch) -> Result<()> {
        // A login shell would take its PATH from /etc/profile, and lose the user's tools.
        launch.add(["exec", "--json", "--config", "allow_login_shell=false"]);
        if request.is_confined {
            // Its own sandbox is bubblewrap too. Inside ours, commands fail while Codex still exits with 0.
            launch.add(["--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"]);
            // A JSON string is a TOML string too.
            let (matcher, command) = (json!(self.hook_matcher()), json!(request.hook_command()));
            let entry = format!(r#"{{matcher={matcher},hooks=[{{type="command",command={command}}}]}}"#);
            launch.add_option("--config", format!("hooks.{}=[{entry}]", self.hook_event()));
        } else {
            launch.add(["--sandbox", "workspace-write"]);
            for dir in request.writable {
                launch.add_option("--add-dir", dir);
            }
        }
        if request.is_reviewer {
            launch.add_option(
                "--output-schema",
                request.write("verdict.json", answer::schema(Demand::EveryKey))?,
            );
        }
        launch.add_users_choices(request.settings);
        if let Some(session) = request.resume {
            launch.add(["resume", session]);
        }
        launch.add(["-"]);
        Ok(())
    }

    fn read_event(&self, event: &Value, transcript: &mut Transcript) {
        match event["type"].as_str() {
            Some("thread.started") => transcript.note_session(&event["thread_id"]),
            Some("item.started" | "item.completed") => read_item(&event["item"], transcript),
            // The usage covers the whole session.
            Some("turn.completed") => {
                transcript.note_model_answered();
                transcript.session_usage = Usage {
                    input_tokens: count(&event["usage"], &["input_tokens"]),
                    output_tokens: count(&event["usage"], &["output_tokens"]),
                    cost_usd: None,
                };
            }
            Some("error") => transcript.note_retry(read_error(&event["message"])),
            Some("turn.failed") => transcript.error = Some(read_error(&event["error"]["message"])),
            _ => {}
        }
    }
}

fn read_item(item: &Value, transcript: &mut Transcript) {
    match item["type"].as_str() {
        // An item of this type is only a warning.
        Some("error") => return,
        Some("agent_message") => transcript.note_message(&item["text"]),
        Some("command_execution") => transcript.note_tool_use(&"run".into(), item),
        Some("file_change") => transcript.note_tool_use(&"edit".into(), &item["changes"][0]),
        _ => transcript.note_model_answered(),
    }
    if item["status"] == "declined" {
        transcript.note_refusal(None, "it needs an approval, which nobody is there to give");
    }
}

/// Codex gives the HTTP status only in prose.
fn read_error(message: &Value) -> ApiError {
    let message = message.as_str().unwrap_or_default();
    let status =
        pattern!(r"\bstatus:? ([0-9]{3})\b").captures(message).and_then(|found| found[1].parse().ok());
    ApiError::new(status, message)
}
