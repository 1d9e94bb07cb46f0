//! `land`: commits verified goals to their target.
//!
//! The checkouts of the target are brought up to date first, and the branch moves last. Cut off
//! in between, a landing leaves its work staged, where a retry finds it already in place; after
//! that, the work is seen on the target. So no goal lands twice, and no note of intent is needed.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Context, Operation, Who,
    held::Held,
    input::said,
    lineage::{Landings, merge_ancestor},
};
use crate::{
    Code, Error, Result,
    disk::{Batch, Lock},
    git::{Checkout, RefEdit},
    model::{
        event::Event,
        gates::{Attempt, Step},
        goal::{Goal, Status},
        ids::{Branch, GoalId, ObjectId, RunId},
        path::RepoPath,
        round::{Frozen, TestRun},
        text::{is_invisible, some_of},
    },
    store::Depth,
    workspace::{Carry, Keep, Stance},
};

/// Commit a verified goal to its target, or without --goal all of the run's, in order
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Land {
    /// The branch to land on, made if it is missing [default: the goal's target]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<Branch>,
    /// The commit message [default: the brief's title]
    #[arg(long, short, value_name = "TEXT")]
    pub message: Option<String>,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What is on the target. If a goal could not land, this stands beside the error.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landed {
    /// The commit of the last goal.
    pub commit: Option<ObjectId>,
    /// Its branch.
    pub target: Option<Branch>,
    /// The goals that this command landed, in order.
    pub landed: Vec<GoalId>,
    /// Those, and the goals that had landed before.
    pub goals: Vec<Landing>,
}

/// One goal on its target.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landing {
    /// The goal.
    pub goal_id: GoalId,
    /// The commit that holds its work. A report-only goal has none.
    pub commit: Option<ObjectId>,
    /// The branch.
    pub target: Option<Branch>,
    /// Edits in its workspace that are newer than its round. They stay there.
    pub late_edits: Vec<RepoPath>,
}

impl Operation for Land {
    type Outcome = Landed;

    fn run(self, context: &Context) -> Result<Landed> {
        context.author(&self.who)?;
        let run = context.run_id(&self.who)?;
        let goals = context
            .optional_goal(&self.who, &run)
            .map_or_else(|| landing_order(context, &run), |goal| Ok(vec![goal]))?;
        let (mut outcome, mut refusals, several) = (Landed::default(), Vec::new(), goals.len() > 1);
        for goal in goals {
            let who = Who { actor: self.who.actor.clone(), ..Who::goal(&run, &goal) };
            match context.hold(&who).and_then(|mut held| held.land(&self)) {
                Ok((landing, now)) => {
                    if landing.commit.is_some() && (now || outcome.landed.is_empty()) {
                        (outcome.commit, outcome.target) = (landing.commit, landing.target.clone());
                    }
                    outcome.landed.extend(now.then_some(goal));
                    outcome.goals.push(landing);
                }
                Err(error) if several => refusals.push(error.about(goal)),
                Err(error) => return Err(error),
            }
        }
        refusals
            .first()
            .cloned()
            .map_or(Ok(outcome.clone()), |first| Err(first.listing("refusals", &refusals).beside(outcome)))
    }
}

/// The run's verified goals, each after those that it builds on, and otherwise as they were created.
fn landing_order(context: &Context, id: &RunId) -> Result<Vec<GoalId>> {
    let run = context.store().open(id)?;
    let goals = run.ledger()?.goals;
    let verified =
        |goal: &&GoalId| goals.get(*goal).is_some_and(|summary| summary.status == Status::Verified);
    let mut open: Vec<_> = goals.keys().rev().filter(verified).map(|goal| (goal.clone(), false)).collect();
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    while let Some((goal, prepared)) = open.pop() {
        if prepared {
            order.push(goal);
        } else if seen.insert(goal.clone()) {
            open.push((goal.clone(), true));
            // A goal that cannot be read is refused in its turn, and stops no other.
            if let Ok(package) = run.package(&goal, Depth::Seal) {
                open.extend(
                    package
                        .goal
                        .prerequisites()
                        .into_iter()
                        .filter(verified)
                        .map(|below| (below.clone(), false)),
                );
            }
        }
    }
    let none = || {
        Error::new(
            Code::NotVerified,
            format!("no goal of run {id} is verified"),
            format!("`work-package status --run {id}` shows the next step of each."),
        )
    };
    Some(order).filter(|order| !order.is_empty()).ok_or_else(none)
}

