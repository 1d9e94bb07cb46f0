//! The output of a finished command, and the usual assertions on it.

use std::process::Output;

use serde_json::Value;

use super::as_str;

#[derive(Debug)]
pub struct CommandOutput {
    /// Names the command in the message of a failed assertion.
    pub label: String,
    /// The exit status, or `None` if a signal ended the command.
    pub exit: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl CommandOutput {
    pub fn new(label: String, output: Output) -> Self {
        Self {
            label,
            exit: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    /// Parses stdout as JSON, whatever the exit status was.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap_or_else(|_| {
            panic!("`{}` printed no JSON: {}{}", self.label, self.stdout_text(), self.stderr)
        })
    }

    /// Asserts that the command succeeded, and returns its JSON output.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.exit, Some(0), "`{}`: {}", self.label, self.stderr);
        self.json()
    }

    /// Asserts that the command failed with this exit status and error code, and returns the JSON error.
    ///
    /// Every refusal must also say why, say what to do, and print something on stderr.
    #[track_caller]
    pub fn refused(&self, exit: i32, code: &str) -> Value {
        assert_eq!(self.exit, Some(exit), "`{}`: {}{}", self.label, self.stderr, self.stdout_text());
        let error = self.json()["error"].take();
        assert_eq!(error["code"], code, "`{}`: {}", self.label, self.stderr);
        assert!(!as_str(&error["message"]).is_empty(), "`{}` gave no message", self.label);
        assert!(!as_str(&error["hint"]).is_empty(), "`{}` gave no hint", self.label);
        assert!(!self.stderr.is_empty(), "`{}` printed nothing on stderr", self.label);
        error
    }
}
