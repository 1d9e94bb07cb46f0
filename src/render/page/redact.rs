//! Takes secrets out of hunks. The guard refuses new ones, but a patch also shows those that it
//! removes, those that stand near a change, and those that were allowed.

use similar::{Algorithm, DiffTag};

use crate::{
    formats::secret,
    render::diff::hunks::{Hunk, Kind},
};

/// Redacts a hunk, keeps its number of lines, and says whether any line held a secret.
pub fn redact(hunk: &mut Hunk) -> bool {
    trim_header(&mut hunk.header);
    let mut edits = Vec::new();
    // A key spans lines, so each side is searched whole, and both before either is changed.
    for absent in [Kind::Added, Kind::Removed] {
        let side = hunk.lines.iter().enumerate().filter(|(_, line)| line.kind != absent);
        let (places, lines): (Vec<_>, Vec<_>) = side.map(|(at, line)| (at, line.text.as_str())).unzip();
        edits.extend(redactions(&lines).into_iter().map(|(at, text)| (places[at], text)));
    }
    let found = !edits.is_empty();
    edits.into_iter().for_each(|(at, text)| hunk.lines[at].text = text);
    found
}

/// Each line that holds a secret or a part of one, with what stands in its place.
fn redactions(lines: &[&str]) -> Vec<(usize, String)> {
    // A hunk can start or end inside a key, which is known only by both of its armour lines.
    let mut armour = lines.iter().filter(|line| line.contains("PRIVATE KEY") && line.contains("-----"));
    let (first, last) = (armour.clone().next(), armour.next_back());
    let lacks = |line: Option<&&str>, word: &str| line.is_some_and(|line| !line.contains(word));
    let starts_inside = lacks(first, "-----BEGIN") && lines.first().is_some_and(is_key_data);
    let ends_inside = lacks(last, "-----END") && lines.last().is_some_and(is_key_data);
    let opening = if starts_inside { concat!("-----BEGIN ", "PRIVATE KEY-----\n") } else { "" };
    let closing = if ends_inside { "-----END" } else { "" };
    let text = [opening, &lines.join("\n"), closing].concat();
    let clean = secret::redact(&text);
    if clean == text {
        return Vec::new();
    }
    let clean = clean.strip_prefix(opening).unwrap_or(&clean);
    let clean: Vec<_> = clean.strip_suffix(closing).unwrap_or(clean).split('\n').collect();
    let mut edits = Vec::new();
    for step in similar::capture_diff_slices(Algorithm::Myers, lines, &clean) {
        let redacted = clean[step.new_range()].iter().copied().chain(std::iter::repeat("[redacted]"));
        if step.tag() != DiffTag::Equal {
            edits.extend(step.old_range().zip(redacted.map(str::to_owned)));
        }
    }
    edits
}

fn is_key_data(line: &&str) -> bool {
    line.trim().chars().all(|c| in_key(c) || c == '=')
        || line.split(|c| !in_key(c)).any(|word| word.len() >= 40)
}

fn in_key(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+/".contains(c)
}

/// A header quotes the start of a line far above, and a secret cut short there is not recognised.
/// So the quotation stops at anything that looks like a piece of one.
fn trim_header(header: &mut String) {
    let looks_random = |word: &&str| word.len() >= 16 && word.contains(|c: char| c.is_ascii_digit());
    let random = header.split(|c| !in_key(c)).find(|word| !word.starts_with('+') && looks_random(word));
    if let Some(at) = random.and_then(|word| header.find(word)) {
        header.replace_range(at.., "…");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7";

    fn redacted(lines: &[&str]) -> Vec<usize> {
        redactions(lines).into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn a_key_that_the_hunk_cuts_is_redacted() {
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} PRIVATE KEY-----"));
        assert_eq!(redacted(&[DATA, DATA, &end, "code"]), [0, 1, 2]);
        assert_eq!(redacted(&["code", &begin, DATA, DATA, DATA, DATA, DATA]), [1, 2, 3, 4, 5, 6]);
        assert_eq!(redacted(&["fn parse() {", &format!("let end = \"{end}\";"), "}"]), [0; 0]);
        let mut header = format!("@@ -40,3 +40,4 @@ key = {DATA}");
        trim_header(&mut header);
        assert_eq!(header, "@@ -40,3 +40,4 @@ key = …");
    }
}
