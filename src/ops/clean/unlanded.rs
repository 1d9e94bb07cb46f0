//! Finds the work that would be lost if a goal's worktree and branch were removed.
//!
//! Each finding is a phrase, such as "changes to a.txt", that completes "the goal has unlanded work: …".

use std::collections::BTreeSet;

use crate::{
    Result,
    git::Repo,
    landing::{landed::LandingFinder, stacking},
    model::{
        event::Base,
        goal::{Goal, Status},
        guard::Baseline,
        ids::ObjectId,
        path::RepoPath,
        round::Frozen,
        text::some_of,
        tree::Change,
    },
    ops::Context,
    workflow::inspection::Inspection,
    worktree::Leftovers,
};

/// The phrase for a round that was verified and has not landed.
pub(super) const VERIFIED_ROUND: &str = "its verified round";

/// Describes the unlanded work that a commit can save: in the working files, the index and the history
/// of `tips`. There is no `inspection` if the worktree's files are gone.
pub(super) fn describe_work_in_git(
    context: &Context,
    goal: &Goal,
    inspection: Option<&Inspection>,
    tips: &[ObjectId],
) -> Result<Vec<String>> {
    let mut comparison = TargetComparison::new(context, goal, inspection)?;
    let mut unlanded = Vec::new();
    if let Some(inspection) = inspection {
        let edits = comparison.unlanded_edits(inspection)?;
        add_phrase(&mut unlanded, "changes to", edits);
        let versions = comparison.unlanded_staged_or_committed(inspection);
        add_phrase(&mut unlanded, "staged or committed versions of", versions);
    }
    for (index, &tip) in tips.iter().enumerate() {
        if comparison.has_unlanded_commits(tip, &tips[..index])? {
            unlanded.push(format!("commits up to {}", tip.short()));
        }
    }
    if unlanded.is_empty() && comparison.has_unlanded_round(inspection)? {
        unlanded.push(VERIFIED_ROUND.to_owned());
    }
    Ok(unlanded)
}

/// Describes the unlanded work that no commit can save: nested repositories, commits in submodules, and
/// ignored files. Up to `rescue_limit` bytes of ignored files are rescued without `--force`.
pub(super) fn describe_work_outside_git(
    leftovers: &Leftovers,
    inspection: Option<&Inspection>,
    rescue_limit: u64,
) -> Vec<String> {
    let mut unlanded = Vec::new();
    if let Some(Inspection { scan, baseline, .. }) = inspection {
        let unstorable = scan.observation.unstorable.keys().filter(|path| !baseline.contains_key(path));
        add_phrase(&mut unlanded, "what is inside", unstorable.cloned().collect());
    }
    let submodules = leftovers.unpushed.iter().cloned().collect();
    add_phrase(&mut unlanded, "unpushed commits in the submodule", submodules);
    if leftovers.bytes > rescue_limit {
        unlanded.push(format!(
            "{} bytes of ignored files that are not `disposable`, past the `rescueLimit` of {rescue_limit}",
            leftovers.bytes
        ));
    }
    unlanded
}

/// Adds `prefix` and a few of `paths` to `phrases`, unless there are no paths.
fn add_phrase(phrases: &mut Vec<String>, prefix: &str, paths: BTreeSet<RepoPath>) {
    if !paths.is_empty() {
        phrases.push(format!("{prefix} {}", some_of(&Vec::from_iter(paths))));
    }
}

/// Compares a goal's work with what its target and its landed round already have.
struct TargetComparison<'a> {
    repo: &'a Repo,
    goal: &'a Goal,
    finder: LandingFinder<'a>,
    base: &'a Base,
    base_tree: ObjectId,
    target_tip: ObjectId,
    target_tree: ObjectId,
    /// The goal's last round, if that has landed.
    landed_round: Option<&'a Frozen>,
}

