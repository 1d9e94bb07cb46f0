//! The directory that holds a test checkout, and the state that is saved there between verifications.
//!
//! Each verification that may run at the same time has a numbered slot under the worktree root:
//!
//! ```text
//! verify.<repository>.<slot>/
//!   <name>/           the test checkout, with the same name as the scheduler's checkout
//!   <sibling>         a link to each sibling of the scheduler's checkout, so that `../sibling` resolves
//!   .work-package/    our own state
//! ```

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    Result,
    error::IoContext,
    git::{Checkout, Repo, StatData},
    model::{ids::Digest, path::RepoPath},
    os::disk,
    worktree::WorktreeRoot,
};

/// The name of the directory, beside the test checkout, that holds our own state.
pub const STATE_DIR: &str = ".work-package";
const NAME_PREFIX: &str = "verify.";

/// What a verification needs to know about the previous one in the same slot.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SlotState {
    /// The repository's common git directory.
    repository: PathBuf,
    /// Where the checkout was. Virtualenvs and build caches stop working if it moves.
    pub dir: PathBuf,
    /// The files that were copied for `.worktreeinclude`, each with the stat data of `[original, copy]`.
    pub included: BTreeMap<RepoPath, [StatData; 2]>,
    /// A digest of the inputs and the output of the last `setup`, or `None` if `setup` must run again.
    pub setup_key: Option<Digest>,
    /// The untracked paths that the last `setup` left in the checkout.
    pub setup_output: Vec<RepoPath>,
}

impl SlotState {
    /// The state of a slot whose checkout at `dir` has not been used yet.
    pub fn new(repo: &Repo, dir: &Path) -> Self {
        Self { repository: repo.common_dir.clone(), dir: dir.to_owned(), ..Self::default() }
    }

    /// Returns `None` if the state file is missing or damaged.
    pub fn load(slot_dir: &Path) -> Option<Self> {
        let json = fs::read(state_file(slot_dir)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn save(&self, slot_dir: &Path) -> Result<()> {
        let file = state_file(slot_dir);
        fs::create_dir_all(disk::parent(&file)).with_path(&file)?;
        let json = serde_json::to_vec(self).map_err(std::io::Error::from).with_path(&file)?;
        disk::replace(&file, &json, 0o666)
    }
}

/// The directory of the slot with this number. Several repositories may share a worktree root, so the name
/// includes a hash of the repository's path.
pub(super) fn directory(worktree_root: &WorktreeRoot, number: usize) -> PathBuf {
    let repository = Digest::of(worktree_root.repo.common_dir.as_os_str().as_encoded_bytes());
    worktree_root.dir.join(format!("{NAME_PREFIX}{}.{number}", &repository.as_str()[..8]))
}

/// Deletes a slot's directory. The state file goes first, so that a half-deleted slot is never reused.
pub(super) fn remove(slot_dir: &Path) -> Result<()> {
    disk::remove_file(&state_file(slot_dir))?;
    disk::remove_tree(slot_dir)
}

/// Lists this repository's slots, as `(number, directory)`. A slot whose repository no longer exists is
/// included, because it may have been made before this repository was moved.
pub fn list_slots(worktree_root: &WorktreeRoot) -> Result<Vec<(usize, PathBuf)>> {
    let mut slots = Vec::new();
    for dir in disk::list(&worktree_root.dir)? {
        if let Some(number) = parse_slot_number(&dir)
            && let Some(state) = SlotState::load(&dir)
            && (state.repository == worktree_root.repo.common_dir || !state.repository.exists())
        {
            slots.push((number, dir));
        }
    }
    Ok(slots)
}

/// The test checkout in a slot's directory, if it is there.
pub fn checkout_in_slot(slot_dir: &Path) -> Option<Checkout> {
    let dir = SlotState::load(slot_dir)?.dir;
    (dir.starts_with(slot_dir) && dir.is_dir()).then(|| Checkout { git_dir: dir.join(".git"), dir })
}

fn parse_slot_number(dir: &Path) -> Option<usize> {
    let name = dir.file_name()?.to_str()?;
    let (_repository, number) = name.strip_prefix(NAME_PREFIX)?.split_once('.')?;
    number.parse().ok()
}

fn state_file(slot_dir: &Path) -> PathBuf {
    slot_dir.join(STATE_DIR).join("state.json")
}
