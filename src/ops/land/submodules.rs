//! Brings along the submodule commits that a landing points at and that only the goal's worktree has.

use crate::{
    Code, Error, Result,
    model::{goal::Goal, round::Frozen, tree::Mode},
    ops::Context,
};

impl Context {
    pub(super) fn bring_submodule_commits(&self, goal: &Goal, frozen: &Frozen) -> Result<()> {
        for change in self.repo.diff(self.repo.tree_of(frozen.base_commit)?, frozen.tree)? {
            let (path, Some(pointer)) = (&change.path, change.new) else { continue };
            if pointer.mode != Mode::Submodule || goal.spec.in_place {
                continue;
            }
            let Some((_, Some(worktree))) = self.locate(goal)? else { return Ok(()) };
            let Some(source) = worktree.checkout.nested(path)? else { continue };
            if !source.has_commit(pointer.id)? || source.is_on_a_remote(pointer.id)? {
                continue;
            }
            let own = self.scheduler()?.map(|checkout| checkout.nested(path)).transpose()?.flatten();
            let Some(own) = own else {
                let cause = format!(
                    "the submodule {path} would point at {}, which only the worktree has",
                    pointer.id
                );
                let hint = format!("Push it from {}, or check the submodule out here.", source.dir.display());
                return Err(Error::new(Code::UnlandedWork, cause, hint));
            };
            let name = own.keep_commit(&source, pointer.id)?;
            self.progress().warn(&format!(
                "the commit of the submodule {path} is on no remote; push it from {name} in {}",
                own.dir.display()
            ));
        }
        Ok(())
    }
}
