//! `rebase`: carries a goal's work onto the target's tip.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::Held, observe::Observed};
use crate::{
    Result,
    disk::Batch,
    git::RefEdit,
    model::{
        event::{self, Base, Event},
        gates::{Attempt, Step},
        goal::{Goal, Status},
        ids::{Branch, GoalId, ObjectId},
        path::RepoPath,
        text::some_of,
    },
    store::SAVED,
    workspace::{Carry, Keep, Stance},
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
}

impl Operation for Rebase {
    type Outcome = Rebased;

    fn run(self, context: &Context) -> Result<Rebased> {
        let (repo, mut held) = (&context.repo, context.hold(&self.who)?);
        let goal = held.goal().clone();
        let mut saved_ref = None;
        if !matches!(goal.rebase, Some((_, false))) {
            let workspace = context.workspace(&goal)?;
            let tip = match (&self.base, workspace.checkout.head()?.commit.filter(|_| goal.spec.in_place)) {
                (Some(revision), _) => repo.resolve(revision)?,
                (None, Some(head)) => head,
                (None, None) => context.target_tip(&goal)?,
            };
            held.pass_at(Step::Rebase, Attempt::default(), Some(tip))?;
            let base = context.stack(
                &goal,
                tip,
                goal.prerequisites().into_iter().map(|id| (id.clone(), None)).collect(),
            )?;
            let pinned = goal.base.as_ref().expect("a goal with a workspace has started");
            if (pinned.anchor, &pinned.stands_on) != (base.anchor, &base.stands_on) {
                saved_ref = if goal.spec.in_place {
                    held.repin(pinned, base).map(|()| None)?
                } else {
                    Some(held.begin_rebase(base)?)
                };
            }
        }
        if let Some((rebase, false)) = held.goal().rebase.clone() {
            held.finish_rebase(&rebase)?;
        }
        let goal = held.goal();
        let conflicts: Vec<_> =
            goal.rebase.iter().flat_map(|(rebase, _)| rebase.conflicts.keys().cloned()).collect();
        if !conflicts.is_empty() {
            context
                .progress()
                .warn(&format!("the worker has conflicts to resolve in {}", some_of(&conflicts)));
        }
        let base_commit = goal.base.as_ref().expect("a goal with a workspace has started").commit;
        Ok(Rebased { goal_id: goal.id.clone(), status: goal.status, base_commit, conflicts, saved_ref })
    }
}

impl Held<'_> {
    /// In place, the checkout has the new commits already. What they changed outside the scope
    /// joins the base, and what they changed in it stays under review.
    fn repin(&mut self, old: &Base, mut new: Base) -> Result<()> {
        let (repo, scope) = (&self.context.repo, &self.goal().spec.paths);
        let tree = repo.tree_of(new.commit)?;
        let back = repo.diff(tree, repo.tree_of(old.commit)?)?;
        let reviewed_from = repo.apply(tree, back.iter().filter(|change| scope.contains(&change.path)))?;
        if reviewed_from != tree {
            new.commit = repo.commit(
                reviewed_from,
                &[new.commit],
                "Without the commits in scope",
                repo.time_of(new.anchor)?,
            )?;
        }
        self.commit(Event::BaseMoved { base: new })
    }

    /// Works out the move and puts it on the record, so that a retry can finish it.
    fn begin_rebase(&mut self, base: Base) -> Result<String> {
        let (context, goal) = (self.context, self.goal().clone());
        let (repo, observed) = (&context.repo, context.observe(&goal, Keep::All, false)?);
        observed.workspace.require_settled(&observed.scan, &goal.marked)?;
        let (from, onto) = (context.snapshot(&goal, &observed)?, repo.tree_of(base.commit)?);
        let merge = repo.merge(observed.base_tree, onto, repo.tree_of(from)?)?;
        let to = repo.commit(
            merge.write(repo, onto)?,
            &[base.commit, from],
            &format!("Rebase {}/{}", goal.run, goal.id),
            context.now(),
        )?;
        let conflicts =
            merge.conflicts.iter().map(|(path, conflict)| (path.clone(), conflict.marked)).collect();
        let rebase = event::Rebase { base, from, to, conflicts };
        context.plan_rebase(&goal, &rebase)?;
        let name = context.save_work(&goal, to, &self.lock)?;
        if goal.base.as_ref() != Some(&observed.base) {
            self.record(Event::BaseMoved { base: observed.base })?;
        }
        self.commit(Event::RebaseBegan { rebase }).map(|()| name)
    }

    /// Each step here can be done twice.
    fn finish_rebase(&mut self, rebase: &event::Rebase) -> Result<()> {
        let (context, goal, lock) = (self.context, self.goal(), &self.lock);
        let (repo, checkout) = (&context.repo, context.workspace(goal)?.checkout);
        let (carry, from) = (context.plan_rebase(goal, rebase)?, repo.tree_of(rebase.from)?);
        checkout.reset_index(from, lock)?;
        carry.run(lock)?;
        if let Some(old) = goal.base.as_ref().filter(|_| !rebase.conflicts.is_empty()) {
            let mut stages = Vec::new();
            for (path, conflict) in
                repo.merge(repo.tree_of(old.commit)?, repo.tree_of(rebase.base.commit)?, from)?.conflicts
            {
                stages.push((path.clone(), 0, None));
                stages.extend(
                    (1..)
                        .zip(conflict.sides)
                        .filter(|(_, side)| side.is_some())
                        .map(|(stage, side)| (path.clone(), stage, side)),
                );
            }
            checkout.set_entries(&stages, from, lock)?;
        }
        let branch = Branch::of_goal(&goal.run, &goal.id);
        repo.update_refs(
            &[RefEdit::Set(branch.to_ref(), rebase.base.commit)],
            "work-package: rebase",
            Batch::default(),
            lock,
        )?;
        if checkout.head()?.branch.as_ref() != Some(&branch) {
            checkout.attach(&branch, lock)?;
        }
        self.commit(Event::Rebased)
    }
}

