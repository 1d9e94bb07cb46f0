//! Reads `SPEC: PASS` and `QUALITY: FAIL`, however they are formatted.

use super::pattern;
use crate::model::verdict::Grade;

/// The two axes, in the order that the reader keeps their grades.
pub const AXES: [&str; 2] = ["SPEC", "QUALITY"];

/// What stands where a grade could.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading<'t> {
    /// A grade, and whatever follows it.
    Given(Grade, &'t str),
    /// Nothing, so the grade may be on the next line.
    Empty,
    /// The form's `PASS | FAIL`, with neither word taken out.
    Blank,
    /// A grade that is struck out, questioned or contradicted.
    Doubtful,
    /// Other words, as in "Quality passes no lint".
    Prose,
}

/// The axes that `line` grades, as indexes into [`AXES`]. Both may stand on one line.
pub fn readings(line: &str) -> Vec<(usize, Reading<'_>)> {
    let opening = pattern!(
        r"(?i)^(?<marks>[^[:alnum:]]*)((code|task|final|overall|verdict|updated?|revised|correction)[^[:alnum:]]+)*",
        r"(?<axis>spec|quality)\b( (compliance|verdict|review)\b)*",
    );
    let Some(found) = opening.captures(line) else { return Vec::new() };
    let axis = usize::from(found["axis"].eq_ignore_ascii_case("quality"));
    let value = &line[found[0].len()..];

    let graded = pattern!(r"(?i)\b(?<axis>spec|quality)(?<value>[^[:alnum:]]+(pass|fail)(ed)?\b.*)");
    let second = graded.captures(value).filter(|second| second["axis"].eq_ignore_ascii_case(AXES[1 - axis]));
    let first = match read(&value[..value.len() - second.as_ref().map_or(0, |second| second[0].len())]) {
        Reading::Given(grade, _) if casts_doubt(&found["marks"], grade) => Reading::Doubtful,
        reading => reading,
    };
    let second = second.and_then(|second| second.name("value")).map(|value| (1 - axis, read(value.as_str())));
    [(axis, first)].into_iter().chain(second).collect()
}

/// The grade that `value` starts with.
pub fn read(value: &str) -> Reading<'_> {
    if pattern!(r"(?i)^[^[:alnum:]]*((pass[^[:alnum:]]*([|/]|or)[^[:alnum:]]*fail)|✅[ |/]*❌)")
        .is_match(value)
    {
        return Reading::Blank;
    }
    let word = pattern!(
        r"(?i)^(?<before>[^[:alnum:]]*)(?<word>(?<pass>pass(e[sd])?)|fail(s|ed)?)\b(?<after>[^[:alnum:]]*)",
    );
    let Some(found) = word.captures(value) else { return read_tick(value) };
    let grade = if found.name("pass").is_some() { Grade::Pass } else { Grade::Fail };
    let (before, word, after) = (&found["before"], &found["word"], &found["after"]);
    let (remark, next_word) = (&value[before.len() + word.len()..], &value[found[0].len()..]);

    let is_set_off = next_word.is_empty() || !after.trim().is_empty();
    let is_labelled = before.contains([':', '：', '|', '=', '—', '–', '-']);
    let starts_longer_name = ["-", "/", "_", "."].contains(&after) && !next_word.is_empty();
    if starts_longer_name || !(is_set_off || is_labelled || word == word.to_uppercase()) {
        return Reading::Prose;
    }
    let opposite = if grade == Grade::Pass { "FAIL" } else { "PASS" };
    if casts_doubt(before, grade) || casts_doubt(after, grade) || next_word.starts_with(opposite) {
        return Reading::Doubtful;
    }
    Reading::Given(grade, remark)
}

const TICKS: [char; 4] = ['✅', '✓', '✔', '☑'];
const CROSSES: [char; 4] = ['❌', '✗', '✘', '✖'];

/// A tick or a cross is a grade only where it stands alone.
fn read_tick(value: &str) -> Reading<'_> {
    let grade = match (value.contains(TICKS), value.contains(CROSSES)) {
        _ if value.contains(char::is_alphanumeric) => return Reading::Prose,
        (false, false) => return Reading::Empty,
        (true, _) => Grade::Pass,
        (false, true) => Grade::Fail,
    };
    if casts_doubt(value, grade) { Reading::Doubtful } else { Reading::Given(grade, "") }
}

fn casts_doubt(marks: &str, grade: Grade) -> bool {
    marks.contains(['?', '~', '☐'])
        || marks.contains("[ ]")
        || marks.contains(if grade == Grade::Pass { CROSSES } else { TICKS })
}
