//! Plays an agent's host, and asks the hook.

use std::{io::Write, path::Path, process::Stdio};

use serde_json::{Value, json};

use super::{CommandOutput, TestRepo};

/// What Claude Code sends before it writes `file`.
pub fn write_payload(cwd: &Path, file: impl AsRef<Path>) -> Value {
    let input = json!({"file_path": cwd.join(file), "content": "text"});
    json!({"cwd": cwd, "hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": input})
}

/// Runs the hook in `dir` on `payload`, and keeps its stdin open as hosts may.
pub fn ask_hook(repo: &TestRepo, dir: &Path, payload: impl ToString) -> CommandOutput {
    let mut command = repo.wp_command(dir, "hook");
    let mut hook =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, payload) = (hook.stdin.take().unwrap(), payload.to_string());
    stdin.write_all(payload.as_bytes()).unwrap();
    CommandOutput::new(payload, hook.wait_with_output().unwrap())
}

/// Asks about a write by an agent that stands in `cwd`. The hook itself runs elsewhere.
pub fn ask_hook_about_write(repo: &TestRepo, cwd: &Path, file: impl AsRef<Path>) -> CommandOutput {
    ask_hook(repo, &repo.home, write_payload(cwd, file))
}

#[track_caller]
pub fn assert_allowed(reply: CommandOutput) {
    assert_eq!(
        (reply.exit, reply.stdout_text(), reply.stderr),
        (Some(0), String::new(), String::new()),
        "{}",
        reply.label
    );
}

#[track_caller]
pub fn assert_denied(reply: CommandOutput, reason: &str) {
    assert_eq!(reply.exit, Some(2), "{}: {}", reply.label, reply.stderr);
    assert!(reply.stderr.contains(reason), "{} lacks `{reason}`", reply.stderr);
}
