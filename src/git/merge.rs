//! Three-way merges, in memory.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use git2::{FileFavor, IndexEntry, MergeFileOptions};

use super::{Repo, id, oid};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, Node, change_at},
    },
};

/// The outcome of a merge.
#[derive(Default)]
pub struct Merge {
    /// What it changes in our tree. At a conflict that is the file with its markers, or their side.
    pub changes: Vec<Change>,
    pub conflicts: BTreeMap<RepoPath, Conflict>,
    /// The contents that the merge itself made.
    blobs: Vec<Vec<u8>>,
}

/// A path that the two sides changed in ways that do not merge.
pub struct Conflict {
    /// The ancestor's, ours and theirs.
    pub sides: [Option<Node>; 3],
    /// Whether the merged file has conflict markers.
    pub marked: bool,
}

/// Whether `text` still has a marker that a merge put there.
pub fn has_markers(text: &[u8]) -> bool {
    text.lines().any(|line| matches!(line.trim_end(), b"<<<<<<< target" | b">>>>>>> goal"))
}

impl Merge {
    /// Stores the result of the merge into the tree `ours`.
    pub fn write(&self, repo: &Repo, ours: ObjectId) -> Result<ObjectId> {
        self.blobs.iter().try_for_each(|blob| repo.write_file(blob).map(drop))?;
        repo.apply(ours, &self.changes)
    }
}

/// Where the flags of an index entry hold its stage, which is 0 unless it is in conflict.
const STAGE_BITS: u16 = 0x3000;

/// The files that a merge gives, those in conflict among them.
struct Merged {
    files: BTreeMap<RepoPath, Node>,
    conflicts: BTreeMap<RepoPath, Conflict>,
}

struct MergedFile {
    file: Node,
    has_markers: bool,
}

/// How a file that both sides edited is merged.
#[derive(Clone, Copy)]
enum Driver {
    Text,
    /// Never: it is a conflict.
    Binary,
    /// With the lines of both sides where they conflict.
    Union,
}

impl Merged {
    /// Merges a file again by its driver. Libgit2 has no attributes in memory, and took it for text.
    fn redo(
        &mut self,
        memory: &Repo,
        path: &RepoPath,
        sides: [Option<Node>; 3],
        driver: Driver,
    ) -> Result<()> {
        match driver {
            Driver::Text => {}
            Driver::Binary => {
                self.files.extend(sides[2].map(|theirs| (path.clone(), theirs)));
                self.conflicts.insert(path.clone(), Conflict { sides, marked: false });
            }
            Driver::Union => {
                if let Some(merged) = memory.merge_lines(sides, FileFavor::Union)? {
                    self.files.insert(path.clone(), merged.file);
                    self.conflicts.remove(path);
                }
            }
        }
        Ok(())
    }

    /// A file in conflict with a directory steps aside, as it does in git.
    fn move_files_off_directories(&mut self) {
        let directories: BTreeSet<_> = self.files.keys().flat_map(RepoPath::ancestors).collect();
        for path in directories {
            if let Some(file) = self.files.remove(&path) {
                self.files.insert(RepoPath::new([path.as_bytes(), b"~conflict"].concat()), file);
                self.conflicts
                    .entry(path)
                    .or_insert(Conflict { sides: [None, None, Some(file)], marked: false });
            }
        }
    }
}

