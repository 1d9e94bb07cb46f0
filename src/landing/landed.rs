//! Decides whether a goal's work has landed, and in which commit.
//!
//! The journal cannot answer this alone. Work may be merged on a forge without `land`, and a reset may
//! take a landing off its branch again. So the answer comes from the branch's history.
//!
//! Only a verified goal can have landed. Its work counts as landed on a branch in these cases, which
//! [`LandingFinder::landing_in_history_of`] tries in order:
//!
//! 1. The goal is report-only, so there is nothing to commit. The answer is its fork point.
//! 2. `land` recorded a commit, and that commit is still in the branch's history.
//! 3. The goal is in place, and its worker committed the whole round on the branch. The answer is the
//!    worker's HEAD.
//! 4. A commit since the fork point brought in all of the round's changes. This finds a merge, a squash
//!    or a cherry-pick that was made without `land`.
//! 5. The goal was squashed together with later goals that were built on it and changed the same files.
//!    No commit has the goal's own version of those files, but the squash has the later goals' version.
//!
//! [`LandingFinder::landing_on_own_target`] adds one more case, for a branch that no longer exists:
//!
//! 6. `land` recorded a commit on the branch. We assume that the branch was merged before it was deleted.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::merging::{changes_of, merge_ancestor};
use crate::{
    Result,
    git::{History, Repo},
    model::{
        event::Base,
        goal::{Goal, LandedAt, Status},
        ids::{GoalId, ObjectId, RunId},
        ledger::Ledger,
        round::Frozen,
        tree::{Change, change_at},
    },
    store::{Run, Store},
};

/// Finds the commit in which work landed. It caches what it reads, so use one finder for many goals.
pub(crate) struct LandingFinder<'r> {
    store: Store<'r>,
    repo: &'r Repo,
    /// The history of each tip, as far back as it has been read.
    histories: HashMap<ObjectId, History>,
    /// The results of [`Self::landing_in_history_of`].
    landings: HashMap<RoundAndTip, Option<ObjectId>>,
    /// The goals of each run that a search for successors looks at.
    ledgers: HashMap<(RunId, SuccessorSearch), Ledger>,
    /// The work of each possible successor, or `None` if that goal is not verified.
    verified_work: HashMap<(RunId, GoalId), Option<Rc<VerifiedWork>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RoundAndTip {
    round_commit: ObjectId,
    tip: ObjectId,
}

/// Where to look for a goal's successors: the later goals that change one of its files.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SuccessorSearch {
    /// The tip has the goal's files as they were before the goal. If a squash holds the goal's work, a
    /// later goal must have undone that work, and only a goal that is stacked on it can have done so.
    StackedGoals,
    /// The tip has changed one of the goal's files, so any later goal may be a successor.
    AllGoals,
}

/// A verified goal, with the changes that its last round makes.
struct VerifiedWork {
    goal: Goal,
    base: Base,
    frozen: Frozen,
    changes: Vec<Change>,
}

/// A later goal that was built on the goal in question, and that has landed in `commit`.
struct LandedSuccessor {
    commit: ObjectId,
    work: Rc<VerifiedWork>,
}

impl<'r> LandingFinder<'r> {
    pub fn new(store: Store<'r>) -> Self {
        Self {
            store,
            repo: store.repo,
            histories: HashMap::new(),
            landings: HashMap::new(),
            ledgers: HashMap::new(),
            verified_work: HashMap::new(),
        }
    }

    /// The commit that brought a verified goal's work into the history of `tip`.
    pub fn landing_in_history_of(&mut self, goal: &Goal, tip: ObjectId) -> Result<Option<ObjectId>> {
        let Some((base, frozen)) = verified_round(goal) else { return Ok(None) };
        if goal.spec.report_only {
            return Ok(Some(base.fork_point));
        }
        let key = RoundAndTip { round_commit: frozen.commit, tip };
        if let Some(landing) = self.landings.get(&key) {
            return Ok(*landing);
        }
        // Case 5 calls this function for other goals, which may ask about this goal in turn. Until the
        // real answer is known they are told "not landed", so that two goals cannot vouch for each other.
        self.landings.insert(key, None);
        let landing = self.find_landing(goal, base, frozen, tip);
        match landing {
            Ok(landing) => self.landings.insert(key, landing),
            // A search that failed has no answer, and must not be remembered as "not landed".
            Err(_) => self.landings.remove(&key),
        };
        landing
    }

