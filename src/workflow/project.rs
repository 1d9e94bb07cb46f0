//! What the scheduler's checkout says about the project: its configuration, and the files to include.
//!
//! These never come from a goal's worktree, since the worker can edit what is there.

use std::path::PathBuf;

use super::context::Context;
use crate::{
    Code, Error, Result,
    formats::encoding,
    git::Checkout,
    model::{
        config::{CONFIG_FILE, Config},
        ids::{GoalId, RunId},
        limits,
        path::RepoPath,
    },
    os::{disk, shell::Shell},
    store::LeaseHolder,
    worktree::{self, WorktreeRoot},
};

/// The caller's checkout, or if that is a goal's worktree, the checkout that started the goal. A bare
/// repository may have none.
pub fn scheduler_checkout(context: &Context) -> Result<Option<Checkout>> {
    let repo = &context.repo;
    let checkout = match &context.owner {
        None => repo.here.clone(),
        Some(owner) => repo.linked(&repo.git_dir_of(&owner.scheduler))?,
    };
    let is_bare = repo.home == repo.common_dir;
    Ok(if checkout.is_none() && !is_bare { Some(repo.main_checkout()) } else { checkout })
}

/// The directory of the [`scheduler_checkout`], or of the bare repository if there is none.
pub fn scheduler_dir(context: &Context) -> Result<PathBuf> {
    Ok(scheduler_checkout(context)?.map_or(context.repo.home.clone(), |checkout| checkout.dir))
}

pub(super) fn read_config(context: &Context) -> Result<Config> {
    let repo = &context.repo;
    let checkout = scheduler_checkout(context)?;
    let path = checkout.as_ref().map_or(&repo.home, |checkout| &checkout.dir).join(CONFIG_FILE);
    let parse = |bytes: &[u8]| Config::parse(&encoding::decode(bytes)?);
    if let Some(bytes) = disk::read_with_limit(&path, limits::CONFIG)? {
        return parse(&bytes).map_err(|error| error.about(path.display()));
    }
    // A bare repository has no working file to read, so the committed one counts.
    if checkout.is_none()
        && let Some(head) = repo.main_checkout().head()?.commit
        && let Some(bytes) = repo.file_at(repo.tree_of(head)?, &RepoPath::new(CONFIG_FILE))?
    {
        return parse(&bytes).map_err(|error| error.about(format!("HEAD:{CONFIG_FILE}")));
    }
    Ok(Config::default())
}

pub fn worktree_root(context: &Context) -> Result<WorktreeRoot<'_>> {
    let config = context.config()?;
    let path = context.options.worktree_root.as_deref().or(config.worktree_root.as_deref());
    Ok(WorktreeRoot::new(&context.repo, path, config, context.progress()))
}

/// Refuses commands and grants from the configuration that `init --trust` has not approved.
pub fn require_trusted<'a>(context: &Context, commands: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for command in commands {
        if !context.store().local().is_trusted(command)? {
            let message = format!("the configuration's `{command}` is not approved");
            let hint = format!("Read {CONFIG_FILE}, then run `work-package init --trust`.");
            return Err(Error::new(Code::Untrusted, message, hint));
        }
    }
    Ok(())
}

/// The shell that runs the configuration's commands in `workspace`, for a goal, a whole run or neither.
pub fn shell(
    context: &Context,
    workspace: LeaseHolder,
    run: Option<&RunId>,
    goal: Option<&GoalId>,
) -> Result<Shell> {
    let mut variables = vec![
        ("WORK_PACKAGE_RUN".into(), run.map_or("", RunId::as_str).into()),
        ("WORK_PACKAGE_GOAL".into(), goal.map_or("", GoalId::as_str).into()),
    ];
    variables.extend(context.store().local().lease(workspace)?.variables());
    Ok(Shell { timeout: context.config()?.command_timeout.0, variables })
}

/// The path and the text of the review checklist, if the configuration names one. It is the one in the
/// scheduler's checkout.
pub fn review_checklist(context: &Context) -> Result<Option<(PathBuf, String)>> {
    let Some(name) = &context.config()?.review_checklist else { return Ok(None) };
    let root = scheduler_dir(context)?;
    let refuse = |cause: &str| {
        let message = format!("the reviewChecklist {} {cause}", name.display());
        Error::new(Code::BadConfig, message, format!("Correct it in {CONFIG_FILE}."))
    };
    let path = root.join(name).canonicalize().map_err(|_| refuse("does not exist"))?;
    // The text goes to a model, and nobody has approved the configuration's choice of file.
    if !path.starts_with(&root) || path.starts_with(root.join(".git")) || !path.is_file() {
        return Err(refuse("is not a file of the checkout"));
    }
    let bytes = disk::read_with_limit(&path, limits::CHECKLIST)?.unwrap_or_default();
    let text = encoding::decode(&bytes).map_err(|error| error.about(path.display()))?;
    Ok(Some((path, text)))
}

/// The scheduler's files that `.worktreeinclude` names. From now on, the private values in them count as secrets of `run`.
pub fn note_included_files<'c>(context: &'c Context, run: &RunId) -> Result<&'c [RepoPath]> {
    let Some(source) = scheduler_checkout(context)? else { return Ok(&[]) };
    let files = match context.included_files.get() {
        Some(files) => files,
        None => {
            let listed = worktree::included_files(&context.repo, &source)?;
            context.included_files.get_or_init(|| listed)
        }
    };
    context.store().record_included_values(run, &source, files)?;
    Ok(files)
}
