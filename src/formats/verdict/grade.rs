//! Parses `SPEC: PASS` and `QUALITY: FAIL`, however they are formatted.

use crate::{formats::pattern::pattern, model::verdict::Grade};

const TICKS: [char; 4] = ['✅', '✓', '✔', '☑'];
const CROSSES: [char; 4] = ['❌', '✗', '✘', '✖'];

/// One of the two things that a verdict grades.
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

    fn other(self) -> Self {
        match self {
            Self::Spec => Self::Quality,
            Self::Quality => Self::Spec,
        }
    }
}

/// What was written where a grade could be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GradeText<'t> {
    /// A clear grade, and the rest of the line after it.
    Given { grade: Grade, rest: &'t str },
    /// Nothing, so the grade may be on the next line.
    Empty,
    /// The form's `PASS | FAIL`, with neither word removed.
    NotFilledIn,
    /// A grade that is struck out, questioned or contradicted.
    Doubtful,
    /// Other words, as in "Quality passes no lint".
    Prose,
}

/// Parses a line that starts with the name of an axis. The line may go on to grade the other axis too.
/// For any other line, the result is empty.
pub fn parse_line(line: &str) -> Vec<(Axis, GradeText<'_>)> {
    let opening = pattern!(
        r"(?i)^(?<marks>[^[:alnum:]]*)((code|task|final|overall|verdict|updated?|revised|correction)[^[:alnum:]]+)*",
        r"(?<axis>spec|quality)\b( (compliance|verdict|review)\b)*",
    );
    let Some(found) = opening.captures(line) else { return Vec::new() };
    let axis = if found["axis"].eq_ignore_ascii_case("quality") { Axis::Quality } else { Axis::Spec };
    let (value, other_value) = split_at_axis(&line[found[0].len()..], axis.other());

    let first = match parse_value(value) {
        GradeText::Given { grade, .. } if casts_doubt(&found["marks"], grade) => GradeText::Doubtful,
        text => text,
    };
    let mut grades = vec![(axis, first)];
    if let Some(other_value) = other_value {
        grades.push((axis.other(), parse_value(other_value)));
    }
    grades
}

/// If the next grade in `text` is for `axis`, returns the text before that axis's name and the text after
/// it. Otherwise returns all of `text`.
fn split_at_axis(text: &str, axis: Axis) -> (&str, Option<&str>) {
    let graded_axis = pattern!(r"(?i)\b(?<axis>spec|quality)(?<value>[^[:alnum:]]+(pass|fail)(ed)?\b.*)");
    match graded_axis.captures(text) {
        Some(found) if found["axis"].eq_ignore_ascii_case(axis.name()) => {
            let before = &text[..text.len() - found[0].len()];
            (before, found.name("value").map(|value| value.as_str()))
        }
        _ => (text, None),
    }
}

/// Parses the text that follows the name of an axis.
pub fn parse_value(value: &str) -> GradeText<'_> {
    let both_choices =
        pattern!(r"(?i)^[^[:alnum:]]*((pass[^[:alnum:]]*([|/]|or)[^[:alnum:]]*fail)|✅[ |/]*❌)");
    if both_choices.is_match(value) {
        return GradeText::NotFilledIn;
    }
    let grade_word = pattern!(
        r"(?i)^(?<before>[^[:alnum:]]*)(?<word>(?<pass>pass(e[sd])?)|fail(s|ed)?)\b(?<after>[^[:alnum:]]*)",
    );
    let Some(found) = grade_word.captures(value) else { return parse_tick_or_cross(value) };
    let grade = if found.name("pass").is_some() { Grade::Pass } else { Grade::Fail };
    let marks_before = &found["before"];
    let word = &found["word"];
    let marks_after = &found["after"];
    let later_words = &value[found[0].len()..];

    // For example, "pass-through".
    let starts_longer_name = ["-", "/", "_", "."].contains(&marks_after) && !later_words.is_empty();
    // In "Quality passes no lint", nothing sets the word apart from the sentence around it.
    let is_set_apart = later_words.is_empty()
        || !marks_after.trim().is_empty()
        || marks_before.contains([':', '：', '|', '=', '—', '–', '-'])
        || word == word.to_uppercase();
    if starts_longer_name || !is_set_apart {
        return GradeText::Prose;
    }
    let opposite = if grade == Grade::Pass { "FAIL" } else { "PASS" };
    if casts_doubt(marks_before, grade)
        || casts_doubt(marks_after, grade)
        || later_words.starts_with(opposite)
    {
        return GradeText::Doubtful;
    }
    GradeText::Given { grade, rest: &value[marks_before.len() + word.len()..] }
}

/// A tick or a cross counts as a grade only if there are no words beside it.
fn parse_tick_or_cross(value: &str) -> GradeText<'_> {
    if value.contains(char::is_alphanumeric) {
        return GradeText::Prose;
    }
    let grade = if value.contains(TICKS) {
        Grade::Pass
    } else if value.contains(CROSSES) {
        Grade::Fail
    } else {
        return GradeText::Empty;
    };
    if casts_doubt(value, grade) { GradeText::Doubtful } else { GradeText::Given { grade, rest: "" } }
}

/// Whether the marks beside a grade question it, strike it out, leave it unticked or contradict it.
fn casts_doubt(marks: &str, grade: Grade) -> bool {
    let contradicting_marks = if grade == Grade::Pass { CROSSES } else { TICKS };
    marks.contains(['?', '~', '☐']) || marks.contains("[ ]") || marks.contains(contradicting_marks)
}
