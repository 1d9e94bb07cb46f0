//! Merges trees, three ways.
//!
//! `git merge-tree` does the work, so a merge follows renames and runs merge drivers as `git merge` does.
//! Git writes to a temporary object directory, and nothing reaches the repository before [`Merge::add_to`].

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
    os::disk,
};

/// The outcome of a merge.
#[derive(Default)]
pub struct Merge {
    /// The changes from our tree to the merged one. A conflicted file is as git would leave it in a checkout.
    pub changes: Vec<Change>,
    pub conflicts: BTreeMap<RepoPath, Conflict>,
    /// The contents of the blobs that the merge created, which are not in the repository yet.
    blobs: Vec<Vec<u8>>,
}

/// A path that the two sides changed in ways that do not merge.
#[derive(Default)]
pub struct Conflict {
    /// The ancestor's version, ours and theirs, which are stages 1 to 3 in git's index.
    pub sides: [Option<TreeEntry>; 3],
    /// Whether the merged file has conflict markers.
    pub marked: bool,
}

/// The three trees that a merge starts from.
#[derive(Clone, Copy)]
struct MergeInputs {
    ancestor: ObjectId,
    ours: ObjectId,
    theirs: ObjectId,
}

/// The ids of the temporary commits that we ask git to merge.
struct MergeCommits {
    ours: String,
    theirs: String,
}

/// Whether `text` still has a conflict marker from one of our merges.
pub fn has_markers(text: &[u8]) -> bool {
    text.lines().any(|line| is_marker(line, '<', " target") || is_marker(line, '>', " goal"))
}

/// Whether `line` is a run of `sign` and then `label`. If the file was renamed, git adds `:path` to the label.
fn is_marker(line: &[u8], sign: char, label: &str) -> bool {
    const MIN_SIGNS: usize = 7;
    let after_signs = line.trim_start_with(|c| c == sign);
    let sign_count = line.len() - after_signs.len();
    let after_label = after_signs.trim_end().strip_prefix(label.as_bytes());
    sign_count >= MIN_SIGNS && matches!(after_label, Some([] | [b':', ..]))
}

impl Merge {
    /// Adds the merge's objects to `batch`, and returns the merged tree. `ours` is the tree that was merged into.
    pub fn add_to(&self, batch: &mut ObjectBatch, ours: ObjectId) -> Result<ObjectId> {
        for blob in &self.blobs {
            batch.add_file(blob.clone())?;
        }
        batch.apply(ours, &self.changes)
    }

    /// Copies into memory the blobs that git wrote to the temporary directory `objects_dir`.
    fn keep_new_blobs(&mut self, view: &Repo, objects_dir: &Path) -> Result<()> {
        let merged = self.changes.iter().filter_map(|change| change.new);
        let conflicting = self.conflicts.values().flat_map(|conflict| conflict.sides).flatten();
        let ids: BTreeSet<_> = merged.chain(conflicting).map(|entry| entry.id).collect();
        for blob in ids {
            if loose_path(objects_dir, blob).exists() {
                self.blobs.push(view.blob(blob)?);
            }
        }
        Ok(())
    }

    /// Replaces the ids of the temporary commits with words, because those ids mean nothing to a worker.
    ///
    /// Git puts the ids in conflict markers, and in the new name of a file that it moves aside for a directory.
    fn relabel(&mut self, view: &Repo, commits: &MergeCommits) -> Result<()> {
        let relabel_path = |path: &RepoPath| {
            RepoPath::new(
                path.as_bytes().replace(&commits.ours, "conflict").replace(&commits.theirs, "conflict"),
            )
        };
        for change in &mut self.changes {
            if let Some(conflict) = self.conflicts.get_mut(&change.path)
                && let Some(file) = &mut change.new
                && file.mode.is_file()
            {
                let text =
                    view.blob(file.id)?.replace(&commits.ours, "target").replace(&commits.theirs, "goal");
                conflict.marked = has_markers(&text);
                file.id = view.id_of(ObjectType::Blob, &text)?;
                self.blobs.push(text);
            }
            change.path = relabel_path(&change.path);
        }
        self.changes.sort_by(|a, b| a.path.cmp(&b.path));
        let conflicts = std::mem::take(&mut self.conflicts).into_iter();
        self.conflicts = conflicts.map(|(path, conflict)| (relabel_path(&path), conflict)).collect();
        Ok(())
    }
}

