//! Pairs each removed line with the added line that replaces it, and finds the words that differ.

use std::{collections::HashSet, ops::Range};

use similar::{Algorithm, DiffTag};

use super::hunks::{DiffLine, FileDiff, count_removed, same_block};

/// Longer lines are not compared, because the time can grow with the square of the length.
const MAX_LINE_BYTES: usize = 3000;
/// The most pairs of lines that are tried in one block.
const MAX_CANDIDATE_PAIRS: usize = 100 * 100;
/// The most text that is compared in one file.
const MAX_BYTES_PER_FILE: usize = 256 << 10;
/// Two lines can be paired if they share at least this percentage of their words.
const MIN_SIMILARITY: usize = 35;

/// Sets `paired` and `changed` on the lines of `file`. Returns false if some change was too large to
/// compare.
pub fn mark_changed_words(file: &mut FileDiff) -> bool {
    let mut bytes_left = MAX_BYTES_PER_FILE;
    let mut marked_all = true;
    for block in file.hunks.iter_mut().flat_map(|hunk| hunk.lines.chunk_by_mut(same_block)) {
        let block_bytes: usize = block.iter().map(|line| line.text.len() + 1).sum();
        let (old, new) = block.split_at_mut(count_removed(block));
        if old.is_empty() || new.is_empty() {
            continue;
        }
        if block_bytes <= bytes_left
            && let Some(pairs) = pair_lines(old, new)
        {
            bytes_left -= block_bytes;
            for (old_index, new_index) in pairs {
                marked_all &= mark_pair(&mut old[old_index], &mut new[new_index]);
            }
        } else {
            marked_all = false;
        }
    }
    marked_all
}

/// Pairs old lines with new lines, keeping their order, so that the total similarity is greatest.
/// Returns their indices, or `None` if there are too many pairs to try.
fn pair_lines(old: &[DiffLine], new: &[DiffLine]) -> Option<Vec<(usize, usize)>> {
    let too_many = old.len() * new.len() > MAX_CANDIDATE_PAIRS;
    if old.len() == new.len() && (too_many || old.len() == 1) {
        // A large block that keeps its length is usually the same edit made on every line.
        return Some((0..old.len()).map(|index| (index, index)).collect());
    }
    if too_many {
        return None;
    }
    let best = best_scores(old, new);
    let mut pairs = Vec::new();
    let (mut i, mut j) = (0, 0);
    while best[i][j] > 0 {
        if best[i][j] == best[i + 1][j] {
            i += 1;
        } else if best[i][j] == best[i][j + 1] {
            j += 1;
        } else {
            pairs.push((i, j));
            i += 1;
            j += 1;
        }
    }
    Some(pairs)
}

