//! Gemini CLI. Its editing tools name their file in `file_path`.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    ApiError, HostProtocol, Transcript,
    launch::{HostRunner, Launch, LaunchRequest},
    transcript::count,
};
use crate::{Result, model::usage::Usage};

pub(super) struct GeminiCli;

impl HostProtocol for GeminiCli {
    fn settings_file(&self) -> &'static str {
        ".gemini/settings.json"
    }

    fn hook_event(&self) -> &'static str {
        "BeforeTool"
    }

    fn hook_matcher(&self) -> &'static str {
        "write_file|replace"
    }

    fn non_editing_tools(&self) -> &'static [&'static str] {
        &[
            "glob",
            "google_web_search",
            "grep_search",
            "list_directory",
            "read_file",
            "read_many_files",
            "run_shell_command",
            "search_file_content",
            "web_fetch",
            "write_todos",
        ]
    }
}

/// The status with which Gemini CLI exits if it has no login.
const EXIT_NOT_LOGGED_IN: i32 = 41;
/// After an API error it exits with the HTTP status modulo 256. These are the statuses that we tell apart.
const HTTP_STATUSES: [u64; 10] = [400, 401, 402, 403, 408, 429, 500, 502, 503, 504];

impl HostRunner for GeminiCli {
    fn package(&self) -> &'static str {
        "@google/gemini-cli"
    }

    fn how_to_log_in(&self) -> &'static str {
        "Run `gemini` and log in, or set GEMINI_API_KEY."
    }

    /// No flag gives Gemini CLI a hook. Only the sandbox can show it an extension that is not installed.
    fn takes_hook_unconfined(&self) -> bool {
        false
    }

    fn prepare(&self, request: &LaunchRequest, launch: &mut Launch) -> Result<()> {
        launch.add(["--output-format", "stream-json"]);
        if request.is_confined {
            launch.add(["--approval-mode", "yolo"]);
            // Unlike `--skip-trust`, this variable also loads the project's own settings and hooks.
            launch.variables.push(("GEMINI_CLI_TRUST_WORKSPACE", "true".into()));
            launch.variables.push(("GEMINI_SANDBOX", "false".into()));

            let hooks = request.hooks(self.hook_event(), self.hook_matcher());
            request.write(
                "extension/gemini-extension.json",
                json!({"name": "work-package", "version": "1.0.0"}),
            )?;
            request.write("extension/hooks/hooks.json", json!({"hooks": hooks}))?;
            launch.mount = Some((
                request.temp_dir.join("extension"),
                "$GEMINI_CLI_HOME/.gemini/extensions/work-package",
            ));
        } else {
            launch.add(["--approval-mode", "auto_edit", "--skip-trust"]);
        }
        for dir in request.directories() {
            launch.add_option("--include-directories", dir);
        }
        if let Some(session) = request.resume {
            launch.add_option("--resume", session);
        }
        launch.add_users_choices(request.settings);
        Ok(())
    }

    fn read_event(&self, event: &Value, transcript: &mut Transcript) {
        match event["type"].as_str() {
            Some("init") => transcript.note_session(&event["session_id"]),
            // A message arrives in pieces.
            Some("message") if event["role"] == "assistant" => {
                transcript.note_model_answered();
                transcript.answer.push_str(event["content"].as_str().unwrap_or_default());
            }
            Some("tool_use") => transcript.note_tool_use(&event["tool_name"], &event["parameters"]),
            Some("tool_result") if event["error"]["type"] == "policy_violation" => {
                let reason = event["error"]["message"].as_str().unwrap_or_default();
                let is_from_hook = reason.starts_with("Tool execution blocked");
                if !is_from_hook {
                    transcript.note_refusal(None, reason);
                }
            }
            Some("result") => {
                let input_tokens = count(&event["stats"], &["input_tokens"]);
                // `output_tokens` leaves out the model's thoughts.
                let output_tokens = count(&event["stats"], &["total_tokens"]).saturating_sub(input_tokens);
                transcript.usage = Usage { input_tokens, output_tokens, cost_usd: None };
                if event["status"] == "error" {
                    let error = &event["error"];
                    transcript.error =
                        Some(ApiError::from_fields(&error["code"], &error["message"], &[&error["type"]]));
                }
            }
            _ => {}
        }
    }

    fn read_ending(&self, exit: i32, _temp_dir: &Path, transcript: &mut Transcript) {
        match &mut transcript.error {
            Some(error) => {
                let of_exit = HTTP_STATUSES.into_iter().find(|status| status % 256 == exit as u64);
                error.status = error.status.or(of_exit);
            }
            None if exit == EXIT_NOT_LOGGED_IN => transcript.is_login_missing = true,
            None => {}
        }
    }
}
