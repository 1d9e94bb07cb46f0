//! How a goal's work relates to its target: whether it has landed, and what it is built on.

use std::collections::{HashMap, HashSet};

use super::Context;
use crate::{
    Code, Error, Result,
    git::{History, Repo},
    model::{
        event::Base,
        goal::{Goal, Status},
        ids::{GoalId, ObjectId},
        overlap::{Footprint, ScopeIndex},
        round::Frozen,
        text::some_of,
        tree::{self, Change},
    },
    store::Depth,
};

/// The one test of whether work has landed.
pub(crate) struct Landings<'r> {
    repo: &'r Repo,
    histories: HashMap<ObjectId, History>,
}

impl<'r> Landings<'r> {
    pub fn new(repo: &'r Repo) -> Self {
        Self { repo, histories: HashMap::new() }
    }

    fn history(&mut self, tip: ObjectId) -> &mut History {
        self.histories.entry(tip).or_insert_with(|| History::new(tip))
    }

    /// How many commits `tip` has that the goal's base lacks.
    pub fn behind(&mut self, base: &Base, tip: ObjectId) -> Result<usize> {
        let repo = self.repo;
        self.history(tip).since(repo, base.anchor)
    }

    /// The commit that brought a verified goal's work to the branch that it landed on, or is meant for.
    pub fn of(&mut self, goal: &Goal) -> Result<Option<ObjectId>> {
        if goal.status != Status::Verified {
            return Ok(None);
        }
        match goal.destination().map(|branch| self.repo.tip(branch)).transpose()?.flatten() {
            Some(tip) => self.on(goal, tip),
            None if goal.spec.report_only => Ok(goal.base.as_ref().map(|base| base.anchor)),
            // The branch has since been merged and deleted.
            None => Ok(goal.landed.as_ref().map(|(commit, _)| *commit)),
        }
    }

    /// The commit that brought a verified goal's work into the history of `tip`.
    pub fn on(&mut self, goal: &Goal, tip: ObjectId) -> Result<Option<ObjectId>> {
        let (Status::Verified, Some(base), Some(round)) = (goal.status, &goal.base, goal.rounds.last())
        else {
            return Ok(None);
        };
        if goal.spec.report_only {
            return Ok(Some(base.anchor));
        }
        self.behind(base, tip)?;
        // A merge may have taken the landing off the line of first parents, and a reset lets it be pruned.
        if let Some((commit, _)) = goal.landed
            && (self.history(tip).has(commit) || (self.repo.has(commit) && self.repo.reaches(tip, commit)?))
        {
            return Ok(Some(commit));
        }
        let ancestor = merge_ancestor(self.repo, goal, &round.frozen, tip)?;
        if ancestor == round.frozen.tree {
            return Ok(round.frozen.head);
        }
        self.holding(base, ancestor, round.frozen.tree, tip)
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
        self.history(tip).first_holding(repo, base.anchor, from, to)
    }
}

/// The tree that a round is merged into `tip` from: its base. An in-place worker may have put
/// commits on the branch itself, and what they changed in scope is then already there.
pub(crate) fn merge_ancestor(repo: &Repo, goal: &Goal, frozen: &Frozen, tip: ObjectId) -> Result<ObjectId> {
    let base = repo.tree_of(frozen.base_commit)?;
    let (Some(head), Some(pinned), true) = (frozen.head, &goal.base, goal.spec.in_place) else {
        return Ok(base);
    };
    // After a reset, the worker's commits may have been pruned.
    if head == frozen.base_commit || !repo.has(head) || !repo.reaches(tip, head)? {
        return Ok(base);
    }
    let head_tree = repo.tree_of(head)?;
    // Unlanded work that the base stands on is absent from HEAD, and no commit took it out.
    let committed: HashSet<_> =
        tree::paths(&repo.diff(repo.tree_of(pinned.anchor)?, head_tree)?).into_iter().collect();
    let is_own = |change: &&Change| {
        goal.spec.paths.contains(&change.path)
            && (pinned.stands_on.is_empty() || committed.contains(&change.path))
    };
    repo.apply(base, repo.diff(base, head_tree)?.iter().filter(is_own))
}

/// One goal's unlanded work in the base of another.
struct Layer {
    goal: GoalId,
    /// The goals that it stands on itself.
    under: Vec<GoalId>,
    frozen: Frozen,
}

impl Context {
    /// The tip of a goal's target, or the commit that stands in for it.
    pub(crate) fn target_tip(&self, goal: &Goal) -> Result<ObjectId> {
        let tip = goal.spec.target.as_ref().map(|branch| self.repo.tip(branch)).transpose()?.flatten();
        let stand_in = goal.base.as_ref().map(|base| base.anchor).or(goal.spec.created_at_commit);
        tip.or(stand_in).ok_or_else(|| {
            Error::new(Code::NoCommit, format!("the target of {} has no commit", goal.id), "Make one.")
        })
    }

    /// The run's verified goals for the same target whose scope overlaps this one's. In place,
    /// only those count whose work is in the same `checkout`.
    pub(crate) fn overlapped(&self, goal: &Goal, checkout: Option<&String>) -> Result<Vec<GoalId>> {
        let Some(run) = self.store().sealed(&goal.run)? else { return Ok(Vec::new()) };
        let (mut own, mut found) = (ScopeIndex::default(), Vec::new());
        own.insert(Footprint::of(&goal.spec.paths), 0);
        for (id, other) in run.ledger()?.goals {
            let at_hand = other.status == Status::Verified
                && (checkout.is_none() || other.in_place.as_ref() == checkout);
            let meets =
                at_hand && other.paths.is_some_and(|scope| own.highest(&Footprint::of(&scope)).is_some());
            if meets && run.package(&id, Depth::Seal)?.goal.spec.target == goal.spec.target {
                found.push(id);
            }
        }
        Ok(found)
    }

