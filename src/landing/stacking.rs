//! Builds a goal's base: a commit of its target, with the unlanded work of other goals stacked on top.

use std::collections::{HashMap, HashSet};

use super::{landed::LandingFinder, merging::merge_ancestor};
use crate::{
    Code, Detail, Error, Result,
    git::{ObjectBatch, Repo},
    model::{
        event::Base,
        goal::{Goal, Status},
        ids::{GoalId, ObjectId, RunId},
        overlap::{Footprint, ScopeIndex},
        round::Frozen,
        text::some_of,
    },
    store::Store,
};

/// The unlanded work of one goal.
struct Layer {
    goal: GoalId,
    tree: ObjectId,
    /// The tree that the work is measured from.
    ancestor: ObjectId,
}

/// Which round of a goal is to be stacked.
#[derive(Clone, Copy, PartialEq)]
enum WhichRound {
    /// The verified one.
    Verified,
    /// The one with this tree, which an existing base was built on.
    Pinned(ObjectId),
}

/// The tip of a goal's target. While that branch does not exist, this is the commit that it will start from.
pub fn target_tip(repo: &Repo, goal: &Goal) -> Result<ObjectId> {
    let tip = goal.spec.target.as_ref().map(|branch| repo.tip(branch)).transpose()?.flatten();
    let fork_point = goal.base.as_ref().map(|base| base.fork_point);
    tip.or(fork_point).or(goal.spec.created_at_commit).ok_or_else(|| {
        Error::new(Code::NoCommit, format!("the target of {} has no commit", goal.id), "Make one.")
    })
}

/// The verified goals that wait to land on the same target, and whose scope overlaps this goal's. If the
/// goal works in place in `checkout`, only the goals that were done in that checkout count.
pub fn overlapping_goals(store: Store, goal: &Goal, checkout: Option<&str>) -> Result<Vec<GoalId>> {
    let Some(run) = store.sealed(&goal.run)? else { return Ok(Vec::new()) };
    let mut own_scope = ScopeIndex::default();
    own_scope.insert(Footprint::of(&goal.spec.paths), 0);
    let mut found = Vec::new();
    for (id, other) in run.waiting_to_land()?.goals {
        let is_reachable = checkout.is_none() || other.checkout.as_deref() == checkout;
        let overlaps = other.paths.is_some_and(|scope| own_scope.highest(&Footprint::of(&scope)).is_some());
        if is_reachable && overlaps && run.goal(&id)?.spec.target == goal.spec.target {
            found.push(id);
        }
    }
    Ok(found)
}

/// A base for `goal`: `fork_point` with the verified, unlanded work of the goals `below`, and of all goals below those.
pub fn stack(store: Store, goal: &Goal, fork_point: ObjectId, below: Vec<GoalId>) -> Result<Base> {
    build_base(store, goal, fork_point, below.into_iter().map(|id| (id, WhichRound::Verified)).collect())
}

fn build_base(
    store: Store,
    goal: &Goal,
    fork_point: ObjectId,
    below: Vec<(GoalId, WhichRound)>,
) -> Result<Base> {
    let layers = find_layers(store, &goal.run, Some(goal), fork_point, below)?;
    let stacked_on = layers.iter().map(|layer| (layer.goal.clone(), layer.tree)).collect();
    if layers.is_empty() {
        return Ok(Base { commit: fork_point, fork_point, stacked_on });
    }
    let names: Vec<_> = layers.iter().map(|layer| &layer.goal).collect();
    let message = format!("Unlanded work of {}", some_of(&names));
    // With the fork point's date, the same base is the same commit whenever it is built.
    let date = store.repo.time_of(fork_point)?;
    let commit = store.repo.write_now(|objects| {
        let tree = merge_layers(
            objects,
            store.repo.tree_of(fork_point)?,
            &layers,
            &goal.run,
            &format!("{} builds on", goal.id),
        )?;
        objects.add_commit(tree, &[fork_point], &message, date)
    })?;
    Ok(Base { commit, fork_point, stacked_on })
}

