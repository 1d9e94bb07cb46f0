//! The two forms in a package: the worker's report and the reviewer's verdict.

use std::fmt::Write;

use super::{
    markdown::{self, MarkdownLine, ParsedMarkdown, words},
    secret,
};
use crate::model::{
    goal::Goal,
    ids::GoalId,
    text::{joined, one_line, some_of},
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
fn label_names(label: &str, key: &str) -> bool {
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

/// If the report says `Status: blocked`, returns the worker's reason with secrets redacted.
pub fn report_blocker(text: &str) -> Option<String> {
    let ParsedMarkdown { mut lines, unclosed_at } = markdown::parse(text);
    // A fence that the worker forgot to close must not hide the status.
    if let Some(opened_at) = unclosed_at {
        let hidden = joined(text.lines().skip(opened_at), "\n");
        lines.extend(markdown::parse(&hidden).lines);
    }
    for (index, line) in lines.iter().enumerate() {
        let Some(rest) = text_after_blocked_status(line, lines[..index].last()) else { continue };
        let mut reason = rest.trim_start_matches(|c: char| c.is_whitespace() || "*`-–—:.,".contains(c));
        if reason.is_empty() {
            let next_line = lines[index + 1..].iter().find(|line| line.heading.is_none());
            reason = next_line.map_or("the report gives no reason", |line| &line.text);
        }
        return Some(secret::redact(reason));
    }
    None
}

/// If `line` sets the status to `blocked`, returns what follows that word. The status is either the value
/// of a `Status:` field, or the line below a `Status` heading.
fn text_after_blocked_status<'l>(line: &'l MarkdownLine, previous: Option<&MarkdownLine>) -> Option<&'l str> {
    let is_below_heading =
        previous.is_some_and(|above| above.heading.is_some() && words(&above.text) == "status");
    let status_field = line.field().filter(|(label, _)| label_names(label, "status"));
    let status = match status_field {
        Some((_, value)) => value,
        None if is_below_heading => &line.text,
        None => return None,
    };
    let status = status.trim_start_matches(|c: char| !c.is_alphanumeric());
    let word_end = status.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(status.len());
    let (word, rest) = status.split_at(word_end);
    if !word.eq_ignore_ascii_case("blocked") {
        return None;
    }

    let following_words = words(rest);
    // `Blocked: no` says the opposite.
    let is_denial = matches!(&*following_words, "no" | "none");
    // Below a heading, `Blocked users get a 403` is an ordinary sentence, but `Blocked on review` is a status.
    let continues_as_prose = rest.trim_start().starts_with(char::is_alphabetic)
        && !matches!(following_words.split(' ').next(), Some("on" | "by" | "because" | "until"));
    let is_sentence = status_field.is_none() && continues_as_prose && word != "BLOCKED";
    if is_denial || is_sentence { None } else { Some(rest) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::sample_form_in_skill;

    #[test]
    fn the_sample_report_in_the_workers_skill_declares_a_block() {
        assert!(report_blocker(&sample_form_in_skill("worker")).is_some());
    }

    #[test]
    fn a_report_that_only_mentions_a_block_declares_none() {
        for report in [
            "## Status\nBlocked users get a 403.",
            "## Status\n- Blocked: no",
            "Status: blocked_users is done",
        ] {
            assert_eq!(report_blocker(report), None, "{report:?}");
        }
    }
}
