//! Reads and compares trees. `tree_editing.rs` makes new ones.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use bstr::{BString, ByteSlice};

use super::{ObjectReader, Repo, failure};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
};

/// Libgit2 caches only trees that are smaller than this many bytes.
const LARGE_TREE_BYTES: usize = 4096;
/// How many large trees we cache ourselves. A full cache is emptied.
const MAX_CACHED_TREES: usize = 64;

/// A tree's entries by name.
pub type Entries = BTreeMap<BString, TreeEntry>;

/// An entry and its name, which is borrowed from the content of the tree.
pub(super) type NamedEntry<'t> = (&'t [u8], TreeEntry);

impl Repo {
    /// Lists the entries of a stored tree, without descending into its subtrees.
    pub fn entries(&self, tree: ObjectId) -> Result<Entries> {
        self.reader().entries(tree)
    }

    /// Looks up `path` in a stored tree.
    pub fn entry_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<TreeEntry>> {
        self.reader().entry_at(tree, path)
    }

    /// Reads the file at `path` in a stored tree. Returns `None` if there is no regular file there.
    pub fn file_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        match self.entry_at(tree, path)? {
            Some(entry) if entry.mode.is_file() => self.blob(entry.id).map(Some),
            _ => Ok(None),
        }
    }

    /// Lists the changes from one stored tree to another, sorted by path.
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        self.reader().diff(old, new)
    }

    /// Lists every file, symbolic link and submodule in `tree` and its subtrees, each as an addition.
    pub fn files_of(&self, tree: ObjectId) -> Result<Vec<Change>> {
        self.reader().diff_from(None, tree)
    }
}

