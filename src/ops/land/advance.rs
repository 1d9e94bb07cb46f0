//! Merges a round into its target, tests the result, and moves the branch by compare-and-swap.

use std::{sync::mpsc, time::Duration};

use crate::{
    Code, Detail, Error, Result,
    git::{Checkout, IndexLock, RefEdit, Repo},
    model::{
        event::Event,
        gates::{Attempt, Step},
        goal::Goal,
        ids::{Branch, ObjectId},
        round::{Frozen, TestRun},
        text::some_of,
        tree::Change,
    },
    ops::{
        held::GoalTransaction,
        landings::{Landings, merge_ancestor},
    },
    os::{disk::SyncBatch, lock::Lock, process},
    worktree::CheckoutUpdate,
};

/// How often a landing starts again. Landings wait for each other, so only other commits cause that.
const ATTEMPTS: usize = 10;

/// What is to land, and where.
pub struct LandRequest<'a> {
    pub goal: &'a Goal,
    pub frozen: &'a Frozen,
    /// Where the target starts if it is missing.
    pub fork_point: ObjectId,
    pub target: &'a Branch,
    /// Whether the request named the target, which is then made even if it was deleted after a landing.
    pub is_named: bool,
    pub message: String,
}

/// Work on its target.
pub struct Arrival {
    pub commit: ObjectId,
    /// The commands that had to run on the tree that landed.
    pub tests: Option<TestRun>,
    /// Whether it was not there before.
    pub is_new: bool,
}

impl GoalTransaction<'_> {
    /// Puts the work on the target, unless it is there.
    pub(super) fn deliver(&mut self, cargo: &LandRequest) -> Result<Arrival> {
        let (context, LandRequest { goal, target, .. }) = (self.context, cargo);
        let lock = context.store().local().lock_target(target)?;
        for attempt in 0..ATTEMPTS {
            // If commits keep overtaking us, they have to wait.
            let early = (attempt >= 2).then(|| context.lock_checkouts(target)).transpose()?;
            let tip = context.repo.tip(target)?;
            let earlier = match tip {
                Some(tip) => Landings::new(&context.repo).on(goal, tip)?,
                None if cargo.is_named => None,
                // The branch has since been merged and deleted.
                None => {
                    goal.landed.as_ref().filter(|(_, branch)| branch == *target).map(|(commit, _)| *commit)
                }
            };
            if let Some(commit) = earlier {
                return Ok(Arrival { commit, tests: None, is_new: false });
            }
            if let Some(arrival) = self.attempt(cargo, tip, &lock, early)? {
                return Ok(arrival);
            }
        }
        let cause = format!("{target} moved {ATTEMPTS} times while {} was landing", goal.id);
        Err(Error::new(Code::Conflict, cause, "Stop whatever commits to it, then repeat the command."))
    }

    /// Lands on `tip`, unless the branch moves from there first. `early` has the checkouts' locks, if they are held already.
    fn attempt(
        &mut self,
        cargo: &LandRequest,
        tip: Option<ObjectId>,
        lock: &Lock,
        early: Option<Vec<IndexLock>>,
    ) -> Result<Option<Arrival>> {
        let (context, repo) = (self.context, &self.context.repo);
        let (parent, checkouts) = (tip.unwrap_or(cargo.fork_point), context.checkouts_of(cargo.target)?);
        let attempt = Attempt { checkout: checkouts.first().map(Checkout::name), ..Attempt::default() };
        self.pass_at(Step::Land, attempt, Some(parent))?;
        let tree = cargo.merged_into(repo, parent)?;
        let from = tip.map_or_else(|| repo.edit(None, Vec::new()), |tip| repo.tree_of(tip))?;
        if tree == from && tip.is_some() {
            return Ok(Some(Arrival { commit: parent, tests: None, is_new: true }));
        }
        let plan = |checkout| context.plan_update(cargo.goal, checkout, [from, tree]);
        let mut unproven = cargo.goal.landing_verification(&context.config()?.verify);
        unproven.retain(|command| !cargo.goal.has_passed(command, tree));
        if !unproven.is_empty() && early.is_none() {
            // Tests take long, so what is in the way now is refused before them.
            // Without the lock, a commit or a switch that is under way may look like an obstacle.
            if checkouts.iter().any(|checkout| plan(checkout).is_err()) {
                let _locks = context.lock_checkouts(cargo.target)?;
                if repo.tip(cargo.target)? != tip || context.checkouts_of(cargo.target)? != checkouts {
                    return Ok(None);
                }
                checkouts.iter().try_for_each(|checkout| plan(checkout).map(drop))?;
            }
        }
        let work = repo.diff(repo.tree_of(cargo.frozen.base_commit)?, cargo.frozen.tree)?;
        require_readable(repo, &work)?;
        context.bring_submodule_commits(cargo.goal, &work)?;
        let commit = repo.commit_as_user(tree, parent, &cargo.message)?;
        context.store().keep_candidate(&cargo.goal.run, cargo.target, commit, lock)?;
        let (tests, early) = match unproven.is_empty() {
            true => (None, early),
            false => {
                let (tests, early) =
                    hold_briefly(early, || self.test_before_landing(cargo, commit, unproven));
                (Some(tests?), early)
            }
        };

        // The user has had all that time to work in the checkout.
        let locks = early.map_or_else(|| context.lock_checkouts(cargo.target), Ok)?;
        let mut updates = Vec::new();
        let checkouts = context.checkouts_of(cargo.target)?;
        for checkout in &checkouts {
            match locks.iter().find(|held| held.checkout == *checkout) {
                Some(held) if repo.tip(cargo.target)? == tip => {
                    updates.push((held, context.plan_update(cargo.goal, checkout, [from, tree])?))
                }
                _ => return Ok(None),
            }
        }
        let moved = cargo.move_target(repo, tip, commit, &updates, lock)?;
        // A git that has read the old tip must not get the index afterwards.
        IndexLock::settle(&locks);
        Ok(moved.then_some(Arrival { commit, tests, is_new: true }))
    }

    /// Runs `commands` on the commit that the target is to move to. A failure goes on the record.
    fn test_before_landing(
        &mut self,
        cargo: &LandRequest,
        commit: ObjectId,
        commands: Vec<String>,
    ) -> Result<TestRun> {
        let run = self.test(commit, commands, false)?;
        let Err(error) = self.require_passed(run.clone()) else { return Ok(run) };
        let (is_merged, advice) = (run.tree != cargo.frozen.tree, run.advice());
        self.commit(Event::Tested { run })?;
        if !is_merged {
            return Err(error);
        }
        let logs = self.package.round_path(cargo.goal.rounds.len(), "");
        let rebase = cargo.goal.command("rebase");
        let hint = format!(
            "{advice}Its logs are in {}. Run `{rebase}`, and have the worker fix it.",
            logs.display()
        );
        Err(error.about(format!("merged with {}", cargo.target)).with_hint(hint))
    }
}

