//! Blobs, trees and commits.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};
use git2::{ObjectType, Oid};

use super::{Repo, failure, found, id, oid};
use crate::{
    Code, Error, Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        text::joined,
        tree::{Change, Mode, Node},
    },
};

/// A tree's entries by name.
pub type Entries = BTreeMap<BString, Node>;

impl Repo {
    /// The commit that a revision names.
    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        let commit = self.raw.revparse_single(revision).and_then(|object| object.peel_to_commit());
        commit.map(|commit| id(commit.id())).map_err(|_| {
            let hint = "Check its spelling, or fetch it first. A shallow or single-branch clone may lack it.";
            Error::new(Code::UnknownRevision, format!("{revision:?} names no commit"), hint)
        })
    }

    /// The tree of a commit.
    pub fn tree_of(&self, commit: ObjectId) -> Result<ObjectId> {
        Ok(id(self.raw.find_commit(oid(commit))?.tree_id()))
    }

    /// The best common ancestor of two commits.
    pub fn merge_base(&self, a: ObjectId, b: ObjectId) -> Result<Option<ObjectId>> {
        Ok(found(self.raw.merge_base(oid(a), oid(b)))?.map(id))
    }

    /// Whether `commit` is `tip` or in its history.
    pub fn reaches(&self, tip: ObjectId, commit: ObjectId) -> Result<bool> {
        Ok(tip == commit || self.merge_base(tip, commit)? == Some(commit))
    }

    /// Whether the clone's history is cut short.
    pub fn is_shallow(&self) -> bool {
        self.raw.is_shallow()
    }

    /// Whether the repository has an object.
    pub fn has(&self, object: ObjectId) -> bool {
        self.waiting(object).is_some() || self.raw.odb().is_ok_and(|store| store.exists(oid(object)))
    }

    /// Has git fetch those of `objects` that a partial clone lacks.
    pub fn fetch(&self, objects: impl IntoIterator<Item = ObjectId>) -> Result<()> {
        let missing: BTreeSet<_> = objects.into_iter().filter(|object| !self.has(*object)).collect();
        if !missing.is_empty() {
            self.git(&["cat-file", "--batch-check"]).input(joined(missing, "\n") + "\n").run()?;
        }
        Ok(())
    }

    /// The content of a blob.
    pub fn blob(&self, blob: ObjectId) -> Result<Vec<u8>> {
        self.read(blob, <[u8]>::to_vec)
    }

    /// Passes an object's content to `take`, wherever it is.
    fn read<T>(&self, object: ObjectId, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if let Some(bytes) = self.waiting(object) {
            return Ok(take(&bytes));
        }
        let store = self.raw.odb()?;
        let stored = match found(store.read(oid(object)))? {
            Some(stored) => stored,
            None => self.fetch([object]).and_then(|()| Ok(store.read(oid(object))?))?,
        };
        Ok(take(stored.data()))
    }

    /// The entries of a tree.
    pub fn entries(&self, tree: ObjectId) -> Result<Entries> {
        self.read(tree, |bytes| {
            parse_tree(tree, bytes).map(|entry| entry.map(|(name, node)| (name.into(), node))).collect()
        })?
    }

    /// What a tree holds at `path`.
    pub fn node_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<Node>> {
        let mut at = Node { mode: Mode::Tree, id: tree };
        for name in path.as_bytes().split_str("/").filter(|name| !name.is_empty()) {
            let named = |bytes: &[u8]| {
                parse_tree(at.id, bytes)
                    .find_map(|entry| entry.map(|(other, node)| (other == name).then_some(node)).transpose())
            };
            let entry = if at.mode == Mode::Tree { self.read(at.id, named)? } else { None };
            let Some(node) = entry else { return Ok(None) };
            at = node?;
        }
        Ok(Some(at))
    }

    /// The content of the file that a tree holds at `path`.
    pub fn file_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        self.node_at(tree, path)?
            .filter(|node| node.mode.is_file())
            .map(|node| self.blob(node.id))
            .transpose()
    }

    /// How `new` differs from `old`, sorted by path. Subtrees that are the same are not read.
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut open = vec![(RepoPath::default(), Some(old), Some(new))];
        while let Some((directory, old, new)) = open.pop() {
            if old == new {
                continue;
            }
            let [old, new] =
                [old, new].map(|tree| tree.map_or(Ok(Entries::new()), |tree| self.entries(tree)));
            let (old, new) = (old?, new?);
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let sides = [old.get(name).copied(), new.get(name).copied()];
                if sides[0] != sides[1] {
                    let trees =
                        sides.map(|side| side.filter(|node| node.mode == Mode::Tree).map(|node| node.id));
                    let [old, new] = sides.map(|side| side.filter(|node| node.mode != Mode::Tree));
                    open.push((directory.join(name), trees[0], trees[1]));
                    changes.extend((old != new).then(|| Change { path: directory.join(name), old, new }));
                }
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// `tree` with `changes` made.
    pub fn apply<'a>(
        &self,
        tree: ObjectId,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<ObjectId> {
        self.edit(
            Some(tree),
            changes.into_iter().map(|change| (change.path.as_bytes(), change.new)).collect(),
        )
    }

    /// `tree`, or the empty tree, with each path set or removed.
    pub fn edit(&self, tree: Option<ObjectId>, edits: Vec<(&[u8], Option<Node>)>) -> Result<ObjectId> {
        self.edit_below(tree, edits)?.map_or_else(|| self.write(ObjectType::Tree, b""), Ok)
    }

    fn edit_below(
        &self,
        tree: Option<ObjectId>,
        edits: Vec<(&[u8], Option<Node>)>,
    ) -> Result<Option<ObjectId>> {
        let mut entries = tree.map(|tree| self.entries(tree)).transpose()?.unwrap_or_default();
        let mut deeper: BTreeMap<&[u8], Vec<_>> = BTreeMap::new();
        let mut here = Vec::new();
        for (path, node) in edits {
            match path.split_once_str("/") {
                Some((name, rest)) => deeper.entry(name).or_default().push((rest, node)),
                None => here.push((path, node)),
            }
        }
        // Where a file and a directory trade places, the one that goes must not take the other along.
        let is_tree = |node: &&Node| node.mode == Mode::Tree;
        for (name, edits) in deeper {
            let before = entries.get(name.as_bstr()).filter(is_tree).map(|node| node.id);
            match self.edit_below(before, edits)? {
                Some(id) => entries.insert(name.into(), Node { mode: Mode::Tree, id }),
                None => before.and_then(|_| entries.remove(name.as_bstr())),
            };
        }
        for (name, node) in here {
            match node {
                Some(node) => entries.insert(name.into(), node),
                None if entries.get(name.as_bstr()).filter(is_tree).is_some() => None,
                None => entries.remove(name.as_bstr()),
            };
        }
        let mut sorted: Vec<_> = entries.iter().collect();
        sorted.sort_by(|a, b| git_order((a.0, a.1.mode), (b.0, b.1.mode)));
        let mut bytes = Vec::new();
        for (name, node) in sorted {
            bytes.extend_from_slice(octal(node.mode).as_bytes());
            [b" ", name.as_bytes(), b"\0", node.id.as_bytes()]
                .iter()
                .for_each(|part| bytes.extend_from_slice(part));
        }
        (!bytes.is_empty()).then(|| self.write(ObjectType::Tree, &bytes)).transpose()
    }

    /// Stores a file's content.
    pub fn write_file(&self, bytes: &[u8]) -> Result<Node> {
        Ok(Node { mode: Mode::File, id: self.write(ObjectType::Blob, bytes)? })
    }

    /// Makes a commit in the tool's own name, for its own refs.
    pub fn commit(
        &self,
        tree: ObjectId,
        parents: &[ObjectId],
        message: &str,
        at: jiff::Timestamp,
    ) -> Result<ObjectId> {
        let who = format!("work-package <work-package@localhost> {} +0000", at.as_second());
        let mut seen = BTreeSet::new();
        let parents: String = parents
            .iter()
            .filter(|parent| seen.insert(*parent))
            .map(|parent| format!("parent {parent}\n"))
            .collect();
        self.write(
            ObjectType::Commit,
            format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\n{message}\n").as_bytes(),
        )
    }

    /// When a commit was made.
    pub fn time_of(&self, commit: ObjectId) -> Result<jiff::Timestamp> {
        Ok(jiff::Timestamp::from_second(self.raw.find_commit(oid(commit))?.time().seconds())
            .unwrap_or_default())
    }

    /// Makes a commit as the user, signed if their configuration says so. No hook runs.
    pub fn commit_as_user(&self, tree: ObjectId, parent: ObjectId, message: &str) -> Result<ObjectId> {
        let checkout = self.here.clone().unwrap_or_else(|| self.main_checkout());
        let mut git =
            checkout.git(&["commit-tree", "-p", &parent.to_string(), &tree.to_string()]).input(message);
        if super::GitConfig::read(&checkout, &self.common_dir)?.flag("commit.gpgsign", false) {
            git = git.arg("-S");
        }
        let made = git
            .config(&["i18n.commitEncoding=UTF-8"])
            .run()?
            .trim()
            .to_str_lossy()
            .parse()
            .map_err(failure)?;
        self.unsynced.borrow_mut().push(made);
        Ok(made)
    }

    /// A function that gives the blob id of a file's bytes, with no filter applied.
    pub fn raw_hasher(&self) -> impl Fn(&Path, Mode) -> Option<ObjectId> + Sync + use<> {
        let format = self.raw.object_format();
        move |path, mode| {
            let hashed = match mode {
                Mode::Symlink => Oid::hash_object_ext(
                    ObjectType::Blob,
                    std::fs::read_link(path).ok()?.as_os_str().as_encoded_bytes(),
                    format,
                ),
                _ => Oid::hash_file_ext(ObjectType::Blob, path, format),
            };
            hashed.ok().map(id)
        }
    }
}

