//! Stores the objects of one change together, as the pack that `gitformat-pack` describes.
//!
//! A round is some forty objects. Loose, they are forty files and as many directories to sync,
//! which takes longer than the scan. Libgit2's pack builder searches for deltas and then reads the
//! whole pack back to index it, which takes as long again.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use flate2::{Compression, write::ZlibEncoder};
use git2::ObjectType;
use rayon::prelude::*;
use rustix::fs::{Timespec, Timestamps};
use tempfile::{NamedTempFile, TempPath};

use super::{Repo, checksum, objects::loose_path};
use crate::{
    Result,
    error::IoContext,
    model::ids::ObjectId,
    os::disk::{self, SyncBatch},
};

/// Objects that are not yet on the disk.
pub(super) type Gathered = BTreeMap<ObjectId, (ObjectType, Arc<Vec<u8>>)>;

/// Fewer objects than this stay loose: fifty packs set off `git gc --auto`, and so do 6,700 loose objects.
const WORTH_A_PACK: usize = 16;

const NOW: Timestamps = {
    let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    Timestamps { last_access: now, last_modification: now }
};

/// While this lives, new objects wait in memory for the next ref update. Blobs and trees can be
/// read back meanwhile, but git cannot see them.
pub struct Gathering<'r>(Option<&'r Repo>);

impl Drop for Gathering<'_> {
    fn drop(&mut self) {
        // No ref has come to need what is left.
        self.0.inspect(|repo| drop(repo.gathered.take()));
    }
}

impl Repo {
    pub fn gather(&self) -> Gathering<'_> {
        let mut gathered = self.gathered.borrow_mut();
        let outermost = gathered.is_none();
        gathered.get_or_insert_default();
        Gathering(outermost.then_some(self))
    }

    pub(super) fn write(&self, kind: ObjectType, bytes: &[u8]) -> Result<ObjectId> {
        if let Some(gathered) = &mut *self.gathered.borrow_mut() {
            let object = self.id_of(kind, bytes)?;
            gathered.insert(object, (kind, Arc::new(bytes.to_vec())));
            return Ok(object);
        }
        self.write_loose(kind, bytes)
    }

    pub(super) fn write_loose(&self, kind: ObjectType, bytes: &[u8]) -> Result<ObjectId> {
        // Libgit2 would write nothing if a pack has the object, and a repack may be about to drop that pack.
        let (written, store) = (self.id_of(kind, bytes)?, self.common_dir.join("objects"));
        let path = loose_path(&store, written);
        let draft = read_only_draft("tmp_obj_", &store).with_path(&store)?;
        let mut deflater = ZlibEncoder::new(draft, Compression::fast());
        let filled =
            write!(deflater, "{} {}\0", kind.str(), bytes.len()).and_then(|()| deflater.write_all(bytes));
        let draft = filled.and_then(|()| deflater.finish()).with_path(&path)?;
        // A power cut could empty a file that has just been replaced, so one that is there is only made young again.
        if rustix::fs::utimensat(rustix::fs::CWD, &path, &NOW, rustix::fs::AtFlags::empty()).is_err() {
            // `git gc` removes a directory that it finds empty.
            let place =
                |draft: NamedTempFile| fs::create_dir_all(disk::parent(&path)).map(|()| draft.persist(&path));
            if let Err(failed) = place(draft).with_path(&path)? {
                place(failed.file).with_path(&path)?.with_path(&path)?;
            }
        }
        self.sync_loose_later(written);
        Ok(written)
    }

    /// The content of an object that waits in memory.
    pub(super) fn waiting(&self, object: ObjectId) -> Option<Arc<Vec<u8>>> {
        Some(self.gathered.borrow().as_ref()?.get(&object)?.1.clone())
    }

    /// Has the next ref update make `batch` durable first.
    pub fn sync_later(&self, batch: SyncBatch) {
        self.unsynced.borrow_mut().absorb(batch);
    }

    pub(super) fn sync_loose_later(&self, object: ObjectId) {
        let (store, mut unsynced) = (self.common_dir.join("objects"), self.unsynced.borrow_mut());
        unsynced.add(loose_path(&store, object));
        unsynced.add_directory(store);
    }

    /// Makes every object written so far durable, together with `batch`.
    pub(super) fn sync_objects(&self, mut batch: SyncBatch) -> Result<()> {
        let store = self.common_dir.join("objects");
        let mut objects = self.gathered.borrow_mut().as_mut().map(std::mem::take).unwrap_or_default();
        if objects.len() < WORTH_A_PACK {
            std::mem::take(&mut objects)
                .values()
                .try_for_each(|(kind, bytes)| self.write_loose(*kind, bytes).map(drop))?;
        }
        batch.absorb(self.unsynced.take());
        let sharing = self.sharing()?;
        let share = |batch: &SyncBatch| {
            let mut objects = batch.paths().filter(|path| path.starts_with(&store));
            sharing.map_or(Ok(()), |sharing| objects.try_for_each(|path| sharing.apply(path)))
        };
        if objects.is_empty() {
            return share(&batch).and_then(|()| batch.sync());
        }
        // Git never trusts a pack again that it has seen cut short, so it gets its name once it is synced.
        let (folder, (name, pack, index)) = (store.join("pack"), encode(&objects).with_path(&store)?);
        batch.make_directory(&folder)?;
        let mut draft = |bytes: Vec<u8>| {
            let mut file = read_only_draft("tmp_pack_", &folder).with_path(&folder)?;
            batch.add_content(file.path().to_owned());
            file.write_all(&bytes).with_path(&folder).map(|()| file)
        };
        let drafts = [("pack", draft(pack)?), ("idx", draft(index)?)];
        share(&batch)?;
        batch.sync()?;
        let keep = folder.join(format!("pack-{name}.keep"));
        if !disk::exists(&keep)? {
            fs::write(&keep, "work-package\n").with_path(&keep)?;
            self.keeps.borrow_mut().push(TempPath::try_from_path(&keep).with_path(&keep)?);
        }
        for (extension, draft) in drafts {
            draft.persist(folder.join(format!("pack-{name}.{extension}"))).with_path(&folder)?;
        }
        let mut named = SyncBatch::default();
        named.add_directory(folder);
        named.sync()
    }
}

