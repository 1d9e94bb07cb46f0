//! Plays an agent's host, and asks the hook.

use std::{io::Write, path::Path, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{Reply, Sandbox};

/// What Claude Code sends before it writes `file`.
pub fn write_of(cwd: &Path, file: impl AsRef<Path>) -> Value {
    let input = json!({"file_path": cwd.join(file), "content": "text"});
    json!({"cwd": cwd, "hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": input})
}

/// Runs the hook in `dir` on `payload`, and keeps its stdin open as hosts may.
pub fn ask(sandbox: &Sandbox, dir: &Path, payload: impl ToString) -> Reply {
    let mut command = sandbox.prepare(dir, "hook");
    let mut hook =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, payload) = (hook.stdin.take().unwrap(), payload.to_string());
    stdin.write_all(payload.as_bytes()).unwrap();
    Reply::of(payload, hook.wait_with_output().unwrap())
}

/// Asks about a write by an agent that stands in `cwd`. The hook itself runs elsewhere.
pub fn ask_write(sandbox: &Sandbox, cwd: &Path, file: impl AsRef<Path>) -> Reply {
    ask(sandbox, &sandbox.home, write_of(cwd, file))
}

#[track_caller]
pub fn passes(reply: Reply) {
    assert_eq!(
        (reply.exit, reply.text(), reply.stderr),
        (Some(0), String::new(), String::new()),
        "{}",
        reply.args
    );
}

#[track_caller]
pub fn denies(reply: Reply, reason: &str) {
    assert_eq!(reply.exit, Some(2), "{}: {}", reply.args, reply.stderr);
    assert!(reply.stderr.contains(reason), "{} lacks `{reason}`", reply.stderr);
}

pub fn set(sandbox: &mut Sandbox, variable: &str, value: impl ToString) {
    sandbox.env.push((format!("WORK_PACKAGE_{variable}"), value.to_string()));
}
