//! Turns the changes that a scan found into a tree, and checks them for secrets and unresolved conflicts.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use super::{Scan, Workspace};
use crate::{
    Code, Detail, Error, Result,
    formats::secret::{self, Secret},
    git::{BlobSource, ObjectBatch, Quarantine, Repo, has_markers},
    model::{
        ids::{Digest, ObjectId},
        path::RepoPath,
        text::some_of,
        tree::{Change, TreeEntry},
    },
    os::disk,
};

impl Workspace<'_> {
    /// Fails if a git operation such as a merge is in progress, or if a conflict is unresolved.
    ///
    /// `marked` are the files in which `rebase` left conflict markers. Removing the markers resolves such a
    /// conflict, even if the index still lists the file as unmerged.
    pub fn require_no_conflicts(&self, scan: &Scan, marked: &BTreeSet<RepoPath>) -> Result<()> {
        if let Some(operation) = self.checkout.operation()? {
            let message = format!("a {operation} is under way in {}", self.checkout.dir.display());
            let hint = format!(
                "Finish it with `git {operation} --continue`, or undo it with `git {operation} --abort`."
            );
            return Err(Error::new(Code::Conflict, message, hint));
        }
        let mut unresolved: Vec<_> = scan.unmerged.iter().filter(|path| !marked.contains(path)).collect();
        for path in marked {
            let content = disk::read_regular(&self.checkout.dir.join(path))?;
            if content.is_some_and(|text| has_markers(&text)) {
                unresolved.push(path);
            }
        }
        if unresolved.is_empty() {
            return Ok(());
        }
        let message = format!("conflicts are unresolved in {}", some_of(&unresolved));
        let hint =
            "Edit the markers out of each file. Settle a conflict that has none with `git add` or `git rm`.";
        let paths = unresolved.into_iter().cloned().collect();
        Err(Error::new(Code::Conflict, message, hint).with_detail(Detail::Conflicts(paths)))
    }
}

/// Finds the secrets that `changes` add, sorted by path and line. A secret that was already in one of the
/// changed files does not count, even if it has moved to another.
pub fn added_secrets(
    repo: &Repo,
    quarantine: Option<&Quarantine>,
    changes: &[Change],
) -> Result<Vec<Secret>> {
    let source = repo.reader().blob_source(quarantine)?;
    let new_blobs = NewBlobs::of(&source, changes)?;
    // Most changes contain no secret at all. So read the old versions only if a first search finds one.
    let mut secrets = new_blobs.find_secrets(&source, &HashSet::new())?;
    if !secrets.is_empty() {
        secrets = new_blobs.find_secrets(&source, &digests_of_old_secrets(repo, changes)?)?;
    }
    for change in changes {
        secrets.extend(secrets_by_file_name(repo, &source, change)?);
    }
    secrets.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    Ok(secrets)
}

/// The new versions of the changed files.
#[derive(Default)]
struct NewBlobs<'a> {
    /// These are searched in parallel.
    small: Vec<(&'a RepoPath, ObjectId)>,
    /// These are searched one at a time, to limit the memory in use.
    large: Vec<(&'a RepoPath, ObjectId)>,
}

impl<'a> NewBlobs<'a> {
    fn of(source: &BlobSource, changes: &'a [Change]) -> Result<Self> {
        let mut blobs = Self::default();
        for change in changes {
            let Some(blob) = id_if_blob(change.new) else { continue };
            if source.is_large(blob).map_err(|error| error.about(&change.path))? {
                blobs.large.push((&change.path, blob));
            } else {
                blobs.small.push((&change.path, blob));
            }
        }
        Ok(blobs)
    }

    /// Finds the secrets whose digests are not in `known`.
    fn find_secrets(&self, source: &BlobSource, known: &HashSet<Digest>) -> Result<Vec<Secret>> {
        let search = |&(path, blob): &(&RepoPath, ObjectId)| {
            source
                .with_blob(blob, |text| secret::new_secrets(path, text, known))
                .map_err(|error| error.about(path))
        };
        let in_small = self.small.par_iter().map(search).collect::<Result<Vec<_>>>()?;
        let in_large = self.large.iter().map(search).collect::<Result<Vec<_>>>()?;
        Ok(in_small.into_iter().chain(in_large).flatten().collect())
    }
}

/// Collects the digests of the secrets in the old versions of the changed files.
fn digests_of_old_secrets(repo: &Repo, changes: &[Change]) -> Result<HashSet<Digest>> {
    let mut digests = HashSet::new();
    for blob in changes.iter().filter_map(|change| id_if_blob(change.old)) {
        digests.extend(secret::digests_of_secrets(&repo.blob(blob)?));
    }
    Ok(digests)
}

/// Finds what is secret because of the file's name: a new key store, or a changed setting in an environment file.
fn secrets_by_file_name(repo: &Repo, source: &BlobSource, change: &Change) -> Result<Vec<Secret>> {
    let mut secrets = Vec::new();
    let Some(new) = change.new.filter(|entry| entry.mode.is_file()) else { return Ok(secrets) };
    let old = change.old.filter(|entry| entry.mode.is_file());
    let path = &change.path;
    if old.is_none() {
        secrets.extend(secret::key_store(path));
    }
    if secret::is_environment_file(path) {
        let old_text = match old {
            Some(old) => repo.blob(old.id)?,
            None => Vec::new(),
        };
        secrets.extend(
            source.with_blob(new.id, |new_text| secret::changed_settings(path, &old_text, new_text))?,
        );
    }
    Ok(secrets)
}

fn id_if_blob(entry: Option<TreeEntry>) -> Option<ObjectId> {
    entry.filter(|entry| entry.mode.is_blob()).map(|entry| entry.id)
}

impl Scan {
    /// Finds the secrets that `changes` add. This scan must have kept the contents of the changed files.
    pub fn secrets(&self, repo: &Repo, changes: &[Change]) -> Result<Vec<Secret>> {
        added_secrets(repo, self.quarantine.as_ref(), changes)
    }

    /// Applies `changes` to the tree `base`, adds the new objects to `batch`, and returns the new tree.
    /// This scan must have kept the contents of the changed files.
    pub fn freeze(&self, batch: &mut ObjectBatch, base: ObjectId, changes: &[Change]) -> Result<ObjectId> {
        if let Some(quarantine) = &self.quarantine {
            quarantine.admit(batch, changes.iter().filter_map(|change| change.new))?;
        }
        batch.apply(base, changes)
    }
}
