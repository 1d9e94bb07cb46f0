//! Private checkouts and their submodules. Only this tool uses them, and `git worktree list` does not
//! show them.

use std::{fs, path::Path};

use bstr::ByteSlice;

use super::{Checkout, Repo, found, oid, open_git_dir};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, path::RepoPath},
    os::disk,
};

impl Checkout {
    /// Sets up this checkout's git directory, with HEAD detached at `commit`. Like a linked worktree's,
    /// it shares the repository's objects, refs and configuration.
    ///
    /// If the git directory exists already, only its index and its submodules are kept.
    pub fn make_private(
        &self,
        repo: &Repo,
        commit: ObjectId,
        sparse_patterns: Option<Vec<u8>>,
    ) -> Result<()> {
        self.clear_git_dir()?;
        self.write_in_git_dir("commondir", &path_as_line(&repo.common_dir))?;
        self.write_in_git_dir("gitdir", &path_as_line(&self.git_dir))?;
        self.link_git_crypt_keys(&repo.common_dir)?;
        if let Some(patterns) = sparse_patterns {
            self.write_in_git_dir("info/sparse-checkout", &patterns)?;
            self.write_in_git_dir("config.worktree", b"[core]\n\tsparseCheckout = true\n")?;
        }
        self.create_detached_head(repo, commit)
    }

    /// Removes everything in the git directory except the index and the submodules.
    fn clear_git_dir(&self) -> Result<()> {
        let is_real_directory = self.git_dir.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if !is_real_directory {
            disk::remove_tree(&self.git_dir)?;
        }
        for path in disk::list(&self.git_dir)? {
            if !path.ends_with("index") && !path.ends_with("modules") {
                disk::remove_tree(&path)?;
            }
        }
        Ok(())
    }

    fn create_detached_head(&self, repo: &Repo, commit: ObjectId) -> Result<()> {
        if !repo.has_reftable() {
            return self.write_in_git_dir("HEAD", format!("{commit}\n").as_bytes());
        }
        // With a reftable, the `HEAD` file is only a placeholder. The real HEAD is in the table.
        self.write_in_git_dir("HEAD", b"ref: refs/heads/.invalid\n")?;
        self.write_in_git_dir("reftable/tables.list", b"")?;
        self.git(&["update-ref", "--no-deref", "HEAD", &commit.to_string()]).run()?;
        Ok(())
    }

    fn write_in_git_dir(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.git_dir.join(name);
        fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
        fs::write(&path, bytes).with_path(&path)
    }

    /// Creates an empty repository at `dir`, with the same object format as `commit`. It gets the
    /// `origin` URL of `source`, because Git LFS and nested submodules need one.
    pub fn init_like(dir: &Path, source: &Checkout, commit: ObjectId) -> Result<Checkout> {
        let checkout = Checkout { dir: dir.to_owned(), git_dir: dir.join(".git") };
        let format = if commit.as_bytes().len() == 20 { "sha1" } else { "sha256" };
        checkout.git(&["init", "--quiet", "--template=", "--object-format", format]).run()?;
        let source_config = open_git_dir(&source.git_dir)?.config()?;
        if let Some(url) = found(source_config.get_string("remote.origin.url"))? {
            checkout.git(&["config", "--", "remote.origin.url", &url]).run()?;
        }
        Ok(checkout)
    }

    pub fn has_commit(&self, commit: ObjectId) -> Result<bool> {
        Ok(open_git_dir(&self.git_dir)?.odb()?.exists(oid(commit)))
    }

    /// Fetches `commit`, its history and all tags from another repository on this machine.
    pub fn fetch_commit(&self, source: &Checkout, commit: ObjectId) -> Result<()> {
        self.git(&["fetch", "--quiet", "--force", "--tags", "--update-shallow", "--no-auto-maintenance"])
            .config(&["protocol.file.allow=always", "protocol.version=2", "fetch.recurseSubmodules=no"])
            // Without `--work-tree`, git refuses a source whose `core.worktree` no longer exists.
            .arg("--upload-pack=git --work-tree=. upload-pack")
            .arg(&source.git_dir)
            .arg(commit.to_string())
            .run()?;
        Ok(())
    }

    /// Has git clone a submodule from its URL. Unlike `git submodule update --init`, this writes
    /// nothing to the configuration.
    pub fn clone_submodule(&self, path: &RepoPath) -> Result<()> {
        let path: &Path = path.as_ref();
        self.git(&["submodule", "--quiet", "update", "--force", "--"])
            .config(&["submodule.active=."])
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_TERMINAL_PROMPT", "0")
            .arg(path)
            .run()?;
        Ok(())
    }

    /// Checks `commit` out on a detached HEAD, and discards any edit to a tracked file.
    pub fn force_detach(&self, commit: ObjectId) -> Result<()> {
        self.git(&["checkout", "--quiet", "--force", "--detach", &commit.to_string()]).run()?;
        Ok(())
    }

    /// The untracked paths, including ignored ones. A directory with no tracked file is listed once,
    /// without its contents.
    pub fn untracked(&self) -> Result<Vec<RepoPath>> {
        let listing = self.git(&["ls-files", "-z", "--others", "--directory"]).run()?;
        let paths = listing.split_str("\0").filter(|path| !path.is_empty());
        Ok(paths.map(|path| RepoPath::new(path.strip_suffix(b"/").unwrap_or(path))).collect())
    }
}

fn path_as_line(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_encoded_bytes(), b"\n"].concat()
}
