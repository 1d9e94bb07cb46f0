//! Finds objects that are missing or damaged, rebuilds them where that is possible, and exports commits.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use git2::ObjectType;

use super::{Repo, failure, hashing::PLAIN_INDEX, objects::own_commit_content};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, text::joined},
    os::disk,
};

impl Repo {
    /// Whether the repository has these commits and every object that they refer to. Objects that a branch
    /// can reach are assumed to be present.
    pub fn has_all_objects(&self, commits: &[ObjectId]) -> bool {
        if commits.is_empty() {
            return true;
        }
        if !commits.iter().all(|commit| self.has(*commit)) {
            return false;
        }
        let args = [
            "rev-list",
            "--quiet",
            "--objects",
            "--missing=allow-promisor",
            "--stdin",
            "--not",
            "--branches",
        ];
        self.git(&args).input(joined(commits, "\n")).run().is_ok()
    }

    /// Lists the loose objects whose files are empty. A power cut can leave such files.
    pub fn empty_object_files(&self) -> Result<Vec<PathBuf>> {
        let has_hex_name = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit))
        };
        let mut empty = Vec::new();
        for directory in disk::list(&self.objects_dir())?.into_iter().filter(has_hex_name) {
            for file in disk::list(&directory)?.into_iter().filter(has_hex_name) {
                if file.metadata().if_exists(&file)?.is_some_and(|metadata| metadata.len() == 0) {
                    empty.push(file);
                }
            }
        }
        Ok(empty)
    }

    /// Applies the file `patch` to `base`, stores the resulting tree, and returns its id.
    pub fn apply_patch(&self, base: ObjectId, patch: &Path) -> Result<ObjectId> {
        let temp_dir = tempfile::tempdir().with_path(std::env::temp_dir())?;
        let git = |args: &[&str]| {
            self.git(args)
                .config(PLAIN_INDEX)
                .config(&["core.fsync=loose-object"])
                .env("GIT_INDEX_FILE", temp_dir.path().join("index"))
        };
        git(&["read-tree", &base.to_string()]).run()?;
        git(&["apply", "--cached", "--allow-empty", "--whitespace=nowarn"]).arg(patch).run()?;
        git(&["write-tree"]).run()?.trim().to_str_lossy().parse().map_err(failure)
    }

    /// Rebuilds the lost commit `wanted`, which [`commit`](Self::commit) made, and returns whether that worked.
    ///
    /// Only the commit's date is unknown, so this tries each second in the hour before `latest` until the
    /// id matches.
    pub fn rebuild_commit(
        &self,
        wanted: ObjectId,
        tree: ObjectId,
        parent: ObjectId,
        message: &str,
        latest: jiff::Timestamp,
    ) -> Result<bool> {
        for seconds_earlier in 0..3600 {
            let at = latest - jiff::SignedDuration::from_secs(seconds_earlier);
            let content = own_commit_content(tree, &[parent], message, at);
            if self.id_of(ObjectType::Commit, &content)? == wanted {
                self.commit(tree, &[parent], message, at)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the ref `name` to a git bundle, leaving out the `known` commits and their ancestors.
    pub fn bundle(&self, file: &Path, name: &str, known: &[ObjectId]) -> Result<()> {
        let mut git = self.git(&["bundle", "create", "--quiet"]).arg(file).arg(name);
        for commit in known {
            git = git.arg(format!("^{commit}"));
        }
        git.run()?;
        Ok(())
    }
}
