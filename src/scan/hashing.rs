//! Reads the files that may have changed, and finds which of them did.
//!
//! There are two passes. The first hashes raw bytes, which is enough to clear a file that was only
//! touched. The second finds what git would store, after line-ending conversion and filters.

use std::collections::BTreeMap;

use rayon::{iter::Either, prelude::*};

use super::{
    Keep, ScanRequest, Workspace,
    inputs::GitState,
    outcome::WorkingDiff,
    stat_cache::StatCache,
    untracked::UntrackedKind,
    walk::{Suspect, mode_at, stat_at},
};
use crate::{
    Code, Error, Result,
    git::{ATTRIBUTES, FileToHash, Quarantine, StatData},
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, ChangeKind, Mode, TreeEntry},
    },
    os::platform,
};

/// The files that wait for the second pass.
pub(super) type HashQueue = BTreeMap<RepoPath, QueuedFile>;

pub(super) struct QueuedFile {
    /// What the base has at this path.
    pub old: Option<TreeEntry>,
    /// The stat data to cache if the file matches `old`. Only a file that the walk queued has any.
    pub stat: Option<StatData>,
}

/// The result of the first pass.
pub(super) struct RawComparison {
    /// The files whose raw bytes match the base.
    pub unchanged: Vec<(RepoPath, StatData)>,
    /// The other files, which may still match once git's filters are applied.
    pub queue: HashQueue,
}

/// The result of the second pass, apart from the changes that it found.
pub(super) struct FilteredComparison {
    /// The files that match the base, and whose stat data is safe to cache.
    pub unchanged: Vec<(RepoPath, StatData)>,
    /// The files that match the base only under attributes that are newer than the goal.
    pub masked_by_attributes: Vec<RepoPath>,
    /// The content of the changed files, if the request asked to keep any.
    pub quarantine: Option<Quarantine>,
}

impl Workspace<'_> {
    /// The first pass: drops the suspects whose raw bytes match their blob, and queues the rest.
    pub(super) fn compare_raw_bytes(&self, suspects: Vec<Suspect>) -> RawComparison {
        let hash_raw = self.repo.raw_hasher();
        let root = &self.checkout.dir;
        let has_executable_bit = self.settings.file_mode;
        let matches_base = |file: &Suspect| {
            let Some(mode) = Mode::from_bits(file.stat.mode) else { return false };
            let old = file.entry;
            let is_same_mode =
                mode == old.mode || (!has_executable_bit && mode.is_file() && old.mode.is_file());
            is_same_mode && !file.resized && hash_raw(&root.join(&file.path), mode) == Some(old.id)
        };
        let (unchanged, queue) = suspects.into_par_iter().partition_map(|file| {
            if matches_base(&file) {
                Either::Left((file.path, file.stat))
            } else {
                Either::Right((file.path, QueuedFile { old: Some(file.entry), stat: Some(file.stat) }))
            }
        });
        RawComparison { unchanged, queue }
    }

    /// The second pass: hashes the files in `queue` as git would, and adds the changed ones to `diff`.
    /// `excluded` lists the untracked paths that do not count as changed files.
    pub(super) fn hash_queued_files(
        &self,
        request: ScanRequest,
        mut queue: HashQueue,
        cache: &StatCache,
        git: &GitState,
        excluded: &[(RepoPath, UntrackedKind)],
        diff: &mut WorkingDiff,
    ) -> Result<FilteredComparison> {
        let quarantine = match request.keep {
            Keep::InScope | Keep::All => Some(Quarantine::default()),
            Keep::Nothing | Keep::StatData => None,
        };
        let hasher = QueueHasher { workspace: self, request, git, quarantine: quarantine.as_ref() };

        // A changed `.gitattributes` can change what git stores for a file that nobody touched. So the
        // attributes files are hashed first, and then every file below a changed one joins the queue.
        let attributes_files = queue.extract_if(.., |path, _| path.name() == ATTRIBUTES).collect();
        let mut unchanged = hasher.hash(attributes_files, diff)?;
        let affected_directories = directories_with_changed_attributes(&diff.changes, excluded);
        for directory in &affected_directories {
            self.queue_tracked_files_below(directory, request.base, cache, &mut queue)?;
        }

        if let Some(limit) = request.limit {
            for path in self.oversized_files(limit, &queue, &diff.changes)? {
                queue.remove(&path);
                diff.unstorable.insert(path, ChangeKind::TooLarge);
            }
        }
        unchanged.extend(hasher.hash(queue, diff)?);

        // A match that depends on changed attributes is never cached, because they may change back.
        let mut masked_by_attributes = Vec::new();
        if git.current_settings.attributes == self.settings.attributes {
            unchanged.retain(|(path, _)| !affected_directories.iter().any(|above| path.is_within(above)));
        } else {
            // Attributes from outside the tree have changed. No patch would show that, so the guard is told.
            masked_by_attributes = unchanged.drain(..).map(|(path, _)| path).collect();
        }
        Ok(FilteredComparison { unchanged, masked_by_attributes, quarantine })
    }

    /// Queues the regular files that the base has below `directory`, except for attributes files.
    fn queue_tracked_files_below(
        &self,
        directory: &RepoPath,
        base: ObjectId,
        cache: &StatCache,
        queue: &mut HashQueue,
    ) -> Result<()> {
        if self.repo.entry_at(base, directory)?.is_none_or(|entry| entry.mode != Mode::Tree) {
            return Ok(());
        }
        let mut files = Vec::new();
        cache.files_below(directory, &mut files);
        for (path, old) in files {
            if old.mode.is_file()
                && path.name() != ATTRIBUTES
                && mode_at(&self.checkout.dir, &path)?.is_some_and(Mode::is_file)
            {
                queue.entry(path).or_insert(QueuedFile { old: Some(old), stat: None });
            }
        }
        Ok(())
    }
}

