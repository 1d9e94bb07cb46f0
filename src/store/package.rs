//! One goal's package, with the changes to it that are not sealed yet.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use super::{Author, Run, Store};
use crate::{
    Code, Error, Result,
    model::{
        event::{AgentRole, Event},
        files,
        goal::Goal,
        ids::{Digest, GoalId, ObjectId, RunId},
        journal::{self, Entry},
        limits::{self, Limit},
        local::LocalFacts,
        scope::Scope,
    },
    os::disk,
};

/// A goal with its journal and its directory.
#[derive(Clone)]
pub struct Package {
    /// The state after all of `entries`.
    pub goal: Goal,
    /// The sealed entries, and after them the new ones.
    pub entries: Vec<Entry<Event>>,
    pub dir: PathBuf,
    /// The bytes of the sealed entries, and how many entries that is.
    sealed_journal: Vec<u8>,
    sealed_count: usize,
    /// The seal that `sealed_journal` was read from.
    pub(super) read_from: Option<ObjectId>,
    pub(super) unsealed: UnsealedFiles,
    /// The files that will go with the next event.
    attached: BTreeMap<String, Digest>,
}

/// The content that the new entries refer to.
#[derive(Clone, Default)]
pub(super) struct UnsealedFiles {
    /// By path in the package.
    pub files: BTreeMap<String, (Digest, Arc<Vec<u8>>)>,
    /// Each is the JSON of some [`LocalFacts`].
    pub local_facts: Vec<Vec<u8>>,
}

impl Store<'_> {
    /// The package of a goal that does not exist yet.
    pub fn new_package(&self, run: &RunId, goal: &GoalId) -> Package {
        Package {
            goal: Goal::new(run.clone(), goal.clone()),
            entries: Vec::new(),
            dir: self.run_dir(run).join(goal.as_str()),
            sealed_journal: Vec::new(),
            sealed_count: 0,
            read_from: None,
            unsealed: UnsealedFiles::default(),
            attached: BTreeMap::new(),
        }
    }

    /// The package whose sealed journal is `journal`.
    pub(super) fn package_with_journal(
        &self,
        run: &RunId,
        goal: &GoalId,
        journal: Vec<u8>,
    ) -> Result<Package> {
        let mut package = self.new_package(run, goal);
        package.entries = journal::parse(&journal)?;
        package.sealed_count = package.entries.len();
        package.sealed_journal = journal;
        for entry in &package.entries {
            package.goal.apply(entry)?;
        }
        let facts = self.local().read_facts(run, package.goal.workspace_digest.as_ref())?;
        package.goal.set_workspace(facts.workspace);
        Ok(package)
    }
}

/// Reading.
impl Package {
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn round_path(&self, round: usize, name: &str) -> PathBuf {
        self.path(&files::round_file(round, name))
    }

    /// The directory in which an agent inside `exec` writes its report or verdict.
    pub fn outbox(&self, role: AgentRole) -> PathBuf {
        self.path(&format!("outbox/{role}"))
    }

    /// The form in that directory that an agent in this role fills in.
    pub fn form_in_outbox(&self, role: AgentRole) -> PathBuf {
        self.outbox(role).join(match role {
            AgentRole::Worker => files::REPORT,
            AgentRole::Reviewer => files::VERDICT,
        })
    }

    /// What the journal's file should hold.
    pub fn journal(&self) -> Vec<u8> {
        let new_lines: String = self.new_entries().iter().map(Entry::to_line).collect();
        [&self.sealed_journal, new_lines.as_bytes()].concat()
    }

    /// The journal and every other file that nobody may edit, each with its digest.
    pub fn read_only_files(&self) -> Vec<(String, Digest)> {
        let others = self.goal.files.clone().into_iter().filter(|(name, _)| !files::is_form(name));
        [(files::JOURNAL.to_owned(), Digest::of(self.journal()))].into_iter().chain(others).collect()
    }

    /// The most bytes that we can have written to this file. A larger one need not be read to know that it differs.
    pub fn size_limit(&self, name: &str) -> u64 {
        match name {
            files::JOURNAL => self.sealed_journal.len() as u64,
            _ if name.ends_with("patch") => u64::MAX,
            _ => limits::EVIDENCE.max,
        }
    }

    /// The worker's report as it is on disk now. A report that is missing is empty.
    pub fn report(&self) -> Result<Vec<u8>> {
        Ok(self.form(files::REPORT, limits::REPORT)?.unwrap_or_default())
    }

