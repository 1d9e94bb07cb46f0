//! Commits a change to a run, and brings the run directory in line with the seal.
//!
//! A change first notes its goals in the run's `pending` file, then moves the seal, writes the
//! files and removes the note. Whoever finds the note writes those goals' files again. So a file
//! that differs from the seal with no note is damage, and an unsealed event is never believed.

use std::{fs, path::PathBuf};

use super::{FileCheck, Package, Run, SEALS, Store, round_ref};
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::secret,
    git::RefMove,
    model::{
        event::Event,
        files::{self, JOURNAL, LEDGER},
        ids::{GoalId, RunId},
        journal::Entry,
        ledger::{Ledger, Summary},
        limits,
        run::RunEvent,
        text::{joined, some_of},
    },
    os::{
        disk::{self, SyncBatch},
        failpoint,
        lock::Lock,
    },
};

const READ_ONLY: u32 = 0o444;
const WRITABLE: u32 = 0o666;

/// Whether a seal holds the file, and not only its digest. Seals are meant to travel.
pub(super) fn is_sealed(name: &str, bytes: &[u8]) -> bool {
    const LARGEST: usize = 8 << 20;
    // A patch shows nothing that the sealed trees do not hold.
    let is_patch = name.ends_with("patch");
    bytes.len() <= LARGEST
        && !name.ends_with(".log")
        && !name.contains("/evidence/")
        && (is_patch || !secret::is_in(bytes))
}

impl<'r> Store<'r> {
    pub(super) fn pending(&self, run: &RunId) -> PathBuf {
        self.local().0.join("pending").join(run.as_str())
    }

    /// Seals the new events of `packages` and of the run itself, all of them or none.
    pub fn commit(
        &self,
        id: &RunId,
        packages: &mut [&mut Package],
        events: &[Entry<RunEvent>],
    ) -> Result<()> {
        let mut packages: Vec<_> = packages.iter_mut().filter(|package| package.is_changed()).collect();
        let times = packages.iter().flat_map(|package| package.entries.last()).map(|entry| entry.at);
        let Some(at) = times.chain(events.iter().map(|entry| entry.at)).max() else { return Ok(()) };
        let lock = self.local().lock_run(id)?;
        let run = self.recover(id, &lock)?;
        let mut ledger = run.as_ref().map_or_else(|| Ok(Ledger::new(id.clone())), Run::ledger)?;
        let (mut files, mut edits, mut refs) = (Vec::new(), Vec::new(), Vec::new());
        let mut parents: Vec<_> = run.iter().map(|run| run.commit).collect();
        let (mut before, _gathering) = (SyncBatch::default(), self.repo.gather());

        for package in &mut packages {
            let journal = self.catch_up(run.as_ref(), package)?;
            let goal = &package.goal.id;
            for entry in &package.entries[package.sealed..] {
                parents.extend(entry.event.commits());
                if let Event::Frozen { round, frozen, .. } = &entry.event {
                    // A change that was cut off before its seal may have left this ref.
                    let name = round_ref(id, goal, *round);
                    refs.push(RefMove { old: self.repo.reference(&name)?, name, new: frozen.commit });
                }
            }
            for (name, (digest, bytes)) in &package.contents {
                let node = is_sealed(name, bytes).then(|| self.repo.write_file(bytes)).transpose()?;
                let kept = self.local().kept(id, digest);
                if node.is_none() && !kept.exists() {
                    before.write(&kept, bytes, 0o400)?;
                }
                edits.push((format!("{goal}/{name}"), node));
            }
            files.push((format!("{goal}/{JOURNAL}"), journal));
            ledger.goals.insert(goal.clone(), Summary::of(&package.goal));
        }
        limits::GOALS.check(ledger.goals.len())?;
        if !events.is_empty() {
            let mut journal = run.as_ref().map_or(Ok(Vec::new()), |run| run.file(JOURNAL))?;
            journal.extend(events.iter().flat_map(|entry| entry.to_line().into_bytes()));
            files.push((JOURNAL.to_owned(), journal));
        }
        files.push((LEDGER.to_owned(), ledger.to_bytes()));
        for (path, bytes) in &files {
            edits.push((path.clone(), Some(self.repo.write_file(bytes)?)));
        }
        let tree = self.repo.edit(
            run.as_ref().map(|run| run.tree),
            edits.iter().map(|(path, node)| (path.as_bytes(), *node)).collect(),
        )?;
        let goals: Vec<_> = packages.iter().map(|package| package.goal.id.clone()).collect();
        let new =
            self.repo.commit(tree, &parents, format!("Seal {id} {}", some_of(&goals)).trim_end(), at)?;
        refs.push(RefMove { name: format!("{SEALS}{id}"), old: run.as_ref().map(|run| run.commit), new });

        self.prepare(id, &goals, &mut before)?;
        let mut after = self.repo.set_own_refs(&refs, before, &lock)?;
        if run.is_none() {
            // Files that outlived a power cut which their first seal did not would be nobody's.
            std::mem::take(&mut after).sync()?;
        }
        for package in &mut packages {
            package.sealed = package.entries.len();
            for (name, (_, bytes)) in std::mem::take(&mut package.contents) {
                put(&mut after, package, &name, &bytes)?;
            }
        }
        files
            .iter()
            .try_for_each(|(path, bytes)| after.write(&self.run_dir(id).join(path), bytes, WRITABLE))?;
        self.finish(id, after)
    }

