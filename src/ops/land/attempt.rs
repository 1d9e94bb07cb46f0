//! Puts one goal's work on its target, while the user may be working there too.
//!
//! An attempt merges, tests, updates the checkouts, and moves the branch last, by compare-and-swap. If
//! the branch has moved meanwhile, there is another attempt.
//!
//! That order makes a landing safe to interrupt. Before the branch moves, the work is at most staged in
//! a checkout, where a retry finds it in place. Afterwards, a retry finds it on the target. So no goal
//! lands twice, even if we are killed before the journal says that it has landed.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use super::submodules;
use crate::{
    Code, Detail, Error, Result,
    formats::{commands::command_for, hints},
    git::{Checkout, IndexLock, RefEdit, Repo},
    landing::{
        checkouts,
        landed::LandingFinder,
        merging::{self, RoundMerge},
    },
    model::{
        event::Event,
        gates::Step,
        goal::Goal,
        ids::{Branch, ObjectId},
        round::{Frozen, TestRun},
        text::some_of,
        tree::Change,
    },
    os::{disk::SyncBatch, lock::Lock},
    verification::suite,
    workflow::{context::Context, project, testing, transaction::GoalTransaction},
    worktree::CheckoutUpdate,
};

/// Landings wait for each other, so only the user's own commits can use these up.
const MOST_ATTEMPTS: usize = 10;
/// After this many attempts, we lock the user's checkouts from the start, so that a `git commit`
/// there fails with "index.lock exists" until we are done.
const POLITE_ATTEMPTS: usize = 2;
/// How long we keep those locks while tests run.
const LONGEST_LOCK: Duration = Duration::from_secs(3);

/// What is to land, and where.
pub struct LandRequest<'a> {
    pub goal: &'a Goal,
    pub frozen: &'a Frozen,
    pub target: &'a Branch,
    /// Whether `--onto` named the target. Then it is made again even if it was deleted after a landing.
    pub target_was_named: bool,
    pub message: String,
}

/// Work that is on its target.
pub struct OnTarget {
    pub commit: ObjectId,
    /// The commands that had to run on the tree that landed.
    pub tests: Option<TestRun>,
    /// Whether the work was not there before.
    pub is_new: bool,
}

/// The commit that an attempt wants the target to move to, before it is made.
struct Candidate {
    /// Where the target is now, if it exists.
    tip: Option<ObjectId>,
    /// The tip, or the commit that a missing target starts from.
    parent: ObjectId,
    /// The tree that the target's checkouts have now, and the one that they will have.
    old_tree: ObjectId,
    new_tree: ObjectId,
}

pub fn put_on_target(tx: &mut GoalTransaction, request: &LandRequest) -> Result<OnTarget> {
    let context = tx.context;
    let LandRequest { goal, target, .. } = request;
    let target_lock = context.store().local().lock_target(target)?;
    for attempts in 0..MOST_ATTEMPTS {
        let early_locks =
            if attempts < POLITE_ATTEMPTS { None } else { Some(lock_indexes(context, target)?) };
        let tip = context.repo.tip(target)?;
        if let Some(commit) = earlier_landing(context, request, tip)? {
            return Ok(OnTarget { commit, tests: None, is_new: false });
        }
        if let Some(landed) = attempt(tx, request, tip, &target_lock, early_locks)? {
            return Ok(landed);
        }
    }
    let message = format!("{target} moved {MOST_ATTEMPTS} times while {} was landing", goal.id);
    Err(Error::new(Code::Conflict, message, "Stop whatever commits to it, then repeat the command."))
}

/// The commit that has already brought the work to the target, by `land` or by hand.
fn earlier_landing(
    context: &Context,
    request: &LandRequest,
    tip: Option<ObjectId>,
) -> Result<Option<ObjectId>> {
    match (tip, &request.goal.landed) {
        (Some(tip), _) => LandingFinder::new(context.store()).landing_in_history_of(request.goal, tip),
        // The branch that the goal landed on has since been merged and deleted.
        (None, Some(landed)) if !request.target_was_named && landed.branch == *request.target => {
            Ok(Some(landed.commit))
        }
        (None, _) => Ok(None),
    }
}

