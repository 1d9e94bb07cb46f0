//! Reads the first line of a finding, and the headings that announce findings.

use super::pattern;
use crate::{
    formats::markdown::words,
    model::verdict::{Remark, Severity},
};

/// The words that reviewers use for a severity. The form's own are BLOCKER, IMPORTANT and MINOR.
pub const SEVERITY: &str = "(?:non.?blocking|blockers?|blocking|critical|must.fix|important|major|should.fix|high\
    |medium|warn(?:ings?)?|info|minor|suggestions?|nitpicks?|nits?|low|optional|nice.to.have|p[0-3])";
/// What reviewers call their findings.
pub const FINDINGS: &str = "(?:findings?|issues?|problems?|concerns?|defects?|bugs?)";
/// `path:line` or `path:first-last`, perhaps in backticks or as a link.
const PLACE: &str =
    r"[`*(\[]*(?<path>[^\s:`*|]*[[:alpha:]][^\s:`*|]*):L?(?<first>[0-9]{1,9})([-–]L?(?<last>[0-9]{1,9}))?\S*";

/// The severity that one of the [`SEVERITY`] words stands for.
pub fn severity_of(word: &str) -> Severity {
    match &*words(word) {
        "blocker" | "blockers" | "blocking" | "critical" | "must fix" | "p0" => Severity::Blocker,
        "important" | "major" | "should fix" | "high" | "medium" | "p1" | "p2" | "warn" | "warning"
        | "warnings" => Severity::Important,
        _ => Severity::Minor,
    }
}

/// Text that starts with a severity.
pub struct Labelled {
    pub remark: Remark,
    /// Whether the severity is one of the form's three words.
    pub is_forms_word: bool,
    /// Whether the severity is in capitals.
    pub is_capitals: bool,
}

/// Reads text such as `BLOCKER a.rs:4 It panics` or `2. **Critical:** It panics`. The first word of
/// "Critical paths are tested" belongs to its sentence, and is no label.
pub fn labelled(text: &str) -> Option<Labelled> {
    let leading = unlabelled(text, Severity::Important);
    let label = pattern!(
        r"(?i)^[^[:alnum:]]*((([a-z]{1,3}-?|finding |issue )?[0-9]+|severity)[^[:alnum:]]+)?(?<word>",
        SEVERITY,
        r")\b(?<after>( #?[0-9]+\b)?[*_`\])]*(\s*[:：|—–]|\s+-\s|\.\s)?[*_]*)",
    );
    let found = label.captures(&leading.text)?;
    let (word, rest) = (&found["word"], &leading.text[found[0].len()..]);
    let mut remark = unlabelled(rest.trim_start(), severity_of(word));

    let is_capitals = word == word.to_uppercase();
    let is_set_off =
        found["after"].contains(|c: char| !c.is_ascii_digit() && c != ' ') || rest.starts_with(" (");
    let is_label_only = ["blocker", "nit"].contains(&&*word.to_lowercase());
    let starts_longer_name = found["after"].is_empty() && rest.starts_with(['-', '.', '/']);
    if starts_longer_name || !(is_capitals || is_set_off || is_label_only || remark.path.is_some()) {
        return None;
    }
    let is_forms_word = word.eq_ignore_ascii_case(&remark.severity.to_string());
    if leading.path.is_some() {
        remark = Remark { severity: remark.severity, text: rest.trim_start().to_owned(), ..leading.clone() };
    }
    Some(Labelled { remark, is_forms_word, is_capitals })
}

/// A finding of the given severity, with the place that `text` starts with if it has one.
pub fn unlabelled(text: &str, severity: Severity) -> Remark {
    let Some(found) = pattern!("^", PLACE, r"[ \t]*([-–—:|]\s+)?").captures(text) else {
        return Remark { severity, path: None, line: None, end_line: None, text: text.to_owned() };
    };
    let number = |name| found.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
    Remark {
        severity,
        path: Some(found["path"].trim_start_matches("./").to_owned()),
        line: number("first"),
        end_line: number("last").filter(|last| Some(*last) > number("first")),
        text: text[found[0].len()..].to_owned(),
    }
}

/// The severity that a line such as `**Severity:** High` gives the finding that it belongs to.
pub fn stated_severity(text: &str) -> Option<Severity> {
    let field =
        pattern!(r"(?i)^[^[:alnum:]]*(severity|priority)[^[:alnum:]]+(?<word>", SEVERITY, r")\b.{0,30}$");
    Some(severity_of(&field.captures(text)?["word"]))
}

/// What the lines under a heading are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Section {
    /// Findings, with the severity that the heading gives them if it gives one.
    Findings(Option<Severity>),
    /// What became of an earlier round's findings.
    Earlier,
    /// Anything else.
    Notes,
}

/// The section that a heading opens, if its words say.
pub fn section_of(title: &str) -> Option<Section> {
    if pattern!(r"(?i)\((all )?(fixed|resolved|addressed)\)[*_]*$").is_match(title) {
        return Some(Section::Earlier);
    }
    let title = words(&pattern!(r"\(.*?\)").replace_all(title, ""));
    let earlier = pattern!(r"^(\S+ ){0,2}(previous|prior|earlier|resolved|fixed|addressed)( \S+){0,3}$");
    let notes = pattern!(
        r"^(\S+ ){0,2}(notes?|summary|strengths|positives?|praise|observations|verification|evidence|checks|conclusion",
        r"|assessment|verdict|recommendations?)$",
    );
    let findings = pattern!(
        "^(( ?(",
        SEVERITY,
        "|",
        FINDINGS,
        "|(required|requested) (changes|fixes)|changes (required|requested)|[0-9]+|and|or|to|before|merg(e|ing)",
        "|fix|new|open|key|main|other|review|code|quality|spec|found|remaining|unresolved|severity|priority))+)$",
    );
    let telling = pattern!(r"\b((?<word>", SEVERITY, ")|", FINDINGS, r"|required|requested)\b");

    if findings.is_match(&title) && telling.is_match(&title) {
        let named = telling.captures_iter(&title).filter_map(|found| found.name("word"));
        let severities: Vec<_> = named.map(|word| severity_of(word.as_str())).collect();
        let agreed = severities.first().filter(|first| severities.iter().all(|other| other == *first));
        Some(Section::Findings(agreed.copied()))
    } else if title.contains("be ") && earlier.is_match(&title) {
        // "Must be fixed" looks forward.
        Some(Section::Findings(None))
    } else if earlier.is_match(&title) {
        Some(Section::Earlier)
    } else {
        notes.is_match(&title).then_some(Section::Notes)
    }
}