/// The directories whose `.gitattributes` differs from the base. Git obeys an ignored one too.
fn directories_with_changed_attributes(
    changes: &[Change],
    excluded: &[(RepoPath, UntrackedKind)],
) -> Vec<RepoPath> {
    let changed = changes.iter().map(|change| &change.path);
    let ignored = excluded.iter().map(|(path, _)| path);
    changed.chain(ignored).filter(|path| path.name() == ATTRIBUTES).map(RepoPath::parent).collect()
}

/// Hashes queued files as `git add` would.
struct QueueHasher<'a> {
    workspace: &'a Workspace<'a>,
    request: ScanRequest<'a>,
    git: &'a GitState,
    /// Receives the content that the request asks to keep.
    quarantine: Option<&'a Quarantine>,
}

impl QueueHasher<'_> {
    /// Adds the files that differ from the base to `diff`. Returns the others, if they have stat data.
    fn hash(&self, queue: HashQueue, diff: &mut WorkingDiff) -> Result<Vec<(RepoPath, StatData)>> {
        let Workspace { repo, checkout, settings, .. } = self.workspace;
        let (to_keep, to_hash_only): (Vec<_>, Vec<_>) = queue
            .iter()
            .map(|(path, file)| self.candidate(path, file.old))
            .partition(|file| self.request.keep != Keep::InScope || self.request.scope.contains(&file.path));
        let sparse_tree = self.git.sparse.is_sparse().then_some(self.request.base);

        let started = platform::file_clock();
        let hash_files = |files: &[FileToHash], quarantine| {
            repo.hash_files(checkout, settings, files, quarantine, sparse_tree)
                .map_err(|error| self.explain_failure(error, &queue, started))
        };
        let mut entries = hash_files(&to_keep, self.quarantine)?;
        entries.extend(hash_files(&to_hash_only, None)?);

        let mut unchanged = Vec::new();
        for (path, QueuedFile { old, stat }) in queue {
            let new = entries.get(&path).copied();
            if new.is_none() {
                // Git skips a file whose name it refuses to store, such as `.GIT`.
                diff.unstorable.insert(path, ChangeKind::ReservedName);
            } else if new != old {
                diff.changes.push(Change { path, old, new });
            } else if let Some(stat) = stat {
                unchanged.push((path, stat));
            }
        }
        Ok(unchanged)
    }

    /// Describes a file for git, with the entry that git should assume it already tracks there.
    ///
    /// That is normally the base's entry. If the file system lacks executable bits or symbolic links,
    /// only the index can record a mode, so the staged mode is used.
    fn candidate(&self, path: &RepoPath, old: Option<TreeEntry>) -> FileToHash {
        let settings = &self.workspace.settings;
        let disk_records_modes = settings.file_mode && settings.symlinks;
        let mut tracked = old;
        if !disk_records_modes
            && let Some(staged) = self.git.staged_at(path)
            && staged.mode.is_blob()
        {
            tracked = Some(TreeEntry { mode: staged.mode, id: old.unwrap_or(staged).id });
        }
        FileToHash { path: path.clone(), tracked: tracked.filter(|entry| entry.mode.is_blob()) }
    }

    /// Hashing can fail because a file was written or removed while it was read. If that has happened to
    /// a queued file since `started`, returns `WorktreeBusy`, on which the scan starts again.
    fn explain_failure(&self, error: Error, queue: &HashQueue, started: i64) -> Error {
        let has_changed = |path: &&RepoPath| match stat_at(&self.workspace.checkout.dir, path) {
            Ok(Some(stat)) => stat.ctime >= started,
            Ok(None) => true,
            Err(_) => false,
        };
        match queue.keys().find(has_changed) {
            Some(path) => Error::new(
                Code::WorktreeBusy,
                format!("{path} kept changing while it was read"),
                "Stop whatever writes there, then repeat the command.",
            ),
            None => error,
        }
    }
}