/// Builds a table in which `[i][j]` is the best total similarity for pairing `old[i..]` with `new[j..]`.
fn best_scores(old: &[DiffLine], new: &[DiffLine]) -> Vec<Vec<usize>> {
    let old: Vec<_> = old.iter().map(vocabulary).collect();
    let new: Vec<_> = new.iter().map(vocabulary).collect();
    let mut best = vec![vec![0; new.len() + 1]; old.len() + 1];
    for (i, old_words) in old.iter().enumerate().rev() {
        for (j, new_words) in new.iter().enumerate().rev() {
            let shared = old_words.intersection(new_words).count();
            let similarity = 200 * shared / (old_words.len() + new_words.len()).max(1);
            let if_paired = if similarity >= MIN_SIMILARITY { similarity + best[i + 1][j + 1] } else { 0 };
            best[i][j] = if_paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    best
}

/// Returns a line's identifiers and numbers. Most lines share some punctuation, so punctuation
/// counts only on a line that has nothing else.
fn vocabulary(line: &DiffLine) -> HashSet<&str> {
    let names: HashSet<_> = line.text.split(|c| !is_name_char(c)).filter(|name| !name.is_empty()).collect();
    if names.is_empty() { HashSet::from([line.text.trim()]) } else { names }
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Marks the words that differ between two lines. Returns false if either is too long to compare.
fn mark_pair(old: &mut DiffLine, new: &mut DiffLine) -> bool {
    old.paired = true;
    new.paired = true;
    if old.text.len().max(new.text.len()) > MAX_LINE_BYTES {
        return false;
    }
    let (old_words, old_offsets) = split_words(&old.text);
    let (new_words, new_offsets) = split_words(&new.text);
    let edits = similar::capture_diff_slices(Algorithm::Myers, &old_words, &new_words);
    for edit in edits.iter().filter(|edit| edit.tag() != DiffTag::Equal) {
        add_changed_range(old, old_offsets[edit.old_range().start]..old_offsets[edit.old_range().end]);
        add_changed_range(new, new_offsets[edit.new_range().start]..new_offsets[edit.new_range().end]);
    }
    // If little of either line is kept, what they share is chance, and marking it would only distract.
    if is_mostly_changed(old) && is_mostly_changed(new) {
        old.changed.clear();
        new.changed.clear();
    }
    true
}

/// Splits a line into words. A word is an identifier, a number, a run of spaces, or any other single
/// character. Also returns the byte offset of each word, followed by the length of the line.
fn split_words(text: &str) -> (Vec<&str>, Vec<usize>) {
    let mut words = Vec::new();
    let mut offsets = vec![0];
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = start + first.len_utf8();
        let continues_word = |c: char| (is_name_char(first) && is_name_char(c)) || (first == ' ' && c == ' ');
        let end = text[rest..].find(|c| !continues_word(c)).map_or(text.len(), |length| rest + length);
        words.push(&text[start..end]);
        offsets.push(end);
        start = end;
    }
    (words, offsets)
}

/// Adds a range to `line.changed`. If only spaces or one punctuation mark separate it from the
/// previous range, the two are merged, which is easier to read.
fn add_changed_range(line: &mut DiffLine, range: Range<usize>) {
    if range.is_empty() {
        return;
    }
    let is_small_gap = |gap: &str| gap.trim().len() <= 1 && !gap.contains(is_name_char);
    match line.changed.last_mut() {
        Some(previous) if is_small_gap(&line.text[previous.end..range.start]) => previous.end = range.end,
        _ => line.changed.push(range),
    }
}

/// Whether more than three quarters of the line changed, not counting white space.
fn is_mostly_changed(line: &DiffLine) -> bool {
    let non_blank = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
    let changed: usize = line.changed.iter().map(|range| non_blank(&line.text[range.clone()])).sum();
    changed * 4 > non_blank(&line.text) * 3
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(body: &str) -> (Vec<Vec<String>>, bool) {
        let mut file = FileDiff::parse(format!("@@ -1 +1 @@\n{body}").as_bytes());
        let marked_all = mark_changed_words(&mut file);
        let words =
            |line: &DiffLine| line.changed.iter().map(|at| line.text[at.clone()].to_owned()).collect();
        (file.lines().map(words).collect(), marked_all)
    }

    #[test]
    fn a_line_is_compared_with_the_one_most_like_it() {
        let (words, _) = changed("-let größe = old(1);\n-drop(x);\n+// A remark\n+let größe = new(1);\n");
        assert_eq!(words, [vec!["old"], vec![], vec![], vec!["new"]]);
    }

    #[test]
    fn a_long_block_is_compared_line_by_line() {
        let (words, marked_all) =
            changed(&("-call(one, two)\n".repeat(900) + &"+call(one, six)\n".repeat(900)));
        assert!(marked_all);
        assert_eq!(words[899..901], [["two"], ["six"]]);
    }

    #[test]
    fn a_huge_line_is_skipped_and_says_so() {
        let (words, marked_all) = changed(&format!("-{}\n+{}\n", "a ".repeat(9000), "b ".repeat(9000)));
        assert!(!marked_all && words.concat().is_empty());
    }
}
