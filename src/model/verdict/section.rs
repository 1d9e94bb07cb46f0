//! Reads the headings that announce findings, and the sentences that say there are none.

use super::{Severity, remark::severity_of};
use crate::model::markdown::words;

/// What the items of a section are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Section {
    /// What comes before any section: findings if they are marked with a severity.
    Top,
    /// Findings, of this severity unless they are marked.
    Findings(Severity),
    /// Notes, but for an item that is marked as blocking beyond doubt.
    Other,
    /// Earlier findings, which are notes unless they are said to stand.
    Earlier,
}

const FINDINGS: &str = "findings finding issues issue problems concerns defects bugs";

/// Words that leave the meaning of a heading or a denial as it is.
const FILLERS: &str = "and or to in of by for the this new open review spec quality code found key main \
    detailed other additional remaining outstanding unresolved security round must should fix nice have \
    optional if any none before merge merging patch diff change ordered severity";

/// Phrases of headings, and the words that they come to.
const SYNONYMS: &[(&str, &str)] = &[
    ("non blocking", "minor"),
    ("low severity", "minor"),
    ("medium severity", "important"),
    ("high severity", "important"),
    ("required changes", "findings"),
    ("requested changes", "findings"),
];

/// Whether `word` is one of those that `list` has between its spaces.
pub fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

impl Section {
    /// What a heading announces, if its words say.
    pub fn titled(title: &str) -> Option<Self> {
        const SETTLED: &str = "resolved fixed closed addressed previous prior earlier status";
        const ASIDES: &str = "notes note summary strengths verification evidence conclusion assessment";
        let title = SYNONYMS.iter().fold(words(title), |title, (phrase, word)| title.replace(phrase, word));
        let telling = |word: &&str| !among(FILLERS, word) && word.parse::<u32>().is_err();
        let (nouns, rest): (Vec<_>, Vec<_>) =
            title.split(' ').filter(telling).partition(|word| among(FINDINGS, word));
        let all_among = |known: &str| !rest.is_empty() && rest.iter().all(|word| among(known, word));
        if all_among(SETTLED) && rest != ["status"] {
            return Some(Self::Earlier);
        } else if all_among(ASIDES) && nouns.is_empty() {
            return Some(Self::Other);
        }
        let severities: Vec<_> = rest.into_iter().map(severity_of).collect::<Option<_>>()?;
        match severities[..] {
            [] if nouns.is_empty() && !title.starts_with("must fix") && !title.starts_with("should fix") => {
                None
            }
            [first, ref rest @ ..] if rest.iter().all(|other| *other == first) => Some(Self::Findings(first)),
            _ => Some(Self::Findings(Severity::Important)),
        }
    }
}

/// Whether the text says that there is no finding, and takes nothing of that back.
pub fn says_none(text: &str) -> bool {
    const EXCEPTIONS: &str = "but except however although though besides apart aside than";
    const PADDING: &str = "identified noted remain report further at time were actionable significant \
        correctness material substantive notable obvious real serious functional";
    const OPENINGS: [&str; 6] = ["i found ", "i see ", "i have ", "we found ", "found ", "there are "];
    let clause_ends =
        [". ", ", ", "; ", " (", "—", " – ", " - "].into_iter().filter_map(|end| text.find(end));
    let (clause, rest) = text.split_at(clause_ends.min().unwrap_or(text.len()));
    let clause = words(clause);
    let clause = OPENINGS.iter().find_map(|opening| clause.strip_prefix(opening)).unwrap_or(&clause);
    let names_findings = |word: &str| among(FINDINGS, word) || severity_of(word).is_some();
    let is_padding = |word: &str| names_findings(word) || among(FILLERS, word) || among(PADDING, word);
    let denies = match clause.split_once(' ').unwrap_or((clause, "")) {
        ("" | "0", "") => words(rest).is_empty(),
        ("n", "a") | ("none" | "nothing" | "lgtm", "") => true,
        ("none" | "nothing", tail) => tail.split(' ').all(is_padding),
        // Not `No fix for the security issue`.
        ("no", tail) => {
            let telling =
                tail.split(' ').find(|word| names_findings(word) || among("for of to in by the", word));
            tail.split(' ').all(is_padding) && telling.is_some_and(names_findings)
        }
        _ => false,
    };
    denies && !words(rest).split(' ').any(|word| among(EXCEPTIONS, word))
}
