//! Pairs each removed line with the added line that replaces it, and finds the words that differ.

use std::{collections::HashSet, ops::Range};

use similar::{Algorithm, DiffTag};

use super::hunks::{FileDiff, Line, removed_in, same_block};

/// The longest line that is compared. Comparing takes up to the square of its length.
const LONGEST_LINE: usize = 3000;
/// The most pairs of lines that are tried in one block.
const MOST_PAIRS: usize = 100 * 100;
/// The most text that is compared in one file.
const FILE_ALLOWANCE: usize = 256 << 10;
/// The share of their words, in percent, that makes two lines versions of each other.
const ALIKE: usize = 35;

/// Fills in each line's partner and changed words, and says whether no change was too large for that.
pub fn mark(file: &mut FileDiff) -> bool {
    let (mut allowance, mut whole) = (FILE_ALLOWANCE, true);
    for block in file.hunks.iter_mut().flat_map(|hunk| hunk.lines.chunk_by_mut(same_block)) {
        let size: usize = block.iter().map(|line| line.text.len() + 1).sum();
        let (old, new) = block.split_at_mut(removed_in(block));
        if old.is_empty() || new.is_empty() {
            continue;
        }
        let Some(pairs) = (size <= allowance).then(|| pairs(old, new)).flatten() else {
            whole = false;
            continue;
        };
        allowance -= size;
        for (before, after) in pairs {
            whole &= compare(&mut old[before], &mut new[after]);
        }
    }
    whole
}

/// The pairs, in order, that are most alike in sum, unless there are too many to try.
fn pairs(old: &[Line], new: &[Line]) -> Option<Vec<(usize, usize)>> {
    let too_many = old.len() * new.len() > MOST_PAIRS;
    if old.len() == new.len() && (too_many || old.len() == 1) {
        // A large block that keeps its length is most often one edit made on every line.
        return Some((0..old.len()).map(|at| (at, at)).collect());
    } else if too_many {
        return None;
    }
    let [old, new] = [old, new].map(|lines| lines.iter().map(vocabulary).collect::<Vec<_>>());
    // `best[i][j]` is the most that pairs of `old[i..]` and `new[j..]` can score.
    let mut best = vec![vec![0; new.len() + 1]; old.len() + 1];
    for (i, before) in old.iter().enumerate().rev() {
        for (j, after) in new.iter().enumerate().rev() {
            let likeness = 200 * before.intersection(after).count() / (before.len() + after.len()).max(1);
            let paired = if likeness >= ALIKE { likeness + best[i + 1][j + 1] } else { 0 };
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut pairs, mut i, mut j) = (Vec::new(), 0, 0);
    while best[i][j] > 0 {
        if best[i][j] == best[i + 1][j] {
            i += 1;
        } else if best[i][j] == best[i][j + 1] {
            j += 1;
        } else {
            pairs.push((i, j));
            (i, j) = (i + 1, j + 1);
        }
    }
    Some(pairs)
}

/// A line's names and numbers, or its punctuation if it has none: most lines share some of that.
fn vocabulary(line: &Line) -> HashSet<&str> {
    let names: HashSet<_> = line.text.split(|c| !in_name(c)).filter(|name| !name.is_empty()).collect();
    if names.is_empty() { HashSet::from([line.text.trim()]) } else { names }
}

fn in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Marks both lines, unless one is too long.
fn compare(old: &mut Line, new: &mut Line) -> bool {
    (old.paired, new.paired) = (true, true);
    if old.text.len().max(new.text.len()) > LONGEST_LINE {
        return false;
    }
    let ((old_words, old_starts), (new_words, new_starts)) = (words_of(&old.text), words_of(&new.text));
    let steps = similar::capture_diff_slices(Algorithm::Myers, &old_words, &new_words);
    for step in steps.iter().filter(|step| step.tag() != DiffTag::Equal) {
        note(old, old_starts[step.old_range().start]..old_starts[step.old_range().end]);
        note(new, new_starts[step.new_range().start]..new_starts[step.new_range().end]);
    }
    if is_rewritten(old) && is_rewritten(new) {
        (old.changed, new.changed) = Default::default();
    }
    true
}

/// The words, and where each starts and the last ends. A name, a number or a run of spaces is a
/// word, and so is each other character.
fn words_of(text: &str) -> (Vec<&str>, Vec<usize>) {
    let (mut words, mut starts, mut start) = (Vec::new(), vec![0], 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = start + first.len_utf8();
        let goes_on = |c: char| (in_name(first) && in_name(c)) || (first == ' ' && c == ' ');
        let end = text[rest..].find(|c| !goes_on(c)).map_or(text.len(), |at| rest + at);
        words.push(&text[start..end]);
        starts.push(end);
        start = end;
    }
    (words, starts)
}

/// Changes with only a space or one mark between them read better as one.
fn note(Line { text, changed, .. }: &mut Line, words: Range<usize>) {
    let is_slight = |between: &str| between.trim().len() <= 1 && !between.contains(in_name);
    match changed.last_mut() {
        _ if words.is_empty() => {}
        Some(last) if is_slight(&text[last.end..words.start]) => last.end = words.end,
        _ => changed.push(words),
    }
}

/// Where little of a line is kept, what it shares with the other side is chance.
fn is_rewritten(line: &Line) -> bool {
    let ink = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
    let changed: usize = line.changed.iter().map(|words| ink(&line.text[words.clone()])).sum();
    changed * 4 > ink(&line.text) * 3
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
    fn a_line_is_compared_with_the_one_most_like_it() {
        let (words, _) = changed("-let größe = old(1);\n-drop(x);\n+// A remark\n+let größe = new(1);\n");
        assert_eq!(words, [vec!["old"], vec![], vec![], vec!["new"]]);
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