impl ObjectReader<'_> {
    /// Merges into the tree `ours` the changes from the tree `ancestor` to the tree `theirs`.
    pub fn merge(&self, ancestor: ObjectId, ours: ObjectId, theirs: ObjectId) -> Result<Merge> {
        let inputs = MergeInputs { ancestor, ours, theirs };
        let their_changes = self.diff(ancestor, theirs)?;
        if self.is_trivial_merge(&their_changes, inputs)? {
            return Ok(Merge { changes: their_changes, ..Merge::default() });
        }

        let objects_dir = tempfile::tempdir().with_path(std::env::temp_dir())?;
        let commits = self.write_merge_inputs(objects_dir.path(), inputs)?;
        // From git 2.43, `attr.tree` makes the merge use the target's attributes, whatever is checked out.
        let checkout = self.repo.main_checkout();
        let output = checkout
            .git(&["merge-tree", "--write-tree", "-z", &commits.ours, &commits.theirs])
            .config(&[format!("attr.tree={ours}")])
            .env("GIT_OBJECT_DIRECTORY", objects_dir.path())
            .accepting_status(1)
            .run()?;
        let (merged_tree, conflicts) = parse_merge_output(&output).ok_or_else(|| {
            failure(format!("git merge-tree printed {:?}", output[..output.len().min(200)].as_bstr()))
        })?;

        let view = self.repo.with_alternate(objects_dir.path())?;
        let mut merge = Merge { changes: view.diff(ours, merged_tree)?, conflicts, blobs: Vec::new() };
        merge.keep_new_blobs(&view, objects_dir.path())?;
        merge.relabel(&view, &commits)?;
        Ok(merge)
    }

    /// Whether `their_changes` touch nothing that our side changed, so that they can be applied as they are.
    /// This is the usual case, and it saves running git.
    fn is_trivial_merge(&self, their_changes: &[Change], inputs: MergeInputs) -> Result<bool> {
        let MergeInputs { ancestor, ours, theirs } = inputs;
        if ancestor == ours {
            return Ok(true);
        }
        for change in their_changes {
            if self.entry_at(ours, &change.path)? != self.entry_at(ancestor, &change.path)? {
                return Ok(false);
            }
        }
        // If one side removed a directory, it may have renamed the directory. Git would then move the other
        // side's new files to the new name.
        let is_directory = |entry: Option<TreeEntry>| entry.is_some_and(|entry| entry.mode == Mode::Tree);
        let directories: BTreeSet<_> =
            their_changes.iter().flat_map(|change| change.path.ancestors()).collect();
        for directory in directories {
            let in_ancestor = self.entry_at(ancestor, &directory)?;
            let in_ours = self.entry_at(ours, &directory)?;
            if in_ours == in_ancestor {
                continue;
            }
            if !is_directory(in_ours) || !is_directory(self.entry_at(theirs, &directory)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fills `objects_dir` with what `git merge-tree` needs: a commit for each tree, and the objects that are
    /// still only in memory. The ancestor's commit is the parent of the other two.
    fn write_merge_inputs(&self, objects_dir: &Path, inputs: MergeInputs) -> Result<MergeCommits> {
        let mut batch = ObjectBatch { repo: self.repo, unwritten: self.unwritten.clone() };
        let at = jiff::Timestamp::UNIX_EPOCH;
        let parent = batch.add_commit(inputs.ancestor, &[], "base", at)?;
        let ours = batch.add_commit(inputs.ours, &[parent], "target", at)?;
        let theirs = batch.add_commit(inputs.theirs, &[parent], "goal", at)?;

        let write = |relative_path: &str, content: &[u8]| {
            let path = objects_dir.join(relative_path);
            fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
            fs::write(&path, content).with_path(&path)
        };
        let pack = Pack::of(&batch.unwritten).with_path(objects_dir)?;
        write("info/alternates", self.repo.objects_dir().as_os_str().as_encoded_bytes())?;
        write(&format!("pack/pack-{}.pack", pack.name), &pack.data)?;
        write(&format!("pack/pack-{}.idx", pack.name), &pack.index)?;
        Ok(MergeCommits { ours: ours.to_string(), theirs: theirs.to_string() })
    }
}

impl Repo {
    /// Whether `ours` already contains `their_changes`, which were made to the tree `ancestor`. It does if
    /// merging them again would change nothing.
    ///
    /// This merge uses libgit2 and runs no merge drivers, because a driver that keeps our side would make
    /// any work look merged.
    pub fn has_merged(&self, ancestor: ObjectId, ours: ObjectId, their_changes: &[Change]) -> Result<bool> {
        // A file that is gone from `ours` may only have been renamed there, so a deletion needs the merge.
        let is_in_ours =
            |change: &Change| change.new.is_some() && self.has_file_at(ours, &change.path, change.new);
        if their_changes.iter().all(is_in_ours) {
            return Ok(true);
        }
        let our_changes = self.diff(ancestor, ours)?;
        let all_changes = || our_changes.iter().chain(their_changes);
        let versions = all_changes().flat_map(|change| [change.old, change.new]).flatten();
        self.fetch(versions.filter(|entry| entry.mode.is_blob()).map(|entry| entry.id))?;

        // Libgit2 reads every entry of the trees that it merges, so build trees with only the changed paths.
        let mut batch = ObjectBatch::new(self);
        let old_versions = all_changes().map(|change| (change.path.as_bytes(), change.old)).collect();
        let ancestor = batch.edit(None, old_versions)?;
        let ours = batch.apply(ancestor, &our_changes)?;
        let theirs = batch.apply(ancestor, their_changes)?;
        let handle = batch.open_in_libgit2()?;
        let tree = |tree| handle.find_tree(oid(tree));
        let mut merged = handle.merge_trees(&tree(ancestor)?, &tree(ours)?, &tree(theirs)?, None)?;
        Ok(!merged.has_conflicts() && id(merged.write_tree_to(&handle)?) == ours)
    }
}

/// Parses the output of `git merge-tree -z` into the merged tree and the conflicts.
///
/// The fields are the tree, the conflicted index entries, an empty field, and then messages. Each message
/// is a count, that many paths, a type and a text.
fn parse_merge_output(output: &[u8]) -> Option<(ObjectId, BTreeMap<RepoPath, Conflict>)> {
    let mut fields = output.split_str("\0");
    let tree = fields.next()?.to_str().ok()?.parse().ok()?;

    let mut conflicts = BTreeMap::<_, Conflict>::new();
    for field in fields.by_ref().take_while(|field| !field.is_empty()) {
        let (description, path) = field.split_once_str("\t")?;
        let (stage, entry) = parse_staged_entry(description.to_str().ok()?)?;
        let conflict = conflicts.entry(RepoPath::new(path)).or_default();
        *conflict.sides.get_mut(stage.checked_sub(1)?)? = Some(entry);
    }

    // Some conflicts have no index entry and appear only as a message. For example, one side split a
    // directory, and git cannot tell where the other side's new file belongs.
    let has_index_entries = !conflicts.is_empty();
    while let Some(path_count) = fields.next().and_then(|count| count.to_str().ok()?.parse().ok()) {
        let paths: Vec<_> = fields.by_ref().take(path_count).map(RepoPath::new).collect();
        let message_type = fields.next()?;
        let _text = fields.next()?;
        if !has_index_entries && message_type.starts_with(b"CONFLICT") {
            conflicts.extend(paths.into_iter().map(|path| (path, Conflict::default())));
        }
    }
    Some((tree, conflicts))
}

/// Parses `mode id stage` into the stage and the entry.
fn parse_staged_entry(description: &str) -> Option<(usize, TreeEntry)> {
    let words: Vec<_> = description.split(' ').collect();
    let [mode, object, stage] = words[..] else { return None };
    let mode = Mode::from_bits(u32::from_str_radix(mode, 8).ok()?)?;
    Some((stage.parse().ok()?, TreeEntry { mode, id: object.parse().ok()? }))
}
