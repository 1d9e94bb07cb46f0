//! Claims on a scope that are granted and not sealed yet.
//!
//! Between the gates and the seal, `start` makes a whole worktree. A claim holds the scope for that
//! time, so that of several racing goals one wins at once, and none waits for another's checkout.

use std::{fs, path::PathBuf};

use super::Store;
use crate::{
    Error, Result,
    error::IoContext,
    model::{gates::ScopeHolder, ids::RunId},
    os::{disk, lock::Lock},
};

/// Holds a scope until it is dropped, or its process dies.
pub struct Claim {
    path: PathBuf,
    _lock: Lock,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Store<'_> {
    /// Claims a scope for `holder`, if `allow` agrees.
    ///
    /// `allow` is given the other claims, and must read the seals only after that. A claim ends once it
    /// is sealed, so in that order no holder is missed.
    pub fn claim(
        &self,
        holder: &ScopeHolder,
        allow: impl FnOnce(Vec<ScopeHolder>) -> Result<()>,
    ) -> Result<Claim> {
        let local = self.local();
        let _claims_lock = local.lock_claims()?;
        let path = local.of_goal("claims", &holder.run, &holder.goal);
        let mut others = Vec::new();
        for file in disk::list(disk::parent(&path))? {
            let process_has_died = Lock::try_acquire(&file)?.is_some();
            if process_has_died {
                disk::remove_file(&file)?;
            } else if let Some(json) = fs::read(&file).if_exists(&file)? {
                let damaged = |_| Error::tampered(format!("{} cannot be read", file.display()));
                others.push(serde_json::from_slice(&json).map_err(damaged)?);
            }
        }
        allow(others)?;
        let claim = Claim { _lock: Lock::wait(&path, "an earlier claim on this goal")?, path };
        fs::write(&claim.path, serde_json::json!(holder).to_string()).with_path(&claim.path)?;
        Ok(claim)
    }

    /// The goals that hold their scope, in the runs that are `wanted`.
    pub fn scope_holders(&self, wanted: impl Fn(&RunId) -> bool) -> Result<Vec<ScopeHolder>> {
        let mut holders = Vec::new();
        for id in self.runs()?.into_iter().filter(wanted) {
            if let Some(run) = self.sealed(&id)? {
                holders.extend(ScopeHolder::all_in(&id, &run.scope_holders()?));
            }
        }
        Ok(holders)
    }
}
