//! `pool`: shows, makes or removes the spare worktrees.

use std::path::PathBuf;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation};
use crate::{
    Error, Result,
    model::{ids::ObjectId, policy::PolicyKeys},
    os::disk,
    store::LeaseHolder,
    verification,
    workflow::{new_goal, project, setup, who},
    worktree::{Spare, WorktreeRoot},
};

/// The largest pool that `pool fill` makes.
const MOST_SPARES: usize = 256;

/// Show the spare worktrees with their disk use, make some, or remove them
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Pool {
    /// What to do first.
    #[command(subcommand)]
    pub action: Option<PoolAction>,
}

/// A change to the pool.
#[derive(Debug, Clone, clap::Subcommand, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PoolAction {
    /// Make spares of HEAD until there are this many
    Fill {
        /// How many
        #[arg(value_name = "N")]
        count: usize,
    },
    /// Remove every spare, and the test checkouts
    Drain,
}

/// The pool, after any change that was asked for.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pooled {
    /// The spares that are ready for use.
    pub spares: Vec<SpareUse>,
    /// The total size of all the spares.
    pub bytes: u64,
    /// The most spares that `clean` keeps.
    pub limit: usize,
}

/// One spare and its disk use.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SpareUse {
    /// The spare's directory.
    pub path: PathBuf,
    /// The tree that was last checked out in it.
    pub tree: ObjectId,
    /// The total size of its files.
    pub bytes: u64,
}

impl Operation for Pool {
    type Outcome = Pooled;

    fn run(self, context: &Context) -> Result<Pooled> {
        let worktree_root = project::worktree_root(context)?;
        if let Some(action) = self.action {
            who::require_unconfined(context)?;
            match action {
                PoolAction::Fill { count } => fill(context, &worktree_root, count)?,
                PoolAction::Drain => drain(context, &worktree_root)?,
            }
        }
        let spares: Vec<_> = worktree_root.spares()?.into_par_iter().filter_map(measure).collect();
        let bytes = spares.iter().map(|spare| spare.bytes).sum();
        Ok(Pooled { spares, bytes, limit: worktree_root.config.spares })
    }
}

/// Makes spares until the pool has `count` of them.
fn fill(context: &Context, worktree_root: &WorktreeRoot, count: usize) -> Result<()> {
    if count > MOST_SPARES {
        let hint = "Ask for as many as goals run at once.";
        return Err(Error::usage(format!("more than {MOST_SPARES} spares"), hint));
    }
    // Use the commit that a new goal would be created at.
    let spec = new_goal::default_spec(context, None, &PolicyKeys::default())?;
    let head = spec.created_at_commit.expect("the defaults name a commit");
    for _ in worktree_root.spares()?.len()..count {
        worktree_root.add_spare(head, count)?;
    }
    if worktree_root.spares()?.len() < count {
        context.progress().warn("the pool has fewer spares than that: a sparse checkout makes none");
    }
    Ok(())
}

/// Deletes every spare, and every test checkout that is not in use.
fn drain(context: &Context, worktree_root: &WorktreeRoot) -> Result<()> {
    context.progress().phase("Deleting");
    worktree_root.remove_abandoned_temp_areas()?;
    for spare in worktree_root.spares()? {
        worktree_root.delete_spare(&spare)?;
    }
    for (slot, dir) in verification::list_slots(worktree_root)? {
        // A verification that is running holds the lock of its slot.
        if let Some(_lock) = worktree_root.local.try_lock_verification(slot)? {
            if let Some(checkout) = verification::checkout_in_slot(&dir)
                && let Err(error) = setup::tear_down_test_checkout(context, slot, &checkout)
            {
                context.progress().warn(error.message());
            }
            disk::remove_tree(&dir)?;
            worktree_root.local.end_lease(LeaseHolder::TestCheckout(slot))?;
        }
    }
    worktree_root.remove_if_empty()
}

/// Returns `None` if the spare cannot be read, as happens when another command takes it meanwhile.
fn measure(spare: Spare) -> Option<SpareUse> {
    let bytes = disk::size(&spare.dir).ok()?;
    Some(SpareUse { path: spare.dir, tree: spare.tree, bytes })
}
