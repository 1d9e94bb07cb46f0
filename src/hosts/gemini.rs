//! Gemini CLI. Its editing tools name their file in `file_path`.

use super::HostProtocol;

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
