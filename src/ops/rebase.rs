//! `rebase`: carries a goal's work onto the target's tip.
//!
//! The move is worked out in memory, saved under a ref and put on the record before any file
//! changes, so that a retry can finish it.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::GoalTransaction};
use crate::{
    Code, Error, Result,
    git::{Checkout, RefEdit, Repo},
    model::{
        event::{self, Base, Event},
        gates::{Attempt, Step},
        goal::{Goal, Status},
        ids::{Branch, GoalId, ObjectId},
        path::RepoPath,
        text::some_of,
        tree::{Change, TreeEntry},
    },
    os::disk::SyncBatch,
    scan::Keep,
    worktree::{CheckoutUpdate, OnLocalEdit, setup_key},
};

/// Carry a goal's work, committed or not, onto the target's tip
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Rebase {
    /// The commit to move onto [default: the target's tip]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A goal on its new base.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rebased {
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// Its base.
    pub base_commit: ObjectId,
    /// The files that its worker must resolve.
    pub conflicts: Vec<RepoPath>,
    /// Keeps the work as it was, and the worker's commits.
    pub saved_ref: Option<String>,
    /// Why `setup` could not run again on the new base.
    pub setup_error: Option<Error>,
}

impl Operation for Rebase {
    type Outcome = Rebased;

    fn run(self, context: &Context) -> Result<Rebased> {
        let mut held = context.hold(&self.who)?;
        let was_interrupted = matches!(held.goal().rebase, Some((_, false)));
        let saved_ref = if was_interrupted { None } else { held.begin_rebase(self.base.as_deref())? };
        let mut setup_error = None;
        if let Some((rebase, false)) = held.goal().rebase.clone() {
            held.finish_rebase(&rebase)?;
            // The rebase is done, and the worker may be the only one who can make `setup` work again.
            setup_error = held.set_up_again(&rebase).err();
        }
        if let Some(error) = &setup_error {
            context.progress().warn(&format!("the worktree's dependencies may be out of date: {error}"));
        }
        let goal = held.goal();
        let conflicts: Vec<_> = goal.conflicts().cloned().collect();
        if !conflicts.is_empty() {
            let warning = format!("the worker has conflicts to resolve in {}", some_of(&conflicts));
            context.progress().warn(&warning);
        }
        let base_commit = pinned(goal).commit;
        Ok(Rebased {
            goal_id: goal.id.clone(),
            status: goal.status,
            base_commit,
            conflicts,
            saved_ref,
            setup_error,
        })
    }
}

fn pinned(goal: &Goal) -> &Base {
    goal.base.as_ref().expect("a goal with a workspace has started")
}

