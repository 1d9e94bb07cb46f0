//! Workflow commands for GitHub Actions.
//!
//! The runner reads both stdout and stderr. It treats a line as a command if the line starts with
//! `::` after any white space, or if the line contains `##[` anywhere.

use crate::{
    Code, Detail, Error, ShutGate,
    formats::secret::Secret,
    model::{guard::Violation, text::is_invisible},
    render::escape_invisible,
};

/// Starts a command in the runner's older syntax.
pub(crate) const LEGACY_COMMAND_MARKER: &str = "##[";

/// Returns an annotation for each violation, secret or gate that the error lists. An error that
/// lists none of these gets one annotation for the whole.
pub fn error_annotations(error: &Error) -> String {
    let mut annotations = Vec::new();
    for detail in error.details() {
        match detail {
            Detail::Violations(violations) => {
                annotations.extend(violations.iter().map(|violation| annotate_violation(violation, error)));
            }
            Detail::Secrets(secrets) => {
                annotations.extend(secrets.iter().map(|secret| annotate_secret(secret, error)));
            }
            Detail::Gates(gates) => annotations.extend(gates.iter().map(annotate_gate)),
            _ => {}
        }
    }
    if annotations.is_empty() {
        let title = error.code().to_string();
        return workflow_command("error", &[("title", &title)], &[error.message(), error.hint()]);
    }
    annotations.concat()
}

fn annotate_violation(violation: &Violation, error: &Error) -> String {
    let Violation { path, change, place, .. } = violation;
    let problem = match error.code() {
        Code::Unfreezable => "cannot be held by a patch",
        Code::TooLarge => "is past the `fileLimit`",
        _ => "is outside the scope",
    };
    let how = if *place == "files" { change.to_string() } else { format!("{change}, in {place}") };
    workflow_command(
        "error",
        &[("file", &path.to_string()), ("title", &error.code().to_string())],
        &[&format!("{path} {problem} ({how})"), error.hint()],
    )
}

fn annotate_secret(secret: &Secret, error: &Error) -> String {
    let Secret { path, line, kind, .. } = secret;
    workflow_command(
        "error",
        &[("file", &path.to_string()), ("line", &line.to_string()), ("title", &error.code().to_string())],
        &[&format!("{path}:{line} adds a secret ({kind})"), error.hint()],
    )
}

fn annotate_gate(gate: &ShutGate) -> String {
    workflow_command("error", &[("title", &gate.code.to_string())], &[&gate.message, &gate.hint])
}

/// Returns the workflow command that shows `message` as a warning.
pub fn warning_annotation(message: &str) -> String {
    workflow_command("warning", &[("title", "work-package")], &[message])
}

/// Puts a backslash into everything in `text` that the runner would take for the start of a command.
pub fn escape_commands(text: &str) -> String {
    let escape_line = |line: &str| {
        let without_colour = anstream::adapter::strip_str(line).to_string();
        let line = line.replace(LEGACY_COMMAND_MARKER, r"##\[");
        if without_colour.trim_start().starts_with("::") { line.replacen(':', r"\:", 1) } else { line }
    };
    text.split_inclusive('\n').map(escape_line).collect()
}

fn workflow_command(name: &str, properties: &[(&str, &str)], lines: &[&str]) -> String {
    let properties: Vec<_> =
        properties.iter().map(|(key, value)| format!("{key}={}", escape_property(value))).collect();
    let lines: Vec<_> = lines.iter().map(|line| escape_invisible(line).replace('%', "%25")).collect();
    format!("::{name} {}::{}\n", properties.join(","), lines.join("%0A"))
}

/// Percent-encodes exactly the five characters that the runner decodes, so that a file name
/// arrives unchanged.
fn escape_property(value: &str) -> String {
    let escape = |c: char| match c {
        '%' | '\r' | '\n' | ':' | ',' => format!("%{:02X}", c as u32),
        _ if is_invisible(c) => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    value.chars().map(escape).collect()
}
