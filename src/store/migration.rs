//! Migrates a run from format 1, the first time that it is opened.
//!
//! Format 1 kept each package at the top of the seal, beside one ledger of all goals. Its journals held
//! the local facts, and `drive` returned work with a comment. The migration is one move of the seal.

use serde_json::{Map, Value};

use super::{Package, Run, Store, changed_meanwhile, ledger_file, seal::NextSeal, seal_ref};
use crate::{
    Error, Result,
    git::{ObjectBatch, RefMove, RefsMoved},
    model::{
        event::Event,
        files::{JOURNAL, LEDGER},
        goal::Status,
        ids::{Digest, GoalId, RunId},
        journal,
        path::RepoPath,
    },
    os::{
        disk::{self, SyncBatch},
        lock::Lock,
    },
};

/// The keys of a format 1 event that are local facts now.
const LOCAL_KEYS: [&str; 2] = ["place", "rescuedPath"];
/// How the comment began with which `drive` returned work.
const RETURNED: &str = "Returned to the worker: ";

impl<'r> Store<'r> {
    /// Replaces the seal of `old`, and returns the run at the new one.
    pub(super) fn migrate(&self, old: &Run<'r>, lock: &Lock) -> Result<Run<'r>> {
        let id = &old.id;
        let ledger = old.file(LEDGER)?;
        if ledger_file::schema_version(&ledger)? != Some(ledger_file::VERSION) {
            return Err(Error::tampered(format!("{} is not the seal of a run", seal_ref(id))));
        }
        let mut objects = ObjectBatch::new(self.repo);
        let mut needed = SyncBatch::default();
        let mut next = NextSeal::after(None, &mut objects)?;
        // A journal that was edited on disk stays as it is, for `doctor` to report and to set aside.
        let mut intact_journals = Vec::new();
        for goal in ledger_file::goal_ids(&ledger)? {
            let old_journal = self.copy_package(old, &goal, &mut next)?;
            let package = self.upgrade_package(id, &goal, &old_journal, &mut needed)?;
            let commits = package.entries.iter().flat_map(|entry| entry.event.commits());
            next.keep_commits(commits.filter(|commit| self.repo.has(*commit)));
            next.put_package_file(&goal, JOURNAL, package.journal())?;
            next.put_summary(&package.goal)?;
            if disk::has_digest(&package.path(JOURNAL), &Digest::of(&old_journal), old_journal.len() as u64)?
                == Some(true)
            {
                intact_journals.push(goal);
            }
        }
        let run_journal = upgrade_run_journal(&old.file(JOURNAL)?)?;
        if !run_journal.is_empty() {
            next.put_run_journal(run_journal)?;
        }
        // The new seal does not descend from the old one, whose journals have the local facts in them.
        let seal = next.finish(&format!("Migrate {id} to format 2"), jiff::Timestamp::now())?;

        // The old release may have been killed in the middle of a change.
        let (unfinished, _) = self.unfinished_change(id)?;
        self.note_unfinished_change(id, &unfinished, &intact_journals, &mut needed)?;
        let moves = [RefMove { name: seal_ref(id), old: Some(old.seal), new: seal, reflog: true }];
        match self.repo.move_own_refs(&moves, &objects, needed, lock)? {
            RefsMoved::Yes(moved) => moved.sync()?,
            RefsMoved::LostRace => return Err(changed_meanwhile(id)),
        }
        tracing::debug!(target: "work_package::store", "migrated run {id} to format 2");
        self.recover(id, lock)?.ok_or_else(|| changed_meanwhile(id))
    }

    /// Puts the files of a goal's package in the next seal, apart from its journal, which is returned.
    fn copy_package(&self, old: &Run, goal: &GoalId, next: &mut NextSeal) -> Result<Vec<u8>> {
        let no_journal = || Error::tampered(format!("the seal has no journal of {goal}"));
        let package = old.top.get(goal.as_str().as_bytes()).ok_or_else(no_journal)?;
        for file in self.repo.files_of(package.id)? {
            next.set_package_file(goal, &file.path.to_string(), file.new);
        }
        self.repo.file_at(package.id, &RepoPath::new(JOURNAL))?.ok_or_else(no_journal)
    }

    /// Reads a goal's journal of format 1 or 2. The local facts in it are written to this machine's files.
    pub(super) fn upgrade_package(
        &self,
        run: &RunId,
        goal: &GoalId,
        journal: &[u8],
        written: &mut SyncBatch,
    ) -> Result<Package> {
        let mut upgraded = Vec::new();
        let mut state = self.new_package(run, goal).goal;
        for line in journal.split_inclusive(|&byte| byte == b'\n') {
            let line = upgrade_line(line, |entry| {
                if state.status == Status::InProgress {
                    turn_comment_into_return(entry);
                }
                let facts = take_local_facts(entry);
                if !facts.is_empty() {
                    let json = Value::Object(facts).to_string();
                    self.local().write_facts(run, json.as_bytes(), written)?;
                    entry.insert("local".into(), Digest::of(json).as_str().into());
                }
                Ok(())
            })?;
            for entry in journal::parse::<Event>(&line)? {
                state.apply(&entry)?;
            }
            upgraded.extend(line);
        }
        self.package_with_journal(run, goal, upgraded)
    }
}

/// The events of a run's own journal are the same in both formats.
pub(super) fn upgrade_run_journal(journal: &[u8]) -> Result<Vec<u8>> {
    let lines = journal.split_inclusive(|&byte| byte == b'\n').map(|line| upgrade_line(line, |_| Ok(())));
    Ok(lines.collect::<Result<Vec<_>>>()?.concat())
}

/// Gives a line of format 1 the new version, and lets `edit` change it. Any other line stays as it is.
fn upgrade_line(line: &[u8], edit: impl FnOnce(&mut Map<String, Value>) -> Result<()>) -> Result<Vec<u8>> {
    match serde_json::from_slice::<Map<String, Value>>(line) {
        Ok(mut entry) if entry.get("v") == Some(&1.into()) => {
            entry.insert("v".into(), 2.into());
            edit(&mut entry)?;
            Ok(format!("{}\n", Value::Object(entry)).into_bytes())
        }
        _ => Ok(line.to_vec()),
    }
}

fn take_local_facts(entry: &mut Map<String, Value>) -> Map<String, Value> {
    let facts = LOCAL_KEYS.into_iter().filter_map(|key| entry.shift_remove_entry(key));
    facts.filter(|(_, value)| !value.is_null()).collect()
}

fn turn_comment_into_return(entry: &mut Map<String, Value>) {
    let is_comment = entry.get("event") == Some(&"commented".into());
    let reason = entry.get("text").and_then(|text| text.as_str()?.strip_prefix(RETURNED)).map(Value::from);
    if is_comment && let Some(reason) = reason {
        entry.shift_remove("text");
        entry.insert("event".into(), "returned".into());
        entry.insert("reason".into(), reason);
    }
}
