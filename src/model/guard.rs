//! Judges what a scan saw against a scope.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{
    path::RepoPath,
    scope::Scope,
    text::{counted, some_of},
    tree::{Change, ChangeKind, TreeEntry, change_at},
};
use crate::{Code, Detail, Error, Result};

/// How a workspace differs from its base. Each list is sorted by path.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Observation {
    /// In the working files.
    pub working: Vec<Change>,
    /// In the index.
    pub staged: Vec<Change>,
    /// In HEAD's tree.
    pub committed: Vec<Change>,
    /// What no tree can hold, such as a nested repository.
    pub foreign: BTreeMap<RepoPath, ChangeKind>,
    /// Files that git calls unchanged only under attributes that are newer than the goal.
    pub disguised: Vec<RepoPath>,
    /// New files that only later ignore rules hide.
    pub hidden_files: Vec<RepoPath>,
    /// New directories that later ignore rules hide whole, and ignored ones that the scope names.
    pub hidden_directories: Vec<RepoPath>,
}

/// A path that was already dirty when its goal started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BaselineEntry {
    /// What the working files held. While they still do, the path is forgiven.
    pub working: Option<TreeEntry>,
    /// What the index and HEAD held, where that was something else again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracked: Vec<Option<TreeEntry>>,
    /// Whether the working file was the base's, and the dirt only in git or no file at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub as_base: bool,
    /// For an ignored path, when it was found there. What is written in it later is the worker's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored_since: Option<jiff::Timestamp>,
}

/// The dirt that a goal is not to blame for.
pub type Baseline = BTreeMap<RepoPath, BaselineEntry>;

/// A change that the guard refuses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Violation {
    /// The path.
    pub path: RepoPath,
    /// How it changed.
    pub change: ChangeKind,
    /// Where the change was seen first: `files`, `index` or `HEAD`.
    #[serde(rename = "in")]
    pub place: &'static str,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.path, self.change)?;
        if self.place != FILES {
            write!(f, ", in {}", self.place)?;
        }
        f.write_str(")")
    }
}

const FILES: &str = "files";

/// What the guard makes of an observation.
#[derive(Debug, Clone, Default)]
pub struct Judgement {
    /// The work: changes to working files in scope.
    pub changes: Vec<Change>,
    /// Changes outside the scope.
    pub violations: Vec<Violation>,
    /// Changes in scope that a patch cannot hold.
    pub unfreezable: Vec<Violation>,
    /// What later ignore rules hide, for the reviewer to see. Directories end in a slash.
    pub ignored_paths: Vec<String>,
}

impl Observation {
    /// All of it as dirt, but for the paths that `counts` as the goal's work.
    pub fn as_dirt(&self, counts: impl Fn(&RepoPath) -> bool) -> Baseline {
        let untouched =
            || BaselineEntry { working: None, tracked: Vec::new(), as_base: true, ignored_since: None };
        let mut dirt: Baseline = self.foreign.keys().map(|path| (path.clone(), untouched())).collect();
        for change in &self.working {
            dirt.insert(
                change.path.clone(),
                BaselineEntry { working: change.new, as_base: false, ..untouched() },
            );
        }
        for change in self.staged.iter().chain(&self.committed) {
            dirt.entry(change.path.clone()).or_insert_with(untouched).tracked.push(change.new);
        }
        dirt.retain(|path, _| !counts(path));
        dirt
    }

    /// The changes to working files that are not forgiven.
    pub fn edits<'a>(&'a self, baseline: &'a Baseline) -> impl Iterator<Item = &'a Change> {
        let stays = |change: &Change, dirt: &BaselineEntry| !dirt.as_base && dirt.working == change.new;
        self.working.iter().filter(move |c| !baseline.get(&c.path).is_some_and(|dirt| stays(c, dirt)))
    }

    /// Versions that only the index or HEAD holds: the working file has moved on from them.
    pub fn superseded(&self) -> impl Iterator<Item = &Change> {
        let tracked = self.staged.iter().chain(&self.committed).filter(|change| change.new.is_some());
        tracked.filter(|c| change_at(&self.working, &c.path).is_none_or(|working| working.new != c.new))
    }

