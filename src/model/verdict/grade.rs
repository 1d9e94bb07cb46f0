//! Reads PASS and FAIL. A sentence that happens to hold one of the words gives no grade.

use super::{Grade, Word};

const TICKS: [char; 4] = ['✅', '✓', '✔', '☑'];
const CROSSES: [char; 4] = ['❌', '✗', '✘', '✖'];
const PASSING: [&str; 3] = ["pass", "passed", "passes"];
const FAILING: [&str; 5] = ["fail", "failed", "fails", "failing", "failure"];
const CONDITIONS: [&str; 6] = ["if", "unless", "once", "provided", "pending", "assuming"];
const MIXED: &str = "has a mark and a word that disagree";
const DOUBTFUL: &str = "is in doubt";

/// What a grade is given for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Axis {
    Spec,
    Quality,
}

impl Axis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spec => "SPEC",
            Self::Quality => "QUALITY",
        }
    }

    /// The axis that `text` starts with, as in `Final spec verdict: PASS`, and the rest of it.
    fn leading(text: &str) -> Option<(Self, &str)> {
        const BEFORE: [&str; 8] =
            ["code", "verdict", "final", "overall", "update", "updated", "revised", "correction"];
        let mut word = Word::first(text);
        while word.is_any(&BEFORE) {
            word = word.next();
        }
        let axis = [Self::Spec, Self::Quality].into_iter().find(|axis| word.is_any(&[axis.name()]))?;
        while word.next().is_any(&["compliance", "verdict", "review"]) {
            word = word.next();
        }
        Some((axis, word.after))
    }
}

/// What stands where a grade could.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    Given(Grade),
    /// Nothing, so that the grade may be on the next line.
    Empty,
    /// A choice that was not made, such as the form's `PASS | FAIL`.
    Blank,
    /// Other words.
    Prose,
    /// A grade that cannot be relied on, and why.
    Unclear(&'static str),
}

/// What a line that starts with an axis says of it, and of the other if it goes on to that.
pub fn readings(line: &str) -> Vec<(Axis, Reading)> {
    let Some((axis, value)) = Axis::leading(line) else { return Vec::new() };
    let other = if axis == Axis::Spec { Axis::Quality } else { Axis::Spec };
    let capitals = value.to_ascii_uppercase();
    let second = capitals.match_indices(other.name()).find_map(|(at, _)| {
        let starts_word = !value[..at].ends_with(char::is_alphanumeric);
        let (_, rest) = starts_word.then(|| Axis::leading(&value[at..]))??;
        Some((at, read(rest))).filter(|(_, reading)| !matches!(reading, Reading::Prose | Reading::Empty))
    });
    let first = match read(&value[..second.map_or(value.len(), |(at, _)| at)]) {
        Reading::Given(Grade::Pass) if line.starts_with('~') => Reading::Blank,
        Reading::Given(Grade::Pass) if line.starts_with(CROSSES) => Reading::Unclear(MIXED),
        reading => reading,
    };
    let second = second.filter(|_| !line.starts_with('~')).map(|(_, reading)| (other, reading));
    [(axis, first)].into_iter().chain(second).collect()
}

/// The grade that `value` starts with.
pub fn read(value: &str) -> Reading {
    let word = Word::first(value);
    let next = word.next();
    let marks = [word.before, next.before].concat();
    let mark = match (marks.contains(TICKS), marks.contains(CROSSES)) {
        (true, false) => Some(Grade::Pass),
        (false, true) => Some(Grade::Fail),
        _ => None,
    };
    let doubted = marks.contains(['?', '~', '☐']) || marks.contains("[ ]");
    let Some(grade) = named(&word) else {
        let denies = (word.is_any(&["not", "no"]) && next.is_any(&PASSING)) || word.is_any(&["rejected"]);
        return match mark {
            Some(grade) if word.text.is_empty() && !doubted => Reading::Given(grade),
            _ if word.text.is_empty() => Reading::Empty,
            _ if denies || word.before.contains(CROSSES) => Reading::Unclear("is neither PASS nor FAIL"),
            _ => Reading::Prose,
        };
    };
    let is_opposite = |other: &Word| named(other).is_some_and(|other| other != grade);
    let is_choice = (is_opposite(&next) && next.before.contains(['|', '/']))
        || (next.is_any(&["or"]) && is_opposite(&next.next()));
    if is_choice {
        Reading::Blank
    } else if !stands_out(&word, grade) {
        Reading::Prose
    } else if grade == Grade::Pass && next.is_any(&CONDITIONS) {
        Reading::Unclear("depends on a condition")
    } else if grade == Grade::Pass && also_fails(Word::first(value)) {
        Reading::Unclear("says both PASS and FAIL")
    } else if doubted || (is_opposite(&next) && (next.is_capitals() || next.is_last())) {
        Reading::Unclear(DOUBTFUL)
    } else if mark.is_some_and(|mark| mark != grade) {
        Reading::Unclear(MIXED)
    } else {
        Reading::Given(grade)
    }
}

/// Whether a clause with FAIL follows, as in `PASS for the API, FAIL for the CLI`, that is not of the past.
fn also_fails(mut before: Word) -> bool {
    const PAST: [&str; 5] = ["was", "previous", "previously", "earlier", "formerly"];
    while !before.is_last() {
        let word = before.next();
        let starts_clause =
            word.before.contains([',', ';', ':', '/']) || before.is_any(&["now", "but", "and", "then"]);
        if word.text == "FAIL" && starts_clause && !before.is_any(&PAST) {
            return true;
        }
        before = word;
    }
    false
}

fn named(word: &Word) -> Option<Grade> {
    let passing = word.is_any(&PASSING).then_some(Grade::Pass);
    passing.or(word.is_any(&FAILING).then_some(Grade::Fail))
}

/// Whether the word is meant as a grade, unlike that of `Spec passes the id on unchecked`.
fn stands_out(word: &Word, grade: Grade) -> bool {
    let labelled = word.before.contains([':', '：', '|', '=', '—', '–', '-']);
    let plain = word.is_any(&["pass", "fail"]);
    let set_off = word.after.trim_start_matches(['*', '_', '`', ']']).trim_start();
    let set_off =
        set_off.starts_with(|c| ".,;:!(—–-|".contains(c) || TICKS.contains(&c) || CROSSES.contains(&c));
    match grade {
        Grade::Pass if word.is_joined() => false,
        _ if word.is_capitals() || word.is_last() || (plain && set_off) => true,
        // `Quality: failure paths are tested` is about failures, and is none.
        _ if word.is_any(&["failure", "failing"]) => labelled && set_off,
        Grade::Pass => labelled && (plain || set_off),
        Grade::Fail => labelled,
    }
}
