//! Parses the patches that we produce into hunks of numbered lines.

use std::ops::Range;

use bstr::ByteSlice;

/// What git writes below a last line that has no line ending.
pub const NO_NEWLINE: &str = "\\ No newline at end of file";

/// What a patch does with a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Context,
    Removed,
    Added,
}

#[derive(Debug)]
pub struct DiffLine {
    pub kind: LineKind,
    /// The line number before the change. An added line has none.
    pub old: Option<u32>,
    /// The line number after the change. A removed line has none.
    pub new: Option<u32>,
    pub text: String,
    /// Whether the file ends here with no line ending.
    pub unterminated: bool,
    /// Whether the other side has a version of this line. Within a block, the first paired removed
    /// line goes with the first paired added line, and so on.
    pub paired: bool,
    /// The byte ranges of `text` that differ from the paired line, in order.
    pub changed: Vec<Range<usize>>,
}

#[derive(Debug)]
pub struct Hunk {
    pub header: String,
    pub lines: Vec<DiffLine>,
}

/// One file's part of a patch.
#[derive(Debug, Default)]
pub struct FileDiff {
    /// The lines above the first hunk.
    pub header: Vec<String>,
    pub hunks: Vec<Hunk>,
    pub binary: bool,
}

/// Splits `patch` into one part for each file. A file's content cannot be mistaken for a header,
/// because every line of content starts with `+`, `-` or a space.
pub fn split_by_file(mut patch: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = patch.find("\ndiff --git ").map_or(patch.len(), |at| at + 1);
        patch.split_off(..end).filter(|file| !file.is_empty())
    })
}

impl FileDiff {
    pub fn parse(text: &[u8]) -> Self {
        let mut file = Self::default();
        let mut old_numbers = 0..;
        let mut new_numbers = 0..;
        for line in text.split_str("\n").filter(|line| !line.is_empty()) {
            if line.starts_with(b"@@ ") {
                let header = decode_with_escapes(line);
                old_numbers = first_line_number(&header, '-')..;
                new_numbers = first_line_number(&header, '+')..;
                file.hunks.push(Hunk { header, lines: Vec::new() });
            } else if let Some(hunk) = file.hunks.last_mut() {
                let kind = match line[0] {
                    b'-' => LineKind::Removed,
                    b'+' => LineKind::Added,
                    b'\\' => {
                        if let Some(last) = hunk.lines.last_mut() {
                            last.unterminated = true;
                        }
                        continue;
                    }
                    _ => LineKind::Context,
                };
                hunk.lines.push(DiffLine {
                    kind,
                    old: if kind == LineKind::Added { None } else { old_numbers.next() },
                    new: if kind == LineKind::Removed { None } else { new_numbers.next() },
                    text: decode_with_escapes(&line[1..]),
                    unterminated: false,
                    paired: false,
                    changed: Vec::new(),
                });
            } else if line == b"GIT binary patch" {
                file.binary = true;
                break;
            } else {
                file.header.push(decode_with_escapes(line));
            }
        }
        file
    }

    pub fn lines(&self) -> impl Iterator<Item = &DiffLine> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines)
    }
}

/// Whether two adjacent lines are in the same block. A block is either all context or all changes.
pub fn same_block(a: &DiffLine, b: &DiffLine) -> bool {
    (a.kind == LineKind::Context) == (b.kind == LineKind::Context)
}

/// Counts the removed lines of a block. They always come before its added lines.
pub fn count_removed(block: &[DiffLine]) -> usize {
    block.iter().take_while(|line| line.kind == LineKind::Removed).count()
}

/// Reads the number after `sign` in `@@ -12,5 +14,6 @@`.
fn first_line_number(header: &str, sign: char) -> u32 {
    let range = header.split(' ').find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or(1)
}

/// Writes each byte that is not UTF-8 as `\xNN`. With U+FFFD in their place, a change from one such
/// byte to another could not be seen.
fn decode_with_escapes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in <[u8]>::utf8_chunks(bytes) {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}
