//! The one way to change a run: read the seal, decide, and move the seal by compare-and-swap.

use std::time::Instant;

use jiff::Timestamp;

use super::{
    Package, Run, Store, changed_meanwhile, round_ref,
    seal::{NextSeal, may_be_sealed},
    seal_ref,
};
use crate::{
    Result,
    git::{ObjectBatch, RefMove, RefsMoved},
    model::{
        event::Event,
        files::JOURNAL,
        ids::{GoalId, ObjectId, RunId},
        journal::Entry,
        run::RunEvent,
        text::some_of,
    },
    os::{
        disk::{self, SyncBatch},
        lock::Lock,
    },
};

/// How often a change is decided again before we give up.
const MOST_ATTEMPTS: usize = 10;
/// How many of our objects may be loose before a change packs them. A goal writes about sixty.
const MOST_LOOSE_OBJECTS: usize = 400;

/// What one transaction adds to a run: all of it, or nothing.
#[derive(Default)]
pub struct RunChange {
    /// Packages with new events. One that has none is left as it is.
    pub packages: Vec<Package>,
    /// New entries for the run's own journal.
    pub run_entries: Vec<Entry<RunEvent>>,
}

impl RunChange {
    pub(super) fn changed_packages(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_changed())
    }

    /// The time of the newest entry. A change with no entry has none.
    fn time(&self) -> Option<Timestamp> {
        let of_goals = self.packages.iter().flat_map(Package::new_entries).map(|entry| entry.at);
        of_goals.chain(self.run_entries.iter().map(|entry| entry.at)).max()
    }
}

