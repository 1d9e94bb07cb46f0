//! Reads, compares and edits trees.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use bstr::{BString, ByteSlice};
use git2::ObjectType;

use super::{ObjectBatch, ObjectReader, Repo, failure};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
};

/// A tree's entries by name.
pub type Entries = BTreeMap<BString, TreeEntry>;

impl Repo {
    /// The entries of a stored tree.
    pub fn entries(&self, tree: ObjectId) -> Result<Entries> {
        self.reader().entries(tree)
    }

    /// What a stored tree holds at `path`.
    pub fn entry_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<TreeEntry>> {
        self.reader().entry_at(tree, path)
    }

    /// The content of the file that a stored tree holds at `path`.
    pub fn file_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        match self.entry_at(tree, path)? {
            Some(entry) if entry.mode.is_file() => self.blob(entry.id).map(Some),
            _ => Ok(None),
        }
    }

    /// How one stored tree differs from another.
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        self.reader().diff(old, new)
    }

    /// Everything in `tree` but its directories, as additions.
    pub fn files_of(&self, tree: ObjectId) -> Result<Vec<Change>> {
        self.reader().diff_from(None, tree)
    }

    /// Stores `tree` with `changes` made.
    pub fn apply<'a>(
        &self,
        tree: ObjectId,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<ObjectId> {
        self.write_now(|batch| batch.apply(tree, changes))
    }

    /// Stores `tree`, or the empty tree, with each path set or removed.
    pub fn edit(&self, tree: Option<ObjectId>, edits: Vec<(&[u8], Option<TreeEntry>)>) -> Result<ObjectId> {
        self.write_now(|batch| batch.edit(tree, edits))
    }
}

impl ObjectReader<'_> {
    /// The content of a tree, or of none. Libgit2 caches only small trees, and would inflate and hash a
    /// large one again for each path that leads through it.
    fn tree_bytes(&self, tree: Option<ObjectId>) -> Result<Arc<Vec<u8>>> {
        const LARGE: usize = 4096;
        const MOST_KEPT: usize = 64;
        let Some(tree) = tree else { return Ok(Arc::default()) };
        if let Some(known) =
            self.in_batch(tree).cloned().or_else(|| self.repo.large_trees.borrow().get(&tree).cloned())
        {
            return Ok(known);
        }
        let bytes = Arc::new(self.repo.read(tree, <[u8]>::to_vec)?);
        if bytes.len() >= LARGE {
            let mut kept = self.repo.large_trees.borrow_mut();
            if kept.len() == MOST_KEPT {
                kept.clear();
            }
            kept.insert(tree, bytes.clone());
        }
        Ok(bytes)
    }

    /// The entries of a tree.
    pub fn entries(&self, tree: ObjectId) -> Result<Entries> {
        parse_tree(tree, &self.tree_bytes(Some(tree))?)
            .map(|entry| entry.map(|(name, node)| (name.into(), node)))
            .collect()
    }

    /// What a tree holds at `path`.
    pub fn entry_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<TreeEntry>> {
        let mut at = TreeEntry { mode: Mode::Tree, id: tree };
        for name in path.as_bytes().split_str("/").filter(|name| !name.is_empty()) {
            let named = |bytes: &[u8]| {
                parse_tree(at.id, bytes)
                    .find_map(|entry| entry.map(|(other, node)| (other == name).then_some(node)).transpose())
            };
            let entry = if at.mode == Mode::Tree { named(&self.tree_bytes(Some(at.id))?) } else { None };
            let Some(node) = entry else { return Ok(None) };
            at = node?;
        }
        Ok(Some(at))
    }

    /// How `new` differs from `old`, sorted by path. Subtrees that are the same are not read.
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        self.diff_from(Some(old), new)
    }

    fn diff_from(&self, old: Option<ObjectId>, new: ObjectId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut open = vec![(RepoPath::default(), old, Some(new))];
        while let Some((directory, old, new)) = open.pop() {
            if old == new {
                continue;
            }
            let (old_bytes, new_bytes) = (self.tree_bytes(old)?, self.tree_bytes(new)?);
            for (name, sides) in differing(listed(old, &old_bytes)?, listed(new, &new_bytes)?) {
                let trees = sides.map(|side| side.filter(|node| node.mode == Mode::Tree).map(|node| node.id));
                let [old, new] = sides.map(|side| side.filter(|node| node.mode != Mode::Tree));
                open.push((directory.join(name), trees[0], trees[1]));
                changes.extend((old != new).then(|| Change { path: directory.join(name), old, new }));
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }
}

impl ObjectBatch<'_> {
    /// `tree` with `changes` made.
    pub fn apply<'a>(
        &mut self,
        tree: ObjectId,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<ObjectId> {
        self.edit(
            Some(tree),
            changes.into_iter().map(|change| (change.path.as_bytes(), change.new)).collect(),
        )
    }

    /// `tree`, or the empty tree, with each path set or removed.
    pub fn edit(
        &mut self,
        tree: Option<ObjectId>,
        edits: Vec<(&[u8], Option<TreeEntry>)>,
    ) -> Result<ObjectId> {
        self.edit_below(tree, edits)?.map_or_else(|| self.add(ObjectType::Tree, Arc::default()), Ok)
    }

    fn edit_below(
        &mut self,
        tree: Option<ObjectId>,
        edits: Vec<(&[u8], Option<TreeEntry>)>,
    ) -> Result<Option<ObjectId>> {
        let content = self.reader().tree_bytes(tree)?;
        let mut entries = BTreeMap::from_iter(listed(tree, &content)?);
        let mut deeper: BTreeMap<&[u8], Vec<_>> = BTreeMap::new();
        let mut here = Vec::new();
        for (path, node) in edits {
            match path.split_once_str("/") {
                Some((name, rest)) => deeper.entry(name).or_default().push((rest, node)),
                None => here.push((path, node)),
            }
        }
        // Where a file and a directory trade places, the one that goes must not take the other along.
        let is_tree = |node: &&TreeEntry| node.mode == Mode::Tree;
        for (name, edits) in deeper {
            let before = entries.get(name).filter(is_tree).map(|node| node.id);
            match self.edit_below(before, edits)? {
                Some(id) => entries.insert(name, TreeEntry { mode: Mode::Tree, id }),
                None => before.and_then(|_| entries.remove(name)),
            };
        }
        for (name, node) in here {
            match node {
                Some(node) => entries.insert(name, node),
                None if entries.get(name).filter(is_tree).is_some() => None,
                None => entries.remove(name),
            };
        }
        let mut sorted = Vec::from_iter(entries);
        sorted.sort_by(|a, b| git_order((a.0, a.1.mode), (b.0, b.1.mode)));
        let mut bytes = Vec::new();
        for (name, node) in sorted {
            bytes.extend_from_slice(octal(node.mode).as_bytes());
            [b" ", name, b"\0", node.id.as_bytes()].iter().for_each(|part| bytes.extend_from_slice(part));
        }
        (!bytes.is_empty()).then(|| self.add(ObjectType::Tree, bytes.into())).transpose()
    }
}

