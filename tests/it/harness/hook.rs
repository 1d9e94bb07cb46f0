//! Calls `hook` as an agent's host would.

use std::{io::Write, path::Path, process::Stdio};

use serde_json::{Value, json};

use super::{CommandOutput, TestRepo};

/// Returns the payload that Claude Code sends before it writes `file`.
pub fn write_payload(cwd: &Path, file: impl AsRef<Path>) -> Value {
    let input = json!({"file_path": cwd.join(file), "content": "text"});
    json!({"cwd": cwd, "hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": input})
}

/// Runs the hook in `dir` with `payload` on its stdin. Stdin stays open until the hook exits, because some
/// hosts never close it.
pub fn ask_hook(repo: &TestRepo, dir: &Path, payload: impl ToString) -> CommandOutput {
    let mut command = repo.wp_command(dir, "hook");
    let mut hook =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = hook.stdin.take().unwrap();
    let payload = payload.to_string();
    stdin.write_all(payload.as_bytes()).unwrap();
    CommandOutput::new(payload, hook.wait_with_output().unwrap())
}

/// Asks whether an agent whose working directory is `cwd` may write `file`. The hook runs in the home
/// directory, so only the payload can tell it about `cwd`.
pub fn ask_hook_about_write(repo: &TestRepo, cwd: &Path, file: impl AsRef<Path>) -> CommandOutput {
    ask_hook(repo, &repo.home, write_payload(cwd, file))
}

/// Asserts that the hook exited 0 and printed nothing.
#[track_caller]
pub fn assert_allowed(output: CommandOutput) {
    assert_eq!(output.exit, Some(0), "{}: {}", output.label, output.stderr);
    assert_eq!(output.stdout_text(), "", "{}", output.label);
    assert_eq!(output.stderr, "", "{}", output.label);
}

/// Asserts that the hook exited 2, with `reason` in its message.
#[track_caller]
pub fn assert_denied(output: CommandOutput, reason: &str) {
    assert_eq!(output.exit, Some(2), "{}: {}", output.label, output.stderr);
    assert!(output.stderr.contains(reason), "{} lacks `{reason}`", output.stderr);
}