impl<'a> TargetComparison<'a> {
    fn new(context: &'a Context, goal: &'a Goal, inspection: Option<&'a Inspection>) -> Result<Self> {
        let repo = &context.repo;
        let base = match inspection {
            Some(inspection) => &inspection.base,
            None => goal.base.as_ref().expect("a goal with a workspace has started"),
        };
        let mut finder = LandingFinder::new(context.store());
        let landed_round = match finder.landing_on_own_target(goal)? {
            Some(_) => goal.rounds.last().map(|round| &round.frozen),
            None => None,
        };
        let target_tip = stacking::target_tip(repo, goal)?;
        let base_tree = repo.tree_of(base.commit)?;
        let target_tree = repo.tree_of(target_tip)?;
        Ok(Self { repo, goal, finder, base, base_tree, target_tip, target_tree, landed_round })
    }

    /// The working files whose edits have not reached the target.
    fn unlanded_edits(&mut self, inspection: &Inspection) -> Result<BTreeSet<RepoPath>> {
        let edits = working_edits(inspection);
        let unlanded = edits.iter().filter(|change| !self.is_landed_or_on_target(change));
        let unlanded: BTreeSet<_> = unlanded.map(|change| change.path.clone()).collect();
        if unlanded.is_empty() || self.was_merged(&edits)? {
            return Ok(BTreeSet::new());
        }
        Ok(unlanded)
    }

    /// The files of which the index or HEAD has a version that exists nowhere else.
    fn unlanded_staged_or_committed(&self, inspection: &Inspection) -> BTreeSet<RepoPath> {
        // If the worker had already replaced a version when a round was frozen, that version was a draft.
        // Once the goal has landed, its drafts may go.
        let mut drafts = BTreeSet::new();
        if self.landed_round.is_some() {
            drafts.extend(self.goal.rounds.iter().flat_map(|round| &round.frozen.superseded).copied());
        }
        let mut unlanded = BTreeSet::new();
        for change in inspection.scan.observation.superseded() {
            let may_go = is_in_baseline(&inspection.baseline, change)
                || self.is_landed_or_on_target(change)
                || change.new.is_some_and(|entry| drafts.contains(&entry.id));
            if !may_go {
                unlanded.insert(change.path.clone());
            }
        }
        unlanded
    }

    /// Whether a verified round still waits to land. It does not if the working files have changed since,
    /// and the target has merged those instead.
    fn has_unlanded_round(&mut self, inspection: Option<&Inspection>) -> Result<bool> {
        let base_has_moved = self.goal.base.as_ref() != Some(self.base);
        if self.goal.status != Status::Verified || self.landed_round.is_some() || base_has_moved {
            return Ok(false);
        }
        let edits = inspection.map(working_edits).unwrap_or_default();
        Ok(!self.was_merged(&edits)?)
    }

    /// Whether the history of `tip` has work that would be lost. The history of `earlier_tips` has been
    /// examined already, and is left out.
    fn has_unlanded_commits(&mut self, tip: ObjectId, earlier_tips: &[ObjectId]) -> Result<bool> {
        let commits = self.commits_at_risk(tip, earlier_tips)?;
        if commits.is_empty() {
            return Ok(false);
        }
        let changes = self.repo.diff(self.base_tree, self.repo.tree_of(tip)?)?;
        let all_are_on_target = changes.iter().all(|change| self.is_landed_or_on_target(change));
        if !all_are_on_target && !self.was_merged(&changes)? {
            return Ok(true);
        }

        // The final result is safe. But a commit on the way may have written something that a later one removed.
        let squashed = self.squashed_paths(tip, &changes)?;
        for commit in commits {
            if self.commit_has_unique_work(commit, &squashed)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The commits in the history of `tip` that the base, the target and `earlier_tips` all lack. The
    /// commits that the landed round was frozen on are left out too, because that round replaces them.
    fn commits_at_risk(&self, tip: ObjectId, earlier_tips: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let mut excluded = earlier_tips.to_vec();
        excluded.extend([self.base.commit, self.target_tip]);
        excluded.extend(self.head_of_landed_round());
        if excluded.contains(&tip) {
            return Ok(Vec::new());
        }
        excluded.retain(|commit| self.repo.has(*commit));
        self.repo.commits_beyond(tip, &excluded)
    }

    /// The paths whose earlier versions in the history of `tip` may go. `changes` lead from the base to
    /// `tip`, and the target has them all.
    ///
    /// Whoever squashes commits chooses to drop the earlier versions of the files in the squash. But if
    /// the commits came after the landed round and add up to no more than that round, nobody squashed them.
    fn squashed_paths<'c>(&self, tip: ObjectId, changes: &'c [Change]) -> Result<BTreeSet<&'c RepoPath>> {
        if let Some(head) = self.head_of_landed_round()
            && self.repo.has(head)
            && self.repo.reaches(tip, head)?
            && changes.iter().all(|change| self.is_in_landed_round(change))
        {
            return Ok(BTreeSet::new());
        }
        Ok(changes.iter().map(|change| &change.path).collect())
    }

