//! The two blank forms in a package: the worker's report and the reviewer's verdict.

use std::fmt::Write;

use super::markdown::{self, words};
use crate::model::{
    goal::Goal,
    ids::GoalId,
    text::{one_line, some_of},
};

/// The report as it is handed to the worker, before anything is filled in.
pub const REPORT_FORM: &str = "\
# Report

<!-- Worker: write here, not in your reply. The reviewer reads this beside your patch.
     If you cannot go on, add a line that reads `Status: blocked`, and say why after it. -->

## What changed

## Evidence

<!-- The commands that you ran, and what they printed. -->

## Open questions
";

/// Whether every line of the report is a line of the blank form.
pub fn report_is_blank(text: &str) -> bool {
    text.lines().map(str::trim).all(|line| REPORT_FORM.lines().any(|blank| blank.trim() == line))
}

/// Whether `label` is `key`, or one other word and then `key`, as in `final status`.
pub(super) fn label_names(label: &str, key: &str) -> bool {
    match label.split_once(' ') {
        Some((_, after_first_word)) => after_first_word == key,
        None => label == key,
    }
}

/// Disables the field `key` in `text`. Each line that sets the field, or is a heading for it, becomes a
/// Markdown quotation, which the readers ignore.
pub fn quote_field(text: &str, key: &str) -> String {
    let mut quoted = String::new();
    for raw in text.lines() {
        if let Some(line) = markdown::parse(raw).lines.first() {
            let label = match line.field() {
                Some((label, _)) => label,
                None => words(&line.text),
            };
            if label_names(&label, key) {
                quoted.push_str("> ");
            }
        }
        quoted.push_str(raw);
        quoted.push('\n');
    }
    quoted
}

/// Detects a verdict form that was handed out for another goal, or for a round other than the latest.
/// Returns the round and goal that its title names, as in `round 1 of api`.
pub fn title_of_another_verdict<'a>(text: &'a str, goal: &Goal) -> Option<&'a str> {
    let first_line = text.lines().find(|line| !line.trim().is_empty())?;
    let title = first_line.trim().strip_prefix("# Verdict on ")?;
    let (round, id) = title.strip_prefix("round ")?.split_once(" of ")?;
    let round: usize = round.parse().ok()?;
    let id: GoalId = id.parse().ok()?;
    if round == goal.rounds.len() && id == goal.id { None } else { Some(title) }
}

/// The blank verdict form for the goal's next round. `ignored_paths` are the paths that git ignores in
/// that round.
///
/// The instructions in the form are Markdown quotations, so that the verdict reader does not take them
/// for the reviewer's own words.
pub fn verdict_form(goal: &Goal, ignored_paths: &[String]) -> String {
    let mut form = format!(
        "# Verdict on round {} of {}\n\n\
         > Keep one word after SPEC (it does what the brief asks, and no more) and one after QUALITY.\n\
         > Confidence is from 0 to 10. Write each finding as `- BLOCKER src/api.rs:41 What is wrong.`,\n\
         > with BLOCKER, IMPORTANT or MINOR, and indent any further lines. A pass takes no condition:\n\
         > what must change is a finding. Quoted text such as this does not count.\n",
        goal.rounds.len() + 1,
        goal.id,
    );
    append_quoted_list(&mut form, "Open findings, which a passing verdict closes", goal.open_findings());
    append_quoted_list(&mut form, "The scope was amended", &goal.amendments);
    if !ignored_paths.is_empty() {
        let title = "Git ignores these, so they are not in the patch and will not land";
        append_quoted_list(&mut form, title, [some_of(ignored_paths)]);
    }
    append_quoted_list(&mut form, "Secrets were allowed in", goal.allowed_secrets.keys());
    form + "\nReviewer:\nSPEC: PASS | FAIL\nQUALITY: PASS | FAIL\nConfidence:\n\n## Findings\n"
}

/// Appends a list and its title to the form's quotation. An empty list adds nothing.
fn append_quoted_list(form: &mut String, title: &str, items: impl IntoIterator<Item = impl ToString>) {
    let mut items = items.into_iter().peekable();
    if items.peek().is_some() {
        let _ = writeln!(form, ">\n> {title}:");
    }
    for item in items {
        let _ = writeln!(form, "> - {}", one_line(&item.to_string()));
    }
}