/// A new file with one of git's own prefixes, so that `git gc` removes it if we are killed.
fn read_only_draft(prefix: &str, folder: &Path) -> std::io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o444)).tempfile_in(folder)
}

/// The pack's name, the pack, and its index.
pub(super) fn encode(objects: &Gathered) -> std::io::Result<(String, Vec<u8>, Vec<u8>)> {
    // A deflater is dearer to make than most objects are to deflate.
    let contents: Vec<_> = objects.values().collect();
    let deflater = || ZlibEncoder::new(Vec::new(), Compression::fast());
    let entries = contents
        .par_iter()
        .with_min_len(WORTH_A_PACK)
        .map_init(deflater, |deflater, (kind, bytes)| entry(deflater, *kind, bytes));
    let entries: Vec<_> = entries.collect::<Result<_, _>>()?;
    let word = |number: usize| {
        u32::try_from(number)
            .ok()
            .filter(|word| word >> 31 == 0)
            .map(u32::to_be_bytes)
            .ok_or(std::io::ErrorKind::FileTooLarge)
    };
    let mut pack = [*b"PACK", word(2)?, word(entries.len())?].concat();
    let mut offsets = Vec::new();
    for entry in &entries {
        offsets.extend(word(pack.len())?);
        pack.extend_from_slice(entry);
    }
    let ids: Vec<_> = objects.keys().map(ObjectId::as_bytes).collect();
    let trailer = checksum(ids[0].len(), &pack);
    pack.extend_from_slice(&trailer);

    let mut index = [*b"\xfftOc", word(2)?].concat();
    for first_byte in 0..=u8::MAX {
        index.extend(word(ids.partition_point(|id| id[0] <= first_byte))?);
    }
    index.extend(ids.concat());
    index.extend(entries.iter().flat_map(|entry| crc32fast::hash(entry).to_be_bytes()));
    index.extend(offsets.iter().chain(&trailer));
    index.extend(checksum(trailer.len(), &index));
    Ok((hex::encode(trailer), pack, index))
}

/// An object's kind and size, seven bits to a byte after the first four, and its deflated content.
fn entry(deflater: &mut ZlibEncoder<Vec<u8>>, kind: ObjectType, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut head = vec![(kind.raw() as u8) << 4 | (bytes.len() & 0xf) as u8];
    let mut rest = bytes.len() >> 4;
    while rest > 0 {
        let last = head.len() - 1;
        head[last] |= 0x80;
        head.push((rest & 0x7f) as u8);
        rest >>= 7;
    }
    *deflater.get_mut() = head;
    deflater.write_all(bytes)?;
    deflater.reset(Vec::new())
}