/// Adds to `objects` the tree of `tip` with the work of those of `goals` that have not landed.
pub fn combine(
    store: Store,
    objects: &mut ObjectBatch,
    run: &RunId,
    tip: ObjectId,
    goals: &[Goal],
) -> Result<ObjectId> {
    let wanted = goals.iter().map(|goal| (goal.id.clone(), WhichRound::Verified)).collect();
    let layers = find_layers(store, run, None, tip, wanted)?;
    merge_layers(objects, store.repo.tree_of(tip)?, &layers, run, "the run includes")
}

/// `purpose` starts the message of a conflict, and says what the layers are needed for.
fn merge_layers(
    objects: &mut ObjectBatch,
    mut tree: ObjectId,
    layers: &[Layer],
    run: &RunId,
    purpose: &str,
) -> Result<ObjectId> {
    for layer in layers {
        let merge = objects.reader().merge(layer.ancestor, tree, layer.tree)?;
        if !merge.conflicts.is_empty() {
            let goal = &layer.goal;
            let paths: Vec<_> = merge.conflicts.into_keys().collect();
            let message = format!(
                "{purpose} {goal}, which conflicts with the target or another such goal in {}",
                some_of(&paths)
            );
            let hint = format!(
                "Land what can land, then run `work-package rebase --run {run} --goal {goal}` and verify it again."
            );
            return Err(Error::new(Code::Conflict, message, hint).with_detail(Detail::Conflicts(paths)));
        }
        tree = merge.add_to(objects, tree)?;
    }
    Ok(tree)
}

/// A step of the depth-first walk in [`find_layers`].
enum LayerVisit {
    /// `is_required` says that declared dependencies alone lead here from the top goal.
    Enter { id: GoalId, round: WhichRound, is_required: bool },
    /// Everything below the layer has been added, so now the layer can be.
    Leave(Layer),
}

/// The work of `wanted`, and of the goals below them, that `fork_point` lacks, lowest first. `top` is
/// the goal that needs it, if there is one.
fn find_layers(
    store: Store,
    run: &RunId,
    top: Option<&Goal>,
    fork_point: ObjectId,
    mut wanted: Vec<(GoalId, WhichRound)>,
) -> Result<Vec<Layer>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let run = store.open(run)?;
    let mut finder = LandingFinder::new(store);
    let is_dependency = |id: &GoalId| top.is_some_and(|top| top.spec.after.contains(id));
    // The walk takes the last one first: the declared dependencies, and then the others, each by id.
    wanted.sort_by_key(|(id, _)| (is_dependency(id), std::cmp::Reverse(id.clone())));
    let pins: HashMap<_, _> =
        wanted.iter().filter(|(_, round)| *round != WhichRound::Verified).cloned().collect();
    let enter = |(id, round)| LayerVisit::Enter { is_required: is_dependency(&id), id, round };
    let mut visits: Vec<_> = wanted.into_iter().map(enter).collect();
    let mut entered: HashSet<_> = top.iter().map(|top| top.id.clone()).collect();
    let mut layers = Vec::new();

    while let Some(visit) = visits.pop() {
        let (id, round, is_required) = match visit {
            LayerVisit::Enter { id, round, is_required } if entered.insert(id.clone()) => {
                (id, round, is_required)
            }
            LayerVisit::Enter { .. } => continue,
            LayerVisit::Leave(layer) => {
                layers.push(layer);
                continue;
            }
        };
        let goal = run.goal(&id)?;
        let Some(frozen) = find_round(&goal, round) else {
            match top {
                Some(top) if is_required && round == WhichRound::Verified => {
                    return Err(reopened_below(top, &goal));
                }
                _ => continue,
            }
        };
        match finder.landing_in_history_of(&goal, fork_point)? {
            None => {
                let ancestor = merge_ancestor(store.repo, &goal, frozen, fork_point)?;
                visits.push(LayerVisit::Leave(Layer { goal: id, tree: frozen.tree, ancestor }));
            }
            // `land` has made sure that everything below this goal has landed too.
            Some(commit) if was_made_by_land(store.repo, &goal, commit)? => continue,
            Some(_) => {}
        }
        for below in goal.prerequisites().into_iter().rev() {
            // An existing base keeps exactly the goals that it has. The walk only puts them in order.
            if round == WhichRound::Verified || pins.contains_key(below) {
                visits.push(LayerVisit::Enter {
                    id: below.clone(),
                    round: pins.get(below).copied().unwrap_or(WhichRound::Verified),
                    is_required: is_required && goal.spec.after.contains(below),
                });
            }
        }
    }
    Ok(layers)
}