    /// Sorts it into work and violations. `in_place` says that the dirt is the user's own, so
    /// that wiping it out is a violation too.
    pub fn judge(&self, scope: &Scope, baseline: &Baseline, in_place: bool) -> Judgement {
        let mut judgement = Judgement::default();
        let mut violations = BTreeMap::new();
        let mut refuse = |path: &RepoPath, change, place| {
            if !scope.contains(path) {
                let violation = || Violation { path: path.clone(), change, place };
                violations.entry(path.clone()).or_insert_with(violation);
            }
        };
        for (path, &change) in self.foreign.iter().filter(|(path, _)| !baseline.contains_key(path)) {
            refuse(path, change, FILES);
            if scope.contains(path) {
                judgement.unfreezable.push(Violation { path: path.clone(), change, place: FILES });
            }
        }
        for change in self.edits(baseline) {
            refuse(&change.path, change.kind(), FILES);
            if scope.contains(&change.path) {
                judgement.changes.push(change.clone());
            }
        }
        for (changes, place) in [(&self.committed, "HEAD"), (&self.staged, "index")] {
            let stays = |change: &Change, dirt: &BaselineEntry| {
                dirt.tracked.contains(&change.new) || (!dirt.as_base && dirt.working == change.new)
            };
            for change in changes.iter().filter(|c| !baseline.get(&c.path).is_some_and(|d| stays(c, d))) {
                refuse(&change.path, change.kind(), place);
            }
        }
        self.disguised.iter().for_each(|path| refuse(path, ChangeKind::Modified, FILES));
        for path in self.hidden_files.iter().filter(|path| !baseline.contains_key(path)) {
            refuse(path, ChangeKind::Hidden, FILES);
            if scope.contains(path) {
                judgement.ignored_paths.push(path.to_string());
            }
        }
        if in_place {
            let still_dirty: BTreeSet<_> =
                self.working.iter().map(|c| &c.path).chain(&self.hidden_files).collect();
            let gone = baseline.iter().filter(|(path, dirt)| !dirt.as_base && !still_dirty.contains(path));
            gone.for_each(|(path, _)| refuse(path, ChangeKind::Reverted, FILES));
        }
        judgement.ignored_paths.extend(self.hidden_directories.iter().map(|path| format!("{path}/")));
        judgement.ignored_paths.sort();
        judgement.violations = violations.into_values().collect();
        judgement
    }
}

impl Judgement {
    /// Refuses with every violation, or else with all that cannot be frozen.
    pub fn enforce(&self) -> Result<()> {
        let mut too_large = self.unfreezable.clone();
        too_large.retain(|violation| violation.change == ChangeKind::TooLarge);
        let (code, found, what, hint) = if !self.violations.is_empty() {
            let hint = "Undo these changes, in commits and the index too, or ask the scheduler to run \
                        `work-package scope --add PATH --reason TEXT`.";
            (Code::OutOfScope, &self.violations, "changed outside the scope", hint)
        } else if !too_large.is_empty() {
            let hint = "Take it out of the work, or store it with Git LFS. The scheduler can raise `fileLimit` in \
                        .agent/work-package.json.";
            (Code::TooLarge, &too_large, "grew past the `fileLimit`", hint)
        } else if !self.unfreezable.is_empty() {
            let hint = "Commit edits inside a submodule there. Remove a nested repository's `.git`, \
                        or add it with `git submodule add`. Rename a file that git will not store.";
            (Code::Unfreezable, &self.unfreezable, "cannot be held by a patch", hint)
        } else {
            return Ok(());
        };
        let paths: Vec<_> = found.iter().map(|violation| &violation.path).collect();
        let message = format!("{} {what}: {}", counted(paths.len(), "path"), some_of(&paths));
        Err(Error::new(code, message, hint).with_detail(Detail::Violations(found.to_vec())))
    }
}
