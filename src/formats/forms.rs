//! The files of a package, and the two forms that workers and reviewers fill in.

use std::fmt::Write;

use super::markdown;
use crate::model::{
    goal::Goal,
    text::{joined, one_line, some_of},
};

/// The blank report.
pub const REPORT_FORM: &str = "\
# Report

<!-- Worker: write here, not in your reply. The reviewer reads this beside your patch.
     If you cannot go on, add a line that reads `Status: blocked`, and say why after it. -->

## What changed

## Evidence

<!-- The commands that you ran, and what they printed. -->

## Open questions
";

/// Whether a report says nothing that the blank one does not.
pub fn report_is_blank(text: &str) -> bool {
    text.lines().map(str::trim).all(|line| REPORT_FORM.lines().any(|blank| blank.trim() == line))
}

/// Whether a label's words are `key`, perhaps after one other, as in `final status`.
fn is_key(label: &str, key: &str) -> bool {
    label.split_once(' ').map_or(label, |(_, last)| last) == key
}

/// `text` with each line that sets or heads the field `key` quoted, so that it no longer counts.
pub fn quoting(text: &str, key: &str) -> String {
    let label =
        |line: &markdown::Line| line.field().map_or_else(|| markdown::words(&line.text), |(label, _)| label);
    let sets_it = |line| markdown::lines(line).0.first().is_some_and(|line| is_key(&label(line), key));
    text.lines().map(|line| format!("{}{line}\n", if sets_it(line) { "> " } else { "" })).collect()
}

/// Why a report declares its goal blocked, if it does.
pub fn report_blocker(text: &str) -> Option<String> {
    let (mut lines, unclosed) = markdown::lines(text);
    if let Some(opened) = unclosed {
        lines.extend(markdown::lines(&joined(text.lines().skip(opened), "\n")).0);
    }
    lines.iter().enumerate().find_map(|(at, line)| {
        let is_headed =
            at > 0 && lines[at - 1].heading.is_some() && markdown::words(&lines[at - 1].text) == "status";
        let field = line.field().filter(|(key, _)| is_key(key, "status"));
        let value = field.as_ref().map(|(_, value)| *value).or(is_headed.then_some(&line.text))?;
        let value = value.trim_start_matches(|c: char| !c.is_alphanumeric());
        let (word, rest) =
            value.split_at(value.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(value.len()));
        // Below a heading, `Blocked users get a 403` is a sentence, and `Blocked: no` a denial.
        let next = markdown::words(rest);
        let goes_on = rest.trim_start().starts_with(char::is_alphabetic)
            && !matches!(next.split(' ').next(), Some("on" | "by" | "because" | "until"));
        let is_sentence = field.is_none() && goes_on && word != "BLOCKED";
        (word.eq_ignore_ascii_case("blocked") && !is_sentence && !matches!(&*next, "no" | "none"))
            .then_some(())?;
        let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "*`-–—:.,".contains(c));
        let below = lines[at + 1..].iter().find(|line| line.heading.is_none()).map(|line| line.text.as_str());
        let why = Some(rest).filter(|rest| !rest.is_empty()).or(below);
        Some(crate::formats::secret::redact(why.unwrap_or("the report gives no reason")))
    })
}

/// The round and goal that a filled-in form was handed out for, if those are not the latest of `goal`.
pub fn title_of_another_verdict<'a>(text: &'a str, goal: &Goal) -> Option<&'a str> {
    let title = text.lines().find(|line| !line.trim().is_empty())?.trim().strip_prefix("# Verdict on ")?;
    let (round, id) = title.strip_prefix("round ")?.split_once(" of ")?;
    let named = (round.parse::<usize>().ok()?, id.parse::<crate::model::ids::GoalId>().ok()?);
    (named != (goal.rounds.len(), goal.id.clone())).then_some(title)
}

/// The blank verdict for the goal's next round. What it tells the reviewer is quoted, so that
/// none of it reads as the reviewer's own word. `ignored_paths` are that round's.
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
    let findings = goal.open_findings().map(|finding| finding.to_string());
    let amendments = goal.amendments.iter().map(|amendment| amendment.to_string());
    let ignored = (!ignored_paths.is_empty()).then(|| some_of(ignored_paths));
    let lists: [(&str, Vec<String>); 4] = [
        ("Open findings, which a passing verdict closes", findings.collect()),
        ("The scope was amended", amendments.collect()),
        ("Git ignores these, so they are not in the patch and will not land", ignored.into_iter().collect()),
        ("Secrets were allowed in", goal.allowed_secrets.keys().map(|path| path.to_string()).collect()),
    ];
    for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        let _ = writeln!(form, ">\n> {title}:");
        form.extend(items.iter().map(|item| format!("> - {}\n", one_line(item))));
    }
    form + "\nReviewer:\nSPEC: PASS | FAIL\nQUALITY: PASS | FAIL\nConfidence:\n\n## Findings\n"
}
