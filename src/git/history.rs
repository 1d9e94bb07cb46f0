//! Answers questions about the commits that a branch has gained since a goal's fork point.

use std::collections::{HashMap, HashSet};

use super::{Repo, id, objects::retry_after_repack, oid};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
};

/// The first-parent history of a branch. It is read lazily, only as far back as a question needs.
pub struct History {
    /// The commits read so far, newest first.
    commits: Vec<HistoryCommit>,
    /// The index of each commit in `commits`.
    positions: HashMap<ObjectId, usize>,
    /// The results of [`Self::count_by_reachability`], by fork point.
    counts_by_reachability: HashMap<ObjectId, usize>,
    /// The next commit to read, or `None` once the root commit has been read.
    next: Option<ObjectId>,
}

struct HistoryCommit {
    id: ObjectId,
    tree: ObjectId,
    /// The committer date, in seconds since the epoch.
    time: i64,
}

impl History {
    pub fn new(tip: ObjectId) -> Self {
        Self {
            commits: Vec::new(),
            positions: HashMap::new(),
            counts_by_reachability: HashMap::new(),
            next: Some(tip),
        }
    }

    /// How many first-parent commits the branch has gained since `fork_point`.
    pub fn count_since(&mut self, repo: &Repo, fork_point: ObjectId) -> Result<usize> {
        if let Some(&position) = self.positions.get(&fork_point) {
            return Ok(position);
        }
        if let Some(&count) = self.counts_by_reachability.get(&fork_point) {
            return Ok(count);
        }
        if let Some(position) = self.read_back_to(repo, fork_point)? {
            return Ok(position);
        }
        let count = self.count_by_reachability(repo, fork_point)?;
        self.counts_by_reachability.insert(fork_point, count);
        Ok(count)
    }

    /// Reads commits until it finds `fork_point` and returns its position, or until they are older
    /// than `fork_point`. This nearly always finds it: a fork point is usually a first parent, and no
    /// commit after it has an earlier date.
    fn read_back_to(&mut self, repo: &Repo, fork_point: ObjectId) -> Result<Option<usize>> {
        let fork_time = repo.time_of(fork_point)?.as_second();
        while self.commits.last().is_none_or(|oldest| oldest.time >= fork_time) {
            let Some(commit) = self.read_next(repo)? else { break };
            if commit == fork_point {
                return Ok(Some(self.commits.len() - 1));
            }
        }
        Ok(None)
    }

    /// Counts the first-parent commits that are not in the history of `fork_point`. This is the slow
    /// way, for when a merge, a reset or a wrong clock keeps [`Self::read_back_to`] from finding it.
    fn count_by_reachability(&mut self, repo: &Repo, fork_point: ObjectId) -> Result<usize> {
        let tip = self.commits[0].id;
        let gained: HashSet<_> = repo.commits_beyond(tip, &[fork_point])?.into_iter().collect();
        while self.next.is_some_and(|next| gained.contains(&next)) {
            self.read_next(repo)?;
        }
        Ok(self.commits.iter().take_while(|commit| gained.contains(&commit.id)).count())
    }

    /// Reads one more commit and returns its id, or `None` at the end of the history.
    fn read_next(&mut self, repo: &Repo) -> Result<Option<ObjectId>> {
        let Some(next) = self.next else { return Ok(None) };
        let commit = repo.find_commit(next)?;
        self.positions.insert(next, self.commits.len());
        self.commits.push(HistoryCommit {
            id: next,
            tree: id(commit.tree_id()),
            time: commit.time().seconds(),
        });
        self.next = commit.parent_ids().next().map(id);
        Ok(Some(next))
    }

    /// The trees of the newest `count` commits, newest first. `count` must come from [`Self::count_since`],
    /// so that those commits have been read.
    pub fn newest_trees(&self, count: usize) -> impl Iterator<Item = ObjectId> {
        self.commits[..count].iter().map(|commit| commit.tree)
    }

    /// Whether `commit` is among the commits read so far.
    pub fn has(&self, commit: ObjectId) -> bool {
        self.positions.contains_key(&commit)
    }