impl GoalTransaction<'_> {
    /// Puts the move onto `revision` or the target's tip on the record, if it is a move at all.
    /// Gives the ref that keeps the work as it was.
    fn begin_rebase(&mut self, revision: Option<&str>) -> Result<Option<String>> {
        let (context, goal) = (self.context, self.goal().clone());
        let head = context.workspace(&goal)?.checkout.head()?.commit;
        let tip = match (revision, head) {
            (Some(revision), _) => context.repo.resolve(revision)?,
            (None, Some(head)) if goal.spec.in_place => head,
            (None, _) => context.target_tip(&goal)?,
        };
        self.pass_at(Step::Rebase, Attempt::default(), Some(tip))?;
        let below = goal.prerequisites().into_iter().map(|id| (id.clone(), None)).collect();
        let (old, new) = (pinned(&goal), context.stack(&goal, tip, below)?);
        let is_new = |base: &Base| (base.fork_point, &base.stacked_on) == (new.fork_point, &new.stacked_on);
        if is_new(old) && is_new(&context.effective_base(&goal, old, head)?) {
            Ok(None)
        } else if goal.spec.in_place {
            self.repin(old, new).map(|()| None)
        } else {
            self.record_move(&goal, new).map(Some)
        }
    }

    /// In place, the checkout has the new commits already. What they changed outside the scope
    /// joins the base, and what they changed in it stays under review.
    fn repin(&mut self, old: &Base, mut new: Base) -> Result<()> {
        let (repo, scope) = (&self.context.repo, &self.goal().spec.paths);
        let tree = repo.tree_of(new.commit)?;
        let back = repo.diff(tree, repo.tree_of(old.commit)?)?;
        let reviewed_from = repo.apply(tree, back.iter().filter(|change| scope.contains(&change.path)))?;
        if reviewed_from != tree {
            let time = repo.time_of(new.fork_point)?;
            new.commit = repo.commit(reviewed_from, &[new.commit], "Without the commits in scope", time)?;
        }
        self.commit(Event::BaseMoved { base: new })
    }

    fn record_move(&mut self, goal: &Goal, base: Base) -> Result<String> {
        let (context, repo) = (self.context, &self.context.repo);
        let observed = context.observe(goal, Keep::All, false)?;
        observed.workspace.require_settled(&observed.scan, &goal.marked)?;
        let (from, onto) = (context.snapshot(goal, &observed)?, repo.tree_of(base.commit)?);
        let merge = repo.merge(observed.base_tree, onto, repo.tree_of(from)?)?;
        let message = format!("Rebase {}/{}", goal.run, goal.id);
        let to = repo.commit(merge.write(repo, onto)?, &[base.commit, from], &message, context.now())?;
        let conflicts =
            merge.conflicts.iter().map(|(path, conflict)| (path.clone(), conflict.marked)).collect();
        let rebase = event::Rebase { base, from, to, conflicts };
        // A file in the way is refused while nothing has changed.
        context.plan_rebase(goal, &rebase)?;
        let saved_ref = context.save_work(goal, to, &self.lock)?;
        if *pinned(goal) != observed.base {
            self.record(Event::BaseMoved { base: observed.base })?;
        }
        self.commit(Event::RebaseBegan { rebase })?;
        Ok(saved_ref)
    }

    /// Each step here can be done twice.
    fn finish_rebase(&mut self, rebase: &event::Rebase) -> Result<()> {
        let (context, goal, lock) = (self.context, self.goal(), &self.lock);
        let (repo, checkout) = (&context.repo, context.workspace(goal)?.checkout);
        let (carry, from) = (context.plan_rebase(goal, rebase)?, repo.tree_of(rebase.from)?);
        let branch = Branch::of_goal(&goal.run, &goal.id);
        // The worker may have committed since an interruption.
        if let Some(tip) = repo.tip(&branch)?
            && !repo.reaches(rebase.to, tip)?
        {
            context.save_work(goal, tip, lock)?;
        }
        let index_lock = checkout.lock_index()?;
        index_lock.change(|index| {
            index.reset(from)?;
            carry.run(index)?;
            if rebase.conflicts.is_empty() {
                return Ok(());
            }
            checkout.write_files(&unseen_conflicts(repo, &checkout, rebase)?)?;
            index.set_entries(&unmerged_entries(repo, pinned(goal), rebase)?, from)
        })?;
        let reset = [RefEdit::Set(branch.to_ref(), rebase.base.commit)];
        repo.update_refs(&reset, "work-package: rebase", SyncBatch::default(), lock)?;
        if checkout.head()?.branch.as_ref() != Some(&branch) {
            checkout.attach(&branch, lock)?;
        }
        drop(index_lock);
        for path in carry.submodules() {
            if checkout.nested(path)?.is_some() {
                let warning = format!(
                    "the submodule {path} has stayed behind; run `git submodule update` in the worktree"
                );
                context.progress().warn(&warning);
            }
        }
        self.commit(Event::Rebased)
    }

    /// Runs `setup` on the new base, unless its inputs are as they were. What it changes is forgiven.
    fn set_up_again(&mut self, rebase: &event::Rebase) -> Result<()> {
        let (context, goal, config) = (self.context, self.goal(), self.context.config()?);
        let key = |commit| setup_key(&context.repo, config, context.repo.tree_of(commit)?);
        if config.setup.is_empty()
            || matches!((key(rebase.from)?, key(rebase.to)?), (Some(old), Some(new)) if old == new)
        {
            return Ok(());
        }
        context.require_trusted(&config.setup)?;
        // A package manager might settle the conflict in its own way.
        let inputs = config.setup_inputs()?;
        if let Some(path) =
            rebase.conflicts.keys().find(|path| inputs.as_ref().is_some_and(|inputs| inputs.contains(path)))
        {
            let cause = format!("setup was not run, because {path} is in conflict");
            return Err(Error::new(
                Code::Conflict,
                cause,
                "Resolve it, then run the setup commands in the worktree.",
            ));
        }
        let before = context.observe(goal, Keep::Stamps, false)?;
        let edited = before.scan.seen.edits(&before.baseline).map(|change| &change.path);
        let nested = before.scan.seen.foreign.keys().filter(|path| !before.baseline.contains_key(path));
        let ignored = before.scan.unexplained(&before.workspace.checkout.dir).map(|(path, _)| path);
        let work: HashSet<_> = edited.chain(nested).chain(ignored).chain(&before.left_behind).collect();
        let mut workspace = context.workspace(goal)?;
        let sandbox = context.sandbox_for(&goal.run)?;
        let shell = context.shell(&goal.run, Some(&goal.id))?;
        let ran = workspace.set_up(&config.setup, &shell, sandbox.as_ref(), context.progress());

        let mut place = goal.workspace.clone().expect("a goal with a workspace has a place");
        place.baseline =
            workspace.take_baseline(before.base_tree, &goal.spec.paths, |path| work.contains(path))?;
        let provided = before.baseline.iter().filter(|(_, dirt)| dirt.ignored_since.is_some());
        place.baseline.extend(provided.map(|(path, dirt)| (path.clone(), dirt.clone())));
        if place.baseline != before.baseline {
            self.commit(Event::SetUp { place: Box::new(place) })?;
        }
        ran
    }
}

