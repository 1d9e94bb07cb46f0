//! Notes what is already dirty in a workspace, so that later scans do not blame the worker for it.

use super::{
    Keep, Scan, ScanRequest, Workspace,
    ignore::{GITIGNORE, read_gitignore},
};
use crate::{
    Result,
    model::{
        guard::{Baseline, BaselineEntry},
        ids::ObjectId,
        path::RepoPath,
        scope::Scope,
    },
};

impl Workspace<'_> {
    /// Returns everything that is dirty now, except for the paths that `is_goal_work` selects. Also pins
    /// the current ignore rules in the workspace's settings.
    pub fn take_baseline(
        &mut self,
        base: ObjectId,
        scope: &Scope,
        is_goal_work: impl Fn(&RepoPath) -> bool,
    ) -> Result<Baseline> {
        let scan =
            self.scan(ScanRequest { base, scope, keep: Keep::StatData, rehash: false, limit: None })?;
        self.pin_ignore_files(&scan)?;

        let mut baseline = scan.observation.to_baseline(&is_goal_work);
        let ignored =
            BaselineEntry { ignored_since: Some(jiff::Timestamp::now()), ..BaselineEntry::same_as_base() };
        for (path, _) in scan.ignored_non_output(&self.checkout.dir) {
            if !is_goal_work(path) {
                baseline.entry(path.clone()).or_insert_with(|| ignored.clone());
            }
        }
        Ok(baseline)
    }

    /// Copies into the settings each `.gitignore` that differs from the base. Later scans then treat its
    /// rules as ones that the worker did not add.
    fn pin_ignore_files(&mut self, scan: &Scan) -> Result<()> {
        let changed = scan.observation.working.iter().map(|change| &change.path);
        let untracked = scan.untracked.iter().map(|(path, _)| path);
        let with_changed_rules =
            changed.chain(untracked).filter(|path| path.name() == GITIGNORE).map(RepoPath::parent);
        // The scan does not enter a hidden directory, which may be hidden by a `.gitignore` of its own.
        for directory in with_changed_rules.chain(scan.observation.hidden_directories.iter().cloned()) {
            let text = read_gitignore(&self.checkout.dir, &directory)?;
            self.settings.ignore_files.insert(directory, String::from_utf8_lossy(&text).into_owned());
        }
        Ok(())
    }
}
