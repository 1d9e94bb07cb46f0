//! Packs the objects that we have written, so that a long run does not slow the repository down.
//!
//! Every change to a run writes a few loose objects or one small pack, and git looks through every pack
//! for each object that it lacks. `git gc` would tidy them, but it rewrites the user's packs too, which
//! can take minutes. So we keep a list of what we wrote, and now and then have git pack just that.
//! Nothing is ever dropped: a file is deleted only once all that it holds is in the new pack.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::PathBuf,
    time::SystemTime,
};

use bstr::ByteSlice;

use super::{Repo, found, objects::loose_path, pack, storing::Unreferenced};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, text::joined},
    os::{
        disk::{self, SyncBatch},
        lock::Lock,
    },
};

/// How many of our packs may pile up. Git starts `gc --auto` at fifty.
const MOST_PACKS: usize = 24;
/// Larger files stay as they are, since copying them would hold up the command that happens to do it.
const LARGEST_LOOSE_FILE: u64 = 1 << 20;
const LARGEST_PACK: u64 = 16 << 20;

/// The list of what we have written. It is only a hint: a line that is lost leaves a file unpacked.
#[derive(Default)]
struct Written {
    loose_objects: Vec<ObjectId>,
    packs: Vec<String>,
}

impl Written {
    fn parse(text: &str) -> Self {
        let mut written = Self::default();
        for line in text.lines() {
            // A pack's name is a checksum, which has the form of an object id.
            match line.split_once(' ').map(|(kind, id)| (kind, id.parse::<ObjectId>())) {
                Some(("loose", Ok(id))) => written.loose_objects.push(id),
                Some(("pack", Ok(name))) => written.packs.push(name.to_string()),
                _ => {}
            }
        }
        written
    }

    fn to_text(&self) -> String {
        let loose = self.loose_objects.iter().map(|id| format!("loose {id}\n"));
        let packs = self.packs.iter().map(|name| format!("pack {name}\n"));
        loose.chain(packs).collect()
    }
}

impl Repo {
    fn list_of_written(&self) -> PathBuf {
        self.local_dir().join("written")
    }

    /// Adds to the list what a ref has just made reachable. Packing it any earlier would let a
    /// concurrent `git repack -ad` drop it.
    pub(super) fn note_referenced(&self) {
        let Unreferenced { loose_objects, packs, .. } = self.unreferenced.take();
        let text = Written { loose_objects, packs }.to_text();
        if !text.is_empty() {
            let list = OpenOptions::new().append(true).create(true).open(self.list_of_written());
            let _ = list.and_then(|mut list| list.write_all(text.as_bytes()));
        }
    }

    /// Packs our objects if more than `most_loose` of them are loose, or too many packs have piled up.
    /// A failure costs only speed, so it is logged and the next change tries again.
    pub fn pack_own_objects(&self, most_loose: usize) {
        if let Err(error) = self.try_to_pack(most_loose) {
            tracing::debug!(target: "work_package::store", "our objects stay unpacked: {error}");
        }
    }

    fn try_to_pack(&self, most_loose: usize) -> Result<()> {
        let list = self.list_of_written();
        let read_list = || fs::read_to_string(&list).if_exists(&list).map(Option::unwrap_or_default);
        let written = Written::parse(&read_list()?);
        if written.loose_objects.len() <= most_loose && written.packs.len() <= MOST_PACKS {
            return Ok(());
        }
        let Some(_lock) = Lock::try_acquire(&self.local_dir().join("locks/packing"))? else { return Ok(()) };
        let before = read_list()?;
        let packs = if self.must_keep_files()? { Vec::new() } else { self.pack(Written::parse(&before))? };

        let now = read_list()?;
        let added_meanwhile = now.strip_prefix(&before).unwrap_or_default();
        let remaining = Written { loose_objects: Vec::new(), packs }.to_text() + added_meanwhile;
        disk::replace(&list, remaining.as_bytes(), 0o666)
    }

    /// Whether the repository forbids deleting object files.
    fn must_keep_files(&self) -> Result<bool> {
        Ok(found(self.raw.config()?.get_bool("extensions.preciousObjects"))? == Some(true))
    }