    /// Whether `commit` wrote something that exists nowhere else, outside the `squashed` paths.
    fn commit_has_unique_work(&self, commit: ObjectId, squashed: &BTreeSet<&RepoPath>) -> Result<bool> {
        let repo = self.repo;
        let mut parent_trees = Vec::new();
        for parent in repo.parents_of(commit)? {
            parent_trees.push(repo.tree_of(parent)?);
        }
        let Some((first_parent_tree, merged_trees)) = parent_trees.split_first() else { return Ok(true) };
        let changes = repo.diff(*first_parent_tree, repo.tree_of(commit)?)?;

        // The work of an empty commit is its message.
        if changes.is_empty() && merged_trees.is_empty() && squashed.is_empty() {
            return Ok(true);
        }
        let is_unique = |change: &Change| {
            let is_in_tree = |tree: &ObjectId| repo.has_file_at(*tree, &change.path, change.new);
            let is_from_merge_or_base = merged_trees.iter().any(is_in_tree) || is_in_tree(&self.base_tree);
            change.new.is_some()
                && !squashed.contains(&change.path)
                && !is_from_merge_or_base
                && !self.is_landed_or_on_target(change)
        };
        Ok(changes.iter().any(is_unique))
    }

    /// The worker's HEAD at the time when the landed round was frozen.
    fn head_of_landed_round(&self) -> Option<ObjectId> {
        self.landed_round?.head
    }

    fn is_in_landed_round(&self, change: &Change) -> bool {
        self.landed_round.is_some_and(|frozen| self.repo.has_file_at(frozen.tree, &change.path, change.new))
    }

    /// Whether the landed round or the target's tip has the path exactly as `change` leaves it.
    fn is_landed_or_on_target(&self, change: &Change) -> bool {
        self.is_in_landed_round(change) || self.repo.has_file_at(self.target_tree, &change.path, change.new)
    }

    /// Whether some commit of the target brought in all of `changes`, verified or not.
    fn was_merged(&mut self, changes: &[Change]) -> Result<bool> {
        // If git has never stored one of the files, no commit can have it.
        let mut blobs = changes.iter().filter_map(|change| change.new).filter(|entry| entry.mode.is_blob());
        if !blobs.all(|entry| self.repo.has(entry.id)) {
            return Ok(false);
        }
        let tree = self.repo.apply(self.base_tree, changes)?;
        let commit =
            self.finder.first_commit_with_changes(self.base, self.base_tree, tree, self.target_tip)?;
        Ok(commit.is_some())
    }
}

/// The worker's changes to the working files, in scope or not.
fn working_edits(inspection: &Inspection) -> Vec<Change> {
    inspection.scan.observation.edits(&inspection.baseline).cloned().collect()
}

/// Whether the result of `change` was there before the worker started, as the output of setup is.
fn is_in_baseline(baseline: &Baseline, change: &Change) -> bool {
    let Some(entry) = baseline.get(&change.path) else { return false };
    entry.working == change.new || entry.tracked.contains(&change.new)
}
