//! `hook`: tells an agent's host whether an edit may go ahead.
//!
//! The hook runs before every edit, even outside any repository, so it is not an
//! [`Operation`](super::Operation). It opens a repository only if that repository may have goals.

mod edit_checker;
mod goal_search;

use std::path::{Component, Path, PathBuf};

use self::{edit_checker::AssignedAgent, goal_search::GoalSearch};
use super::Options;
use crate::{
    Code, Error, Result,
    hosts::{Edit, Payload},
    model::{event::AgentRole, ids::GoalId},
    os::disk,
    scan::check_path::{checkouts_above, resolve_write_path},
};

/// A host's request for permission to edit, and the surroundings in which the host made it.
#[derive(Debug, Clone)]
pub struct Hook {
    /// The request as the host sent it.
    pub payload: Payload,
    /// The absolute directory that the hook runs in.
    pub dir: PathBuf,
    /// The role that `exec` has given the agent, if the agent runs inside `exec`.
    pub role: Option<AgentRole>,
    /// The files that the environment names for the agent's report or verdict. The agent may always edit these.
    pub outbox: Vec<PathBuf>,
}

impl Hook {
    /// Refuses an edit that a goal does not allow.
    ///
    /// If the payload does not show which files would change, the edit is refused only for an agent that
    /// works on a goal.
    pub fn check(self, options: &Options) -> Result<()> {
        let cwd = self.dir.join(self.payload.cwd.as_deref().unwrap_or(Path::new("")));
        let edited_files = self.edited_files(&cwd);
        let to_check = match &edited_files {
            Ok(files) => self.without_outbox(files),
            Err(_) => Vec::new(),
        };
        if edited_files.is_ok() && to_check.is_empty() {
            return Ok(());
        }

        let cwd = resolve_write_path(&cwd).unwrap_or(cwd);
        let mut search = GoalSearch::new(options);
        let agents_goal = match options.defaults.goal {
            Some(_) => search.named_by_environment([&cwd, &self.dir].into_iter().chain(&to_check))?,
            None => search.by_workspace(&cwd)?,
        };
        match (agents_goal, &options.defaults.goal) {
            (Some(checker), _) => {
                edited_files?;
                checker.check(&to_check, Some(AssignedAgent { cwd: &cwd, role: self.role }))
            }
            (None, Some(missing_goal)) => require_outside_any_checkout(&edited_files?, missing_goal),
            (None, None) => check_against_owning_goals(&mut search, &to_check),
        }
    }

    /// Every file that the payload's edits may change, as absolute paths with their links resolved.
    fn edited_files(&self, cwd: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for edit in self.payload.edits.as_ref().map_err(Error::clone)? {
            // If `..` follows a symbolic link, the path can mean two files. The system follows the link
            // first, but a host may remove the `..` first.
            let as_written = cwd.join(&edit.path);
            let normalised = normalise_lexically(&as_written);
            files.push(resolve_edited_path(&as_written, edit)?);
            if normalised != as_written {
                files.push(resolve_edited_path(&normalised, edit)?);
            }
        }
        Ok(files)
    }

    fn without_outbox(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        let outbox: Vec<_> =
            self.outbox.iter().filter_map(|file| resolve_write_path(&self.dir.join(file))).collect();
        files.iter().filter(|file| !outbox.contains(file)).cloned().collect()
    }
}

/// The environment names a goal that cannot be found, so its scope is unknown. The agent may then only edit
/// files that are in no repository.
fn require_outside_any_checkout(files: &[PathBuf], missing_goal: &GoalId) -> Result<()> {
    let mut any_in_checkout = false;
    for file in files {
        any_in_checkout |= !checkouts_above(file)?.is_empty();
    }
    if !any_in_checkout {
        return Ok(());
    }
    let message =
        format!("the environment names the goal {missing_goal}, which is not to be found from here");
    let hint = "Correct WORK_PACKAGE_RUN and WORK_PACKAGE_GOAL, or unset them.";
    Err(Error::new(Code::UnknownGoal, message, hint))
}

/// For an agent with no goal of its own, each file is checked against the goal whose package or workspace
/// contains it.
fn check_against_owning_goals(search: &mut GoalSearch, files: &[PathBuf]) -> Result<()> {
    for file in files {
        let owner = match search.by_package(file)? {
            Some(checker) => Some(checker),
            None => search.by_workspace(file)?,
        };
        if let Some(checker) = owner {
            checker.check(std::slice::from_ref(file), None)?;
        }
    }
    Ok(())
}

/// Removes each `..` and the name before it, without looking at the disk.
fn normalise_lexically(path: &Path) -> PathBuf {
    let mut normalised = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalised.pop();
        } else {
            normalised.push(component);
        }
    }
    normalised
}

/// The file that `edit` would change if it were applied to `path`.
fn resolve_edited_path(path: &Path, edit: &Edit) -> Result<PathBuf> {
    let resolved = match path.file_name() {
        // Removing a symbolic link changes the link itself, so the last component is not followed.
        Some(name) if edit.removes => resolve_write_path(disk::parent(path)).map(|dir| dir.join(name)),
        _ => resolve_write_path(path),
    };
    resolved.ok_or_else(|| {
        let message = format!("{} leads through a loop of links", edit.path.display());
        Error::new(Code::BadInput, message, "Name the file itself.")
    })
}
