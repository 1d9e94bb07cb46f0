//! A goal's allowlist.

use std::{collections::HashSet, sync::OnceLock};

use bstr::ByteSlice;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use super::{ids::Digest, limits, path::RepoPath};
use crate::{Code, Detail, Error, Result};

/// Where packages live, relative to the main checkout. It is in no scope.
pub const RUN_DIRECTORY: &str = ".scratch/work-packages";

/// The paths that a goal may change: normalised, unique and in byte order.
///
/// The default holds nothing, and is the scope of a report-only goal.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scope {
    entries: Vec<String>,
    #[serde(skip)]
    matchers: OnceLock<Box<[Matcher; 2]>>,
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl Scope {
    /// Checks and normalises entries as users write them.
    pub fn new<S: AsRef<str>>(entries: &[S]) -> Result<Self> {
        limits::SCOPE_ENTRIES.check(entries.len())?;
        let normal = entries.iter().map(|entry| Self::normalise(entry.as_ref()));
        let mut entries = normal.collect::<Result<Vec<_>>>()?;
        entries.sort();
        entries.dedup();
        if entries.iter().all(|entry| entry.starts_with('!')) {
            return Err(bad("the scope is empty".into(), "List at least one path that the goal may change."));
        }
        let mut globs = 0;
        for entry in entries.iter().filter(|entry| is_glob(entry)) {
            for pattern in expand(entry.trim_start_matches('!'))? {
                check_place(entry, &pattern)?;
                globs += 1;
            }
            limits::SCOPE_GLOBS.check(globs)?;
        }
        let scope = Self { entries, matchers: OnceLock::new() };
        let matchers = if globs > 0 { Some(scope.compile()?) } else { None };
        Ok(Self { matchers: matchers.map_or_else(OnceLock::new, OnceLock::from), ..scope })
    }

    /// Reads a scope file: a JSON array of entries.
    pub fn entries_from_json(text: &str) -> Result<Vec<String>> {
        serde_json::from_str(text).map_err(|error| {
            let hint =
                r#"Write a JSON array of paths with forward slashes, such as ["src", "tests/api.rs"]."#;
            Error::new(Code::BadInput, error.to_string(), hint).with_detail(Detail::Line(error.line()))
        })
    }

    /// One entry in the form that a scope stores.
    pub fn normalise(entry: &str) -> Result<String> {
        limits::SCOPE_ENTRY.check(entry.len())?;
        limits::GLOB_WILDCARDS.check(entry.matches(['*', '?', '{']).count())?;
        let (negation, path) = match entry.trim().strip_prefix('!') {
            Some(path) => ("!", path.trim_start()),
            None => ("", entry.trim()),
        };
        if path.is_empty() {
            return Err(bad(format!("scope entry {entry:?} is empty"), "Remove it, or name a path."));
        }
        check_place(entry, path)?;
        Ok(match tidy(path) {
            root if root.is_empty() => format!("{negation}**"),
            // Without a `./` and a `/`, such a name would read back as an exclusion or be trimmed.
            path if path.starts_with('!') || path.trim() != path => format!("{negation}./{path}/"),
            path => format!("{negation}{path}"),
        })
    }

    /// Its entries.
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    /// The SHA-256 of the entries as a compact JSON array.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&self.entries)
    }

    /// Whether the goal may change `path`.
    pub fn contains(&self, path: &RepoPath) -> bool {
        // A stored scope compiled when it was made; one that does not now allows nothing.
        let [included, excluded] = &**self.matchers.get_or_init(|| self.compile().unwrap_or_default());
        included.matches(path) && !excluded.matches(path) && !path.is_within(&RepoPath::new(RUN_DIRECTORY))
    }

    /// Its entries read literally, as the files that it names.
    pub fn named(&self) -> impl Iterator<Item = RepoPath> {
        self.side(false).map(RepoPath::new)
    }

    /// The entries that include, or those that exclude, without their `!`.
    pub(super) fn side(&self, excluding: bool) -> impl Iterator<Item = &str> {
        let entries = self.entries.iter().filter(move |entry| entry.starts_with('!') == excluding);
        entries.map(|entry| entry.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/'))
    }

    fn compile(&self) -> Result<Box<[Matcher; 2]>> {
        Ok(Box::new([Matcher::new(self.side(false))?, Matcher::new(self.side(true))?]))
    }
}

#[derive(Debug, Clone, Default)]
struct Matcher {
    literals: HashSet<Vec<u8>>,
    globs: GlobSet,
}

impl Matcher {
    fn new<'a>(entries: impl Iterator<Item = &'a str>) -> Result<Self> {
        let refuse = |error: globset::Error| bad(error.to_string(), "Use fewer or simpler globs.");
        let (mut literals, mut globs) = (HashSet::new(), GlobSetBuilder::new());
        for pattern in entries.flat_map(patterns) {
            if has_wildcard(&pattern) {
                let glob = literal_brackets(&pattern);
                let below = names_directory(&pattern).then(|| format!("{glob}/**"));
                for glob in below.iter().chain([&glob]) {
                    globs.add(GlobBuilder::new(glob).literal_separator(true).build().map_err(refuse)?);
                }
            }
            literals.insert(pattern.into_bytes());
        }
        Ok(Self { literals, globs: globs.build().map_err(refuse)? })
    }

    fn matches(&self, path: &RepoPath) -> bool {
        let bytes = path.as_bytes();
        let mut ends = bytes.find_iter("/").chain([bytes.len()]);
        ends.any(|end| self.literals.contains(&bytes[..end])) || self.globs.is_match(path)
    }
}

