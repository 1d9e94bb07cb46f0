//! Writes the run directory, so that it matches the seal.
//!
//! Before a change moves the seal, it lists its goals in the run's `pending` file. It removes that file
//! when it has written their packages. If it is killed in between, whoever finds the file writes those
//! packages again. So without a `pending` file, any difference from the seal is damage.

use std::{fs, path::PathBuf};

use super::{Package, Run, Store, ledger_file};
use crate::{
    Result,
    error::IoContext,
    model::{
        files::{self, JOURNAL, LEDGER},
        ids::{GoalId, ObjectId, RunId},
        ledger::Ledger,
    },
    os::{
        disk::{self, SyncBatch},
        failpoint,
        lock::Lock,
        threads,
    },
};

const READ_ONLY: u32 = 0o444;
const WRITABLE: u32 = 0o666;
/// Follows a goal's id in the `pending` file if only its journal is to be written.
const ONLY_JOURNAL: &str = " journal";

/// The steps of a change.
impl Store<'_> {
    pub fn ledger_path(&self, run: &RunId) -> PathBuf {
        self.run_dir(run).join(LEDGER)
    }

    pub(super) fn pending_file(&self, run: &RunId) -> PathBuf {
        self.local().0.join("pending").join(run.as_str())
    }

    pub(super) fn has_unfinished_change(&self, run: &RunId) -> Result<bool> {
        disk::exists(&self.pending_file(run))
    }

    /// Notes that the packages of the goals in `packages`, and the journals of those in `journals`, are about to be written.
    pub(super) fn note_unfinished_change(
        &self,
        run: &RunId,
        packages: &[GoalId],
        journals: &[GoalId],
        batch: &mut SyncBatch,
    ) -> Result<()> {
        self.hide_from_git(batch)?;
        let packages = packages.iter().map(|goal| format!("{goal}\n"));
        let journals = journals.iter().map(|goal| format!("{goal}{ONLY_JOURNAL}\n"));
        batch.write(
            &self.pending_file(run),
            packages.chain(journals).collect::<String>().as_bytes(),
            WRITABLE,
        )
    }

    /// The goals that the `pending` file lists: those whose packages are to be written, and those whose journals are.
    pub(super) fn unfinished_change(&self, run: &RunId) -> Result<(Vec<GoalId>, Vec<GoalId>)> {
        let pending = disk::read_regular(&self.pending_file(run))?.unwrap_or_default();
        let pending = String::from_utf8_lossy(&pending);
        let packages = pending.lines().filter_map(|line| line.parse().ok());
        let journals = pending.lines().filter_map(|line| line.strip_suffix(ONLY_JOURNAL)?.parse().ok());
        Ok((packages.collect(), journals.collect()))
    }

    fn hide_from_git(&self, batch: &mut SyncBatch) -> Result<()> {
        let ignore = self.root().join(".gitignore");
        if !fs::read(&ignore).is_ok_and(|text| text == b"*\n") {
            // No lock guards this file, but a change to another run would write the same two bytes.
            batch.make_directory(&self.root())?;
            fs::write(&ignore, "*\n").with_path(&ignore)?;
            batch.add(ignore);
        }
        Ok(())
    }

    pub(super) fn write_new_files(&self, packages: &[&Package], batch: &mut SyncBatch) -> Result<()> {
        /// Starting threads pays only for a plan's import.
        const PACKAGES_PER_THREAD: usize = 32;
        let write = |packages: &[&Package]| {
            let mut written = SyncBatch::default();
            for package in packages {
                for (name, (_, content)) in &package.unsealed.files {
                    write_package_file(package, name, content, &mut written)?;
                }
                written.write(&package.path(JOURNAL), &package.journal(), WRITABLE)?;
            }
            Ok(written)
        };
        for written in threads::map_shares(packages, PACKAGES_PER_THREAD, write)? {
            batch.absorb(written);
        }
        Ok(())
    }

    pub(super) fn write_run_journal(&self, run: &RunId, journal: &[u8], batch: &mut SyncBatch) -> Result<()> {
        let path = self.run_dir(run).join(JOURNAL);
        if journal.is_empty() { disk::remove_file(&path) } else { batch.write(&path, journal, WRITABLE) }
    }

    /// Brings `ledger.json` up to `seal`, which has `changed` these summaries. `goals_before` is the number
    /// of goals in the previous seal, if there was one.
    pub(super) fn update_ledger_file(
        &self,
        run: &RunId,
        goals_before: Option<usize>,
        seal: ObjectId,
        changed: &Ledger,
        batch: &mut SyncBatch,
    ) -> Result<()> {
        let path = self.ledger_path(run);
        let Some(goals_before) = goals_before else {
            return batch.write(&path, &ledger_file::whole(run, changed), WRITABLE);
        };
        if changed.goals.is_empty() {
            return Ok(());
        }
        let old = disk::read_regular(&path)?.unwrap_or_default();
        let new = match ledger_file::updated(run, &old, goals_before, changed) {
            Some(new) => new,
            None => ledger_file::whole(run, &self.run_at(run, seal)?.ledger()?),
        };
        batch.write(&path, &new, WRITABLE)
    }

    pub(super) fn finish_change(&self, run: &RunId, written: SyncBatch) -> Result<()> {
        written.sync()?;
        failpoint::step("finish")?;
        disk::remove_file(&self.pending_file(run))
    }
}