impl<'r> Store<'r> {
    /// Commits the change that `decide` returns, together with `objects`, and returns that change.
    ///
    /// `decide` is given the run as it is now, or `None` if the run does not exist. If another writer
    /// moves the seal before we do, `decide` is called again. So it must have no side effects, and
    /// slow work such as a checkout belongs before the transaction.
    ///
    /// The writers on this machine take turns under the run's lock, since they share the run directory.
    /// So `decide` must not call anything that takes that lock, such as [`Run::package`].
    pub fn transact(
        &self,
        id: &RunId,
        objects: &ObjectBatch<'r>,
        mut decide: impl FnMut(Option<&Run<'r>>) -> Result<RunChange>,
    ) -> Result<RunChange> {
        let lock = self.local().lock_run(id)?;
        for attempt in 1..=MOST_ATTEMPTS {
            let started = Instant::now();
            let run = self.recover(id, &lock)?;
            if run.is_none() && disk::exists(&self.ledger_path(id))? {
                return Err(self.directory_without_seal(id));
            }
            let mut change = decide(run.as_ref())?;
            let Some(at) = change.time() else { return Ok(change) };
            let seal = self.try_commit(id, run.as_ref(), &change, at, objects.clone(), &lock)?;
            let (won, ms) = (seal.is_some(), started.elapsed().as_millis());
            tracing::debug!(target: "work_package::store", attempt, won, ms, "transaction on run {id}");
            if won {
                change.packages.iter_mut().for_each(Package::mark_sealed);
                drop(lock);
                self.repo.pack_own_objects(MOST_LOOSE_OBJECTS);
                return Ok(change);
            }
        }
        Err(changed_meanwhile(id))
    }

    /// Returns the new seal, or `None` if `previous` is no longer the latest.
    fn try_commit(
        &self,
        id: &RunId,
        previous: Option<&Run<'r>>,
        change: &RunChange,
        at: Timestamp,
        mut objects: ObjectBatch<'r>,
        lock: &Lock,
    ) -> Result<Option<ObjectId>> {
        // Everything that the new seal depends on goes into `needed`, and is synced before the seal moves.
        let mut needed = SyncBatch::default();
        let mut next = NextSeal::after(previous, &mut objects)?;
        let goals_before = previous.map(|_| next.goal_count());
        for package in change.changed_packages() {
            self.add_package(&mut next, package, &mut needed)?;
        }
        let mut run_journal = None;
        if !change.run_entries.is_empty() {
            let mut journal = previous.map(|run| run.file(JOURNAL)).transpose()?.unwrap_or_default();
            journal.extend(change.run_entries.iter().flat_map(|entry| entry.to_line().into_bytes()));
            next.put_run_journal(journal.clone())?;
            run_journal = Some(journal);
        }
        let summaries = next.changed_summaries();
        let goals: Vec<GoalId> = change.changed_packages().map(|package| package.goal.id.clone()).collect();
        let seal = next.finish(format!("Seal {id} {}", some_of(&goals)).trim_end(), at)?;
        self.note_unfinished_change(id, &goals, &[], &mut needed)?;

        // This is the step that commits the change.
        let mut moves = self.moves_of_round_refs(change)?;
        moves.push(RefMove {
            name: seal_ref(id),
            old: previous.map(|run| run.seal),
            new: seal,
            reflog: true,
        });
        let RefsMoved::Yes(mut written) = self.repo.move_own_refs(&moves, &objects, needed, lock)? else {
            return Ok(None);
        };

        if previous.is_none() {
            // Sync the first seal before writing the files. Otherwise a power cut could leave a run
            // directory with no seal.
            std::mem::take(&mut written).sync()?;
        }
        self.write_new_files(&change.changed_packages().collect::<Vec<_>>(), &mut written)?;
        if let Some(journal) = run_journal {
            self.write_run_journal(id, &journal, &mut written)?;
        }
        self.update_ledger_file(id, goals_before, seal, &summaries, &mut written)?;
        self.finish_change(id, written)?;
        Ok(Some(seal))
    }

    /// Puts a package's new entries and files in the next seal. What may not be sealed is kept on this machine.
    fn add_package(&self, next: &mut NextSeal, package: &Package, needed: &mut SyncBatch) -> Result<()> {
        let goal = &package.goal;
        for (name, (digest, content)) in &package.unsealed.files {
            if may_be_sealed(name, content) {
                next.put_package_file(&goal.id, name, content.clone())?;
            } else {
                next.set_package_file(&goal.id, name, None);
                self.local().keep(&goal.run, digest, content, needed)?;
            }
        }
        for facts in &package.unsealed.local_facts {
            self.local().write_facts(&goal.run, facts, needed)?;
        }
        next.keep_commits(package.new_entries().iter().flat_map(|entry| entry.event.commits()));
        next.put_package_file(&goal.id, JOURNAL, package.journal())?;
        next.put_summary(goal)
    }

    fn moves_of_round_refs(&self, change: &RunChange) -> Result<Vec<RefMove>> {
        let mut moves = Vec::new();
        for package in &change.packages {
            for entry in package.new_entries() {
                if let Event::Frozen { round, frozen, .. } = &entry.event {
                    let name = round_ref(&package.goal.run, &package.goal.id, *round);
                    // The ref exists already if an earlier attempt got this far and did not move the seal.
                    let old = self.repo.reference(&name)?;
                    moves.push(RefMove { name, old, new: frozen.commit, reflog: false });
                }
            }
        }
        Ok(moves)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{git::Repo, os::process, store::Author};

    fn git(dir: &tempfile::TempDir, args: &[&str]) {
        let mut git = process::command("git");
        assert!(
            git.args(args).current_dir(dir).env("GIT_CONFIG_GLOBAL", "/dev/null").status().unwrap().success()
        );
    }

    fn comments(run: Option<&Run>) -> Vec<String> {
        let entries = run.map(|run| run.events().unwrap()).unwrap_or_default();
        let text = |entry: Entry<RunEvent>| match entry.event {
            RunEvent::Commented { text } => text,
            other => panic!("{other:?}"),
        };
        entries.into_iter().map(text).collect()
    }

    fn comment(text: String) -> Result<RunChange> {
        let entry = Author { actor: None, clock: Timestamp::now }.entry(RunEvent::Commented { text })?;
        Ok(RunChange { packages: Vec::new(), run_entries: vec![entry] })
    }

    #[test]
    fn a_change_is_decided_again_when_another_writer_moves_the_seal_first() {
        // In a shared repository it is git that moves the ref.
        for init in [&["init", "-q"][..], &["init", "-q", "--shared=group"]] {
            let dir = tempfile::tempdir().unwrap();
            git(&dir, init);
            let repo = Repo::discover(dir.path()).unwrap();
            let (store, id, objects) = (Store { repo: &repo }, "r".parse().unwrap(), ObjectBatch::new(&repo));
            let seal = || repo.reference(&seal_ref(&id)).unwrap().unwrap().to_string();
            store.transact(&id, &objects, |_| comment("first".into())).unwrap();
            let first = seal();
            store.transact(&id, &objects, |_| comment("theirs".into())).unwrap();
            let theirs = seal();
            git(&dir, &["update-ref", &seal_ref(&id), &first]);

            let mut seen = Vec::new();
            let decide = |run: Option<&Run>| {
                seen.push(comments(run).len());
                // A writer on another machine does not take our lock.
                git(&dir, &["update-ref", &seal_ref(&id), &theirs]);
                comment(format!("after {}", comments(run).len()))
            };
            store.transact(&id, &objects, decide).unwrap();

            assert_eq!(seen, [1, 2]);
            let run = store.open(&id).unwrap();
            assert_eq!(comments(Some(&run)), ["first", "theirs", "after 2"]);
            assert_eq!(run.damage_to_own_files().unwrap(), [""; 0]);
        }
    }
}