impl ObjectReader<'_> {
    /// Returns the content of a tree object. `None` is the empty tree.
    ///
    /// Large trees are cached here. Otherwise libgit2 would inflate and hash one again for each path that
    /// leads through it.
    pub(super) fn tree_content(&self, tree: Option<ObjectId>) -> Result<Arc<Vec<u8>>> {
        let Some(tree) = tree else { return Ok(Arc::default()) };
        if let Some(unwritten) = self.in_batch(tree) {
            return Ok(unwritten.clone());
        }
        if let Some(cached) = self.repo.large_trees.borrow().get(&tree) {
            return Ok(cached.clone());
        }
        let content = Arc::new(self.repo.read(tree, <[u8]>::to_vec)?);
        if content.len() >= LARGE_TREE_BYTES {
            let mut cache = self.repo.large_trees.borrow_mut();
            if cache.len() == MAX_CACHED_TREES {
                cache.clear();
            }
            cache.insert(tree, content.clone());
        }
        Ok(content)
    }

    /// Lists the entries of a tree, without descending into its subtrees.
    pub fn entries(&self, tree: ObjectId) -> Result<Entries> {
        let content = self.tree_content(Some(tree))?;
        parse_tree(tree, &content).map(|parsed| parsed.map(|(name, entry)| (name.into(), entry))).collect()
    }

    /// Looks up `path` in a tree. The empty path names the tree itself.
    pub fn entry_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<TreeEntry>> {
        let mut current = TreeEntry { mode: Mode::Tree, id: tree };
        for name in path.as_bytes().split_str("/").filter(|name| !name.is_empty()) {
            if current.mode != Mode::Tree {
                return Ok(None);
            }
            let Some(child) = self.entry_named(current.id, name)? else { return Ok(None) };
            current = child;
        }
        Ok(Some(current))
    }

    fn entry_named(&self, tree: ObjectId, wanted: &[u8]) -> Result<Option<TreeEntry>> {
        let content = self.tree_content(Some(tree))?;
        for parsed in parse_tree(tree, &content) {
            let (name, entry) = parsed?;
            if name == wanted {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Lists the changes from `old` to `new`, sorted by path. Identical subtrees are not read.
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        self.diff_from(Some(old), new)
    }

    /// Like [`diff`](Self::diff), but `old` may be `None` for the empty tree.
    fn diff_from(&self, old: Option<ObjectId>, new: ObjectId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut to_compare = vec![(RepoPath::default(), old, Some(new))];
        while let Some((directory, old_tree, new_tree)) = to_compare.pop() {
            if old_tree == new_tree {
                continue;
            }
            let old_content = self.tree_content(old_tree)?;
            let new_content = self.tree_content(new_tree)?;
            let old_entries = list_entries(old_tree, &old_content)?;
            let new_entries = list_entries(new_tree, &new_content)?;
            for (name, EntryVersions { old, new }) in differing_entries(&old_entries, &new_entries) {
                // One name can be a directory on one side and a file on the other, so check for both.
                to_compare.push((directory.join(name), subtree_id(old), subtree_id(new)));
                let old = old.filter(|entry| entry.mode != Mode::Tree);
                let new = new.filter(|entry| entry.mode != Mode::Tree);
                if old != new {
                    changes.push(Change { path: directory.join(name), old, new });
                }
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }
}

/// Returns the entry's id if the entry is a directory.
pub(super) fn subtree_id(entry: Option<TreeEntry>) -> Option<ObjectId> {
    entry.filter(|entry| entry.mode == Mode::Tree).map(|entry| entry.id)
}

/// Compares two entries as git sorts them in a tree and in the index: by name, where a directory sorts as
/// if its name ended in a slash.
pub fn git_order((a_name, a_mode): (&[u8], Mode), (b_name, b_mode): (&[u8], Mode)) -> Ordering {
    let shared = a_name.len().min(b_name.len());
    let next_byte = |name: &[u8], mode: Mode| match name.get(shared) {
        None if mode == Mode::Tree => Some(b'/'),
        byte => byte.copied(),
    };
    a_name[..shared]
        .cmp(&b_name[..shared])
        .then_with(|| next_byte(a_name, a_mode).cmp(&next_byte(b_name, b_mode)))
}

/// [`git_order`] for whole entries.
pub(super) fn compare_entries((a_name, a): &NamedEntry, (b_name, b): &NamedEntry) -> Ordering {
    git_order((a_name, a.mode), (b_name, b.mode))
}

/// Spells a mode as git writes it in a tree.
pub(super) fn octal(mode: Mode) -> &'static str {
    match mode {
        Mode::File => "100644",
        Mode::Executable => "100755",
        Mode::Symlink => "120000",
        Mode::Submodule => "160000",
        Mode::Tree => "40000",
    }
}

/// What two trees hold under one name.
#[derive(Default)]
struct EntryVersions {
    old: Option<TreeEntry>,
    new: Option<TreeEntry>,
}

/// Finds the names at which two trees differ, by walking their sorted entries side by side.
fn differing_entries<'t>(
    mut old: &[NamedEntry<'t>],
    mut new: &[NamedEntry<'t>],
) -> BTreeMap<&'t [u8], EntryVersions> {
    let mut differing = BTreeMap::<_, EntryVersions>::new();
    loop {
        let old_is_next = match (old.first(), new.first()) {
            (None, None) => break,
            (Some(old_entry), Some(new_entry)) if old_entry == new_entry => {
                old = &old[1..];
                new = &new[1..];
                continue;
            }
            (Some(old_entry), Some(new_entry)) => compare_entries(old_entry, new_entry).is_le(),
            (Some(_), None) => true,
            (None, Some(_)) => false,
        };
        if old_is_next {
            let (name, entry) = old[0];
            differing.entry(name).or_default().old = Some(entry);
            old = &old[1..];
        } else {
            let (name, entry) = new[0];
            differing.entry(name).or_default().new = Some(entry);
            new = &new[1..];
        }
    }
    // Some old tools wrote trees out of order. In such a tree, the walk can miss that two entries are equal.
    differing.retain(|_, versions| versions.old != versions.new);
    differing
}

/// Parses all the entries of `tree`, in their stored order. `None` is the empty tree.
pub(super) fn list_entries(tree: Option<ObjectId>, content: &[u8]) -> Result<Vec<NamedEntry<'_>>> {
    match tree {
        Some(tree) => parse_tree(tree, content).collect(),
        None => Ok(Vec::new()),
    }
}

/// Parses the content of `tree` one entry at a time. An invalid entry yields an error and ends the iteration.
fn parse_tree(tree: ObjectId, content: &[u8]) -> impl Iterator<Item = Result<NamedEntry<'_>>> {
    let id_length = tree.as_bytes().len();
    let mut unread = content;
    std::iter::from_fn(move || {
        if unread.is_empty() {
            return None;
        }
        let Some((entry, rest)) = parse_entry(unread, id_length) else {
            unread = &[];
            return Some(Err(failure(format!("the tree {tree} holds an invalid entry"))));
        };
        unread = rest;
        Some(Ok(entry))
    })
}

/// Parses the entry at the start of `bytes`, which has the form `mode name\0id`. Also returns the bytes after it.
fn parse_entry(bytes: &[u8], id_length: usize) -> Option<(NamedEntry<'_>, &[u8])> {
    let (mode, rest) = bytes.split_once_str(b" ")?;
    let (name, rest) = rest.split_at(rest.find_byte(0)?);
    let (id, rest) = rest[1..].split_at_checked(id_length)?;
    let mode = Mode::from_bits(u32::from_str_radix(mode.to_str().ok()?, 8).ok()?)?;
    if !is_safe_name(name) {
        return None;
    }
    let entry = TreeEntry { mode, id: ObjectId::from_bytes(id)? };
    Some(((name, entry), rest))
}

/// An unsafe name would lead a walk out of its worktree. Git refuses to check out such a name too.
fn is_safe_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.eq_ignore_ascii_case(b".git")
}
