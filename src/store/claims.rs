//! Claims that are granted and not yet sealed. With them, no goal waits for another's checkout.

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
    /// Claims a scope, if `allow` agrees. It is given the other live claims, and must read the
    /// seals after that: a claim ends only once it is sealed, so none slips between the two.
    pub fn claim(
        &self,
        holder: &ScopeHolder,
        allow: impl FnOnce(Vec<ScopeHolder>) -> Result<()>,
    ) -> Result<Claim> {
        let local = self.local();
        let _turn = local.lock_claims()?;
        let path = local.of_goal("claims", &holder.run, &holder.goal);
        let mut live = Vec::new();
        for other in disk::list(disk::parent(&path))? {
            if Lock::attempt(&other)?.is_some() {
                disk::remove_file(&other)?;
            } else if let Some(bytes) = fs::read(&other).if_exists(&other)? {
                live.push(
                    serde_json::from_slice(&bytes)
                        .map_err(|_| Error::tampered(format!("{} cannot be read", other.display())))?,
                );
            }
        }
        allow(live)?;
        let claim = Claim { _lock: Lock::wait(&path, "a claim")?, path };
        fs::write(&claim.path, serde_json::json!(holder).to_string()).with_path(&claim.path)?;
        Ok(claim)
    }

    /// The goals that hold their scope in the runs that are `wanted`.
    pub fn holders(&self, wanted: impl Fn(&RunId) -> bool) -> Result<Vec<ScopeHolder>> {
        let mut holders = Vec::new();
        for run in self.runs()?.into_iter().filter(wanted) {
            if let Some(sealed) = self.sealed(&run)? {
                holders.extend(ScopeHolder::all_in(&sealed.ledger()?));
            }
        }
        Ok(holders)
    }
}
