//! Works out what `git add` would store for a working file.
//!
//! Git itself hashes every file for which a line ending, a filter or the file's name could matter.
//! For most files it is clear that none of these does. We hash those here, in parallel and without
//! starting a process.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    io::Read,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use bstr::ByteSlice;
use git2::{ObjectFormat, ObjectType, Oid};
use rayon::{iter::Either, prelude::*};
use rustix::fs::OFlags;

use super::{
    ATTRIBUTES, Checkout, IndexFile, Quarantine, Repo, StatData, binary::is_incompressible_file, id,
};
use crate::{
    Result,
    error::IoContext,
    model::{
        ids::ObjectId,
        local::PinnedSettings,
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
    os::disk,
};

/// A working file to hash.
pub struct FileToHash {
    pub path: RepoPath,
    /// The entry that git should treat as already tracked at this path. It supplies the mode where
    /// the file system has none, and decides whether CRLF line endings are kept.
    pub tracked: Option<TreeEntry>,
}

/// Settings that turn off the optional features of an index, so that libgit2 can read a temporary
/// index that git has written.
pub(super) const PLAIN_INDEX: &[&str] = &[
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "index.sparse=false",
    "index.skipHash=false",
];

/// The largest file that we hash ourselves.
const MAX_IN_PROCESS_BYTES: u64 = 4 << 20;

/// A smaller number of files is not worth starting another git for.
const MIN_FILES_PER_GIT: usize = 64;

/// Values of `core.looseCompression`.
const NO_COMPRESSION: u32 = 0;
const FASTEST_COMPRESSION: u32 = 1;

/// Whether an attributes file with this text might make git change more than a file's line endings.
pub(super) fn may_filter(attributes: &[u8]) -> bool {
    ["filter", "ident", "working-tree-encoding"].iter().any(|name| attributes.contains_str(name))
}

/// What we learn from the `.gitattributes` files that apply to the candidates.
#[derive(Default)]
struct AttributeFiles {
    /// The directories whose `.gitattributes` [may filter](may_filter) the files below them.
    filtering_dirs: BTreeSet<RepoPath>,
    /// The `.gitattributes` files that a sparse checkout leaves out. Git reads these from its index.
    not_on_disk: Vec<(RepoPath, TreeEntry)>,
}

impl AttributeFiles {
    fn may_filter(&self, path: &RepoPath) -> bool {
        directories_above(path).any(|directory| self.filtering_dirs.contains(&directory))
    }
}

impl Repo {
    /// Returns the entry that git would store for each of `files`, which must be sorted. A file
    /// whose name git refuses is left out.
    ///
    /// The blobs go into `quarantine`. Without one, only their ids are computed. For a sparse
    /// checkout, `sparse_tree` supplies the `.gitattributes` files that are not on disk.
    pub fn hash_files(
        &self,
        checkout: &Checkout,
        settings: &PinnedSettings,
        files: &[FileToHash],
        quarantine: Option<&Quarantine>,
        sparse_tree: Option<ObjectId>,
    ) -> Result<HashMap<RepoPath, TreeEntry>> {
        let format = self.raw.object_format();
        let attributes = self.read_attribute_files(checkout, files, sparse_tree)?;

        let settings_need_git = !settings.file_mode || !settings.symlinks || settings.may_filter;
        let (mut hashed, left_for_git): (HashMap<_, _>, Vec<_>) = files.par_iter().partition_map(|file| {
            if settings_need_git || may_be_reserved(&file.path) || attributes.may_filter(&file.path) {
                return Either::Right(file);
            }
            match hash_in_process(&checkout.dir.join(&file.path), format, quarantine) {
                Some(entry) => Either::Left((file.path.clone(), entry)),
                None => Either::Right(file),
            }
        });
        if left_for_git.is_empty() {
            return Ok(hashed);
        }

        let object_dir = quarantine.map(|quarantine| quarantine.directory(self)).transpose()?;
        let hasher = GitHasher {
            checkout,
            settings,
            format,
            attributes_not_on_disk: &attributes.not_on_disk,
            object_dir: object_dir.as_deref(),
        };
        hashed.extend(hasher.hash_in_parallel(left_for_git)?);
        Ok(hashed)
    }

    fn read_attribute_files(
        &self,
        checkout: &Checkout,
        files: &[FileToHash],
        sparse_tree: Option<ObjectId>,
    ) -> Result<AttributeFiles> {
        let directories: BTreeSet<_> = files.iter().flat_map(|file| directories_above(&file.path)).collect();
        let mut attributes = AttributeFiles::default();
        for directory in directories {
            let path = directory.join(ATTRIBUTES);
            let mut text = disk::read_regular(&checkout.dir.join(&path))?;
            if text.is_none()
                && let Some(tree) = sparse_tree
                && let Some(entry) = self.entry_at(tree, &path)?
                && entry.mode.is_file()
            {
                text = Some(self.blob(entry.id)?);
                attributes.not_on_disk.push((path, entry));
            }
            if text.is_some_and(|text| may_filter(&text)) {
                attributes.filtering_dirs.insert(directory);
            }
        }
        Ok(attributes)
    }
}

/// Every directory that contains `path`, including the root.
fn directories_above(path: &RepoPath) -> impl Iterator<Item = RepoPath> {
    path.ancestors().chain([RepoPath::default()])
}

/// Whether git might read a component of `path` as `.git` or `.gitmodules`. Some file systems have
/// other spellings for those names, such as `GIT~1`, or one with invisible Unicode characters.
fn may_be_reserved(path: &RepoPath) -> bool {
    let bytes = path.as_bytes();
    !bytes.is_ascii() || bytes.contains(&b'~') || bytes.to_ascii_lowercase().contains_str(".git")
}

/// Hashes a small regular file that has no CRLF to convert. For anything else, and after any error,
/// this returns `None` and leaves the file to git.
fn hash_in_process(path: &Path, format: ObjectFormat, quarantine: Option<&Quarantine>) -> Option<TreeEntry> {
    // Do not follow a symbolic link, and do not block on a FIFO.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = fs::File::options().read(true).custom_flags(flags).open(path).ok()?;
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_IN_PROCESS_BYTES {
        return None;
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(MAX_IN_PROCESS_BYTES + 1).read_to_end(&mut bytes).ok()?;
    // The file may have grown since we looked at its size.
    if bytes.len() as u64 > MAX_IN_PROCESS_BYTES || bytes.contains_str("\r\n") {
        return None;
    }
    if quarantine.is_some_and(|quarantine| !quarantine.reserve(bytes.len())) {
        return None;
    }
    let entry = TreeEntry {
        mode: Mode::from_bits(metadata.mode())?,
        id: id(Oid::hash_object_ext(ObjectType::Blob, &bytes, format).ok()?),
    };
    if let Some(quarantine) = quarantine {
        quarantine.hold(entry.id, bytes);
    }
    Some(entry)
}

/// Hashes files by having git add them to a temporary index.
struct GitHasher<'a> {
    checkout: &'a Checkout,
    settings: &'a PinnedSettings,
    format: ObjectFormat,
    attributes_not_on_disk: &'a [(RepoPath, TreeEntry)],
    /// Where git writes the blobs. With `None`, git only computes their ids.
    object_dir: Option<&'a Path>,
}

impl GitHasher<'_> {
    /// Spreads `files` over several gits. A large file that would not shrink gets a git of its own,
    /// which stores it uncompressed.
    fn hash_in_parallel(&self, files: Vec<&FileToHash>) -> Result<Vec<(RepoPath, TreeEntry)>> {
        let (incompressible, ordinary): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| {
            self.object_dir.is_some() && is_incompressible_file(&self.checkout.dir.join(&file.path))
        });
        let files_per_git = ordinary.len().div_ceil(rayon::current_num_threads()).max(MIN_FILES_PER_GIT);
        let uncompressed = incompressible.par_chunks(1).map(|chunk| self.hash(chunk, NO_COMPRESSION));
        let compressed =
            ordinary.par_chunks(files_per_git).map(|chunk| self.hash(chunk, FASTEST_COMPRESSION));
        let chunks = uncompressed.chain(compressed).collect::<Result<Vec<_>>>()?;
        Ok(chunks.into_iter().flatten().collect())
    }

    /// Hashes `files` with one git.
    fn hash(&self, files: &[&FileToHash], compression: u32) -> Result<Vec<(RepoPath, TreeEntry)>> {
        let temp_dir = tempfile::tempdir().with_path(std::env::temp_dir())?;
        let index_path = temp_dir.path().join("index");
        self.write_starting_index(files, &index_path)?;
        self.add_to_index(files, &index_path, compression)?;

        let mut entries = Vec::new();
        for entry in git2::Index::open_ext(&index_path, self.format)?.iter() {
            if let Some(mode) = Mode::from_bits(entry.mode) {
                entries.push((RepoPath::new(&entry.path), TreeEntry { mode, id: id(entry.id) }));
            }
        }
        Ok(entries)
    }

    /// Writes an index with what git should treat as tracked: the old entries of `files`, and the
    /// attributes files that are not on disk.
    fn write_starting_index(&self, files: &[&FileToHash], index_path: &Path) -> Result<()> {
        let mut sorted_entries = BTreeMap::new();
        for file in files {
            if let Some(entry) = file.tracked {
                sorted_entries.insert(&file.path, entry);
            }
        }
        for (path, entry) in self.attributes_not_on_disk {
            sorted_entries.insert(path, *entry);
        }
        let empty_blob = id(Oid::hash_object_ext(ObjectType::Blob, b"", self.format)?);
        let mut index = IndexFile::new(empty_blob);
        for (path, entry) in sorted_entries {
            index.add(&[path.as_bytes()], entry, StatData::default());
        }
        index.write(index_path)
    }

    fn add_to_index(&self, files: &[&FileToHash], index_path: &Path, compression: u32) -> Result<()> {
        let pinned_settings = [
            format!("core.fileMode={}", self.settings.file_mode),
            format!("core.symlinks={}", self.settings.symlinks),
            format!("core.autocrlf={}", self.settings.autocrlf),
            format!("core.eol={}", self.settings.eol),
        ];
        let git = self
            .checkout
            .git(&["update-index", "--add", "--replace", "-z"])
            .config(PLAIN_INDEX)
            .config(&pinned_settings)
            .config(&["core.safecrlf=false", "core.ignoreCase=false"])
            // Even a large blob must be a loose object, so that the quarantine can move it. Git need
            // not sync the blobs, because the next ref update does.
            .config(&["core.bigFileThreshold=1024g", "core.fsync=none"]);
        let git = match self.object_dir {
            Some(object_dir) => git
                .env("GIT_OBJECT_DIRECTORY", object_dir)
                .config(&[format!("core.looseCompression={compression}")]),
            None => git.arg("--info-only"),
        };
        let paths = files.iter().map(|file| &file.path);
        git.arg("--stdin").env("GIT_INDEX_FILE", index_path).input_paths(paths).run()?;
        Ok(())
    }
}
