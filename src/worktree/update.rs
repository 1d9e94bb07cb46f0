//! Brings a checkout from one tree to another, and overwrites nobody's work.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use super::interruption::Note;
use crate::{
    Code, Detail, Error, Result,
    git::{Candidate, Checkout, GitConfig, Index, Repo},
    model::{
        ids::ObjectId,
        path::RepoPath,
        text::some_of,
        tree::{Change, Mode, TreeEntry, change_at, is_submodule},
    },
    os::disk,
    scan::{
        ignore::Sparseness,
        walk::{mode_at, stamp_at},
    },
};

/// What to do about a version of a file that is neither the old one nor the new.
#[derive(Clone, Copy, PartialEq)]
pub enum OnLocalEdit {
    Refuse,
    /// Leave it as an edit on top of the new version.
    Leave,
    /// Replace it in the index, but never on disk.
    Unstage,
    Overwrite,
}

/// A move between two trees that nothing stands in the way of.
pub struct CheckoutUpdate {
    checkout: Checkout,
    note: Note,
    /// The new tree, but with the old versions of the files that git is to write.
    from: ObjectId,
    to: ObjectId,
    /// The files that git is to write.
    outdated: Vec<Change>,
    /// Those of them that must be removed first.
    doomed: Vec<RepoPath>,
    /// The files that are as they should be already.
    arrived: Vec<RepoPath>,
    /// The paths that change in the index alone.
    left: Vec<Change>,
}

impl CheckoutUpdate {
    /// Checks each path that differs between the trees, and changes nothing. `staged` is how the
    /// index differs from `from`, where that matters.
    pub fn plan(
        repo: &Repo,
        checkout: &Checkout,
        [from, to]: [ObjectId; 2],
        staged: &[Change],
        stance: impl Fn(&Change, Option<TreeEntry>) -> OnLocalEdit,
    ) -> Result<Self> {
        let changes = repo.diff(from, to)?;
        let (survey, note) = (Survey::of(repo, checkout, from, &changes)?, Note::of(checkout, &changes)?);
        let crowded_out = staged.iter().filter(|entry| entry.new.is_some() && survey.crowds_out(&entry.path));
        let crowded_out = crowded_out.filter(|entry| stance(entry, entry.new) == OnLocalEdit::Refuse);
        let mut in_the_way: BTreeSet<_> = crowded_out.map(|entry| entry.path.clone()).collect();
        let staged: HashMap<_, _> = staged.iter().map(|change| (&change.path, change.new)).collect();
        let mut carry = Self {
            checkout: checkout.clone(),
            note,
            from,
            to,
            outdated: Vec::new(),
            arrived: Vec::new(),
            left: Vec::new(),
            doomed: Vec::new(),
        };
        for (change, mode) in changes.iter().zip(&survey.modes) {
            let Change { path, new, .. } = change;
            let (found, staged) = (survey.files.get(path).copied(), staged.get(path).copied());
            let on_disk = match carry.note.was_there
                && staged.is_none()
                && survey.is_half_written(repo, change, *mode)?
            {
                true => OnLocalEdit::Overwrite,
                false => stance(change, found),
            };
            if on_disk != OnLocalEdit::Leave || found == *new {
                in_the_way.extend(survey.blockers(change, *mode)?);
            }
            // The move replaces the index entry, which may be the only copy of a version.
            let only_staged = staged.flatten().filter(|node| ![found, *new].contains(&Some(*node)));
            if only_staged.is_some_and(|node| stance(change, Some(node)) == OnLocalEdit::Refuse) {
                in_the_way.insert(path.clone());
            }
            let is_new = found == *new
                || survey.differ_in_ignored_bit(found, *new)
                || (is_submodule(*new) && staged == Some(*new));
            match on_disk {
                _ if found == *new && found.is_some() => carry.arrived.push(path.clone()),
                _ if found.is_none() && staged == Some(*new) && survey.sparse.leaves_out(path) => {}
                OnLocalEdit::Leave => carry.left.push(change.clone()),
                _ if survey.is_untouched(change) && staged.is_none() => carry.outdated.push(change.clone()),
                _ if is_new => carry.left.push(change.clone()),
                OnLocalEdit::Overwrite => {
                    carry.doomed.push(path.clone());
                    carry.outdated.push(change.clone());
                }
                OnLocalEdit::Refuse | OnLocalEdit::Unstage => _ = in_the_way.insert(path.clone()),
            }
        }
        if in_the_way.is_empty() {
            if carry.outdated.len() < changes.len() {
                let old_versions = carry.outdated.iter().map(|change| (change.path.as_bytes(), change.old));
                carry.from = repo.edit(Some(to), old_versions.collect())?;
            }
            return Ok(carry);
        }
        let paths = Vec::from_iter(in_the_way);
        let place = checkout.dir.display();
        let cause =
            format!("unsaved, untracked or ignored files are in the way in {place}: {}", some_of(&paths));
        let hint = "Commit them or move them away, then repeat the command.";
        Err(Error::new(Code::Conflict, cause, hint).with_detail(Detail::Conflicts(paths)))
    }

    /// Makes the move. After an interruption, a new plan finds the files that have arrived.
    pub fn run(&self, index: &Index) -> Result<()> {
        self.doomed.iter().try_for_each(|path| disk::remove_file(&self.checkout.dir.join(path)))?;
        let entries: Vec<_> = self.left.iter().map(|change| (change.path.clone(), 0, change.new)).collect();
        index.set_entries(&entries, self.to)?;
        index.stage(&self.arrived)?;
        let stamps = || -> Vec<_> {
            self.outdated.iter().map(|change| stamp_at(&self.checkout.dir, &change.path).ok()).collect()
        };
        let before = stamps();
        self.note.write()?;
        let written = self.write_outdated(index);
        if written.is_ok() || (!self.note.was_there && stamps() == before) {
            self.note.remove()?;
        }
        written
    }

