//! Copilot CLI. It runs the hooks in Claude Code's settings, but reads the hook's answer in its own way.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    ApiError, Transcript,
    launch::{HostRunner, Launch, LaunchRequest},
    transcript::{count, items},
};
use crate::{
    Error, Result,
    model::{limits, usage::Usage},
    sandbox::read_untrusted,
};

const HOOK_EVENT: &str = "PreToolUse";
const USAGE_FILE: &str = "usage.json";

pub(super) struct CopilotCli;

impl HostRunner for CopilotCli {
    fn package(&self) -> &'static str {
        "@github/copilot"
    }

    fn how_to_log_in(&self) -> &'static str {
        "Set COPILOT_GITHUB_TOKEN. The sandbox hides the keyring, GH_TOKEN and the login of `gh`."
    }

    fn prepare(&self, request: &LaunchRequest, launch: &mut Launch) -> Result<()> {
        launch.add(["--output-format", "json", "--no-ask-user"]);
        launch.add([if request.is_confined { "--allow-all" } else { "--allow-tool=write" }]);
        launch.add_option("--usage-output-file", request.temp_dir.join(USAGE_FILE));
        for dir in request.directories() {
            launch.add_option("--add-dir", dir);
        }
        request.write("plugin/plugin.json", json!({"name": "work-package", "hooks": "hooks.json"}))?;
        request.write("plugin/hooks.json", json!({"hooks": request.hooks(HOOK_EVENT, "Edit|Write")}))?;
        launch.add_option("--plugin-dir", request.temp_dir.join("plugin"));
        launch.add(request.resume.map(|session| format!("--resume={session}")));
        launch.add_users_choices(request.settings);
        Ok(())
    }

    fn read_event(&self, event: &Value, transcript: &mut Transcript) {
        let data = &event["data"];
        match event["type"].as_str() {
            Some("result") => transcript.note_session(&event["sessionId"]),
            Some("assistant.message") => transcript.note_message(&data["content"]),
            Some("tool.execution_start") => transcript.note_tool_use(&data["toolName"], &data["arguments"]),
            Some("tool.execution_complete") if data["error"]["code"] == "denied" => {
                let reason = data["error"]["message"].as_str().unwrap_or_default();
                if !reason.starts_with("Denied by preToolUse hook") {
                    transcript.note_refusal(None, reason);
                }
            }
            Some("session.error") => {
                transcript.error =
                    Some(ApiError::from_fields(&data["statusCode"], &data["message"], &[&data["errorType"]]));
            }
            _ => {}
        }
    }

    /// The file counts the tokens of the whole session. It gives the cost in requests and credits, not in dollars.
    fn read_ending(&self, _exit: i32, temp_dir: &Path, transcript: &mut Transcript) {
        let Ok(Some(bytes)) = read_untrusted(&temp_dir.join(USAGE_FILE), limits::CONFIG) else { return };
        let report: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let usage_of = |model: &Value| Usage {
            input_tokens: count(&model["usage"], &["inputTokens"]),
            output_tokens: count(&model["usage"], &["outputTokens"]),
            cost_usd: None,
        };
        transcript.session_usage = items(&report["modelMetrics"]).map(usage_of).sum();
    }
}

/// Whether Copilot sent this payload. It has the name of Claude Code's event, but other keys.
pub(super) fn is_sender_of(payload: &Value) -> bool {
    let has_own_keys = !payload["timestamp"].is_null() && payload["transcript_path"].is_null();
    let has_bare_patch =
        payload["tool_input"].as_str().is_some_and(|input| input.contains("*** Begin Patch"));
    (payload["hook_event_name"] == HOOK_EVENT && has_own_keys) || has_bare_patch
}

/// Copilot shows the agent our reason only if the hook prints this and exits with 0.
pub(super) fn denial(error: &Error) -> Value {
    let reason = format!("error[{}]: {error}. {}", error.code(), error.hint());
    json!({"hookSpecificOutput": {
        "hookEventName": HOOK_EVENT,
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }})
}
