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

impl Repo {
    /// Merges what changed from the tree `ancestor` to `theirs` into `ours`. Nothing is stored.
    pub fn merge(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<Merge> {
        let (our_changes, their_changes) = (self.diff(ancestor, ours)?, self.diff(ancestor, theirs)?);
        if !meet(&our_changes, &their_changes) {
            return Ok(Merge { changes: their_changes, ..Merge::default() });
        }
        // Libgit2 reads every entry of the trees that it merges, so it gets only what changed.
        let all = || our_changes.iter().chain(&their_changes);
        self.fetch(
            all()
                .flat_map(|change| [change.old, change.new])
                .flatten()
                .filter(|node| node.mode.is_blob())
                .map(|node| node.id),
        )?;
        let memory = self.scratch()?;
        let ancestor =
            memory.edit(None, all().map(|change| (change.path.as_bytes(), change.old)).collect())?;
        let (ours, theirs) = (memory.apply(ancestor, &our_changes)?, memory.apply(ancestor, &their_changes)?);
        let tree = |tree| memory.raw.find_tree(oid(tree));
        let index = memory.raw.merge_trees(&tree(ancestor)?, &tree(ours)?, &tree(theirs)?, None)?;

        let node = |entry: &IndexEntry| Some(Node { mode: Mode::from_bits(entry.mode)?, id: id(entry.id) });
        let (mut merge, mut files) = (Merge::default(), BTreeMap::new());
        files.extend(
            index
                .iter()
                .filter(|entry| entry.flags >> 12 & 3 == 0)
                .map(|entry| (RepoPath::new(&entry.path), node(&entry))),
        );
        for conflict in index.conflicts()? {
            let conflict = conflict?;
            let entries = [&conflict.ancestor, &conflict.our, &conflict.their];
            let Some(path) = entries.into_iter().flatten().next().map(|entry| RepoPath::new(&entry.path))
            else {
                continue;
            };
            let sides = entries.map(|entry| entry.as_ref().and_then(node));
            let marked = memory.with_markers(sides)?;
            files.insert(path.clone(), marked.or(sides[2]).or(sides[1]));
            merge.conflicts.insert(path, Conflict { sides, marked: marked.is_some() });
        }
        // A file in conflict with a directory steps aside, as it does in git.
        let directories: BTreeSet<_> =
            files.iter().filter(|(_, node)| node.is_some()).flat_map(|(path, _)| path.ancestors()).collect();
        for path in directories {
            if let Some(Some(file)) = files.remove(&path) {
                merge
                    .conflicts
                    .entry(path.clone())
                    .or_insert(Conflict { sides: [None, None, Some(file)], marked: false });
                files.insert(RepoPath::new([path.as_bytes(), b"~conflict"].concat()), Some(file));
            }
        }
        let merged =
            memory.edit(None, files.iter().map(|(path, node)| (path.as_bytes(), *node)).collect())?;
        merge.changes = memory.diff(ours, merged)?;
        let known: BTreeSet<_> =
            all().flat_map(|change| [change.old, change.new]).flatten().map(|node| node.id).collect();
        for made in
            merge.changes.iter().filter_map(|change| change.new).filter(|node| !known.contains(&node.id))
        {
            merge.blobs.push(memory.blob(made.id)?);
        }
        Ok(merge)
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
