//! Blobs and commits.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use git2::{ObjectType, Oid};

use super::{Repo, failure, found, id, oid};
use crate::{
    Code, Error, Result,
    model::{ids::ObjectId, text::joined, tree::Mode},
};

impl Repo {
    /// The commit that a revision names.
    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        let raw = self.worktree.as_ref().unwrap_or(&self.raw);
        let commit = despite_repack(&raw.odb()?, || raw.revparse_single(revision)?.peel_to_commit());
        commit.map(|commit| id(commit.id())).map_err(|_| {
            let hint = "Check its spelling, or fetch it first. A shallow or single-branch clone may lack it.";
            Error::new(Code::UnknownRevision, format!("{revision:?} names no commit"), hint)
        })
    }

    pub(super) fn find_commit(&self, commit: ObjectId) -> Result<git2::Commit<'_>> {
        Ok(despite_repack(&self.raw.odb()?, || self.raw.find_commit(oid(commit)))?)
    }

    /// The tree of a commit.
    pub fn tree_of(&self, commit: ObjectId) -> Result<ObjectId> {
        Ok(id(self.find_commit(commit)?.tree_id()))
    }

    /// The best common ancestor of two commits.
    pub fn merge_base(&self, a: ObjectId, b: ObjectId) -> Result<Option<ObjectId>> {
        Ok(found(despite_repack(&self.raw.odb()?, || self.raw.merge_base(oid(a), oid(b))))?.map(id))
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
        self.raw.odb().is_ok_and(|store| store.exists(oid(object)))
    }

    /// Has git fetch those of `objects` that a partial clone lacks.
    pub fn fetch(&self, objects: impl IntoIterator<Item = ObjectId>) -> Result<()> {
        let missing: BTreeSet<_> = objects.into_iter().filter(|object| !self.has(*object)).collect();
        if !missing.is_empty() {
            // This is the one command that fetches a list in a single request. Its pack is of no use.
            let git = self.git(&["pack-objects", "--stdout", "--quiet", "--window=0"]);
            git.input(joined(missing, "\n") + "\n").null_stdout().run()?;
        }
        Ok(())
    }

    /// The content of a blob.
    pub fn blob(&self, blob: ObjectId) -> Result<Vec<u8>> {
        self.read(blob, <[u8]>::to_vec)
    }

    /// The size of an object, without reading it.
    pub fn size_of(&self, object: ObjectId) -> Result<usize> {
        self.fetch([object])?;
        let store = self.raw.odb()?;
        Ok(despite_repack(&store, || store.read_header(oid(object)))?.0)
    }

    /// Where Git LFS keeps its content.
    pub fn lfs_objects(&self) -> Result<PathBuf> {
        let storage = found(self.raw.config()?.get_path("lfs.storage"))?;
        Ok(self.common_dir.join(storage.unwrap_or("lfs".into())).join("objects"))
    }

    /// Passes an object's content to `take`, wherever it is.
    pub(super) fn read<T>(&self, object: ObjectId, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let store = self.raw.odb()?;
        let stored = match found(despite_repack(&store, || store.read(oid(object))))? {
            Some(stored) => stored,
            None => self.fetch([object]).and_then(|()| Ok(store.read(oid(object))?))?,
        };
        Ok(take(stored.data()))
    }

    /// Makes a commit in the tool's own name, for its own refs.
    pub fn commit(
        &self,
        tree: ObjectId,
        parents: &[ObjectId],
        message: &str,
        at: jiff::Timestamp,
    ) -> Result<ObjectId> {
        self.write_now(|batch| batch.add_commit(tree, parents, message, at))
    }

    /// The id that a blob with this content has.
    pub fn blob_id(&self, content: &[u8]) -> Result<ObjectId> {
        self.id_of(ObjectType::Blob, content)
    }

    /// The id that an object with this content has.
    pub(super) fn id_of(&self, kind: ObjectType, bytes: &[u8]) -> Result<ObjectId> {
        Ok(id(Oid::hash_object_ext(kind, bytes, self.raw.object_format())?))
    }

    /// The message of a commit.
    pub fn message_of(&self, commit: ObjectId) -> Result<String> {
        Ok(self.find_commit(commit)?.message_bytes().to_str_lossy().into_owned())
    }

    /// When a commit was made.
    pub fn time_of(&self, commit: ObjectId) -> Result<jiff::Timestamp> {
        Ok(jiff::Timestamp::from_second(self.find_commit(commit)?.time().seconds()).unwrap_or_default())
    }

    /// Makes a commit as the user, signed if their configuration says so. No hook runs.
    pub fn commit_as_user(&self, tree: ObjectId, parent: ObjectId, message: &str) -> Result<ObjectId> {
        let checkout = self.nearest_checkout();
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
        self.note_loose_object(made);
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

/// The content of a commit in the tool's own name.
pub(super) fn own_commit(
    tree: ObjectId,
    parents: &[ObjectId],
    message: &str,
    at: jiff::Timestamp,
) -> Vec<u8> {
    let who = own_signature(at);
    let mut seen = BTreeSet::new();
    let parents: String = parents
        .iter()
        .filter(|parent| seen.insert(*parent))
        .map(|parent| format!("parent {parent}\n"))
        .collect();
    format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\n{message}\n").into_bytes()
}

/// The name, address and time that the tool signs its commits and reflog entries with.
pub(super) fn own_signature(at: jiff::Timestamp) -> String {
    format!("work-package <work-package@localhost> {} +0000", at.as_second())
}

/// Where a loose object is, in the store at `objects`.
pub(super) fn loose_path(objects: &Path, object: ObjectId) -> PathBuf {
    let name = object.to_string();
    objects.join(&name[..2]).join(&name[2..])
}

/// Calls `read`. If that fails, has libgit2 list the packs again, and calls it a second time.
///
/// A concurrent repack may remove a pack that the multi-pack-index names. Libgit2 then fails, since it
/// lists the packs again by itself only when an object is not found. Newer gits write that index unasked.
pub(super) fn despite_repack<T>(
    store: &git2::Odb,
    read: impl Fn() -> Result<T, git2::Error>,
) -> Result<T, git2::Error> {
    read().or_else(|error| match error.code() {
        git2::ErrorCode::NotFound => Err(error),
        _ => store.refresh().and_then(|()| read()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_read_after_a_repack_has_removed_the_pack_that_an_index_names() {
        let dir = tempfile::tempdir().unwrap();
        let run = |script: &str| {
            let commit =
                "git -c user.name=Test -c user.email=test@example.invalid commit -q --allow-empty -m one";
            let mut shell = crate::os::process::command("sh");
            shell.args(["-ec", &script.replace("COMMIT", commit)]).current_dir(&dir);
            assert!(shell.env("GIT_CONFIG_GLOBAL", "/dev/null").status().unwrap().success());
        };
        run("git init -q; COMMIT; git repack -adq; git multi-pack-index write");
        let repo = Repo::discover(dir.path()).unwrap();
        let first = repo.reference("HEAD").unwrap().unwrap();
        assert!(repo.has(first));
        // This is the moment at which the old pack is gone and its index is not.
        run("cp .git/objects/pack/*.idx .; COMMIT; git repack -adq; mv *.idx .git/objects/pack");
        assert_eq!(repo.message_of(first).unwrap(), "one\n");
    }
}
