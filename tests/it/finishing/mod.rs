//! From a goal's first verdict to its commit on the target, and the cleanup after that.

mod beside_git;
mod checkout;
mod clean;
mod fuzz;
mod in_place;
mod land;
mod landed;
mod losses;
mod provision;
mod rebase;
mod rescue;
mod rounds;
mod submodules;
mod test_checkout;
pub mod verdicts;
mod verify;
mod whole_run;

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::Sandbox;

/// An edit at the top of `src/a.txt`, which has the lines 1 to 40.
const EDIT: &str = "sed -i.bak 's/^2$/two/' src/a.txt; rm src/a.txt.bak";
/// An edit of the same file that merges with [`EDIT`].
const FAR_EDIT: &str = "sed -i.bak 's/^39$/far/' src/a.txt; rm src/a.txt.bak";
/// One that does not.
const RIVAL_EDIT: &str = "sed -i.bak 's/^2$/rival/' src/a.txt; rm src/a.txt.bak";

/// Takes a goal through `script` to verified, and gives its worktree.
#[track_caller]
fn verified(sandbox: &Sandbox, goal: &str, flags: &str, script: &str) -> PathBuf {
    let worktree = sandbox.work(goal, flags, script);
    sandbox.approve(goal);
    worktree
}

/// Commits what `script` does in the main checkout.
#[track_caller]
fn commit(sandbox: &Sandbox, script: &str) {
    sandbox.sh(&format!("{script}\ngit add -A; git commit -qm elsewhere"));
}

/// Writes the configuration and approves its commands.
#[track_caller]
fn trust(sandbox: &Sandbox, config: Value) {
    sandbox.configure(config);
    sandbox.wp("init --trust").ok();
}

/// The branch, the index and every file of the main checkout, to see that a refusal changed none.
fn state(sandbox: &Sandbox) -> String {
    sandbox.sh("git rev-parse main; git ls-files --stage
         find . -name .git -prune -o -name .scratch -prune -o -type f -exec cksum {} + -o -print | sort")
}
