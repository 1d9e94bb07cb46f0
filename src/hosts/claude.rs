//! Claude Code. Its editing tools name their file in `file_path`, or in `notebook_path` for a notebook.

use serde_json::{Value, json};

use super::{
    ApiError, HostProtocol, Transcript,
    launch::{HostRunner, Launch, LaunchRequest},
    transcript::{count, describe_tool_use, items},
};
use crate::{
    Result,
    formats::verdict::answer::{self, Demand},
    model::usage::Usage,
};

pub(super) struct ClaudeCode;

impl HostProtocol for ClaudeCode {
    fn settings_file(&self) -> &'static str {
        ".claude/settings.json"
    }

    fn skills_directory(&self) -> &'static str {
        ".claude/skills"
    }

    fn hook_event(&self) -> &'static str {
        "PreToolUse"
    }

    fn hook_matcher(&self) -> &'static str {
        "Edit|Write|MultiEdit|NotebookEdit"
    }

    fn non_editing_tools(&self) -> &'static [&'static str] {
        &[
            "Agent",
            "Bash",
            "Glob",
            "Grep",
            "LS",
            "NotebookRead",
            "Read",
            "Skill",
            "Task",
            "TodoWrite",
            "WebFetch",
            "WebSearch",
        ]
    }
}

/// What a confined Claude Code may use without asking, beside the tools that edit.
const ALLOWED_IF_CONFINED: &str = "Bash,Read,Glob,Grep,WebFetch,WebSearch,mcp__work-package";

impl HostRunner for ClaudeCode {
    fn package(&self) -> &'static str {
        "@anthropic-ai/claude-code"
    }

    fn how_to_log_in(&self) -> &'static str {
        "Run `claude` and log in, or set ANTHROPIC_API_KEY."
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn prepare(&self, request: &LaunchRequest, launch: &mut Launch) -> Result<()> {
        // `bypassPermissions` would lift the host's rules on sensitive files too, and is refused to root.
        launch.add(["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits"]);
        let mut settings = json!({"hooks": request.hooks(self.hook_event(), self.hook_matcher())});
        if request.is_confined {
            launch.add_option("--allowedTools", ALLOWED_IF_CONFINED);
            // Its own sandbox is bubblewrap too, and does not work inside ours.
            settings["sandbox"] = json!({"enabled": false});
        }
        for dir in request.directories() {
            launch.add_option("--add-dir", dir);
        }
        launch.add_option("--settings", settings.to_string());
        if request.is_reviewer {
            launch.add_option("--json-schema", answer::schema(Demand::Grades).to_string());
        }
        if let Some(session) = request.resume {
            launch.add_option("--resume", session);
        }
        launch.add_users_choices(request.settings);
        Ok(())
    }

    fn read_event(&self, event: &Value, transcript: &mut Transcript) {
        transcript.note_session(&event["session_id"]);
        let blocks = items(&event["message"]["content"]);
        match event["type"].as_str() {
            Some("system") if event["subtype"] == "api_retry" => {
                transcript.note_retry(match &event["error_status"] {
                    // Claude Code calls this error "unknown".
                    Value::Null => ApiError::new(None, "no connection to the provider"),
                    status => ApiError::from_fields(status, &event["error"], &[]),
                });
            }
            // Claude Code puts an API error into a message of its own making, and names its kind there.
            Some("assistant") if !event["error"].is_null() => {
                let text = &event["message"]["content"][0]["text"];
                transcript.error = Some(ApiError::from_fields(&Value::Null, text, &[&event["error"]]));
            }
            Some("assistant") => {
                for block in blocks {
                    if block["type"] == "tool_use" {
                        transcript.note_tool_use(&block["name"], &block["input"]);
                    } else {
                        transcript.note_message(&block["text"]);
                    }
                }
            }
            Some("user") => {
                for block in blocks.filter(|block| block["is_error"] == true) {
                    if let (Some(id), Some(error)) =
                        (block["tool_use_id"].as_str(), block["content"].as_str())
                    {
                        transcript.failed_calls.insert(id.to_owned(), error.to_owned());
                    }
                }
            }
            Some("result") => read_result(event, transcript),
            _ => {}
        }
    }
}

/// The `subtype` of a result is `success` even after an API error, so only `is_error` counts.
fn read_result(result: &Value, transcript: &mut Transcript) {
    read_usage(result, transcript);
    for denial in items(&result["permission_denials"]) {
        let reason = transcript.failed_calls.remove(denial["tool_use_id"].as_str().unwrap_or_default());
        let reason = reason.as_deref().unwrap_or("permission denied");
        if !reason.starts_with("PreToolUse:") {
            let action = describe_tool_use(&denial["tool_name"], &denial["tool_input"]);
            transcript.note_refusal(Some(action), reason);
        }
    }

    if result["is_error"] == true {
        let kind = transcript.error.take().map(|error| Value::from(error.detail)).unwrap_or_default();
        let message = if result["result"].is_string() { &result["result"] } else { &result["errors"][0] };
        transcript.error =
            Some(ApiError::from_fields(&result["api_error_status"], message, &[&kind, &result["subtype"]]));
    } else if result["structured_output"].is_object() {
        transcript.note_message(&result["structured_output"].to_string().into());
    } else {
        transcript.note_message(&result["result"]);
    }
}

/// `usage` covers this run, but not its subagents. `modelUsage` and the cost cover the whole session.
fn read_usage(result: &Value, transcript: &mut Transcript) {
    let usage = &result["usage"];
    transcript.usage = Usage {
        input_tokens: count(
            usage,
            &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"],
        ),
        output_tokens: count(usage, &["output_tokens"]),
        cost_usd: None,
    };
    let usage_of = |model: &Value| Usage {
        input_tokens: count(model, &["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"]),
        output_tokens: count(model, &["outputTokens"]),
        cost_usd: None,
    };
    let cost_usd = result["total_cost_usd"].as_f64().and_then(|cost| cost.try_into().ok());
    transcript.session_usage = Usage { cost_usd, ..items(&result["modelUsage"]).map(usage_of).sum() };
}
