//! Brings along the submodule commits that a landing points at and that only the goal's worktree has.

use crate::{
    Code, Error, Result,
    git::Checkout,
    model::{
        goal::Goal,
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, is_submodule},
    },
    ops::Context,
};

impl Context {
    /// `work` is what the goal's round changes.
    pub(super) fn bring_submodule_commits(&self, goal: &Goal, work: &[Change]) -> Result<()> {
        let mut moved: Vec<_> = work.iter().filter(|change| is_submodule(change.new)).cloned().collect();
        if moved.is_empty() || goal.spec.in_place {
            return Ok(());
        }
        let repositories = self.submodule_repositories(goal)?;
        while let Some(Change { path, old, new: Some(pointer) }) = moved.pop() {
            for source in &repositories {
                if !source.has_commit(pointer.id)? {
                    continue;
                }
                // The commit may in turn move submodules of its own.
                let before = match old.filter(|_| is_submodule(old)) {
                    Some(old) if source.has_commit(old.id)? => source.pointers_in(old.id)?,
                    _ => Vec::new(),
                };
                for (inner, node) in source.pointers_in(pointer.id)? {
                    let old = before.iter().find(|(other, _)| *other == inner).map(|(_, old)| *old);
                    if old != Some(node) {
                        moved.push(Change { path: path.join(inner.as_bytes()), old, new: Some(node) });
                    }
                }
                if !source.is_on_a_remote(pointer.id)? {
                    self.bring(&path, source, pointer.id)?;
                }
                break;
            }
        }
        Ok(())
    }

    /// The repositories of the worktree's submodules at any depth. Git keeps them after a submodule
    /// is taken out with `deinit`, and after the worktree's files are gone.
    fn submodule_repositories(&self, goal: &Goal) -> Result<Vec<Checkout>> {
        let (mut repositories, worktree) = (Vec::new(), self.locate(goal)?);
        let records = match worktree {
            None => None,
            Some((dir, None)) => self.remains(goal, &dir)?,
            Some((_, Some(workspace))) => {
                // One that was cloned in place has its git directory among the files.
                let mut outer = vec![workspace.checkout.clone()];
                while let Some(checkout) = outer.pop() {
                    for (_, inner) in checkout.submodules()? {
                        repositories.push(inner.clone());
                        outer.push(inner);
                    }
                }
                Some(workspace.checkout)
            }
        };
        if let Some(records) = records {
            let git_dirs = records.submodule_git_dirs()?.into_iter();
            repositories.extend(git_dirs.map(|(_, git_dir)| Checkout::without_files(git_dir)));
        }
        Ok(repositories)
    }

    /// Fetches `commit` into the scheduler's copy of the submodule at `path`.
    fn bring(&self, path: &RepoPath, source: &Checkout, commit: ObjectId) -> Result<()> {
        let own = self.scheduler()?.map(|checkout| checkout.nested(path)).transpose()?.flatten();
        let Some(own) = own else {
            let cause = format!("the submodule {path} would point at {commit}, which only the worktree has");
            let hint = format!("Push it from {}, or check the submodule out here.", source.dir.display());
            return Err(Error::new(Code::UnlandedWork, cause, hint));
        };
        let name = own.keep_commit(source, commit)?;
        self.progress().warn(&format!(
            "the commit of the submodule {path} is on no remote; push it from {name} in {}",
            own.dir.display()
        ));
        Ok(())
    }
}
