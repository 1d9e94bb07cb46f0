//! Seals a run again from its directory, when the objects of its seal are gone.

use super::{Package, SEALS, Store, seal::is_sealed};
use crate::{
    Error, Result,
    git::RefMove,
    model::{
        files::{JOURNAL, LEDGER},
        goal::Goal,
        ids::{Digest, ObjectId, RunId},
        journal,
        ledger::Ledger,
    },
    os::disk::{self, SyncBatch},
};

impl Store<'_> {
    /// The packages as the run directory has them, with no seal to check them against.
    pub fn unsealed_packages(&self, id: &RunId) -> Result<Vec<Package>> {
        let read = |path: std::path::PathBuf| {
            disk::read_regular(&path)?
                .ok_or_else(|| Error::tampered(format!("{} is gone too", path.display())))
        };
        let package = |goal: crate::model::ids::GoalId| {
            let dir = self.run_dir(id).join(goal.as_str());
            let entries = journal::parse(&read(dir.join(JOURNAL))?)?;
            Package::fold(Goal::new(id.clone(), goal), dir, entries)
        };
        Ledger::parse(&read(self.run_dir(id).join(LEDGER))?)?.goals.into_keys().map(package).collect()
    }

    /// Replaces the seal `broken` by one that has no history.
    pub fn reseal(&self, id: &RunId, broken: ObjectId, at: jiff::Timestamp) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        let (mut files, mut parents) =
            (vec![(LEDGER.to_owned(), None), (JOURNAL.to_owned(), None)], Vec::new());
        for Package { goal, entries, .. } in self.unsealed_packages(id)? {
            files.push((format!("{}/{JOURNAL}", goal.id), None));
            files.extend(
                goal.files.into_iter().map(|(name, digest)| (format!("{}/{name}", goal.id), Some(digest))),
            );
            parents.extend(entries.iter().flat_map(|entry| entry.event.commits()));
        }
        parents.sort();
        parents.dedup();
        parents.retain(|commit| self.repo.is_whole(&[*commit]));
        let mut edits = Vec::new();
        for (name, digest) in &files {
            let is_fit = |bytes: &Vec<u8>| {
                digest.as_ref().is_none_or(|digest| Digest::of(bytes) == *digest && is_sealed(name, bytes))
            };
            if let Some(bytes) = disk::read_regular(&self.run_dir(id).join(name))?.filter(is_fit) {
                edits.push((name.as_bytes(), Some(self.repo.write_file(&bytes)?)));
            }
        }
        let new =
            self.repo.commit(self.repo.edit(None, edits)?, &parents, &format!("Seal {id} again"), at)?;
        self.repo
            .set_own_refs(
                &[RefMove { name: format!("{SEALS}{id}"), old: Some(broken), new }],
                SyncBatch::default(),
                &lock,
            )?
            .sync()
    }
}