/// Whether the entry is a glob as well as a literal path.
pub fn is_glob(entry: &str) -> bool {
    has_wildcard(entry) || first_alternation(entry).is_some()
}

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// A glob that ends in a plain name, as `packages/*/src` does, covers what is below that name.
pub(super) fn names_directory(pattern: &str) -> bool {
    !has_wildcard(pattern.rsplit('/').next().unwrap_or_default())
}

/// The entry itself, and each alternative of its braces.
pub(super) fn patterns(entry: &str) -> Vec<String> {
    let mut patterns: Vec<_> = expand(entry).unwrap_or_default().iter().map(|p| tidy(p)).collect();
    patterns.push(entry.to_owned());
    patterns.retain(|pattern| !pattern.is_empty());
    patterns.dedup();
    patterns
}

fn expand(entry: &str) -> Result<Vec<String>> {
    let (mut done, mut open) = (Vec::new(), vec![entry.to_owned()]);
    while let Some(text) = open.pop() {
        match first_alternation(&text) {
            None => done.push(text),
            Some(marks) => {
                let (before, after) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
                let choices = marks.windows(2).map(|pair| text[pair[0] + 1..pair[1]].trim());
                open.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
        }
        limits::SCOPE_GLOBS.check(done.len() + open.len())?;
    }
    Ok(done)
}

/// The offsets of the braces and commas of the first `{a,b}` to close. `{a}` is plain text.
fn first_alternation(text: &str) -> Option<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (at, mark) in text.match_indices(['{', ',', '}']) {
        match (mark, groups.last_mut()) {
            ("{", _) => groups.push(vec![at]),
            (_, None) => {}
            (",", Some(group)) => group.push(at),
            (_, Some(group)) if group.len() > 1 => return Some([group, &[at][..]].concat()),
            _ => drop(groups.pop()),
        }
    }
    None
}

fn literal_brackets(pattern: &str) -> String {
    let escape = |c: char| if "[]{}".contains(c) { format!("\\{c}") } else { c.to_string() };
    pattern.chars().map(escape).collect()
}

fn tidy(path: &str) -> String {
    super::text::joined(path.split('/').filter(|part| !matches!(*part, "" | ".")), "/")
}

fn check_place(entry: &str, path: &str) -> Result<()> {
    let has = |name: &str| path.split('/').any(|part| part.eq_ignore_ascii_case(name));
    let drive = matches!(path.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    let (fault, hint) = if path.contains('\\') {
        ("has a backslash", "Separate directories with /.")
    } else if path.starts_with('/') || path.starts_with("~/") || drive {
        ("is an absolute path", "Write it relative to the repository's root.")
    } else if path.contains('\0') {
        ("has a NUL character", "Remove it.")
    } else if has("..") {
        ("has `..`", "Write it relative to the repository's root, without `..`.")
    } else if has(".git") {
        ("names `.git`", "Remove it: git's own files are in no scope.")
    } else if RepoPath::new(tidy(path)).is_within(&RepoPath::new(RUN_DIRECTORY)) {
        ("is in the run directory", "Remove it: the worker may write its report without it.")
    } else {
        return Ok(());
    };
    Err(bad(format!("scope entry `{entry}` {fault}"), hint).with_detail(Detail::Entry(entry.to_owned())))
}

fn bad(message: String, hint: &str) -> Error {
    Error::new(Code::BadScope, message, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching() {
        for (entries, inside, outside) in [
            (&["./src/"][..], "src/a/b", "src2/a"),
            (&["src/*.txt"], "src/.a.txt", "src/deep/c.txt"),
            (&["src/*"], "src/a", "src/deep/c"),
            (&["**/*.md"], "a.md", "a.md.bak"),
            (&["app/[id]/*.tsx"], "app/[id]/p.tsx", "app/i/p.tsx"),
            (&["{src,lib/{a,b}}"], "lib/b/x", "lib/c/x"),
            (&["t/{{name}}/*"], "t/{{name}}/x", "t/name/x"),
            (&["pkg/*/src"], "pkg/a/src/x/y", "pkg/a/b/src/x"),
            (&["a?c"], "a?c/below", "a/c"),
            (&["!src/b", "src"], "src/bb", "src/b/c"),
            (&["./!odd"], "!odd", "odd"),
            (&["odd /"], "odd /x", "odd/x"),
            (&["."], ".scratch/notes", ".scratch/work-packages/r/ledger.json"),
        ] {
            let scope = Scope::new(entries).unwrap();
            assert!(scope.contains(&RepoPath::new(inside)), "{entries:?} holds {inside}");
            assert!(!scope.contains(&RepoPath::new(outside)), "{entries:?} lacks {outside}");
        }
    }

    #[test]
    fn refusals_name_the_entry() {
        for entry in ["/etc", "C:/x", "a/../b", "a/.GIT/x", "a\\b", "./.scratch/work-packages/r", "{a,..}/b"]
        {
            let error = Scope::new(&["ok", entry]).unwrap_err();
            assert!(error.message().contains(entry), "{error}");
        }
        assert!(Scope::new(&["!src"]).is_err());
    }

    #[test]
    fn the_digest_ignores_order_and_spelling() {
        let scope = Scope::new(&["src/", "./README.md", "src"]).unwrap();
        assert_eq!(scope.digest(), Digest::of(r#"["README.md","src"]"#));
    }

    #[test]
    fn a_brace_bomb_is_refused() {
        assert_eq!(Scope::new(&["{a,b}".repeat(30)]).unwrap_err().code(), Code::TooLarge);
    }
}
