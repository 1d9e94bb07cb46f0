//! The first stage of a scan: walks the working files, and reads the index, HEAD and the configuration.

use super::{
    ScanRequest, Sparseness, Workspace,
    stat_cache::StatCache,
    walk::{Walk, WalkMode},
};
use crate::{
    Result,
    git::{GitConfig, Head},
    model::{
        ids::ObjectId,
        local::PinnedSettings,
        path::RepoPath,
        tree::{Change, TreeEntry, change_at},
    },
    os::process::join_thread,
};

/// What the later stages of a scan work from.
pub(super) struct ScanInputs {
    /// Describes the base's tree, even if it was saved for another one.
    pub cache: StatCache,
    pub walk: Walk,
    pub git: GitState,
}

/// What git says about a workspace, apart from its working files.
pub(super) struct GitState {
    pub head: Head,
    /// How HEAD's tree differs from the base, sorted by path.
    pub committed: Vec<Change>,
    /// How the index differs from the base, sorted by path.
    pub staged: Vec<Change>,
    /// The paths that have a conflict in the index.
    pub unmerged: Vec<RepoPath>,
    /// Git's settings as they are now, which may differ from the workspace's pinned ones.
    pub current_settings: PinnedSettings,
    pub sparse: Sparseness,
}

impl GitState {
    /// What the index holds at `path`, if that differs from the base.
    pub fn staged_at(&self, path: &RepoPath) -> Option<TreeEntry> {
        change_at(&self.staged, path)?.new
    }
}

impl Workspace<'_> {
    pub(super) fn read_inputs(&self, request: ScanRequest) -> Result<ScanInputs> {
        let checkout = &self.checkout;
        let common_dir = &self.repo.common_dir;
        // Asking git means waiting for other processes, so it runs at the same time as the walk.
        let (walked, from_git) = std::thread::scope(|threads| {
            let git_thread = threads.spawn(|| -> Result<_> {
                let index = checkout.diff_index(request.base)?;
                let config = GitConfig::read(checkout, common_dir)?;
                Ok((index, config))
            });
            let walked = self.walk_against_base(request);
            (walked, join_thread(git_thread))
        });
        let (cache, mut walk) = walked?;
        let (index, config) = from_git?;

        let current_settings = config.settings()?;
        self.apply_submodule_conversions(request.base, &index.changes, &cache, &mut walk)?;
        let head = checkout.head()?;
        let git = GitState {
            committed: self.committed_changes(request.base, &head)?,
            head,
            staged: index.changes,
            unmerged: index.unmerged,
            current_settings,
            sparse: Sparseness::of(&config)?,
        };
        Ok(ScanInputs { cache, walk, git })
    }

    fn walk_against_base(&self, request: ScanRequest) -> Result<(StatCache, Walk)> {
        let mut cache = if request.rehash {
            StatCache::empty(&self.settings)
        } else {
            StatCache::load(&self.stat_cache_path, &self.settings)
        };
        cache.retarget(self.repo, request.base)?;
        let walk = Walk::of(&self.checkout.dir, &cache, WalkMode::TrustAll)?;
        Ok((cache, walk))
    }

    fn committed_changes(&self, base: ObjectId, head: &Head) -> Result<Vec<Change>> {
        let head_tree = match head.commit {
            Some(commit) => self.repo.tree_of(commit)?,
            // An unborn branch counts as the empty tree.
            None => self.repo.edit(None, Vec::new())?,
        };
        self.repo.diff(base, head_tree)
    }
}
