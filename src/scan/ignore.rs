//! Rules in gitignore syntax, stacked by directory as git stacks them.

use std::{path::Path, sync::Arc};

use bstr::ByteSlice;
use gix_ignore::glob::{Pattern, pattern::Case, wildmatch};

use crate::{Result, git::GitConfig, model::path::RepoPath, os::disk};

pub const GITIGNORE: &[u8] = b".gitignore";

/// The rules in force in one directory.
#[derive(Clone)]
pub struct Rules {
    innermost: Option<Arc<Layer>>,
    case: Case,
    /// Whether the directory is itself ignored, and all below it with it.
    pub hidden: bool,
}

struct Layer {
    directory: RepoPath,
    patterns: Vec<Pattern>,
    outer: Option<Arc<Layer>>,
}

impl Rules {
    /// The rules of one file that stands at the root.
    pub fn new(text: impl AsRef<[u8]>, ignore_case: bool) -> Self {
        let case = if ignore_case { Case::Fold } else { Case::Sensitive };
        Self { innermost: None, case, hidden: false }.enter(&RepoPath::default(), text.as_ref())
    }

    /// The rules in `directory`, which lies in this one, and whose `.gitignore` holds `text`.
    pub fn enter(&self, directory: &RepoPath, text: &[u8]) -> Self {
        let patterns: Vec<_> = gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect();
        let innermost = match self.innermost.clone() {
            outer if patterns.is_empty() => outer,
            outer => Some(Arc::new(Layer { directory: directory.clone(), patterns, outer })),
        };
        Self { innermost, case: self.case, hidden: !directory.is_root() && self.ignores(directory, true) }
    }

    /// What the last rule that matches `path` says.
    fn verdict(&self, path: &RepoPath, is_directory: bool) -> Option<bool> {
        std::iter::successors(self.innermost.as_ref(), |layer| layer.outer.as_ref()).find_map(|layer| {
            let rest = path.below(&layer.directory)?.as_bstr();
            let name = rest.rfind_byte(b'/').map(|slash| slash + 1);
            let matches = |pattern: &&Pattern| {
                pattern.matches_repo_relative_path(
                    rest,
                    name,
                    Some(is_directory),
                    self.case,
                    wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
                )
            };
            layer.patterns.iter().rfind(matches).map(|pattern| !pattern.is_negative())
        })
    }

    /// Whether `path`, which lies in this directory, is ignored.
    pub fn ignores(&self, path: &RepoPath, is_directory: bool) -> bool {
        self.hidden || self.verdict(path, is_directory) == Some(true)
    }

    /// Whether the rules pick `path`, at any depth. The rule for the nearest directory above it
    /// decides where none matches the path itself, as in a sparse checkout.
    pub fn selects(&self, path: &RepoPath, is_directory: bool) -> bool {
        let above =
            || path.ancestors().collect::<Vec<_>>().iter().rev().find_map(|above| self.verdict(above, true));
        self.verdict(path, is_directory).or_else(above) == Some(true)
    }

    /// Whether the `.gitignore` of `directory`, which these rules have entered, hides all in it.
    pub fn hide_all_of(&self, directory: &RepoPath) -> bool {
        let own = self.innermost.as_ref().filter(|layer| layer.directory == *directory);
        let last_word = own
            .into_iter()
            .flat_map(|layer| layer.patterns.iter().rev().take_while(|pattern| !pattern.is_negative()));
        last_word
            .into_iter()
            .any(|pattern| matches!(&*pattern.to_string(), "*" | "**" | "/*" | "/**" | "**/*"))
    }

    /// Whether `path`, at any depth below `root`, is ignored by these rules and the files on the way.
    pub fn ignore_in(&self, root: &Path, path: &RepoPath, is_directory: bool) -> Result<bool> {
        let mut rules = self.clone();
        for directory in [RepoPath::default()].into_iter().chain(path.ancestors()) {
            rules = rules.enter(&directory, &text_in(root, &directory)?);
        }
        Ok(rules.ignores(path, is_directory))
    }
}

/// Which files a checkout has on disk.
pub struct Sparseness(Option<Rules>);

impl Sparseness {
    pub fn of(config: &GitConfig) -> Result<Self> {
        Ok(Self(config.sparse_patterns()?.map(|patterns| Rules::new(patterns, false))))
    }

    pub fn is_sparse(&self) -> bool {
        self.0.is_some()
    }

    pub fn leaves_out(&self, path: &RepoPath) -> bool {
        self.0.as_ref().is_some_and(|rules| !rules.selects(path, false))
    }
}

/// The `.gitignore` of a directory. Like git, this follows no link to one.
pub fn text_in(root: &Path, directory: &RepoPath) -> Result<Vec<u8>> {
    Ok(disk::read_regular(&root.join(directory.join(GITIGNORE)))?.unwrap_or_default())
}
