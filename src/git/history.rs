//! What a branch has taken in since a goal's anchor.

use std::collections::{HashMap, HashSet};

use super::{Repo, id, oid};
use crate::{
    Result,
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
};

/// A branch's first parents, newest first, read only as far back as anyone asks.
pub struct History {
    commits: Vec<Commit>,
    positions: HashMap<ObjectId, usize>,
    /// The counts for anchors that a merge, a reset or a wrong clock kept from being found on the way.
    off_line: HashMap<ObjectId, usize>,
    next: Option<ObjectId>,
}

struct Commit {
    id: ObjectId,
    tree: ObjectId,
    time: i64,
}

impl History {
    pub fn new(tip: ObjectId) -> Self {
        Self { commits: Vec::new(), positions: HashMap::new(), off_line: HashMap::new(), next: Some(tip) }
    }

    /// How many commits the branch has gained since `anchor`.
    pub fn since(&mut self, repo: &Repo, fork_point: ObjectId) -> Result<usize> {
        if let Some(&count) = self.positions.get(&fork_point).or(self.off_line.get(&fork_point)) {
            return Ok(count);
        }
        // Nearly always the anchor is a first parent, and no commit after it has an earlier date.
        let anchored = repo.time_of(fork_point)?.as_second();
        while self.commits.last().is_none_or(|last| last.time >= anchored) {
            match self.read_next(repo)? {
                Some(commit) if commit == fork_point => return Ok(self.commits.len() - 1),
                Some(_) => {}
                None => break,
            }
        }
        let gained: HashSet<_> =
            repo.commits_beyond(self.commits[0].id, &[fork_point])?.into_iter().collect();
        while self.next.is_some_and(|next| gained.contains(&next)) {
            self.read_next(repo)?;
        }
        let count = self.commits.iter().take_while(|commit| gained.contains(&commit.id)).count();
        self.off_line.insert(fork_point, count);
        Ok(count)
    }

    fn read_next(&mut self, repo: &Repo) -> Result<Option<ObjectId>> {
        let Some(next) = self.next else { return Ok(None) };
        let commit = repo.find_commit(next)?;
        self.positions.insert(next, self.commits.len());
        self.commits.push(Commit { id: next, tree: id(commit.tree_id()), time: commit.time().seconds() });
        self.next = commit.parent_ids().next().map(id);
        Ok(Some(next))
    }

    /// The trees of the newest `count` commits, which have been read, newest first.
    pub fn newest_trees(&self, count: usize) -> impl Iterator<Item = ObjectId> {
        self.commits[..count].iter().map(|commit| commit.tree)
    }

    /// Whether `commit` is among those read so far.
    pub fn has(&self, commit: ObjectId) -> bool {
        self.positions.contains_key(&commit)
    }

    /// The first commit since `anchor` that holds the change from the tree `base` to `work`, by
    /// whatever way it came: a landing, a merge or a squash.
    pub fn first_holding(
        &mut self,
        repo: &Repo,
        fork_point: ObjectId,
        base: ObjectId,
        work: ObjectId,
    ) -> Result<Option<ObjectId>> {
        let count = self.since(repo, fork_point)?;
        let changes = repo.diff(base, work)?;
        let mut last = None;
        let mut holds = |tree| -> Result<bool> {
            // A tree that has any of these paths as the base had it cannot hold the change.
            let moved = |change: &Change| {
                Ok(Some(repo.node_at(tree, &change.path)?).filter(|node| *node != change.old))
            };
            let Some(state) = changes.iter().map(moved).collect::<Result<Option<Vec<_>>>>()? else {
                return Ok(false);
            };
            if let Some((_, answer)) = last.as_ref().filter(|(judged, _)| *judged == state) {
                return Ok(*answer);
            }
            let answer = repo.has_merged(base, tree, &changes)?;
            last = Some((state, answer));
            Ok(answer)
        };
        // Work that undoes a dependency's looks landed before either is, so it must be seen to arrive.
        let mut lacked = !holds(repo.tree_of(fork_point)?)?;
        for commit in self.commits[..count].iter().rev() {
            match holds(commit.tree)? {
                true if lacked => return Ok(Some(commit.id)),
                held => lacked = !held,
            }
        }
        Ok(None)
    }
}

impl Repo {
    /// The commits in the history of `tip` that are in that of none of `known`.
    pub fn commits_beyond(&self, tip: ObjectId, known: &[ObjectId]) -> Result<Vec<ObjectId>> {
        Ok(super::objects::despite_repack(&self.raw.odb()?, || {
            let mut walk = self.raw.revwalk()?;
            walk.push(oid(tip))?;
            known.iter().try_for_each(|commit| walk.hide(oid(*commit)))?;
            walk.map(|commit| commit.map(id)).collect()
        })?)
    }

    /// Of commits on one line of history, the one that has the others behind it.
    pub fn newest(&self, commits: impl IntoIterator<Item = ObjectId>) -> Result<Option<ObjectId>> {
        let mut newest = None;
        for commit in commits {
            if !newest.map_or(Ok(false), |newest| self.reaches(newest, commit))? {
                newest = Some(commit);
            }
        }
        Ok(newest)
    }

    /// The parents of a commit.
    pub fn parents_of(&self, commit: ObjectId) -> Result<Vec<ObjectId>> {
        Ok(self.find_commit(commit)?.parent_ids().map(id).collect())
    }

    /// Whether `tree` is known to have this version of a file, or with `None` no file, at `path`.
    pub fn has_at(&self, tree: ObjectId, path: &RepoPath, version: Option<TreeEntry>) -> bool {
        self.node_at(tree, path).is_ok_and(|node| node.filter(|node| node.mode != Mode::Tree) == version)
    }
}