impl Repo {
    /// Merges what changed from the tree `ancestor` to `theirs` into `ours`. Nothing is stored.
    /// The `merge` attribute is honoured where it names one of git's own drivers.
    pub fn merge(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<Merge> {
        self.merge_with([ancestor, ours, theirs], |paths| self.drivers(paths))
    }

    /// Whether `ours` has all that changed from the tree `ancestor` to `theirs`.
    pub(super) fn has_merged(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<bool> {
        let merge = self.merge_with([ancestor, ours, theirs], |paths| Ok(vec![Driver::Text; paths.len()]))?;
        Ok(merge.changes.is_empty() && merge.conflicts.is_empty())
    }

    fn merge_with(
        &self,
        [ancestor, ours, theirs]: [ObjectId; 3],
        drivers: impl FnOnce(&[&RepoPath]) -> Result<Vec<Driver>>,
    ) -> Result<Merge> {
        let (our_changes, their_changes) = (self.diff(ancestor, ours)?, self.diff(ancestor, theirs)?);
        if !meet(&our_changes, &their_changes) {
            return Ok(Merge { changes: their_changes, ..Merge::default() });
        }
        let changes = || our_changes.iter().chain(&their_changes);
        let versions = changes().flat_map(|change| [change.old, change.new]).flatten();
        let stored: BTreeSet<_> = versions.filter(|node| node.mode.is_blob()).map(|node| node.id).collect();
        self.fetch(stored.iter().copied())?;

        // Libgit2 reads every entry of the trees that it merges, so it gets only what changed.
        let memory = self.scratch()?;
        let ancestor =
            memory.edit(None, changes().map(|change| (change.path.as_bytes(), change.old)).collect())?;
        let (ours, theirs) = (memory.apply(ancestor, &our_changes)?, memory.apply(ancestor, &their_changes)?);
        let mut merged = memory.merge_trees(ancestor, ours, theirs)?;
        let (paths, sides): (Vec<_>, Vec<_>) = edited_by_both(&our_changes, &their_changes).unzip();
        for ((driver, path), sides) in drivers(&paths)?.into_iter().zip(paths).zip(sides) {
            merged.redo(&memory, path, sides, driver)?;
        }
        merged.move_files_off_directories();
        let files = merged.files.iter().map(|(path, node)| (path.as_bytes(), Some(*node)));
        let changes = memory.diff(ours, memory.edit(None, files.collect())?)?;
        let made = changes
            .iter()
            .filter_map(|change| change.new)
            .filter(|node| node.mode.is_blob() && !stored.contains(&node.id));
        let blobs = made.map(|node| memory.blob(node.id)).collect::<Result<_>>()?;
        Ok(Merge { changes, conflicts: merged.conflicts, blobs })
    }

    fn merge_trees(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<Merged> {
        let tree = |tree| self.raw.find_tree(oid(tree));
        let index = self.raw.merge_trees(&tree(ancestor)?, &tree(ours)?, &tree(theirs)?, None)?;
        let node = |entry: &IndexEntry| Some(Node { mode: Mode::from_bits(entry.mode)?, id: id(entry.id) });
        let settled = index.iter().filter(|entry| entry.flags & STAGE_BITS == 0);
        let mut files: BTreeMap<_, _> =
            settled.filter_map(|entry| Some((RepoPath::new(&entry.path), node(&entry)?))).collect();
        let mut conflicts = BTreeMap::new();
        for conflict in index.conflicts()? {
            let conflict = conflict?;
            let entries = [conflict.ancestor, conflict.our, conflict.their];
            let Some(first) = entries.iter().flatten().next() else { continue };
            let path = RepoPath::new(&first.path);
            let sides @ [_, ours, theirs] = entries.each_ref().map(|entry| entry.as_ref().and_then(node));
            let marked = self
                .merge_lines(sides, FileFavor::Normal)?
                .filter(|merged| merged.has_markers)
                .map(|merged| merged.file);
            files.extend(marked.or(theirs).or(ours).map(|shown| (path.clone(), shown)));
            conflicts.insert(path, Conflict { sides, marked: marked.is_some() });
        }
        Ok(Merged { files, conflicts })
    }

    /// The file that merging line by line gives, if both sides are text.
    fn merge_lines(&self, sides: [Option<Node>; 3], favor: FileFavor) -> Result<Option<MergedFile>> {
        let [ancestor, Some(ours), Some(theirs)] = sides else { return Ok(None) };
        let text = |side: Option<Node>| {
            side.filter(|node| node.mode.is_blob()).map_or(Ok(Vec::new()), |node| self.blob(node.id))
        };
        let texts = [text(ancestor)?, text(Some(ours))?, text(Some(theirs))?];
        if !ours.mode.is_file() || !theirs.mode.is_file() || texts.iter().any(|text| text.contains(&0)) {
            return Ok(None);
        }
        let inputs = texts.each_ref().map(|text| {
            let mut input = git2::MergeFileInput::new();
            input.content(text);
            input
        });
        let mut options = MergeFileOptions::new();
        options.our_label("target")?.their_label("goal")?.favor(favor);
        let merged = git2::merge_file(&inputs[0], &inputs[1], &inputs[2], Some(&mut options))?;
        let kept_mode = ancestor.is_some_and(|ancestor| ancestor.mode == theirs.mode);
        let mode = if kept_mode { ours.mode } else { theirs.mode };
        let file = Node { mode, ..self.write_file(merged.content())? };
        Ok(Some(MergedFile { file, has_markers: !merged.is_automergeable() }))
    }

    /// The driver for each of `paths`, by the attributes in force in the main checkout.
    fn drivers(&self, paths: &[&RepoPath]) -> Result<Vec<Driver>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let checkout = self.main_checkout();
        let listing =
            checkout.git(&["check-attr", "-z", "--stdin", "merge"]).paths(paths.iter().copied()).run()?;
        // Each answer is a path, the attribute's name and its value.
        let values = listing.split_str("\0").skip(2).step_by(3);
        let driver = |value: &[u8]| match value {
            b"unset" | b"binary" => Driver::Binary,
            b"union" => Driver::Union,
            _ => Driver::Text,
        };
        Ok(values.map(driver).collect())
    }
}

/// The files that the two sides gave different new contents, with the ancestor's, our and their version.
fn edited_by_both<'c>(
    ours: &'c [Change],
    theirs: &'c [Change],
) -> impl Iterator<Item = (&'c RepoPath, [Option<Node>; 3])> {
    theirs.iter().filter_map(|their| {
        let our = change_at(ours, &their.path)?;
        let (a, b) = (our.new?, their.new?);
        let is_edit = |node: Node| node.mode.is_file() && their.old.is_none_or(|old| old.id != node.id);
        (a.id != b.id && is_edit(a) && is_edit(b)).then_some((&their.path, [their.old, our.new, their.new]))
    })
}

/// Whether the two sides touch one path, or one has a file where the other has a directory.
fn meet(ours: &[Change], theirs: &[Change]) -> bool {
    let one_way = |a: &[Change], b: &[Change]| {
        let touched = |path: &RepoPath| change_at(b, path).is_some();
        a.iter().any(|change| touched(&change.path) || change.path.ancestors().any(|above| touched(&above)))
    };
    one_way(ours, theirs) || one_way(theirs, ours)
}
