//! Reads what a brief declares about its own goal.
//!
//! Every brief has a title. An issue pointer is a brief that also has header lines, such as
//! `Blocked by: api` and `Status: blocked`.

mod expected_files;
mod goal_names;
mod header;
mod open_questions;
#[cfg(test)]
mod tests;

pub(crate) use self::expected_files::expected_files;
pub(super) use self::goal_names::{parse_goal_reference, pointer_stem};
use self::{
    goal_names::goals_mentioned_in,
    header::{header_items, means_none, split_header},
    open_questions::OpenQuestion,
};
use super::{
    markdown::{self, MarkdownLine, ParsedMarkdown, words},
    secret,
    ui_fields::UiFields,
};
use crate::model::{ids::GoalId, text::one_line};

/// What a brief declares. A brief of plain prose declares only a title.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Brief {
    /// The first heading, or the first line if there is no heading.
    pub title: String,
    /// The goals that `Blocked by:` lists.
    pub after: Vec<GoalId>,
    /// The names that follow `Depends on:` and similar words. These may be libraries, so a name counts as
    /// a dependency only if the run has a goal with that id.
    pub mentioned: Vec<GoalId>,
    /// The reasons, according to the brief, why the goal cannot start.
    pub holds: Vec<String>,
    /// The UI delivery headers, not yet validated.
    pub ui: UiFields,
    /// The headers that were not understood, as `(header, cause)`.
    pub faults: Vec<(&'static str, String)>,
}

/// The header that lists a pointer's dependencies.
pub(super) const BLOCKED_BY: &str = "Blocked by";

impl Brief {
    /// Reads a brief. This never fails: a header that cannot be understood is added to `faults`.
    pub fn parse(text: &str) -> Self {
        let ParsedMarkdown { lines, unclosed_at } = markdown::parse(text);
        let title_line = lines.iter().find(|line| line.heading.is_some()).or(lines.first());
        let title = title_line.map(|line| title_of(&line.text)).unwrap_or_default();
        let mut brief = Self { title, ..Self::default() };

        // The question that the next `Status:` belongs to. With none, the status is the brief's own.
        let mut question = None;
        for (index, line) in lines.iter().enumerate() {
            question = open_questions::question_at(line, question);
            if question.is_some() && open_questions::has_inline_open_status(line) {
                brief.read_status("open", question.take());
            }
            if let Some(rest) = strip_blocked_by_without_colon(&line.text) {
                brief.mentioned.extend(goals_mentioned_in(rest));
            }
            brief.read_header(line, &lines[index + 1..], &mut question);
        }

        if let Some(opened_at) = unclosed_at
            && has_blocked_by_after(text, opened_at)
        {
            brief.add_fault(
                BLOCKED_BY,
                opened_at,
                "a fence or comment that is never closed hides this header",
            );
        }
        brief
    }

    /// Reads `line` if it is a header that we know. Its value may continue in the `following` lines.
    fn read_header(
        &mut self,
        line: &MarkdownLine,
        following: &[MarkdownLine],
        question: &mut Option<OpenQuestion>,
    ) {
        let Some((key, value)) = split_header(line) else { return };
        let items = || header_items(line, value, following);
        match key.as_str() {
            "blocked by" | "blockedby" => {
                self.read_dependencies(line, &items());
                self.mention_list_below(line, following);
            }
            "depends on" | "dependencies" | "blocked on" => {
                self.mentioned.extend(items().into_iter().flat_map(goals_mentioned_in));
            }
            _ if header::hides_blocked_by(line, &key, value) => {
                self.add_fault(
                    BLOCKED_BY,
                    line.number,
                    "write it on a line of its own, as `Blocked by: a, b`",
                );
            }
            "status" if !value.is_empty() => self.read_status(value, question.take()),
            "status" => self.read_status(items().first().unwrap_or(&""), question.take()),
            "ui delivery role" | "uideliveryrole" => self.read_role(line, items().join(", ")),
            "contract gate" | "required gate" | "requiredgate" => self.ui.gate = Some(items().join(", ")),
            "contract refs" | "contract ref" | "contractrefs" => {
                let refs = items().into_iter().filter(|item| !means_none(item));
                self.ui.refs.extend(refs.map(str::to_owned));
            }
            _ => {}
        }
    }

    fn read_dependencies(&mut self, line: &MarkdownLine, items: &[&str]) {
        match items {
            [] => self.add_fault(BLOCKED_BY, line.number, "it names no goal; write None if there is none"),
            [only] if means_none(only) => {}
            _ => {
                for item in items {
                    match parse_goal_reference(item) {
                        Some(goal) => self.after.push(goal),
                        None => {
                            let cause = format!("{item:?} is not a goal id or a pointer file");
                            self.add_fault(BLOCKED_BY, line.number, &cause);
                        }
                    }
                }
            }
        }
    }

    /// A list right below `Blocked by: a` may name more dependencies, or may be about something else.
    /// So its items count only as mentions.
    fn mention_list_below(&mut self, header: &MarkdownLine, following: &[MarkdownLine]) {
        if header.is_item {
            return;
        }
        for (line, adjacent_number) in following.iter().zip(header.number + 1..) {
            if !line.is_item || line.number != adjacent_number {
                break;
            }
            self.mentioned.extend(parse_goal_reference(&line.text));
        }
    }

    /// Adds a hold if the status is `blocked`, or if it is `open` and belongs to a question.
    fn read_status(&mut self, value: &str, question: Option<OpenQuestion>) {
        let without_remark = value.split(['(', ',', ';', '.', '—', ':']).next().unwrap_or_default();
        let status = words(without_remark);
        match (status.split(' ').next(), question) {
            (Some("open"), Some(question)) => self.holds.push(format!("{} is open", question.id)),
            (Some("blocked"), _) => self.holds.push("its status is blocked".to_owned()),
            _ => {}
        }
    }

    fn read_role(&mut self, line: &MarkdownLine, role: String) {
        if self.ui.role.as_ref().is_some_and(|earlier| words(earlier) != words(&role)) {
            self.add_fault("UI delivery role", line.number, "it contradicts an earlier one");
        }
        self.ui.role = Some(role);
    }

    fn add_fault(&mut self, header: &'static str, line_number: usize, cause: &str) {
        self.faults.push((header, format!("line {line_number}: {cause}")));
    }
}

/// Makes a title from a line of a brief: at most 200 characters, with secrets redacted.
pub(super) fn title_of(line: &str) -> String {
    one_line(&secret::redact(line.trim_end_matches(" #"))).chars().take(200).collect()
}

/// The rest of a line such as `blocked by a, b`, which may be prose because it has no colon.
fn strip_blocked_by_without_colon(text: &str) -> Option<&str> {
    let (start, rest) = text.split_at_checked(BLOCKED_BY.len())?;
    if start.eq_ignore_ascii_case(BLOCKED_BY) { rest.strip_prefix(' ') } else { None }
}

/// Whether any line after line `number` starts with `Blocked by`.
fn has_blocked_by_after(text: &str, number: usize) -> bool {
    text.lines().skip(number).any(|line| words(line).starts_with("blocked by"))
}
