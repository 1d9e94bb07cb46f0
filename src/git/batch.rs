//! New objects that wait in memory, so that one change stores them together.

use std::{collections::BTreeMap, sync::Arc};

use git2::{ObjectType, Repository};

use super::{Repo, objects::own_commit_content, opening::open_git_dir};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        tree::{Mode, TreeEntry},
    },
};

/// Objects that are not in the repository yet, with the type and content of each.
pub(super) type Unwritten = BTreeMap<ObjectId, (ObjectType, Arc<Vec<u8>>)>;

/// New blobs, trees and commits, held in memory.
///
/// Passing the batch to [`Repo::move_own_refs`] stores them. Dropping it leaves the repository as it
/// was, which lets a command that only reads work out a tree.
#[derive(Clone)]
pub struct ObjectBatch<'r> {
    pub(super) repo: &'r Repo,
    pub(super) unwritten: Unwritten,
}

/// Reads objects from the repository, and from a batch if it came from [`ObjectBatch::reader`].
#[derive(Clone, Copy)]
pub struct ObjectReader<'a> {
    pub(super) repo: &'a Repo,
    pub(super) unwritten: &'a Unwritten,
}

impl Repo {
    /// Reads only what is stored.
    pub fn reader(&self) -> ObjectReader<'_> {
        static NOTHING: Unwritten = BTreeMap::new();
        ObjectReader { repo: self, unwritten: &NOTHING }
    }

    /// Stores the objects that `make` adds to a batch at once, as loose objects, so that git can see them.
    pub fn write_now<T>(&self, make: impl FnOnce(&mut ObjectBatch) -> Result<T>) -> Result<T> {
        let mut batch = ObjectBatch::new(self);
        let made = make(&mut batch)?;
        self.write_loose(&batch.unwritten)?;
        Ok(made)
    }
}

impl<'r> ObjectBatch<'r> {
    pub fn new(repo: &'r Repo) -> Self {
        Self { repo, unwritten: Unwritten::new() }
    }

    pub fn reader(&self) -> ObjectReader<'_> {
        ObjectReader { repo: self.repo, unwritten: &self.unwritten }
    }

    pub(super) fn add(&mut self, kind: ObjectType, content: Arc<Vec<u8>>) -> Result<ObjectId> {
        let id = self.repo.id_of(kind, &content)?;
        self.unwritten.insert(id, (kind, content));
        Ok(id)
    }

    /// Adds a blob, and returns the tree entry of a regular file with that content.
    pub fn add_file(&mut self, content: impl Into<Arc<Vec<u8>>>) -> Result<TreeEntry> {
        Ok(TreeEntry { mode: Mode::File, id: self.add(ObjectType::Blob, content.into())? })
    }

    /// Adds a commit whose author is the tool itself.
    pub fn add_commit(
        &mut self,
        tree: ObjectId,
        parents: &[ObjectId],
        message: &str,
        at: jiff::Timestamp,
    ) -> Result<ObjectId> {
        self.add(ObjectType::Commit, own_commit_content(tree, parents, message, at).into())
    }

    /// Opens a libgit2 handle that can read the batch too. Whatever libgit2 writes through that handle
    /// stays in memory.
    pub(super) fn open_in_libgit2(&self) -> Result<Repository> {
        let handle = open_git_dir(&self.repo.common_dir)?;
        {
            let database = handle.odb()?;
            database.add_new_mempack_backend(1000)?;
            for (kind, content) in self.unwritten.values() {
                database.write(*kind, content)?;
            }
        }
        // Libgit2 looks for attributes in the index, which is slow to load and may be split or sparse.
        handle.set_index(&mut git2::Index::new_ext(handle.object_format())?)?;
        Ok(handle)
    }
}

impl ObjectReader<'_> {
    /// The content of `object`, if it is in the batch.
    pub(super) fn in_batch(&self, object: ObjectId) -> Option<&Arc<Vec<u8>>> {
        self.unwritten.get(&object).map(|(_, content)| content)
    }

    /// The content of a blob.
    pub fn blob(&self, blob: ObjectId) -> Result<Vec<u8>> {
        match self.in_batch(blob) {
            Some(content) => Ok(content.to_vec()),
            None => self.repo.blob(blob),
        }
    }

    /// The size of an object, without reading it.
    pub fn size_of(&self, object: ObjectId) -> Result<usize> {
        match self.in_batch(object) {
            Some(content) => Ok(content.len()),
            None => self.repo.size_of(object),
        }
    }
}
