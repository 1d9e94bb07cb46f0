//! Finds a goal's workspace on this machine.

use std::path::{Path, PathBuf};

use super::context::Context;
use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    git::Checkout,
    model::goal::Goal,
    scan::Workspace,
    worktree::{WorktreeOwner, WorktreeRoot},
};

/// What is left of a goal's workspace.
pub enum WorkspaceState<'c> {
    Present(Workspace<'c>),
    /// Its directory, which was here, has been deleted or moved.
    Gone(PathBuf),
    /// The goal has not started, its workspace was released, or that is on another machine.
    None,
}

pub fn locate<'c>(context: &'c Context, goal: &Goal) -> Result<WorkspaceState<'c>> {
    let Some(recorded) = &goal.workspace else { return Ok(WorkspaceState::None) };
    let repo = &context.repo;
    Ok(match WorktreeRoot::locate(repo, &goal.run, &goal.id, recorded, goal.spec.in_place)? {
        (dir, None) => WorkspaceState::Gone(dir),
        (_, Some(checkout)) => WorkspaceState::Present(Workspace {
            repo,
            checkout,
            settings: recorded.settings.clone(),
            stat_cache_path: stat_cache_path(context, goal, &recorded.name),
        }),
    })
}

/// The goal's workspace, if it is there.
pub fn find<'c>(context: &'c Context, goal: &Goal) -> Result<Option<Workspace<'c>>> {
    Ok(match locate(context, goal)? {
        WorkspaceState::Present(workspace) => Some(workspace),
        _ => None,
    })
}

/// The goal's workspace, which must be there.
pub fn require<'c>(context: &'c Context, goal: &Goal) -> Result<Workspace<'c>> {
    let id = &goal.id;
    let (code, message) = match locate(context, goal)? {
        WorkspaceState::Present(workspace) => return Ok(workspace),
        WorkspaceState::Gone(dir) => {
            (Code::WorktreeMissing, format!("the worktree {} is gone", dir.display()))
        }
        WorkspaceState::None if goal.workspace_digest.is_some() => {
            (Code::WorktreeMissing, format!("this clone has no record of the workspace of {id}"))
        }
        WorkspaceState::None if goal.base.is_some() => {
            (Code::WorktreeMissing, format!("the workspace of {id} was released"))
        }
        WorkspaceState::None => (Code::WrongStatus, format!("{id} is {}, and has not started", goal.status)),
    };
    Err(Error::new(code, message, format!("Run `{}`.", command_for(goal, "start"))))
}

/// `checkout` is git's name for the goal's workspace. In-place goals share the stat cache of their checkout.
pub fn stat_cache_path(context: &Context, goal: &Goal, checkout: &str) -> PathBuf {
    let local = context.store().local();
    if goal.spec.in_place {
        local.stat_cache_of_checkout(checkout)
    } else {
        local.of_goal("records", &goal.run, &goal.id)
    }
}

/// The git directory of a worktree whose files at `dir` are gone, unless `git worktree prune` has removed that too.
pub fn leftover_git_dir(context: &Context, goal: &Goal, dir: &Path) -> Result<Option<Checkout>> {
    let Some(recorded) = &goal.workspace else { return Ok(None) };
    let git_dir = context.repo.git_dir_of(&recorded.name);
    // Git may have given the name to another worktree since.
    let is_the_goals =
        WorktreeOwner::read(&git_dir)?.is_some_and(|owner| owner.run == goal.run && owner.goal == goal.id);
    Ok(is_the_goals.then(|| Checkout { dir: dir.to_owned(), git_dir }))
}

/// `text` without this machine's paths to the workspace at `dir` and to the main checkout, for the journal.
pub fn without_local_paths(context: &Context, dir: &Path, text: &str) -> String {
    let mut text = text.to_owned();
    for (dir, name) in [(dir, "the workspace"), (&context.repo.home, "the main checkout")] {
        let dir = dir.to_string_lossy();
        text = text.replace(&format!("{dir}/"), "").replace(&*dir, name);
    }
    text
}
