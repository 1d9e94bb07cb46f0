//! Reads the lines of a worker's report that the tool acts on: a block, a request for scope, and a confidence.

use super::{
    forms::{label_names, quote_field},
    markdown::{self, MarkdownLine, ParsedMarkdown, words},
    path_list,
    pattern::pattern,
    secret,
    verdict::parse_confidence,
};
use crate::model::{ids::Confidence, text::joined};

/// One `Needs scope:` line, or one item of the list below it.
#[derive(Debug, PartialEq)]
pub struct ScopeRequest {
    /// The number of the line that has the label.
    line: usize,
    /// The paths as the worker wrote them. They may not be valid scope entries, and there may be none.
    pub paths: Vec<String>,
    /// All that follows the label, with secrets redacted.
    pub text: String,
}

/// The lines that count. A fence that the worker forgot to close hides none.
fn lines_of(text: &str) -> Vec<MarkdownLine> {
    let ParsedMarkdown { mut lines, unclosed_at } = markdown::parse(text);
    if let Some(opened_at) = unclosed_at {
        let hidden = joined(text.lines().skip(opened_at), "\n");
        let renumber = |line: MarkdownLine| MarkdownLine { number: line.number + opened_at, ..line };
        lines.extend(markdown::parse(&hidden).lines.into_iter().map(renumber));
    }
    lines
}

/// If the report says `Status: blocked`, returns the worker's reason with secrets redacted.
pub fn blocker(text: &str) -> Option<String> {
    let lines = lines_of(text);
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

/// Reads each line of the form `Needs scope: PATH, because REASON`, and each list below a bare `Needs scope`.
pub fn scope_requests(text: &str) -> Vec<ScopeRequest> {
    // A glob may start or end with `*`, so only the stars that touch the label are taken for emphasis.
    let label =
        pattern!(r"(?i)^`?[*_]*needs?\s+(more\s+)?scope[*_`]*\s*($|[:：]([*_`]+(\s|$))?\s*(?<value>.*))");
    let lines = lines_of(text);
    let mut requests = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let Some(found) = label.captures(&line.text) else { continue };
        let values = match found.name("value").filter(|value| !value.is_empty()) {
            Some(value) => vec![value.as_str()],
            None => lines[index + 1..]
                .iter()
                .take_while(|below| {
                    below.heading.is_none()
                        && !label.is_match(&below.text)
                        && path_list::has_path(&below.text)
                })
                .map(|below| below.text.as_str())
                .collect(),
        };
        for text in values.into_iter().filter(|value| !asks_for_nothing(value)).map(secret::redact) {
            requests.push(ScopeRequest { line: line.number, paths: path_list::read(&text), text });
        }
    }
    requests
}

/// Whether `value` says "none", or only repeats the handoff's example.
fn asks_for_nothing(value: &str) -> bool {
    let first = value.split(|c: char| c.is_whitespace() || c == ',').next().unwrap_or_default();
    first.trim_matches('`') == "PATH"
        || matches!(&*words(first), "no" | "none" | "n a" | "nothing" | "not")
        || value.chars().all(|c| "-–— ".contains(c))
}

/// The report with its block and its requests for scope turned into quotations, which do not count.
/// Returns `None` if it has neither.
pub fn with_requests_quoted(text: &str) -> Option<String> {
    let is_blocked = blocker(text).is_some();
    let requests = scope_requests(text);
    if !is_blocked && requests.is_empty() {
        return None;
    }
    let quote = |(number, line): (usize, &str)| {
        let mark = if requests.iter().any(|request| request.line == number) { "> " } else { "" };
        format!("{mark}{line}\n")
    };
    let text: String = (1..).zip(text.lines()).map(quote).collect();
    Some(if is_blocked { quote_field(&text, "status") } else { text })
}

