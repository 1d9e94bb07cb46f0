//! A job summary.

use super::report::{Grade, Report, Row};
use crate::{model::text::joined, render::visible};

impl Report {
    /// The report as GitHub-flavoured Markdown.
    pub fn markdown(&self) -> String {
        let mut page = format!("## {}\n", literal(&self.heading));
        if let Some(error) = &self.error {
            page +=
                &format!("\n`{}`: {}\n\n{}\n", error.code(), literal(error.message()), literal(error.hint()));
        }
        if !self.rows.is_empty() {
            page += &format!("\n| {} | Status | About | Notes |\n|---|---|---|---|\n", self.noun);
            page.extend(self.rows.iter().map(row));
        }
        if !self.reasons.is_empty() {
            page.push('\n');
            page.extend(self.reasons.iter().map(|reason| format!("- Not complete: {}\n", literal(reason))));
        }
        // A summary is appended to, and a table would swallow the line that comes after it.
        page + "\n"
    }
}

fn row(row: &Row) -> String {
    let status = match row.grade {
        Grade::Failed => format!("**{}**", row.status),
        Grade::Passed | Grade::Skipped => row.status.clone(),
    };
    let notes = joined(row.notes.iter().map(|(label, note)| format!("{label}: {}", literal(note))), "; ");
    format!("| `{}` | {status} | {} | {notes} |\n", row.id, literal(&row.about))
}

/// Text that stays text in the middle of a line: no markup, link, image, emoji or end of a cell.
fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for c in visible(text).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' | ':' => {
                escaped.extend(['\\', c])
            }
            '.' if escaped.ends_with("www") => escaped += r"\.",
            _ => escaped.push(c),
        }
    }
    escaped
}