/// The order of entries in a tree and in the index: a directory sorts as if its name ended in a slash.
pub fn git_order(a: (&[u8], Mode), b: (&[u8], Mode)) -> Ordering {
    let shared = a.0.len().min(b.0.len());
    let next =
        |(name, mode): (&[u8], Mode)| name.get(shared).copied().or((mode == Mode::Tree).then_some(b'/'));
    a.0[..shared].cmp(&b.0[..shared]).then_with(|| next(a).cmp(&next(b)))
}

/// A mode as git writes it.
pub(super) fn octal(mode: Mode) -> &'static str {
    match mode {
        Mode::File => "100644",
        Mode::Executable => "100755",
        Mode::Symlink => "120000",
        Mode::Submodule => "160000",
        Mode::Tree => "40000",
    }
}

/// The entries of a tree, in the order that it has them.
type Listing<'t> = Vec<(&'t [u8], TreeEntry)>;

fn listed(tree: Option<ObjectId>, content: &[u8]) -> Result<Listing<'_>> {
    tree.into_iter().flat_map(|tree| parse_tree(tree, content)).collect()
}

/// What each side has under the names at which the two differ.
fn differing<'t>(old: Listing<'t>, new: Listing<'t>) -> BTreeMap<&'t [u8], [Option<TreeEntry>; 2]> {
    let mut sides = [old, new].map(|entries| entries.into_iter().peekable());
    let mut unmatched: BTreeMap<_, [_; 2]> = BTreeMap::new();
    loop {
        let behind = match sides.each_mut().map(|side| side.peek().copied()) {
            [None, None] => break,
            [a, b] if a == b => {
                sides.iter_mut().for_each(|side| _ = side.next());
                continue;
            }
            [Some(a), Some(b)] => usize::from(git_order((a.0, a.1.mode), (b.0, b.1.mode)).is_gt()),
            [a, _] => usize::from(a.is_none()),
        };
        if let Some((name, node)) = sides[behind].next() {
            unmatched.entry(name).or_default()[behind] = Some(node);
        }
    }
    // An old tool may have left a tree out of order, so that equal entries passed each other.
    unmatched.retain(|_, [old, new]| old != new);
    unmatched
}

/// The entries in the content of `tree`, each as `mode name\0id`.
fn parse_tree(tree: ObjectId, mut bytes: &[u8]) -> impl Iterator<Item = Result<(&[u8], TreeEntry)>> {
    let entry = move |bytes| {
        let (mode, rest) = <[u8]>::split_once_str(bytes, b" ")?;
        let (name, rest) = rest.split_at(rest.find_byte(0)?);
        let (id, rest) = rest[1..].split_at_checked(tree.as_bytes().len())?;
        let mode = Mode::from_bits(u32::from_str_radix(mode.to_str().ok()?, 8).ok()?)?;
        // Such a name would lead a walk out of its worktree. Git does not check it out either.
        let safe = !matches!(name, b"" | b"." | b"..")
            && !name.contains(&b'/')
            && !name.eq_ignore_ascii_case(b".git");
        safe.then_some(((name, TreeEntry { mode, id: ObjectId::from_bytes(id)? }), rest))
    };
    std::iter::from_fn(move || {
        let (parsed, rest) =
            entry(Some(std::mem::take(&mut bytes)).filter(|bytes| !bytes.is_empty())?).unzip();
        bytes = rest.unwrap_or_default();
        Some(parsed.ok_or_else(|| failure(format!("the tree {tree} holds an invalid entry"))))
    })
}