/// The confidence that the report states last. The error is the text of one that is no number from 0 to 10.
pub fn confidence(text: &str) -> Result<Option<Confidence>, String> {
    let lines = lines_of(text);
    let stated = lines.iter().enumerate().rev().find_map(|(index, line)| match line.field() {
        Some((label, value)) if label_names(&label, "confidence") && !value.is_empty() => Some(value),
        _ if line.heading.is_some() && words(&line.text) == "confidence" => {
            lines.get(index + 1).filter(|below| below.heading.is_none()).map(|below| below.text.as_str())
        }
        _ => None,
    });
    stated
        .map(|value| parse_confidence(value.trim_matches(['`', '*'])).ok_or_else(|| secret::redact(value)))
        .transpose()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::sample_form_in_skill;

    #[test]
    fn the_sample_report_in_the_workers_skill_declares_a_block() {
        assert!(blocker(&sample_form_in_skill("worker")).is_some());
    }

    #[test]
    fn a_report_that_only_mentions_a_block_declares_none() {
        for report in [
            "## Status\nBlocked users get a 403.",
            "## Status\n- Blocked: no",
            "Status: blocked_users is done",
        ] {
            assert_eq!(blocker(report), None, "{report:?}");
        }
    }

    fn requested(report: &str) -> Vec<String> {
        scope_requests(report).into_iter().flat_map(|request| request.paths).collect()
    }

    #[test]
    fn a_request_for_scope_is_read_in_the_forms_that_models_write() {
        for report in [
            "Needs scope: lib/o.txt, because it has the table",
            "- **Needs scope:** `lib/o.txt` because it has the table.",
            "needs scope: \"lib/o.txt\" — it has the table",
            "Needs\u{a0}scope:\u{a0}lib/o.txt,\u{a0}because\u{a0}so",
            "Need scope: lib/o.txt (it has the table)",
            "## Open questions\n\n1. Needs scope: lib/o.txt.",
            "Needs scope: lib/o.txt: it has the table",
            "`Needs scope: lib/o.txt, because it has the table`",
            "```\nnever closed\nNeeds scope: lib/o.txt, since it has the table",
            "Needs scope:\n- lib/o.txt, because it has the table\n\nConfidence: 8.5",
            "**Needs scope:**\n\n1. `lib/o.txt`",
            "## Needs scope\n\nlib/o.txt, because it has the table\n## Changed\n- src/a.txt",
            "Needs scope: write access to lib/o.txt, because it has the table",
            "Needs scope: I have to change lib/o.txt as it has the table",
            "Needs scope: the lib/o.txt file, the table is in there and not in b.txt",
            "Needs scope: lib/o.txt:120-130 for src/a.txt",
            "Needs scope: [the table](lib/o.txt#L12), because",
        ] {
            assert_eq!(requested(report), ["lib/o.txt"], "{report:?}");
            assert_eq!(scope_requests(&with_requests_quoted(report).unwrap()), [], "{report:?}");
        }
        assert_eq!(
            requested("Needs scope: a.txt, `my b.txt` and c/, because of x, y"),
            ["a.txt", "my b.txt", "c/"]
        );
        assert_eq!(
            requested("Needs scope: src/*.{ts,tsx}, because\nNeeds scope: docs/**"),
            ["src/*.{ts,tsx}", "docs/**"]
        );
        assert_eq!(requested("Needs scope: **/a.md, because"), ["**/a.md"]);
        assert_eq!(
            requested("Needs scope: Makefile and the docs directory to add x.y"),
            ["Makefile", "docs"]
        );

        let vague = scope_requests("Needs scope: whatever builds our site");
        assert!(vague.len() == 1 && vague[0].paths.is_empty());
    }

    #[test]
    fn a_report_that_needs_no_scope_asks_for_none() {
        for report in [
            "Needs scope: none",
            "Needs scope: No, everything was in scope.",
            "Needs scope: N/A",
            "> Needs scope: a.txt, because it was granted",
            "Needs scope: PATH, because REASON",
            "It needs scope for that.",
            "## Needs scope\nNone. I only changed src/a.txt.",
            "Needs scope:\nConfidence: 8.5\n- src/a.txt is done",
        ] {
            assert_eq!(scope_requests(report), [], "{report:?}");
        }
    }

    #[test]
    fn the_last_confidence_counts_and_one_that_is_no_number_is_an_error() {
        let stated = confidence("Confidence: 4\n\n## Round 2\n\n**Confidence:** 9/10");
        assert_eq!(stated, Ok("9".parse().ok()));
        assert_eq!(confidence("## Confidence\n\n7, as one test is slow"), Ok("7".parse().ok()));
        assert_eq!(confidence("Done."), Ok(None));
        assert_eq!(confidence("Confidence: low"), Err("low".to_owned()));
    }
}
