//! Starts a goal, for `start`, `create` and `record`: first decides what to do, and then does it.

use std::collections::HashSet;

use super::{
    confinement,
    context::Context,
    project, setup,
    transaction::GoalTransaction,
    workspace::{self, WorkspaceState},
};
use crate::{
    Error, Result,
    git::{self, Checkout, GitConfig, Repo},
    landing::stacking,
    model::{
        event::{Base, Event},
        gates::Step,
        goal::{Goal, Status},
        guard::Baseline,
        ids::{Actor, Branch, ObjectId},
        local::{LocalFacts, LocalWorkspace},
    },
    os::process::join_thread,
    scan::Workspace,
    store::{LeaseHolder, Store},
    worktree::{WorktreeOwner, WorktreeRoot},
};

/// What starting a goal takes.
enum StartDecision {
    /// The goal's own worker asks again, and the workspace is there.
    NothingToDo,
    /// The goal was requeued, and goes on in the workspace that it still has.
    KeepWorkspace(Base, Box<LocalWorkspace>),
    /// The goal works in place, in this checkout of the user's.
    UseCheckout(Base, Checkout),
    MakeWorktree(Base),
}

/// Starts the goal and commits that. If it fails, it leaves no worktree behind.
pub fn start(tx: &mut GoalTransaction, worker: Option<Actor>) -> Result<()> {
    let context = tx.context;
    let (base, workspace) = match decide(tx, worker.as_ref())? {
        StartDecision::NothingToDo => return Ok(()),
        StartDecision::KeepWorkspace(base, workspace) => (base, *workspace),
        StartDecision::UseCheckout(base, checkout) => {
            let workspace = adopt_checkout(context, tx.goal(), checkout, &base)?;
            (base, workspace)
        }
        StartDecision::MakeWorktree(base) => return start_in_new_worktree(tx, worker, base),
    };
    commit_start(tx, worker, base, workspace)
}

/// Asks the gates, which claims the scope, and works out the base. This touches no working file.
fn decide(tx: &mut GoalTransaction, worker: Option<&Actor>) -> Result<StartDecision> {
    let (context, goal) = (tx.context, tx.goal().clone());
    let existing = workspace::find(context, &goal)?;
    let has_workspace = existing.is_some();
    let own_checkout = match existing {
        _ if !goal.spec.in_place => None,
        Some(workspace) => Some(workspace.checkout),
        None => Some(callers_own_checkout(context)?),
    };
    let checkout_name = own_checkout.as_ref().map(Checkout::name);
    let fork_point = fork_point(context, &goal, own_checkout.as_ref())?;

    if contests_no_claim(&goal, worker, has_workspace) {
        tx.require(Step::StartAgain { worker: worker.cloned() })?;
        if has_workspace {
            return Ok(StartDecision::NothingToDo);
        }
    } else {
        tx.require_at(Step::Start { worker: worker.cloned(), checkout: checkout_name.clone() }, fork_point)?;
    }

    let base = match goal.base.clone() {
        Some(base) => base,
        None => first_base(context.store(), &goal, fork_point, checkout_name.as_deref())?,
    };
    Ok(match (goal.workspace, own_checkout) {
        (Some(workspace), _) if has_workspace => StartDecision::KeepWorkspace(base, Box::new(workspace)),
        (_, Some(checkout)) => StartDecision::UseCheckout(base, checkout),
        (_, None) => StartDecision::MakeWorktree(base),
    })
}

/// Whether this is a repeat by the goal's own worker, or only makes a missing worktree again.
fn contests_no_claim(goal: &Goal, worker: Option<&Actor>, has_workspace: bool) -> bool {
    if goal.base.is_none() || matches!(goal.status, Status::Ready | Status::Cancelled) {
        return false;
    }
    let is_own_worker = worker.zip(goal.worker.as_ref()).is_some_and(|(named, current)| named.is(current));
    if has_workspace { is_own_worker && goal.status.is_active() } else { is_own_worker || worker.is_none() }
}

fn callers_own_checkout(context: &Context) -> Result<Checkout> {
    match (&context.repo.here, &context.owner) {
        (Some(here), None) => Ok(here.clone()),
        _ => Err(Error::usage(
            "an in-place goal needs a checkout of your own",
            "Run the command in one, not in a bare repository or a goal's worktree.",
        )),
    }
}

