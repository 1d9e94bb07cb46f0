//! Reads a run from its seal.

use std::{cell::OnceCell, path::PathBuf};

use bstr::ByteSlice;
use serde::de::DeserializeOwned;

use super::{
    Package, Store,
    layout::{self, Bucket, Row, Rows, RunIndex},
    ledger_file, seal_ref, unknown_run,
};
use crate::{
    Code, Error, Result,
    git::Entries,
    model::{
        files::{JOURNAL, LEDGER},
        goal::Goal,
        ids::{GoalId, ObjectId, RunId},
        journal::{self, Entry},
        ledger::{Ledger, Summary},
        path::RepoPath,
        run::{RunEvent, RunState},
        tree::Mode,
    },
    os::{disk, lock::Lock, threads},
};

/// A run as one seal has it. Later changes to the run do not show.
pub struct Run<'r> {
    pub id: RunId,
    pub dir: PathBuf,
    pub seal: ObjectId,
    pub store: Store<'r>,
    pub(super) tree: ObjectId,
    /// The entries at the top of `tree`.
    pub(super) top: Entries,
    /// The packages in each bucket, read when they are first needed.
    buckets: [OnceCell<Entries>; Bucket::COUNT],
}

impl<'r> Store<'r> {
    /// The run, which must exist. See [`find`](Self::find).
    pub fn open(&self, id: &RunId) -> Result<Run<'r>> {
        self.find(id)?.ok_or_else(|| unknown_run(id))
    }

    /// The run, if it exists. If a change was interrupted or the run's directory was deleted, the
    /// directory is brought up to date first.
    pub fn find(&self, id: &RunId) -> Result<Option<Run<'r>>> {
        // A first change moves the seal and then writes the ledger, so we must look in the opposite order.
        let has_ledger = disk::exists(&self.ledger_path(id))?;
        match self.sealed(id)? {
            Some(run) if has_ledger && !self.has_unfinished_change(id)? => Ok(Some(run)),
            Some(_) => self.recover(id, &self.local().lock_run(id)?),
            None if has_ledger => Err(self.directory_without_seal(id)),
            None => Ok(None),
        }
    }

    pub(super) fn directory_without_seal(&self, id: &RunId) -> Error {
        let ledger = disk::read_regular(&self.ledger_path(id)).ok().flatten().unwrap_or_default();
        if let Err(foreign) = ledger_file::schema_version(&ledger) {
            return foreign;
        }
        Error::tampered(format!("{} has no seal at {}", self.run_dir(id).display(), seal_ref(id))).with_hint(
            "Fetch the seal if another clone has it. Otherwise move that directory away, or use another run id.",
        )
    }

    /// The run, if it has a seal, without a look at its directory. A run in an older format is migrated.
    pub fn sealed(&self, id: &RunId) -> Result<Option<Run<'r>>> {
        match self.read_seal(id)? {
            Some(run) if !run.has_current_format()? => self.sealed_under(id, &self.local().lock_run(id)?),
            current => Ok(current),
        }
    }

    /// As [`sealed`](Self::sealed), for a caller that holds the run's lock.
    pub(super) fn sealed_under(&self, id: &RunId, lock: &Lock) -> Result<Option<Run<'r>>> {
        match self.read_seal(id)? {
            Some(old) if !old.has_current_format()? => self.migrate(&old, lock).map(Some),
            current => Ok(current),
        }
    }

    fn read_seal(&self, id: &RunId) -> Result<Option<Run<'r>>> {
        let Some(seal) = self.repo.reference(&seal_ref(id))? else { return Ok(None) };
        self.load_included_values(id)?;
        self.run_at(id, seal).map(Some)
    }

    pub(super) fn run_at(&self, id: &RunId, seal: ObjectId) -> Result<Run<'r>> {
        let tree = self.repo.tree_of(seal).map_err(|error| {
            Error::tampered(format!("the seal of run {id} cannot be read: {error}")).with_source(error)
        })?;
        Ok(Run {
            id: id.clone(),
            dir: self.run_dir(id),
            seal,
            store: *self,
            tree,
            top: self.repo.entries(tree)?,
            buckets: std::array::from_fn(|_| OnceCell::new()),
        })
    }
}

