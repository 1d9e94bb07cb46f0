//! Warns of scope entries that look mistyped. An entry may name a new file, so this never refuses.

use super::context::Context;
use crate::{
    Result,
    model::{ids::ObjectId, path::RepoPath, tree::Mode},
};

/// How many entries are looked at. A generated scope can have thousands.
const MOST_ENTRIES: usize = 500;

/// Warns of each entry that names nothing in the tree that `goal` starts from, but nearly names something.
pub fn warn_of_typos<'a>(
    context: &Context,
    start: ObjectId,
    entries: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    let tree = context.repo.tree_of(start)?;
    for entry in entries.into_iter().take(MOST_ENTRIES) {
        let before_globs: Vec<_> = entry
            .trim_start_matches('!')
            .split('/')
            .take_while(|part| !part.contains(['*', '?', '{']))
            .collect();
        if let Some(meant) = likely_meant(context, tree, &before_globs)? {
            context
                .progress()
                .warn(&format!("scope entry `{entry}` matches nothing yet; did you mean `{meant}`?"));
        }
    }
    Ok(())
}

/// `parts` are the components of a path.
fn likely_meant(context: &Context, tree: ObjectId, parts: &[&str]) -> Result<Option<RepoPath>> {
    let repo = &context.repo;
    let exists = |path: &RepoPath| repo.entry_at(tree, path).is_ok_and(|entry| entry.is_some());
    let typed = parts.join("/");
    let path = RepoPath::new(&typed);
    if exists(&path) {
        return Ok(None);
    }
    let (known, rest) = parts.split_at(path.ancestors().take_while(exists).count());
    let (unknown, below) = (rest[0], &rest[1..]);
    let mut guesses = Vec::new();

    // The first component that does not exist may be misspelt.
    let directory = RepoPath::new(known.join("/"));
    if let Some(entry) = repo.entry_at(tree, &directory)?
        && entry.mode == Mode::Tree
    {
        let unknown = unknown.to_lowercase();
        for name in repo.entries(entry.id)?.into_keys() {
            if is_misspelling(&unknown, &name.to_string().to_lowercase()) {
                guesses.push(below.iter().fold(directory.join(name), |path, part| path.join(part)));
            }
        }
    }
    // The path may be meant from the caller's directory, and not from the root.
    if let Some(here) = &repo.here {
        guesses.push(RepoPath::of(&context.dir.join(&path), &here.dir));
    }
    // `src,docs` is two entries typed as one.
    if let Some((first, _)) = typed.split_once([',', ' ', ';']) {
        guesses.push(RepoPath::new(first));
    }

    let is_new_file_elsewhere =
        |guess: &RepoPath| !below.is_empty() && guess.parent() != path.parent() && exists(&guess.parent());
    Ok(guesses.into_iter().find(|guess| exists(guess) || is_new_file_elsewhere(guess)))
}

/// Whether `typed` is `name`, or one slip away from it. Both are in lower case.
fn is_misspelling(typed: &str, name: &str) -> bool {
    if typed == name {
        return true;
    }
    // `a.txt` beside `b.txt`, or `002.sql` beside `001.sql`, is a new file and no slip.
    let without_digits = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    typed.split('.').next().is_some_and(|stem| stem.len() >= 3)
        && name.chars().count().abs_diff(typed.chars().count()) <= 1
        && without_digits(name) != without_digits(typed)
        && strsim::damerau_levenshtein(name, typed) <= 1
}
