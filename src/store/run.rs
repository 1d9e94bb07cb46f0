//! Reads a run at its seal, and checks the files on disk against that.

use std::{collections::BTreeMap, path::PathBuf};

use bstr::BString;

use super::{Package, SEALS, Store};
use crate::{
    Code, Detail, Error, Result,
    model::{
        files::{self, JOURNAL, LEDGER},
        goal::Goal,
        ids::{Digest, GoalId, ObjectId, RunId},
        journal::{self, Entry},
        ledger::Ledger,
        path::RepoPath,
        run::{RunEvent, RunState},
        tree::{Mode, TreeEntry},
    },
    os::disk,
};

/// How much of a package is checked against its seal.
#[derive(Clone, Copy, PartialEq)]
pub enum FileCheck {
    /// Nothing: the sealed journal is taken as it is.
    Seal,
    /// All but the files of earlier rounds.
    Current,
    /// Every file.
    All,
}

/// A run as one seal has it.
pub struct Run<'r> {
    pub id: RunId,
    pub dir: PathBuf,
    pub(super) store: Store<'r>,
    pub commit: ObjectId,
    pub(super) tree: ObjectId,
    entries: BTreeMap<BString, TreeEntry>,
}

impl<'r> Store<'r> {
    /// The run at its latest seal, with no look at the disk.
    pub fn sealed(&self, id: &RunId) -> Result<Option<Run<'r>>> {
        let Some(commit) = self.repo.reference(&format!("{SEALS}{id}"))? else { return Ok(None) };
        let gone = |error: Error| Error::tampered(format!("the seal of run {id} cannot be read: {error}"));
        let tree = self.repo.tree_of(commit).map_err(gone)?;
        self.recall_included(id)?;
        Ok(Some(Run {
            id: id.clone(),
            dir: self.run_dir(id),
            store: *self,
            commit,
            tree,
            entries: self.repo.entries(tree)?,
        }))
    }

    /// The run, if there is one. An interrupted change is finished, and a deleted directory restored.
    pub fn find(&self, id: &RunId) -> Result<Option<Run<'r>>> {
        let ledger = self.run_dir(id).join(LEDGER);
        let found = disk::exists(&ledger)?;
        match self.sealed(id)? {
            Some(run) if found && !disk::exists(&self.pending(id))? => Ok(Some(run)),
            Some(_) => {
                let lock = self.local().lock_run(id)?;
                self.recover(id, &lock)
            }
            None if found => {
                Ledger::check_schema(&disk::read_regular(&ledger)?.unwrap_or_default())?;
                let hint = "Fetch the seal if another clone has it. Otherwise move that directory away, or use another run id.";
                Err(Error::tampered(format!("{} has no seal at {SEALS}{id}", self.run_dir(id).display()))
                    .with_hint(hint))
            }
            None => Ok(None),
        }
    }

    /// The run, which must exist.
    pub fn open(&self, id: &RunId) -> Result<Run<'r>> {
        self.find(id)?.ok_or_else(|| {
            Error::new(
                Code::UnknownRun,
                format!("there is no run {id}"),
                "`work-package status` lists the runs.",
            )
        })
    }

    /// The package of a goal that does not exist yet.
    pub fn new_package(&self, run: &RunId, goal: &GoalId) -> Result<Package> {
        Package::fold(Goal::new(run.clone(), goal.clone()), self.run_dir(run).join(goal.as_str()), Vec::new())
    }
}