    /// Puts the package's new events after any comments that were sealed since it was read, and
    /// gives the whole journal. Any other event in between means that its decision is out of date.
    fn catch_up(&self, run: Option<&Run>, package: &mut Package) -> Result<Vec<u8>> {
        let goal = package.goal.id.clone();
        if package.sealed > 0 && !run.is_some_and(|run| run.has(&goal)) {
            let cause = format!("run {} was removed while this command ran", package.goal.run);
            return Err(Error::new(Code::UnknownRun, cause, "`work-package status` lists the runs."));
        }
        let mut journal =
            run.map(|run| run.goal_file(&goal, JOURNAL)).transpose()?.flatten().unwrap_or_default();
        let fresh = package.entries[package.sealed..].to_vec();
        if let Some(run) =
            run.filter(|_| journal.iter().filter(|&&byte| byte == b'\n').count() != package.sealed)
        {
            let mut latest = run.package(&goal, FileCheck::Seal)?;
            let only_notes = |entries: &[Entry<Event>]| {
                entries.iter().all(|e| matches!(e.event, Event::Commented { .. } | Event::Executed { .. }))
            };
            if !only_notes(&fresh) && !latest.entries.get(package.sealed..).is_some_and(only_notes) {
                return Err(Error::new(
                    Code::Conflict,
                    format!("another command changed {goal} meanwhile"),
                    "Repeat the command.",
                ));
            }
            fresh.iter().try_for_each(|entry| latest.goal.apply(entry))?;
            latest.entries.extend(fresh.clone());
            latest.contents = std::mem::take(&mut package.contents);
            *package = latest;
        }
        journal.extend(fresh.iter().flat_map(|entry| entry.to_line().into_bytes()));
        Ok(journal)
    }

    /// Makes the run directory's root, which hides itself from git, and notes the goals about to be written.
    fn prepare(&self, run: &RunId, goals: &[GoalId], batch: &mut SyncBatch) -> Result<()> {
        let ignore = self.root().join(".gitignore");
        if !fs::read(&ignore).is_ok_and(|text| text == b"*\n") {
            // Another run's lock may be writing the same two bytes.
            batch.make_directory(&self.root())?;
            fs::write(&ignore, "*\n").with_path(&ignore)?;
            batch.add(ignore);
        }
        batch.write(&self.pending(run), joined(goals, "\n").as_bytes(), WRITABLE)
    }

    fn finish(&self, run: &RunId, batch: SyncBatch) -> Result<()> {
        batch.sync()?;
        failpoint::step("finish")?;
        disk::remove_file(&self.pending(run))
    }

    /// The run at its latest seal, with an interrupted change finished and a deleted directory restored.
    pub(super) fn recover(&self, id: &RunId, lock: &Lock) -> Result<Option<Run<'r>>> {
        let Some(run) = self.sealed(id)? else { return Ok(None) };
        let (noted, deleted) = (disk::read_regular(&self.pending(id))?, !disk::exists(&run.ledger_path())?);
        if noted.is_some() || deleted {
            let noted = String::from_utf8_lossy(noted.as_deref().unwrap_or_default()).into_owned();
            let mut goals: Vec<GoalId> =
                noted.lines().filter_map(|goal| goal.parse().ok()).filter(|goal| run.has(goal)).collect();
            for goal in run.goals().filter(|_| deleted) {
                goals.extend(run.is_deleted(&goal)?.then_some(goal));
            }
            run.restore(&goals, lock)?;
        }
        Ok(Some(run))
    }

    /// Writes the run's own files and those of `goals` as the latest seal has them.
    pub fn repair(&self, id: &RunId, goals: &[GoalId]) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        let Some(run) = self.recover(id, &lock)? else { return Ok(()) };
        let mut paths = vec![run.dir.join(JOURNAL), run.ledger_path()];
        for goal in goals {
            let package = run.package(goal, FileCheck::Seal)?;
            let pinned = package.goal.files.keys().map(String::as_str).filter(|name| !files::is_form(name));
            paths.extend(pinned.chain([JOURNAL]).map(|name| package.path(name)));
        }
        // A rename replaces anything but a directory.
        paths.iter().filter(|path| path.is_dir()).try_for_each(|path| disk::remove_tree(path))?;
        run.restore(goals, &lock)
    }
}

impl Run<'_> {
    pub(super) fn restore(&self, goals: &[GoalId], _lock: &Lock) -> Result<()> {
        let mut batch = SyncBatch::default();
        self.store.prepare(&self.id, goals, &mut batch)?;
        std::mem::take(&mut batch).sync()?;
        for goal in goals {
            // A goal whose seal cannot be read fails when it is asked for, and stops no other.
            let Ok(package) = self.package(goal, FileCheck::Seal) else { continue };
            for name in package.goal.files.keys() {
                if let Some(bytes) = self.content(&package.goal, name)? {
                    put(&mut batch, &package, name, &bytes)?;
                }
            }
            batch.write(
                &package.path(JOURNAL),
                &self.goal_file(goal, JOURNAL)?.unwrap_or_default(),
                WRITABLE,
            )?;
        }
        for name in [JOURNAL, LEDGER] {
            match self.file(name)? {
                none if none.is_empty() => disk::remove_file(&self.dir.join(name))?,
                bytes => batch.write(&self.dir.join(name), &bytes, WRITABLE)?,
            }
        }
        self.store.finish(&self.id, batch)
    }
}

/// Writes a package file. A form that is there is someone's work, and stays.
fn put(batch: &mut SyncBatch, package: &Package, name: &str, bytes: &[u8]) -> Result<()> {
    let path = package.path(name);
    match files::is_form(name) {
        true if disk::exists(&path)? => Ok(()),
        true => batch.write(&path, bytes, WRITABLE),
        false => batch.write(&path, bytes, READ_ONLY),
    }
}