impl Run<'_> {
    fn has_current_format(&self) -> Result<bool> {
        let marker = self.store.repo.blob_id(layout::FORMAT_MARKER.as_bytes())?;
        Ok(self.top.get(LEDGER.as_bytes()).is_some_and(|entry| entry.id == marker))
    }

    /// The run at its latest seal, which is read only if it has moved.
    pub fn latest(self) -> Result<Self> {
        let has_moved = self.store.repo.reference(&seal_ref(&self.id))? != Some(self.seal);
        if has_moved { self.store.open(&self.id) } else { Ok(self) }
    }

    /// Calls `read` for each of `items`, on several cores if there are at least twice `smallest_share`.
    pub fn read_each<I: Sync, T: Send>(
        &self,
        items: &[I],
        smallest_share: usize,
        read: impl Fn(&Run, &I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if items.len() < 2 * smallest_share {
            return items.iter().map(|item| read(self, item)).collect();
        }
        let (id, seal, open_repo) = (&self.id, self.seal, self.store.repo.opener());
        let shares = threads::map_shares(items, smallest_share, |share| {
            let repo = open_repo()?;
            let run = Store { repo: &repo }.run_at(id, seal)?;
            share.iter().map(|item| read(&run, item)).collect::<Result<Vec<_>>>()
        })?;
        Ok(shares.into_iter().flatten().collect())
    }

    /// A file at the top of the seal. One that is missing is empty.
    pub(super) fn file(&self, name: &str) -> Result<Vec<u8>> {
        match self.top.get(name.as_bytes()) {
            Some(entry) => self.store.repo.blob(entry.id),
            None => Ok(Vec::new()),
        }
    }

    /// The run's own journal.
    pub fn events(&self) -> Result<Vec<Entry<RunEvent>>> {
        journal::parse(&self.file(JOURNAL)?)
    }

    pub fn state(&self) -> Result<RunState> {
        let mut state = RunState::default();
        for entry in self.events()? {
            state.apply(&entry.event);
        }
        Ok(state)
    }
}

/// The goals and their packages.
impl Run<'_> {
    fn packages_in(&self, bucket: Bucket) -> Result<&Entries> {
        let known = &self.buckets[bucket.number()];
        if let Some(packages) = known.get() {
            return Ok(packages);
        }
        let packages = match self.top.get(bucket.to_string().as_bytes()) {
            Some(entry) if entry.mode == Mode::Tree => self.store.repo.entries(entry.id)?,
            _ => Entries::new(),
        };
        Ok(known.get_or_init(|| packages))
    }

    fn goals_in(&self, bucket: Bucket) -> Result<impl Iterator<Item = GoalId>> {
        Ok(self.packages_in(bucket)?.keys().filter_map(|name| name.to_str().ok()?.parse().ok()))
    }

    /// Every goal's id, sorted.
    pub fn goal_ids(&self) -> Result<Vec<GoalId>> {
        let mut ids = Vec::new();
        for bucket in Bucket::all() {
            ids.extend(self.goals_in(bucket)?);
        }
        ids.sort();
        Ok(ids)
    }

    pub fn has(&self, goal: &GoalId) -> Result<bool> {
        Ok(self.packages_in(Bucket::of(goal))?.contains_key(goal.as_str().as_bytes()))
    }

    /// Refuses a goal that the run does not have.
    pub fn require(&self, goal: &GoalId) -> Result<()> {
        if self.has(goal)? {
            return Ok(());
        }
        let hint = format!("`work-package status --run {}` lists its goals.", self.id);
        Err(Error::new(Code::UnknownGoal, format!("run {} has no goal {goal}", self.id), hint))
    }

    /// The goal whose id differs from `goal` only in letter case, if there is one.
    pub fn same_id_in_other_case(&self, goal: &GoalId) -> Result<Option<GoalId>> {
        let mut candidates = self.goals_in(Bucket::of(goal))?;
        Ok(candidates.find(|other| other != goal && other.as_str().eq_ignore_ascii_case(goal.as_str())))
    }

    /// The goals whose packages differ from what the seal `earlier` had, in no order.
    pub fn goals_changed_since(&self, earlier: ObjectId) -> Result<Vec<GoalId>> {
        let repo = self.store.repo;
        let changes = repo.diff(repo.tree_of(earlier)?, self.tree)?;
        let goal_of = |path: &RepoPath| match path.to_string().split('/').collect::<Vec<_>>()[..] {
            [_bucket, goal, JOURNAL] => goal.parse().ok(),
            _ => None,
        };
        Ok(changes.iter().filter_map(|change| goal_of(&change.path)).collect())
    }

    /// A file of a goal's package, if the seal holds its content.
    pub(super) fn package_file(&self, goal: &GoalId, name: &str) -> Result<Option<Vec<u8>>> {
        match self.packages_in(Bucket::of(goal))?.get(goal.as_str().as_bytes()) {
            Some(package) => self.store.repo.file_at(package.id, &RepoPath::new(name)),
            None => Ok(None),
        }
    }

    /// A goal's package as it is sealed, without a look at its files on disk.
    pub fn sealed_package(&self, goal: &GoalId) -> Result<Package> {
        self.require(goal)?;
        let journal = self.package_file(goal, JOURNAL)?;
        let journal = journal.ok_or_else(|| Error::tampered(format!("the seal has no journal of {goal}")))?;
        let mut package = self.store.package_with_journal(&self.id, goal, journal)?;
        package.read_from = Some(self.seal);
        Ok(package)
    }

    /// A goal's state as it is sealed.
    pub fn goal(&self, goal: &GoalId) -> Result<Goal> {
        Ok(self.sealed_package(goal)?.goal)
    }

    /// The content that the journal names for a package file, from the seal or else from this machine's copy.
    pub fn content(&self, goal: &Goal, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(digest) = goal.files.get(name) else { return Ok(None) };
        match self.package_file(&goal.id, name)? {
            Some(content) => Ok(Some(content)),
            None => self.store.local().read_kept(&self.id, digest),
        }
    }
}

