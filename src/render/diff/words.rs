//! Finds the words that differ between removed lines and the added lines that replace them.

use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::hunks::{FileDiff, Line, removed_in, same_block};

/// The most text that is compared at once. Comparing takes up to the square of it.
const LARGEST_BLOCK: usize = 6 << 10;
/// The most text that is compared in one file.
const FILE_ALLOWANCE: usize = 256 << 10;

/// Fills in each line's changed words, and says whether no change was too large for that.
pub fn mark(file: &mut FileDiff) -> bool {
    let (mut allowance, mut whole) = (FILE_ALLOWANCE, true);
    for block in file.hunks.iter_mut().flat_map(|hunk| hunk.lines.chunk_by_mut(same_block)) {
        let (old, new) = block.split_at_mut(removed_in(block));
        if old.is_empty() || new.is_empty() || compare(old, new, &mut allowance) {
            continue;
        }
        // A large block that keeps its length is most often one edit made on every line.
        let paired = old.len() == new.len();
        whole &= paired;
        for (old, new) in old.chunks_mut(1).zip(new.chunks_mut(1)).filter(|_| paired) {
            whole &= compare(old, new, &mut allowance);
        }
    }
    whole
}

/// Marks both sides, unless they are too large.
fn compare(old: &mut [Line], new: &mut [Line], allowance: &mut usize) -> bool {
    let size: usize = old.iter().chain(&*new).map(|line| line.text.len() + 1).sum();
    if size > LARGEST_BLOCK.min(*allowance) {
        return false;
    }
    *allowance -= size;
    let ((old_words, old_places), (new_words, new_places)) = (words_of(old), words_of(new));
    let steps = similar::capture_diff_slices(Algorithm::Myers, &old_words, &new_words);
    for step in steps.iter().filter(|step| step.tag() != DiffTag::Equal) {
        note(old, &old_places[step.old_range()]);
        note(new, &new_places[step.new_range()]);
    }
    old.iter_mut().chain(new).for_each(unmark_if_rewritten);
    true
}

/// A word's line, and its bytes in that line.
type Place = (usize, Range<usize>);

/// Names, numbers and runs of space are words, and so is each other character and each line's end.
fn words_of(lines: &[Line]) -> (Vec<&str>, Vec<Place>) {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let (mut words, mut places) = (Vec::new(), Vec::new());
    for (number, Line { text, .. }) in lines.iter().enumerate() {
        let mut start = 0;
        while let Some(first) = text[start..].chars().next() {
            let rest = start + first.len_utf8();
            let ends = |c: char| !(in_name(first) && in_name(c) || first == ' ' && c == ' ');
            let end = text[rest..].find(ends).map_or(text.len(), |at| rest + at);
            words.push(&text[start..end]);
            places.push((number, start..end));
            start = end;
        }
        words.push("\n");
        places.push((number, start..start));
    }
    (words, places)
}

/// Changed words with only space between them read better as one change.
fn note(lines: &mut [Line], places: &[Place]) {
    for (number, word) in places.iter().filter(|(_, word)| !word.is_empty()) {
        let Line { text, changed, .. } = &mut lines[*number];
        match changed.last_mut() {
            Some(last) if text[last.end..word.start].trim().is_empty() => last.end = word.end,
            _ => changed.push(word.clone()),
        }
    }
}

/// Where little of a line is kept, what it shares with the other side is chance.
fn unmark_if_rewritten(line: &mut Line) {
    let ink = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
    let changed: usize = line.changed.iter().map(|words| ink(&line.text[words.clone()])).sum();
    if changed * 4 > ink(&line.text) * 3 {
        line.changed.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(body: &str) -> (Vec<Vec<String>>, bool) {
        let mut file = FileDiff::parse(format!("@@ -1 +1 @@\n{body}").as_bytes());
        let whole = mark(&mut file);
        let words = |line: &Line| line.changed.iter().map(|at| line.text[at.clone()].to_owned()).collect();
        (file.lines().map(words).collect(), whole)
    }

    #[test]
    fn only_the_words_that_differ_are_marked() {
        let (words, _) = changed("-let größe = old(1);\n+// A new remark\n+let größe = new(1);\n");
        assert_eq!(words, [vec!["old"], vec![], vec!["new"]]);
    }

    #[test]
    fn a_long_block_is_compared_line_by_line() {
        let (words, whole) = changed(&("-call(one, two)\n".repeat(900) + &"+call(one, six)\n".repeat(900)));
        assert!(whole);
        assert_eq!(words[899..901], [["two"], ["six"]]);
    }

    #[test]
    fn a_huge_line_is_skipped_and_says_so() {
        let (words, whole) = changed(&format!("-{}\n+{}\n", "a ".repeat(9000), "b ".repeat(9000)));
        assert!(!whole && words.concat().is_empty());
    }
}