impl Held<'_> {
    /// Lands the goal, and says whether it was this call that did.
    fn land(&mut self, request: &Land) -> Result<(Landing, bool)> {
        let (context, goal) = (self.context, self.goal().clone());
        let target = request
            .onto
            .as_ref()
            .or(goal.landed.as_ref().map(|(_, branch)| branch))
            .or(goal.spec.target.as_ref());
        let mut landing = Landing {
            goal_id: goal.id.clone(),
            commit: None,
            target: target.cloned(),
            late_edits: Vec::new(),
        };
        let (Status::Verified, Some(round), Some(base), false) =
            (goal.status, goal.rounds.last(), &goal.base, goal.spec.report_only)
        else {
            return self
                .pass_at(Step::Land, Attempt::default(), Some(context.target_tip(&goal)?))
                .map(|()| (landing, false));
        };
        let target = target.ok_or_else(|| {
            Error::usage(
                format!("{} was created on a detached HEAD, and has no target", goal.id),
                "Pass --onto BRANCH.",
            )
        })?;
        context.progress().phase(&format!("Landing {}", goal.id));
        let lock = context.store().local().lock_target(target)?;
        let (commit, tests, now) = loop {
            let tip = context.repo.tip(target)?;
            let recorded =
                goal.landed.as_ref().filter(|(_, branch)| branch == target).map(|(commit, _)| *commit);
            if let Some(commit) =
                tip.map_or(Ok(recorded), |tip| Landings::new(&context.repo).on(&goal, tip))?
            {
                break (commit, None, false);
            }
            // Only a commit that is not ours can have moved the branch meanwhile.
            if let Some((commit, tests)) =
                self.attempt(&round.frozen, target, tip, tip.unwrap_or(base.anchor), request, &lock)?
            {
                break (commit, tests, true);
            }
        };
        drop(lock);
        if goal.landed != Some((commit, target.clone())) {
            self.commit(Event::Landed { commit, target: target.clone(), tests })?;
        }
        landing.commit = Some(commit);
        if now {
            landing.late_edits = context.late_edits(&goal, &round.frozen);
        }
        Ok((landing, now))
    }

    /// Lands on `parent`, unless the branch moves from `tip` first.
    fn attempt(
        &mut self,
        frozen: &Frozen,
        target: &Branch,
        tip: Option<ObjectId>,
        parent: ObjectId,
        request: &Land,
        lock: &Lock,
    ) -> Result<Option<(ObjectId, Option<TestRun>)>> {
        let (context, goal) = (self.context, self.goal().clone());
        let (repo, checkouts) = (&context.repo, context.checkouts_of(target)?);
        self.pass_at(
            Step::Land,
            Attempt { checkout: checkouts.first().map(Checkout::name), ..Attempt::default() },
            Some(parent),
        )?;
        let (old, tree) = (repo.tree_of(parent)?, context.merged_tree(&goal, frozen, target, parent)?);
        if tree == old && tip.is_some() {
            return Ok(Some((parent, None)));
        }
        let from = if tip.is_some() { old } else { repo.edit(None, Vec::new())? };
        let plan = || {
            checkouts
                .iter()
                .map(|checkout| context.plan_update(&goal, checkout, [from, tree]))
                .collect::<Result<Vec<_>>>()
        };
        let (mut updates, mut tests) = (plan()?, None);
        let commit =
            repo.commit_as_user(tree, parent, &message(&goal, frozen, said(request.message.clone())))?;
        if tree != frozen.tree && !context.verification_of(&goal)?.is_empty() {
            let run = self.test_pristine(commit)?;
            if let Err(error) = self.require_passed(run.clone()) {
                self.commit(Event::Tested { run })?;
                let hint = format!(
                    "Its logs are in {}. Run `{}`, and have the worker fix it.",
                    self.package.round_path(goal.rounds.len(), "").display(),
                    goal.command("rebase")
                );
                return Err(error.about(format!("merged with {target}")).hinting(hint));
            }
            // The user has had all that time to work in the checkout.
            if repo.tip(target)? != tip || context.checkouts_of(target)? != checkouts {
                return Ok(None);
            }
            (updates, tests) = (plan()?, Some(run));
        }
        let swap = [RefEdit::Swap { name: target.to_ref(), old: tip, new: commit }];
        let why = format!("work-package: land {}/{}", goal.run, goal.id);
        let moved = updates
            .iter()
            .try_for_each(|update| update.run(lock))
            .and_then(|()| repo.update_refs(&swap, &why, Batch::default(), lock));
        let Err(error) = moved else { return Ok(Some((commit, tests))) };
        let now = repo.tip(target)?;
        // A commit made in that checkout meanwhile has taken the staged work along.
        if now == tip
            || now.is_some_and(|now| Landings::new(repo).on(&goal, now).is_ok_and(|held| held.is_none()))
        {
            updates.iter().for_each(|update| drop(update.undo(repo, lock)));
        }
        if now == tip || now == Some(commit) { Err(error) } else { Ok(None) }
    }
}

impl Context {
    /// The tree of `parent` with the round's work in it.
    fn merged_tree(
        &self,
        goal: &Goal,
        frozen: &Frozen,
        target: &Branch,
        parent: ObjectId,
    ) -> Result<ObjectId> {
        let (repo, old) = (&self.repo, self.repo.tree_of(parent)?);
        let merge = repo.merge(merge_ancestor(repo, goal, frozen, parent)?, old, frozen.tree)?;
        let strays =
            merge.changes.iter().map(|change| &change.path).filter(|path| !goal.spec.paths.contains(path));
        let (paths, what): (Vec<_>, _) = match merge.conflicts.is_empty() {
            false => (merge.conflicts.keys().collect(), "conflicts with it in"),
            true => (strays.collect(), "would follow a rename out of its scope, to"),
        };
        if paths.is_empty() {
            return merge.write(repo, old);
        }
        let message = format!("{target} has moved, and {} {what} {}", goal.id, some_of(&paths));
        Err(Error::new(
            Code::Conflict,
            message,
            format!("Run `{}`, and review the result.", goal.command("rebase")),
        )
        .with("conflicts", paths))
    }