    fn write_outdated(&self, index: &Index) -> Result<()> {
        if self.outdated.is_empty() {
            return Ok(());
        }
        index.switch(self.from, self.to).or_else(|error| {
            if index.was_cut_off()? {
                return Err(error);
            }
            // Git refuses a file that was only touched, until its index has seen it again. The entries
            // stay as they were, so it still refuses one that was edited just now.
            let old = |change: &Change| change.old.map(|node| (change.path.clone(), 0, Some(node)));
            index.set_entries(&self.outdated.iter().filter_map(old).collect::<Vec<_>>(), self.to)?;
            index.refresh()?;
            index.switch(self.from, self.to)
        })
    }

    /// The submodules that the move changes or removes. [`run`](Self::run) leaves their files alone.
    pub fn submodules(&self) -> impl Iterator<Item = &RepoPath> {
        self.outdated.iter().filter(|change| is_submodule(change.old)).map(|change| &change.path)
    }

    /// Puts back the files that [`run`](Self::run) wrote.
    pub fn undo(&self, index: &Index) -> Result<()> {
        index.switch(self.to, self.from)
    }
}

/// What a checkout has at the paths that a move changes.
struct Survey<'a> {
    root: &'a Path,
    changes: &'a [Change],
    /// The kind of thing at the path of each change.
    modes: Vec<Option<Mode>>,
    /// The files and links among them, as git would store them.
    files: HashMap<RepoPath, TreeEntry>,
    sparse: Sparseness,
    file_mode: bool,
}

impl<'a> Survey<'a> {
    fn of(repo: &Repo, checkout: &'a Checkout, from: ObjectId, changes: &'a [Change]) -> Result<Self> {
        let (root, config) = (&checkout.dir, GitConfig::read(checkout, &repo.common_dir)?);
        let settings = config.settings()?;
        let modes: Vec<_> =
            changes.iter().map(|change| mode_at(root, &change.path)).collect::<Result<_>>()?;
        let present = changes.iter().zip(&modes).filter(|(_, mode)| mode.is_some_and(Mode::is_blob));
        let candidate = |change: &Change| Candidate {
            path: change.path.clone(),
            tracked: change.old.filter(|node| node.mode.is_blob()),
        };
        let candidates: Vec<_> = present.map(|(change, _)| candidate(change)).collect();
        let sparse = Sparseness::of(&config)?;
        let files =
            repo.hash_files(checkout, &settings, &candidates, None, sparse.is_sparse().then_some(from))?;
        Ok(Self { root, changes, modes, files, sparse, file_mode: settings.file_mode })
    }

    /// Whether the move puts a file above `path` or below it, so that no index can have `path` too.
    fn crowds_out(&self, path: &RepoPath) -> bool {
        let has_file_above = path
            .ancestors()
            .any(|above| change_at(self.changes, &above).is_some_and(|change| change.new.is_some()));
        let first_below = RepoPath::new([path.as_bytes(), b"/"].concat());
        let from_there = &self.changes[self.changes.partition_point(|change| change.path < first_below)..];
        let mut below = from_there.iter().take_while(|change| change.path.is_within(path));
        has_file_above || below.any(|change| change.new.is_some())
    }

    /// What git would delete to make room: a file where a directory is to be, and the reverse.
    /// It spares untracked files by itself, but not ignored ones.
    fn blockers(&self, change: &Change, mode: Option<Mode>) -> Result<Vec<RepoPath>> {
        let mut blockers = Vec::new();
        if change.new.is_none() {
            return Ok(blockers);
        }
        for above in change.path.ancestors() {
            let stamp = stamp_at(self.root, &above)?;
            if stamp.is_some_and(|stamp| Mode::from_bits(stamp.mode) != Some(Mode::Tree)) {
                blockers.push(above);
            }
        }
        if mode == Some(Mode::Tree) && !is_submodule(change.new) {
            for file in disk::files_below(&self.root.join(&change.path)) {
                blockers.push(RepoPath::of(file?.path(), self.root));
            }
        }
        blockers.retain(|path| change_at(self.changes, path).is_none_or(|change| change.new.is_some()));
        Ok(blockers)
    }

    /// Whether the path is as the old tree has it, or is not meant to be on disk at all.
    fn is_untouched(&self, change: &Change) -> bool {
        match self.files.get(&change.path) {
            Some(found) => Some(*found) == change.old,
            None => change.old.is_none() || is_submodule(change.old) || self.sparse.leaves_out(&change.path),
        }
    }

    /// Whether the path is as a git that stopped may leave it: gone, or with only the start of its new content.
    fn is_half_written(&self, repo: &Repo, change: &Change, mode: Option<Mode>) -> Result<bool> {
        let found = self.files.get(&change.path).copied();
        let Some(new) = change.new.filter(|new| {
            new.mode.is_blob() && (found.is_none() || ![change.old, change.new].contains(&found))
        }) else {
            return Ok(false);
        };
        match disk::read_regular(&self.root.join(&change.path))? {
            Some(start) => Ok(repo.blob(new.id)?.starts_with(&start)),
            None => Ok(mode.is_none()),
        }
    }

    fn differ_in_ignored_bit(&self, a: Option<TreeEntry>, b: Option<TreeEntry>) -> bool {
        !self.file_mode && a.zip(b).is_some_and(|(a, b)| a.id == b.id && a.mode.is_file() && b.mode.is_file())
    }
}
