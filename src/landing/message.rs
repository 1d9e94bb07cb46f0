//! The message of a landed commit.

use crate::{
    formats::secret,
    model::{goal::Goal, round::Frozen, text::is_invisible},
};

/// The `given` text or the brief's title, and then the trailers.
pub fn compose(goal: &Goal, frozen: &Frozen, given: Option<String>) -> String {
    let visible =
        |text: &str| text.replace(|c| is_invisible(c) && c != '\n' && c != '\t', "").trim().to_owned();
    let given = given.map(|text| visible(&text)).filter(|text| !text.is_empty());
    let text = given.unwrap_or_else(|| visible(&secret::redact(&goal.spec.title)));
    let body: String =
        text.lines().map(|line| format!("{}{line}\n", if poses(line) { "> " } else { "" })).collect();
    // Git reads only the last paragraph as trailers, so ours join any that the user wrote.
    let has_trailers = body.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    let gap = if has_trailers { "" } else { "\n" };
    format!(
        "{body}{gap}Work-Package-Run: {}\nWork-Package-Goal: {}\nWork-Package-Patch: {}\n",
        goal.run, goal.id, frozen.patch_digest
    )
}

/// Whether git would take the line for one of our trailers, or for the end of the message.
fn poses(line: &str) -> bool {
    line.to_lowercase().starts_with("work-package-") || line.starts_with("---") || line.starts_with("# ---")
}

fn is_trailer(line: &str) -> bool {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    line.split_once(": ").is_some_and(|(key, _)| is_key(key))
}