fn find_round(goal: &Goal, which: WhichRound) -> Option<&Frozen> {
    let mut rounds = goal.rounds.iter().map(|round| &round.frozen);
    match which {
        WhichRound::Verified if goal.status == Status::Verified => rounds.next_back(),
        WhichRound::Verified => None,
        WhichRound::Pinned(tree) => rounds.rfind(|frozen| frozen.tree == tree),
    }
}

fn reopened_below(top: &Goal, below: &Goal) -> Error {
    let message =
        format!("{} waits for {} ({}), on which its dependencies are built", top.id, below.id, below.status);
    Error::new(Code::DependencyUnmet, message, "It can go on once that is verified.")
}

/// Whether `land` made `commit` for the goal. Otherwise someone merged the work by hand.
fn was_made_by_land(repo: &Repo, goal: &Goal, commit: ObjectId) -> Result<bool> {
    let (Some(round), Some(landed)) = (goal.rounds.last(), &goal.landed) else { return Ok(false) };
    Ok(landed.commit == commit && repo.message_of(commit)?.contains(round.frozen.patch_digest.as_str()))
}

/// Refuses a base that has work which `checkout` lacks. A worktree is made with the files of its base,
/// but an in-place goal has only what is in its checkout.
pub fn require_in_checkout(store: Store, goal: &Goal, base: &Base, checkout: &str) -> Result<()> {
    if base.stacked_on.is_empty() {
        return Ok(());
    }
    let run = store.open(&goal.run)?;
    for id in base.stacked_on.keys() {
        let below = run.goal(id)?;
        let was_done_here =
            below.spec.in_place && below.in_place_checkout().is_none_or(|name| name == checkout);
        if !was_done_here {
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

/// The base to measure a worktree from, given its `head` and the base on record.
///
/// A worker may merge a newer commit of the target or its upstream, or rebase onto one. Then the base
/// moves there too, so that other people's commits do not count as the worker's changes.
pub fn effective_base(store: Store, goal: &Goal, recorded: &Base, head: Option<ObjectId>) -> Result<Base> {
    let repo = store.repo;
    let head = match head {
        Some(head) if !goal.spec.in_place && head != recorded.commit => head,
        _ => return Ok(recorded.clone()),
    };
    let base = base_after_undo(repo, goal, recorded, head)?;
    let target = goal.spec.target.as_ref().map(|branch| branch.to_ref());
    let upstream = goal.workspace.as_ref().and_then(|workspace| workspace.upstream.clone());
    let mut fork_point = base.fork_point;
    for name in target.into_iter().chain(upstream) {
        if let Some(tip) = repo.reference(&name)?
            && tip != fork_point
            && let Some(shared) = repo.merge_base(head, tip)?
            && repo.reaches(shared, fork_point)?
        {
            fork_point = shared;
        }
    }
    if fork_point == base.fork_point {
        return Ok(base.clone());
    }
    let same_work = base.stacked_on.iter().map(|(id, tree)| (id.clone(), WhichRound::Pinned(*tree)));
    build_base(store, goal, fork_point, same_work.collect())
}

/// A worker who undoes a merge or a rebase is back on the base that the goal had before.
fn base_after_undo<'a>(repo: &Repo, goal: &'a Goal, recorded: &'a Base, head: ObjectId) -> Result<&'a Base> {
    if goal.earlier_bases.is_empty() || repo.reaches(head, recorded.commit)? {
        return Ok(recorded);
    }
    for earlier in goal.earlier_bases.iter().rev() {
        if repo.reaches(head, earlier.commit)? {
            // If the worker's own merge moved a stacked base, we built the new base commit, and HEAD
            // never had it. Nothing was undone as long as HEAD still has the new fork point.
            let is_still_merged =
                earlier.stacked_on == recorded.stacked_on && repo.reaches(head, recorded.fork_point)?;
            return Ok(if is_still_merged { recorded } else { earlier });
        }
    }
    Ok(recorded)
}
