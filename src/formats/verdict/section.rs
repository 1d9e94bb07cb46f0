//! Recognises the headings and titles that divide a verdict into sections.

use super::{
    finding::{FINDING_WORDS, SEVERITY_WORDS, severity_of},
    objection,
};
use crate::{
    formats::{
        markdown::{MarkdownLine, words},
        pattern::pattern,
    },
    model::verdict::Severity,
};

/// What a section of a verdict contains.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Section {
    /// Findings. A title such as "Suggestions" also tells their severity.
    Findings(Option<Severity>),
    /// Reports on the findings of an earlier round.
    EarlierFindings,
    /// Anything else.
    Notes,
}

/// The section that the line starts, if it is a heading or a title that we know, such as `**Suggestions**`
/// or `Notes:`.
pub fn section_opened_by(line: &MarkdownLine) -> Option<Section> {
    let text = line.text.trim_end_matches('*');
    // For example, "These are now fixed:".
    if !line.is_item && text.ends_with(':') && objection::says_fixed(text) {
        return Some(Section::EarlierFindings);
    }
    let looks_like_title =
        line.heading.is_some() || is_bold_title(line) || text.ends_with(':') || !text.contains(' ');
    if !looks_like_title {
        return None;
    }
    let section = section_named(&line.text)?;

    // `**Issue:**`, in the singular, labels a part of one finding.
    let singular_label = pattern!(r"(?i)^[*_]*(issue|finding|problem|concern|bug)[*_:]*$");
    if line.heading.is_none() && singular_label.is_match(&line.text) {
        return None;
    }
    // A list item starts a section only if it is a severity, such as "- Minor:".
    if line.is_item && !matches!(section, Section::Findings(Some(_))) {
        return None;
    }
    Some(section)
}

/// Whether the whole line is bold, and does not end in a colon.
pub fn is_bold_title(line: &MarkdownLine) -> bool {
    !line.is_item && pattern!(r"^\*\*[^*]*[^*:]\*\*$").is_match(&line.text)
}

/// The kind of section that has this title, or `None` if the title's words do not tell.
pub fn section_named(title: &str) -> Option<Section> {
    if pattern!(r"(?i)\((all )?(fixed|resolved|addressed)\)[*_]*$").is_match(title) {
        return Some(Section::EarlierFindings);
    }
    let title = words(&pattern!(r"\(.*?\)").replace_all(title, ""));
    let earlier = pattern!(r"^(\S+ ){0,2}(previous|prior|earlier|resolved|fixed|addressed)( \S+){0,3}$");
    let notes = pattern!(
        r"^(\S+ ){0,2}(notes?|summary|strengths|positives?|praise|observations|verification|evidence|checks|conclusion",
        r"|assessment|verdict|recommendations?)$",
    );
    // A title of findings has only these words, and at least one keyword among them.
    let only_findings_words = pattern!(
        "^(( ?(",
        SEVERITY_WORDS,
        "|",
        FINDING_WORDS,
        "|(required|requested) (changes|fixes)|changes (required|requested)|[0-9]+|and|or|to|before|merg(e|ing)",
        "|fix|new|open|key|main|other|review|code|quality|spec|found|remaining|unresolved|severity|priority))+)$",
    );
    let keyword =
        pattern!(r"\b((?<severity>", SEVERITY_WORDS, ")|", FINDING_WORDS, r"|required|requested)\b");

    if only_findings_words.is_match(&title) && keyword.is_match(&title) {
        let severity_words = keyword.captures_iter(&title).filter_map(|found| found.name("severity"));
        let mut severities: Vec<_> = severity_words.map(|word| severity_of(word.as_str())).collect();
        severities.dedup();
        // "Critical / Important" does not tell the severity of any one finding.
        match severities[..] {
            [only] => Some(Section::Findings(Some(only))),
            _ => Some(Section::Findings(None)),
        }
    } else if earlier.is_match(&title) {
        // "Must be fixed" lists new findings, although it has the word "fixed".
        if title.contains("be ") { Some(Section::Findings(None)) } else { Some(Section::EarlierFindings) }
    } else if notes.is_match(&title) {
        Some(Section::Notes)
    } else {
        None
    }
}
