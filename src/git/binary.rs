//! A binary file that is added or deleted, as a patch holds it: deflated, in git's base 85.
//!
//! There is no delta to look for, and libgit2 takes several times as long to write the same.

use std::io::{self, Write};

use flate2::{Compression, write::ZlibEncoder};

/// The line that opens a binary file's data.
pub const OPENING: &[u8] = b"GIT binary patch\n";

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with the number of its bytes, from 1, as one of these.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Whether git would take it for binary.
pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

/// Adds the hunk that gives `content`, whatever the file held.
pub fn push_literal(patch: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::new(2));
    deflater.write_all(content)?;
    let deflated = deflater.finish()?;
    patch.reserve(deflated.len() / 3 * 4);
    writeln!(patch, "literal {}", content.len())?;
    for line in deflated.chunks(LENGTHS.len()) {
        patch.push(LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let word = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            patch.extend([4, 3, 2, 1, 0].map(|place| DIGITS[(word / 85u32.pow(place) % 85) as usize]));
        }
        patch.push(b'\n');
    }
    writeln!(patch)
}
