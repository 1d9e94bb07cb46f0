//! Reads our own patches back into numbered lines.

use std::ops::Range;

use bstr::ByteSlice;

/// What git writes below a last line that has no line ending.
pub const NO_NEWLINE: &str = "\\ No newline at end of file";

/// What a patch does with a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Context,
    Removed,
    Added,
}

#[derive(Debug)]
pub struct Line {
    pub kind: Kind,
    /// Its number before the change, unless it is added.
    pub old: Option<u32>,
    /// Its number after the change, unless it is removed.
    pub new: Option<u32>,
    pub text: String,
    /// Whether the file ends here with no line ending.
    pub unterminated: bool,
    /// Whether it has a version on the other side. In a block, such lines pair off in order.
    pub paired: bool,
    /// The words in `text` that differ from the other side, in order.
    pub changed: Vec<Range<usize>>,
}

#[derive(Debug)]
pub struct Hunk {
    pub header: String,
    pub lines: Vec<Line>,
}

/// One file's part of a patch.
#[derive(Debug, Default)]
pub struct FileDiff {
    /// The lines above the first hunk.
    pub header: Vec<String>,
    pub hunks: Vec<Hunk>,
    pub binary: bool,
}

/// Each file's part of `patch`. No content can pose as a header, as each of its lines has a sign.
pub fn files(mut patch: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = patch.find("\ndiff --git ").map_or(patch.len(), |at| at + 1);
        patch.split_off(..end).filter(|file| !file.is_empty())
    })
}

impl FileDiff {
    pub fn parse(text: &[u8]) -> Self {
        let mut file = Self::default();
        let (mut old, mut new) = (0.., 0..);
        for line in text.split_str("\n").filter(|line| !line.is_empty()) {
            if line.starts_with(b"@@ ") {
                let header = spelled(line);
                (old, new) = (first_number(&header, '-').., first_number(&header, '+')..);
                file.hunks.push(Hunk { header, lines: Vec::new() });
            } else if let Some(hunk) = file.hunks.last_mut() {
                let kind = match line[0] {
                    b'-' => Kind::Removed,
                    b'+' => Kind::Added,
                    b'\\' => {
                        hunk.lines.iter_mut().rev().take(1).for_each(|last| last.unterminated = true);
                        continue;
                    }
                    _ => Kind::Context,
                };
                hunk.lines.push(Line {
                    kind,
                    old: if kind == Kind::Added { None } else { old.next() },
                    new: if kind == Kind::Removed { None } else { new.next() },
                    text: spelled(&line[1..]),
                    unterminated: false,
                    paired: false,
                    changed: Vec::new(),
                });
            } else if line == b"GIT binary patch" {
                file.binary = true;
                break;
            } else {
                file.header.push(spelled(line));
            }
        }
        file
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines)
    }
}

/// Whether two neighbours belong to one block: a run of context, or of changes.
pub fn same_block(a: &Line, b: &Line) -> bool {
    (a.kind == Kind::Context) == (b.kind == Kind::Context)
}

/// How many lines a block of changes removes. They come before those that it adds.
pub fn removed_in(block: &[Line]) -> usize {
    block.iter().take_while(|line| line.kind == Kind::Removed).count()
}

/// The number after `sign` in `@@ -12,5 +14,6 @@`.
fn first_number(header: &str, sign: char) -> u32 {
    let range = header.split(' ').find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or(1)
}

/// Bytes that are not UTF-8 are spelled out, so that a change between two of them can be seen.
fn spelled(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in <[u8]>::utf8_chunks(bytes) {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}
