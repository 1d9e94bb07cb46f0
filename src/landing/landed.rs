//! Whether a goal's work has reached a branch, by `land`, by a merge or by a squash.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::merging::merge_ancestor;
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
    store::Store,
};

/// The one test of whether work has landed. It remembers what it has read, so use one for many questions.
pub(crate) struct LandingFinder<'r> {
    store: Store<'r>,
    repo: &'r Repo,
    histories: HashMap<ObjectId, History>,
    /// The answers so far, by the goal's round commit and the tip.
    answers: HashMap<(ObjectId, ObjectId), Option<ObjectId>>,
    ledgers: HashMap<(RunId, bool), Ledger>,
    work: HashMap<(RunId, GoalId), Option<Rc<Work>>>,
}

/// A verified goal, with what its round changes.
struct Work {
    goal: Goal,
    base: Base,
    frozen: Frozen,
    changes: Vec<Change>,
}

impl Work {
    fn of(repo: &Repo, goal: &Goal) -> Result<Option<Self>> {
        let (Status::Verified, Some(base), Some(round)) = (goal.status, &goal.base, goal.rounds.last())
        else {
            return Ok(None);
        };
        let changes = repo.diff(repo.tree_of(round.frozen.base_commit)?, round.frozen.tree)?;
        Ok(Some(Self { goal: goal.clone(), base: base.clone(), frozen: round.frozen.clone(), changes }))
    }
}

impl<'r> LandingFinder<'r> {
    pub fn new(store: Store<'r>) -> Self {
        let (histories, answers, ledgers, work) = Default::default();
        Self { store, repo: store.repo, histories, answers, ledgers, work }
    }

    fn history(&mut self, tip: ObjectId) -> &mut History {
        self.histories.entry(tip).or_insert_with(|| History::new(tip))
    }

    /// How many commits `tip` has that the goal's base lacks.
    pub fn commits_since(&mut self, base: &Base, tip: ObjectId) -> Result<usize> {
        let repo = self.repo;
        self.history(tip).count_since(repo, base.fork_point)
    }

    /// The commit that brought a verified goal's work to the branch that it landed on, or is meant for.
    pub fn on_own_target(&mut self, goal: &Goal) -> Result<Option<ObjectId>> {
        if goal.status != Status::Verified {
            return Ok(None);
        }
        match goal.destination().map(|branch| self.repo.tip(branch)).transpose()?.flatten() {
            Some(tip) => self.in_history_of(goal, tip),
            None if goal.spec.report_only => Ok(goal.base.as_ref().map(|base| base.fork_point)),
            // The branch has since been merged and deleted.
            None => Ok(goal.landed.as_ref().map(|landed| landed.commit)),
        }
    }

