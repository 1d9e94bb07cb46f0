//! `pool`: the spare worktrees.

use std::path::PathBuf;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Error, Result,
    model::{ids::ObjectId, policy::PolicyKeys},
    os::disk,
    verification,
    workflow::{new_goal, project},
};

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

/// The pool.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pooled {
    /// Its spares.
    pub spares: Vec<SpareUse>,
    /// Their size together.
    pub bytes: u64,
    /// How many `clean` keeps.
    pub limit: usize,
}

/// One spare.
#[derive(Debug, Clone, Serialize)]
pub struct SpareUse {
    /// Its directory.
    pub path: PathBuf,
    /// The tree that it last had.
    pub tree: ObjectId,
    /// The size of its files.
    pub bytes: u64,
}

impl Operation for Pool {
    type Outcome = Pooled;

    fn run(self, context: &Context) -> Result<Pooled> {
        const MOST: usize = 256;
        let site = project::worktree_root(context)?;
        self.action.as_ref().map(|_| Who::default().author(context)).transpose()?;
        match self.action {
            None => {}
            Some(PoolAction::Fill { count }) if count > MOST => {
                return Err(Error::usage(
                    format!("more than {MOST} spares"),
                    "Ask for as many as goals run at once.",
                ));
            }
            Some(PoolAction::Fill { count }) => {
                let head = new_goal::default_spec(context, None, &PolicyKeys::default())?
                    .created_at_commit
                    .expect("the defaults name a commit");
                for _ in site.spares()?.len()..count {
                    site.add_spare(head, count)?;
                }
                if site.spares()?.len() < count {
                    context
                        .progress()
                        .warn("the pool has fewer spares than that: a sparse checkout makes none");
                }
            }
            Some(PoolAction::Drain) => {
                context.progress().phase("Deleting");
                site.remove_abandoned_temp_areas()?;
                site.spares()?.iter().try_for_each(|spare| site.delete_spare(spare))?;
                for (slot, dir) in verification::list_slots(&site)? {
                    // One that a verification is using stays.
                    if let Some(_slot) = site.local.try_lock_verification(slot)? {
                        disk::remove_tree(&dir)?;
                    }
                }
                site.remove_if_empty()?;
            }
        }
        // A spare that another command takes while it is measured is no longer one.
        let measure = |spare: crate::worktree::Spare| {
            Some(SpareUse { bytes: disk::size(&spare.dir).ok()?, path: spare.dir, tree: spare.tree })
        };
        let spares: Vec<_> = site.spares()?.into_par_iter().filter_map(measure).collect();
        Ok(Pooled { bytes: spares.iter().map(|spare| spare.bytes).sum(), spares, limit: site.config.spares })
    }
}