/// Lands on `tip`. Returns `None` if the target moves away from there first.
fn attempt(
    tx: &mut GoalTransaction,
    request: &LandRequest,
    tip: Option<ObjectId>,
    target_lock: &Lock,
    mut early_locks: Option<Vec<IndexLock>>,
) -> Result<Option<OnTarget>> {
    let context = tx.context;
    let repo = &context.repo;
    let LandRequest { goal, target, .. } = *request;

    // 1. Ask the gates.
    let parent = tip.unwrap_or(goal.base.as_ref().expect("a verified goal has started").fork_point);
    let checkouts = checkouts::with_branch(repo, target)?;
    tx.require_without_recheck(Step::Land { checkout: checkouts.first().map(Checkout::name) }, parent)?;

    // 2. Merge the round into the target.
    let old_tree = if tip.is_some() { repo.tree_of(parent)? } else { repo.edit(None, Vec::new())? };
    let candidate = Candidate { tip, parent, old_tree, new_tree: merged_tree(repo, request, parent)? };
    if tip.is_some() && candidate.new_tree == old_tree {
        return Ok(Some(OnTarget { commit: parent, tests: None, is_new: true }));
    }

    // 3. Tests take long, so refuse now if a local edit is in the way.
    let mut untested = suite::commands_for_landing(goal, &context.config()?.verify);
    untested.retain(|command| !suite::has_passed(goal, command, candidate.new_tree));
    if !untested.is_empty()
        && early_locks.is_none()
        && require_no_edits_in_the_way(context, request, &candidate, &checkouts)? == Target::HasChanged
    {
        return Ok(None);
    }

    // 4. Make the commit, and run the commands that have not yet passed on its tree.
    let commit = make_commit(context, request, &candidate, target_lock)?;
    let mut tests = None;
    if !untested.is_empty() {
        tests = Some(unlock_if_slow(&mut early_locks, || test(tx, request, commit, untested))?);
    }

    // 5. Lock the checkouts, look at them again, update them, and move the branch.
    let index_locks = match early_locks {
        Some(locks) => locks,
        None => lock_indexes(context, target)?,
    };
    let Some(updates) = plan_updates(context, request, &candidate, &index_locks)? else { return Ok(None) };
    let has_moved = update_checkouts_and_branch(context, request, tip, commit, &updates, target_lock)?;
    // A `git commit` that read the old tip before we moved it must not get the index after us.
    IndexLock::wait_for_running_gits(&index_locks);
    Ok(has_moved.then_some(OnTarget { commit, tests, is_new: true }))
}

fn lock_indexes(context: &Context, target: &Branch) -> Result<Vec<IndexLock>> {
    checkouts::lock_indexes(&context.repo, &project::worktree_root(context)?.dir, target)
}

/// The tree of `parent` with the round's work in it.
fn merged_tree(repo: &Repo, request: &LandRequest, parent: ObjectId) -> Result<ObjectId> {
    let LandRequest { goal, frozen, target, .. } = *request;
    let (problem, paths) = match merging::merge_round(repo, goal, frozen, parent)? {
        RoundMerge::Clean(merge) => {
            return repo.write_now(|objects| merge.add_to(objects, repo.tree_of(parent)?));
        }
        RoundMerge::Conflicts(paths) => ("conflicts with it in", paths),
        RoundMerge::LeavesScope(paths) => ("would follow a rename out of its scope, to", paths),
    };
    let message = format!("{target} has moved, and {} {problem} {}", goal.id, some_of(&paths));
    let hint = format!("Run `{}`, and review the result.", command_for(goal, "rebase"));
    Err(Error::new(Code::Conflict, message, hint).with_detail(Detail::Conflicts(paths)))
}

/// Whether the target and its checkouts are still as they were when the attempt began.
#[derive(PartialEq)]
enum Target {
    IsUnchanged,
    HasChanged,
}

fn require_no_edits_in_the_way(
    context: &Context,
    request: &LandRequest,
    candidate: &Candidate,
    checkouts: &[Checkout],
) -> Result<Target> {
    let check = || -> Result<()> {
        for checkout in checkouts {
            checkouts::plan_update(
                context.store(),
                request.goal,
                checkout,
                candidate.old_tree,
                candidate.new_tree,
            )?;
        }
        Ok(())
    };
    if check().is_ok() {
        return Ok(Target::IsUnchanged);
    }
    // A commit or a switch that is under way looks like a local edit. Only what we see under the lock counts.
    let _locks = lock_indexes(context, request.target)?;
    let repo = &context.repo;
    if repo.tip(request.target)? != candidate.tip
        || checkouts::with_branch(repo, request.target)? != checkouts
    {
        return Ok(Target::HasChanged);
    }
    check()?;
    Ok(Target::IsUnchanged)
}

fn make_commit(
    context: &Context,
    request: &LandRequest,
    candidate: &Candidate,
    target_lock: &Lock,
) -> Result<ObjectId> {
    let repo = &context.repo;
    let work = merging::changes_of(repo, request.frozen)?;
    require_readable(repo, &work)?;
    submodules::fetch_new_commits(context, request.goal, &work)?;
    let commit = repo.commit_as_user(candidate.new_tree, candidate.parent, &request.message)?;
    context.store().keep_candidate(&request.goal.run, request.target, commit, target_lock)?;
    Ok(commit)
}