/// Restoring from the seal.
impl<'r> Store<'r> {
    /// The run at its latest seal, after finishing an interrupted change and restoring a deleted directory.
    pub(super) fn recover(&self, id: &RunId, lock: &Lock) -> Result<Option<Run<'r>>> {
        let Some(run) = self.sealed_under(id, lock)? else { return Ok(None) };
        let was_deleted = !disk::exists(&self.ledger_path(id))?;
        if !was_deleted && !self.has_unfinished_change(id)? {
            return Ok(Some(run));
        }
        let (mut packages, journals) = self.unfinished_change(id)?;
        if was_deleted {
            for goal in run.goal_ids()? {
                if run.package_was_deleted(&goal)? {
                    packages.push(goal);
                }
            }
        }
        run.restore(&packages, &journals, lock)?;
        Ok(Some(run))
    }

    /// Overwrites the run's own files, and the packages of `goals`, with what the latest seal has.
    pub fn repair(&self, id: &RunId, goals: &[GoalId]) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        let Some(run) = self.recover(id, &lock)? else { return Ok(()) };
        let mut paths = vec![run.dir.join(JOURNAL), self.ledger_path(id)];
        for goal in goals {
            let package = run.sealed_package(goal)?;
            paths.extend(package.read_only_files().iter().map(|(name, _)| package.path(name)));
        }
        // Writing a file replaces anything but a directory.
        for path in paths.iter().filter(|path| path.is_dir()) {
            disk::remove_tree(path)?;
        }
        run.restore(goals, &[], &lock)
    }
}

impl Run<'_> {
    /// Whether a package is gone as a whole, as after `git clean`. That is not damage.
    fn package_was_deleted(&self, goal: &GoalId) -> Result<bool> {
        for name in [JOURNAL, files::BRIEF, files::PATHS] {
            if disk::exists(&self.dir.join(goal.as_str()).join(name))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn restore_if_deleted(&self, goal: &GoalId, lock: &Lock) -> Result<()> {
        if self.package_was_deleted(goal)? {
            self.restore(std::slice::from_ref(goal), &[], lock)?;
        }
        Ok(())
    }

    /// Writes the run's own files, the packages of the goals in `packages`, and the journals of those in `journals`.
    pub(super) fn restore(&self, packages: &[GoalId], journals: &[GoalId], _lock: &Lock) -> Result<()> {
        let store = self.store;
        let mut note = SyncBatch::default();
        store.note_unfinished_change(&self.id, packages, journals, &mut note)?;
        note.sync()?;

        // A goal that cannot be read must not stop the others. It fails when it is asked for.
        let readable = |goal| self.sealed_package(goal).ok();
        let mut batch = SyncBatch::default();
        for package in packages.iter().filter_map(readable) {
            for name in package.goal.files.keys() {
                if let Some(content) = self.content(&package.goal, name)? {
                    write_package_file(&package, name, &content, &mut batch)?;
                }
            }
            batch.write(&package.path(JOURNAL), &package.journal(), WRITABLE)?;
        }
        for package in journals.iter().filter_map(readable) {
            batch.write(&package.path(JOURNAL), &package.journal(), WRITABLE)?;
        }
        store.write_run_journal(&self.id, &self.file(JOURNAL)?, &mut batch)?;
        batch.write(
            &store.ledger_path(&self.id),
            &ledger_file::whole(&self.id, &self.ledger()?),
            WRITABLE,
        )?;
        store.finish_change(&self.id, batch)
    }
}

fn write_package_file(package: &Package, name: &str, content: &[u8], batch: &mut SyncBatch) -> Result<()> {
    let path = package.path(name);
    if !files::is_form(name) {
        batch.write(&path, content, READ_ONLY)
    } else if disk::exists(&path)? {
        // The form may hold someone's newer work.
        Ok(())
    } else {
        batch.write(&path, content, WRITABLE)
    }
}
