//! Turns what a scan found into a tree, unless it holds a secret or an unresolved conflict.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use super::{Scan, Workspace};
use crate::{
    Code, Detail, Error, Result,
    formats::secret::{self, Secret},
    git::{ObjectBatch, Quarantine, Repo, has_markers},
    model::{
        ids::ObjectId,
        path::RepoPath,
        text::some_of,
        tree::{Change, TreeEntry},
    },
    os::disk,
};

impl Workspace<'_> {
    /// Refuses while a merge is under way or a conflict stands. In the `marked` files, which a
    /// rebase left, removing the markers is enough to resolve it.
    pub fn require_settled(&self, scan: &Scan, marked: &BTreeSet<RepoPath>) -> Result<()> {
        if let Some(operation) = self.checkout.operation()? {
            let hint = format!(
                "Finish it with `git {operation} --continue`, or undo it with `git {operation} --abort`."
            );
            return Err(Error::new(
                Code::Conflict,
                format!("a {operation} is under way in {}", self.checkout.dir.display()),
                hint,
            ));
        }
        let mut open: Vec<_> = scan.unmerged.iter().filter(|path| !marked.contains(path)).collect();
        for path in marked {
            open.extend(
                disk::read_regular(&self.checkout.dir.join(path))?
                    .filter(|text| has_markers(text))
                    .map(|_| path),
            );
        }
        if open.is_empty() {
            return Ok(());
        }
        let hint =
            "Edit the markers out of each file. Settle a conflict that has none with `git add` or `git rm`.";
        Err(Error::new(Code::Conflict, format!("conflicts are unresolved in {}", some_of(&open)), hint)
            .with_detail(Detail::Conflicts(open.into_iter().cloned().collect())))
    }
}

/// The secrets that `changes` add. A value that only moves, or was there before, is not added.
pub fn added_secrets(
    repo: &Repo,
    quarantine: Option<&Quarantine>,
    changes: &[Change],
) -> Result<Vec<Secret>> {
    let blob = |side: Option<TreeEntry>| side.filter(|node| node.mode.is_blob()).map(|node| node.id);
    let source = repo.reader().blob_source(quarantine)?;
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for change in changes {
        let Some(new) = blob(change.new) else { continue };
        let is_large = source.is_large(new).map_err(|error| error.about(&change.path))?;
        if is_large { &mut large } else { &mut small }.push((&change.path, new));
    }
    let search = |known: &HashSet<_>| -> Result<Vec<Secret>> {
        let in_file = |&(path, new): &(&RepoPath, ObjectId)| {
            source
                .with_blob(new, |text| secret::new_secrets(path, text, known))
                .map_err(|error| error.about(path))
        };
        let in_small = small.par_iter().map(in_file).collect::<Result<Vec<_>>>()?;
        let in_large = large.iter().map(in_file).collect::<Result<Vec<_>>>()?;
        Ok(in_small.into_iter().chain(in_large).flatten().collect())
    };
    let mut secrets = search(&HashSet::new())?;
    if !secrets.is_empty() {
        let old = changes
            .iter()
            .filter_map(|change| blob(change.old))
            .map(|old| Ok(secret::digests_of_secrets(&repo.blob(old)?)));
        secrets = search(&old.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())?;
    }
    let file = |side: Option<TreeEntry>| side.filter(|node| node.mode.is_file()).map(|node| node.id);
    for change in changes {
        let (path, old, Some(new)) = (&change.path, file(change.old), file(change.new)) else { continue };
        secrets.extend(secret::key_store(path).filter(|_| old.is_none()));
        if secret::is_environment_file(path) {
            let old = old.map(|old| repo.blob(old)).transpose()?.unwrap_or_default();
            secrets.extend(source.with_blob(new, |new| secret::changed_settings(path, &old, new))?);
        }
    }
    secrets.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    Ok(secrets)
}

impl Scan {
    /// The secrets that `changes` add, whose contents this scan has kept.
    pub fn secrets(&self, repo: &Repo, changes: &[Change]) -> Result<Vec<Secret>> {
        added_secrets(repo, self.quarantine.as_ref(), changes)
    }

    /// Adds to `batch` the tree `base` with `changes` made. This scan must have kept their contents.
    pub fn freeze(&self, batch: &mut ObjectBatch, base: ObjectId, changes: &[Change]) -> Result<ObjectId> {
        if let Some(quarantine) = &self.quarantine {
            quarantine.admit(batch, changes.iter().filter_map(|change| change.new))?;
        }
        batch.apply(base, changes)
    }
}
