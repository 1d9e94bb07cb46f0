//! A goal's scope: the allowlist of paths that the goal may change.

pub(super) mod glob;
mod grant;
#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use bstr::ByteSlice;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ids::Digest, limits, path::RepoPath};
use crate::{Code, Detail, Error, Result};

pub use self::{glob::is_glob, grant::Grant};

/// The directory that holds all packages, relative to the main checkout. No scope includes it.
pub const RUN_DIRECTORY: &str = ".scratch/work-packages";

/// The paths that a goal may change. Entries are normalised, unique and sorted by their bytes.
/// An entry that starts with `!` is an exclusion.
///
/// The default scope is empty. Report-only goals have it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Scope {
    /// Clones share this and `compiled`, because a scope can be large and a goal is cloned often.
    entries: Arc<[String]>,
    /// Compiled on first use, because most commands load many scopes and match against few.
    #[serde(skip)]
    compiled: Arc<OnceLock<CompiledScope>>,
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl Scope {
    /// Validates and normalises the entries that a user wrote.
    pub fn new<S: AsRef<str>>(entries: &[S]) -> Result<Self> {
        limits::SCOPE_ENTRIES.check(entries.len())?;
        let mut entries =
            entries.iter().map(|entry| Self::normalise(entry.as_ref())).collect::<Result<Vec<_>>>()?;
        entries.sort();
        entries.dedup();
        if entries.iter().all(|entry| is_exclusion(entry)) {
            return Err(bad_scope(
                "the scope is empty".into(),
                "List at least one path that the goal may change.",
            ));
        }

        let mut glob_count = 0;
        for entry in entries.iter().filter(|entry| is_glob(entry)) {
            for pattern in glob::expand_braces(entry.trim_start_matches('!'))? {
                validate_path(entry, &pattern)?;
                glob_count += 1;
            }
            limits::SCOPE_GLOBS.check(glob_count)?;
        }

        let mut scope = Self { entries: entries.into(), compiled: Arc::default() };
        // Only a glob can fail to compile. Compile now, so that the user hears of the failure.
        if glob_count > 0 {
            scope.compiled = Arc::new(scope.compile()?.into());
        }
        Ok(scope)
    }

    /// Parses a scope file, which is a JSON array of entries.
    pub fn entries_from_json(text: &str) -> Result<Vec<String>> {
        serde_json::from_str(text).map_err(|error| {
            let hint =
                r#"Write a JSON array of paths with forward slashes, such as ["src", "tests/api.rs"]."#;
            Error::new(Code::BadInput, error.to_string(), hint).with_detail(Detail::Line(error.line()))
        })
    }

    /// Validates one entry, and returns it in the form that a scope stores.
    pub fn normalise(entry: &str) -> Result<String> {
        limits::SCOPE_ENTRY.check(entry.len())?;
        limits::GLOB_WILDCARDS.check(entry.matches(['*', '?', '{']).count())?;
        let (negation, path) = match entry.trim().strip_prefix('!') {
            Some(path) => ("!", path.trim_start()),
            None => ("", entry.trim()),
        };
        if path.is_empty() {
            return Err(bad_scope(format!("scope entry {entry:?} is empty"), "Remove it, or name a path."));
        }
        validate_path(entry, path)?;

        let path = glob::clean_path(path);
        if path.is_empty() {
            // The entry names the repository's root.
            Ok(format!("{negation}**"))
        } else if path.starts_with('!') || path.trim() != path {
            // When the entry is read again, a leading `!` would make it an exclusion and outer spaces
            // would be trimmed. Wrapping the name in `./` and `/` protects both.
            Ok(format!("{negation}./{path}/"))
        } else {
            Ok(format!("{negation}{path}"))
        }
    }

    /// The normalised entries, exclusions included.
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    /// The SHA-256 of the entries as a compact JSON array.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&self.entries)
    }

    /// Whether the goal may change `path`.
    pub fn contains(&self, path: &RepoPath) -> bool {
        // A stored scope compiled when it was created. If it no longer does, it allows nothing.
        let compiled = self.compiled.get_or_init(|| self.compile().unwrap_or_default());
        compiled.included.matches(path)
            && !compiled.excluded.matches(path)
            && !path.is_within(&RepoPath::new(RUN_DIRECTORY))
    }

    /// The entries other than exclusions, each taken as a literal path even if it is also a glob.
    pub fn literal_paths(&self) -> impl Iterator<Item = RepoPath> {
        self.inclusions().map(RepoPath::new)
    }

    /// The path or glob of each entry that adds to the scope.
    pub(super) fn inclusions(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|entry| !is_exclusion(entry)).map(|entry| path_of(entry))
    }

    /// The path or glob of each exclusion, without its `!`.
    pub(super) fn exclusions(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|entry| is_exclusion(entry)).map(|entry| path_of(entry))
    }

    fn compile(&self) -> Result<CompiledScope> {
        let included = Matcher::new(self.inclusions())?;
        let excluded = Matcher::new(self.exclusions())?;
        Ok(CompiledScope { included, excluded })
    }
}

