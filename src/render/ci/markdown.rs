//! Writes a status report as Markdown, for a job summary.

use super::status_report::{ReportRow, RowResult, StatusReport};
use crate::{model::text::joined, render::escape_invisible};

impl StatusReport {
    /// Writes the report as GitHub-flavoured Markdown.
    pub fn markdown(&self) -> String {
        let mut page = format!("## {}\n", escape(&self.heading));
        if let Some(error) = &self.error {
            page +=
                &format!("\n`{}`: {}\n\n{}\n", error.code(), escape(error.message()), escape(error.hint()));
        }
        if !self.rows.is_empty() {
            page += &format!("\n| {} | Status | About | Notes |\n|---|---|---|---|\n", self.row_noun);
            page.extend(self.rows.iter().map(table_row));
        }
        if !self.incomplete.is_empty() {
            page.push('\n');
            page.extend(self.incomplete.iter().map(|reason| format!("- Not complete: {}\n", escape(reason))));
        }
        // Later steps append to the job summary. Without a blank line, their text would join the table.
        page + "\n"
    }
}

fn table_row(row: &ReportRow) -> String {
    let status = match row.result {
        RowResult::Failed => format!("**{}**", row.status),
        RowResult::Passed | RowResult::Skipped => row.status.clone(),
    };
    let notes = joined(row.notes.iter().map(|note| format!("{}: {}", note.label, escape(&note.text))), "; ");
    format!("| `{}` | {status} | {} | {notes} |\n", row.id, escape(&row.about))
}

/// Escapes text for the middle of a line, so that it cannot become markup, a link, an image or an
/// emoji, and cannot end a table cell.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in escape_invisible(text).chars() {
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
