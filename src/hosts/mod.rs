//! The programs that run agents. What is particular to a host is in that host's own file, behind two traits.
//!
//! | Trait | Says | Used by |
//! |---|---|---|
//! | `HostProtocol` | How the settings hold the hook, and what the hook is sent | `settings.rs` for `init`, and `payload.rs` for `hook` |
//! | `HostRunner` | How to run the host, and how to read its events | `launch.rs` and `transcript.rs`, for `--agent` |
//!
//! To add a host, write its file, and add a variant to [`Host`], to [`BuiltInHost`] or to both.

mod api_error;
mod claude;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod launch;
mod opencode;
mod payload;
mod settings;
#[cfg(test)]
mod tests;
mod transcript;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::api_error::ApiError;
pub use self::payload::{Edit, HookAnswer, Payload, Sender};
pub(crate) use self::{
    launch::{HostRunner, Launch, LaunchRequest},
    transcript::Transcript,
};
use crate::model::agent::BuiltInHost;

/// The command that a host runs before an edit. The settings file is shared with other people, so
/// the command does not say which directory the program is installed in.
pub const HOOK_COMMAND: &str = "work-package hook";

/// Where every host but Claude Code looks for a project's skills.
pub const SHARED_SKILLS: &str = ".agents/skills";

/// A host that `init` can set up.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Host {
    /// Claude Code
    #[value(alias = "claude-code")]
    Claude,
    /// Codex
    Codex,
    /// Gemini CLI
    #[value(alias = "gemini-cli")]
    Gemini,
    /// Cursor
    Cursor,
}

impl Host {
    /// The file that holds the host's hooks, relative to the checkout.
    pub fn settings_file(self) -> &'static str {
        self.protocol().settings_file()
    }

    /// The directory in which the host looks for skills, relative to the checkout.
    pub fn skills_directory(self) -> &'static str {
        self.protocol().skills_directory()
    }

    /// Returns the text of the host's `settings` with the hook added, or `None` if the hook is already there.
    pub fn with_hook(self, settings: &str) -> crate::Result<Option<String>> {
        settings::add_hook(self.protocol(), settings)
    }

    fn protocol(self) -> &'static dyn HostProtocol {
        match self {
            Self::Claude => &claude::ClaudeCode,
            Self::Codex => &codex::Codex,
            Self::Gemini => &gemini::GeminiCli,
            Self::Cursor => &cursor::CursorAgent,
        }
    }
}

pub(crate) fn runner_of(host: BuiltInHost) -> &'static dyn HostRunner {
    match host {
        BuiltInHost::Claude => &claude::ClaudeCode,
        BuiltInHost::Codex => &codex::Codex,
        BuiltInHost::Gemini => &gemini::GeminiCli,
        BuiltInHost::OpenCode => &opencode::OpenCode,
        BuiltInHost::Copilot => &copilot::CopilotCli,
    }
}

fn all_protocols() -> impl Iterator<Item = &'static dyn HostProtocol> {
    Host::value_variants().iter().map(|host| host.protocol())
}

/// How one host runs the hook. The defaults describe what most hosts do.
trait HostProtocol {
    // Where and how the settings hold the hook.

    /// The file that holds the hooks, relative to the checkout.
    fn settings_file(&self) -> &'static str;

    /// The directory that holds a project's skills, relative to the checkout.
    fn skills_directory(&self) -> &'static str {
        SHARED_SKILLS
    }

    /// The host's name for the moment before a tool runs.
    fn hook_event(&self) -> &'static str;

    /// A regular expression for the names of the tools that edit files.
    fn hook_matcher(&self) -> &'static str;

    /// The entry to add to the list `hooks.EVENT` in the settings.
    fn hook_entry(&self) -> Value {
        json!({"matcher": self.hook_matcher(), "hooks": [{"type": "command", "command": HOOK_COMMAND}]})
    }

    /// Adds any top-level keys that the host requires beside `hooks`.
    fn add_required_keys(&self, _settings: &mut Map<String, Value>) {}

    // What the host sends to the hook.

    /// The tools that name no file to edit. The hook sees them only if the user has widened the
    /// matcher, and it allows them. Shells are among them: a command line does not show what it
    /// will write, so `review` checks that later.
    fn non_editing_tools(&self) -> &'static [&'static str];

    /// Whether `tool` removes the file that its input names.
    fn is_delete_tool(&self, _tool: &str) -> bool {
        false
    }

    /// The edits in a tool's input, for a host that sends a patch rather than a file's name.
    fn edits_in_patch(&self, _tool_input: &Value) -> Vec<Edit> {
        Vec::new()
    }

    /// The directory to assume for the agent when the payload has no `cwd`.
    fn fallback_directory<'p>(&self, _payload: &'p Value) -> Option<&'p str> {
        None
    }
}
