//! Finds the ignored paths that a workspace has and a test checkout lacks.
//!
//! When a test passes for the worker but fails in verification, one of these paths is often the reason.

use std::path::Path;

use crate::{
    Result,
    model::path::RepoPath,
    os::disk,
    scan::{Scan, Workspace, build_output::is_cache, untracked::UntrackedKind},
};

/// In an ignored directory that both checkouts have, only this many files are compared.
const MAX_FILES_COMPARED: usize = 1000;

impl Workspace<'_> {
    /// Lists the ignored paths that `scan` found here and that the checkout at `other` lacks, each with
    /// whether it is a directory. Caches that only save time are left out, since no test can depend on one.
    pub fn ignored_paths_missing_from(&self, scan: &Scan, other: &Path) -> Result<Vec<(RepoPath, bool)>> {
        let root = &self.checkout.dir;
        let mut missing = Vec::new();
        for (path, kind) in &scan.untracked {
            let is_directory = match kind {
                UntrackedKind::Visible | UntrackedKind::Repository => continue,
                UntrackedKind::HiddenFile | UntrackedKind::IgnoredFile => false,
                UntrackedKind::HiddenDirectory | UntrackedKind::IgnoredDirectory => true,
            };
            let full_path = root.join(path);
            let is_managed_by_tool = is_directory && is_cache(path, &full_path);
            if !disk::exists(&other.join(path))? {
                let holds_packages = path.name() == b"node_modules" || full_path.join("pyvenv.cfg").exists();
                if holds_packages || !is_managed_by_tool {
                    missing.push((path.clone(), is_directory));
                }
            } else if is_directory && !is_managed_by_tool {
                for file in disk::files_below(&full_path).take(MAX_FILES_COMPARED) {
                    let file = RepoPath::of(file?.path(), root);
                    if !disk::exists(&other.join(&file))? {
                        missing.push((file, false));
                    }
                }
            }
        }
        Ok(missing)
    }
}
