//! The stat cache, which lets a scan skip the files that nobody has written to.
//!
//! The cache holds a git tree, and the stat data that each file had when it was last known to match
//! that tree. A file that still has the same stat data is unchanged, provided that the rule in [`racy`]
//! was kept. Git's index serves the same purpose, but a worker can edit the index.
//!
//! Losing the cache costs only time. If it is missing, damaged or was made under other settings, it
//! counts as empty, and every file is hashed.

mod file;
mod racy;

use std::{collections::HashMap, ops::Range, path::Path};

use bstr::{BStr, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    git::{ATTRIBUTES, IndexFile, Repo, git_order},
    model::{
        ids::{Digest, ObjectId},
        local::PinnedSettings,
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
};

pub use self::racy::{TrustedStat, wait_until_past};

/// A tree, with the stat data of the files that are known to match it.
#[derive(Default)]
pub struct StatCache {
    /// Identifies the settings under which the files matched their blobs.
    settings_digest: String,
    /// Identifies everything else that decided how a checkout wrote the pristine files.
    pub origin: String,
    /// The encoded directories. Each is decoded only when it is needed, by the thread that walks it.
    bytes: Vec<u8>,
    /// Where each directory of the tree is in `bytes`.
    directories: HashMap<RepoPath, Range<usize>>,
}

/// One directory of the cached tree.
#[derive(Serialize, Deserialize)]
pub struct CachedDirectory<'a> {
    pub tree: ObjectId,
    /// The directory's own stat data, from a time when it held nothing untracked. While the stat data
    /// stays the same, no file has been added, so a walk need not list the directory.
    pub(super) listing: Option<TrustedStat>,
    /// Sorted in git's order.
    #[serde(borrow)]
    pub(super) entries: Vec<CachedEntry<'a>>,
}

/// A file, submodule or subdirectory in a [`CachedDirectory`].
#[derive(Serialize, Deserialize)]
pub(super) struct CachedEntry<'a> {
    #[serde(borrow)]
    pub name: &'a BStr,
    pub in_tree: TreeEntry,
    /// The file's stat data when it last matched `in_tree`, if that is known.
    pub trusted: Option<TrustedStat>,
}

/// A directory that [`StatCache::retarget`] has yet to update.
struct PendingDirectory {
    path: RepoPath,
    /// `None` if the new tree has no directory at `path`.
    new_tree: Option<ObjectId>,
    /// Whether a `.gitattributes` in a directory above differs between the old tree and the new one.
    attributes_changed: bool,
}

/// The new stat data for one directory, in [`StatCache::learn`].
#[derive(Default)]
struct DirectoryUpdate<'a> {
    /// The new value of [`CachedDirectory::listing`], or `None` to keep the old value.
    listing: Option<Option<TrustedStat>>,
    files_by_name: HashMap<&'a [u8], Option<TrustedStat>>,
}

impl StatCache {
    /// A cache that has no tree yet.
    pub(super) fn empty(settings: &PinnedSettings) -> Self {
        Self::default().made_under(settings, String::new())
    }

    /// A cache of `tree` with no stat data. Call [`Self::made_under`] before adding any.
    pub fn blank(repo: &Repo, tree: ObjectId) -> Result<Self> {
        let mut cache = Self::default();
        cache.retarget(repo, tree)?;
        Ok(cache)
    }

    /// Reads the cache at `path`. Returns an empty cache if the file is not usable under `settings`.
    pub fn load(path: &Path, settings: &PinnedSettings) -> Self {
        match Self::read(path) {
            Some(cache) if cache.was_made_under(settings) => cache,
            _ => Self::empty(settings),
        }
    }

    /// Labels the cache with the settings and the origin that its stat data is valid for.
    pub fn made_under(self, settings: &PinnedSettings, origin: String) -> Self {
        Self { settings_digest: settings_digest(settings), origin, ..self }
    }

    pub fn was_made_under(&self, settings: &PinnedSettings) -> bool {
        self.settings_digest == settings_digest(settings)
    }