/// The commit that the goal is built on. `own_checkout` is where it works in place.
fn fork_point(context: &Context, goal: &Goal, own_checkout: Option<&Checkout>) -> Result<ObjectId> {
    if let Some(commit) = goal.base.as_ref().map(|base| base.fork_point).or(goal.spec.base) {
        return Ok(commit);
    }
    if let Some(checkout) = own_checkout
        && let Some(head) = checkout.head()?.commit
    {
        return Ok(head);
    }
    stacking::target_tip(&context.repo, goal)
}

/// A goal starts on the unlanded work of its dependencies, and of the goals whose scope it overlaps.
fn first_base(store: Store, goal: &Goal, fork_point: ObjectId, checkout: Option<&str>) -> Result<Base> {
    let below = [goal.spec.after.clone(), stacking::overlapping_goals(store, goal, checkout)?].concat();
    let base = stacking::stack(store, goal, fork_point, below)?;
    if let Some(checkout) = checkout {
        stacking::require_in_checkout(store, goal, &base, checkout)?;
    }
    Ok(base)
}

fn commit_start(
    tx: &mut GoalTransaction,
    worker: Option<Actor>,
    base: Base,
    workspace: LocalWorkspace,
) -> Result<()> {
    tx.context.repo.save_main_checkout_path()?;
    let facts = LocalFacts { workspace: Some(workspace), ..LocalFacts::default() };
    tx.record_with_facts(Event::Started { worker, base }, facts)?;
    tx.commit()
}

/// Takes the user's checkout as the workspace. What is dirty there outside the scope becomes the baseline.
fn adopt_checkout(context: &Context, goal: &Goal, checkout: Checkout, base: &Base) -> Result<LocalWorkspace> {
    let repo = &context.repo;
    checkout.confine_filters(confinement::sandbox_for(context, &goal.run)?.is_some())?;
    let settings = GitConfig::read(&checkout, &repo.common_dir)?.settings()?;
    let record = workspace::stat_cache_path(context, goal, &checkout.name());
    let mut workspace = Workspace { repo, stat_cache_path: record, checkout, settings };
    project::note_included_files(context, &goal.run)?;
    context.progress().phase("Scanning");
    let scope = &goal.spec.paths;
    let baseline = workspace.take_baseline(repo.tree_of(base.commit)?, scope, |path| scope.contains(path))?;
    describe(goal, workspace, baseline)
}

fn start_in_new_worktree(tx: &mut GoalTransaction, worker: Option<Actor>, base: Base) -> Result<()> {
    let (context, goal) = (tx.context, tx.goal().clone());
    // `setup` may run this program in the new worktree, which must be able to find the main checkout.
    context.repo.save_main_checkout_path()?;
    project::require_trusted(context, &context.config()?.setup)?;
    let root = project::worktree_root(context)?;
    let made = std::thread::scope(|threads| {
        let version_check = threads.spawn(git::check_version);
        let made = make_worktree(tx, &root, &base);
        join_thread(version_check).and(made)
    });
    let Err(error) = made.and_then(|workspace| commit_start(tx, worker, base, workspace)) else {
        return root.cancel_rollback(&goal.run, &goal.id);
    };
    // A commit can fail after it has moved the seal. Then the goal has started, and needs its worktree.
    if !has_started_since(context.store(), &goal).unwrap_or(true) {
        // If this fails too, the next attempt clears the worktree away.
        let _ = root.roll_back(&goal.run, &goal.id);
        let _ = context.store().local().end_lease(LeaseHolder::Goal(&goal.run, &goal.id));
    }
    Err(error)
}

fn has_started_since(store: Store, before: &Goal) -> Result<bool> {
    match store.sealed(&before.run)? {
        Some(run) if run.has(&before.id)? => Ok(run.goal(&before.id)?.claimed_at != before.claimed_at),
        _ => Ok(false),
    }
}