    /// A form as it is on disk now. A link in its place is refused, since it could lead to any of the user's files.
    pub fn form(&self, name: &str, limit: Limit) -> Result<Option<Vec<u8>>> {
        let path = self.path(name);
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            let message = format!("{} is not a regular file", path.display());
            return Err(Error::tampered(message).with_hint("Put a regular file in its place."));
        }
        disk::read_with_limit(&path, limit)
    }
}

/// Changing. Nothing is stored until the package is part of a transaction.
impl Package {
    /// Adds a file that goes with the next event, under each of `names`.
    pub fn attach(&mut self, names: &[&str], content: impl Into<Vec<u8>>) -> Digest {
        let content = Arc::new(content.into());
        let digest = Digest::of(&**content);
        for &name in names {
            self.attached.insert(name.to_owned(), digest.clone());
            self.unsealed.files.insert(name.to_owned(), (digest.clone(), content.clone()));
        }
        digest
    }

    /// Adds the scope's file, which goes with the next event.
    pub fn attach_scope(&mut self, scope: &Scope) {
        self.attach(&[files::PATHS], format!("{:#}\n", serde_json::json!(scope)));
    }

    /// Adds an event that has no local facts.
    pub fn record(&mut self, author: &Author, event: Event) -> Result<()> {
        self.record_with_facts(author, event, LocalFacts::default())
    }

    pub fn record_with_facts(&mut self, author: &Author, event: Event, facts: LocalFacts) -> Result<()> {
        let mut entry = author.entry(event)?;
        self.attach_report_if_edited();
        entry.files = std::mem::take(&mut self.attached);
        if facts != LocalFacts::default() {
            let json = serde_json::to_vec(&facts).map_err(|error| {
                Error::new(Code::BadInput, error.to_string(), "Keep worktrees at a path that is valid UTF-8.")
            })?;
            entry.local = Some(Digest::of(&json));
            self.unsealed.local_facts.push(json);
        }
        self.goal.apply(&entry)?;
        if facts.workspace.is_some() {
            self.goal.set_workspace(facts.workspace);
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Every event takes the latest report into the seal, so that `git clean` cannot lose it.
    fn attach_report_if_edited(&mut self) {
        if self.sealed_count > 0
            && let Ok(Some(report)) = self.form(files::REPORT, limits::REPORT)
            && self.goal.files.get(files::REPORT) != Some(&Digest::of(&report))
        {
            self.attach(&[files::REPORT], report);
        }
    }

    /// The entries that are not sealed.
    pub(super) fn new_entries(&self) -> &[Entry<Event>] {
        &self.entries[self.sealed_count..]
    }

    pub fn is_changed(&self) -> bool {
        !self.new_entries().is_empty()
    }

    pub(super) fn mark_sealed(&mut self) {
        self.read_from = None;
        self.sealed_journal = self.journal();
        self.sealed_count = self.entries.len();
        self.unsealed = UnsealedFiles::default();
    }

    /// This package with its new entries moved after whatever `run` has gained since the package was read.
    ///
    /// That is right only if one side has nothing but notes. Otherwise the new entries were decided on
    /// a state that is gone, and this returns `None`.
    pub fn replayed_on(&self, run: Option<&Run>) -> Result<Option<Self>> {
        if run.is_some_and(|run| self.read_from == Some(run.seal)) {
            return Ok(Some(self.clone()));
        }
        let id = &self.goal.id;
        let journal = match run {
            Some(run) => run.package_file(id, files::JOURNAL)?.unwrap_or_default(),
            None => Vec::new(),
        };
        if journal == self.sealed_journal {
            return Ok(Some(self.clone()));
        }
        let Some(run) = run.filter(|_| journal.starts_with(&self.sealed_journal)) else {
            let message = format!("run {} was removed while this command ran", self.goal.run);
            return Err(Error::new(Code::UnknownRun, message, "`work-package status` lists the runs."));
        };
        let mut latest = run.store.package_with_journal(&run.id, id, journal)?;
        let only_notes = |entries: &[Entry<Event>]| entries.iter().all(|entry| entry.event.is_note());
        if !only_notes(self.new_entries()) && !only_notes(&latest.entries[self.sealed_count..]) {
            return Ok(None);
        }
        for entry in self.new_entries() {
            latest.goal.apply(entry)?;
            latest.entries.push(entry.clone());
        }
        if latest.goal.workspace_digest == self.goal.workspace_digest {
            latest.goal.set_workspace(self.goal.workspace.clone());
        }
        latest.unsealed = self.unsealed.clone();
        Ok(Some(latest))
    }
}
