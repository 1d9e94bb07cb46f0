//! Finds and makes up for objects that are gone, and moves commits out of the repository.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Repo, failure};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, text::joined},
    os::disk,
};

impl Repo {
    /// Whether the repository has these commits and all that they need. What a branch has is taken on trust.
    pub fn is_whole(&self, commits: &[ObjectId]) -> bool {
        let git = self.git(&[
            "rev-list",
            "--quiet",
            "--objects",
            "--missing=allow-promisor",
            "--stdin",
            "--not",
            "--branches",
        ]);
        commits.iter().all(|commit| self.has(*commit))
            && (commits.is_empty() || git.input(joined(commits, "\n")).run().is_ok())
    }

    /// The files of loose objects that have no content, as a power cut leaves them.
    pub fn empty_object_files(&self) -> Result<Vec<PathBuf>> {
        let is_hex = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit))
        };
        let mut empty = Vec::new();
        for folder in disk::list(&self.common_dir.join("objects"))?.into_iter().filter(is_hex) {
            for file in disk::list(&folder)?.into_iter().filter(is_hex) {
                if file.metadata().if_exists(&file)?.is_some_and(|found| found.len() == 0) {
                    empty.push(file);
                }
            }
        }
        Ok(empty)
    }

    /// Stores the tree that `patch` makes of `base`.
    pub fn apply_patch(&self, base: ObjectId, patch: &Path) -> Result<ObjectId> {
        let scratch = tempfile::tempdir().with_path(std::env::temp_dir())?;
        let git = |args: &[&str]| {
            self.git(args)
                .config(super::hashing::PLAIN_INDEX)
                .config(&["core.fsync=loose-object"])
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git(&["read-tree", &base.to_string()]).run()?;
        git(&["apply", "--cached", "--allow-empty", "--whitespace=nowarn"]).arg(patch).run()?;
        git(&["write-tree"]).run()?.trim().to_str_lossy().parse().map_err(failure)
    }

    /// Stores again the commit `wanted`, which [`commit`](Self::commit) made in the hour before `latest`. Says whether it could.
    pub fn commit_again(
        &self,
        wanted: ObjectId,
        tree: ObjectId,
        parent: ObjectId,
        message: &str,
        latest: jiff::Timestamp,
    ) -> Result<bool> {
        for ago in 0..3600 {
            let at = latest - jiff::SignedDuration::from_secs(ago);
            if self
                .id_of(git2::ObjectType::Commit, &super::objects::own_commit(tree, &[parent], message, at))?
                == wanted
            {
                return self.commit(tree, &[parent], message, at).map(|_| true);
            }
        }
        Ok(false)
    }

    /// Writes a bundle of the ref `name`, without the history of `known`.
    pub fn bundle(&self, file: &Path, name: &str, known: &[ObjectId]) -> Result<()> {
        let git = self.git(&["bundle", "create", "--quiet"]).arg(file).arg(name);
        known.iter().fold(git, |git, commit| git.arg(format!("^{commit}"))).run().map(drop)
    }
}
