//! Gives a new worktree its files: from the nearest spare that serves, or else afresh.

use std::{fs, path::PathBuf};

use super::{WorktreeRoot, reset::stamp, spares::Taken};
use crate::{
    Result,
    error::IoContext,
    git::{Checkout, GitConfig, Repo},
    model::ids::ObjectId,
    os::{disk, process::join_thread},
    scan::{
        Workspace,
        ignore::Rules,
        stat_cache::StatCache,
        walk::{Trust, Walk},
    },
};

/// Whether a new worktree may come from a spare.
pub enum Reuse {
    Never,
    /// It may, and keeps the spare's ignored paths that these rules pick.
    Keeping(Rules),
}

/// A spare, and where it differs from the tree that is wanted.
struct Surveyed<'s> {
    taken: Taken<'s>,
    record: StatCache,
    walk: Walk,
}

impl<'a> WorktreeRoot<'a> {
    /// Makes a worktree of `tree`, with its scan record at `record`. `register` adds it to git with no
    /// files, from the checkout that it is given. That is mostly waiting, so a spare or the tree is read meanwhile.
    pub(super) fn fill(
        &'a self,
        register: impl FnOnce(&Checkout) -> Result<Checkout> + Send,
        tree: ObjectId,
        record: PathBuf,
        reuse: Reuse,
    ) -> Result<Workspace<'a>> {
        self.progress.phase("Checking out");
        let (from, common_dir) = (self.repo.nearest_checkout(), &self.repo.common_dir);
        let (mut spares, keep) = match reuse {
            Reuse::Never => (None, Rules::new("", false)),
            Reuse::Keeping(keep) => (Some(self.take_spares(tree)?), keep),
        };
        let mut spares = spares.iter_mut().flatten();
        // A sparse checkout has no use for a spare, and only git can tell whether this will be one.
        let nearest = if from.sparse_file().exists() { None } else { spares.next() };
        let survey = |taken| Surveyed::of(taken, self.repo, tree);
        let blank = || StatCache::blank(self.repo, tree);
        let (registered, nearest, early) = std::thread::scope(|threads| {
            let registering = threads.spawn(|| {
                let checkout = register(&from)?;
                GitConfig::read(&checkout, common_dir).map(|config| (checkout, config))
            });
            let nearest = nearest.and_then(survey);
            let early = nearest.is_none().then(blank);
            (join_thread(registering), nearest, early)
        });
        let (checkout, config) = registered?;
        let workspace = Workspace { repo: self.repo, settings: config.settings()?, checkout, record };
        let origin = workspace.origin(&config)?;
        if !origin.is_empty() {
            for spare in nearest.into_iter().chain(spares.filter_map(survey)) {
                if spare.move_into(&workspace, &origin, &keep)? {
                    return Ok(workspace);
                }
            }
        }
        let record = early.unwrap_or_else(blank)?.made_under(&workspace.settings, origin);
        workspace.check_out(record, &config, self.progress).map(|()| workspace)
    }
}

impl<'s> Surveyed<'s> {
    /// A spare that cannot be read is of no use, and is deleted.
    fn of(taken: Taken<'s>, repo: &Repo, tree: ObjectId) -> Option<Self> {
        let mut record = taken.record()?;
        record.retarget(repo, tree).ok()?;
        let walk = Walk::of(&taken.files(), &record, Trust::Pristine).ok()?;
        Some(Self { taken, record, walk })
    }

    /// Makes the spare's files those of `workspace`, which has none yet, and says whether they serve.
    fn move_into(self, workspace: &Workspace, origin: &str, keep: &Rules) -> Result<bool> {
        let Self { taken, record, walk } = self;
        let (dir, files) = (&workspace.checkout.dir, taken.files());
        let (fresh, link) = (stamp(dir)?, dir.join(".git"));
        let linked = || {
            disk::remove_tree(&files.join(".git")).is_ok() && fs::rename(&link, files.join(".git")).is_ok()
        };
        if record.origin != origin || !record.was_made_under(&workspace.settings) || !linked() {
            return Ok(false);
        }
        disk::rename(&files, dir)?;
        if workspace.reset(record, &walk, fresh, keep, &taken.dir()).is_ok() {
            return Ok(true);
        }
        // It is in a state that cannot be put right.
        disk::rename(dir, &files)?;
        fs::create_dir(dir).and_then(|()| fs::rename(files.join(".git"), link)).with_path(dir).map(|()| false)
    }
}
