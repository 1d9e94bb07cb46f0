//! Writes the message of a landed commit.

use crate::{
    formats::secret,
    model::{goal::Goal, round::Frozen, text::is_invisible},
};

/// Returns the `given` text, or the brief's title if that is missing or blank, followed by our trailers.
pub fn compose(goal: &Goal, frozen: &Frozen, given: Option<String>) -> String {
    let mut text = visible_text(&given.unwrap_or_default());
    if text.is_empty() {
        text = visible_text(&secret::redact(&goal.spec.title));
    }

    let mut message = String::new();
    for line in text.lines() {
        if needs_quoting(line) {
            message.push_str("> ");
        }
        message.push_str(line);
        message.push('\n');
    }
    // Git reads only the last paragraph as trailers. If the user wrote some, ours must join that paragraph.
    if !ends_with_trailers(&message) {
        message.push('\n');
    }
    format!(
        "{message}Work-Package-Run: {}\nWork-Package-Goal: {}\nWork-Package-Patch: {}\n",
        goal.run, goal.id, frozen.patch_digest
    )
}

/// Trims `text` and removes its invisible characters, except for line breaks and tabs.
fn visible_text(text: &str) -> String {
    text.replace(|c| is_invisible(c) && c != '\n' && c != '\t', "").trim().to_owned()
}

/// Whether git would mistake the line for one of our trailers, or for the end of the message.
fn needs_quoting(line: &str) -> bool {
    line.to_lowercase().starts_with("work-package-") || line.starts_with("---") || line.starts_with("# ---")
}

fn ends_with_trailers(message: &str) -> bool {
    let Some((_, last_paragraph)) = message.rsplit_once("\n\n") else { return false };
    last_paragraph.lines().all(is_trailer)
}

fn is_trailer(line: &str) -> bool {
    let Some((key, _)) = line.split_once(": ") else { return false };
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
