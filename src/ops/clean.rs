//! `clean`: releases worktrees, and loses nothing.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::Held, lineage::Landings, observe::Observed};
use crate::{
    Code, Error, Result, disk,
    model::{
        event::Event,
        gates::{Attempt, Step},
        goal::Goal,
        ids::{Branch, GoalId, ObjectId},
        path::RepoPath,
        text::some_of,
        tree::Change,
    },
    platform,
    workspace::{Keep, Leftovers},
};

/// Release a goal's worktree and branch, or without --goal those of the run's finished goals
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Clean {
    /// Release it even with unlanded work, which is first saved under a ref
    #[arg(long)]
    pub force: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What was released. If a goal could not be, this stands beside the error.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleaned {
    /// The goals whose workspaces were released, or in a dry run would be.
    pub released: Vec<GoalId>,
    /// Where the unlanded work of the last goal that had any was saved.
    pub saved_ref: Option<String>,
    /// Where the ignored files of the last goal that had any are kept.
    pub rescued_path: Option<PathBuf>,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// Each of those goals.
    pub goals: Vec<Release>,
}

/// What became of one goal's workspace.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// The goal.
    pub goal_id: GoalId,
    /// Its unlanded work, in words.
    pub unlanded: Vec<String>,
    /// Where that was saved.
    pub saved_ref: Option<String>,
    /// The ignored files that are kept.
    pub rescued: Vec<RepoPath>,
    /// Where they are.
    pub rescued_path: Option<PathBuf>,
    /// The ignored directories that are deleted.
    pub deleted: Vec<RepoPath>,
    /// Whether the worktree became a spare.
    pub spare: bool,
}

impl Operation for Clean {
    type Outcome = Cleaned;

