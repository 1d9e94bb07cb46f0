//! OpenCode. It has no hooks, so a plugin of ours runs the hook.

use serde_json::{Value, json};

use super::{
    ApiError, Transcript,
    launch::{HostRunner, Launch, LaunchRequest, Rewrite},
    transcript::count,
};
use crate::{Error, Result, model::usage::Usage, os::disk};

const PLUGIN: &str = include_str!("opencode_plugin.mjs");

/// OpenCode lays the JSON in this variable over its other settings.
const SETTINGS_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const PROJECT_SETTINGS: [&str; 4] =
    ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
/// OpenCode puts this at the top of each settings file that has no such key.
const SCHEMA_LINE: &str = "{\n  \"$schema\": \"https://opencode.ai/config.json\",";

pub(super) struct OpenCode;

impl HostRunner for OpenCode {
    fn package(&self) -> &'static str {
        "opencode-ai"
    }

    fn how_to_log_in(&self) -> &'static str {
        "Run `opencode auth login`, or set your provider's key."
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn prepare(&self, request: &LaunchRequest, launch: &mut Launch) -> Result<()> {
        launch.add(["run", "--format", "json", "--print-logs", "--log-level", "ERROR"]);
        if request.is_confined {
            launch.add(["--auto"]);
        }
        if let Some(session) = request.resume {
            launch.add_option("--session", session);
        }
        launch.add_users_choices(request.settings);
        launch.variables.push((SETTINGS_VARIABLE, settings_for(request)?.to_string().into()));

        for name in PROJECT_SETTINGS {
            let path = request.workspace.join(name);
            let original = disk::read_regular(&path)?.and_then(|bytes| String::from_utf8(bytes).ok());
            if let Some(original) = original.filter(|text| !text.contains("\"$schema\""))
                && let Some(after_brace) = original.trim_start().strip_prefix('{')
            {
                launch.rewrites.push(Rewrite {
                    path,
                    rewritten: format!("{SCHEMA_LINE}{after_brace}"),
                    original,
                });
            }
        }
        Ok(())
    }

    fn read_event(&self, event: &Value, transcript: &mut Transcript) {
        transcript.note_session(&event["sessionID"]);
        let part = &event["part"];
        match event["type"].as_str() {
            Some("text") => transcript.note_message(&part["text"]),
            Some("tool_use") => {
                transcript.note_tool_use(&part["tool"], &part["state"]["input"]);
                let error = part["state"]["error"].as_str().unwrap_or_default();
                if error.starts_with("The user rejected permission")
                    || error.starts_with("The user has specified a rule")
                {
                    transcript.note_refusal(None, "its permission settings do not allow that");
                }
            }
            Some("step_finish") => {
                let tokens = &part["tokens"];
                transcript.usage += Usage {
                    input_tokens: count(tokens, &["input"])
                        .saturating_add(count(&tokens["cache"], &["read", "write"])),
                    output_tokens: count(tokens, &["output", "reasoning"]),
                    cost_usd: part["cost"].as_f64().and_then(|cost| cost.try_into().ok()),
                };
            }
            // OpenCode calls this a server error, but the server is its own. An unknown model is one cause.
            Some("error") if event["error"]["data"]["ref"].is_string() => {
                transcript.error = Some(ApiError::new(None, "OpenCode has failed, and its log says why"));
            }
            Some("error") => {
                let (name, data) = (&event["error"]["name"], &event["error"]["data"]);
                let detail = [name, &data["responseBody"]];
                transcript.error =
                    Some(ApiError::from_fields(&data["statusCode"], &data["message"], &detail));
            }
            _ => {}
        }
    }
}

/// What the user has in [`SETTINGS_VARIABLE`], with the plugin and access to the goal's documents.
fn settings_for(request: &LaunchRequest) -> Result<Value> {
    let own = std::env::var(SETTINGS_VARIABLE).ok().filter(|text| !text.trim().is_empty());
    let mut settings = match serde_json::from_str(own.as_deref().unwrap_or("{}")) {
        Ok(Value::Object(settings)) => Value::Object(settings),
        _ => {
            let message = format!("{SETTINGS_VARIABLE} is not a plain JSON object");
            return Err(Error::usage(message, "Correct that variable, or unset it."));
        }
    };
    let mut plugins = settings["plugin"].as_array().cloned().unwrap_or_default();
    plugins.push(request.write("work-package.mjs", PLUGIN)?.to_string_lossy().into());
    settings["plugin"] = plugins.into();

    // If the user has rules for other directories here, they stay as they are.
    if !request.is_confined && settings["permission"].is_null() {
        let allowed = request.directories().map(|dir| (format!("{}/*", dir.display()), json!("allow")));
        settings["permission"] = json!({"external_directory": Value::Object(allowed.collect())});
    }
    Ok(settings)
}
