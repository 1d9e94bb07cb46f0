//! Removes secrets from hunks. The guard refuses new secrets, but a patch can still show secrets
//! that it removes, that are near a change, or that were allowed.

use similar::{Algorithm, DiffTag};

use crate::{
    formats::secret,
    render::diff::hunks::{Hunk, LineKind},
};

/// Redacts a hunk without changing its number of lines. Returns whether any line held a secret.
pub fn redact(hunk: &mut Hunk) -> bool {
    trim_header(&mut hunk.header);
    // A private key spans several lines, so each side of the hunk is searched as one text. The two
    // sides share their context lines, so no line is changed until both have been searched.
    let mut edits = Vec::new();
    for other_side in [LineKind::Added, LineKind::Removed] {
        let side = hunk.lines.iter().enumerate().filter(|(_, line)| line.kind != other_side);
        let (hunk_indices, lines): (Vec<_>, Vec<_>) =
            side.map(|(index, line)| (index, line.text.as_str())).unzip();
        for (index, text) in redactions(&lines) {
            edits.push((hunk_indices[index], text));
        }
    }
    let found_secret = !edits.is_empty();
    for (index, text) in edits {
        hunk.lines[index].text = text;
    }
    found_secret
}

/// Returns the index and the replacement text of each line that holds a secret, or part of one.
fn redactions(lines: &[&str]) -> Vec<(usize, String)> {
    let (opening, closing) = missing_key_markers(lines);
    let text = [opening, &lines.join("\n"), closing].concat();
    let redacted = secret::redact(&text);
    if redacted == text {
        return Vec::new();
    }
    let redacted = redacted.strip_prefix(opening).unwrap_or(&redacted);
    let redacted = redacted.strip_suffix(closing).unwrap_or(redacted);
    let redacted_lines: Vec<_> = redacted.split('\n').collect();

    // A redacted key takes fewer lines than the key did, so a diff finds the lines that were replaced.
    let mut edits = Vec::new();
    for change in similar::capture_diff_slices(Algorithm::Myers, lines, &redacted_lines) {
        if change.tag() != DiffTag::Equal {
            let replacements =
                redacted_lines[change.new_range()].iter().copied().chain(std::iter::repeat("[redacted]"));
            edits.extend(change.old_range().zip(replacements.map(str::to_owned)));
        }
    }
    edits
}

/// The scanner recognises a private key by its BEGIN and END lines, but a hunk can start or end in
/// the middle of a key. Returns the text to put before and after `lines` to complete such a key.
fn missing_key_markers(lines: &[&str]) -> (&'static str, &'static str) {
    let is_marker = |line: &&&str| line.contains("PRIVATE KEY") && line.contains("-----");
    let first_marker = lines.iter().find(is_marker);
    let last_marker = lines.iter().rfind(is_marker);
    let starts_inside_key = first_marker.is_some_and(|marker| !marker.contains("-----BEGIN"))
        && lines.first().is_some_and(|line| looks_like_key_data(line));
    let ends_inside_key = last_marker.is_some_and(|marker| !marker.contains("-----END"))
        && lines.last().is_some_and(|line| looks_like_key_data(line));
    let opening = if starts_inside_key { concat!("-----BEGIN ", "PRIVATE KEY-----\n") } else { "" };
    let closing = if ends_inside_key { "-----END" } else { "" };
    (opening, closing)
}

fn looks_like_key_data(line: &str) -> bool {
    line.trim().chars().all(|c| is_base64(c) || c == '=')
        || line.split(|c| !is_base64(c)).any(|word| word.len() >= 40)
}

fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+/".contains(c)
}

/// A hunk header quotes the start of a line from far above. If that cuts a secret short, the scanner
/// does not recognise it. So this ends the quotation at anything that looks like part of a secret.
fn trim_header(header: &mut String) {
    let looks_random = |word: &str| word.len() >= 16 && word.contains(|c: char| c.is_ascii_digit());
    let suspect = header.split(|c| !is_base64(c)).find(|word| !word.starts_with('+') && looks_random(word));
    if let Some(start) = suspect.and_then(|word| header.find(word)) {
        header.replace_range(start.., "…");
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