    /// Whether any branch, local or remote, has a verified goal's work. [`on_own_target`](Self::on_own_target) supposes that a
    /// deleted branch was merged first, and this does not.
    pub fn is_on_some_branch(&mut self, goal: &Goal) -> Result<bool> {
        let own = goal.destination().map(|branch| self.repo.tip(branch)).transpose()?.flatten();
        if let Some(tip) = own
            && self.in_history_of(goal, tip)?.is_some()
        {
            return Ok(true);
        }
        for (_, tip) in
            [self.repo.references("refs/heads/")?, self.repo.references("refs/remotes/")?].concat()
        {
            if self.in_history_of(goal, tip)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The commit that brought a verified goal's work into the history of `tip`.
    pub fn in_history_of(&mut self, goal: &Goal, tip: ObjectId) -> Result<Option<ObjectId>> {
        let (Status::Verified, Some(base), Some(round)) = (goal.status, &goal.base, goal.rounds.last())
        else {
            return Ok(None);
        };
        if goal.spec.report_only {
            return Ok(Some(base.fork_point));
        }
        let question = (round.frozen.commit, tip);
        if let Some(answer) = self.answers.get(&question) {
            return Ok(*answer);
        }
        // While the later goals are asked about, none of them may count on this one.
        self.answers.insert(question, None);
        let answer = match self.by_itself(goal, base, &round.frozen, tip)? {
            None if self.commits_since(base, tip)? > 0 => self.squashed_with_later_work(goal, tip)?,
            answer => answer,
        };
        self.answers.insert(question, answer);
        Ok(answer)
    }

    /// The goal's own landing, or else the first commit that holds its changes as they were frozen.
    fn by_itself(
        &mut self,
        goal: &Goal,
        base: &Base,
        frozen: &Frozen,
        tip: ObjectId,
    ) -> Result<Option<ObjectId>> {
        self.commits_since(base, tip)?;
        // A merge may have taken the landing off the line of first parents, and a reset lets it be pruned.
        if let Some(LandedAt { commit, .. }) = goal.landed
            && (self.history(tip).has(commit) || (self.repo.has(commit) && self.repo.reaches(tip, commit)?))
        {
            return Ok(Some(commit));
        }
        let ancestor = merge_ancestor(self.repo, goal, frozen, tip)?;
        if ancestor == frozen.tree {
            return Ok(frozen.head);
        }
        self.holding(base, ancestor, frozen.tree, tip)
    }

    /// A squash of several goals has only the last version of a file that more than one of them
    /// changed. It holds this goal's work if it holds what later goals, built on this one, made of it.
    fn squashed_with_later_work(&mut self, goal: &Goal, tip: ObjectId) -> Result<Option<ObjectId>> {
        let repo = self.repo;
        let Some(own) = Work::of(repo, goal)? else { return Ok(None) };
        // Newest first, so that each one's own successors have been answered by the time it is asked about.
        let mut landed = Vec::new();
        for later in self.successors(&own, tip)? {
            if let Some(commit) = self.in_history_of(&later.goal, tip)?
                && self.is_built_on(&later, &own)?
            {
                landed.push((commit, later));
            }
        }
        let base = repo.tree_of(own.frozen.base_commit)?;
        let mut tried = HashSet::new();
        for &(commit, _) in landed.iter().rev().filter(|(commit, _)| tried.insert(*commit)) {
            let last_version = |change: &Change| {
                let mut squashed = landed.iter().filter(|(other, _)| *other == commit);
                let edit = squashed.find_map(|(_, later)| change_at(&later.changes, &change.path));
                Change { new: edit.unwrap_or(change).new, ..change.clone() }
            };
            let work = own.changes.iter().map(last_version).collect::<Vec<_>>();
            if repo.has_merged(base, repo.tree_of(commit)?, &work)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// The verified goals that were frozen after `own` and change one of its files, newest first.
    fn successors(&mut self, own: &Work, tip: ObjectId) -> Result<Vec<Rc<Work>>> {
        let (store, goal) = (self.store, &own.goal);
        // While the target has its files as they were, only work stacked on it can have undone it.
        let tip_tree = self.repo.tree_of(tip)?;
        let is_touched =
            !own.changes.iter().all(|change| self.repo.has_file_at(tip_tree, &change.path, change.old));
        let runs = if is_touched && goal.landed.is_some() { store.runs()? } else { vec![goal.run.clone()] };

        let frozen_at = |goal: &Goal| goal.rounds.last().map(|round| round.at);
        let mut successors = Vec::new();
        for id in runs {
            let Some(run) = store.sealed(&id)? else { continue };
            let which = (id.clone(), is_touched);
            if !self.ledgers.contains_key(&which) {
                // Goals that are stacked on this one have not landed, and that list is short.
                let ledger = if is_touched { run.ledger()? } else { run.waiting_to_land()? };
                self.ledgers.insert(which.clone(), ledger);
            }
            for (other, summary) in &self.ledgers[&which].goals {
                let is_own = (&id, other) == (&goal.run, &goal.id);
                if is_own
                    || summary.tree.is_none()
                    || !(is_touched || summary.stacked_on.contains_key(&goal.id))
                {
                    continue;
                }
                let key = (id.clone(), other.clone());
                if !self.work.contains_key(&key) {
                    let work = Work::of(self.repo, &run.goal(other)?)?;
                    self.work.insert(key.clone(), work.map(Into::into));
                }
                let Some(later) = &self.work[&key] else { continue };
                let shares_a_file =
                    later.changes.iter().any(|change| change_at(&own.changes, &change.path).is_some());
                if shares_a_file && frozen_at(&later.goal) >= frozen_at(goal) {
                    successors.push(later.clone());
                }
            }
        }
        successors.sort_by_key(|later| std::cmp::Reverse(frozen_at(&later.goal)));
        Ok(successors)
    }

    /// Whether the base of `later` has the work of `own`.
    fn is_built_on(&mut self, later: &Work, own: &Work) -> Result<bool> {
        let is_stacked = later.base.stacked_on.get(&own.goal.id) == Some(&own.frozen.tree);
        Ok(is_stacked || self.by_itself(&own.goal, &own.base, &own.frozen, later.base.fork_point)?.is_some())
    }

    /// The trees that `tip` has had since the last of `commits` reached it, newest first.
    pub fn trees_with_all(&mut self, commits: &[ObjectId], tip: ObjectId) -> Result<Vec<ObjectId>> {
        let (repo, history) = (self.repo, self.history(tip));
        let distances =
            commits.iter().map(|commit| history.count_since(repo, *commit)).collect::<Result<Vec<_>>>()?;
        let least = distances.iter().copied().min().unwrap_or(0);
        // Commits that one merge brought in are all equally far from the tip.
        let nearest = commits.iter().zip(&distances).filter(|(_, distance)| **distance == least);
        let last = repo.newest(nearest.map(|(commit, _)| *commit))?.unwrap_or(tip);
        Ok(history.newest_trees(least).chain([repo.tree_of(last)?]).collect())
    }

    /// The commit that brought the change between two trees into the history of `tip`.
    pub fn holding(
        &mut self,
        base: &Base,
        from: ObjectId,
        to: ObjectId,
        tip: ObjectId,
    ) -> Result<Option<ObjectId>> {
        let repo = self.repo;
        self.history(tip).first_commit_containing(repo, base.fork_point, from, to)
    }
}