/// Refuses work whose content is damaged. Git would find that out only after it had emptied the user's file.
fn require_readable(repo: &Repo, work: &[Change]) -> Result<()> {
    let blobs = || {
        work.iter().filter_map(|change| Some((&change.path, change.new.filter(|node| node.mode.is_blob())?)))
    };
    repo.fetch(blobs().map(|(_, node)| node.id))?;
    for (path, node) in blobs() {
        repo.size_of(node.id).map_err(|error| {
            error
                .about(format!("the frozen {path} cannot be read"))
                .with_hint("Run `work-package doctor --repair`.")
        })?;
    }
    Ok(())
}

/// Does `work`, and gives the locks back if that was quick. Otherwise they are let go meanwhile.
fn hold_briefly<T>(locks: Option<Vec<IndexLock>>, work: impl FnOnce() -> T) -> (T, Option<Vec<IndexLock>>) {
    let (done, wait) = mpsc::channel::<()>();
    std::thread::scope(|threads| {
        let holder = threads.spawn(move || {
            locks
                .filter(|_| wait.recv_timeout(Duration::from_secs(3)) != Err(mpsc::RecvTimeoutError::Timeout))
        });
        let outcome = work();
        drop(done);
        (outcome, process::join_thread(holder))
    })
}

impl LandRequest<'_> {
    /// The tree of `parent` with the round's work in it.
    fn merged_into(&self, repo: &Repo, parent: ObjectId) -> Result<ObjectId> {
        let Self { goal, frozen, target, .. } = self;
        let ours = repo.tree_of(parent)?;
        let merge = repo.merge(merge_ancestor(repo, goal, frozen, parent)?, ours, frozen.tree)?;
        let changed = merge.changes.iter().map(|change| &change.path);
        let strays: Vec<_> = changed.filter(|path| !goal.spec.paths.contains(path)).collect();
        let (paths, fault) = if !merge.conflicts.is_empty() {
            (merge.conflicts.keys().collect(), "conflicts with it in")
        } else if !strays.is_empty() {
            (strays, "would follow a rename out of its scope, to")
        } else {
            return merge.write(repo, ours);
        };
        let cause = format!("{target} has moved, and {} {fault} {}", goal.id, some_of(&paths));
        let hint = format!("Run `{}`, and review the result.", goal.command("rebase"));
        Err(Error::new(Code::Conflict, cause, hint)
            .with_detail(Detail::Conflicts(paths.into_iter().cloned().collect())))
    }

    /// Updates the checkouts and then moves the branch from `tip`. Gives `false` if it was no longer there.
    fn move_target(
        &self,
        repo: &Repo,
        tip: Option<ObjectId>,
        commit: ObjectId,
        updates: &[(&IndexLock, CheckoutUpdate)],
        lock: &Lock,
    ) -> Result<bool> {
        let swap = [RefEdit::Swap { name: self.target.to_ref(), old: tip, new: commit }];
        let why = format!("work-package: land {}/{}", self.goal.run, self.goal.id);
        let mut done = Vec::new();
        let updated = updates.iter().try_for_each(|(held, update)| {
            held.change(|index| update.run(index)).map(|()| done.push((held, update)))
        });
        let Err(error) = updated.and_then(|()| repo.update_refs(&swap, &why, SyncBatch::default(), lock))
        else {
            return Ok(true);
        };
        let now = repo.tip(self.target)?;
        // A commit that was already under way may have taken the staged work along, and then that stays.
        let has_work = now != tip
            && now.map(|now| Landings::new(repo).on(self.goal, now)).transpose()?.flatten().is_some();
        if !has_work {
            // What cannot be put back stays staged, where a retry finds it in place.
            done.iter().for_each(|(held, update)| drop(held.change(|index| update.undo(index))));
        }
        if now == tip || now == Some(commit) { Err(error) } else { Ok(false) }
    }
}
