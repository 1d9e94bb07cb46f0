//! A whole binary file, as a patch holds it: deflated, in git's base 85.
//!
//! Where there is no delta to look for, libgit2 takes several times as long to write the same.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use flate2::{Compression, write::ZlibEncoder};

/// The line that opens a binary file's data.
pub const OPENING: &[u8] = b"GIT binary patch\n";

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with the number of its bytes, from 1, as one of these.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// From this size on, a sample from the middle decides whether content is worth deflating.
const LARGE: usize = 4 << 20;
const SAMPLE: usize = 1 << 16;

/// Whether git would take it for binary.
pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

/// Whether it is large and compressed already, as archives and media are. Deflating that takes long and gains nothing.
pub fn is_dense(content: &[u8]) -> bool {
    content.len() >= LARGE && stays_large(&content[content.len() / 2..][..SAMPLE])
}

/// [`is_dense`] for a regular file.
pub fn is_dense_file(path: &Path) -> bool {
    let large = path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() >= LARGE as u64);
    large.is_some_and(|found| {
        let mut sample = vec![0; SAMPLE];
        File::open(path).and_then(|file| file.read_exact_at(&mut sample, found.len() / 2)).is_ok()
            && stays_large(&sample)
    })
}

fn stays_large(sample: &[u8]) -> bool {
    deflate(sample, 2).is_ok_and(|deflated| deflated.len() > sample.len() / 10 * 9)
}

fn deflate(content: &[u8], level: u32) -> io::Result<Vec<u8>> {
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::new(level));
    deflater.write_all(content)?;
    deflater.finish()
}

/// Adds the hunk that gives `content`, whatever the file held.
pub fn push_literal(patch: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    let deflated = deflate(content, if is_dense(content) { 0 } else { 2 })?;
    patch.reserve(deflated.len() / 3 * 4);
    writeln!(patch, "literal {}", content.len())?;
    for line in deflated.chunks(LENGTHS.len()) {
        let mut padded = [0; LENGTHS.len()];
        padded[..line.len()].copy_from_slice(line);
        patch.push(LENGTHS[line.len() - 1]);
        for group in &padded.as_chunks().0[..line.len().div_ceil(4)] {
            let word = u32::from_be_bytes(*group);
            let digit = |place| DIGITS[(word / 85u32.pow(place) % 85) as usize];
            patch.extend_from_slice(&[digit(4), digit(3), digit(2), digit(1), digit(0)]);
        }
        patch.push(b'\n');
    }
    writeln!(patch)
}