impl Run<'_> {
    /// A file at the top of the seal.
    pub(super) fn file(&self, name: &str) -> Result<Vec<u8>> {
        self.entries.get(name.as_bytes()).map_or(Ok(Vec::new()), |node| self.store.repo.blob(node.id))
    }

    /// A file of a goal, if the seal holds it.
    pub fn goal_file(&self, goal: &GoalId, name: &str) -> Result<Option<Vec<u8>>> {
        let folder = self.entries.get(goal.as_str().as_bytes());
        folder.map_or(Ok(None), |folder| self.store.repo.file_at(folder.id, &RepoPath::new(name)))
    }

    pub fn ledger(&self) -> Result<Ledger> {
        Ledger::parse(&self.file(LEDGER)?)
    }

    pub fn ledger_path(&self) -> PathBuf {
        self.dir.join(LEDGER)
    }

    /// The run's own journal.
    pub fn events(&self) -> Result<Vec<Entry<RunEvent>>> {
        journal::parse(&self.file(JOURNAL)?)
    }

    pub fn state(&self) -> Result<RunState> {
        let mut state = RunState::default();
        self.events()?.iter().for_each(|entry| state.apply(&entry.event));
        Ok(state)
    }

    pub fn has(&self, goal: &GoalId) -> bool {
        self.entries.contains_key(goal.as_str().as_bytes())
    }

    /// Refuses a goal that the run does not have.
    pub fn require(&self, goal: &GoalId) -> Result<()> {
        let hint = || format!("`work-package status --run {}` lists its goals.", self.id);
        self.has(goal).then_some(()).ok_or_else(|| {
            Error::new(Code::UnknownGoal, format!("run {} has no goal {goal}", self.id), hint())
        })
    }

    /// The run at its latest seal, which is read only if it has moved.
    pub fn latest(self) -> Result<Self> {
        let same = self.store.repo.reference(&format!("{SEALS}{}", self.id))? == Some(self.commit);
        if same { Ok(self) } else { self.store.open(&self.id) }
    }

    /// Its goals, in the order of their ids.
    pub fn goals(&self) -> impl Iterator<Item = GoalId> {
        let folders = self.entries.iter().filter(|(_, node)| node.mode == Mode::Tree);
        folders.filter_map(|(name, _)| name.to_string().parse().ok())
    }

    /// A goal's package, which must be as it was sealed, to `depth`.
    pub fn package(&self, goal: &GoalId, depth: FileCheck) -> Result<Package> {
        let (package, faults) = self.inspect(goal, depth)?;
        match faults.first() {
            None => Ok(package),
            Some(first) => {
                Err(Error::tampered(first.clone()).with_detail(Detail::DamagedFiles(faults.clone())))
            }
        }
    }

    /// A goal's package as it was sealed, and each way in which the disk differs from that.
    pub fn inspect(&self, goal: &GoalId, depth: FileCheck) -> Result<(Package, Vec<String>)> {
        let (package, faults) = self.compare(goal, depth)?;
        if faults.is_empty() {
            return Ok((package, faults));
        }
        // A writer may have moved on, or been killed. Only what still differs under its lock is damage.
        let lock = self.store.local().lock_run(&self.id)?;
        let latest = self.store.recover(&self.id, &lock)?;
        let latest = latest.as_ref().unwrap_or(self);
        if latest.is_deleted(goal)? {
            latest.restore(std::slice::from_ref(goal), &lock)?;
        }
        latest.compare(goal, depth)
    }

    /// Each way in which the run's own files differ from the seal.
    pub fn own_faults(&self) -> Result<Vec<String>> {
        let differing = |run: &Run| -> Result<Vec<String>> {
            let mut faults = Vec::new();
            for name in [LEDGER, JOURNAL] {
                if disk::read_regular(&run.dir.join(name))?.unwrap_or_default() != run.file(name)? {
                    faults.push(format!("{} differs from its seal", run.dir.join(name).display()));
                }
            }
            Ok(faults)
        };
        if differing(self)?.is_empty() {
            return Ok(Vec::new());
        }
        let lock = self.store.local().lock_run(&self.id)?;
        differing(self.store.recover(&self.id, &lock)?.as_ref().unwrap_or(self))
    }

    /// Whether the package is gone as `git clean` takes it, rather than damaged.
    pub(super) fn is_deleted(&self, goal: &GoalId) -> Result<bool> {
        let gone = |name: &str| disk::exists(&self.dir.join(goal.as_str()).join(name)).map(|there| !there);
        Ok(gone(JOURNAL)? && gone(files::BRIEF)? && gone(files::PATHS)?)
    }

    fn compare(&self, id: &GoalId, depth: FileCheck) -> Result<(Package, Vec<String>)> {
        self.require(id)?;
        let sealed = self
            .goal_file(id, JOURNAL)?
            .ok_or_else(|| Error::tampered(format!("the seal has no journal of {id}")))?;
        let goal = Goal::new(self.id.clone(), id.clone());
        let package = Package::fold(goal, self.dir.join(id.as_str()), journal::parse(&sealed)?)?;
        if depth == FileCheck::Seal {
            return Ok((package, Vec::new()));
        }
        let latest = files::round_file(package.goal.rounds.len(), "");
        let wanted = |name: &str| {
            !files::is_form(name)
                && (depth == FileCheck::All || !name.starts_with("rounds/") || name.starts_with(&latest))
        };
        let journal = Digest::of(&sealed);
        let pinned = package
            .goal
            .files
            .iter()
            .map(|(name, digest)| (name.as_str(), digest))
            .filter(|(name, _)| wanted(name));
        let mut faults = Vec::new();
        for (name, digest) in [(JOURNAL, &journal)].into_iter().chain(pinned) {
            let fault = match disk::has_digest(
                &package.path(name),
                digest,
                package.largest(name).max(sealed.len() as u64),
            )? {
                None => "is missing",
                Some(false) => "differs from its seal",
                Some(true) => continue,
            };
            faults.push(format!("{} {fault}", package.path(name).display()));
        }
        Ok((package, faults))
    }

    /// The content that the goal's journal names for one of its files, from the seal or this machine's copy.
    pub fn content(&self, goal: &Goal, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(digest) = goal.files.get(name) else { return Ok(None) };
        match self.goal_file(&goal.id, name)? {
            Some(bytes) => Ok(Some(bytes)),
            None => Ok(disk::read_regular(&self.store.local().kept(&self.id, digest))?
                .filter(|bytes| Digest::of(bytes) == *digest)),
        }
    }
}
