//! The programs that run agents: what they send to a hook, and where they keep their settings.

mod payload;
mod settings;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    payload::{Edit, PAYLOAD, Payload},
    settings::HOOK_COMMAND,
};

/// A program that runs agents.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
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

/// Where every host but Claude Code looks for a project's skills.
pub const SHARED_SKILLS: &str = ".agents/skills";

impl Host {
    /// The file that holds its hooks, relative to the checkout.
    pub fn settings_file(self) -> &'static str {
        match self {
            Self::Claude => ".claude/settings.json",
            Self::Codex => ".codex/hooks.json",
            Self::Gemini => ".gemini/settings.json",
            Self::Cursor => ".cursor/hooks.json",
        }
    }

    /// The directory in which it looks for skills, relative to the checkout.
    pub fn skills_directory(self) -> &'static str {
        if self == Self::Claude { ".claude/skills" } else { SHARED_SKILLS }
    }

    /// Its name for the moment before a tool runs, and the pattern of the tools that edit.
    fn event_and_matcher(self) -> (&'static str, &'static str) {
        match self {
            Self::Claude => ("PreToolUse", "Edit|Write|MultiEdit|NotebookEdit"),
            Self::Codex => ("PreToolUse", "apply_patch"),
            Self::Gemini => ("BeforeTool", "write_file|replace"),
            Self::Cursor => ("preToolUse", "Write|Delete"),
        }
    }
}
