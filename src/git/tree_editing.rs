//! Makes a new tree from an existing one, by setting and removing paths.

use std::{collections::BTreeMap, sync::Arc};

use bstr::ByteSlice;
use git2::ObjectType;

use super::{
    ObjectBatch, Repo,
    trees::{NamedEntry, compare_entries, list_entries, octal, subtree_id},
};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        tree::{Change, Mode, TreeEntry},
    },
};

/// A path, and the entry to put there. `None` removes the file at that path.
pub(super) type TreeEdit<'p> = (&'p [u8], Option<TreeEntry>);

impl Repo {
    /// Like [`ObjectBatch::apply`], but writes the new trees to the repository at once.
    pub fn apply<'a>(
        &self,
        tree: ObjectId,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<ObjectId> {
        self.write_now(|batch| batch.apply(tree, changes))
    }

    /// Like [`ObjectBatch::edit`], but writes the new trees to the repository at once.
    pub fn edit(&self, tree: Option<ObjectId>, edits: Vec<TreeEdit>) -> Result<ObjectId> {
        self.write_now(|batch| batch.edit(tree, edits))
    }
}

impl ObjectBatch<'_> {
    /// Applies `changes` to `tree`, and returns the new tree.
    pub fn apply<'a>(
        &mut self,
        tree: ObjectId,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<ObjectId> {
        let edits = changes.into_iter().map(|change| (change.path.as_bytes(), change.new)).collect();
        self.edit(Some(tree), edits)
    }

    /// Applies `edits` to `tree`, or to the empty tree if that is `None`, and returns the new tree.
    pub fn edit(&mut self, tree: Option<ObjectId>, edits: Vec<TreeEdit>) -> Result<ObjectId> {
        match self.edit_subtree(tree, edits)? {
            Some(edited) => Ok(edited),
            None => self.add(ObjectType::Tree, Arc::default()),
        }
    }

    /// Applies `edits`, whose paths are relative to `tree`. Returns `None` if no entry is left, because git
    /// does not store empty directories.
    fn edit_subtree(&mut self, tree: Option<ObjectId>, edits: Vec<TreeEdit>) -> Result<Option<ObjectId>> {
        let content = self.reader().tree_content(tree)?;
        let mut entries = BTreeMap::from_iter(list_entries(tree, &content)?);

        let mut edits_by_subtree: BTreeMap<&[u8], Vec<_>> = BTreeMap::new();
        let mut direct_edits = Vec::new();
        for (path, entry) in edits {
            match path.split_once_str("/") {
                Some((name, rest)) => edits_by_subtree.entry(name).or_default().push((rest, entry)),
                None => direct_edits.push((path, entry)),
            }
        }

        // A file may replace a directory of the same name, or the reverse. So each loop removes only its
        // own kind of entry, and cannot remove the replacement.
        for (name, edits) in edits_by_subtree {
            let old_subtree = subtree_id(entries.get(name).copied());
            if let Some(id) = self.edit_subtree(old_subtree, edits)? {
                entries.insert(name, TreeEntry { mode: Mode::Tree, id });
            } else if old_subtree.is_some() {
                entries.remove(name);
            }
        }
        for (name, entry) in direct_edits {
            if let Some(entry) = entry {
                entries.insert(name, entry);
            } else if entries.get(name).is_some_and(|existing| existing.mode != Mode::Tree) {
                entries.remove(name);
            }
        }

        if entries.is_empty() {
            return Ok(None);
        }
        let new_content = encode_tree(Vec::from_iter(entries));
        Ok(Some(self.add(ObjectType::Tree, new_content.into())?))
    }
}

/// Returns the content of the tree object that has these entries.
fn encode_tree(mut entries: Vec<NamedEntry>) -> Vec<u8> {
    entries.sort_by(compare_entries);
    let mut content = Vec::new();
    for (name, entry) in entries {
        content.extend_from_slice(octal(entry.mode).as_bytes());
        content.push(b' ');
        content.extend_from_slice(name);
        content.push(0);
        content.extend_from_slice(entry.id.as_bytes());
    }
    content
}
