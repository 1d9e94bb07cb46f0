//! Three-way merges, in memory.

use std::collections::{BTreeMap, BTreeSet};

use git2::{IndexEntry, MergeFileOptions};

use super::{Repo, id, oid};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, Node},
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
    use bstr::ByteSlice;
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

impl Merged {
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
    pub fn merge(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<Merge> {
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
            let marked = self.with_markers(sides)?;
            files.extend(marked.or(theirs).or(ours).map(|shown| (path.clone(), shown)));
            conflicts.insert(path, Conflict { sides, marked: marked.is_some() });
        }
        Ok(Merged { files, conflicts })
    }

    /// The file with conflict markers, if both sides are text.
    fn with_markers(&self, sides: [Option<Node>; 3]) -> Result<Option<Node>> {
        let [_, Some(ours), Some(theirs)] = sides else { return Ok(None) };
        let text = |side: Option<Node>| {
            side.filter(|node| node.mode.is_blob()).map_or(Ok(Vec::new()), |node| self.blob(node.id))
        };
        let texts = [text(sides[0])?, text(sides[1])?, text(sides[2])?];
        if !ours.mode.is_file() || !theirs.mode.is_file() || texts.iter().any(|text| text.contains(&0)) {
            return Ok(None);
        }
        let [ancestor, our, their] = texts.each_ref().map(|text| {
            let mut input = git2::MergeFileInput::new();
            input.content(text);
            input
        });
        let merged = git2::merge_file(
            &ancestor,
            &our,
            &their,
            Some(MergeFileOptions::new().our_label("target")?.their_label("goal")?),
        )?;
        (!merged.is_automergeable())
            .then(|| Ok(Node { mode: theirs.mode, ..self.write_file(merged.content())? }))
            .transpose()
    }
}

/// Whether the two sides touch one path, or one has a file where the other has a directory.
fn meet(ours: &[Change], theirs: &[Change]) -> bool {
    let one_way = |a: &[Change], b: &[Change]| {
        let touched = |path: &RepoPath| b.binary_search_by_key(&path, |change| &change.path).is_ok();
        a.iter().any(|change| touched(&change.path) || change.path.ancestors().any(|above| touched(&above)))
    };
    one_way(ours, theirs) || one_way(theirs, ours)
}
