//! Commits that would be lost with a git directory.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::{Checkout, id, open_git_dir};
use crate::{Result, model::ids::ObjectId, os::disk};

/// A commit that was made in a checkout, and that HEAD has left by `git checkout` or is still at.
struct Made {
    commit: ObjectId,
    /// Whether HEAD was on no branch when it left.
    left_detached: bool,
}

impl Checkout {
    /// The commits that only this worktree still knows of: those made on a detached HEAD and left, and those of its own refs.
    pub fn unreferenced_commits(&self) -> Result<Vec<ObjectId>> {
        let left = self.made_here()?.into_iter().filter(|made| made.left_detached);
        let mut commits: BTreeSet<_> = left.map(|made| made.commit).collect();
        if disk::exists(&self.git_dir.join("refs/worktree"))? || disk::exists(&self.git_dir.join("reftable"))?
        {
            commits.extend(self.listed(&["--no-walk", "--glob=refs/worktree"], &BTreeSet::new())?);
        }
        self.unreached(&commits, &["--branches", "--tags", "--remotes"])
    }

    /// Whether this repository has a commit that no remote has. A tag is the remote's, unless its commit was made here.
    pub fn has_own_commits(&self) -> Result<bool> {
        let made = self.made_here()?.into_iter().map(|made| made.commit).collect();
        Ok(!self.listed(&["-1", "--all", "--not", "--remotes", "--tags"], &BTreeSet::new())?.is_empty()
            || !self.unreached(&made, &["--remotes"])?.is_empty())
    }

    /// Whether a remote-tracking branch has `commit`.
    pub fn is_on_a_remote(&self, commit: ObjectId) -> Result<bool> {
        Ok(self.unreached(&[commit].into(), &["--remotes"])?.is_empty())
    }

    /// Reads HEAD's log. A commit that was amended, reset or rebased away was given up.
    fn made_here(&self) -> Result<Vec<Made>> {
        const MAKERS: [&str; 7] = ["commit", "cherry-pick", "revert", "am", "rebase", "merge", "pull"];
        let (mut made, mut next) = (Vec::new(), None::<Vec<u8>>);
        for entry in open_git_dir(&self.git_dir)?.reflog("HEAD")?.iter() {
            let message = entry.message_bytes().unwrap_or_default();
            let makes = MAKERS.iter().any(|verb| message.starts_with_str(verb))
                && !message.ends_with_str("Fast-forward");
            let later = next.replace(message.to_vec()).unwrap_or_else(|| "checkout:".into());
            if makes && later.starts_with_str("checkout:") {
                let commit = id(entry.id_new());
                made.push(Made { commit, left_detached: later.contains_str(format!("from {commit} to")) });
            }
        }
        Ok(made)
    }

    /// Those of `commits` that none of these kinds of ref leads to.
    fn unreached(&self, commits: &BTreeSet<ObjectId>, kinds: &[&str]) -> Result<Vec<ObjectId>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.listed(&[&["--not"], kinds].concat(), commits)?;
        Ok(listed.into_iter().filter(|commit| commits.contains(commit)).collect())
    }

    fn listed(&self, args: &[&str], from: &BTreeSet<ObjectId>) -> Result<Vec<ObjectId>> {
        let lines: String = from.iter().map(|commit| format!("{commit}\n")).collect();
        let listing =
            self.git(&[&["rev-list", "--ignore-missing", "--stdin"], args].concat()).input(lines).run()?;
        Ok(listing.lines().filter_map(|line| line.to_str().ok()?.parse().ok()).collect())
    }
}
