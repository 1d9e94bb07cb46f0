//! Submodules, and other repositories inside a checkout.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Checkout, found};
use crate::{Result, error::At, model::path::RepoPath};

impl Checkout {
    /// The repository of its own that the directory `path` holds.
    pub fn nested(&self, path: &RepoPath) -> Result<Option<Checkout>> {
        let dir = self.dir.join(path);
        let opened = git2::Repository::open_ext(&dir, git2::RepositoryOpenFlags::NO_SEARCH, [] as [&Path; 0]);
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

    /// Whether it has a commit that no remote has.
    pub fn has_own_commits(&self) -> Result<bool> {
        Ok(!self.git(&["rev-list", "-1", "--all", "--not", "--remotes", "--tags"]).run()?.is_empty())
    }

    /// The git directories, by name, of its submodules with commits that no remote has, be they checked out or not.
    pub fn unpushed_submodules(&self) -> Result<Vec<(RepoPath, PathBuf)>> {
        let (modules, mut unpushed) = (self.git_dir.join("modules"), Vec::new());
        let directories = WalkDir::new(&modules).into_iter().filter_entry(|entry| {
            let is_content = entry.file_name() != "modules" && entry.path().parent().is_some_and(is_git_dir);
            entry.depth() == 0 || (entry.file_type().is_dir() && !is_content)
        });
        for entry in directories.take_while(|_| modules.exists()) {
            let git_dir = entry.at(&modules)?.into_path();
            if is_git_dir(&git_dir)
                && (Checkout { dir: git_dir.clone(), git_dir: git_dir.clone() }).has_own_commits()?
            {
                unpushed.push((RepoPath::of(&git_dir, &modules), git_dir));
            }
        }
        Ok(unpushed)
    }

    /// Moves the submodules at `paths` to the commits that the index has, and fetches those if need be.
    pub fn update_submodules(&self, paths: &[RepoPath]) -> Result<()> {
        let git = self.git(&["submodule", "--quiet", "update", "--checkout", "--recursive", "--"]);
        let git = paths.iter().fold(git, |git, path| git.arg(path.as_ref() as &Path));
        if paths.is_empty() { Ok(()) } else { git.env("GIT_LITERAL_PATHSPECS", "1").run().map(drop) }
    }
}

fn is_git_dir(directory: &Path) -> bool {
    directory.join("HEAD").is_file() && directory.join("objects").is_dir()
}
