//! Submodules, and other repositories inside a checkout.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use walkdir::WalkDir;

use super::{Checkout, found, open};
use crate::{
    Result,
    error::IoContext,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
};

impl Checkout {
    /// The repository of its own that the directory `path` holds.
    pub fn nested(&self, path: &RepoPath) -> Result<Option<Checkout>> {
        let dir = self.dir.join(path);
        let opened = open(&dir, git2::RepositoryOpenFlags::NO_SEARCH);
        Ok(found(opened)?
            .filter(|raw| !raw.is_bare())
            .map(|raw| Checkout { dir, git_dir: raw.path().to_owned() }))
    }

    /// Whether git sees anything uncommitted. A nested repository has no scan record.
    pub fn is_dirty(&self) -> Result<bool> {
        let status = self
            .git(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
            .run()?;
        Ok(!status.is_empty())
    }

    /// The git directories of its submodules by name, be they checked out or not.
    pub fn submodule_git_dirs(&self) -> Result<Vec<(RepoPath, PathBuf)>> {
        let (modules, mut git_dirs) = (self.git_dir.join("modules"), Vec::new());
        if !crate::os::disk::exists(&modules)? {
            return Ok(git_dirs);
        }
        let directories = WalkDir::new(&modules).into_iter().filter_entry(|entry| {
            let is_content = entry.file_name() != "modules" && entry.path().parent().is_some_and(is_git_dir);
            entry.depth() == 0 || (entry.file_type().is_dir() && !is_content)
        });
        for entry in directories {
            let directory = entry.with_path(&modules)?.into_path();
            git_dirs.extend(is_git_dir(&directory).then(|| (RepoPath::of(&directory, &modules), directory)));
        }
        Ok(git_dirs)
    }

    /// The submodules in its index, with their commits.
    pub fn submodule_pointers(&self) -> Result<Vec<(RepoPath, ObjectId)>> {
        let listing = self.git(&["ls-files", "--stage", "-z"]).run()?;
        let pointer = |entry: &[u8]| {
            let (meta, path) = entry.strip_prefix(b"160000 ")?.split_once_str("\t")?;
            Some((RepoPath::new(path), meta.to_str().ok()?.split(' ').next()?.parse().ok()?))
        };
        Ok(listing.split_str("\0").filter_map(pointer).collect())
    }

    /// The submodules that `commit` points at.
    pub fn pointers_in(&self, commit: ObjectId) -> Result<Vec<(RepoPath, TreeEntry)>> {
        let listing = self.git(&["ls-tree", "-r", "-z", "--full-tree", &commit.to_string()]).run()?;
        let pointer = |entry: &[u8]| {
            let (id, path) = entry.strip_prefix(b"160000 commit ")?.split_once_str("\t")?;
            Some((
                RepoPath::new(path),
                TreeEntry { mode: Mode::Submodule, id: id.to_str().ok()?.parse().ok()? },
            ))
        };
        Ok(listing.split_str("\0").filter_map(pointer).collect())
    }

    /// Fetches `commit` from `source`, and gives the ref that now keeps it.
    ///
    /// `source` gets a remote-tracking ref, as after a push, to show that it no longer has the only copy.
    pub fn keep_commit(&self, source: &Checkout, commit: ObjectId) -> Result<String> {
        let (name, commit_id) = (format!("refs/work-package/landed/{commit}"), commit.to_string());
        self.fetch_commit(source, commit)?;
        self.git(&["update-ref", &name, &commit_id]).run()?;
        source.git(&["update-ref", &format!("refs/remotes/work-package/{commit}"), &commit_id]).run()?;
        Ok(name)
    }

    /// Its submodules that are checked out.
    pub fn submodules(&self) -> Result<Vec<(RepoPath, Checkout)>> {
        let checked_out = |path: RepoPath| Ok(self.nested(&path)?.map(|inner| (path, inner)));
        self.submodule_pointers()?.into_iter().filter_map(|(path, _)| checked_out(path).transpose()).collect()
    }
}

fn is_git_dir(directory: &Path) -> bool {
    directory.join("HEAD").is_file() && directory.join("objects").is_dir()
}
