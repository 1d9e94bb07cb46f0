//! Parses the first line of a finding: its severity, its location and its text.

use crate::{
    formats::{markdown::words, pattern::pattern},
    model::verdict::{Remark, Severity},
};

/// A pattern for the words that reviewers use as severities. The form's own are BLOCKER, IMPORTANT and MINOR.
pub const SEVERITY_WORDS: &str = "(?:non.?blocking|blockers?|blocking|critical|must.fix|important|major|should.fix|high\
    |medium|warn(?:ings?)?|info|minor|suggestions?|nitpicks?|nits?|low|optional|nice.to.have|p[0-3])";
/// A pattern for the words that reviewers use for findings.
pub const FINDING_WORDS: &str = "(?:findings?|issues?|problems?|concerns?|defects?|bugs?)";
/// A pattern for `path:line` or `path:first-last`, perhaps in backticks or as a link.
const LOCATION: &str =
    r"[`*(\[]*(?<path>[^\s:`*|]*[[:alpha:]][^\s:`*|]*):L?(?<first>[0-9]{1,9})([-–]L?(?<last>[0-9]{1,9}))?\S*";

/// The severity that one of the [`SEVERITY_WORDS`] means.
pub fn severity_of(word: &str) -> Severity {
    match &*words(word) {
        "blocker" | "blockers" | "blocking" | "critical" | "must fix" | "p0" => Severity::Blocker,
        "important" | "major" | "should fix" | "high" | "medium" | "p1" | "p2" | "warn" | "warning"
        | "warnings" => Severity::Important,
        _ => Severity::Minor,
    }
}

/// A finding whose text starts with a severity, which is its label.
pub struct LabelledFinding {
    pub remark: Remark,
    /// Whether the label is one of the form's three words, in any letter case.
    pub uses_form_word: bool,
    /// Whether the label is in upper case.
    pub is_upper_case: bool,
}

/// Parses text that starts with a severity, such as `BLOCKER a.rs:4 It panics`, `a.rs:4 BLOCKER: It panics`
/// or `2. **Critical:** It panics`.
///
/// Returns `None` if the word is only part of a sentence, as in "Critical paths are tested".
pub fn parse_labelled(text: &str) -> Option<LabelledFinding> {
    // The location may come before the label. The severity given here is replaced below.
    let whole = parse_unlabelled(text, Severity::Important);
    let label = pattern!(
        r"(?i)^[^[:alnum:]]*((([a-z]{1,3}-?|finding |issue )?[0-9]+|severity)[^[:alnum:]]+)?(?<word>",
        SEVERITY_WORDS,
        r")\b(?<after>( #?[0-9]+\b)?[*_`\])]*(\s*[:：|—–]|\s+-\s|\.\s)?[*_]*)",
    );
    let found = label.captures(&whole.text)?;
    let word = &found["word"];
    let rest = &whole.text[found[0].len()..];
    let severity = severity_of(word);
    let after_label = parse_unlabelled(rest.trim_start(), severity);

    // For example, `minor.rs` or `high-level`.
    let starts_longer_name = found["after"].is_empty() && rest.starts_with(['-', '.', '/']);
    let is_upper_case = word == word.to_uppercase();
    let has_punctuation_after =
        found["after"].contains(|c: char| !c.is_ascii_digit() && c != ' ') || rest.starts_with(" (");
    let never_starts_sentence = matches!(&*word.to_lowercase(), "blocker" | "nit");
    let is_label =
        is_upper_case || has_punctuation_after || never_starts_sentence || after_label.path.is_some();
    if starts_longer_name || !is_label {
        return None;
    }

    let uses_form_word = word.eq_ignore_ascii_case(&severity.to_string());
    let remark = if whole.path.is_some() {
        Remark { severity, text: rest.trim_start().to_owned(), ..whole.clone() }
    } else {
        after_label
    };
    Some(LabelledFinding { remark, uses_form_word, is_upper_case })
}

/// Makes a finding of the given severity from `text`, which may start with a location.
pub fn parse_unlabelled(text: &str, severity: Severity) -> Remark {
    let Some(found) = pattern!("^", LOCATION, r"[ \t]*([-–—:|]\s+)?").captures(text) else {
        return Remark { severity, path: None, line: None, end_line: None, text: text.to_owned() };
    };
    let number = |name| found.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
    let line = number("first");
    Remark {
        severity,
        path: Some(found["path"].trim_start_matches("./").to_owned()),
        line,
        end_line: number("last").filter(|last| Some(*last) > line),
        text: text[found[0].len()..].to_owned(),
    }
}

/// Parses a line such as `**Severity:** High`, which sets the severity of the finding that it is part of.
pub fn parse_severity_field(text: &str) -> Option<Severity> {
    let field = pattern!(
        r"(?i)^[^[:alnum:]]*(severity|priority)[^[:alnum:]]+(?<word>",
        SEVERITY_WORDS,
        r")\b.{0,30}$"
    );
    Some(severity_of(&field.captures(text)?["word"]))
}

/// Whether the text starts with an id such as `F2`, which refers to a finding of an earlier round.
pub fn starts_with_finding_id(text: &str) -> bool {
    pattern!(r"^[^[:alnum:]]*F[0-9]+\b").is_match(text)
}