/// Checks the files out, copies the included files in, and runs `setup`.
fn make_worktree(tx: &GoalTransaction, root: &WorktreeRoot, base: &Base) -> Result<LocalWorkspace> {
    let (context, goal) = (tx.context, tx.goal());
    let repo = &context.repo;
    let scheduler = project::scheduler_checkout(context)?;
    let owner = WorktreeOwner {
        run: goal.run.clone(),
        goal: goal.id.clone(),
        scheduler: scheduler.as_ref().map(Checkout::name).unwrap_or_default(),
    };
    let LastWork { head, tree } = last_work(repo, goal, base)?;
    if let WorkspaceState::Gone(dir) = workspace::locate(context, goal)? {
        root.unregister(&goal.run, &goal.id, &dir, None)?;
    }
    let sandbox = confinement::sandbox_for(context, &goal.run)?;
    let mut workspace = root.create_worktree(&owner, head, tree, goal.base.is_some(), sandbox.as_ref())?;

    let copied = match &scheduler {
        Some(source) => workspace.copy_in(source, project::note_included_files(context, &goal.run)?)?,
        None => Vec::new(),
    };
    if let Err(error) = setup::set_up(tx, &workspace, sandbox.as_ref()) {
        // The worktree is about to be removed, and `setup` may have got halfway. Its own error matters more.
        let _ = setup::tear_down_goal(context, goal, &workspace.checkout);
        return Err(error);
    }

    // What the included files and `setup` have changed is the baseline. The goal's own earlier work is not.
    let mut baseline = Baseline::new();
    if !copied.is_empty() || !context.config()?.setup.is_empty() {
        let base_tree = repo.tree_of(base.commit)?;
        let work = [repo.diff(base_tree, tree)?, repo.diff(base_tree, repo.tree_of(head)?)?].concat();
        let work: HashSet<_> = work.into_iter().map(|change| change.path).collect();
        baseline = workspace.take_baseline(base_tree, &goal.spec.paths, |path| work.contains(path))?;
    }
    describe(goal, workspace, baseline)
}

/// The HEAD and the working files that a worktree is made with.
struct LastWork {
    head: ObjectId,
    tree: ObjectId,
}

/// For a new goal this is its base. For a goal that has lost its worktree, it is where the worker left off.
fn last_work(repo: &Repo, goal: &Goal, base: &Base) -> Result<LastWork> {
    let branch_tip = match goal.base {
        Some(_) => repo.tip(&Branch::of_goal(&goal.run, &goal.id))?,
        None => None,
    };
    // The newest commit of the working files that we have, and the worker's HEAD at that time.
    let (saved, head_then) = match (&goal.rebase, goal.rounds.last()) {
        (Some(rebase), _) if rebase.is_finished => (rebase.plan.to, Some(base.commit)),
        (Some(rebase), _) => (rebase.plan.from, branch_tip),
        (None, Some(round)) => (round.frozen.commit, round.frozen.head),
        (None, None) => (base.commit, Some(base.commit)),
    };
    let head = branch_tip.unwrap_or(base.commit);
    let saved = repo.tree_of(saved)?;
    let head_then = match head_then {
        Some(head_then) if head != head_then && head != base.commit => head_then,
        _ => return Ok(LastWork { head, tree: saved }),
    };
    // The worker has committed since. If the commits conflict with the saved files, they win, being newer.
    let committed = repo.tree_of(head)?;
    let merge = repo.reader().merge(repo.tree_of(head_then)?, saved, committed)?;
    let tree = if merge.conflicts.is_empty() {
        repo.write_now(|objects| merge.add_to(objects, saved))?
    } else {
        committed
    };
    Ok(LastWork { head, tree })
}

/// The facts about a new workspace that later commands need.
fn describe(goal: &Goal, workspace: Workspace, baseline: Baseline) -> Result<LocalWorkspace> {
    let Workspace { repo, checkout, settings, .. } = workspace;
    let target = goal.spec.target.as_ref();
    Ok(LocalWorkspace {
        name: checkout.name(),
        path: pathdiff::diff_paths(&checkout.dir, &repo.home).unwrap_or(checkout.dir),
        had_target: target.map(|target| repo.tip(target)).transpose()?.flatten().is_some(),
        upstream: target.and_then(|target| repo.upstream(target)),
        settings,
        baseline,
    })
}
