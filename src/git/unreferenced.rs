//! Finds the commits that would be lost if a git directory were deleted.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::{Checkout, id, open_git_dir};
use crate::{Result, model::ids::ObjectId, os::disk};

/// How the reflog messages of the commands that create commits begin.
const COMMITTING_COMMANDS: [&str; 7] = ["commit", "cherry-pick", "revert", "am", "rebase", "merge", "pull"];

/// The last commit of a piece of work in a checkout. The commit was created there, and HEAD either
/// still points at it or left it by `git checkout`.
struct LocalTip {
    commit: ObjectId,
    /// Whether HEAD was detached when it left the commit, so that no branch was pointing there.
    left_while_detached: bool,
}

impl Checkout {
    /// The commits that only this worktree still knows about: those that were made on a detached
    /// HEAD and then left, and those that its own `refs/worktree/*` point at.
    pub fn unreferenced_commits(&self) -> Result<Vec<ObjectId>> {
        let left_behind = self.local_tips()?.into_iter().filter(|tip| tip.left_while_detached);
        let mut commits: BTreeSet<_> = left_behind.map(|tip| tip.commit).collect();
        let may_have_own_refs = disk::exists(&self.git_dir.join("refs/worktree"))?
            || disk::exists(&self.git_dir.join("reftable"))?;
        if may_have_own_refs {
            commits.extend(self.rev_list(&["--no-walk", "--glob=refs/worktree"], &BTreeSet::new())?);
        }
        self.unreachable_from(&["--branches", "--tags", "--remotes"], &commits)
    }

    /// Whether this repository has a commit that no remote has. A tag is assumed to have come from
    /// a remote, unless its commit was created here.
    pub fn has_unpushed_commits(&self) -> Result<bool> {
        let created_here = self.local_tips()?.into_iter().map(|tip| tip.commit).collect();
        let unpushed = self.rev_list(&["-1", "--all", "--not", "--remotes", "--tags"], &BTreeSet::new())?;
        if !unpushed.is_empty() {
            return Ok(true);
        }
        Ok(!self.unreachable_from(&["--remotes"], &created_here)?.is_empty())
    }

    /// Whether `commit` is in the history of a remote-tracking branch.
    pub fn is_on_a_remote(&self, commit: ObjectId) -> Result<bool> {
        Ok(self.unreachable_from(&["--remotes"], &BTreeSet::from([commit]))?.is_empty())
    }

    /// Reads the tips from HEAD's reflog. A commit that was amended, reset or rebased away is not
    /// among them, because its author gave it up.
    fn local_tips(&self) -> Result<Vec<LocalTip>> {
        let mut tips = Vec::new();
        // The reflog is newest first, so this is the message of the move that came next in time.
        let mut next_move: Option<Vec<u8>> = None;
        for entry in open_git_dir(&self.git_dir)?.reflog("HEAD")?.iter() {
            let message = entry.message_bytes().unwrap_or_default();
            if creates_commit(message) {
                let commit = id(entry.id_new());
                match &next_move {
                    None => tips.push(LocalTip { commit, left_while_detached: false }),
                    Some(next) if next.starts_with_str("checkout:") => {
                        // The message is "checkout: moving from X to Y", where X is a branch's name
                        // unless HEAD was detached.
                        let left_while_detached = next.contains_str(format!("from {commit} to"));
                        tips.push(LocalTip { commit, left_while_detached });
                    }
                    Some(_) => {}
                }
            }
            next_move = Some(message.to_vec());
        }
        Ok(tips)
    }

    /// Those of `commits` that are in the history of none of `refs`, which are options such as `--tags`.
    fn unreachable_from(&self, refs: &[&str], commits: &BTreeSet<ObjectId>) -> Result<Vec<ObjectId>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let mut unreachable = self.rev_list(&[&["--not"], refs].concat(), commits)?;
        // Git lists their unreachable ancestors too.
        unreachable.retain(|commit| commits.contains(commit));
        Ok(unreachable)
    }

    fn rev_list(&self, args: &[&str], starting_points: &BTreeSet<ObjectId>) -> Result<Vec<ObjectId>> {
        let input: String = starting_points.iter().map(|commit| format!("{commit}\n")).collect();
        let args = [&["rev-list", "--ignore-missing", "--stdin"], args].concat();
        let listing = self.git(&args).input(input).run()?;
        Ok(listing.lines().filter_map(|line| line.to_str().ok()?.parse().ok()).collect())
    }
}

fn creates_commit(reflog_message: &[u8]) -> bool {
    COMMITTING_COMMANDS.iter().any(|command| reflog_message.starts_with_str(command))
        && !reflog_message.ends_with_str("Fast-forward")
}
