//! Everything that is stored about runs.
//!
//! The truth about a run is its seal: a commit whose tree holds the journals and the packages. Moving
//! the seal's ref is the one step that commits a change ([`transaction`]). The run directory is a copy
//! that is written afterwards ([`directory`]), and checked against the seal when it is read
//! ([`integrity`]). What belongs to this machine alone is in the git directory ([`local`]).

mod author;
mod claims;
mod directory;
mod included;
mod integrity;
mod layout;
mod leases;
mod ledger_file;
mod lfs;
mod local;
mod migration;
mod package;
mod removal;
mod reseal;
mod run;
mod seal;
mod transaction;

use std::path::PathBuf;

pub use self::{
    author::Author, claims::Claim, integrity::FileCheck, leases::LeaseHolder, local::Local, package::Package,
    run::Run, transaction::RunChange,
};
use crate::{
    Code, Error, Result,
    git::{ObjectBatch, RefMove, RefsMoved, Repo},
    model::{
        ids::{Branch, Digest, GoalId, ObjectId, RunId},
        scope::RUN_DIRECTORY,
    },
    os::{disk::SyncBatch, lock::Lock},
};

/// The seals, as `<run>`.
const SEALS: &str = "refs/work-package/seals/";
/// The commits of the rounds, as `<run>/<goal>/<number>`.
const ROUNDS: &str = "refs/work-package/rounds/";
/// The commit that a run last tried to land, as `<run>/<digest of the target's name>`.
const CANDIDATES: &str = "refs/work-package/candidates/";
/// Saved work, as `<run>/<goal>/<number>`. It has passed no check for secrets, so it is kept apart from
/// the refs above, which are fit to be pushed.
pub const SAVED: &str = "refs/work-package-saved/";

pub fn seal_ref(run: &RunId) -> String {
    format!("{SEALS}{run}")
}

pub fn round_ref(run: &RunId, goal: &GoalId, round: usize) -> String {
    format!("{ROUNDS}{run}/{goal}/{round}")
}

/// The runs of one repository.
#[derive(Clone, Copy)]
pub struct Store<'r> {
    pub repo: &'r Repo,
}

/// A ref that belongs to a run.
pub struct RunRef {
    pub run: RunId,
    pub name: String,
    pub commit: ObjectId,
}

impl Store<'_> {
    /// The directory that holds every run's directory.
    pub fn root(&self) -> PathBuf {
        self.repo.home.join(RUN_DIRECTORY)
    }

    /// Whether the run directory is mounted read-only, as it is in the sandbox.
    pub fn is_read_only(&self) -> bool {
        rustix::fs::access(self.root(), rustix::fs::Access::WRITE_OK) == Err(rustix::io::Errno::ROFS)
    }

    pub fn run_dir(&self, run: &RunId) -> PathBuf {
        self.root().join(run.as_str())
    }

    pub fn local(&self) -> Local {
        Local(self.repo.local_dir())
    }

    /// The runs that have a seal.
    pub fn runs(&self) -> Result<Vec<RunId>> {
        Ok(self.repo.references(SEALS)?.into_iter().filter_map(|(name, _)| name.parse().ok()).collect())
    }

    /// The refs of all runs. The seals come last.
    pub fn own_refs(&self) -> Result<Vec<RunRef>> {
        let mut refs = Vec::new();
        for prefix in [ROUNDS, SAVED, CANDIDATES, SEALS] {
            for (rest, commit) in self.repo.references(prefix)? {
                if let Some(Ok(run)) = rest.split('/').next().map(str::parse) {
                    refs.push(RunRef { run, name: format!("{prefix}{rest}"), commit });
                }
            }
        }
        Ok(refs)
    }

    /// Points a ref at a commit that is about to land, so that no repack drops it. The ref stays after
    /// the landing, because a repack that began earlier knows only the target's old tip. `lock` is the target's.
    pub fn keep_candidate(&self, run: &RunId, target: &Branch, commit: ObjectId, lock: &Lock) -> Result<()> {
        let name = format!("{CANDIDATES}{run}/{}", Digest::of(target.as_str()));
        let old = self.repo.reference(&name)?;
        let old_never_landed = match old {
            Some(old) => self.repo.has(old) && !self.repo.reaches(commit, old)?,
            None => false,
        };
        let moves = [RefMove { name, old, new: commit, reflog: old_never_landed }];
        match self.repo.move_own_refs(&moves, &ObjectBatch::new(self.repo), SyncBatch::default(), lock)? {
            RefsMoved::Yes(files) => files.sync(),
            RefsMoved::LostRace => Err(changed_meanwhile(run)),
        }
    }
}

pub fn unknown_run(run: &RunId) -> Error {
    Error::new(Code::UnknownRun, format!("there is no run {run}"), "`work-package status` lists the runs.")
}

fn changed_meanwhile(run: &RunId) -> Error {
    Error::new(Code::Conflict, format!("another command changed run {run} meanwhile"), "Repeat the command.")
}
