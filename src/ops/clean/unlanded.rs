//! Finds the work in a worktree and on its branch that no target has.

use std::collections::BTreeSet;

use crate::{
    Result,
    git::Repo,
    landing::{landed::LandingFinder, stacking},
    model::{
        event::Base,
        goal::{Goal, Status},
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

/// What the worktree, its HEAD and its branch hold that is on no target, in words.
pub fn unlanded(
    context: &Context,
    goal: &Goal,
    inspection: Option<&Inspection>,
    tips: &[ObjectId],
) -> Result<Vec<String>> {
    let (repo, mut finder) = (&context.repo, LandingFinder::new(context.store()));
    let base = inspection.map(|seen| &seen.base).or(goal.base.as_ref());
    let base = base.expect("a goal with a workspace has started");
    let landed = finder.on_own_target(goal)?.and(goal.rounds.last()).map(|round| &round.frozen);
    let target = stacking::target_tip(&context.repo, goal)?;
    let (base_tree, target_tree) = (repo.tree_of(base.commit)?, repo.tree_of(target)?);
    let mut audit = Audit { repo, goal, finder, base, base_tree, target, target_tree, landed };

    let mut unlanded = Vec::new();
    if let Some(inspection) = inspection {
        unlanded.extend(in_words("changes to", audit.edits(inspection)?));
        unlanded.extend(in_words("staged or committed versions of", audit.versions(inspection)));
    }
    for (at, &commit) in tips.iter().enumerate() {
        if audit.has_unlanded_commits(commit, &tips[..at])? {
            unlanded.push(format!("commits up to {}", commit.short()));
        }
    }
    if unlanded.is_empty() && audit.round_waits(inspection)? {
        unlanded.push("its verified round".to_owned());
    }
    Ok(unlanded)
}

/// The unlanded work that no commit can hold, in words. `limit` is the most bytes to rescue unasked.
pub fn beyond_git(leftovers: &Leftovers, inspection: Option<&Inspection>, limit: u64) -> Vec<String> {
    let foreign = inspection.into_iter().flat_map(|Inspection { scan, baseline, .. }| {
        scan.observation.unstorable.keys().filter(|path| !baseline.contains_key(path))
    });
    let bytes = leftovers.bytes;
    let too_much = || {
        format!("{bytes} bytes of ignored files that are not `disposable`, past the `rescueLimit` of {limit}")
    };
    let found = [
        in_words("what is inside", foreign.cloned().collect()),
        in_words("unpushed commits in the submodule", leftovers.unpushed.iter().cloned().collect()),
        (bytes > limit).then(too_much),
    ];
    found.into_iter().flatten().collect()
}

fn in_words(what: &str, paths: BTreeSet<RepoPath>) -> Option<String> {
    (!paths.is_empty()).then(|| format!("{what} {}", some_of(&Vec::from_iter(paths))))
}

/// A goal's work, held against what its target has.
struct Audit<'a> {
    repo: &'a Repo,
    goal: &'a Goal,
    finder: LandingFinder<'a>,
    base: &'a Base,
    base_tree: ObjectId,
    target: ObjectId,
    target_tree: ObjectId,
    /// The round that has landed, if one has.
    landed: Option<&'a Frozen>,
}

impl Audit<'_> {
    /// The working files whose edits are on no target.
    fn edits(&mut self, inspection: &Inspection) -> Result<BTreeSet<RepoPath>> {
        let edits: Vec<_> = inspection.scan.observation.edits(&inspection.baseline).cloned().collect();
        let loose = edits.iter().filter(|change| !self.is_safe(change));
        let loose: BTreeSet<_> = loose.map(|change| change.path.clone()).collect();
        Ok(if loose.is_empty() || self.was_merged(&edits)? { BTreeSet::new() } else { loose })
    }

    /// The files with a version that only the index or HEAD holds, and that no landed round replaced.
    fn versions(&self, inspection: &Inspection) -> BTreeSet<RepoPath> {
        let rounds = self.goal.rounds.iter().filter(|_| self.landed.is_some());
        let replaced: BTreeSet<_> = rounds.flat_map(|round| &round.frozen.superseded).collect();
        let is_own = |change: &&Change| {
            let dirt = inspection.baseline.get(&change.path);
            let is_setups =
                dirt.is_some_and(|dirt| dirt.working == change.new || dirt.tracked.contains(&change.new));
            !is_setups && !self.is_safe(change) && !change.new.is_some_and(|node| replaced.contains(&node.id))
        };
        inspection.scan.observation.superseded().filter(is_own).map(|change| change.path.clone()).collect()
    }

    /// Whether a verified round still waits to land, and no later state of the work was merged in its place.
    fn round_waits(&mut self, inspection: Option<&Inspection>) -> Result<bool> {
        let same_base = self.goal.base.as_ref() == Some(self.base);
        if self.goal.status != Status::Verified || self.landed.is_some() || !same_base {
            return Ok(false);
        }
        let edits: Vec<_> =
            inspection.iter().flat_map(|seen| seen.scan.observation.edits(&seen.baseline)).cloned().collect();
        Ok(!self.was_merged(&edits)?)
    }

    /// Whether `tip` has history that would be lost, other than that of the commits `judged` before.
    /// The round that landed speaks for the commits that it was frozen on top of.
    fn has_unlanded_commits(&mut self, tip: ObjectId, judged: &[ObjectId]) -> Result<bool> {
        let repo = self.repo;
        let frozen_on = self.landed.and_then(|frozen| frozen.head);
        let mut kept = [judged, &[self.base.commit, self.target], frozen_on.as_slice()].concat();
        if kept.contains(&tip) {
            return Ok(false);
        }
        kept.retain(|commit| repo.has(*commit));
        let commits = repo.commits_beyond(tip, &kept)?;
        if commits.is_empty() {
            return Ok(false);
        }
        let changes = repo.diff(self.base_tree, repo.tree_of(tip)?)?;
        if !changes.iter().all(|change| self.is_safe(change)) && !self.was_merged(&changes)? {
            return Ok(true);
        }
        // A squash stands for the drafts of the files that it took in. Commits that came after the
        // round and add up to nothing more than it were in no squash.
        let follows_round = match frozen_on.filter(|head| repo.has(*head)) {
            Some(head) => repo.reaches(tip, head)?,
            None => false,
        };
        let adds_nothing = follows_round && changes.iter().all(|change| self.has_landed(change));
        let squashed: BTreeSet<_> =
            changes.iter().filter(|_| !adds_nothing).map(|change| &change.path).collect();
        for commit in commits {
            if self.has_own_work(commit, &squashed)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `commit` itself wrote something, outside the `squashed` files, that is nowhere else.
    fn has_own_work(&self, commit: ObjectId, squashed: &BTreeSet<&RepoPath>) -> Result<bool> {
        let repo = self.repo;
        let parents = repo.parents_of(commit)?.into_iter().map(|parent| repo.tree_of(parent));
        let parents = parents.collect::<Result<Vec<_>>>()?;
        let Some((first, merged)) = parents.split_first() else { return Ok(true) };
        let changes = repo.diff(*first, repo.tree_of(commit)?)?;
        let is_only_a_message = changes.is_empty() && merged.is_empty() && squashed.is_empty();
        let is_own = |change: &Change| {
            let mut others = merged.iter().chain([&self.base_tree]);
            let is_taken_over = others.any(|tree| repo.has_file_at(*tree, &change.path, change.new));
            change.new.is_some()
                && !squashed.contains(&change.path)
                && !is_taken_over
                && !self.is_safe(change)
        };
        Ok(is_only_a_message || changes.iter().any(is_own))
    }

    fn has_landed(&self, change: &Change) -> bool {
        self.landed.is_some_and(|frozen| self.repo.has_file_at(frozen.tree, &change.path, change.new))
    }

    /// Whether the landed round or the target has the path just as the change leaves it.
    fn is_safe(&self, change: &Change) -> bool {
        self.has_landed(change) || self.repo.has_file_at(self.target_tree, &change.path, change.new)
    }

    /// Whether some commit of the target took in all of `changes`, verified or not.
    fn was_merged(&mut self, changes: &[Change]) -> Result<bool> {
        // Content that git has never stored is in no commit.
        let mut contents = changes.iter().filter_map(|change| change.new).filter(|node| node.mode.is_blob());
        if !contents.all(|node| self.repo.has(node.id)) {
            return Ok(false);
        }
        let work = self.repo.apply(self.base_tree, changes)?;
        Ok(self.finder.holding(self.base, self.base_tree, work, self.target)?.is_some())
    }
}