    /// Decodes the directory at `path`. Panics if the cached tree has no such directory.
    pub fn directory(&self, path: &RepoPath) -> CachedDirectory<'_> {
        let bytes = &self.bytes[self.directories[path].clone()];
        postcard::from_bytes(bytes).expect("the stat cache passed its checksum, so it can be decoded")
    }

    /// Adds or replaces a directory. The old encoding stays in `bytes`, unused, and is not saved.
    fn put_directory(&mut self, path: RepoPath, encoded: &[u8]) {
        let start = self.bytes.len();
        self.directories.insert(path, start..start + encoded.len());
        self.bytes.extend_from_slice(encoded);
    }

    /// Switches the cache to `tree`. Only the directories that differ are read from the repository, and
    /// a file that is the same in both trees keeps its stat data.
    pub fn retarget(&mut self, repo: &Repo, tree: ObjectId) -> Result<()> {
        let root =
            PendingDirectory { path: RepoPath::default(), new_tree: Some(tree), attributes_changed: false };
        let mut pending = vec![root];
        while let Some(directory) = pending.pop() {
            self.retarget_directory(repo, directory, &mut pending)?;
        }
        Ok(())
    }

    /// Updates one directory, and adds its old and new subdirectories to `pending`.
    fn retarget_directory(
        &mut self,
        repo: &Repo,
        directory: PendingDirectory,
        pending: &mut Vec<PendingDirectory>,
    ) -> Result<()> {
        let PendingDirectory { path, new_tree, mut attributes_changed } = directory;
        let old = if self.directories.contains_key(&path) { Some(self.directory(&path)) } else { None };
        if !attributes_changed && old.as_ref().map(|old| old.tree) == new_tree {
            return Ok(());
        }
        let old_entries: HashMap<_, _> =
            old.into_iter().flat_map(|old| old.entries).map(|entry| (entry.name, entry)).collect();
        let new_entries = match new_tree {
            Some(tree) => repo.entries(tree)?,
            None => Default::default(),
        };

        // Under other attributes the same blob may be checked out as other bytes, so all stat data in
        // this directory and below it must be dropped.
        let old_attributes = old_entries.get(ATTRIBUTES.as_bstr()).map(|old| &old.in_tree);
        attributes_changed |= old_attributes != new_entries.get(ATTRIBUTES.as_bstr());

        for (&name, old) in &old_entries {
            let is_still_directory = || new_entries.get(name).is_some_and(|new| new.mode == Mode::Tree);
            if old.in_tree.mode == Mode::Tree && !is_still_directory() {
                pending.push(PendingDirectory { path: path.join(name), new_tree: None, attributes_changed });
            }
        }
        let mut entries = Vec::with_capacity(new_entries.len());
        for (name, &in_tree) in &new_entries {
            let name = name.as_bstr();
            if in_tree.mode == Mode::Tree {
                let new_tree = Some(in_tree.id);
                pending.push(PendingDirectory { path: path.join(name), new_tree, attributes_changed });
            }
            let trusted = match old_entries.get(name) {
                Some(old) if old.in_tree == in_tree && !attributes_changed => old.trusted,
                _ => None,
            };
            entries.push(CachedEntry { name, in_tree, trusted });
        }
        entries.sort_by(|a, b| git_order((a.name, a.in_tree.mode), (b.name, b.in_tree.mode)));

        if let Some(tree) = new_tree {
            let encoded = encode(&CachedDirectory { tree, listing: None, entries });
            self.put_directory(path, &encoded);
        } else {
            self.directories.remove(&path);
        }
        Ok(())
    }

    /// Stores new stat data for `files`, and for the directories in `listings`. A `None` clears the
    /// stat data that the path had.
    pub fn store_stat_data(
        &mut self,
        files: &[(RepoPath, Option<TrustedStat>)],
        listings: &[(RepoPath, Option<TrustedStat>)],
    ) {
        // The updates are grouped so that each directory is decoded and encoded only once.
        let mut updates: HashMap<RepoPath, DirectoryUpdate> = HashMap::new();
        for (path, trusted) in files {
            updates.entry(path.parent()).or_default().files_by_name.insert(path.name(), *trusted);
        }
        for (path, trusted) in listings {
            updates.entry(path.clone()).or_default().listing = Some(*trusted);
        }
        for (path, update) in updates {
            let mut directory = self.directory(&path);
            if let Some(listing) = update.listing {
                directory.listing = listing;
            }
            for entry in &mut directory.entries {
                if let Some(trusted) = update.files_by_name.get(entry.name.as_bytes()) {
                    entry.trusted = *trusted;
                }
            }
            let encoded = encode(&directory);
            self.put_directory(path, &encoded);
        }
    }

    /// Appends to `files` every file, link and submodule at any depth below the directory `path`.
    pub fn files_below(&self, path: &RepoPath, files: &mut Vec<(RepoPath, TreeEntry)>) {
        for entry in self.directory(path).entries {
            match entry.in_tree.mode {
                Mode::Tree => self.files_below(&path.join(entry.name), files),
                _ => files.push((path.join(entry.name), entry.in_tree)),
            }
        }
    }

    /// Writes a git index with the cached tree and stat data, so that git need not hash the files either.
    pub fn write_index(&self, path: &Path) -> Result<()> {
        let root = RepoPath::default();
        let mut index = IndexFile::new(self.directory(&root).tree);
        // An index entry is about one and a half times the size of an entry in the cache.
        index.reserve(self.bytes.len() * 3 / 2);
        self.add_directory_to_index(&root, &mut index);
        index.write(path)
    }

    fn add_directory_to_index(&self, path: &RepoPath, index: &mut IndexFile) {
        let CachedDirectory { tree, entries, .. } = self.directory(path);
        let separator: &[u8] = if path.is_root() { b"" } else { b"/" };
        let subtree_count = entries.iter().filter(|entry| entry.in_tree.mode == Mode::Tree).count();
        index.directory(path.name(), tree, subtree_count, |index| {
            for CachedEntry { name, in_tree, trusted } in entries {
                if in_tree.mode == Mode::Tree {
                    self.add_directory_to_index(&path.join(name), index);
                } else {
                    let stat = trusted.map(|trusted| trusted.stat).unwrap_or_default();
                    index.add(&[path.as_bytes(), separator, name], in_tree, stat);
                }
            }
        });
    }
}

/// A digest of the settings that decide whether a working file matches a blob.
fn settings_digest(settings: &PinnedSettings) -> String {
    let PinnedSettings { file_mode, symlinks, autocrlf, eol, attributes, .. } = settings;
    Digest::of_json((file_mode, symlinks, autocrlf, eol, attributes)).to_string()
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a stat cache has no sequence of unknown length")
}
