//! A round may point a submodule at a commit that only the goal's worktree has. That commit would be
//! lost with the worktree, so a landing fetches it into the scheduler's copy of the submodule.

use crate::{
    Code, Error, Result,
    git::Checkout,
    model::{
        goal::Goal,
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, TreeEntry, is_submodule},
    },
    workflow::{
        context::Context,
        project,
        workspace::{self, WorkspaceState},
    },
};

/// `work` is what the goal's round changes.
pub fn fetch_new_commits(context: &Context, goal: &Goal, work: &[Change]) -> Result<()> {
    let mut moved: Vec<_> = work.iter().filter(|change| is_submodule(change.new)).cloned().collect();
    if moved.is_empty() || goal.spec.in_place {
        return Ok(());
    }
    let repositories = submodule_repositories(context, goal)?;
    while let Some(Change { path, old, new: Some(new) }) = moved.pop() {
        for source in &repositories {
            if source.has_commit(new.id)? {
                moved.extend(moved_inside(source, &path, old, new)?);
                if !source.is_on_a_remote(new.id)? {
                    fetch(context, &path, source, new.id)?;
                }
                break;
            }
        }
    }
    Ok(())
}

/// The nested submodules that move when the submodule at `path`, whose repository is `source`, moves from `old` to `new`.
fn moved_inside(
    source: &Checkout,
    path: &RepoPath,
    old: Option<TreeEntry>,
    new: TreeEntry,
) -> Result<Vec<Change>> {
    let before = match old {
        Some(entry) if is_submodule(old) && source.has_commit(entry.id)? => {
            source.submodule_pointers_in(entry.id)?
        }
        _ => Vec::new(),
    };
    let mut moved = Vec::new();
    for (inner, new) in source.submodule_pointers_in(new.id)? {
        let old = before.iter().find(|(other, _)| *other == inner).map(|(_, old)| *old);
        if old != Some(new) {
            moved.push(Change { path: path.join(inner.as_bytes()), old, new: Some(new) });
        }
    }
    Ok(moved)
}

/// The repositories of the worktree's submodules, at any depth.
fn submodule_repositories(context: &Context, goal: &Goal) -> Result<Vec<Checkout>> {
    let mut repositories = Vec::new();
    let worktree = match workspace::locate(context, goal)? {
        WorkspaceState::None => None,
        WorkspaceState::Gone(dir) => workspace::leftover_git_dir(context, goal, &dir)?,
        WorkspaceState::Present(workspace) => {
            // A submodule that was cloned by hand has its git directory among the working files.
            let mut to_search = vec![workspace.checkout.clone()];
            while let Some(checkout) = to_search.pop() {
                for (_, inner) in checkout.submodules()? {
                    repositories.push(inner.clone());
                    to_search.push(inner);
                }
            }
            Some(workspace.checkout)
        }
    };
    // Git keeps the others in the worktree's git directory, even after `deinit` or when the files are gone.
    if let Some(worktree) = worktree {
        let git_dirs = worktree.submodule_git_dirs()?.into_iter();
        repositories.extend(git_dirs.map(|(_, git_dir)| Checkout::without_files(git_dir)));
    }
    Ok(repositories)
}

/// Fetches `commit` from `source` into the scheduler's copy of the submodule at `path`.
fn fetch(context: &Context, path: &RepoPath, source: &Checkout, commit: ObjectId) -> Result<()> {
    let scheduler = project::scheduler_checkout(context)?;
    let Some(copy) = scheduler.map(|checkout| checkout.nested(path)).transpose()?.flatten() else {
        let message = format!("the submodule {path} would point at {commit}, which only the worktree has");
        let hint = format!("Push it from {}, or check the submodule out here.", source.dir.display());
        return Err(Error::new(Code::UnlandedWork, message, hint));
    };
    let kept_as = copy.keep_commit(source, commit)?;
    context.progress().warn(&format!(
        "the commit of the submodule {path} is on no remote; push it from {kept_as} in {}",
        copy.dir.display()
    ));
    Ok(())
}
