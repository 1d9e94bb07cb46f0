//! The guard: sorts the changes that a scan found into work, which is in scope, and violations.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{
    path::RepoPath,
    scope::Scope,
    tree::{Change, ChangeKind, TreeEntry, change_at},
};

/// How a workspace differs from its base. Each list is sorted by path.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// How the working files differ from the base.
    pub working: Vec<Change>,
    /// How the index differs from the base.
    pub staged: Vec<Change>,
    /// How HEAD's tree differs from the base.
    pub committed: Vec<Change>,
    /// The changes that cannot be stored in a tree, such as a nested repository, each with the reason.
    pub unstorable: BTreeMap<RepoPath, ChangeKind>,
    /// Edited files that git calls unchanged, but only under attributes that are newer than the goal.
    pub masked_by_attributes: Vec<RepoPath>,
    /// New files that are ignored only by rules newer than the base.
    pub hidden_files: Vec<RepoPath>,
    /// New directories that only newer rules ignore as a whole, and ignored directories that the scope names.
    pub hidden_directories: Vec<RepoPath>,
}

/// The paths that were already dirty when a goal started. The worker is not blamed for them.
pub type Baseline = BTreeMap<RepoPath, BaselineEntry>;

/// The state of one dirty path when its goal started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BaselineEntry {
    /// The working file at that time, or `None` if it had been deleted. While the file stays like this,
    /// it does not count as changed. This field has no meaning if `as_base` is set.
    pub working: Option<TreeEntry>,
    /// The versions that the index and HEAD held, where they differed from the base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracked: Vec<Option<TreeEntry>>,
    /// Whether the path had no working change. It was dirty only in the index or HEAD, or it was
    /// something that a tree does not hold, such as an ignored path or a nested repository.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub as_base: bool,
    /// For an ignored path, the time at which the baseline was taken. A file written below the path
    /// after this time is the worker's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored_since: Option<jiff::Timestamp>,
}

impl BaselineEntry {
    /// An entry for a path that has no working change.
    pub(crate) fn same_as_base() -> Self {
        Self { working: None, tracked: Vec::new(), as_base: true, ignored_since: None }
    }

    /// Whether the working file already had the result of `change` when the goal started.
    fn had_in_working_file(&self, change: &Change) -> bool {
        !self.as_base && self.working == change.new
    }

    /// Whether the working file, the index or HEAD already had the result of `change`.
    fn had_anywhere(&self, change: &Change) -> bool {
        self.tracked.contains(&change.new) || self.had_in_working_file(change)
    }
}

/// A change that the guard refuses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The changed path, relative to the root of the repository.
    pub path: RepoPath,
    /// How the path changed.
    pub change: ChangeKind,
    /// Where the change is: `files`, `HEAD` or `index`. A change in several places is reported once.
    #[serde(rename = "in")]
    pub place: &'static str,
}

// The values of `Violation::place`.
const IN_FILES: &str = "files";
const IN_HEAD: &str = "HEAD";
const IN_INDEX: &str = "index";

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.path, self.change)?;
        if self.place != IN_FILES {
            write!(f, ", in {}", self.place)?;
        }
        f.write_str(")")
    }
}

/// The guard's decision on an [`Observation`]. Call [`Judgement::enforce`] to turn it into an error.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Judgement {
    /// The goal's work: the changes to working files in scope.
    pub changes: Vec<Change>,
    /// The changes outside the scope, sorted by path.
    pub violations: Vec<Violation>,
    /// The changes in scope that a patch cannot hold.
    pub unfreezable: Vec<Violation>,
    /// The paths that ignore rules keep out of the patch, and that the reviewer should know about.
    /// Directories end in a slash.
    pub ignored_paths: Vec<String>,
}