    fn run(self, context: &Context) -> Result<Cleaned> {
        context.author(&self.who)?;
        let run = context.run_id(&self.who)?;
        let goals: Vec<_> = match context.optional_goal(&self.who, &run) {
            Some(goal) => vec![goal],
            None => context
                .store()
                .open(&run)?
                .ledger()?
                .goals
                .into_iter()
                .filter(|(_, goal)| goal.status.is_finished())
                .map(|(id, _)| id)
                .collect(),
        };
        let (mut outcome, mut refusals, several) =
            (Cleaned { dry_run: self.dry_run, ..Cleaned::default() }, Vec::new(), goals.len() > 1);
        for goal in goals {
            let who = Who { actor: self.who.actor.clone(), ..Who::goal(&run, &goal) };
            match context.hold(&who).and_then(|mut held| held.release(&self)) {
                Ok(None) => {}
                Ok(Some(release)) => {
                    outcome.saved_ref = release.saved_ref.clone().or(outcome.saved_ref);
                    outcome.rescued_path = release.rescued_path.clone().or(outcome.rescued_path);
                    outcome.released.push(goal);
                    outcome.goals.push(release);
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

impl Held<'_> {
    /// The files go first and the record follows, so a retry after a crash finds a missing worktree.
    fn release(&mut self, request: &Clean) -> Result<Option<Release>> {
        let (context, goal) = (self.context, self.goal().clone());
        let Some((dir, workspace)) =
            context.locate(&goal)?.filter(|_| !goal.spec.in_place || goal.status.is_finished())
        else {
            return Ok(None);
        };
        self.pass(Step::Note, Attempt::default())?;
        let mut release = Release {
            goal_id: goal.id.clone(),
            unlanded: Vec::new(),
            saved_ref: None,
            rescued: Vec::new(),
            rescued_path: None,
            deleted: Vec::new(),
            spare: false,
        };
        if goal.spec.in_place {
            // The checkout is the user's. The goal keeps its place there until its work has landed.
            let waits = goal.status == crate::model::goal::Status::Verified
                && Landings::new(&context.repo).of(&goal)?.is_none();
            release.unlanded.extend(waits.then(|| "its verified round".to_owned()));
            refuse_unlanded(&goal, &release, request.force)?;
        } else {
            let (site, tip) = (context.site()?, context.repo.tip(&Branch::of_goal(&goal.run, &goal.id))?);
            let keep = if request.force && !request.dry_run { Keep::All } else { Keep::Nothing };
            let observed = workspace.map(|_| context.observe(&goal, keep, false)).transpose()?;
            let source = context.scheduler()?.map(|checkout| checkout.dir);
            let leftovers = observed.as_ref().map(|seen| {
                seen.workspace.leftovers(&seen.scan, &goal.spec.paths, site.config, source.as_deref())
            });
            let leftovers = leftovers.transpose()?.unwrap_or_default();
            release.unlanded = context.unlanded(&goal, observed.as_ref(), tip)?;
            let saves = !release.unlanded.is_empty();
            release.unlanded.extend(beyond_git(&leftovers, observed.as_ref(), site.config.rescue_limit));
            (release.rescued, release.deleted) = (leftovers.rescued.clone(), leftovers.deleted.clone());
            refuse_unlanded(&goal, &release, request.force)?;
            if observed.as_ref().is_some_and(|seen| seen.workspace.checkout.git_dir.join("locked").exists()) {
                return Err(Error::new(
                    Code::WorktreeBusy,
                    format!("{} is locked", dir.display()),
                    "Run `git worktree unlock` on it, then repeat the command.",
                ));
            }
            if request.dry_run {
                return Ok(Some(release));
            }
            let work = observed
                .as_ref()
                .filter(|_| saves)
                .map(|seen| context.snapshot(&goal, seen))
                .transpose()?
                .or(tip.filter(|_| saves));
            release.saved_ref =
                work.map(|commit| context.save_work(&goal, commit, &self.lock)).transpose()?;
            if let Some(observed) = &observed {
                release.rescued_path = context.rescue(&goal, observed, &leftovers)?;
                // Saving took time, in which a process that is still there may have written more.
                let busy = platform::in_use(&dir);
                if busy && context.observe(&goal, Keep::Nothing, false)?.scan.seen != observed.scan.seen {
                    return Err(Error::new(
                        Code::WorktreeBusy,
                        format!("a process is still writing in {}", dir.display()),
                        "Stop it, then repeat the command.",
                    ));
                }
                release.spare = site.retire(
                    &observed.workspace,
                    &observed.scan,
                    observed.base_tree,
                    if busy { 0 } else { site.config.spares },
                )?;
            }
            site.unregister(&goal.run, &goal.id, &dir, tip)?;
        }
        if !request.dry_run {
            let rescued_path =
                release.rescued_path.as_ref().and_then(|path| pathdiff::diff_paths(path, &context.repo.home));
            self.commit(Event::Released { saved_ref: release.saved_ref.clone(), rescued_path })?;
        }
        Ok(Some(release))
    }
}

fn refuse_unlanded(goal: &Goal, release: &Release, force: bool) -> Result<()> {
    if force || release.unlanded.is_empty() {
        return Ok(());
    }
    let hint = format!("Land it, or run `{}`, which saves it first.", goal.command("clean --force"));
    Err(Error::new(
        Code::UnlandedWork,
        format!("{} has unlanded work: {}", goal.id, release.unlanded.join("; ")),
        hint,
    )
    .with("unlanded", &release.unlanded))
}

/// The unlanded work that no commit can hold.
fn beyond_git(
    leftovers: &Leftovers,
    observed: Option<&Observed>,
    limit: u64,
) -> impl Iterator<Item = String> {
    let foreign: Vec<_> = observed
        .iter()
        .flat_map(|seen| seen.scan.seen.foreign.keys().filter(|path| !seen.forgiven.contains_key(path)))
        .collect();
    [
        (!foreign.is_empty()).then(|| format!("what is inside {}", some_of(&foreign))),
        (!leftovers.unpushed.is_empty())
            .then(|| format!("commits that only the submodule {} has", some_of(&leftovers.unpushed))),
        (leftovers.bytes > limit).then(|| {
            format!(
                "{} bytes of ignored files that are not `disposable`, past the `rescueLimit` of {limit}",
                leftovers.bytes
            )
        }),
    ]
    .into_iter()
    .flatten()
}

impl Context {
    /// What the worktree and the branch at `tip` hold that is on no target, in words.
    fn unlanded(
        &self,
        goal: &Goal,
        observed: Option<&Observed>,
        tip: Option<ObjectId>,
    ) -> Result<Vec<String>> {
        let (repo, mut landings) = (&self.repo, Landings::new(&self.repo));
        let base = observed
            .map(|seen| &seen.base)
            .or(goal.base.as_ref())
            .expect("a goal with a workspace has started");
        let (target, base_tree) = (self.target_tip(goal)?, repo.tree_of(base.commit)?);
        let landed = landings.of(goal)?.and(goal.rounds.last()).map(|round| &round.frozen);
        // Work that was never verified may still have been merged, so each of these is asked about.
        let mut is_on_target = |changes: &[Change]| -> Result<bool> {
            let known = changes
                .iter()
                .filter_map(|change| change.new)
                .all(|node| !node.mode.is_blob() || repo.has(node.id));
            Ok(changes.is_empty()
                || (known
                    && landings.holding(base, base_tree, repo.apply(base_tree, changes)?, target)?.is_some()))
        };
        let in_tree = |tree: ObjectId, change: &Change| {
            repo.node_at(tree, &change.path).is_ok_and(|node| node == change.new)
        };
        let target_tree = repo.tree_of(target)?;
        let is_safe = |change: &Change| {
            in_tree(target_tree, change) || landed.is_some_and(|frozen| in_tree(frozen.tree, change))
        };
        let was_replaced = |change: &Change| {
            landed.is_some()
                && change.new.is_some_and(|node| {
                    goal.rounds.iter().any(|round| round.frozen.superseded.contains(&node.id))
                })
        };
        let mut unlanded = Vec::new();
        let mut note = |what: &str, changes: Vec<&Change>| {
            let paths: std::collections::BTreeSet<_> =
                changes.into_iter().map(|change| &change.path).collect();
            unlanded.extend(
                (!paths.is_empty())
                    .then(|| format!("{what} {}", some_of(&paths.into_iter().collect::<Vec<_>>()))),
            );
        };
        if let Some(Observed { scan, forgiven, .. }) = observed {
            let edits: Vec<_> = scan.seen.edits(forgiven).cloned().collect();
            let loose: Vec<_> = edits.iter().filter(|change| !is_safe(change)).collect();
            if !loose.is_empty() && !is_on_target(&edits)? {
                note("changes to", loose);
            }
            let own = |change: &&Change| {
                !forgiven.contains_key(&change.path) && !is_safe(change) && !was_replaced(change)
            };
            note("staged or committed versions of", scan.seen.superseded().filter(own).collect());
        }
        // A commit counts even if a later one undid it, unless the round that landed was frozen on top of it.
        let head = observed.and_then(|seen| seen.scan.head.commit);
        for commit in [head, tip.filter(|tip| Some(*tip) != head)].into_iter().flatten() {
            let behind = |newer: Option<ObjectId>| {
                newer.is_some_and(|newer| repo.reaches(newer, commit).unwrap_or(false))
            };
            if behind(Some(base.commit))
                || behind(landed.and_then(|frozen| frozen.head))
                || behind(Some(target))
                || (Some(commit) != head && behind(head))
            {
                continue;
            }
            let changes = repo.diff(base_tree, repo.tree_of(commit)?)?;
            if changes.is_empty() || !(changes.iter().all(is_safe) || is_on_target(&changes)?) {
                unlanded.push(format!("commits up to {}", commit.short()));
            }
        }
        Ok(unlanded)
    }

    /// Copies the files that are to be kept into a new directory, if there are any.
    fn rescue(&self, goal: &Goal, observed: &Observed, leftovers: &Leftovers) -> Result<Option<PathBuf>> {
        if leftovers.rescued.is_empty() && leftovers.unpushed.is_empty() {
            return Ok(None);
        }
        let folder = self.store().local().0.join("rescued").join(goal.run.as_str()).join(goal.id.as_str());
        let numbers = disk::list(&folder)?
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str()?.parse::<usize>().ok());
        let to = folder.join((numbers.max().unwrap_or(0) + 1).to_string());
        self.progress().phase("Rescuing ignored files");
        observed
            .workspace
            .rescue(leftovers, &observed.scan, &to)
            .inspect_err(|_| drop(disk::remove_tree(&to)))?;
        Ok(Some(to))
    }
}
