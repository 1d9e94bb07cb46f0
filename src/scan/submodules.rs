//! Submodules, as the scan sees them.

use super::{Scan, Workspace, stat_cache::StatCache, walk::Walk};
use crate::{
    Result,
    git::Repo,
    model::{
        guard::Observation,
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, ChangeKind, Mode, TreeEntry, change_at, is_submodule},
    },
    os::disk,
};

impl Scan {
    /// The submodules that are checked out as one of the `earlier` trees has them, though the index has moved on.
    /// Git leaves them so in a merge or a rebase, and that is no change of the worker's.
    pub fn take_submodules_left_behind(
        &mut self,
        repo: &Repo,
        earlier: &[ObjectId],
    ) -> Result<Vec<RepoPath>> {
        let Observation { working, staged, foreign, .. } = &mut self.seen;
        let nested = foreign.iter().filter(|(_, kind)| **kind == ChangeKind::NestedRepository);
        let mut removed: Vec<_> = nested
            .map(|(path, _)| if path.name() == b".git" { path.parent() } else { path.clone() })
            .collect();
        let moved = working.iter().filter(|change| is_submodule(change.new)).map(|change| &change.path);
        let mut pointers = Vec::new();
        for path in moved.chain(&removed) {
            for tree in earlier {
                pointers.extend(
                    repo.node_at(*tree, path)?
                        .filter(|node| node.mode == Mode::Submodule)
                        .map(|node| (path.clone(), node)),
                );
            }
        }
        let is_behind = |change: &mut Change| {
            change.new.is_some_and(|new| pointers.contains(&(change.path.clone(), new)))
                && change_at(staged, &change.path).is_none()
        };
        removed.retain(|path| pointers.iter().any(|(submodule, _)| submodule == path));
        Ok(working.extract_if(.., is_behind).map(|change| change.path).chain(removed).collect())
    }
}

impl Workspace<'_> {
    /// Corrects `walk` where a submodule has become a plain directory, or the reverse. Only the index can say that.
    pub fn follow_conversions(
        &self,
        base: ObjectId,
        staged: &[Change],
        record: &StatCache,
        walk: &mut Walk,
    ) -> Result<()> {
        for Change { path, old, new } in
            staged.iter().filter(|change| is_submodule(change.old) != is_submodule(change.new))
        {
            let is_repository = self.checkout.nested(path)?.is_some();
            if is_submodule(*old) && !is_repository {
                let Some(at) = walk.submodules.iter().position(|(other, _)| other == path) else { continue };
                walk.missing.push(walk.submodules.remove(at));
            } else if is_submodule(*new)
                && is_repository
                && self.repo.node_at(base, path)?.is_some_and(|node| node.mode == Mode::Tree)
            {
                walk.suspects.retain(|file| !file.path.is_within(path));
                walk.extras.retain(|(other, _)| !other.is_within(path));
                walk.submodules.retain(|(other, _)| !other.is_within(path));
                walk.missing.retain(|(other, _)| !other.is_within(path));
                record.files_below(path, &mut walk.missing);
            } else {
                continue;
            }
            walk.extras.push((path.clone(), Some(Mode::Tree)));
        }
        Ok(())
    }

    /// Looks at the directory of a submodule, which the base has as `old`.
    pub fn scan_submodule(&self, path: RepoPath, old: Option<TreeEntry>, scan: &mut Scan) -> Result<()> {
        let staged = scan.staged_at(&path).filter(|node| node.mode == Mode::Submodule);
        let (new, edited) = match self.checkout.nested(&path)? {
            Some(inner) => {
                let found = (
                    inner.head()?.commit.map(|id| TreeEntry { mode: Mode::Submodule, id }),
                    inner.is_dirty()?,
                );
                scan.submodules.push((path.clone(), inner));
                found
            }
            // It is not checked out, so only the index can move it, and no file belongs in it.
            None => (staged, disk::files_below(&self.checkout.dir.join(&path)).next().transpose()?.is_some()),
        };
        if edited {
            scan.seen.foreign.insert(path.clone(), ChangeKind::Submodule);
        }
        scan.seen.working.extend(new.filter(|new| Some(*new) != old).map(|new| Change {
            path,
            old,
            new: Some(new),
        }));
        Ok(())
    }

    /// Whether `.gitmodules` lists `path`. Without that, a pointer leads to a commit that nobody else can get.
    pub fn is_declared_submodule(&self, path: &RepoPath) -> Result<bool> {
        let text = disk::read_regular(&self.checkout.dir.join(".gitmodules"))?.unwrap_or_default();
        let names = |line: &str| {
            line.split_once('=').is_some_and(|(key, value)| {
                key.trim() == "path" && value.trim().trim_matches('"').as_bytes() == path.as_bytes()
            })
        };
        Ok(String::from_utf8_lossy(&text).lines().any(names))
    }
}