impl Observation {
    /// Returns a baseline of every changed path, except for those that `is_goal_work` selects.
    pub(crate) fn to_baseline(&self, is_goal_work: impl Fn(&RepoPath) -> bool) -> Baseline {
        let mut baseline = Baseline::new();
        for path in self.unstorable.keys() {
            baseline.insert(path.clone(), BaselineEntry::same_as_base());
        }
        for change in &self.working {
            let entry =
                BaselineEntry { working: change.new, as_base: false, ..BaselineEntry::same_as_base() };
            baseline.insert(change.path.clone(), entry);
        }
        for change in self.staged.iter().chain(&self.committed) {
            let entry = baseline.entry(change.path.clone()).or_insert_with(BaselineEntry::same_as_base);
            entry.tracked.push(change.new);
        }
        baseline.retain(|path, _| !is_goal_work(path));
        baseline
    }

    /// The changes to working files that were made after `baseline` was taken.
    pub fn edits<'a>(&'a self, baseline: &'a Baseline) -> impl Iterator<Item = &'a Change> {
        self.working.iter().filter(move |change| {
            !baseline.get(&change.path).is_some_and(|entry| entry.had_in_working_file(change))
        })
    }

    /// The staged and committed versions of files that the working files no longer hold.
    pub fn superseded(&self) -> impl Iterator<Item = &Change> {
        let versions = self.staged.iter().chain(&self.committed).filter(|change| change.new.is_some());
        versions.filter(|version| {
            change_at(&self.working, &version.path).is_none_or(|working| working.new != version.new)
        })
    }

    /// Sorts the changes into work and violations, and leaves out those that `baseline` already had.
    ///
    /// `in_place` means that the goal runs in the user's own checkout. The baseline then holds the
    /// user's uncommitted edits, so undoing one of them outside the scope is a violation too.
    pub fn judge(&self, scope: &Scope, baseline: &Baseline, in_place: bool) -> Judgement {
        let mut judgement = Judgement::default();
        // Only the first violation found at a path is reported, so the order of the steps below matters.
        let mut violations = BTreeMap::new();
        let mut refuse = |path: &RepoPath, change, place| {
            violations.entry(path.clone()).or_insert_with(|| Violation { path: path.clone(), change, place });
        };

        for (path, &change) in self.unstorable.iter().filter(|(path, _)| !baseline.contains_key(path)) {
            if scope.contains(path) {
                judgement.unfreezable.push(Violation { path: path.clone(), change, place: IN_FILES });
            } else {
                refuse(path, change, IN_FILES);
            }
        }
        for change in self.edits(baseline) {
            if scope.contains(&change.path) {
                judgement.changes.push(change.clone());
            } else {
                refuse(&change.path, change.kind(), IN_FILES);
            }
        }
        for (changes, place) in [(&self.committed, IN_HEAD), (&self.staged, IN_INDEX)] {
            for change in changes {
                let is_in_baseline =
                    baseline.get(&change.path).is_some_and(|entry| entry.had_anywhere(change));
                if !is_in_baseline && !scope.contains(&change.path) {
                    refuse(&change.path, change.kind(), place);
                }
            }
        }
        for path in self.masked_by_attributes.iter().filter(|path| !scope.contains(path)) {
            refuse(path, ChangeKind::Modified, IN_FILES);
        }
        for path in self.hidden_files.iter().filter(|path| !baseline.contains_key(path)) {
            if scope.contains(path) {
                judgement.ignored_paths.push(path.to_string());
            } else {
                refuse(path, ChangeKind::Hidden, IN_FILES);
            }
        }
        if in_place {
            for path in self.reverted_paths(baseline).filter(|path| !scope.contains(path)) {
                refuse(path, ChangeKind::Reverted, IN_FILES);
            }
        }

        judgement.ignored_paths.extend(self.hidden_directories.iter().map(|path| format!("{path}/")));
        judgement.ignored_paths.sort();
        judgement.violations = violations.into_values().collect();
        judgement
    }

    /// The paths whose working file differed from the base in `baseline`, and no longer does.
    fn reverted_paths<'a>(&'a self, baseline: &'a Baseline) -> impl Iterator<Item = &'a RepoPath> {
        let still_dirty: BTreeSet<_> =
            self.working.iter().map(|change| &change.path).chain(&self.hidden_files).collect();
        baseline
            .iter()
            .filter(move |(path, entry)| !entry.as_base && !still_dirty.contains(path))
            .map(|(path, _)| path)
    }
}