    /// `anchor` plus the verified, unlanded work of `wanted` and of all that they stand on. A goal
    /// given with a tree is taken at that tree, as it was when `goal` was built on it.
    pub(crate) fn stack(
        &self,
        goal: &Goal,
        anchor: ObjectId,
        wanted: Vec<(GoalId, Option<ObjectId>)>,
    ) -> Result<Base> {
        let (repo, layers) = (&self.repo, self.layers(goal, anchor, wanted)?);
        let stands_on = layers.iter().map(|layer| (layer.goal.clone(), layer.frozen.tree)).collect();
        if layers.is_empty() {
            return Ok(Base { commit: anchor, anchor, stands_on });
        }
        let mut tree = repo.tree_of(anchor)?;
        for Layer { goal: id, frozen, .. } in &layers {
            let merge = repo.merge(repo.tree_of(frozen.base_commit)?, tree, frozen.tree)?;
            let conflicts: Vec<_> = merge.conflicts.keys().collect();
            if !conflicts.is_empty() {
                let message = format!(
                    "{} builds on {id}, which conflicts with the target or another such goal in {}",
                    goal.id,
                    some_of(&conflicts)
                );
                let rebase = format!("work-package rebase --run {} --goal {id}", goal.run);
                let hint = format!("Land what can land, then run `{rebase}` and verify it again.");
                return Err(Error::new(Code::Conflict, message, hint).with("conflicts", conflicts));
            }
            tree = merge.write(repo, tree)?;
        }
        let names: Vec<_> = layers.iter().map(|layer| &layer.goal).collect();
        let message = format!("Unlanded work of {}", some_of(&names));
        // Dated by its anchor, the same base is the same commit whenever it is built.
        Ok(Base { commit: repo.commit(tree, &[anchor], &message, repo.time_of(anchor)?)?, anchor, stands_on })
    }

    /// The work that [`stack`](Self::stack) puts on `anchor`, lowest first.
    fn layers(
        &self,
        goal: &Goal,
        anchor: ObjectId,
        mut wanted: Vec<(GoalId, Option<ObjectId>)>,
    ) -> Result<Vec<Layer>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (run, mut landings) = (self.store().open(&goal.run)?, Landings::new(&self.repo));
        let (mut layers, mut seen) = (Vec::new(), HashSet::from([goal.id.clone()]));
        while let Some((id, pinned)) = wanted.pop() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let below = run.package(&id, Depth::Seal)?.goal;
            let is_meant = |frozen: &&Frozen| {
                pinned.map_or(below.status == Status::Verified, |tree| tree == frozen.tree)
            };
            let frozen = below.rounds.iter().map(|round| &round.frozen).rfind(is_meant);
            if let Some(frozen) = frozen
                && landings.on(&below, anchor)?.is_none()
            {
                let under: Vec<_> =
                    below.base.iter().flat_map(|base| base.stands_on.keys().cloned()).collect();
                wanted.extend(under.iter().filter(|_| pinned.is_none()).map(|id| (id.clone(), None)));
                layers.push(Layer { goal: id, under, frozen: frozen.clone() });
            }
        }
        // A goal stands on all that the goals under it stand on, so fewer means lower.
        let unlanded: HashSet<_> = layers.iter().map(|layer| layer.goal.clone()).collect();
        let height = |layer: &Layer| layer.under.iter().filter(|id| unlanded.contains(id)).count();
        layers.sort_by_cached_key(|layer| (height(layer), layer.goal.clone()));
        Ok(layers)
    }

    /// The goal's base, moved if its worker has merged or rebased onto a newer commit of the target or its upstream.
    /// A worker that has undone such a move is back on the base that it had before.
    pub(crate) fn effective_base(&self, goal: &Goal, pinned: &Base, head: Option<ObjectId>) -> Result<Base> {
        let repo = &self.repo;
        let Some(head) = head.filter(|head| !goal.spec.in_place && *head != pinned.commit) else {
            return Ok(pinned.clone());
        };
        let is_under_head = |commit| repo.reaches(head, commit).unwrap_or(false);
        let is_undone = !goal.earlier_bases.is_empty() && !is_under_head(pinned.commit);
        let earlier =
            goal.earlier_bases.iter().rev().filter(|_| is_undone).find(|base| is_under_head(base.commit));
        // A base that the worker's own merge gave is a commit that HEAD never had.
        let is_same = |earlier: &&Base| earlier.stands_on == pinned.stands_on && is_under_head(pinned.anchor);
        let pinned = earlier.filter(|earlier| !is_same(earlier)).unwrap_or(pinned);
        let mut anchor = pinned.anchor;
        let upstream = goal.place.as_ref().and_then(|place| place.upstream.clone());
        for name in goal.spec.target.iter().map(|branch| branch.to_ref()).chain(upstream) {
            let tip = repo.reference(&name)?.filter(|tip| *tip != anchor);
            let shared = tip.map(|tip| repo.merge_base(head, tip)).transpose()?.flatten();
            if let Some(shared) = shared.filter(|shared| repo.reaches(*shared, anchor).unwrap_or(false)) {
                anchor = shared;
            }
        }
        if anchor == pinned.anchor {
            return Ok(pinned.clone());
        }
        self.stack(
            goal,
            anchor,
            pinned.stands_on.iter().map(|(id, tree)| (id.clone(), Some(*tree))).collect(),
        )
    }
}