impl Context {
    fn plan_rebase(&self, goal: &Goal, rebase: &event::Rebase) -> Result<Carry> {
        let trees = [self.repo.tree_of(rebase.from)?, self.repo.tree_of(rebase.to)?];
        let forgiven = |path: &RepoPath| {
            goal.place.as_ref().and_then(|place| place.forgiven.get(path)).filter(|dirt| !dirt.as_base)
        };
        // What `setup` made gives way to the target's version.
        let stance = |change: &crate::model::tree::Change, found| {
            if forgiven(&change.path).is_some_and(|dirt| dirt.working == found) {
                Stance::Overwrite
            } else {
                Stance::Refuse
            }
        };
        Carry::plan(&self.repo, &self.workspace(goal)?.checkout, trees, &[], stance)
    }

    /// A commit of all the working files that `observed` kept, in scope or not. Behind it stand the
    /// worker's HEAD, its branch and its index.
    pub(super) fn snapshot(&self, goal: &Goal, observed: &Observed) -> Result<ObjectId> {
        let (repo, Observed { scan, base_tree, .. }) = (&self.repo, observed);
        let edits: Vec<_> = scan.seen.edits(&observed.forgiven).cloned().collect();
        let branch = repo.tip(&Branch::of_goal(&goal.run, &goal.id))?;
        let mut parents: Vec<_> =
            [scan.head.commit, branch, Some(observed.base.commit)].into_iter().flatten().collect();
        if scan.seen.staged != scan.seen.committed && scan.seen.staged != edits {
            parents.push(repo.commit(
                repo.apply(*base_tree, &scan.seen.staged)?,
                &parents[..1],
                "The index",
                self.now(),
            )?);
        }
        repo.commit(
            scan.freeze(repo, *base_tree, &edits)?,
            &parents,
            &format!("The work of {}/{}", goal.run, goal.id),
            self.now(),
        )
    }

    /// The refs that keep work of a goal, oldest first.
    pub(super) fn saved_refs(&self, goal: &Goal) -> Result<Vec<(usize, String)>> {
        let prefix = format!("{SAVED}{}/{}/", goal.run, goal.id);
        let mut refs: Vec<_> = self
            .repo
            .references(&prefix)?
            .into_iter()
            .filter_map(|(name, _)| Some((name.parse().ok()?, format!("{prefix}{name}"))))
            .collect();
        refs.sort();
        Ok(refs)
    }

    /// Keeps `commit` under a new ref, and gives its name.
    pub(super) fn save_work(
        &self,
        goal: &Goal,
        commit: ObjectId,
        lock: &crate::disk::Lock,
    ) -> Result<String> {
        let name = format!(
            "{SAVED}{}/{}/{}",
            goal.run,
            goal.id,
            self.saved_refs(goal)?.last().map_or(1, |(number, _)| number + 1)
        );
        self.repo.update_refs(
            &[RefEdit::Swap { name: name.clone(), old: None, new: commit }],
            "work-package: save",
            Batch::default(),
            lock,
        )?;
        Ok(name)
    }
}
