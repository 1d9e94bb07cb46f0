//! Three-way merges of trees. `git merge-tree` makes them, so they follow renames and run merge
//! drivers as `git merge` does. Nothing reaches the repository until a merge is written.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use bstr::ByteSlice;
use git2::ObjectType;

use super::{ObjectBatch, ObjectReader, Repo, failure, id, objects::loose_path, oid, pack::Pack};
use crate::{
    Result,
    error::IoContext,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
};

/// The outcome of a merge.
#[derive(Default)]
pub struct Merge {
    /// What it changes in our tree. At a conflict, that is the file as git would leave it.
    pub changes: Vec<Change>,
    pub conflicts: BTreeMap<RepoPath, Conflict>,
    /// The contents that the merge itself made.
    blobs: Vec<Vec<u8>>,
}

/// A path that the two sides changed in ways that do not merge.
#[derive(Default)]
pub struct Conflict {
    /// The ancestor's version, ours and theirs.
    pub sides: [Option<TreeEntry>; 3],
    /// Whether the merged file has conflict markers.
    pub marked: bool,
}

/// Whether `text` still has a marker that a merge put there. After a rename, a path follows the label.
pub fn has_markers(text: &[u8]) -> bool {
    let is_marker = |line: &[u8], sign: char, label: &str| {
        let rest = line.trim_start_with(|c| c == sign);
        let after_label = rest.trim_end().strip_prefix(label.as_bytes());
        line.len() - rest.len() >= 7 && after_label.is_some_and(|path| matches!(path, [] | [b':', ..]))
    };
    text.lines().any(|line| is_marker(line, '<', " target") || is_marker(line, '>', " goal"))
}

impl Merge {
    /// Adds the result of the merge into the tree `ours` to `batch`, and returns the merged tree.
    pub fn add_to(&self, batch: &mut ObjectBatch, ours: ObjectId) -> Result<ObjectId> {
        for blob in &self.blobs {
            batch.add_file(blob.clone())?;
        }
        batch.apply(ours, &self.changes)
    }
}

