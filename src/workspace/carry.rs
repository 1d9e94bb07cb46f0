//! Brings a checkout from one tree to another, and overwrites nobody's work.

use std::collections::HashMap;

use super::{
    ignore::Rules,
    walk::{mode_at, stamp_at},
};
use crate::{
    Code, Error, Result,
    disk::{self, Lock},
    git::{Candidate, Checkout, GitConfig, Repo},
    model::{
        ids::ObjectId,
        path::RepoPath,
        text::some_of,
        tree::{Change, Mode, Node},
    },
};

/// What to do about a file that is neither the old version nor the new.
#[derive(Clone, Copy, PartialEq)]
pub enum Stance {
    Refuse,
    /// Leave it as an edit on top of the new version.
    Leave,
    Overwrite,
}

/// A move between two trees that nothing stands in the way of.
pub struct Carry {
    checkout: Checkout,
    from: ObjectId,
    to: ObjectId,
    /// The files that git is to write.
    outdated: Vec<Change>,
    /// Those that are as they should be already.
    arrived: Vec<RepoPath>,
    left: Vec<Change>,
    doomed: Vec<RepoPath>,
}

impl Carry {
    /// Checks each path that differs between the trees, and changes nothing. `staged` is how the
    /// index differs from `from`, where that matters.
    pub fn plan(
        repo: &Repo,
        checkout: &Checkout,
        [from, to]: [ObjectId; 2],
        staged: &[Change],
        stance: impl Fn(&Change, Option<Node>) -> Stance,
    ) -> Result<Self> {
        let (root, changes) = (&checkout.dir, repo.diff(from, to)?);
        let config = GitConfig::read(checkout, &repo.common_dir)?;
        let sparse = config.sparse_patterns()?.map(|patterns| Rules::new(patterns, false));
        let modes: Vec<_> =
            changes.iter().map(|change| mode_at(root, &change.path)).collect::<Result<_>>()?;
        let files = changes.iter().zip(&modes).filter(|(_, mode)| mode.is_some_and(Mode::is_blob));
        let files: Vec<_> = files
            .map(|(change, _)| Candidate {
                path: change.path.clone(),
                tracked: change.old.filter(|node| node.mode.is_blob()),
            })
            .collect();
        let settings = config.settings()?;
        let hashed = repo.hash_files(checkout, &settings, &files, None)?;
        let staged: HashMap<_, _> = staged.iter().map(|change| (&change.path, change.new)).collect();
        let goes = |path: &RepoPath| {
            changes
                .binary_search_by_key(&path, |change| &change.path)
                .is_ok_and(|at| changes[at].new.is_none())
        };
        let is_submodule = |side: Option<Node>| side.is_some_and(|node| node.mode == Mode::Submodule);

        let mut carry = Self {
            checkout: checkout.clone(),
            from,
            to,
            outdated: Vec::new(),
            arrived: Vec::new(),
            left: Vec::new(),
            doomed: Vec::new(),
        };
        let mut in_the_way = Vec::new();
        for (change, mode) in changes.iter().zip(modes) {
            let Change { path, old, new } = change;
            if new.is_some() {
                // Git would delete an ignored file that stands where a directory is to be, and the reverse.
                for above in path.ancestors().filter(|above| !goes(above)) {
                    in_the_way.extend(
                        stamp_at(root, &above)?
                            .filter(|stamp| Mode::from_bits(stamp.mode) != Some(Mode::Tree))
                            .map(|_| above),
                    );
                }
                for file in (mode == Some(Mode::Tree) && !is_submodule(*new))
                    .then(|| root.join(path))
                    .iter()
                    .flat_map(|below| disk::files_below(below))
                {
                    let below = RepoPath::of(file?.path(), root);
                    in_the_way.extend((!goes(&below)).then_some(below));
                }
            }
            let found = hashed.get(path).copied();
            let untouched = found == *old
                || (found.is_none()
                    && (is_submodule(*old)
                        || sparse.as_ref().is_some_and(|sparse| !sparse.selects(path, false))));
            let only_bit_differs = !settings.file_mode
                && found.zip(*new).is_some_and(|(a, b)| a.id == b.id && a.mode.is_file() && b.mode.is_file());
            match stance(change, found) {
                _ if untouched && !staged.contains_key(path) => carry.outdated.push(change.clone()),
                _ if found == *new && found.is_some() => carry.arrived.push(path.clone()),
                _ if found == *new
                    || only_bit_differs
                    || (is_submodule(*new) && staged.get(path) == Some(new)) =>
                {
                    carry.left.push(change.clone())
                }
                Stance::Leave => carry.left.push(change.clone()),
                Stance::Overwrite => carry.doomed.push(path.clone()),
                Stance::Refuse => in_the_way.push(path.clone()),
            }
        }
        in_the_way.sort();
        in_the_way.dedup();
        if in_the_way.is_empty() {
            return Ok(carry);
        }
        let message = format!(
            "unsaved, untracked or ignored files are in the way in {}: {}",
            root.display(),
            some_of(&in_the_way)
        );
        Err(Error::new(Code::Conflict, message, "Commit them or move them away, then repeat the command.")
            .with("conflicts", in_the_way))
    }

    /// Makes the move. After an interruption, a new plan finds the files that have arrived.
    pub fn run(&self, lock: &Lock) -> Result<()> {
        self.doomed.iter().try_for_each(|path| disk::remove_file(&self.checkout.dir.join(path)))?;
        let entries: Vec<_> = self.left.iter().map(|change| (change.path.clone(), 0, change.new)).collect();
        self.checkout.set_entries(&entries, self.to, lock)?;
        self.checkout.stage(&self.arrived, lock)?;
        self.checkout.switch(self.from, self.to, lock).or_else(|_| {
            // Git refuses a file that was only touched, until its index has seen it again.
            let there = |path: &RepoPath| {
                mode_at(&self.checkout.dir, path).is_ok_and(|mode| mode.is_some_and(Mode::is_blob))
            };
            let touched: Vec<_> =
                self.outdated.iter().map(|change| change.path.clone()).filter(there).collect();
            self.checkout.stage(&touched, lock)?;
            self.checkout.switch(self.from, self.to, lock)
        })
    }

    /// Puts back the files that [`run`](Self::run) wrote.
    pub fn undo(&self, repo: &Repo, lock: &Lock) -> Result<()> {
        let back = repo.edit(
            Some(self.to),
            self.outdated.iter().map(|change| (change.path.as_bytes(), change.old)).collect(),
        )?;
        self.checkout.switch(self.to, back, lock)
    }
}
