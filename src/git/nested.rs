//! Submodules, and other repositories inside a checkout.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use walkdir::{DirEntry, WalkDir};

use super::{Checkout, found, open};
use crate::{
    Result,
    error::IoContext,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
    os::disk,
};

impl Checkout {
    /// Opens the directory `path` as a checkout, if it is the top of another repository.
    pub fn nested(&self, path: &RepoPath) -> Result<Option<Checkout>> {
        let dir = self.dir.join(path);
        match found(open(&dir, git2::RepositoryOpenFlags::NO_SEARCH))? {
            Some(repository) if !repository.is_bare() => {
                Ok(Some(Checkout { dir, git_dir: repository.path().to_owned() }))
            }
            _ => Ok(None),
        }
    }

    /// Whether `git status` reports anything uncommitted. This is for nested repositories, which
    /// have no stat cache and so cannot be scanned.
    pub fn is_dirty(&self) -> Result<bool> {
        let status = self
            .git(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
            .run()?;
        Ok(!status.is_empty())
    }

    /// The path and the checkout of each submodule that is checked out.
    pub fn submodules(&self) -> Result<Vec<(RepoPath, Checkout)>> {
        let mut submodules = Vec::new();
        for (path, _commit) in self.submodule_pointers()? {
            if let Some(checkout) = self.nested(&path)? {
                submodules.push((path, checkout));
            }
        }
        Ok(submodules)
    }

    /// The name and the git directory of each submodule, at any depth, whether or not it is checked out.
    pub fn submodule_git_dirs(&self) -> Result<Vec<(RepoPath, PathBuf)>> {
        let modules = self.git_dir.join("modules");
        if !disk::exists(&modules)? {
            return Ok(Vec::new());
        }
        let mut git_dirs = Vec::new();
        for entry in WalkDir::new(&modules).into_iter().filter_entry(may_lead_to_git_dir) {
            let directory = entry.with_path(&modules)?.into_path();
            if is_git_dir(&directory) {
                git_dirs.push((RepoPath::of(&directory, &modules), directory));
            }
        }
        Ok(git_dirs)
    }

    /// The path and the commit of each submodule in the index.
    pub fn submodule_pointers(&self) -> Result<Vec<(RepoPath, ObjectId)>> {
        let listing = self.git(&["ls-files", "--stage", "-z"]).run()?;
        Ok(listing.split_str("\0").filter_map(parse_index_gitlink).collect())
    }

    /// The path and the entry of each submodule in `commit`.
    pub fn submodule_pointers_in(&self, commit: ObjectId) -> Result<Vec<(RepoPath, TreeEntry)>> {
        let listing = self.git(&["ls-tree", "-r", "-z", "--full-tree", &commit.to_string()]).run()?;
        Ok(listing.split_str("\0").filter_map(parse_tree_gitlink).collect())
    }

    /// Fetches `commit` from `source`, and returns the name of a new ref that keeps it reachable.
    ///
    /// `source` gets a remote-tracking ref, as it would after a push. That shows that `source` no
    /// longer has the only copy.
    pub fn keep_commit(&self, source: &Checkout, commit: ObjectId) -> Result<String> {
        let commit_id = commit.to_string();
        let landed_ref = format!("refs/work-package/landed/{commit}");
        let tracking_ref = format!("refs/remotes/work-package/{commit}");
        self.fetch_commit(source, commit)?;
        self.git(&["update-ref", &landed_ref, &commit_id]).run()?;
        source.git(&["update-ref", &tracking_ref, &commit_id]).run()?;
        Ok(landed_ref)
    }
}

/// Parses a record of `git ls-files --stage`, if it is a submodule's: `160000 ID STAGE<tab>PATH`.
fn parse_index_gitlink(record: &[u8]) -> Option<(RepoPath, ObjectId)> {
    let (id_and_stage, path) = record.strip_prefix(b"160000 ")?.split_once_str("\t")?;
    let commit = id_and_stage.to_str().ok()?.split(' ').next()?.parse().ok()?;
    Some((RepoPath::new(path), commit))
}

/// Parses a record of `git ls-tree`, if it is a submodule's: `160000 commit ID<tab>PATH`.
fn parse_tree_gitlink(record: &[u8]) -> Option<(RepoPath, TreeEntry)> {
    let (id, path) = record.strip_prefix(b"160000 commit ")?.split_once_str("\t")?;
    let id = id.to_str().ok()?.parse().ok()?;
    Some((RepoPath::new(path), TreeEntry { mode: Mode::Submodule, id }))
}

/// Whether the walk of `modules` should enter `entry`. Inside a git directory, only its own `modules`
/// can contain more of them, so `objects` and the rest are skipped.
fn may_lead_to_git_dir(entry: &DirEntry) -> bool {
    if entry.depth() == 0 {
        return true;
    }
    let is_inside_git_dir = || entry.path().parent().is_some_and(is_git_dir);
    entry.file_type().is_dir() && (entry.file_name() == "modules" || !is_inside_git_dir())
}

fn is_git_dir(directory: &Path) -> bool {
    directory.join("HEAD").is_file() && directory.join("objects").is_dir()
}
