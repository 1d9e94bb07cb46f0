//! What a goal is built on: a commit of its target, and the unlanded work of other goals.

use std::collections::{HashMap, HashSet};

use super::{
    Context,
    landings::{Landings, merge_ancestor},
};
use crate::{
    Code, Detail, Error, Result,
    git::Repo,
    model::{
        event::Base,
        goal::{Goal, Status},
        ids::{GoalId, ObjectId, RunId},
        overlap::{Footprint, ScopeIndex},
        round::Frozen,
        text::some_of,
    },
    store::FileCheck,
};

/// One goal's unlanded work in the base of another.
struct Layer {
    goal: GoalId,

    frozen: Frozen,
    /// The tree that its changes are measured from.
    ancestor: ObjectId,
}

impl Context {
    /// The tip of a goal's target, or the commit that stands in for it.
    pub(crate) fn target_tip(&self, goal: &Goal) -> Result<ObjectId> {
        let tip = goal.spec.target.as_ref().map(|branch| self.repo.tip(branch)).transpose()?.flatten();
        let stand_in = goal.base.as_ref().map(|base| base.fork_point).or(goal.spec.created_at_commit);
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
            if meets && run.package(&id, FileCheck::Seal)?.goal.spec.target == goal.spec.target {
                found.push(id);
            }
        }
        Ok(found)
    }

    /// `anchor` plus the verified, unlanded work of `wanted` and of every goal below those. A goal
    /// given with a tree is taken at that tree, as it was when `goal` was built on it.
    pub(crate) fn stack(
        &self,
        goal: &Goal,
        fork_point: ObjectId,
        wanted: Vec<(GoalId, Option<ObjectId>)>,
    ) -> Result<Base> {
        let (repo, layers) = (&self.repo, self.layers(&goal.run, Some(goal), fork_point, wanted)?);
        let stacked_on = layers.iter().map(|layer| (layer.goal.clone(), layer.frozen.tree)).collect();
        if layers.is_empty() {
            return Ok(Base { commit: fork_point, fork_point, stacked_on });
        }
        let tree = self.merge_layers(&goal.run, fork_point, &layers, &format!("{} builds on", goal.id))?;
        let names: Vec<_> = layers.iter().map(|layer| &layer.goal).collect();
        let message = format!("Unlanded work of {}", some_of(&names));
        // Dated by its anchor, the same base is the same commit whenever it is built.
        Ok(Base {
            commit: repo.commit(tree, &[fork_point], &message, repo.time_of(fork_point)?)?,
            fork_point,
            stacked_on,
        })
    }

    /// The tree of `tip` with the work of those of `goals` that it lacks.
    pub(crate) fn combine(&self, run: &RunId, tip: ObjectId, goals: Vec<GoalId>) -> Result<ObjectId> {
        let layers = self.layers(run, None, tip, goals.into_iter().map(|id| (id, None)).collect())?;
        self.merge_layers(run, tip, &layers, "the run includes")
    }

    /// `needs` starts the message of a conflict, and says what the layers are needed for.
    fn merge_layers(
        &self,
        run: &RunId,
        fork_point: ObjectId,
        layers: &[Layer],
        needs: &str,
    ) -> Result<ObjectId> {
        let mut tree = self.repo.tree_of(fork_point)?;
        for Layer { goal, frozen, ancestor } in layers {
            let merge = self.repo.merge(*ancestor, tree, frozen.tree)?;
            let conflicts: Vec<_> = merge.conflicts.keys().collect();
            if !conflicts.is_empty() {
                let paths = some_of(&conflicts);
                let message = format!(
                    "{needs} {goal}, which conflicts with the target or another such goal in {paths}"
                );
                let rebase = format!("work-package rebase --run {run} --goal {goal}");
                let hint = format!("Land what can land, then run `{rebase}` and verify it again.");
                return Err(Error::new(Code::Conflict, message, hint)
                    .with_detail(Detail::Conflicts(conflicts.into_iter().cloned().collect())));
            }
            tree = merge.write(&self.repo, tree)?;
        }
        Ok(tree)
    }

    /// Refuses a base with work that `checkout` lacks. A worktree is made with its base's files, but an
    /// in-place goal has only what is there.
    pub(crate) fn require_in_checkout(&self, goal: &Goal, base: &Base, checkout: &String) -> Result<()> {
        if base.stacked_on.is_empty() {
            return Ok(());
        }
        let run = self.store().open(&goal.run)?;
        for id in base.stacked_on.keys() {
            let below = run.package(id, FileCheck::Seal)?.goal;
            if !below.spec.in_place || below.workspace.is_some_and(|place| place.name != *checkout) {
                let hint = format!(
                    "Land it on this checkout's branch, with `work-package land --run {} --onto BRANCH`.",
                    goal.run
                );
                return Err(Error::new(
                    Code::DependencyUnlanded,
                    format!("{id} must land before {}", goal.id),
                    hint,
                ));
            }
        }
        Ok(())
    }

    /// The work that [`stack`](Self::stack) puts on `anchor`, lowest first. `top` is the goal that needs it.
    fn layers(
        &self,
        run: &RunId,
        top: Option<&Goal>,
        fork_point: ObjectId,
        mut wanted: Vec<(GoalId, Option<ObjectId>)>,
    ) -> Result<Vec<Layer>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (run, mut landings) = (self.store().open(run)?, Landings::new(&self.repo));
        let mut layers = Vec::new();
        let mut seen = HashSet::<_>::from_iter(top.map(|goal| goal.id.clone()));
        let is_direct = |id: &GoalId| top.is_some_and(|goal| goal.spec.after.contains(id));
        // A depth-first walk. A goal's layer is added once those of all the goals below it have been.
        enum Visit {
            Enter { id: GoalId, pinned: Option<ObjectId>, is_dependency: bool },
            Leave(Box<Layer>),
        }
        wanted.sort_by_key(|(id, _)| (is_direct(id), std::cmp::Reverse(id.clone())));
        let pins: HashMap<_, _> =
            wanted.iter().filter_map(|(id, tree)| Some((id.clone(), (*tree)?))).collect();
        let enter = |(id, pinned)| Visit::Enter { is_dependency: is_direct(&id), id, pinned };
        let mut visits: Vec<_> = wanted.into_iter().map(enter).collect();
        while let Some(visit) = visits.pop() {
            let (id, pinned, is_dependency) = match visit {
                Visit::Enter { id, pinned, is_dependency } if seen.insert(id.clone()) => {
                    (id, pinned, is_dependency)
                }
                Visit::Enter { .. } => continue,
                Visit::Leave(layer) => {
                    layers.push(*layer);
                    continue;
                }
            };
            let below = run.package(&id, FileCheck::Seal)?.goal;
            let is_meant = |frozen: &&Frozen| {
                pinned.map_or(below.status == Status::Verified, |tree| tree == frozen.tree)
            };
            let Some(frozen) = below.rounds.iter().map(|round| &round.frozen).rfind(is_meant) else {
                if let Some(goal) = top.filter(|_| is_dependency && pinned.is_none()) {
                    let cause = format!(
                        "{} waits for {id} ({}), on which its dependencies are built",
                        goal.id, below.status
                    );
                    return Err(Error::new(
                        Code::DependencyUnmet,
                        cause,
                        "It can go on once that is verified.",
                    ));
                }
                continue;
            };
            match landings.on(&below, fork_point)? {
                None => {
                    let ancestor = merge_ancestor(&self.repo, &below, frozen, fork_point)?;
                    visits.push(Visit::Leave(Box::new(Layer { goal: id, frozen: frozen.clone(), ancestor })));
                }
                // `land` has already made sure that everything below it is there too.
                Some(commit) if landed_by_us(&self.repo, &below, commit)? => continue,
                Some(_) => {}
            }
            for under in below.prerequisites().into_iter().rev() {
                // A pinned base keeps exactly the goals that it has, and only needs their order.
                if pinned.is_none() || pins.contains_key(under) {
                    let is_dependency = is_dependency && below.spec.after.contains(under);
                    visits.push(Visit::Enter {
                        id: under.clone(),
                        pinned: pins.get(under).copied(),
                        is_dependency,
                    });
                }
            }
        }
        Ok(layers)
    }

    /// The goal's base, moved if its worker has merged or rebased onto a newer commit of the target or its upstream.
    /// A worker that has undone such a move is back on the base that it had before.
    pub(crate) fn effective_base(&self, goal: &Goal, pinned: &Base, head: Option<ObjectId>) -> Result<Base> {
        let repo = &self.repo;
        let Some(head) = head.filter(|head| !goal.spec.in_place && *head != pinned.commit) else {
            return Ok(pinned.clone());
        };
        let mut pinned = pinned;
        if !goal.earlier_bases.is_empty() && !repo.reaches(head, pinned.commit)? {
            for earlier in goal.earlier_bases.iter().rev() {
                if repo.reaches(head, earlier.commit)? {
                    // A base that the worker's own merge gave is a commit that HEAD never had.
                    if earlier.stacked_on != pinned.stacked_on || !repo.reaches(head, pinned.fork_point)? {
                        pinned = earlier;
                    }
                    break;
                }
            }
        }
        let mut fork_point = pinned.fork_point;
        let upstream = goal.workspace.as_ref().and_then(|place| place.upstream.clone());
        for name in goal.spec.target.iter().map(|branch| branch.to_ref()).chain(upstream) {
            let tip = repo.reference(&name)?.filter(|tip| *tip != fork_point);
            let shared = tip.map(|tip| repo.merge_base(head, tip)).transpose()?.flatten();
            if let Some(shared) = shared
                && repo.reaches(shared, fork_point)?
            {
                fork_point = shared;
            }
        }
        if fork_point == pinned.fork_point {
            return Ok(pinned.clone());
        }
        self.stack(
            goal,
            fork_point,
            pinned.stacked_on.iter().map(|(id, tree)| (id.clone(), Some(*tree))).collect(),
        )
    }
}

/// Whether `commit` is the one that `land` made for the goal, and not one that only holds its work.
fn landed_by_us(repo: &Repo, goal: &Goal, commit: ObjectId) -> Result<bool> {
    let Some(round) =
        goal.rounds.last().filter(|_| goal.landed.as_ref().is_some_and(|(own, _)| *own == commit))
    else {
        return Ok(false);
    };
    Ok(repo.message_of(commit)?.contains(round.frozen.patch_digest.as_str()))
}