impl ObjectReader<'_> {
    /// Merges what changed from the tree `ancestor` to `theirs` into `ours`.
    pub fn merge(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<Merge> {
        let changes = self.diff(ancestor, theirs)?;
        if self.applies_as_it_is(&changes, [ancestor, ours, theirs])? {
            return Ok(Merge { changes, ..Merge::default() });
        }
        let objects = tempfile::tempdir().with_path(std::env::temp_dir())?;
        let [our_commit, their_commit] = self.stage_merge(objects.path(), [ancestor, ours, theirs])?;
        // From git 2.43, `attr.tree` gives the merge the target's attributes, whatever is checked out.
        let checkout = self.repo.main_checkout();
        let output = checkout
            .git(&["merge-tree", "--write-tree", "-z", &our_commit, &their_commit])
            .config(&[format!("attr.tree={ours}")])
            .env("GIT_OBJECT_DIRECTORY", objects.path())
            .accepting_status(1)
            .run()?;
        let (tree, conflicts) = parse(&output)?;

        let view = self.repo.with_alternate(objects.path())?;
        let mut merge = Merge { changes: view.diff(ours, tree)?, conflicts, blobs: Vec::new() };
        let sides = merge.conflicts.values().flat_map(|conflict| conflict.sides);
        let versions: BTreeSet<_> = merge
            .changes
            .iter()
            .map(|change| change.new)
            .chain(sides)
            .flatten()
            .map(|node| node.id)
            .collect();
        for made in versions.into_iter().filter(|blob| loose_path(objects.path(), *blob).exists()) {
            merge.blobs.push(view.blob(made)?);
        }
        merge.relabel(&view, &our_commit, &their_commit)?;
        Ok(merge)
    }

    /// Whether their `changes` meet none of ours, so that no merge is needed. That is the usual case,
    /// and it costs no process.
    fn applies_as_it_is(&self, changes: &[Change], [ancestor, ours, theirs]: [ObjectId; 3]) -> Result<bool> {
        if ancestor == ours {
            return Ok(true);
        }
        for change in changes {
            if self.entry_at(ours, &change.path)? != self.entry_at(ancestor, &change.path)? {
                return Ok(false);
            }
        }
        // A directory that either side removed may have been renamed, and then takes the other's new files along.
        for directory in changes.iter().flat_map(|change| change.path.ancestors()).collect::<BTreeSet<_>>() {
            let (before, our) = (self.entry_at(ancestor, &directory)?, self.entry_at(ours, &directory)?);
            let is_directory = |node: Option<TreeEntry>| node.is_some_and(|node| node.mode == Mode::Tree);
            if our != before && !(is_directory(our) && is_directory(self.entry_at(theirs, &directory)?)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fills the object directory `objects` with what git needs: a commit of each tree, and any objects
    /// that are still in memory. Gives our commit and theirs, whose parent is the ancestor's.
    fn stage_merge(&self, objects: &Path, [ancestor, ours, theirs]: [ObjectId; 3]) -> Result<[String; 2]> {
        let mut batch = ObjectBatch { repo: self.repo, unwritten: self.unwritten.clone() };
        let at = jiff::Timestamp::UNIX_EPOCH;
        let parent = batch.add_commit(ancestor, &[], "base", at)?;
        let commits = [
            batch.add_commit(ours, &[parent], "target", at)?,
            batch.add_commit(theirs, &[parent], "goal", at)?,
        ];

        let Pack { name, data: pack, index } = Pack::of(&batch.unwritten).with_path(objects)?;
        let alternates = self.repo.objects_dir().into_os_string().into_encoded_bytes();
        for (name, bytes) in [
            ("info/alternates".to_owned(), alternates),
            (format!("pack/pack-{name}.pack"), pack),
            (format!("pack/pack-{name}.idx"), index),
        ] {
            let path = objects.join(name);
            fs::create_dir_all(crate::os::disk::parent(&path))
                .and_then(|()| fs::write(&path, bytes))
                .with_path(&path)?;
        }
        Ok(commits.map(|commit| commit.to_string()))
    }
}

impl Repo {
    /// Whether `ours` has all of `their_changes` to the tree `ancestor`, whatever else it has gained.
    ///
    /// This merges with no drivers, because one that keeps our side would make any work look merged.
    pub fn has_merged(&self, ancestor: ObjectId, ours: ObjectId, their_changes: &[Change]) -> Result<bool> {
        // A file that is gone from `ours` may only have been renamed there, so a deletion needs the merge.
        if their_changes
            .iter()
            .all(|change| change.new.is_some() && self.has_file_at(ours, &change.path, change.new))
        {
            return Ok(true);
        }
        let our_changes = self.diff(ancestor, ours)?;
        let changes = || our_changes.iter().chain(their_changes);
        let versions = changes().flat_map(|change| [change.old, change.new]).flatten();
        self.fetch(versions.filter(|node| node.mode.is_blob()).map(|node| node.id))?;

        // Libgit2 reads every entry of the trees that it merges, so it gets only what changed.
        let mut batch = ObjectBatch::new(self);
        let ancestor =
            batch.edit(None, changes().map(|change| (change.path.as_bytes(), change.old)).collect())?;
        let (ours, theirs) = (batch.apply(ancestor, &our_changes)?, batch.apply(ancestor, their_changes)?);
        let handle = batch.open_in_libgit2()?;
        let tree = |tree| handle.find_tree(oid(tree));
        let mut merged = handle.merge_trees(&tree(ancestor)?, &tree(ours)?, &tree(theirs)?, None)?;
        Ok(!merged.has_conflicts() && id(merged.write_tree_to(&handle)?) == ours)
    }
}

impl Merge {
    /// Git names the two sides by their commits, in conflict markers and in the name of a file that
    /// makes way for a directory. Those commits mean nothing to a worker, so they get words instead.
    fn relabel(&mut self, view: &Repo, our_commit: &str, their_commit: &str) -> Result<()> {
        let renamed = |path: &RepoPath| {
            RepoPath::new(path.as_bytes().replace(our_commit, "conflict").replace(their_commit, "conflict"))
        };
        for change in &mut self.changes {
            let conflict = self.conflicts.get_mut(&change.path);
            if let Some((conflict, file)) =
                conflict.zip(change.new.as_mut().filter(|node| node.mode.is_file()))
            {
                let text = view.blob(file.id)?.replace(our_commit, "target").replace(their_commit, "goal");
                conflict.marked = has_markers(&text);
                file.id = view.id_of(ObjectType::Blob, &text)?;
                self.blobs.push(text);
            }
            change.path = renamed(&change.path);
        }
        self.changes.sort_by(|a, b| a.path.cmp(&b.path));
        let conflicts = std::mem::take(&mut self.conflicts).into_iter();
        self.conflicts = conflicts.map(|(path, conflict)| (renamed(&path), conflict)).collect();
        Ok(())
    }
}

/// Reads the output of `git merge-tree -z`: the tree, the index entries in conflict, an empty field,
/// and then messages. Each message is a count, that many paths, a type and a text.
fn parse(output: &[u8]) -> Result<(ObjectId, BTreeMap<RepoPath, Conflict>)> {
    let parsed = || {
        let mut fields = output.split_str("\0");
        let tree = fields.next()?.to_str().ok()?.parse().ok()?;
        let mut conflicts = BTreeMap::<_, Conflict>::new();
        for entry in fields.by_ref().take_while(|entry| !entry.is_empty()) {
            let (meta, path) = entry.split_once_str("\t")?;
            let [mode, object, stage] = meta.to_str().ok()?.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let node = TreeEntry {
                mode: Mode::from_bits(u32::from_str_radix(mode, 8).ok()?)?,
                id: object.parse().ok()?,
            };
            let sides = &mut conflicts.entry(RepoPath::new(path)).or_default().sides;
            *sides.get_mut(stage.parse::<usize>().ok()?.checked_sub(1)?)? = Some(node);
        }
        // Some conflicts have no index entry, as when a directory was split and a new file has no clear place.
        let has_entries = !conflicts.is_empty();
        while let Some(count) = fields.next().and_then(|count| count.to_str().ok()?.parse().ok()) {
            let paths: Vec<_> = fields.by_ref().take(count).map(RepoPath::new).collect();
            let (kind, _text) = (fields.next()?, fields.next()?);
            if !has_entries && kind.starts_with(b"CONFLICT") {
                conflicts.extend(paths.into_iter().map(|path| (path, Conflict::default())));
            }
        }
        Some((tree, conflicts))
    };
    parsed().ok_or_else(|| {
        failure(format!("git merge-tree printed {:?}", output[..output.len().min(200)].as_bstr()))
    })
}
