//! Reads blobs and commits, computes their ids, and makes commits.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use git2::{ObjectType, Oid};

use super::{GitConfig, Repo, failure, found, id, oid};
use crate::{
    Code, Error, Result,
    model::{ids::ObjectId, text::joined, tree::Mode},
};

impl Repo {
    /// Finds the commit that a revision, such as `main` or `HEAD~2`, names.
    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        let raw = self.worktree.as_ref().unwrap_or(&self.raw);
        let commit = retry_after_repack(&raw.odb()?, || raw.revparse_single(revision)?.peel_to_commit());
        commit.map(|commit| id(commit.id())).map_err(|_| {
            let hint = "Check its spelling, or fetch it first. A shallow or single-branch clone may lack it.";
            Error::new(Code::UnknownRevision, format!("{revision:?} names no commit"), hint)
        })
    }

    pub(super) fn find_commit(&self, commit: ObjectId) -> Result<git2::Commit<'_>> {
        Ok(retry_after_repack(&self.raw.odb()?, || self.raw.find_commit(oid(commit)))?)
    }

    /// Returns the id of a commit's top-level tree.
    pub fn tree_of(&self, commit: ObjectId) -> Result<ObjectId> {
        Ok(id(self.find_commit(commit)?.tree_id()))
    }

    /// Finds the best common ancestor of two commits. Returns `None` if they share no history.
    pub fn merge_base(&self, a: ObjectId, b: ObjectId) -> Result<Option<ObjectId>> {
        let base = retry_after_repack(&self.raw.odb()?, || self.raw.merge_base(oid(a), oid(b)));
        Ok(found(base)?.map(id))
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn reaches(&self, tip: ObjectId, commit: ObjectId) -> Result<bool> {
        Ok(tip == commit || self.merge_base(tip, commit)? == Some(commit))
    }

    /// Whether this is a shallow clone, which lacks the older part of its history.
    pub fn is_shallow(&self) -> bool {
        self.raw.is_shallow()
    }

    /// Whether the object is stored locally. A partial clone does not fetch it.
    pub fn has(&self, object: ObjectId) -> bool {
        self.raw.odb().is_ok_and(|store| store.exists(oid(object)))
    }

    /// In a partial clone, fetches those of `objects` that are missing.
    pub fn fetch(&self, objects: impl IntoIterator<Item = ObjectId>) -> Result<()> {
        let missing: BTreeSet<_> = objects.into_iter().filter(|object| !self.has(*object)).collect();
        if !missing.is_empty() {
            // `pack-objects` is the only command that fetches a list of objects in a single request. We run
            // it for that side effect, and discard the pack.
            let git = self.git(&["pack-objects", "--stdout", "--quiet", "--window=0"]);
            git.input(joined(missing, "\n") + "\n").null_stdout().run()?;
        }
        Ok(())
    }

    /// Reads a blob. A partial clone fetches the blob if it is missing.
    pub fn blob(&self, blob: ObjectId) -> Result<Vec<u8>> {
        self.read(blob, <[u8]>::to_vec)
    }

    /// Returns an object's size in bytes, without reading its content.
    pub fn size_of(&self, object: ObjectId) -> Result<usize> {
        self.fetch([object])?;
        let store = self.raw.odb()?;
        let (size, _kind) = retry_after_repack(&store, || store.read_header(oid(object)))?;
        Ok(size)
    }

    /// The directory in which Git LFS stores the content of files.
    pub fn lfs_objects(&self) -> Result<PathBuf> {
        let storage = found(self.raw.config()?.get_path("lfs.storage"))?;
        Ok(self.common_dir.join(storage.unwrap_or("lfs".into())).join("objects"))
    }

    /// Calls `use_content` with an object's content. A partial clone fetches the object if it is missing.
    pub(super) fn read<T>(&self, object: ObjectId, use_content: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let store = self.raw.odb()?;
        let stored = match found(retry_after_repack(&store, || store.read(oid(object))))? {
            Some(stored) => stored,
            None => {
                self.fetch([object])?;
                store.read(oid(object))?
            }
        };
        Ok(use_content(stored.data()))
    }

    /// Makes a commit for one of our own refs, with `work-package` as its author and committer.
    pub fn commit(
        &self,
        tree: ObjectId,
        parents: &[ObjectId],
        message: &str,
        at: jiff::Timestamp,
    ) -> Result<ObjectId> {
        self.write_now(|batch| batch.add_commit(tree, parents, message, at))
    }

    /// Computes the id of a blob with this content, without storing the blob.
    pub fn blob_id(&self, content: &[u8]) -> Result<ObjectId> {
        self.id_of(ObjectType::Blob, content)
    }

    /// Computes the id of an object with this content, without storing the object.
    pub(super) fn id_of(&self, kind: ObjectType, bytes: &[u8]) -> Result<ObjectId> {
        Ok(id(Oid::hash_object_ext(kind, bytes, self.raw.object_format())?))
    }

    /// Returns a commit's whole message. Bytes that are not UTF-8 are replaced.
    pub fn message_of(&self, commit: ObjectId) -> Result<String> {
        Ok(self.find_commit(commit)?.message_bytes().to_str_lossy().into_owned())
    }

    /// Returns a commit's committer date.
    pub fn time_of(&self, commit: ObjectId) -> Result<jiff::Timestamp> {
        Ok(jiff::Timestamp::from_second(self.find_commit(commit)?.time().seconds()).unwrap_or_default())
    }

    /// Makes a commit as the user, signed if their configuration says so. No hook runs.
    pub fn commit_as_user(&self, tree: ObjectId, parent: ObjectId, message: &str) -> Result<ObjectId> {
        let checkout = self.nearest_checkout();
        let mut git =
            checkout.git(&["commit-tree", "-p", &parent.to_string(), &tree.to_string()]).input(message);
        if GitConfig::read(&checkout, &self.common_dir)?.flag("commit.gpgsign", false) {
            git = git.arg("-S");
        }
        let output = git.config(&["i18n.commitEncoding=UTF-8"]).run()?;
        let commit = output.trim().to_str_lossy().parse().map_err(failure)?;
        self.note_loose_object(commit);
        Ok(commit)
    }

    /// Returns a function that computes a file's blob id from its raw bytes, without git's filters. The
    /// function can run on any thread, and returns `None` if the file cannot be read.
    pub fn raw_hasher(&self) -> impl Fn(&Path, Mode) -> Option<ObjectId> + Sync + use<> {
        let format = self.raw.object_format();
        move |path, mode| {
            let hashed = match mode {
                Mode::Symlink => {
                    let target = std::fs::read_link(path).ok()?;
                    Oid::hash_object_ext(ObjectType::Blob, target.as_os_str().as_encoded_bytes(), format)
                }
                _ => Oid::hash_file_ext(ObjectType::Blob, path, format),
            };
            hashed.ok().map(id)
        }
    }
}

