//! Builds the next seal of a run, in memory.

use std::{
    collections::{BTreeMap, btree_map},
    sync::Arc,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Run,
    layout::{self, Bucket, Row, Rows, RunIndex},
};
use crate::{
    Result,
    formats::secret,
    git::ObjectBatch,
    model::{
        files::{JOURNAL, LEDGER},
        goal::Goal,
        ids::{GoalId, ObjectId},
        ledger::Ledger,
        limits,
        tree::TreeEntry,
    },
};

/// How many parents a seal collects before it stays in the history.
const MOST_PARENTS: usize = 32;

/// Whether a seal may hold this package file. A seal may be pushed, so large files, logs, evidence and
/// anything with a secret stay on this machine, and the journal has only their digest.
pub fn may_be_sealed(name: &str, content: &[u8]) -> bool {
    const LARGEST: usize = 8 << 20;
    if content.len() > LARGEST || name.ends_with(".log") || name.contains("/evidence/") {
        return false;
    }
    // A patch shows nothing that the round's commit does not have.
    name.ends_with("patch") || !secret::contains_secret(content)
}

/// The differences from the previous seal so far.
pub struct NextSeal<'a, 'r> {
    previous: Option<&'a Run<'r>>,
    objects: &'a mut ObjectBatch<'r>,
    edits: Vec<(String, Option<TreeEntry>)>,
    /// The commits that this seal must keep from `git gc`, beyond those that the previous one keeps.
    commits: Vec<ObjectId>,
    /// The buckets that have been read so far.
    buckets: BTreeMap<Bucket, Rows>,
    /// The rows that differ from the previous seal's.
    changed_rows: Vec<(GoalId, Box<Row>)>,
    index: RunIndex,
    touches_unlanded: bool,
}

impl<'a, 'r> NextSeal<'a, 'r> {
    pub fn after(previous: Option<&'a Run<'r>>, objects: &'a mut ObjectBatch<'r>) -> Result<Self> {
        let mut seal = Self {
            previous,
            objects,
            edits: Vec::new(),
            commits: Vec::new(),
            buckets: BTreeMap::new(),
            changed_rows: Vec::new(),
            index: previous.map(Run::index).transpose()?.unwrap_or_default(),
            touches_unlanded: false,
        };
        if previous.is_none() {
            seal.put(LEDGER.to_owned(), layout::FORMAT_MARKER.as_bytes().to_vec())?;
        }
        Ok(seal)
    }

    fn put(&mut self, path: String, content: impl Into<Arc<Vec<u8>>>) -> Result<()> {
        self.edits.push((path, Some(self.objects.add_file(content)?)));
        Ok(())
    }

    fn put_json(&mut self, path: String, value: &impl Serialize) -> Result<()> {
        self.put(path, serde_json::to_vec(value).expect("all keys are text"))
    }

    pub fn put_run_journal(&mut self, journal: Vec<u8>) -> Result<()> {
        self.put(JOURNAL.to_owned(), journal)
    }

    pub fn put_package_file(
        &mut self,
        goal: &GoalId,
        name: &str,
        content: impl Into<Arc<Vec<u8>>>,
    ) -> Result<()> {
        self.put(layout::package_path(goal, name), content)
    }

    /// Points a package file at a blob that is stored already, or with `None` leaves the file out.
    pub fn set_package_file(&mut self, goal: &GoalId, name: &str, blob: Option<TreeEntry>) {
        self.edits.push((layout::package_path(goal, name), blob));
    }

    pub fn goal_count(&self) -> usize {
        self.index.goals
    }

    pub fn keep_commits(&mut self, commits: impl IntoIterator<Item = ObjectId>) {
        self.commits.extend(commits);
    }

    /// Updates a goal's summary. New goals must come in the order of their creation.
    pub fn put_summary(&mut self, goal: &Goal) -> Result<()> {
        let rows = match self.buckets.entry(Bucket::of(&goal.id)) {
            btree_map::Entry::Occupied(rows) => rows.into_mut(),
            btree_map::Entry::Vacant(unread) => {
                let rows = self.previous.map(|run| run.rows(*unread.key())).transpose()?;
                unread.insert(rows.unwrap_or_default())
            }
        };
        let old = rows.get(&goal.id);
        let row = Box::new(Row::of(goal, old.map_or(self.index.goals, |old| old.position)));
        if old == Some(&row) {
            return Ok(());
        }
        if old.is_none() {
            self.index.goals += 1;
            limits::GOALS.check(self.index.goals)?;
        }
        self.touches_unlanded |=
            row.summary.waits_to_land() || old.is_some_and(|old| old.summary.waits_to_land());
        rows.insert(goal.id.clone(), row.clone());
        self.changed_rows.push((goal.id.clone(), row));
        Ok(())
    }

    /// The summaries that differ from the previous seal's.
    pub fn changed_summaries(&self) -> Ledger {
        Ledger {
            goals: self.changed_rows.iter().map(|(id, row)| (id.clone(), row.summary.clone())).collect(),
        }
    }

    /// Adds the seal's trees and commit to the batch, and returns the commit.
    pub fn finish(mut self, message: &str, at: Timestamp) -> Result<ObjectId> {
        self.put_changed_rows()?;
        let parents = self.parents()?;
        let edits = self.edits.iter().map(|(path, entry)| (path.as_bytes(), *entry)).collect();
        let tree = self.objects.edit(self.previous.map(|run| run.tree), edits)?;
        self.objects.add_commit(tree, &parents, message, at)
    }

    fn put_changed_rows(&mut self) -> Result<()> {
        if self.changed_rows.is_empty() {
            return Ok(());
        }
        for (bucket, rows) in std::mem::take(&mut self.buckets) {
            self.put_json(bucket.rows_file(), &rows)?;
        }
        let mut index = std::mem::take(&mut self.index);
        self.update_list(&mut index.holding, |row| row.summary.held_scope().is_some());
        self.put_json(layout::INDEX.to_owned(), &index)?;
        if self.touches_unlanded {
            let mut unlanded = self.previous.map(Run::unlanded_rows).transpose()?.unwrap_or_default();
            self.update_list(&mut unlanded, |row| row.summary.waits_to_land());
            self.put_json(layout::UNLANDED.to_owned(), &unlanded)?;
        }
        Ok(())
    }

    fn update_list(&self, list: &mut Rows, belongs: impl Fn(&Row) -> bool) {
        for (goal, row) in &self.changed_rows {
            if belongs(row) {
                list.insert(goal.clone(), row.clone());
            } else {
                list.remove(goal);
            }
        }
    }

    /// A seal's parents are there only to keep bases and rounds from `git gc`, since the journals are
    /// the history. So a seal replaces the previous one and takes over its parents, as `git commit
    /// --amend` does, and `git log --all` does not fill up with seals. Once a seal has many parents, it
    /// becomes the first parent of the next, which keeps every commit small.
    fn parents(&self) -> Result<Vec<ObjectId>> {
        let mut parents = Vec::new();
        if let Some(previous) = self.previous {
            parents = previous.store.repo.parents_of(previous.seal)?;
            if parents.len() >= MOST_PARENTS {
                parents = vec![previous.seal];
            }
        }
        parents.extend(&self.commits);
        Ok(parents)
    }
}
