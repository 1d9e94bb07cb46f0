//! A directory of working files, with its HEAD and its index.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::{Repo, command::Git, failure, found, id, open_git_dir};
use crate::{
    Result,
    error::IoContext,
    model::{
        ids::{Branch, ObjectId},
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
    os::{disk, lock::Lock},
};

/// The main checkout or a linked worktree. Git is always told both directories, so what a worker
/// does to the `.git` file misleads nothing.
#[derive(Debug, Clone, PartialEq)]
pub struct Checkout {
    /// The working files.
    pub dir: PathBuf,
    /// Its own git directory.
    pub git_dir: PathBuf,
}

/// Where a checkout's HEAD points.
#[derive(Debug, Clone, Default)]
pub struct Head {
    /// Its commit, unless the branch is unborn.
    pub commit: Option<ObjectId>,
    /// Its branch, unless it is detached.
    pub branch: Option<Branch>,
}

/// How an index differs from a tree.
#[derive(Debug, Default)]
pub struct IndexView {
    pub changes: Vec<Change>,
    pub unmerged: Vec<RepoPath>,
}

impl Checkout {
    pub(super) fn git(&self, args: &[&str]) -> Git<'_> {
        Git::new(&self.git_dir, Some(&self.dir), args)
    }

    /// A git directory by itself, for what needs no working files.
    pub fn without_files(git_dir: PathBuf) -> Self {
        Self { dir: git_dir.clone(), git_dir }
    }

    /// Git's name for the worktree. The main checkout's is empty.
    pub fn name(&self) -> String {
        let linked = self.git_dir.join("commondir").exists();
        self.git_dir.file_name().filter(|_| linked).unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn head(&self) -> Result<Head> {
        head_of(&open_git_dir(&self.git_dir)?)
    }

    /// The git operation that is under way, if one is.
    pub fn operation(&self) -> Result<Option<&'static str>> {
        for (marker, name) in
            [("rebase-merge", "rebase"), ("rebase-apply", "rebase"), ("MERGE_HEAD", "merge")]
        {
            if disk::exists(&self.git_dir.join(marker))? {
                return Ok(Some(name));
            }
        }
        // These two are refs, which a reftable keeps in no file of their own.
        let repository =
            self.git_dir.join("reftable").exists().then(|| open_git_dir(&self.git_dir)).transpose()?;
        for (name, operation) in [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
            let in_table =
                repository.as_ref().map(|raw| found(raw.find_reference(name))).transpose()?.flatten();
            if in_table.is_some() || disk::exists(&self.git_dir.join(name))? {
                return Ok(Some(operation));
            }
        }
        Ok(None)
    }

    /// Whether a rebase or a bisection here has detached HEAD from `branch`, and will return to it.
    pub fn returns_to(&self, branch: &Branch) -> Result<bool> {
        for name in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
            let named = disk::read_regular(&self.git_dir.join(name))?.unwrap_or_default();
            if named.to_str_lossy().trim().trim_start_matches("refs/heads/") == branch.as_str() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether its directory is there, with `branch` checked out.
    pub fn has_branch(&self, branch: &Branch) -> Result<bool> {
        let (is_linked, started) = (disk::parent(&self.git_dir).ends_with("worktrees"), Instant::now());
        loop {
            let error = match self.head() {
                Ok(head) => return Ok(head.branch.as_ref() == Some(branch) && disk::exists(&self.dir)?),
                Err(error) => error,
            };
            // Another command is removing this worktree, or has only begun to make it.
            if is_linked && !(disk::exists(&self.dir)? && disk::exists(&self.git_dir.join("commondir"))?) {
                return Ok(false);
            }
            // `git worktree add` writes its files one by one, so a failure counts only if it lasts.
            if !is_linked || started.elapsed() > Duration::from_secs(2) {
                return Err(error.about(self.dir.display()));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// How the index differs from `tree`. Git skips what its tree cache shows to be the same.
    pub fn index_against(&self, tree: ObjectId) -> Result<IndexView> {
        if super::index::holds(&self.git_dir.join("index"), tree) {
            return Ok(IndexView::default());
        }
        let args = [
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--ignore-submodules=none",
        ];
        let listing = self
            .git(&args)
            .arg(tree.to_string())
            .arg("--")
            .config(&["index.threads=1", "core.preloadIndex=false"])
            .run()?;
        let mut view = IndexView::default();
        let mut fields = listing.split_str("\0");
        while let Some((meta, path)) = fields.next().zip(fields.next()) {
            let node = |mode: &str, id: &str| {
                Some(TreeEntry {
                    mode: Mode::from_bits(u32::from_str_radix(mode, 8).ok()?)?,
                    id: id.parse().ok()?,
                })
            };
            let path = RepoPath::new(path);
            match meta.to_str_lossy().trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] {
                [.., "U"] => view.unmerged.push(path),
                [old_mode, new_mode, old, new, _] => {
                    view.changes.push(Change { path, old: node(old_mode, old), new: node(new_mode, new) })
                }
                _ => return Err(failure(format!("git diff-index printed {:?}", meta.as_bstr()))),
            }
        }
        view.changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(view)
    }

    /// Registers a worktree with no files at `dir`, at `commit`. Its `branch` is made or moved there.
    /// Git passes this checkout's sparse settings on to it.
    pub fn add_worktree(
        &self,
        dir: &Path,
        commit: ObjectId,
        branch: Option<&Branch>,
        lock: &Lock,
    ) -> Result<Checkout> {
        let git = Git::new(&self.git_dir, None, &["worktree", "add", "--quiet", "--no-checkout"]);
        let git = match branch {
            Some(branch) => git.arg("--no-track").arg("-B").arg(branch.as_str()),
            None => git.arg("--detach"),
        };
        git.arg(dir).arg(commit.to_string()).holding(lock).run()?;
        let git_dir = linked_git_dir(dir)?
            .ok_or_else(|| failure(format!("git made no worktree at {}", dir.display())))?;
        let checkout = Checkout { dir: dir.to_owned(), git_dir };
        checkout.share_keys(disk::parent(disk::parent(&checkout.git_dir))).map(|()| checkout)
    }

    /// Git-crypt looks for its keys in each worktree's own git directory, and they are only in the shared one.
    pub(super) fn share_keys(&self, common_dir: &Path) -> Result<()> {
        let (keys, link) = (common_dir.join("git-crypt"), self.git_dir.join("git-crypt"));
        if disk::exists(&keys)? { std::os::unix::fs::symlink(&keys, &link).with_path(&link) } else { Ok(()) }
    }

    /// The file of the patterns that a sparse checkout has.
    pub fn sparse_file(&self) -> PathBuf {
        self.git_dir.join("info/sparse-checkout")
    }

    /// Puts HEAD on `branch`, and touches no file.
    pub fn attach(&self, branch: &Branch, lock: &Lock) -> Result<()> {
        self.git(&["symbolic-ref", "HEAD", &branch.to_ref()]).holding(lock).run().map(drop)
    }

    /// The files that git calls changed or new. It is a hint, and no part of the guard.
    pub fn dirty_paths(&self) -> Result<Vec<RepoPath>> {
        let status =
            self.git(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]).run()?;
        Ok(status.split_str("\0").filter_map(|entry| entry.get(3..)).map(RepoPath::new).collect())
    }

    /// Those of `values` that some tracked file has. If git cannot say, there are none.
    pub fn found_in_tracked_files(&self, values: &[&str]) -> BTreeSet<String> {
        let git = self.git(&["grep", "--no-color", "--no-line-number", "--no-column", "-hoIF", "-f", "-"]);
        let found = git.input(values.join("\n")).run().unwrap_or_default();
        found.lines().map(|line| line.to_str_lossy().into_owned()).collect()
    }

    /// Those of `paths` that Git LFS stores.
    pub fn stored_by_lfs(&self, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
        let listing = self.git(&["check-attr", "-z", "--stdin", "filter"]).paths(paths).run()?;
        let fields: Vec<_> = listing.split_str("\0").collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .filter(|[_, _, filter]| *filter == b"lfs")
            .map(|[path, ..]| RepoPath::new(path))
            .collect())
    }

    /// The untracked files that match `patterns`, which are in gitignore syntax.
    pub fn untracked_matching(&self, patterns: &str) -> Result<Vec<RepoPath>> {
        let file = tempfile::NamedTempFile::new()
            .and_then(|file| fs::write(&file, patterns).map(|()| file))
            .with_path(std::env::temp_dir())?;
        let listed = self
            .git(&["ls-files", "-z", "--others", "--ignored", "--exclude-from"])
            .arg(file.path())
            .run()?;
        Ok(listed
            .split_str("\0")
            .filter(|path| !path.is_empty() && !path.ends_with(b"/"))
            .map(RepoPath::new)
            .collect())
    }
}

fn head_of(raw: &git2::Repository) -> Result<Head> {
    let head = raw.find_reference("HEAD")?;
    let branch = head.symbolic_target_bytes().and_then(|name| Branch::from_ref(name.to_str().ok()?));
    Ok(Head { commit: found(raw.refname_to_id("HEAD"))?.map(id), branch })
}

impl Repo {
    /// The HEAD of the place that the caller stands in.
    pub fn head(&self) -> Result<Head> {
        head_of(self.worktree.as_ref().unwrap_or(&self.raw))
    }

    /// The main checkout. In a bare repository both of its directories are the repository.
    pub fn main_checkout(&self) -> Checkout {
        Checkout { dir: self.home.clone(), git_dir: self.common_dir.clone() }
    }

    /// The git directory of the checkout that git calls `name`.
    pub fn git_dir_of(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.common_dir.clone() } else { self.common_dir.join("worktrees").join(name) }
    }

    /// The linked worktree with this git directory, at the place that git has on record.
    pub fn linked(&self, git_dir: &Path) -> Result<Option<Checkout>> {
        let link = git_dir.join("gitdir");
        let Some(text) = fs::read(&link).if_exists(&link)? else { return Ok(None) };
        let dir = disk::parent(&git_dir.join(text.trim_end().to_path_lossy())).to_owned();
        Ok(Some(Checkout { dir: dir.canonicalize().unwrap_or(dir), git_dir: git_dir.to_owned() }))
    }

    /// Every checkout that git has on record, be its directory there or not.
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let main = (self.home != self.common_dir).then(|| Ok(self.main_checkout()));
        let linked = disk::list(&self.common_dir.join("worktrees"))?;
        main.into_iter().chain(linked.iter().filter_map(|git_dir| self.linked(git_dir).transpose())).collect()
    }

    /// The checkout that the caller stands in, or else the main one.
    pub fn nearest_checkout(&self) -> Checkout {
        self.here.clone().unwrap_or_else(|| self.main_checkout())
    }
}

/// The git directory that `dir/.git` is or points at, if that exists.
pub fn linked_git_dir(dir: &Path) -> Result<Option<PathBuf>> {
    let link = dir.join(".git");
    let target = match disk::read_regular(&link)? {
        Some(text) => {
            dir.join(text.trim_end().strip_prefix(b"gitdir: ").unwrap_or(b".git/none").to_path_lossy())
        }
        None => link,
    };
    target.canonicalize().if_exists(&target)
}