    fn find_landing(
        &mut self,
        goal: &Goal,
        base: &Base,
        frozen: &Frozen,
        tip: ObjectId,
    ) -> Result<Option<ObjectId>> {
        let landing = self.find_direct_landing(goal, base, frozen, tip)?;
        if landing.is_none() && self.commits_since(base, tip)? > 0 {
            return self.find_squash_with_successors(goal, tip);
        }
        Ok(landing)
    }

    /// The commit that brought a verified goal's work to its own branch. That is the branch that `land`
    /// used, or else the goal's target.
    pub fn landing_on_own_target(&mut self, goal: &Goal) -> Result<Option<ObjectId>> {
        if goal.status != Status::Verified {
            return Ok(None);
        }
        match self.tip_of_own_target(goal)? {
            Some(tip) => self.landing_in_history_of(goal, tip),
            None if goal.spec.report_only => Ok(goal.base.as_ref().map(|base| base.fork_point)),
            // Case 6: the branch has been deleted, presumably after a merge.
            None => Ok(goal.landed.as_ref().map(|landed| landed.commit)),
        }
    }

    /// Whether any local or remote branch has a verified goal's work. Unlike [`Self::landing_on_own_target`], this
    /// does not assume that a deleted branch was merged first.
    pub fn is_on_some_branch(&mut self, goal: &Goal) -> Result<bool> {
        if let Some(tip) = self.tip_of_own_target(goal)?
            && self.landing_in_history_of(goal, tip)?.is_some()
        {
            return Ok(true);
        }
        let mut branches = self.repo.references("refs/heads/")?;
        branches.extend(self.repo.references("refs/remotes/")?);
        for (_, tip) in branches {
            if self.landing_in_history_of(goal, tip)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first commit since the fork point of `base` that brought the changes from `old_tree` to
    /// `new_tree` into the history of `tip`. The changes need not be those of a verified round.
    pub fn first_commit_with_changes(
        &mut self,
        base: &Base,
        old_tree: ObjectId,
        new_tree: ObjectId,
        tip: ObjectId,
    ) -> Result<Option<ObjectId>> {
        let repo = self.repo;
        self.history(tip).first_commit_containing(repo, base.fork_point, old_tree, new_tree)
    }

    /// How many first-parent commits `tip` has gained since the fork point of `base`.
    pub fn commits_since(&mut self, base: &Base, tip: ObjectId) -> Result<usize> {
        let repo = self.repo;
        self.history(tip).count_since(repo, base.fork_point)
    }

    /// The trees that the branch at `tip` has had since the last of `commits` reached it, newest first.
    pub fn trees_since_all_landed(&mut self, commits: &[ObjectId], tip: ObjectId) -> Result<Vec<ObjectId>> {
        let repo = self.repo;
        let history = self.history(tip);
        let mut distances = Vec::new();
        for commit in commits {
            distances.push(history.count_since(repo, *commit)?);
        }
        let least_distance = distances.iter().copied().min().unwrap_or(0);

        // If one merge brought in several of the commits, they are equally far from the tip. The last of
        // them is then the one that descends from the others.
        let nearest = commits.iter().zip(distances).filter(|(_, distance)| *distance == least_distance);
        let last_commit = repo.newest(nearest.map(|(commit, _)| *commit))?.unwrap_or(tip);
        let mut trees: Vec<_> = history.newest_trees(least_distance).collect();
        trees.push(repo.tree_of(last_commit)?);
        Ok(trees)
    }

    fn history(&mut self, tip: ObjectId) -> &mut History {
        self.histories.entry(tip).or_insert_with(|| History::new(tip))
    }

    /// Returns `None` if the goal has no target, or if that branch does not exist.
    fn tip_of_own_target(&self, goal: &Goal) -> Result<Option<ObjectId>> {
        let Some(branch) = goal.destination() else { return Ok(None) };
        self.repo.tip(branch)
    }

    /// Cases 2 to 4, in which no other goal plays a part.
    fn find_direct_landing(
        &mut self,
        goal: &Goal,
        base: &Base,
        frozen: &Frozen,
        tip: ObjectId,
    ) -> Result<Option<ObjectId>> {
        // This reads the history back to the fork point, which `is_ancestor` relies on to be quick.
        self.commits_since(base, tip)?;
        if let Some(LandedAt { commit, .. }) = goal.landed
            && self.is_ancestor(commit, tip)?
        {
            return Ok(Some(commit));
        }
        // The ancestor includes whatever the worker has committed on the branch itself.
        let ancestor = merge_ancestor(self.repo, goal, frozen, tip)?;
        if ancestor == frozen.tree {
            return Ok(frozen.head);
        }
        self.first_commit_with_changes(base, ancestor, frozen.tree, tip)
    }

    fn is_ancestor(&mut self, commit: ObjectId, tip: ObjectId) -> Result<bool> {
        if self.history(tip).has(commit) {
            return Ok(true);
        }
        // A merge may have moved the commit off the first-parent line. After a reset, git may have pruned it.
        Ok(self.repo.has(commit) && self.repo.reaches(tip, commit)?)
    }

    /// Case 5. If several goals changed a file, their squash has only its last version. The squash
    /// contains this goal's work if it contains what the goal's successors made of that work.
    fn find_squash_with_successors(&mut self, goal: &Goal, tip: ObjectId) -> Result<Option<ObjectId>> {
        let repo = self.repo;
        let Some(work) = VerifiedWork::of(repo, goal)? else { return Ok(None) };
        let successors = self.landed_successors(&work, tip)?;
        let base_tree = repo.tree_of(work.frozen.base_commit)?;

        // Try each commit in which a successor landed, starting with the oldest successor's.
        let mut tried = HashSet::new();
        for &LandedSuccessor { commit, .. } in successors.iter().rev() {
            if !tried.insert(commit) {
                continue;
            }
            let changes = changes_after_squash(&work, &successors, commit);
            if repo.has_merged(base_tree, repo.tree_of(commit)?, &changes)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// The successors of `work` that were built on it and have landed, newest first.
    fn landed_successors(&mut self, work: &VerifiedWork, tip: ObjectId) -> Result<Vec<LandedSuccessor>> {
        let mut landed = Vec::new();
        // Because the newest comes first, each goal finds the answers for its own successors in the cache.
        for successor in self.successors(work, tip)? {
            if let Some(commit) = self.landing_in_history_of(&successor.goal, tip)?
                && self.is_built_on(&successor, work)?
            {
                landed.push(LandedSuccessor { commit, work: successor });
            }
        }
        Ok(landed)
    }

    /// Whether the base of `later` contains `earlier`, either by stacking or because it had landed.
    fn is_built_on(&mut self, later: &VerifiedWork, earlier: &VerifiedWork) -> Result<bool> {
        let VerifiedWork { goal, base, frozen, .. } = earlier;
        if later.base.stacked_on.get(&goal.id) == Some(&frozen.tree) {
            return Ok(true);
        }
        Ok(self.find_direct_landing(goal, base, frozen, later.base.fork_point)?.is_some())
    }

    /// The verified goals that were frozen after `work` and change one of its files, newest first.
    fn successors(&mut self, work: &VerifiedWork, tip: ObjectId) -> Result<Vec<Rc<VerifiedWork>>> {
        let tip_tree = self.repo.tree_of(tip)?;
        let tip_has_old_files =
            work.changes.iter().all(|change| self.repo.has_file_at(tip_tree, &change.path, change.old));
        let search =
            if tip_has_old_files { SuccessorSearch::StackedGoals } else { SuccessorSearch::AllGoals };

        // Once `land` has put the work on a branch, a goal of any run may have been built on it.
        let run_ids = if search == SuccessorSearch::AllGoals && work.goal.landed.is_some() {
            self.store.runs()?
        } else {
            vec![work.goal.run.clone()]
        };
        let mut successors = Vec::new();
        for run_id in run_ids {
            if let Some(run) = self.store.sealed(&run_id)? {
                successors.extend(self.successors_in_run(&run, work, search)?);
            }
        }
        successors.sort_by_key(|successor| Reverse(successor.frozen_at()));
        Ok(successors)
    }

    fn successors_in_run(
        &mut self,
        run: &Run,
        work: &VerifiedWork,
        search: SuccessorSearch,
    ) -> Result<Vec<Rc<VerifiedWork>>> {
        let ledger_key = (run.id.clone(), search);
        if !self.ledgers.contains_key(&ledger_key) {
            let ledger = match search {
                // `land` has not landed the goals that are stacked on this one, and that list is short.
                SuccessorSearch::StackedGoals => run.waiting_to_land()?,
                SuccessorSearch::AllGoals => run.ledger()?,
            };
            self.ledgers.insert(ledger_key.clone(), ledger);
        }

        let mut successors = Vec::new();
        for (other_id, summary) in &self.ledgers[&ledger_key].goals {
            let is_same_goal = run.id == work.goal.run && *other_id == work.goal.id;
            let is_in_search = match search {
                SuccessorSearch::StackedGoals => summary.stacked_on.contains_key(&work.goal.id),
                SuccessorSearch::AllGoals => true,
            };
            if is_same_goal || summary.tree.is_none() || !is_in_search {
                continue;
            }
            let other_key = (run.id.clone(), other_id.clone());
            if !self.verified_work.contains_key(&other_key) {
                let other = VerifiedWork::of(self.repo, &run.goal(other_id)?)?;
                self.verified_work.insert(other_key.clone(), other.map(Rc::new));
            }
            if let Some(other) = &self.verified_work[&other_key]
                && other.is_successor_of(work)
            {
                successors.push(Rc::clone(other));
            }
        }
        Ok(successors)
    }
}

impl VerifiedWork {
    /// Returns `None` unless `goal` is verified.
    fn of(repo: &Repo, goal: &Goal) -> Result<Option<Self>> {
        let Some((base, frozen)) = verified_round(goal) else { return Ok(None) };
        let changes = changes_of(repo, frozen)?;
        Ok(Some(Self { goal: goal.clone(), base: base.clone(), frozen: frozen.clone(), changes }))
    }

    fn frozen_at(&self) -> Option<jiff::Timestamp> {
        self.goal.rounds.last().map(|round| round.at)
    }

    fn is_successor_of(&self, earlier: &Self) -> bool {
        let shares_a_file =
            self.changes.iter().any(|change| change_at(&earlier.changes, &change.path).is_some());
        shares_a_file && self.frozen_at() >= earlier.frozen_at()
    }
}

/// The base and the last round of a goal, if it is verified.
fn verified_round(goal: &Goal) -> Option<(&Base, &Frozen)> {
    if goal.status != Status::Verified {
        return None;
    }
    Some((goal.base.as_ref()?, &goal.rounds.last()?.frozen))
}

/// The changes of `work`, with each file in the last version that the successors in the commit `squash`
/// gave it. `successors` must be sorted newest first.
fn changes_after_squash(
    work: &VerifiedWork,
    successors: &[LandedSuccessor],
    squash: ObjectId,
) -> Vec<Change> {
    let with_last_version = |change: &Change| {
        let mut squashed = successors.iter().filter(|successor| successor.commit == squash);
        let later_change = squashed.find_map(|successor| change_at(&successor.work.changes, &change.path));
        Change { new: later_change.unwrap_or(change).new, ..change.clone() }
    };
    work.changes.iter().map(with_last_version).collect()
}