    /// The oldest commit since `fork_point` that brought in the changes from `base_tree` to
    /// `work_tree`. It does not matter whether they came by a landing, a merge or a squash.
    pub fn first_commit_containing(
        &mut self,
        repo: &Repo,
        fork_point: ObjectId,
        base_tree: ObjectId,
        work_tree: ObjectId,
    ) -> Result<Option<ObjectId>> {
        let count = self.count_since(repo, fork_point)?;
        let changes = repo.diff(base_tree, work_tree)?;
        let mut detector = ChangeDetector { repo, base_tree, changes, last_check: None };
        // If a goal undoes the work of its dependency, the branch seems to contain the goal's changes
        // before either has landed. So look for a commit that has them while its parent does not.
        let mut parent_has_changes = detector.is_contained_in(repo.tree_of(fork_point)?)?;
        for commit in self.commits[..count].iter().rev() {
            let has_changes = detector.is_contained_in(commit.tree)?;
            if has_changes && !parent_has_changes {
                return Ok(Some(commit.id));
            }
            parent_has_changes = has_changes;
        }
        Ok(None)
    }
}

/// Tests one tree after another for the same set of changes.
struct ChangeDetector<'r> {
    repo: &'r Repo,
    base_tree: ObjectId,
    changes: Vec<Change>,
    /// Most commits touch none of the changed paths, so the last answer usually still applies.
    last_check: Option<ContainmentCheck>,
}

struct ContainmentCheck {
    /// What the tree had at each changed path.
    entries: Vec<Option<TreeEntry>>,
    is_contained: bool,
}

impl ChangeDetector<'_> {
    fn is_contained_in(&mut self, tree: ObjectId) -> Result<bool> {
        let mut entries = Vec::new();
        for change in &self.changes {
            let entry = self.repo.entry_at(tree, &change.path)?;
            // A tree that still has the base's version of a changed path cannot contain the changes.
            if entry == change.old {
                return Ok(false);
            }
            entries.push(entry);
        }
        if let Some(last) = &self.last_check
            && last.entries == entries
        {
            return Ok(last.is_contained);
        }
        let is_contained = self.repo.has_merged(self.base_tree, tree, &self.changes)?;
        self.last_check = Some(ContainmentCheck { entries, is_contained });
        Ok(is_contained)
    }
}

impl Repo {
    /// The commits that are reachable from `tip` and from none of `excluded`, as in
    /// `git rev-list TIP --not EXCLUDED…`.
    pub fn commits_beyond(&self, tip: ObjectId, excluded: &[ObjectId]) -> Result<Vec<ObjectId>> {
        Ok(retry_after_repack(&self.raw.odb()?, || {
            let mut walk = self.raw.revwalk()?;
            walk.push(oid(tip))?;
            for commit in excluded {
                walk.hide(oid(*commit))?;
            }
            walk.map(|commit| commit.map(id)).collect()
        })?)
    }

    /// Given commits on one line of history, returns the one that descends from all the others.
    pub fn newest(&self, commits: impl IntoIterator<Item = ObjectId>) -> Result<Option<ObjectId>> {
        let mut commits = commits.into_iter();
        let Some(mut newest) = commits.next() else { return Ok(None) };
        for commit in commits {
            if !self.reaches(newest, commit)? {
                newest = commit;
            }
        }
        Ok(Some(newest))
    }

    pub fn parents_of(&self, commit: ObjectId) -> Result<Vec<ObjectId>> {
        Ok(self.find_commit(commit)?.parent_ids().map(id).collect())
    }

    /// Whether `tree` has the file `expected` at `path`. `None` expects no file there, which a
    /// directory satisfies too. If the tree cannot be read, the answer is false.
    pub fn has_file_at(&self, tree: ObjectId, path: &RepoPath, expected: Option<TreeEntry>) -> bool {
        let Ok(entry) = self.entry_at(tree, path) else { return false };
        let file = entry.filter(|entry| entry.mode != Mode::Tree);
        file == expected
    }
}
