//! Writes a whole binary file into a patch, the way git does: deflated, then encoded in base 85.
//!
//! When there is no delta to look for, this is several times quicker than libgit2.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use flate2::{Compression, write::ZlibEncoder};

/// The line that comes before a binary file's data in a patch.
pub const BINARY_PATCH_HEADER: &[u8] = b"GIT binary patch\n";

const BASE85_DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

const MAX_BYTES_PER_LINE: usize = 52;

/// Each line starts with a letter that says how many bytes it encodes: `A` is 1 and `z` is 52.
const LENGTH_LETTERS: &[u8; MAX_BYTES_PER_LINE] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// For content of at least this size, a sample from the middle decides whether to compress it.
const MIN_SAMPLED_SIZE: usize = 4 << 20;
const SAMPLE_SIZE: usize = 1 << 16;

/// A level of compression that favours speed.
const QUICK_COMPRESSION: Compression = Compression::new(2);

/// Whether git would treat `content` as binary: it has a NUL among its first 8,000 bytes.
pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

/// Whether `content` is large and already compressed, as archives and media files are. Deflating
/// such content takes a long time and gains nothing.
pub fn is_incompressible(content: &[u8]) -> bool {
    if content.len() < MIN_SAMPLED_SIZE {
        return false;
    }
    let middle = content.len() / 2;
    barely_shrinks(&content[middle..middle + SAMPLE_SIZE])
}

/// Like [`is_incompressible`], for a regular file. Only the sample is read.
pub fn is_incompressible_file(path: &Path) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return false };
    if !metadata.is_file() || metadata.len() < MIN_SAMPLED_SIZE as u64 {
        return false;
    }
    let mut sample = vec![0; SAMPLE_SIZE];
    let read = File::open(path).and_then(|file| file.read_exact_at(&mut sample, metadata.len() / 2));
    read.is_ok() && barely_shrinks(&sample)
}

/// Whether deflating `sample` saves less than a tenth of its size.
fn barely_shrinks(sample: &[u8]) -> bool {
    deflate(sample, QUICK_COMPRESSION).is_ok_and(|deflated| deflated.len() > sample.len() / 10 * 9)
}

fn deflate(content: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), level);
    encoder.write_all(content)?;
    encoder.finish()
}

/// Appends a `literal` hunk, which replaces the whole file with `content`.
pub fn push_literal(patch: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    let level = if is_incompressible(content) { Compression::none() } else { QUICK_COMPRESSION };
    let deflated = deflate(content, level)?;
    patch.reserve(deflated.len() / 3 * 4);
    writeln!(patch, "literal {}", content.len())?;
    for bytes in deflated.chunks(MAX_BYTES_PER_LINE) {
        push_base85_line(patch, bytes);
    }
    writeln!(patch)
}

/// Appends one line. Every four bytes become five digits, and the last group is padded with zeros.
fn push_base85_line(patch: &mut Vec<u8>, bytes: &[u8]) {
    let mut padded = [0; MAX_BYTES_PER_LINE];
    padded[..bytes.len()].copy_from_slice(bytes);
    let (groups, _) = padded.as_chunks::<4>();

    patch.push(LENGTH_LETTERS[bytes.len() - 1]);
    for group in &groups[..bytes.len().div_ceil(4)] {
        let number = u32::from_be_bytes(*group);
        let digit = |place| BASE85_DIGITS[(number / 85u32.pow(place) % 85) as usize];
        patch.extend_from_slice(&[digit(4), digit(3), digit(2), digit(1), digit(0)]);
    }
    patch.push(b'\n');
}