/// The order of entries in a tree and in the index: a directory sorts as if its name ended in a slash.
pub fn git_order(a: (&[u8], Mode), b: (&[u8], Mode)) -> std::cmp::Ordering {
    let slash = |mode| (mode == Mode::Tree).then_some(&b'/');
    a.0.iter().chain(slash(a.1)).cmp(b.0.iter().chain(slash(b.1)))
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

/// Where a loose object is, in the store at `objects`.
pub(super) fn loose_path(objects: &Path, object: ObjectId) -> PathBuf {
    let name = object.to_string();
    objects.join(&name[..2]).join(&name[2..])
}

/// The entries in the content of `tree`, each as `mode name\0id`.
fn parse_tree(tree: ObjectId, mut bytes: &[u8]) -> impl Iterator<Item = Result<(&[u8], Node)>> {
    let entry = move |bytes| {
        let (mode, rest) = <[u8]>::split_once_str(bytes, b" ")?;
        let (name, rest) = rest.split_at(rest.find_byte(0)?);
        let (id, rest) = rest[1..].split_at_checked(tree.as_bytes().len())?;
        let mode = Mode::from_bits(u32::from_str_radix(mode.to_str().ok()?, 8).ok()?)?;
        // Such a name would lead a walk out of its worktree. Git does not check it out either.
        let safe = !matches!(name, b"" | b"." | b"..")
            && !name.contains(&b'/')
            && !name.eq_ignore_ascii_case(b".git");
        safe.then_some(((name, Node { mode, id: ObjectId::from_bytes(id)? }), rest))
    };
    std::iter::from_fn(move || {
        let (parsed, rest) =
            entry(Some(std::mem::take(&mut bytes)).filter(|bytes| !bytes.is_empty())?).unzip();
        bytes = rest.unwrap_or_default();
        Some(parsed.ok_or_else(|| failure(format!("the tree {tree} holds an invalid entry"))))
    })
}