/// Returns the content of a commit object with `work-package` as its author and committer. A parent that
/// is listed twice is written once.
pub(super) fn own_commit_content(
    tree: ObjectId,
    parents: &[ObjectId],
    message: &str,
    at: jiff::Timestamp,
) -> Vec<u8> {
    let signature = own_signature(at);
    let mut seen = BTreeSet::new();
    let parents: String = parents
        .iter()
        .filter(|parent| seen.insert(*parent))
        .map(|parent| format!("parent {parent}\n"))
        .collect();
    format!("tree {tree}\n{parents}author {signature}\ncommitter {signature}\n\n{message}\n").into_bytes()
}

/// Formats the name, email address and time for our own commits and reflog entries.
pub(super) fn own_signature(at: jiff::Timestamp) -> String {
    format!("work-package <work-package@localhost> {} +0000", at.as_second())
}

/// The path that a loose object has in the object directory `objects`.
pub(super) fn loose_path(objects: &Path, object: ObjectId) -> PathBuf {
    let name = object.to_string();
    objects.join(&name[..2]).join(&name[2..])
}

/// Calls `read`. After any error but "not found", makes libgit2 list the packs again and retries once.
///
/// A concurrent repack may remove a pack that the multi-pack-index names. Libgit2 then fails, because it
/// only lists the packs again when an object is not found. Newer versions of git write a multi-pack-index
/// without being asked.
pub(super) fn retry_after_repack<T>(
    store: &git2::Odb,
    read: impl Fn() -> Result<T, git2::Error>,
) -> Result<T, git2::Error> {
    match read() {
        Err(error) if error.code() != git2::ErrorCode::NotFound => {
            store.refresh()?;
            read()
        }
        result => result,
    }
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
        // Recreate the moment in a repack when the old pack is gone but its index is still there.
        run("cp .git/objects/pack/*.idx .; COMMIT; git repack -adq; mv *.idx .git/objects/pack");
        assert_eq!(repo.message_of(first).unwrap(), "one\n");
    }
}
