//! Checkouts that only this tool uses, and that git has no record of.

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
    /// Gives this directory a git directory of its own, which shares the repository's objects, refs
    /// and configuration as a linked worktree's does. HEAD is detached at `commit`. Of an earlier git
    /// directory only the index and the submodules stay.
    pub fn make_private(
        &self,
        repo: &Repo,
        commit: ObjectId,
        sparse_patterns: Option<Vec<u8>>,
    ) -> Result<()> {
        if !self.git_dir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            disk::remove_tree(&self.git_dir)?;
        }
        for entry in disk::list(&self.git_dir)? {
            if !entry.ends_with("index") && !entry.ends_with("modules") {
                disk::remove_tree(&entry)?;
            }
        }
        let write = |name: &str, bytes: &[u8]| {
            let path = self.git_dir.join(name);
            fs::create_dir_all(disk::parent(&path)).and_then(|()| fs::write(&path, bytes)).with_path(&path)
        };
        let line = |path: &Path| [path.as_os_str().as_encoded_bytes(), b"\n"].concat();
        write("commondir", &line(&repo.common_dir))?;
        write("gitdir", &line(&self.git_dir))?;
        self.share_keys(&repo.common_dir)?;
        if let Some(patterns) = sparse_patterns {
            write("info/sparse-checkout", &patterns)?;
            write("config.worktree", b"[core]\n\tsparseCheckout = true\n")?;
        }
        if !repo.has_reftable() {
            return write("HEAD", format!("{commit}\n").as_bytes());
        }
        write("HEAD", b"ref: refs/heads/.invalid\n")?;
        write("reftable/tables.list", b"")?;
        self.git(&["update-ref", "--no-deref", "HEAD", &commit.to_string()]).run().map(drop)
    }

    /// Makes an empty repository at `dir` for the history of `commit`. It gets the origin of `source`,
    /// which Git LFS and nested submodules need.
    pub fn init_like(dir: &Path, source: &Checkout, commit: ObjectId) -> Result<Checkout> {
        let checkout = Checkout { dir: dir.to_owned(), git_dir: dir.join(".git") };
        let format = if commit.as_bytes().len() == 20 { "sha1" } else { "sha256" };
        checkout.git(&["init", "--quiet", "--template=", "--object-format", format]).run()?;
        if let Some(url) = found(open_git_dir(&source.git_dir)?.config()?.get_string("remote.origin.url"))? {
            checkout.git(&["config", "--", "remote.origin.url", &url]).run()?;
        }
        Ok(checkout)
    }

    pub fn has_commit(&self, commit: ObjectId) -> Result<bool> {
        Ok(open_git_dir(&self.git_dir)?.odb()?.exists(oid(commit)))
    }

    /// Copies `commit`, its history and the tags from another repository on this machine.
    pub fn fetch_commit(&self, source: &Checkout, commit: ObjectId) -> Result<()> {
        self.git(&["fetch", "--quiet", "--force", "--tags", "--update-shallow", "--no-auto-maintenance"])
            .config(&["protocol.file.allow=always", "protocol.version=2", "fetch.recurseSubmodules=no"])
            // Git would refuse a source whose own `core.worktree` is gone.
            .arg("--upload-pack=git --work-tree=. upload-pack")
            .arg(&source.git_dir)
            .arg(commit.to_string())
            .run()
            .map(drop)
    }

    /// Has git clone a submodule from its URL. Unlike `--init`, this writes nothing to the configuration.
    pub fn clone_submodule(&self, path: &RepoPath) -> Result<()> {
        self.git(&["submodule", "--quiet", "update", "--force", "--"])
            .config(&["submodule.active=."])
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_TERMINAL_PROMPT", "0")
            .arg(AsRef::<Path>::as_ref(path))
            .run()
            .map(drop)
    }

    /// Checks `commit` out, whatever the tracked files hold.
    pub fn force_detach(&self, commit: ObjectId) -> Result<()> {
        self.git(&["checkout", "--quiet", "--force", "--detach", &commit.to_string()]).run().map(drop)
    }

    /// The untracked paths, ignored or not. A directory stands for all that is in it.
    pub fn untracked(&self) -> Result<Vec<RepoPath>> {
        let listed = self.git(&["ls-files", "-z", "--others", "--directory"]).run()?;
        let paths = listed.split_str("\0").filter(|path| !path.is_empty());
        Ok(paths.map(|path| RepoPath::new(path.strip_suffix(b"/").unwrap_or(path))).collect())
    }
}
