//! Finds the goal that an edit has to be checked against.

use std::path::{Path, PathBuf};

use super::edit_checker::EditChecker;
use crate::{
    Code, Error, Result,
    git::{self, Checkout},
    model::{
        ids::{GoalId, RunId},
        path::RepoPath,
        scope::RUN_DIRECTORY,
    },
    ops::{Context, Options, Who},
    os::disk,
    scan::check_path::checkouts_above,
    workflow::who,
};

/// Looks for goals. Each method returns the [`EditChecker`] of the goal that it finds.
pub(super) struct GoalSearch<'a> {
    options: &'a Options,
    /// The checkouts in which no goal was found. They are not opened again.
    searched: Vec<Checkout>,
}

impl<'a> GoalSearch<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, searched: Vec::new() }
    }

    /// Finds the goal that the environment names, in the first repository around `paths` that has it.
    pub fn named_by_environment<'p>(
        &mut self,
        paths: impl Iterator<Item = &'p PathBuf>,
    ) -> Result<Option<EditChecker>> {
        for path in paths {
            let found = self.search_outwards(path, |context| {
                let Some((run, goal)) = Who::default().goal_id_if_any(&context)? else { return Ok(None) };
                EditChecker::open(context, &run, &goal)
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Finds the goal whose workspace contains `path`.
    pub fn by_workspace(&mut self, path: &Path) -> Result<Option<EditChecker>> {
        self.search_outwards(path, |context| {
            let ids = match context.owner.clone() {
                Some(owner) => Some((owner.run, owner.goal)),
                None => who::in_place_goal(&context, None)?,
            };
            let Some((run, goal)) = ids else { return Ok(None) };
            let Some(checker) = EditChecker::open(context, &run, &goal)? else {
                let message = format!("this is the worktree of {run}/{goal}, which has no seal");
                let hint = "Have the scheduler run `work-package doctor`.";
                return Err(Error::new(Code::Tampered, message, hint));
            };
            Ok(Some(checker))
        })
    }

    /// Finds the goal whose package contains `file`.
    pub fn by_package(&self, file: &Path) -> Result<Option<EditChecker>> {
        let Some(runs_dir) = file.ancestors().find(|dir| dir.ends_with(RUN_DIRECTORY)) else {
            return Ok(None);
        };
        let Some((run, goal)) = package_ids(file, runs_dir) else { return Ok(None) };
        match Context::open(runs_dir, self.options.clone()) {
            Ok(context) if context.store().root() == runs_dir => EditChecker::open(context, &run, &goal),
            // The directory has the right name, but no repository keeps its runs there.
            Ok(_) => Ok(None),
            Err(error) if matches!(error.code(), Code::NoRepository | Code::Usage) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Calls `find_goal` in each checkout that contains `path`, innermost first, until it finds a goal.
    /// This way a submodule or a nested repository does not hide the goal around it.
    fn search_outwards(
        &mut self,
        path: &Path,
        find_goal: impl Fn(Context) -> Result<Option<EditChecker>>,
    ) -> Result<Option<EditChecker>> {
        for checkout in checkouts_above(path)? {
            let is_linked_worktree = !checkout.name().is_empty();
            // Where work-package has never run, the repository is not opened. The hook must not fail there.
            let local_dir = if is_linked_worktree {
                checkout.git_dir.join("../..").join(git::LOCAL)
            } else {
                checkout.git_dir.join(git::LOCAL)
            };
            if disk::exists(&local_dir)? && !self.searched.contains(&checkout) {
                if let Some(checker) = find_goal(Context::open(&checkout.dir, self.options.clone())?)? {
                    return Ok(Some(checker));
                }
                self.searched.push(checkout);
            }
            // A linked worktree may be inside the directory of another checkout, but is not part of it.
            if is_linked_worktree {
                break;
            }
        }
        Ok(None)
    }
}

/// Reads the ids from a path of the form `<runs_dir>/<run>/<goal>/…`.
fn package_ids(file: &Path, runs_dir: &Path) -> Option<(RunId, GoalId)> {
    let relative = RepoPath::of(file, runs_dir).to_string();
    let mut names = relative.split('/');
    let run = names.next()?.parse().ok()?;
    let goal = names.next()?.parse().ok()?;
    Some((run, goal))
}
