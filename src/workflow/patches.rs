//! The patches of rounds.

use crate::{
    Result,
    git::{BinaryFiles, FilePatch, ObjectBatch, Repo},
    landing::merging,
    model::round::Frozen,
};

/// A round's patch, a file at a time.
pub fn of_round(repo: &Repo, frozen: &Frozen, binaries: BinaryFiles) -> Result<Vec<FilePatch>> {
    repo.reader().patch(&merging::changes_of(repo, frozen)?, binaries)
}

/// What the worker changed from one round to a later one. `objects` may still hold the later round's objects.
pub fn between(
    objects: &ObjectBatch,
    repo: &Repo,
    earlier: &Frozen,
    later: &Frozen,
    binaries: BinaryFiles,
) -> Result<Vec<FilePatch>> {
    let mut scratch = objects.clone();
    let mut from = earlier.tree;
    if earlier.base_commit != later.base_commit {
        // The earlier round is first rebased onto the later base, so that other people's commits do not show.
        let base = repo.tree_of(later.base_commit)?;
        let merge = repo.reader().merge(repo.tree_of(earlier.base_commit)?, base, earlier.tree)?;
        let merged = merge.add_to(&mut scratch, base)?;
        // A file in conflict is compared as the earlier round had it, without markers.
        let theirs = merge.conflicts.iter().map(|(path, conflict)| (path.as_bytes(), conflict.sides[2]));
        from = scratch.edit(Some(merged), theirs.collect())?;
    }
    scratch.reader().patch(&scratch.reader().diff(from, later.tree)?, binaries)
}

/// The text of a whole patch.
pub fn text_of(files: Vec<FilePatch>) -> Vec<u8> {
    // A patch can be hundreds of megabytes, so the first file's buffer is reused and not copied.
    let mut texts = files.into_iter().map(|file| file.text);
    let mut whole = texts.next().unwrap_or_default();
    for mut text in texts {
        whole.append(&mut text);
    }
    whole
}