/// The files in conflict that a sparse checkout has not written, and that the worker has to resolve.
fn unseen_conflicts(
    repo: &Repo,
    checkout: &Checkout,
    rebase: &event::Rebase,
) -> Result<Vec<(RepoPath, TreeEntry)>> {
    let (to, mut unseen) = (repo.tree_of(rebase.to)?, Vec::new());
    for path in rebase.conflicts.keys().filter(|path| checkout.dir.join(path).symlink_metadata().is_err()) {
        let file = repo.node_at(to, path)?.filter(|node| node.mode.is_blob());
        unseen.extend(file.map(|node| (path.clone(), node)));
    }
    Ok(unseen)
}

/// The index entries, by path and stage, that show a rebase's conflicts to git and to merge tools.
fn unmerged_entries(
    repo: &Repo,
    old: &Base,
    rebase: &event::Rebase,
) -> Result<Vec<(RepoPath, usize, Option<TreeEntry>)>> {
    let [ancestor, ours, theirs] =
        [old.commit, rebase.base.commit, rebase.from].map(|commit| repo.tree_of(commit));
    let mut entries = Vec::new();
    for (path, conflict) in repo.merge(ancestor?, ours?, theirs?)?.conflicts {
        entries.push((path.clone(), 0, None));
        let sides = (1..).zip(conflict.sides).filter(|(_, side)| side.is_some());
        entries.extend(sides.map(|(stage, side)| (path.clone(), stage, side)));
    }
    Ok(entries)
}

impl Context {
    fn plan_rebase(&self, goal: &Goal, rebase: &event::Rebase) -> Result<CheckoutUpdate> {
        let trees = [self.repo.tree_of(rebase.from)?, self.repo.tree_of(rebase.to)?];
        // What `setup` made gives way to the target's version.
        let stance = |change: &Change, found| {
            let dirt = goal.workspace.as_ref().and_then(|place| place.baseline.get(&change.path));
            let is_setups = dirt.is_some_and(|dirt| !dirt.as_base && dirt.working == found);
            if is_setups { OnLocalEdit::Overwrite } else { OnLocalEdit::Refuse }
        };
        CheckoutUpdate::plan(&self.repo, &self.workspace(goal)?.checkout, trees, &[], stance)
    }
}
