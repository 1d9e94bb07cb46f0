//! Makes a new seal from the run directory, when objects of the old seal are gone.

use std::path::Path;

use super::{
    Package, Store, changed_meanwhile, ledger_file,
    migration::upgrade_run_journal,
    seal::{NextSeal, may_be_sealed},
    seal_ref,
};
use crate::{
    Error, Result,
    git::{ObjectBatch, RefMove, RefsMoved},
    model::{
        files::JOURNAL,
        ids::{Digest, ObjectId, RunId},
    },
    os::disk::{self, SyncBatch},
};

impl Store<'_> {
    /// The packages as the run directory has them, with no seal to check them against. A run whose seal
    /// broke before it was migrated still has journals of format 1.
    pub fn unsealed_packages(&self, id: &RunId) -> Result<Vec<Package>> {
        let read = |path: &Path| {
            disk::read_regular(path)?
                .ok_or_else(|| Error::tampered(format!("{} is gone too", path.display())))
        };
        let _lock = self.local().lock_run(id)?;
        let mut packages = Vec::new();
        let mut local_facts = SyncBatch::default();
        for goal in ledger_file::goal_ids(&read(&self.ledger_path(id))?)? {
            let journal = read(&self.run_dir(id).join(goal.as_str()).join(JOURNAL))?;
            packages.push(self.upgrade_package(id, &goal, &journal, &mut local_facts)?);
        }
        local_facts.sync()?;
        Ok(packages)
    }

    /// Replaces the seal `broken` by one of `packages`.
    pub fn reseal(
        &self,
        id: &RunId,
        broken: ObjectId,
        packages: &[Package],
        at: jiff::Timestamp,
    ) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        let mut objects = ObjectBatch::new(self.repo);
        let mut next = NextSeal::after(None, &mut objects)?;
        let mut commits = Vec::new();
        for package in packages {
            add_intact_files(package, &mut next)?;
            next.put_package_file(&package.goal.id, JOURNAL, package.journal())?;
            next.put_summary(&package.goal)?;
            commits.extend(package.entries.iter().flat_map(|entry| entry.event.commits()));
        }
        commits.sort();
        commits.dedup();
        next.keep_commits(commits.into_iter().filter(|commit| self.repo.has_all_objects(&[*commit])));
        if let Some(journal) = disk::read_regular(&self.run_dir(id).join(JOURNAL))? {
            next.put_run_journal(upgrade_run_journal(&journal)?)?;
        }
        let new = next.finish(&format!("Seal {id} again"), at)?;

        let moves = [RefMove { name: seal_ref(id), old: Some(broken), new, reflog: false }];
        match self.repo.move_own_refs(&moves, &objects, SyncBatch::default(), &lock)? {
            RefsMoved::Yes(moved) => moved.sync()?,
            RefsMoved::LostRace => return Err(changed_meanwhile(id)),
        }
        // `git gc` and `git fsck` would still find the broken seal there.
        self.repo.clear_reflog(&seal_ref(id))
    }
}

/// Seals each file that still has the digest that the journal gives it.
fn add_intact_files(package: &Package, next: &mut NextSeal) -> Result<()> {
    for (name, digest) in &package.goal.files {
        if let Some(content) = disk::read_regular(&package.path(name))?
            && Digest::of(&content) == *digest
            && may_be_sealed(name, &content)
        {
            next.put_package_file(&package.goal.id, name, content)?;
        }
    }
    Ok(())
}
