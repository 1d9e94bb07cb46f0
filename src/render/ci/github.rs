//! Workflow commands for GitHub Actions.
//!
//! Its runner reads both output streams. It obeys a line that starts with `::` after any white
//! space, and in any other line it obeys `##[` wherever that stands.

use serde::Deserialize;

use crate::{Code, Error, model::text::is_invisible, render::visible};

/// What marks a command in the runner's older syntax.
pub const OLD_MARK: &str = "##[";

/// A violation, a secret or a shut gate, as a refusal's JSON form lists it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Item {
    Violation {
        path: String,
        change: String,
        #[serde(rename = "in")]
        place: String,
    },
    Secret {
        path: String,
        line: usize,
        kind: String,
    },
    Gate {
        code: String,
        message: String,
        hint: String,
    },
}

/// An error annotation for each thing that a refusal lists, or else one for the whole of it.
pub fn refusal(error: &Error) -> String {
    let listed = ["violations", "secrets", "gates"]
        .into_iter()
        .find_map(|key| error.to_json()["error"].get(key).cloned());
    let listed = listed.as_ref();
    let items = listed.and_then(|list| Vec::<Item>::deserialize(list).ok()).unwrap_or_default();
    if items.is_empty() {
        return command("error", &[("title", &error.code().to_string())], &[error.message(), error.hint()]);
    }
    items.iter().map(|item| annotate(item, error)).collect()
}

fn annotate(item: &Item, error: &Error) -> String {
    let code = error.code().to_string();
    match item {
        Item::Violation { path, change, place } => {
            let fault = match error.code() {
                Code::Unfreezable => "cannot be held by a patch",
                Code::TooLarge => "is past the `fileLimit`",
                _ => "is outside the scope",
            };
            let seen = if place == "files" { change.clone() } else { format!("{change}, in {place}") };
            let message = format!("{path} {fault} ({seen})");
            command("error", &[("file", path), ("title", &code)], &[&message, error.hint()])
        }
        Item::Secret { path, line, kind } => {
            let properties = [("file", path.as_str()), ("line", &line.to_string()), ("title", &code)];
            command("error", &properties, &[&format!("{path}:{line} adds a secret ({kind})"), error.hint()])
        }
        Item::Gate { code, message, hint } => command("error", &[("title", code)], &[message, hint]),
    }
}

/// A warning annotation.
pub fn warning(message: &str) -> String {
    command("warning", &[("title", "work-package")], &[message])
}

/// `text` with a backslash in each mark that the runner would take for the start of a command.
pub fn inert(text: &str) -> String {
    let defuse = |line: &str| {
        let uncoloured = anstream::adapter::strip_str(line).to_string();
        let line = line.replace(OLD_MARK, r"##\[");
        if uncoloured.trim_start().starts_with("::") { line.replacen(':', r"\:", 1) } else { line }
    };
    text.split_inclusive('\n').map(defuse).collect()
}

fn command(name: &str, properties: &[(&str, &str)], lines: &[&str]) -> String {
    let properties: Vec<_> =
        properties.iter().map(|(key, value)| format!("{key}={}", property(value))).collect();
    let lines: Vec<_> = lines.iter().map(|line| visible(line).replace('%', "%25")).collect();
    format!("::{name} {}::{}\n", properties.join(","), lines.join("%0A"))
}

/// The runner undoes just these five escapes, so a file's name comes out as it went in.
fn property(value: &str) -> String {
    let escape = |c: char| match c {
        '%' | '\r' | '\n' | ':' | ',' => format!("%{:02X}", c as u32),
        _ if is_invisible(c) => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    value.chars().map(escape).collect()
}