/// The summaries.
impl Run<'_> {
    /// Every goal's summary. This is the only one of these that costs more in a larger run.
    pub fn ledger(&self) -> Result<Ledger> {
        let buckets: Vec<_> = Bucket::all().collect();
        let is_worth_threads = self.packages_in(buckets[0])?.len() * Bucket::COUNT >= 2_000;
        let smallest_share = if is_worth_threads { 8 } else { Bucket::COUNT };
        let rows = self.read_each(&buckets, smallest_share, |run, bucket| run.rows(*bucket))?;
        self.ledger_of(rows.into_iter().flatten().collect())
    }

    /// The summaries of the goals that hold their scope.
    pub fn scope_holders(&self) -> Result<Ledger> {
        self.ledger_of(self.index()?.holding.into_iter().collect())
    }

    /// The summaries of the verified goals that `land` has not landed.
    pub fn waiting_to_land(&self) -> Result<Ledger> {
        self.ledger_of(self.unlanded_rows()?.into_iter().collect())
    }

    /// The summaries of those of `goals` that the run has.
    pub fn summaries<'g>(&self, goals: impl IntoIterator<Item = &'g GoalId>) -> Result<Ledger> {
        let mut goals: Vec<_> = goals.into_iter().map(|goal| (Bucket::of(goal), goal)).collect();
        goals.sort();
        let mut found = Vec::new();
        for in_one_bucket in goals.chunk_by(|(a, _), (b, _)| a == b) {
            let mut rows = self.rows(in_one_bucket[0].0)?;
            found.extend(in_one_bucket.iter().filter_map(|(_, goal)| rows.remove_entry(*goal)));
        }
        self.ledger_of(found)
    }

    fn ledger_of(&self, mut rows: Vec<(GoalId, Box<Row>)>) -> Result<Ledger> {
        rows.sort_by_cached_key(|(_, row)| row.position);
        let mut ledger = Ledger::default();
        ledger.goals.reserve(rows.len());
        for (goal, row) in rows {
            let Row { summary, local, .. } = *row;
            let facts = self.store.local().read_facts(&self.id, local.as_ref())?;
            let checkout = facts.workspace.map(|workspace| workspace.name);
            ledger.goals.insert(goal, Summary { checkout, ..summary });
        }
        Ok(ledger)
    }

    pub(super) fn rows(&self, bucket: Bucket) -> Result<Rows> {
        self.json_file(&bucket.rows_file())
    }

    pub(super) fn index(&self) -> Result<RunIndex> {
        self.json_file(layout::INDEX)
    }

    pub(super) fn unlanded_rows(&self) -> Result<Rows> {
        self.json_file(layout::UNLANDED)
    }

    fn json_file<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let content = self.file(name)?;
        if content.is_empty() {
            return Ok(T::default());
        }
        serde_json::from_slice(&content).map_err(|error| {
            Error::tampered(format!("{name} in the seal of run {} cannot be read: {error}", self.id))
                .with_source(error)
        })
    }
}
