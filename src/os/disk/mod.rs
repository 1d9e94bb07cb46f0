//! Reading and writing files. Every error names the path that it is about.
//!
//! | Module | Job |
//! |---|---|
//! | `batch` | Syncing many writes together, so that they survive a power cut |
//! | `write` | Making, replacing, renaming, copying and removing one file |
//! | `read` | Reading a file or a directory that may be missing or too large |
//! | `tree` | Walking and removing a whole directory tree |

mod batch;
mod read;
mod tree;
mod write;

use std::path::{Path, PathBuf};

pub use self::{
    batch::SyncBatch,
    read::{exists, has_digest, list, log_tail, read_open_file, read_regular, read_with_limit},
    tree::{files_below, remove_empty_dirs, remove_tree, size},
    write::{copy, remove_file, rename, replace, save, unnamed_file},
};

/// Replaces a leading `~` in `path` with the home directory, if that is known.
pub fn expand_home(path: &Path) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    path.to_owned()
}

/// The directory that contains `path`. The root is its own parent.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
