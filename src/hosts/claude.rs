//! Claude Code. Its editing tools name their file in `file_path`, or in `notebook_path` for a notebook.

use super::HostProtocol;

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
