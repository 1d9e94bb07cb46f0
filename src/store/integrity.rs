//! Checks the run directory against the seal.

use super::{Package, Run, ledger_file};
use crate::{
    Detail, Error, Result,
    model::{
        files::{self, JOURNAL, LEDGER},
        ids::{Digest, GoalId},
    },
    os::disk,
};

/// Which files of a package are checked. The report and the verdict forms never are, since people edit them.
#[derive(Clone, Copy, PartialEq)]
pub enum FileCheck {
    /// All but the files of earlier rounds.
    Current,
    All,
}

impl Run<'_> {
    /// A goal's package, whose files must be as they were sealed.
    pub fn package(&self, goal: &GoalId) -> Result<Package> {
        let (package, damage) = self.inspect(goal, FileCheck::Current)?;
        match damage.first() {
            None => Ok(package),
            Some(first) => Err(Error::tampered(first).with_detail(Detail::DamagedFiles(damage))),
        }
    }

    /// A goal's package as it was sealed, and a sentence for each file that differs from that.
    pub fn inspect(&self, goal: &GoalId, check: FileCheck) -> Result<(Package, Vec<String>)> {
        let package = self.sealed_package(goal)?;
        if damage_to(&package, check)?.is_empty() {
            return Ok((package, Vec::new()));
        }
        // Another command may have changed the run since our seal, or have been killed while it wrote
        // the files. Only what still differs under the run's lock is damage.
        let lock = self.store.local().lock_run(&self.id)?;
        let latest = self.store.recover(&self.id, &lock)?;
        let latest = latest.as_ref().unwrap_or(self);
        latest.restore_if_deleted(goal, &lock)?;
        let package = latest.sealed_package(goal)?;
        let damage = damage_to(&package, check)?;
        Ok((package, damage))
    }

    /// A sentence for each of the run's own files that differs from the seal.
    pub fn damage_to_own_files(&self) -> Result<Vec<String>> {
        if self.differing_own_files()?.is_empty() {
            return Ok(Vec::new());
        }
        let lock = self.store.local().lock_run(&self.id)?;
        self.store.recover(&self.id, &lock)?.as_ref().unwrap_or(self).differing_own_files()
    }

    fn differing_own_files(&self) -> Result<Vec<String>> {
        let ledger = ledger_file::whole(&self.id, &self.ledger()?);
        let mut damage = Vec::new();
        for (name, expected) in [(LEDGER, ledger), (JOURNAL, self.file(JOURNAL)?)] {
            let path = self.dir.join(name);
            if disk::read_regular(&path)?.unwrap_or_default() != expected {
                damage.push(format!("{} differs from its seal", path.display()));
            }
        }
        Ok(damage)
    }
}

fn damage_to(package: &Package, check: FileCheck) -> Result<Vec<String>> {
    let latest_round = files::round_file(package.goal.rounds.len(), "");
    let is_checked = |name: &str| {
        check == FileCheck::All || !name.starts_with("rounds/") || name.starts_with(&latest_round)
    };
    let mut damage = Vec::new();
    for (name, digest) in package.read_only_files().iter().filter(|(name, _)| is_checked(name)) {
        if let Some(fault) = fault_of(package, name, digest)? {
            damage.push(format!("{} {fault}", package.path(name).display()));
        }
    }
    Ok(damage)
}

fn fault_of(package: &Package, name: &str, digest: &Digest) -> Result<Option<&'static str>> {
    Ok(match disk::has_digest(&package.path(name), digest, package.size_limit(name))? {
        None => Some("is missing"),
        Some(false) => Some("differs from its seal"),
        Some(true) => None,
    })
}