    /// The checkouts that have `target`. None may be in the middle of something.
    fn checkouts_of(&self, target: &Branch) -> Result<Vec<Checkout>> {
        let mut found = Vec::new();
        for checkout in self.repo.checkouts()? {
            // A worktree that another command is making or removing has no HEAD, and not the target.
            let on_target = checkout.head().is_ok_and(|head| head.branch.as_ref() == Some(target))
                && checkout.dir.exists();
            let operation = if checkout.returns_to(target) {
                Some("rebase or bisection")
            } else {
                on_target.then(|| checkout.operation()).transpose()?.flatten()
            };
            if let Some(operation) = operation {
                return Err(Error::new(
                    Code::Conflict,
                    format!("a {operation} of {target} is under way in {}", checkout.dir.display()),
                    "Finish it or abort it, then repeat the command.",
                ));
            }
            found.extend(on_target.then_some(checkout));
        }
        Ok(found)
    }

    fn plan_update(&self, goal: &Goal, checkout: &Checkout, trees: [ObjectId; 2]) -> Result<Carry> {
        let index = checkout.index_against(trees[0])?;
        if !index.unmerged.is_empty() {
            return Err(Error::new(
                Code::Conflict,
                format!("{} has conflicts in {}", checkout.dir.display(), some_of(&index.unmerged)),
                "Resolve them, then repeat the command.",
            ));
        }
        // The next in-place goal there may have edited a file further, and that lands in its own turn.
        let later = match goal.spec.in_place {
            false => Vec::new(),
            true => self
                .store()
                .open(&goal.run)?
                .ledger()?
                .goals
                .into_values()
                .filter(|above| above.stands_on.contains_key(&goal.id))
                .filter_map(|above| above.tree)
                .collect(),
        };
        Carry::plan(&self.repo, checkout, trees, &index.changes, |change, found| {
            let is_later = later
                .iter()
                .any(|tree| self.repo.node_at(*tree, &change.path).is_ok_and(|node| node == found));
            if is_later { Stance::Leave } else { Stance::Refuse }
        })
    }

    /// Warns of edits that are newer than the round. The landing is done, so nothing here fails it.
    fn late_edits(&self, goal: &Goal, frozen: &Frozen) -> Vec<RepoPath> {
        let look = || -> Result<Vec<RepoPath>> {
            let observed = self.observe(goal, Keep::Nothing, false)?;
            let (now, reviewed) =
                (&observed.judgement.changes, self.repo.diff(observed.base_tree, frozen.tree)?);
            let lacks = |changes: &[crate::model::tree::Change], change: &crate::model::tree::Change| {
                !changes
                    .binary_search_by(|other| other.path.cmp(&change.path))
                    .is_ok_and(|at| changes[at] == *change)
            };
            let undone =
                reviewed.iter().filter(|change| goal.spec.paths.contains(&change.path) && lacks(now, change));
            let strays = observed
                .judgement
                .violations
                .iter()
                .filter(|_| !goal.spec.in_place)
                .map(|violation| &violation.path);
            let late = now
                .iter()
                .filter(|change| lacks(&reviewed, change))
                .chain(undone)
                .map(|change| &change.path)
                .chain(strays);
            Ok(late.cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect())
        };
        match look() {
            Ok(late) if late.is_empty() => return late,
            Ok(late) => {
                self.progress().warn(&format!(
                    "{} was edited after it was verified; that did not land, and stays in its workspace: {}",
                    goal.id,
                    some_of(&late)
                ));
                return late;
            }
            Err(error) if error.code() == Code::WorktreeMissing => {}
            Err(error) => {
                self.progress().warn(&format!("{} could not be checked for later edits: {error}", goal.id))
            }
        }
        Vec::new()
    }
}

/// The commit message. Its last paragraph is the trailers, and no line of the user's can pose as one of ours.
fn message(goal: &Goal, frozen: &Frozen, given: Option<String>) -> String {
    let text = given
        .unwrap_or_else(|| goal.spec.title.clone())
        .replace(|c| is_invisible(c) && c != '\n' && c != '\t', "");
    let poses = |line: &str| {
        line.to_lowercase().starts_with("work-package-")
            || line.starts_with("---")
            || line.starts_with("# ---")
    };
    let body: String = text
        .trim()
        .lines()
        .map(|line| if poses(line) { format!("> {line}\n") } else { format!("{line}\n") })
        .collect();
    format!(
        "{body}\nWork-Package-Run: {}\nWork-Package-Goal: {}\nWork-Package-Patch: {}\n",
        goal.run, goal.id, frozen.patch_digest
    )
}
