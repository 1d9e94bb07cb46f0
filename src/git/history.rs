//! What a branch has taken in since a goal's anchor.

use std::collections::HashMap;

use super::{Repo, id, oid};
use crate::{
    Result,
    model::{ids::ObjectId, tree::Change},
};

/// A branch's first parents, newest first, read only as far back as anyone asks.
pub struct History {
    /// Each commit with its tree and its time.
    commits: Vec<(ObjectId, ObjectId, i64)>,
    positions: HashMap<ObjectId, usize>,
    next: Option<ObjectId>,
}

impl History {
    pub fn new(tip: ObjectId) -> Self {
        Self { commits: Vec::new(), positions: HashMap::new(), next: Some(tip) }
    }

    /// How many commits the branch has gained since `anchor`.
    pub fn since(&mut self, repo: &Repo, anchor: ObjectId) -> Result<usize> {
        if let Some(&position) = self.positions.get(&anchor) {
            return Ok(position);
        }
        // An anchor that is not a first parent is passed once the commits are older than it is.
        let anchored = repo.time_of(anchor)?.as_second();
        while let Some(next) = self
            .next
            .filter(|_| self.commits.last().is_none_or(|last| last.0 != anchor && last.2 >= anchored))
        {
            let commit = repo.raw.find_commit(oid(next))?;
            self.positions.insert(next, self.commits.len());
            self.commits.push((next, id(commit.tree_id()), commit.time().seconds()));
            self.next = commit.parent_ids().next().map(id);
        }
        let newer = || self.commits.iter().take_while(|commit| commit.2 >= anchored).count();
        Ok(self.positions.get(&anchor).copied().unwrap_or_else(newer))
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
        anchor: ObjectId,
        base: ObjectId,
        work: ObjectId,
    ) -> Result<Option<ObjectId>> {
        let count = self.since(repo, anchor)?;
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
            let merge = repo.merge(base, tree, work)?;
            Ok(last.insert((state, merge.changes.is_empty() && merge.conflicts.is_empty())).1)
        };
        // Work that undoes a dependency's looks landed before either is, so it must be seen to arrive.
        let mut lacked = !holds(repo.tree_of(anchor)?)?;
        for &(commit, tree, _) in self.commits[..count].iter().rev() {
            match holds(tree)? {
                true if lacked => return Ok(Some(commit)),
                held => lacked = !held,
            }
        }
        Ok(None)
    }
}
