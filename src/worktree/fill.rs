//! Fills a new worktree with files: from the closest suitable spare, or else by a fresh checkout.

use std::path::PathBuf;

use super::{WorktreeRoot, reuse::ComparedSpare, write_files::SPARSE};
use crate::{
    Result,
    git::{Checkout, GitConfig},
    model::ids::ObjectId,
    os::process::join_thread,
    scan::{Workspace, ignore::IgnoreRules, stat_cache::StatCache},
};

/// Whether a new worktree may be made from a spare.
pub(super) enum SparePolicy {
    Never,
    Reuse {
        /// Selects the spare's ignored paths, such as build caches, that stay in the new worktree.
        keep: IgnoreRules,
    },
}

impl<'a> WorktreeRoot<'a> {
    /// Makes a worktree with the files of `tree`, and saves its stat cache at `stat_cache_path`.
    ///
    /// `register` must add an empty worktree to git, by running git in the checkout that it is passed. That
    /// is mostly waiting, so it runs on another thread while this one reads a spare or the tree.
    pub(super) fn fill(
        &'a self,
        register: impl FnOnce(&Checkout) -> Result<Checkout> + Send,
        tree: ObjectId,
        stat_cache_path: PathBuf,
        policy: SparePolicy,
    ) -> Result<Workspace<'a>> {
        self.progress.phase("Checking out");
        let from = self.repo.nearest_checkout();
        let common_dir = &self.repo.common_dir;
        let (spares, keep) = match policy {
            SparePolicy::Never => (None, IgnoreRules::new("", false)),
            SparePolicy::Reuse { keep } => (Some(self.take_spares(tree)?), keep),
        };
        let mut spares = spares.into_iter().flatten();
        let compare = |spare| ComparedSpare::new(spare, self.repo, tree);
        let read_tree = || StatCache::blank(self.repo, tree);

        // A sparse worktree cannot use a spare, and only git can tell whether the new one will be sparse. If
        // it might be, leave the spares in the pool until git has registered it.
        let may_be_sparse = from.sparse_checkout_file().exists();
        let closest = if may_be_sparse { None } else { spares.next() };
        let (registered, closest, blank_cache) = std::thread::scope(|threads| {
            let registering = threads.spawn(|| -> Result<_> {
                let checkout = register(&from)?;
                let config = GitConfig::read(&checkout, common_dir)?;
                Ok((checkout, config))
            });
            let closest = closest.and_then(compare);
            let blank_cache = if closest.is_none() { Some(read_tree()) } else { None };
            (join_thread(registering), closest, blank_cache)
        });
        let (checkout, config) = registered?;
        let workspace =
            Workspace { repo: self.repo, settings: config.settings()?, checkout, stat_cache_path };

        let conditions = workspace.checkout_conditions(&config)?;
        if conditions != SPARSE {
            for spare in closest.into_iter().chain(spares.filter_map(compare)) {
                if spare.try_move_into(&workspace, &conditions, &keep)? {
                    return Ok(workspace);
                }
            }
        }
        let stat_cache = blank_cache.unwrap_or_else(read_tree)?.made_under(&workspace.settings, conditions);
        workspace.check_out_all(stat_cache, &config, self.progress)?;
        Ok(workspace)
    }
}
