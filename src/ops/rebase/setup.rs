//! Runs `setup` again after a rebase, since the new base may have other dependencies.

use std::collections::HashSet;

use crate::{
    Code, Error, Result,
    git::Repo,
    model::{
        config::Config,
        event::{Event, RebasePlan},
        local::{LocalFacts, LocalWorkspace},
        path::RepoPath,
    },
    scan::Keep,
    workflow::{
        confinement,
        inspection::{self, Inspection},
        project, setup,
        transaction::GoalTransaction,
        workspace,
    },
    worktree::setup_key,
};

/// Does nothing if the rebase left `setupInputs` as they were. What `setup` changes joins the baseline.
pub fn run_again(tx: &mut GoalTransaction, plan: &RebasePlan) -> Result<()> {
    let (context, goal) = (tx.context, tx.goal());
    let config = context.config()?;
    if config.setup.is_empty() || has_same_inputs(&context.repo, config, plan)? {
        return Ok(());
    }
    project::require_trusted(context, &config.setup)?;
    require_no_conflict_in_inputs(config, plan)?;

    let before = inspection::inspect(context, goal, Keep::StatData)?;
    let mut workspace = workspace::require(context, goal)?;
    let sandbox = confinement::sandbox_for(context, &goal.run)?;
    let work = workers_paths(&before);
    // Even a `setup` that fails may have changed files, so the baseline is taken in any case.
    let outcome = setup::set_up(tx, &workspace, sandbox.as_ref());

    let mut baseline =
        workspace.take_baseline(before.base_tree, &goal.spec.paths, |path| work.contains(path))?;
    let ignored_before = before.baseline.iter().filter(|(_, entry)| entry.ignored_since.is_some());
    baseline.extend(ignored_before.map(|(path, entry)| (path.clone(), entry.clone())));
    if baseline != before.baseline {
        let workspace = goal.workspace.clone().map(|recorded| LocalWorkspace { baseline, ..recorded });
        tx.record_with_facts(Event::SetUp, LocalFacts { workspace, ..LocalFacts::default() })?;
        tx.commit()?;
    }
    outcome
}

fn has_same_inputs(repo: &Repo, config: &Config, plan: &RebasePlan) -> Result<bool> {
    let old = setup_key(repo, config, repo.tree_of(plan.from)?)?;
    let new = setup_key(repo, config, repo.tree_of(plan.to)?)?;
    Ok(old.is_some() && old == new)
}

/// A package manager might settle a conflict in a lock file in its own way.
fn require_no_conflict_in_inputs(config: &Config, plan: &RebasePlan) -> Result<()> {
    let Some(inputs) = config.setup_inputs()? else { return Ok(()) };
    let Some(path) = plan.conflicts.keys().find(|path| inputs.contains(path)) else { return Ok(()) };
    let message = format!("setup was not run, because {path} is in conflict");
    Err(Error::new(Code::Conflict, message, "Resolve it, then run the setup commands in the worktree."))
}

/// The paths that the worker has changed. They must not become part of the baseline.
fn workers_paths<'a>(inspection: &'a Inspection) -> HashSet<&'a RepoPath> {
    let Inspection { scan, baseline, workspace, left_behind, .. } = inspection;
    let edited = scan.observation.edits(baseline).map(|change| &change.path);
    let nested_repositories = scan.observation.unstorable.keys().filter(|path| !baseline.contains_key(path));
    let ignored = scan.ignored_non_output(&workspace.checkout.dir).map(|(path, _)| path);
    edited.chain(nested_repositories).chain(ignored).chain(left_behind).collect()
}