    /// Replaces the loose objects and the smaller packs by one pack. Returns the packs that we have afterwards.
    fn pack(&self, written: Written) -> Result<Vec<String>> {
        let directory = self.objects_dir();
        let mut objects = Vec::new();
        let mut loose_files = Vec::new();
        let mut bytes = 0;
        for id in written.loose_objects {
            let path = loose_path(&directory, id);
            // If the file is gone, git has packed or pruned the object.
            if let Some(file) = path.metadata().if_exists(&path)?
                && file.len() <= LARGEST_LOOSE_FILE
            {
                bytes += file.len();
                objects.push(id);
                loose_files.push(path);
            }
        }

        // A pack is merged only into one that is at least half as large again. So the sizes of our packs
        // form a geometric series: there are few of them, and each object is copied only a few times.
        let mut merged = Vec::new();
        let mut kept = Vec::new();
        for (size, name) in self.own_packs_by_size(written.packs)? {
            let is_small = merged.is_empty() && bytes == 0 || size <= 2 * bytes;
            match if is_small { self.objects_in_pack(&name)? } else { None } {
                Some(inside) => {
                    bytes += size;
                    objects.extend(inside);
                    merged.push(name);
                }
                None => kept.push(name),
            }
        }
        if objects.is_empty() {
            return Ok(kept);
        }

        let new_packs = self.run_pack_objects(&objects)?;
        for path in loose_files {
            disk::remove_file(&path)?;
        }
        // Git's maintenance lists the packs when it starts, and fails if one of them disappears.
        if self.is_under_maintenance()? {
            return Ok([kept, merged, new_packs].concat());
        }
        for name in merged.iter().filter(|name| !new_packs.contains(name)) {
            for extension in ["idx", "pack", "rev"] {
                disk::remove_file(&self.pack_file(name, extension))?;
            }
        }
        Ok([kept, new_packs].concat())
    }

    fn pack_file(&self, name: &str, extension: &str) -> PathBuf {
        self.objects_dir().join(format!("pack/pack-{name}.{extension}"))
    }

    /// The packs among `names` that we may replace, with their sizes, smallest first.
    fn own_packs_by_size(&self, names: Vec<String>) -> Result<Vec<(u64, String)>> {
        // A multi-pack-index names every pack that was there when it was written. Those are git's to merge.
        let mut indexed_at = SystemTime::UNIX_EPOCH;
        for name in ["pack/multi-pack-index", "pack/multi-pack-index.d"] {
            let path = self.objects_dir().join(name);
            if let Some(time) = path.metadata().and_then(|file| file.modified()).if_exists(&path)? {
                indexed_at = indexed_at.max(time);
            }
        }
        let mut packs = Vec::new();
        for name in names {
            // Git touches a pack when it is asked to store an object that is in there, but never its index.
            let index = self.pack_file(&name, "idx");
            let written_at = index.metadata().and_then(|file| file.modified()).if_exists(&index)?;
            let path = self.pack_file(&name, "pack");
            if let Some(file) = path.metadata().if_exists(&path)?
                && file.len() <= LARGEST_PACK
                && written_at > Some(indexed_at)
                && !disk::exists(&self.pack_file(&name, "keep"))?
            {
                packs.push((file.len(), name));
            }
        }
        packs.sort();
        packs.dedup();
        Ok(packs)
    }

    fn objects_in_pack(&self, name: &str) -> Result<Option<Vec<ObjectId>>> {
        let index = disk::read_regular(&self.pack_file(name, "idx"))?;
        Ok(index.and_then(|index| pack::objects_in_index(&index, name.len() / 2)))
    }

    fn is_under_maintenance(&self) -> Result<bool> {
        for name in ["gc.pid", "objects/maintenance.lock", "objects/pack/multi-pack-index.lock"] {
            if disk::exists(&self.common_dir.join(name))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Has git pack `objects` durably, and returns the names of the packs. `pack.packSizeLimit` can make that several.
    fn run_pack_objects(&self, objects: &[ObjectId]) -> Result<Vec<String>> {
        let directory = self.objects_dir().join("pack");
        let output = self
            .git(&["pack-objects", "--quiet", "--delta-base-offset", "--window=4"])
            .arg(directory.join("pack"))
            .config(&["core.fsync=pack,pack-metadata", "pack.indexVersion=2"])
            .input(joined(objects, "\n") + "\n")
            .run()?;
        let mut names = SyncBatch::default();
        names.add_directory(directory);
        names.sync()?;
        Ok(output.lines().map(|name| name.to_str_lossy().into_owned()).collect())
    }
}