fn is_exclusion(entry: &str) -> bool {
    entry.starts_with('!')
}

/// A stored entry without its `!`, and without the `./` and `/` that [`Scope::normalise`] may add.
fn path_of(entry: &str) -> &str {
    entry.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/')
}

#[derive(Debug, Clone, Default)]
struct CompiledScope {
    included: Matcher,
    excluded: Matcher,
}

/// Matches paths against a list of entries. Every entry is matched literally, because a file's name may
/// contain `*` or `{`. An entry with a wildcard is matched as a glob too.
#[derive(Debug, Clone, Default)]
struct Matcher {
    literals: HashSet<Vec<u8>>,
    globs: GlobSet,
}

impl Matcher {
    fn new<'a>(entries: impl Iterator<Item = &'a str>) -> Result<Self> {
        let refuse = |error: globset::Error| bad_scope(error.to_string(), "Use fewer or simpler globs.");
        let compile = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build().map_err(refuse);
        let mut literals = HashSet::new();
        let mut globs = GlobSetBuilder::new();
        let (with_globs, plain): (Vec<_>, Vec<_>) = entries.partition(|entry| is_glob(entry));
        literals.extend(plain.into_iter().map(|entry| entry.as_bytes().to_vec()));
        for pattern in with_globs.into_iter().flat_map(glob::patterns_of) {
            if glob::has_wildcard(&pattern) {
                let escaped = glob::escape_brackets(&pattern);
                if glob::ends_in_literal_name(&pattern) {
                    globs.add(compile(&format!("{escaped}/**"))?);
                }
                globs.add(compile(&escaped)?);
            }
            literals.insert(pattern.into_bytes());
        }
        Ok(Self { literals, globs: globs.build().map_err(refuse)? })
    }

    /// Whether a literal entry names `path` or a directory that contains it, or a glob matches `path`.
    fn matches(&self, path: &RepoPath) -> bool {
        let bytes = path.as_bytes();
        let mut component_ends = bytes.find_iter("/").chain([bytes.len()]);
        component_ends.any(|end| self.literals.contains(&bytes[..end])) || self.globs.is_match(path)
    }
}

/// Refuses a path that no scope may include. The error quotes `entry`, which the path came from.
fn validate_path(entry: &str, path: &str) -> Result<()> {
    let has_component = |name: &str| path.split('/').any(|component| component.eq_ignore_ascii_case(name));
    let has_drive_letter =
        matches!(path.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    let (fault, hint) = if path.contains('\\') {
        ("has a backslash", "Separate directories with /.")
    } else if path.starts_with('/') || path.starts_with("~/") || has_drive_letter {
        ("is an absolute path", "Write it relative to the repository's root.")
    } else if path.contains('\0') {
        ("has a NUL character", "Remove it.")
    } else if has_component("..") {
        ("has `..`", "Write it relative to the repository's root, without `..`.")
    } else if has_component(".git") {
        ("names `.git`", "Remove it: git's own files are in no scope.")
    } else if RepoPath::new(glob::clean_path(path)).is_within(&RepoPath::new(RUN_DIRECTORY)) {
        ("is in the run directory", "Remove it: the worker may write its report without it.")
    } else {
        return Ok(());
    };
    Err(bad_scope(format!("scope entry `{entry}` {fault}"), hint)
        .with_detail(Detail::Entry(entry.to_owned())))
}

fn bad_scope(message: String, hint: &str) -> Error {
    Error::new(Code::BadScope, message, hint)
}
