//! The run directory, its seals, and this machine's locks and claims.
//!
//! A run's seal is the truth, and moving its ref is the one step that commits a change. The files
//! in the run directory are written after that, and are checked against the seal on every read.

mod claims;
mod included;
mod lfs;
mod local;
mod package;
mod removal;
mod reseal;
mod run;
mod seal;

use std::path::PathBuf;

use crate::{
    Result,
    git::{RefMove, Repo},
    model::{
        ids::{Branch, Digest, GoalId, ObjectId, RunId},
        scope::RUN_DIRECTORY,
    },
    os::{disk::SyncBatch, lock::Lock},
};

pub use self::{
    claims::Claim,
    local::Local,
    package::{Author, Package},
    run::{FileCheck, Run},
};

/// The refs of the seals, one a run.
pub const SEALS: &str = "refs/work-package/seals/";
/// The refs of the rounds, as `<run>/<goal>/<number>`.
pub const ROUNDS: &str = "refs/work-package/rounds/";
/// The commits that a run last tried to land, as `<run>/<digest of the target's name>`.
const CANDIDATES: &str = "refs/work-package/candidates/";
/// The refs of saved work, as `<run>/<goal>/<number>`. They stand apart from the seals, which
/// are fit to be pushed, because what they save has passed no check for secrets.
pub const SAVED: &str = "refs/work-package-saved/";

/// The ref of a round.
pub fn round_ref(run: &RunId, goal: &GoalId, round: usize) -> String {
    format!("{ROUNDS}{run}/{goal}/{round}")
}

/// All the state of one repository.
#[derive(Clone, Copy)]
pub struct Store<'r> {
    pub repo: &'r Repo,
}

impl Store<'_> {
    /// The directory that holds every run.
    pub fn root(&self) -> PathBuf {
        self.repo.home.join(RUN_DIRECTORY)
    }

    pub fn run_dir(&self, run: &RunId) -> PathBuf {
        self.root().join(run.as_str())
    }

    pub fn local(&self) -> Local {
        Local(self.repo.local_dir())
    }

    /// Keeps a commit that is about to land within reach. The ref stays afterwards, since a repack
    /// that began before the landing still has the target's old tip in view.
    pub fn keep_candidate(&self, run: &RunId, target: &Branch, commit: ObjectId, lock: &Lock) -> Result<()> {
        let name = format!("{CANDIDATES}{run}/{}", Digest::of(target.as_str()));
        match self.repo.reference(&name)? {
            // The last candidate never landed. Git's maintenance may have listed it in the commit-graph,
            // and `git fsck` would fail if a repack then dropped it. A reflog keeps it until `git gc` expires it.
            Some(old) if self.repo.has(old) && !self.repo.reaches(commit, old)? => {
                self.repo.swap_with_reflog(name, old, commit, lock)
            }
            old => self
                .repo
                .set_own_refs(&[RefMove { name, old, new: commit }], SyncBatch::default(), lock)?
                .sync(),
        }
    }

    /// Every ref of ours, with its run and its commit. The seals come last.
    pub fn own_refs(&self) -> Result<Vec<(RunId, String, ObjectId)>> {
        let mut all = Vec::new();
        for space in [ROUNDS, SAVED, CANDIDATES, SEALS] {
            let of_run = |(rest, commit): (String, _)| {
                Some((rest.split('/').next()?.parse().ok()?, format!("{space}{rest}"), commit))
            };
            all.extend(self.repo.references(space)?.into_iter().filter_map(of_run));
        }
        Ok(all)
    }

    /// The runs that have a seal.
    pub fn runs(&self) -> Result<Vec<RunId>> {
        Ok(self.repo.references(SEALS)?.into_iter().filter_map(|(name, _)| name.parse().ok()).collect())
    }
}
