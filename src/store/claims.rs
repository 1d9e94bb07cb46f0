//! Claims that are granted and not yet sealed. With them, no goal waits for another's checkout.

use std::{fs, path::PathBuf};

use super::Store;
use crate::{
    Result,
    disk::{self, Lock},
    error::At,
    model::{gates::Holder, ids::RunId, journal::damaged},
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
    pub fn claim(&self, holder: &Holder, allow: impl FnOnce(Vec<Holder>) -> Result<()>) -> Result<Claim> {
        let local = self.local();
        let _turn = local.lock_claims()?;
        let path = local.of_goal("claims", &holder.run, &holder.goal);
        let mut live = Vec::new();
        for other in disk::list(disk::parent(&path))? {
            if Lock::attempt(&other)?.is_some() {
                disk::remove_file(&other)?;
            } else if let Some(bytes) = fs::read(&other).if_there(&other)? {
                live.push(
                    serde_json::from_slice(&bytes)
                        .map_err(|_| damaged(format!("{} cannot be read", other.display())))?,
                );
            }
        }
        allow(live)?;
        let claim = Claim { _lock: Lock::wait(&path)?, path };
        fs::write(&claim.path, serde_json::json!(holder).to_string()).at(&claim.path)?;
        Ok(claim)
    }

    /// The goals that hold their scope in the runs that are `wanted`.
    pub fn holders(&self, wanted: impl Fn(&RunId) -> bool) -> Result<Vec<Holder>> {
        let mut holders = Vec::new();
        for run in self.runs()?.into_iter().filter(wanted) {
            if let Some(sealed) = self.sealed(&run)? {
                holders.extend(Holder::all_in(&sealed.ledger()?));
            }
        }
        Ok(holders)
    }
}
