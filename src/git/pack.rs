//! Packs and their indexes, in version 2 of the formats that `gitformat-pack` describes.
//!
//! Libgit2's pack builder searches for deltas, and then reads the whole pack back to index it. For the
//! few objects of one change, that takes longer than the rest of the command.

use std::io::{self, Write};

use flate2::{Compression, write::ZlibEncoder};
use git2::ObjectType;
use rayon::prelude::*;

use super::{batch::Unwritten, checksum};
use crate::model::ids::ObjectId;

const INDEX_HEADER: &[u8; 8] = b"\xfftOc\0\0\0\x02";
/// After its header, an index says for each possible first byte how many ids start with that byte or a lower one.
const FAN_OUT_SIZE: usize = 256 * 4;

/// A pack without deltas, and its index.
pub(super) struct Pack {
    /// The checksum, which is part of the names of both files.
    pub name: String,
    pub data: Vec<u8>,
    pub index: Vec<u8>,
}

impl Pack {
    /// `objects` must not be empty.
    pub fn of(objects: &Unwritten) -> io::Result<Self> {
        let entries = deflate_all(objects)?;
        let mut data = [*b"PACK", be32(2)?, be32(entries.len())?].concat();
        let mut offsets = Vec::new();
        for entry in &entries {
            offsets.extend(be32(data.len())?);
            data.extend_from_slice(entry);
        }
        let ids: Vec<_> = objects.keys().map(ObjectId::as_bytes).collect();
        let id_length = ids[0].len();
        let trailer = checksum(id_length, &data);
        data.extend_from_slice(&trailer);

        let mut index = INDEX_HEADER.to_vec();
        for first_byte in 0..=u8::MAX {
            index.extend(be32(ids.partition_point(|id| id[0] <= first_byte))?);
        }
        index.extend(ids.concat());
        index.extend(entries.iter().flat_map(|entry| crc32fast::hash(entry).to_be_bytes()));
        index.extend(offsets);
        index.extend(&trailer);
        index.extend(checksum(id_length, &index));
        Ok(Self { name: hex::encode(trailer), data, index })
    }
}

/// The objects that a pack's index lists, or `None` if `index` is in another format.
pub(super) fn objects_in_index(index: &[u8], id_length: usize) -> Option<Vec<ObjectId>> {
    let (fan_out, rest) = index.strip_prefix(INDEX_HEADER)?.split_at_checked(FAN_OUT_SIZE)?;
    let count = u32::from_be_bytes(*fan_out.last_chunk()?) as usize;
    rest.get(..count * id_length)?.chunks(id_length).map(ObjectId::from_bytes).collect()
}

/// A number as four bytes. The top bit would mark a 64-bit offset, which we never write.
fn be32(number: usize) -> io::Result<[u8; 4]> {
    let number = i32::try_from(number).map_err(|_| io::ErrorKind::FileTooLarge)?;
    Ok(number.to_be_bytes())
}

/// The entry of each object, in the order of their ids.
fn deflate_all(objects: &Unwritten) -> io::Result<Vec<Vec<u8>>> {
    // Making a deflater costs more than deflating a typical object, so each one is reused.
    const OBJECTS_PER_DEFLATER: usize = 16;
    let new_deflater = || ZlibEncoder::new(Vec::new(), Compression::fast());
    let objects: Vec<_> = objects.values().collect();
    objects
        .par_iter()
        .with_min_len(OBJECTS_PER_DEFLATER)
        .map_init(new_deflater, |deflater, (kind, content)| {
            *deflater.get_mut() = entry_header(*kind, content.len());
            deflater.write_all(content)?;
            deflater.reset(Vec::new())
        })
        .collect()
}

/// The first byte has the type and four bits of the size. Each further byte has seven more bits, and
/// the top bit of a byte says that another follows.
fn entry_header(kind: ObjectType, size: usize) -> Vec<u8> {
    let mut header = Vec::new();
    let mut byte = (kind.raw() as u8) << 4 | (size & 0xf) as u8;
    let mut rest = size >> 4;
    while rest > 0 {
        header.push(byte | 0x80);
        byte = (rest & 0x7f) as u8;
        rest >>= 7;
    }
    header.push(byte);
    header
}
