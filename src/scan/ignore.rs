//! Matches paths against rules in gitignore syntax. As in git, the file in a deeper directory wins.

use std::{iter, path::Path, sync::Arc};

use bstr::ByteSlice;
use gix_ignore::glob::{Pattern, pattern::Case, wildmatch};

use crate::{Result, git::GitConfig, model::path::RepoPath, os::disk};

pub(super) const GITIGNORE: &[u8] = b".gitignore";

/// The rules that apply in one directory: its own, and those of the directories above it.
#[derive(Clone)]
pub struct IgnoreRules {
    /// The nearest file that has any patterns. It links to the files further up.
    innermost: Option<Arc<IgnoreFile>>,
    case: Case,
    /// Whether the directory itself is ignored. If so, no rule can bring back a path below it.
    pub(super) directory_is_ignored: bool,
}

/// The patterns of one `.gitignore` or excludes file.
struct IgnoreFile {
    /// The directory that the patterns are relative to.
    directory: RepoPath,
    patterns: Vec<Pattern>,
    outer: Option<Arc<IgnoreFile>>,
}

impl IgnoreRules {
    /// Parses `text` as an ignore file in the root directory.
    pub fn new(text: impl AsRef<[u8]>, ignore_case: bool) -> Self {
        let case = if ignore_case { Case::Fold } else { Case::Sensitive };
        let no_rules = Self { innermost: None, case, directory_is_ignored: false };
        no_rules.enter(&RepoPath::default(), text.as_ref())
    }

    /// Returns the rules of the subdirectory `directory`, whose `.gitignore` holds `text`.
    pub(super) fn enter(&self, directory: &RepoPath, text: &[u8]) -> Self {
        let patterns: Vec<_> = gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect();
        let outer = self.innermost.clone();
        let innermost = if patterns.is_empty() {
            outer
        } else {
            Some(Arc::new(IgnoreFile { directory: directory.clone(), patterns, outer }))
        };
        let directory_is_ignored = !directory.is_root() && self.ignores(directory, true);
        Self { innermost, case: self.case, directory_is_ignored }
    }

    /// Whether `path` is ignored. It must lie directly in the directory that these rules are for.
    pub(super) fn ignores(&self, path: &RepoPath, is_directory: bool) -> bool {
        self.directory_is_ignored || self.deciding_pattern(path, is_directory).is_some_and(is_positive)
    }

    /// Whether `path`, at any depth in the checkout at `root`, is ignored. Besides these rules, this
    /// reads the `.gitignore` of every directory above `path`.
    pub fn ignores_in_checkout(&self, root: &Path, path: &RepoPath, is_directory: bool) -> Result<bool> {
        let mut rules = self.clone();
        for directory in directories_above(path) {
            rules = rules.enter(&directory, &read_gitignore(root, &directory)?);
        }
        Ok(rules.ignores(path, is_directory))
    }

    /// Whether the patterns select `path`, at any depth, as those of a sparse checkout do. If no pattern
    /// matches the path itself, the nearest directory above it that has a match decides.
    pub fn selects(&self, path: &RepoPath, is_directory: bool) -> bool {
        if let Some(pattern) = self.deciding_pattern(path, is_directory) {
            return is_positive(pattern);
        }
        let ancestors: Vec<_> = path.ancestors().collect();
        ancestors.iter().rev().find_map(|above| self.deciding_pattern(above, true)).is_some_and(is_positive)
    }

    /// Whether the `.gitignore` of `directory` has a pattern such as `*`, with no `!` pattern after it.
    /// These rules must be the ones for `directory`.
    pub(super) fn ignores_everything_in(&self, directory: &RepoPath) -> bool {
        let Some(file) = &self.innermost else { return false };
        if file.directory != *directory {
            return false;
        }
        let mut after_last_negation = file.patterns.iter().rev().take_while(|pattern| is_positive(pattern));
        after_last_negation.any(|pattern| matches!(&*pattern.to_string(), "*" | "**" | "/*" | "/**" | "**/*"))
    }

    /// The last pattern that matches `path`, in the innermost file that has a match.
    fn deciding_pattern(&self, path: &RepoPath, is_directory: bool) -> Option<&Pattern> {
        let mut files = iter::successors(self.innermost.as_ref(), |file| file.outer.as_ref());
        files.find_map(|file| {
            let relative_path = path.relative_to(&file.directory)?.as_bstr();
            let name_start = relative_path.rfind_byte(b'/').map(|slash| slash + 1);
            file.patterns.iter().rfind(|pattern| {
                pattern.matches_repo_relative_path(
                    relative_path,
                    name_start,
                    Some(is_directory),
                    self.case,
                    wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
                )
            })
        })
    }
}

/// Whether `pattern` lacks the leading `!` that makes an exception.
fn is_positive(pattern: &Pattern) -> bool {
    !pattern.is_negative()
}

/// The patterns of a sparse checkout, which say which tracked files are on disk. A full checkout has none.
pub struct Sparseness(Option<IgnoreRules>);

impl Sparseness {
    pub fn of(config: &GitConfig) -> Result<Self> {
        Ok(Self(config.sparse_patterns()?.map(|patterns| IgnoreRules::new(patterns, false))))
    }

    pub fn is_sparse(&self) -> bool {
        self.0.is_some()
    }

    /// Whether git keeps the file at `path` off the disk.
    pub fn leaves_out(&self, path: &RepoPath) -> bool {
        self.0.as_ref().is_some_and(|rules| !rules.selects(path, false))
    }
}

/// Reads the `.gitignore` of `directory`. A missing one is empty, and so is a symbolic link, as in git.
pub(super) fn read_gitignore(root: &Path, directory: &RepoPath) -> Result<Vec<u8>> {
    Ok(disk::read_regular(&root.join(directory.join(GITIGNORE)))?.unwrap_or_default())
}

/// The directories whose `.gitignore` applies to `path`, starting with the root.
pub(super) fn directories_above(path: &RepoPath) -> impl Iterator<Item = RepoPath> {
    iter::once(RepoPath::default()).chain(path.ancestors())
}