/// Refuses work whose blobs are damaged. Git would notice only after it had emptied the user's file.
fn require_readable(repo: &Repo, work: &[Change]) -> Result<()> {
    let blobs: Vec<_> = work
        .iter()
        .filter_map(|change| Some((&change.path, change.new.filter(|entry| entry.mode.is_blob())?.id)))
        .collect();
    repo.fetch(blobs.iter().map(|(_, blob)| *blob))?;
    for (path, blob) in blobs {
        if let Err(error) = repo.size_of(blob) {
            return Err(error
                .about(format!("the frozen {path} cannot be read"))
                .with_hint("Run `work-package doctor --repair`."));
        }
    }
    Ok(())
}

/// Runs `commands` on the commit that the target is to move to. A failure is committed to the journal.
fn test(
    tx: &mut GoalTransaction,
    request: &LandRequest,
    commit: ObjectId,
    commands: Vec<String>,
) -> Result<TestRun> {
    let run = testing::test_commit(tx, commit, commands, false)?;
    let Err(error) = testing::require_passed(&tx.package, &run) else { return Ok(run) };
    tx.record(Event::Tested { run: run.clone() })?;
    tx.commit()?;
    if run.tree == request.frozen.tree {
        return Err(error);
    }
    let hint = format!(
        "{}Its logs are in {}. Run `{}`, and have the worker fix it.",
        hints::advice_on_environment(&run),
        tx.package.round_path(request.goal.rounds.len(), "").display(),
        command_for(request.goal, "rebase")
    );
    Err(error.about(format!("merged with {}", request.target)).with_hint(hint))
}

/// Does `work`. If that takes longer than [`LONGEST_LOCK`], `locks` are released meanwhile.
fn unlock_if_slow<T>(locks: &mut Option<Vec<IndexLock>>, work: impl FnOnce() -> T) -> T {
    let (done, wait_until_done) = mpsc::channel::<()>();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            if wait_until_done.recv_timeout(LONGEST_LOCK) == Err(RecvTimeoutError::Timeout) {
                *locks = None;
            }
        });
        let outcome = work();
        drop(done);
        outcome
    })
}

/// How to update each checkout that has the target. Returns `None` if the target has moved, or if a
/// checkout that we have not locked has switched to it.
fn plan_updates<'l>(
    context: &Context,
    request: &LandRequest,
    candidate: &Candidate,
    locks: &'l [IndexLock],
) -> Result<Option<Vec<(&'l IndexLock, CheckoutUpdate)>>> {
    let mut updates = Vec::new();
    for checkout in checkouts::with_branch(&context.repo, request.target)? {
        let Some(lock) = locks.iter().find(|lock| lock.checkout == checkout) else { return Ok(None) };
        if context.repo.tip(request.target)? != candidate.tip {
            return Ok(None);
        }
        let update = checkouts::plan_update(
            context.store(),
            request.goal,
            &checkout,
            candidate.old_tree,
            candidate.new_tree,
        )?;
        updates.push((lock, update));
    }
    Ok(Some(updates))
}

/// Returns `false` if the branch was no longer at `tip`. Then, and after an error, the checkouts are put back.
fn update_checkouts_and_branch(
    context: &Context,
    request: &LandRequest,
    tip: Option<ObjectId>,
    commit: ObjectId,
    updates: &[(&IndexLock, CheckoutUpdate)],
    target_lock: &Lock,
) -> Result<bool> {
    let repo = &context.repo;
    let LandRequest { goal, target, .. } = *request;
    let mut updated = 0;
    let mut go_forward = || {
        for (lock, update) in updates {
            lock.change(|index| update.run(index))?;
            updated += 1;
        }
        let swap = [RefEdit::Swap { name: target.to_ref(), old: tip, new: commit }];
        repo.update_refs(
            &swap,
            &format!("work-package: land {}/{}", goal.run, goal.id),
            SyncBatch::default(),
            target_lock,
        )
    };
    let Err(error) = go_forward() else { return Ok(true) };

    // A `git commit` that was already under way may have committed the staged work. Then the work stays.
    let tip_now = repo.tip(target)?;
    let is_on_target = match tip_now {
        Some(now) if tip_now != tip => {
            LandingFinder::new(context.store()).landing_in_history_of(goal, now)?.is_some()
        }
        _ => false,
    };
    if !is_on_target {
        for (lock, update) in &updates[..updated] {
            // What cannot be put back stays staged, where a retry finds it in place.
            let _ = lock.change(|index| update.undo(index));
        }
    }
    let lost_the_race = tip_now != tip && tip_now != Some(commit);
    if lost_the_race { Ok(false) } else { Err(error) }
}
